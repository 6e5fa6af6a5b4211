//! The published encoder and decoder of frames, which have c = 64 channels. Every kernel is 3 × 3.
//!
//! ```text
//! h_t    4 × (conv, max-pool, GroupNorm, SiLU) with c, 2c, 4c, 4c channels;  dense to 64
//! w      MLP(median over t of h_t)
//! ô_t    dense from [w, x_t] to 4 × 4 × 4c;  4 × (conv, GroupNorm, ×2, SiLU) with 4c, 2c, c, c;  conv, SiLU;  conv, sigmoid
//! loss   ‖o_t − ô_t‖², or with a learned σ, −log N(o_t; ô_t, σ²) up to a constant
//! ```

use nsf_core::parts::{EmbeddedWidths, check_layers, to_vec};
use nsf_datasets::clip::{FRAME, PIXELS};
use nsf_nn::{
    Activation, Builder, ConvolutionConfig, Dense, Expr, ImageNetwork, ImageShape, Mlp, MlpShape, Parameter, Result,
    Tensor, fused, require,
};
use serde::{Deserialize, Serialize};

/// Numbers in h_t, and in w.
const FEATURE_COUNT: usize = 64;
/// Numbers in x_t.
const POSE_WIDTH: usize = 10;
const GROUP_COUNT: usize = 8;
/// The side of the smallest images.
const SMALLEST_SIDE: usize = 4;

/// The settings of the published networks, beside their channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConvolutionalConfig {
    /// Hidden widths of the network that gives the content vector.
    pub content: Vec<usize>,
    /// If given, the pixels have a Gaussian likelihood whose one learned σ starts here.
    pub learned_sd: Option<f64>,
}

impl Default for ConvolutionalConfig {
    fn default() -> Self {
        Self { content: vec![64], learned_sd: None }
    }
}

pub(crate) struct ConvolutionalNetworks {
    encoder: ImageNetwork,
    to_features: Dense,
    content: Mlp,
    to_image: Dense,
    decoder: ImageNetwork,
    log_sd: Option<Parameter>,
}

impl ConvolutionalNetworks {
    pub const WIDTHS: EmbeddedWidths = EmbeddedWidths { observed: FEATURE_COUNT, emitted: POSE_WIDTH };

    pub fn new(builder: &mut Builder, channels: usize, config: &ConvolutionalConfig) -> Result<Self> {
        check_layers("content", &config.content)?;
        require!(config.learned_sd.is_none_or(|sd| sd > 0.0 && sd.is_finite()), "learned_sd must be a positive number");
        let mut encoder = ImageNetwork::new(ImageShape::square(FRAME, 1));
        for (index, factor) in [1, 2, 4, 4].into_iter().enumerate() {
            let name = format!("frame.{index}");
            encoder = encoder
                .add_convolution(builder, &name, ConvolutionConfig::new(factor * channels))?
                .add_max_pool()?
                .add_group_norm(builder, &name, GROUP_COUNT)?
                .add_silu();
        }
        let smallest = ImageShape::square(SMALLEST_SIDE, 4 * channels);
        let to_features = Dense::new(builder, "frame.last", smallest.count_values(), FEATURE_COUNT, 1.0);
        let shape = MlpShape { inputs: FEATURE_COUNT, hidden: &config.content, outputs: FEATURE_COUNT };
        let content = Mlp::new(builder, "content", shape, Activation::Silu, 1.0);

        let to_image = Dense::new(builder, "picture.first", FEATURE_COUNT + POSE_WIDTH, smallest.count_values(), 1.0);
        let mut decoder = ImageNetwork::new(smallest);
        for (index, factor) in [4, 2, 1, 1].into_iter().enumerate() {
            let name = format!("picture.{index}");
            // SiLU acts on each pixel alone, so it can come before the upsampling.
            decoder = decoder
                .add_convolution(builder, &name, ConvolutionConfig::new(factor * channels))?
                .add_group_norm(builder, &name, GROUP_COUNT)?
                .add_silu()
                .add_upsample();
        }
        let decoder = decoder
            .add_convolution(builder, "picture.4", ConvolutionConfig::new(channels))?
            .add_silu()
            .add_convolution(builder, "picture.5", ConvolutionConfig::new(1))?;
        let log_sd = config.learned_sd.map(|sd| builder.vector("picture.log_sd", &[sd.ln()]));
        Ok(Self { encoder, to_features, content, to_image, decoder, log_sd })
    }

    /// h for `frames` (`[clips, frames, 4096]`), as `[clips, frames, 64]`.
    pub fn encode_frames(&self, weights: &Tensor, frames: &Tensor) -> Result<Tensor> {
        let images = self.encoder.apply(weights, &frames.flatten_to(1)?)?;
        let features = fused::map(weights, [&images], None, |[image]| self.to_features.apply(image))?;
        Ok(features.reshape((frames.dim(0)?, (), FEATURE_COUNT))?)
    }

    /// w for each clip of `features`.
    pub fn compute_content(&self, weights: &Tensor, features: &Tensor) -> Result<Tensor> {
        let (clip_count, frame_count, width) = features.dims3()?;
        let values = to_vec(features)?;
        let find_median = |index: usize| {
            let mut indices: Vec<usize> =
                (0..frame_count).map(|frame| (index / width * frame_count + frame) * width + index % width).collect();
            *indices.select_nth_unstable_by((frame_count - 1) / 2, |&a, &b| values[a].total_cmp(&values[b])).1 as u32
        };
        let indices = Tensor::from_iter((0..clip_count * width).map(find_median), features.device())?;
        let medians = features.flatten_all()?.index_select(&indices, 0)?.reshape((clip_count, width))?;
        fused::map(weights, [&medians], None, |[median]| self.content.apply(median))
    }

    /// The logits of each row of pixels, for `poses` `[clips, frames, 10]`.
    fn compute_logits(&self, weights: &Tensor, content: &Tensor, poses: &Tensor) -> Result<Tensor> {
        let inputs = [&content.unsqueeze(1)?, poses];
        let images = fused::map(weights, inputs, None, |parts| self.to_image.apply(Expr::join(&parts)))?;
        Ok(self.decoder.apply(weights, &images.flatten_to(1)?)?.reshape(((), FRAME))?)
    }

    /// ô for each of `poses`, end to end.
    pub fn decode_poses(&self, weights: &Tensor, content: &Tensor, poses: &Tensor) -> Result<Vec<f32>> {
        to_vec(&fused::map(weights, [&self.compute_logits(weights, content, poses)?], None, |[logit]| logit.sigmoid())?)
    }

    /// The mean loss of a frame.
    pub fn compute_loss(&self, weights: &Tensor, content: &Tensor, poses: &Tensor, frames: &Tensor) -> Result<Tensor> {
        let frame_count = (frames.elem_count() / PIXELS) as f64;
        let rows = [&self.compute_logits(weights, content, poses)?, &frames.reshape(((), FRAME))?];
        fused::sum(weights, rows, None, |[logits, pixels]| {
            let error = (logits.sigmoid() - pixels).square().sum();
            let compute_likelihood = |log_sd: Expr| error * (log_sd * -2.0).exp() * 0.5 + log_sd * FRAME as f64;
            self.log_sd.map(Parameter::value).map_or(error, compute_likelihood) / frame_count
        })
    }
}
