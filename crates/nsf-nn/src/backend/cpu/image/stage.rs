//! A network's layers with their weights, forward and backward over one chunk of images.

use std::borrow::Cow;

use pulp::Arch;

use super::convolution::PackedConvolution;
use super::group_norm::Normaliser;
use super::resampling::{pool_maxima, repeat_pixels, route_to_maxima, sum_blocks};
use crate::backend::cpu::simd::{add_to, unary, unary_backward};
use crate::ir::Unary;
use crate::nn::image::{ImageLayer, ImageOp};
use crate::{ImageNetwork, ImageShape};

/// One layer, or an upsampling with the convolution after it. The shapes are those of the larger image.
enum Stage {
    Convolution(PackedConvolution),
    GroupNorm(Normaliser),
    MaxPool(ImageShape),
    Upsample(ImageShape),
    Silu,
}

/// What a stage keeps for the backward pass.
pub(super) enum Record {
    Input(Vec<f32>),
    /// The index of each maximum within its block.
    Maxima(Vec<u8>),
    /// The stage needs nothing, or its input is computed again from that of the activation before it.
    Nothing,
}

pub(super) struct Pipeline {
    arch: Arch,
    stages: Vec<Stage>,
}

impl Pipeline {
    pub fn new(arch: Arch, network: &ImageNetwork, weights: &[f32]) -> Self {
        let mut stages = Vec::new();
        for &ImageLayer { op, input, output } in &network.layers {
            let stage = match op {
                ImageOp::Convolution(convolution) => {
                    let keeps_size = convolution.config.stride == 1
                        && convolution.config.kernel == 2 * convolution.config.padding + 1;
                    let is_fused = stages.pop_if(|stage| keeps_size && matches!(stage, Stage::Upsample(_))).is_some();
                    let factor = if is_fused { 2 } else { 1 };
                    let input = ImageShape { height: input.height / factor, width: input.width / factor, ..input };
                    Stage::Convolution(PackedConvolution::new(arch, convolution, [input, output], factor, weights))
                }
                ImageOp::GroupNorm(norm) => Stage::GroupNorm(Normaliser::new(arch, norm, input, weights)),
                ImageOp::MaxPool => Stage::MaxPool(input),
                ImageOp::Upsample => Stage::Upsample(output),
                ImageOp::Silu => Stage::Silu,
            };
            stages.push(stage);
        }
        Self { arch, stages }
    }

    fn apply_silu(&self, x: &[f32]) -> Vec<f32> {
        let mut y = vec![0.0; x.len()];
        unary(self.arch, Unary::Silu, x, &mut y);
        y
    }

    fn follows_activation(&self, index: usize) -> bool {
        index > 0 && matches!(self.stages[index - 1..=index], [Stage::Silu, Stage::Convolution(_)])
    }

    /// The outputs for `images`. With `records`, it appends one for each stage.
    pub fn run_forward(&self, images: &[f32], mut records: Option<&mut Vec<Record>>) -> Vec<f32> {
        let mut x = images.to_vec();
        for (index, stage) in self.stages.iter().enumerate() {
            let mut maxima = Vec::new();
            let y = match stage {
                Stage::Convolution(convolution) => convolution.run_forward(&x),
                Stage::GroupNorm(normaliser) => normaliser.run_forward(&x),
                Stage::MaxPool(shape) => pool_maxima(self.arch, *shape, &x, &mut maxima),
                Stage::Upsample(shape) => repeat_pixels(*shape, &x),
                Stage::Silu => self.apply_silu(&x),
            };
            let input = std::mem::replace(&mut x, y);
            if let Some(records) = &mut records {
                records.push(match stage {
                    Stage::MaxPool(_) => Record::Maxima(maxima),
                    Stage::Upsample(_) => Record::Nothing,
                    _ if self.follows_activation(index) => Record::Nothing,
                    _ => Record::Input(input),
                });
            }
        }
        x
    }

    /// A zeroed buffer for the gradient of each stage's weights, in that stage's own layout.
    pub fn create_accumulators(&self) -> Vec<Vec<f32>> {
        let count_entries = |stage: &Stage| match stage {
            Stage::Convolution(convolution) => convolution.count_gradient_entries(),
            Stage::GroupNorm(normaliser) => normaliser.count_gradient_entries(),
            _ => 0,
        };
        self.stages.iter().map(|stage| vec![0.0; count_entries(stage)]).collect()
    }

    /// Adds to `accumulators`, and returns the images' gradient if `requires_input_grad`, or else nothing.
    pub fn run_backward(
        &self,
        records: &[Record],
        output_gradient: &[f32],
        accumulators: &mut [Vec<f32>],
        requires_input_grad: bool,
    ) -> Vec<f32> {
        let mut gradient = output_gradient.to_vec();
        // The input of the stage after this one, where that was computed again.
        let mut recomputed = None;
        for (index, stage) in self.stages.iter().enumerate().rev() {
            let output = recomputed.take();
            let accumulator = &mut accumulators[index];
            let input = match &records[..=index] {
                [.., Record::Input(input)] => Cow::from(input),
                [.., Record::Input(earlier), _] if self.follows_activation(index) => self.apply_silu(earlier).into(),
                _ => Cow::default(),
            };
            gradient = match (stage, &records[index]) {
                (Stage::Convolution(convolution), _) => {
                    convolution.run_backward(&input, &gradient, accumulator, requires_input_grad || index > 0)
                }
                (Stage::GroupNorm(normaliser), _) => normaliser.run_backward(&input, gradient, accumulator),
                (Stage::MaxPool(shape), Record::Maxima(maxima)) => {
                    route_to_maxima(self.arch, *shape, maxima, &gradient)
                }
                (Stage::MaxPool(_), _) => unreachable!("pooling records its maxima"),
                (Stage::Upsample(shape), _) => sum_blocks(self.arch, *shape, &gradient),
                (Stage::Silu, _) => {
                    let output = output.unwrap_or_else(|| self.apply_silu(&input));
                    let mut result = vec![0.0; input.len()];
                    unary_backward::<false>(self.arch, Unary::Silu, [&input, &output, &gradient], &mut result);
                    result
                }
            };
            recomputed = self.follows_activation(index).then(|| input.into_owned());
        }
        if requires_input_grad { gradient } else { Vec::new() }
    }

    /// Adds the shards' accumulators, in order, to the gradient of the flat weights.
    pub fn add_to_flat(&self, shards: Vec<Vec<Vec<f32>>>, flat: &mut [f32]) {
        let add_shard = |mut totals: Vec<Vec<f32>>, shard: Vec<Vec<f32>>| {
            totals.iter_mut().zip(&shard).for_each(|(total, term)| add_to(self.arch, term, total));
            totals
        };
        for (stage, total) in self.stages.iter().zip(shards.into_iter().reduce(add_shard).unwrap_or_default()) {
            match stage {
                Stage::Convolution(convolution) => convolution.add_to_flat(&total, flat),
                Stage::GroupNorm(normaliser) => normaliser.add_to_flat(&total, flat),
                _ => {}
            }
        }
    }
}
