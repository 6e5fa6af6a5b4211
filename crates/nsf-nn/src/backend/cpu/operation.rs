//! Ties a CPU kernel into candle's graph, and distributes its shards over threads.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use candle_core::{CpuStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor};

use super::executor::accumulator::GradientAccumulator;
use super::executor::activation_cache::CachedNodes;
use super::executor::layout::{BackwardPlan, BufferLayout};
use super::executor::packed_layers::PackedLayers;
use super::executor::{ShardExecutor, ShardGradients, Source};
use super::tiling::Tiling;
use super::{CpuKernel, worker_pool};
use crate::backend::gradient::add_gradient_term;
use crate::backend::{KernelLaunch, OutputMode};
use crate::ir::vjp::RequiresGrad;

/// `inputs` have three axes; in a recurrence the first of them is the state.
pub(super) fn apply_kernel(
    kernel: Arc<CpuKernel>,
    launch: KernelLaunch,
    weights: &Tensor,
    inputs: &[Tensor],
) -> Result<Tensor> {
    // An operation has three arguments: the weights, the state, and all other inputs that require a gradient.
    // They only tie it into candle's graph. It reads every input in place.
    let (state, others) = inputs.split_at(launch.program.is_recurrence().into());
    let tracked: Vec<&Tensor> = others.iter().filter(|input| input.track_op()).collect();
    let unused = weights.detach();
    let packed = if tracked.is_empty() { unused.clone() } else { Tensor::cat(&tracked, 2)? };
    let requires_grad =
        RequiresGrad { weights: weights.track_op(), inputs: inputs.iter().map(Tensor::track_op).collect() };
    let backward_plan = requires_grad.any().then(|| kernel.get_backward_plan(&requires_grad));
    let frame_width = backward_plan.as_ref().map_or(&kernel.forward_layout, |plan| &plan.value_layout).size;
    let tiling = Tiling::new(&launch, kernel.arch, frame_width);
    let operation = Operation {
        cached_nodes: if requires_grad.any() {
            CachedNodes::select(&launch, tiling, frame_width)
        } else {
            CachedNodes::default()
        },
        kernel,
        launch,
        tiling,
        weights: unused.clone(),
        inputs: inputs.iter().map(Tensor::detach).collect(),
        requires_grad,
        backward_plan,
        packed_layers: OnceLock::new(),
        activations: OnceLock::new(),
        sum_gradients: OnceLock::new(),
    };
    weights.apply_op3(state.first().unwrap_or(&unused), &packed, operation)
}

/// The result of a backward pass.
struct Gradients {
    plan: Arc<BackwardPlan>,
    /// Of the weights: for each shard, an accumulator for each array.
    weights: Vec<Vec<GradientAccumulator>>,
    state: Option<Tensor>,
    others: Option<Tensor>,
    /// The value of a sum.
    total: f64,
}

struct Operation {
    kernel: Arc<CpuKernel>,
    launch: KernelLaunch,
    tiling: Tiling,
    weights: Tensor,
    inputs: Vec<Tensor>,
    requires_grad: RequiresGrad,
    /// There is one if anything requires a gradient.
    backward_plan: Option<Arc<BackwardPlan>>,
    cached_nodes: CachedNodes,
    packed_layers: OnceLock<PackedLayers>,
    /// What a recurrence recorded for its backward pass, for each shard.
    activations: OnceLock<Vec<Vec<f32>>>,
    /// A sum's gradients, computed with its value.
    sum_gradients: OnceLock<Gradients>,
}

/// Borrows the storage of tensors, from each one's first element.
fn with_sources<T>(tensors: &[&Tensor], action: impl FnOnce(&[Source]) -> T) -> Result<T> {
    let locked: Vec<_> = tensors.iter().map(|tensor| tensor.storage_and_layout()).collect();
    let sources = locked.iter().map(|(storage, layout)| {
        let Storage::Cpu(storage) = &**storage else { candle_core::bail!("the CPU backend needs tensors on the CPU") };
        let stride = |axis: usize| layout.stride().get(axis).copied().unwrap_or(0);
        let data = &storage.as_slice()?[layout.start_offset()..];
        Ok(Source { data, outer_stride: stride(0), inner_stride: stride(1) })
    });
    Ok(action(&sources.collect::<Result<Vec<_>>>()?))
}

fn take_front<'a>(rest: &mut &'a mut [f32], count: usize) -> &'a mut [f32] {
    rest.split_off_mut(..count).expect("the shards cover the rows exactly")
}

impl Operation {
    fn choose_thread_count(&self, passes: usize) -> usize {
        let launch = &self.launch;
        worker_pool::choose_thread_count(passes * launch.program.flops * launch.row_count() * launch.step_count())
    }

    fn with_executor<T>(
        &self,
        layout: &BufferLayout,
        output_gradient: Option<&Tensor>,
        action: impl FnOnce(&ShardExecutor, Option<Source>) -> T,
    ) -> Result<T> {
        let tensors: Vec<&Tensor> = [&self.weights].into_iter().chain(&self.inputs).chain(output_gradient).collect();
        with_sources(&tensors, |sources| {
            let (inputs, output_gradient) = sources[1..].split_at(self.inputs.len());
            let executor = ShardExecutor {
                arch: self.kernel.arch,
                launch: &self.launch,
                tiling: self.tiling,
                weights: sources[0].data,
                inputs,
                layout,
                cached_nodes: &self.cached_nodes,
                packed_layers: self
                    .packed_layers
                    .get_or_init(|| PackedLayers::new(self.kernel.arch, &self.launch, self.tiling, sources[0].data)),
            };
            action(&executor, output_gradient.first().copied())
        })
    }

    fn run_forward(&self) -> Result<Vec<f32>> {
        let launch = &self.launch;
        let program = &launch.program;
        let is_sum = launch.output_mode == OutputMode::Sum;
        let mut output = vec![0.0; launch.output_shape().iter().product()];
        let row_size = if is_sum { 0 } else { launch.output_step_count() * program.width(program.output) };
        let is_recording = program.is_recurrence() && self.requires_grad.any();
        let mut rest = &mut output[..];
        let shards =
            self.tiling.split_shards(is_recording).map(|rows| (take_front(&mut rest, rows.len() * row_size), rows));
        let layout = match &self.backward_plan {
            Some(plan) if self.cached_nodes.is_whole_frame => &plan.value_layout,
            _ => &self.kernel.forward_layout,
        };
        let (totals, activations): (Vec<f64>, _) = self.with_executor(layout, None, |executor, _| {
            let run_shard = |(output, rows)| {
                let mut activations = Vec::new();
                (executor.run_forward(rows, output, is_recording.then_some(&mut activations)), activations)
            };
            worker_pool::map(self.choose_thread_count(1), shards, run_shard).into_iter().unzip()
        })?;
        _ = self.activations.set(activations);
        if is_sum {
            output[0] = totals.iter().sum::<f64>() as f32;
        }
        Ok(output)
    }

    /// A sum takes no `output_gradient`.
    fn run_backward(&self, output_gradient: Option<&Tensor>) -> Result<Gradients> {
        let is_recurrence = self.launch.program.is_recurrence();
        let plan = self.backward_plan.clone().expect("only a tracked launch has a backward pass");
        let mut input_gradients: Vec<_> = (self.inputs.iter().zip(&self.requires_grad.inputs))
            .map(|(input, requires_grad)| requires_grad.then(|| vec![0.0; input.elem_count()]))
            .collect();
        let mut rests: Vec<_> = input_gradients
            .iter_mut()
            .map(|all| all.as_deref_mut().map(|all| (all.len() / self.launch.row_count().max(1), all)))
            .collect();
        let shards = self.tiling.split_shards(true).enumerate().map(|(shard, rows)| {
            let inputs = rests
                .iter_mut()
                .map(|rest| rest.as_mut().map(|(row_size, rest)| take_front(rest, rows.len() * *row_size)))
                .collect();
            let activations = self.activations.get().filter(|_| is_recurrence).map_or(&[][..], |all| &all[shard]);
            (rows, activations, inputs)
        });
        let (totals, weights): (Vec<f64>, Vec<_>) =
            self.with_executor(&plan.value_layout, output_gradient, |executor, output_gradient| {
                let run_shard = |(rows, activations, inputs): (Range<usize>, _, _)| {
                    let mut accumulators = plan.arrays.create_accumulators(rows.len() * self.launch.step_count());
                    let weights = self.requires_grad.weights.then_some(&mut accumulators[..]);
                    let gradients = ShardGradients { weights, inputs };
                    (executor.run_backward(&plan, rows, output_gradient, activations, gradients), accumulators)
                };
                worker_pool::map(self.choose_thread_count(3), shards, run_shard).into_iter().unzip()
            })?;

        let tensors = input_gradients.into_iter().zip(&self.inputs).map(|(gradient, input)| {
            gradient.map(|gradient| Tensor::from_vec(gradient, input.shape(), self.weights.device())).transpose()
        });
        let mut tensors = tensors.collect::<Result<Vec<_>>>()?.into_iter();
        let state = if is_recurrence { tensors.next().flatten() } else { None };
        let others: Vec<Tensor> = tensors.flatten().collect();
        let others = (!others.is_empty()).then(|| Tensor::cat(&others, 2)).transpose()?;
        Ok(Gradients { plan, weights, state, others, total: totals.iter().sum() })
    }
}

impl CustomOp3 for Operation {
    fn name(&self) -> &'static str {
        "fused-kernel"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let output = if self.launch.output_mode == OutputMode::Sum && self.requires_grad.any() {
            let gradients = self.run_backward(None)?;
            vec![self.sum_gradients.get_or_init(|| gradients).total as f32]
        } else {
            self.run_forward()?
        };
        Ok((CpuStorage::F32(output), self.launch.output_shape().into()))
    }

    fn bwd(
        &self,
        weights: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        output_gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let (gradients, factor) = match self.sum_gradients.get() {
            Some(gradients) => (gradients, output_gradient.to_scalar()?),
            None => (&self.run_backward(Some(&output_gradient.contiguous()?))?, 1.0),
        };
        let add =
            |flat: &mut [f32]| gradients.plan.arrays.add_to_flat(self.kernel.arch, &gradients.weights, factor, flat);
        let weights = if self.requires_grad.weights { add_gradient_term(weights, add)? } else { None };
        let scale = |gradient: &Option<Tensor>| {
            gradient.clone().map(|g| if factor == 1.0 { Ok(g) } else { g * f64::from(factor) }).transpose()
        };
        Ok((weights, scale(&gradients.state)?, scale(&gradients.others)?))
    }
}
