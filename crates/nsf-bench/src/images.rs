//! Training steps of convolutional networks. They are long, so each call takes one.

use anyhow::Result;
use nsf_core::parts::from_rows;
use nsf_core::{DecoderConfig, ElboConfig, EncoderConfig, FlowConfig, FlowLossConfig, LatentConfig, LatentNsf, Noise};
use nsf_datasets::Digits;
use nsf_nn::{Builder, ConvolutionConfig, ImageNetwork, ImageShape, Objective, Step, Stream, Tensor, Weights};
use nsf_video::{Appearance, AppearanceConfig, ConvolutionalConfig, VideoModel, VideoTraining};

use crate::case::Case;
use crate::kinds::time_steps;

/// The mean square of a network's outputs on fixed images.
struct MeanSquare {
    network: ImageNetwork,
    weights: Weights,
    images: Tensor,
}

impl Objective for MeanSquare {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn loss(&self, _: Step, _: &mut Stream) -> nsf_nn::Result<Tensor> {
        let outputs = self.network.apply(self.weights.tracked(), &self.images)?;
        let rows = outputs.reshape(((), self.network.get_output_shape().channels))?;
        nsf_nn::fused::sum(&self.weights.detached(), [&rows], None, |[row]| row.square() / rows.elem_count() as f64)
    }
}

pub fn time_convolutions(case: &Case) -> Result<f64> {
    let [channels, side, image_count] = case.sizes(["c", "side", "n"])?;
    let shape = ImageShape::square(side, channels);
    let mut builder = Builder::new(0);
    let mut network = ImageNetwork::new(shape);
    for name in ["first", "second"] {
        network = network
            .add_convolution(&mut builder, name, ConvolutionConfig::new(channels))?
            .add_group_norm(&mut builder, name, 8)?
            .add_silu();
    }
    let images = from_rows(Stream::new(0).normals(image_count * shape.count_values()), shape.count_values())?;
    let objective = MeanSquare { network, weights: builder.finish()?, images };
    time_steps(&objective.weights, 1, |trainer| trainer.run(&objective))
}

pub fn time_video_model(case: &Case) -> Result<f64> {
    let [channels, batch, frame_count] = case.sizes(["c", "n", "steps"])?;
    let convolutional = ConvolutionalConfig { content: vec![128; 2], learned_sd: Some(0.2) };
    let appearance =
        AppearanceConfig { kind: Appearance::Convolutional, batch, channels, convolutional, ..Default::default() };
    let latent = LatentConfig {
        latent: 10,
        flow: FlowConfig { horizon: 2.5, ..FlowConfig::paper(64) },
        encoder: EncoderConfig { width: 128, head: vec![128; 2], missing: false, ..EncoderConfig::default() },
        decoder: DecoderConfig { identity: true, noise: Noise::Fixed, ..DecoderConfig::default() },
        elbo: ElboConfig { skip_rows: 25, skip_samples: Some(25), ..ElboConfig::default() },
        flow_loss: FlowLossConfig { bridge_updates: 3, ..FlowLossConfig::paper() },
        ..LatentConfig::paper()
    };
    let model = VideoModel::new(&appearance, 0, |builder, widths| {
        Ok(Box::new(LatentNsf::embedded(builder, widths, &latent)?))
    })?;
    let training = VideoTraining { model: &model, digits: &Digits::stand_ins(100, &mut Stream::new(0)), frame_count };
    time_steps(training.weights(), 1, |trainer| trainer.run(&training))
}
