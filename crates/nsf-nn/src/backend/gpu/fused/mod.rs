//! A program as one generated shader, which runs its forward pass, its backward pass and all steps of a recurrence.
//!
//! ```text
//! Program ─lowering→ two passes ─fusion→ tasks and WGSL ─schedule→ rounds of instructions
//! ```
//!
//! A sum finds its gradient in the launch of its value. The weights take three more launches, in `layers.rs`.

mod fusion;
mod layers;
mod lowering;
mod operands;
mod pass;
mod plan;
mod schedule;
mod templates;

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Layout, Result};

use self::layers::Tape;
use self::operands::{Inputs, Port};
use self::plan::{Plan, Tiling};
use super::driver::MAX_GRID_SIZE;
use super::tensor::{Strided, create_anchor};
use super::{Binding, Buffer, DeviceArray, DeviceSum, Gpu, Word, to_words};
use crate::Tensor;
use crate::backend::cache::Memo;
use crate::backend::{Kernel, KernelLaunch, OutputMode};
use crate::ir::Program;
use crate::ir::vjp::RequiresGrad;

/// The most words of workspaces in global memory that one dispatch uses.
const MAX_WORKSPACE_BUFFER_SIZE: usize = 1 << 24;

pub(super) struct GpuKernel {
    gpu: Arc<Gpu>,
    program: Arc<Program>,
    plans: Memo<(RequiresGrad, OutputMode), Arc<Plan>>,
}

impl GpuKernel {
    pub fn new(gpu: Arc<Gpu>, program: Arc<Program>) -> Self {
        Self { gpu, program, plans: Memo::default() }
    }
}

impl Kernel for GpuKernel {
    fn launch(self: Arc<Self>, launch: KernelLaunch, weights: &Tensor, inputs: &[Tensor]) -> crate::Result<Tensor> {
        if launch.row_count() == 0 {
            return Ok(Tensor::zeros(launch.output_shape(), DType::F32, &Device::Cpu)?);
        }
        let gpu = &self.gpu;
        let requires_grad =
            RequiresGrad { weights: weights.track_op(), inputs: inputs.iter().map(Tensor::track_op).collect() };
        let key = (requires_grad, launch.output_mode);
        let plan = self.plans.get_or_try_insert(&key, || Plan::new(gpu, &self.program, &key.0, key.1).map(Arc::new))?;
        let tiling = plan.get_tiling(gpu, launch.row_count(), launch.step_count())?;
        let weights = DeviceArray::from_weights(gpu, weights)?;
        let pack_weights = || plan.layers.pack_weights(&plan.layer_tables, &weights);
        let inputs = Inputs::new(gpu, &launch, inputs)?;
        let quad_count = launch.row_count().div_ceil(4 * tiling.quad_count) * tiling.quad_count;
        let operation = Operation {
            packed_weights: weights.get_packed_copy(plan.identifier, pack_weights)?,
            tape: gpu.allocate(4 * plan.tape_width * quad_count * launch.step_count())?,
            tracked_inputs: inputs.tracked.clone(),
            launch,
            plan,
            tiling,
            weights,
            quad_count,
        };
        Ok(match operation.launch.output_mode {
            OutputMode::Sum => operation.run_sum(&inputs)?.into(),
            _ => operation.run_map(&inputs)?.into(),
        })
    }
}

/// One launch, with what its backward pass needs.
struct Operation {
    launch: KernelLaunch,
    plan: Arc<Plan>,
    tiling: Arc<Tiling>,
    weights: DeviceArray,
    packed_weights: Arc<Buffer>,
    /// By input, if it requires a gradient.
    tracked_inputs: Vec<Option<DeviceArray>>,
    tape: Buffer,
    /// Quads of four rows, in complete tiles.
    quad_count: usize,
}

/// The buffers and the ports of one run over rounds.
struct Run<'a> {
    rounds: Range<usize>,
    is_reversed: bool,
    ports: Vec<Port>,
    inputs: Binding<'a>,
    outputs: &'a Buffer,
}

/// The consecutive rounds of one dispatch, from `start_round` of the step `start_iteration` in the order of running.
struct RoundSpan {
    start_round: usize,
    start_iteration: usize,
    round_count: usize,
}

/// The layouts of the inputs' gradients in one buffer of `buffer_size` words.
struct GradientLayouts {
    layouts: Vec<Layout>,
    buffer_size: usize,
}

impl Operation {
    fn get_gpu(&self) -> &Arc<Gpu> {
        self.weights.get_gpu()
    }

    fn list_operands(&self) -> Vec<DeviceArray> {
        self.tracked_inputs.iter().flatten().chain([&self.weights]).cloned().collect()
    }

    /// `[outer, inner or 1, width]`. A sum has one number for each row.
    fn get_output_layout(&self) -> Layout {
        let KernelLaunch { program, grid, output_mode, .. } = &self.launch;
        let inner = if *output_mode == OutputMode::LastStep { 1 } else { grid.inner };
        Layout::contiguous((grid.outer, inner, program.width(program.output)))
    }

    /// The layouts of the inputs' gradients, end to end from `start`.
    fn lay_out_gradients(&self, start: usize) -> GradientLayouts {
        let mut end = start;
        let layouts = self.tracked_inputs.iter().map(|input| {
            let shape = input.as_ref().map_or((0, 0, 0).into(), |input| input.layout.shape().clone());
            end += shape.elem_count();
            Layout::contiguous_with_offset(&shape, end - shape.elem_count())
        });
        GradientLayouts { layouts: layouts.collect(), buffer_size: end }
    }

    fn list_ports(&self, input_ports: &[Port], gradient_layouts: &[Layout]) -> Vec<Port> {
        let output_layout = self.get_output_layout();
        let other_ports =
            [&output_layout].into_iter().chain(gradient_layouts).map(|layout| Port::new(&self.launch, layout));
        input_ports.iter().copied().chain(other_ports).collect()
    }

    fn run_sum(self, inputs: &Inputs) -> Result<DeviceSum> {
        let gpu = self.get_gpu().clone();
        let row_count = self.launch.row_count();
        let GradientLayouts { layouts: gradient_layouts, buffer_size } = self.lay_out_gradients(row_count);
        let outputs = gpu.allocate(buffer_size)?;
        self.dispatch(Run {
            rounds: 0..self.tiling.loop_iterations.len(),
            is_reversed: false,
            ports: self.list_ports(&inputs.ports, &gradient_layouts),
            inputs: inputs.get_binding(),
            outputs: &outputs,
        })?;
        let row_values = DeviceArray::new(&gpu, outputs, row_count);
        let gradients = row_values.clone();
        let anchor = create_anchor(self.list_operands().iter().filter_map(DeviceArray::get_anchor), move |factor| {
            self.add_gradients(gradients.get_binding(), &gradient_layouts, factor)
        })?;
        Ok(DeviceSum::new(row_values, anchor))
    }

    fn run_map(self, inputs: &Inputs) -> Result<DeviceArray> {
        let gpu = self.get_gpu().clone();
        let shape = self.get_output_layout().shape().clone();
        let outputs = gpu.allocate(shape.elem_count())?;
        self.dispatch(Run {
            rounds: 0..self.tiling.forward_round_count,
            is_reversed: false,
            ports: self.list_ports(&inputs.ports, &[]),
            inputs: inputs.get_binding(),
            outputs: &outputs,
        })?;
        let input_ports = inputs.ports.clone();
        DeviceArray::new(&gpu, outputs, shape).with_backward(&self.list_operands(), move |output_gradient| {
            let GradientLayouts { layouts: gradient_layouts, buffer_size } = self.lay_out_gradients(0);
            let gradients = self.get_gpu().allocate(buffer_size)?;
            self.dispatch(Run {
                rounds: self.tiling.get_backward_rounds(),
                is_reversed: true,
                ports: self.list_ports(&input_ports, &gradient_layouts),
                inputs: Binding::Buffer(output_gradient),
                outputs: &gradients,
            })?;
            self.add_gradients(Binding::Buffer(&gradients), &gradient_layouts, 1.0)
        })
    }

    /// Adds `factor` times the results of the backward pass to the gradients of the inputs and the weights.
    fn add_gradients(&self, binding: Binding, layouts: &[Layout], factor: f64) -> Result<()> {
        for (input, layout) in self.tracked_inputs.iter().zip(layouts) {
            let Some(input) = input else { continue };
            input.add_gradient(Strided { binding, layout: layout.clone() }, factor)?;
        }
        let record_count = self.quad_count * self.launch.step_count();
        let tape = Tape { buffer: &self.tape, width: self.plan.tape_width, record_count };
        self.plan.layers.add_gradient(&self.plan.layer_tables, tape, factor, &self.weights)
    }

    /// Splits all steps of `rounds` into parts within the device's limit on loops.
    fn split_rounds(&self, rounds: &Range<usize>) -> Vec<RoundSpan> {
        let limit = self.get_gpu().get_properties().max_loop_iterations;
        let step_count = self.launch.step_count();
        let mut parts = vec![RoundSpan { start_round: rounds.start, start_iteration: 0, round_count: 0 }];
        if self.tiling.loop_iterations[rounds.clone()].iter().sum::<usize>() * step_count <= limit {
            parts[0].round_count = rounds.len() * step_count;
            return parts;
        }
        let mut total = 0;
        for iteration in 0..step_count {
            for round in rounds.clone() {
                total += self.tiling.loop_iterations[round];
                if total > limit {
                    total = self.tiling.loop_iterations[round];
                    parts.push(RoundSpan { start_round: round, start_iteration: iteration, round_count: 0 });
                }
                parts.last_mut().expect("it starts with one part").round_count += 1;
            }
        }
        parts
    }

    fn dispatch(&self, Run { rounds, is_reversed, ports, inputs, outputs }: Run) -> Result<()> {
        let gpu = self.get_gpu();
        let launch = &self.launch;
        let tiling = &*self.tiling;
        let tile_count = self.quad_count / tiling.quad_count;
        let tile_workspace_size = 4 * tiling.quad_count * tiling.global_workspace_size.unwrap_or(0);
        let tiles_per_dispatch = match tiling.global_workspace_size {
            Some(_) => (MAX_WORKSPACE_BUFFER_SIZE / tile_workspace_size.max(1)).clamp(1, MAX_GRID_SIZE),
            None => tile_count,
        };
        let workspaces = gpu.allocate(tile_workspace_size * tiles_per_dispatch.min(tile_count))?;
        let parts = self.split_rounds(&rounds);
        for first_tile in (0..tile_count).step_by(tiles_per_dispatch).filter(|_| !rounds.is_empty()) {
            for &RoundSpan { start_round, start_iteration, round_count } in &parts {
                let [first_key, second_key] = launch.noise.get_words();
                let mut arguments = Vec::from(to_words![
                    first_tile,
                    tiling.quad_count.ilog2(),
                    self.quad_count,
                    launch.row_count(),
                    launch.row_count() / launch.grid.outer,
                    launch.step_count(),
                    is_reversed,
                    rounds.start,
                    rounds.end,
                    tiling.forward_round_count,
                    start_round,
                    start_iteration,
                    round_count,
                    first_key,
                    second_key,
                    self.plan.tape_width,
                    tile_workspace_size / 4,
                    4 * ports.len()
                ]);
                arguments.extend(ports.iter().flat_map(|port| port.0));
                arguments.extend(launch.scalars.iter().map(|scalar| scalar.to_word()));
                let mut bindings = vec![
                    Binding::Host(&arguments),
                    Binding::Buffer(&tiling.instructions),
                    Binding::Buffer(&self.packed_weights),
                    inputs,
                    Binding::Buffer(outputs),
                    Binding::Buffer(&self.tape),
                ];
                bindings.extend(tiling.global_workspace_size.map(|_| Binding::Buffer(&workspaces)));
                gpu.dispatch(&tiling.shader, tiles_per_dispatch.min(tile_count - first_tile), &bindings)?;
            }
        }
        Ok(())
    }
}
