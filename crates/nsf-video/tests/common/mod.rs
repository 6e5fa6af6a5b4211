//! Clips of drawn digits, and small models of them.

use baselines::{LatentSde, LatentSdeConfig};
use nsf_core::{DecoderConfig, FlowLossConfig, LatentConfig, LatentNsf, Noise, Stream};
use nsf_datasets::Digits;
use nsf_datasets::clip::Clip;
use nsf_nn::{Step, Tensor, sum_terms};
use nsf_video::{Appearance, AppearanceConfig, VideoModel};

pub fn digits() -> Digits {
    Digits::stand_ins(50, &mut Stream::new(0))
}

pub fn clips(count: u64, frames: usize) -> Vec<Clip> {
    let digits = digits();
    (0..count).map(|number| Clip::new(&digits, frames, Stream::new(number))).collect()
}

/// The whole loss of `model` under `weights`, with the same noise at each call.
pub fn compute_loss(model: &VideoModel, weights: &Tensor, clips: &[Clip]) -> nsf_nn::Result<Tensor> {
    let pixels = clips.iter().map(Clip::frames).collect::<Vec<_>>().concat();
    sum_terms(&model.compute_loss_terms(weights, &pixels, clips.len(), Step::LAST, &mut Stream::new(2))?)
}

pub fn model(kind: Appearance, channels: usize, sde: bool) -> VideoModel {
    let decoder = DecoderConfig { hidden: vec![8], noise: Noise::Fixed, ..DecoderConfig::default() };
    let appearance = AppearanceConfig { kind, channels, batch: 1, ..AppearanceConfig::default() };
    let model = VideoModel::new(&appearance, 0, |builder, widths| {
        if sde {
            let mut config = LatentSdeConfig { posterior: vec![8], ..LatentSdeConfig::default() };
            (config.generative.decoder, config.generative.latent, config.training.step) = (decoder, 2, 0.1);
            return Ok(Box::new(LatentSde::embedded(builder, widths, &config)?));
        }
        let mut config =
            LatentConfig { latent: 2, decoder, flow_loss: FlowLossConfig::off(), ..LatentConfig::default() };
        (config.score.weight, config.flow.network.couplings) = (0.0, 0);
        Ok(Box::new(LatentNsf::embedded(builder, widths, &config)?))
    });
    model.unwrap()
}
