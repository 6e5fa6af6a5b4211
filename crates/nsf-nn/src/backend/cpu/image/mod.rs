//! An [`ImageNetwork`] as one candle operation in `f32`.
//!
//! A few images at a time pass through all the layers, so that their activations stay in cache. The shards are fixed,
//! and their gradients are added in order, so the result does not depend on the number of threads.

mod convolution;
mod group_norm;
mod resampling;
mod stage;

use std::sync::OnceLock;

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor};
use pulp::Arch;

use self::stage::{Pipeline, Record};
use super::worker_pool;
use crate::ImageNetwork;
use crate::backend::gradient::add_gradient_term;

/// Images that pass through the layers together.
const CHUNK_SIZE: usize = 4;
/// Each shard has its own copy of the weights' gradient.
const MAX_SHARD_COUNT: usize = 16;

/// `images` is contiguous, with one image in each row.
pub(in crate::backend) fn apply_layers(
    arch: Arch,
    network: &ImageNetwork,
    weights: &Tensor,
    images: &Tensor,
) -> Result<Tensor> {
    let image_count = images.dim(0)?;
    let operation = Operation {
        arch,
        network: network.clone(),
        shard_size: image_count.div_ceil(MAX_SHARD_COUNT).next_multiple_of(CHUNK_SIZE),
        flops: image_count * (network.count_flops() + network.input.count_values()),
        requires_grad: weights.track_op() || images.track_op(),
        forward_pass: OnceLock::new(),
    };
    weights.apply_op2(images, operation)
}

struct Operation {
    arch: Arch,
    network: ImageNetwork,
    /// Images in a shard.
    shard_size: usize,
    flops: usize,
    requires_grad: bool,
    forward_pass: OnceLock<ForwardPass>,
}

/// What the backward pass needs.
struct ForwardPass {
    pipeline: Pipeline,
    /// For each shard, for each chunk, for each stage.
    records: Vec<Vec<Vec<Record>>>,
}

fn read_values<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    Ok(&storage.as_slice()?[layout.start_offset()..][..layout.shape().elem_count()])
}

impl CustomOp2 for Operation {
    fn name(&self) -> &'static str {
        "image-network"
    }

    fn cpu_fwd(
        &self,
        weights: &CpuStorage,
        weight_layout: &Layout,
        images: &CpuStorage,
        image_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let pipeline = Pipeline::new(self.arch, &self.network, read_values(weights, weight_layout)?);
        let image_count = image_layout.dims()[0];
        let input_size = self.network.input.count_values();
        let output_size = self.network.get_output_shape().count_values();
        let mut outputs = vec![0.0; image_count * output_size];
        let inputs = read_values(images, image_layout)?.chunks(self.shard_size * input_size);
        let run_shard = |(inputs, outputs): (&[f32], &mut [f32])| {
            let run_chunk = |(inputs, outputs): (&[f32], &mut [f32])| {
                let mut records = Vec::new();
                outputs.copy_from_slice(&pipeline.run_forward(inputs, self.requires_grad.then_some(&mut records)));
                records
            };
            let chunks = inputs.chunks(CHUNK_SIZE * input_size).zip(outputs.chunks_mut(CHUNK_SIZE * output_size));
            chunks.map(run_chunk).collect()
        };
        let shards = inputs.zip(outputs.chunks_mut(self.shard_size * output_size));
        let records = worker_pool::map(worker_pool::choose_thread_count(self.flops), shards, run_shard);
        _ = self.forward_pass.set(ForwardPass { pipeline, records });
        Ok((CpuStorage::F32(outputs), (image_count, output_size).into()))
    }

    fn bwd(
        &self,
        weights: &Tensor,
        images: &Tensor,
        _: &Tensor,
        output_gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let ForwardPass { pipeline, records } = self.forward_pass.get().expect("the forward pass has run");
        let output_size = output_gradient.dim(1)?;
        let output_gradient: Vec<f32> = output_gradient.flatten_all()?.to_vec1()?;
        let requires_input_grad = images.track_op();
        let run_shard = |(records, output_gradient): (&Vec<Vec<Record>>, &[f32])| {
            let mut accumulators = pipeline.create_accumulators();
            let mut input_gradient = Vec::new();
            for (records, gradient) in records.iter().zip(output_gradient.chunks(CHUNK_SIZE * output_size)) {
                input_gradient.extend(pipeline.run_backward(records, gradient, &mut accumulators, requires_input_grad));
            }
            (accumulators, input_gradient)
        };
        let shards = records.iter().zip(output_gradient.chunks(self.shard_size * output_size));
        let (accumulators, input_gradients): (Vec<_>, Vec<_>) =
            worker_pool::map(worker_pool::choose_thread_count(2 * self.flops), shards, run_shard).into_iter().unzip();
        let weight_gradient = match weights.track_op() {
            true => add_gradient_term(weights, |flat| pipeline.add_to_flat(accumulators, flat))?,
            false => None,
        };
        let input_gradient =
            requires_input_grad.then(|| Tensor::from_vec(input_gradients.concat(), images.shape(), images.device()));
        Ok((weight_gradient, input_gradient.transpose()?))
    }
}
