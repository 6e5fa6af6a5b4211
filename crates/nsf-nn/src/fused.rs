//! Runs an expression graph over a batch as one differentiable tensor operation: a fused kernel.
//!
//! The graph is traced from a closure on [`Expr`]s that says what happens to one row. With `f32` weights it runs on the
//! backend of the current [`ExecutionContext`](crate::ExecutionContext), by default in SIMD on all threads. With any
//! other weights it runs on the reference backend, with the same noise. Inputs are converted to the weights' type.
//!
//! The result does not depend on the number of threads.

use crate::backend::context::Runtime;
use crate::backend::{Grid, KernelLaunch, OutputMode};
use crate::ir::noise::NoiseKey;
use crate::ir::{Outputs, Program, Trace, trace_graph};
use crate::{D, Expr, Result, Stream, Tensor, require};

/// The value of `body` for each row.
///
/// Inputs are `[rows, width]` or `[a, b, width]`, and broadcast along all but the last axis.
/// `rng` is only needed by a `body` that calls [`Expr::noise`].
pub fn map<const N: usize>(
    weights: &Tensor,
    inputs: [&Tensor; N],
    rng: Option<&mut Stream>,
    body: impl FnOnce([Expr; N]) -> Expr,
) -> Result<Tensor> {
    let output = run(weights, None, &inputs, rng, OutputMode::EachStep, |x| body(to_array(x)).into())?;
    Ok(if inputs.iter().all(|input| input.rank() == 2) { output.squeeze(0)? } else { output })
}

/// The sum of [`map`]'s numbers, as a scalar. For a loss it is faster, as it finds the gradient in the same pass.
pub fn sum<const N: usize>(
    weights: &Tensor,
    inputs: [&Tensor; N],
    rng: Option<&mut Stream>,
    body: impl FnOnce([Expr; N]) -> Expr,
) -> Result<Tensor> {
    run(weights, None, &inputs, rng, OutputMode::Sum, |x| body(to_array(x)).sum().into())
}

/// A recurrence: `step` maps the state and one step's inputs to the next state and an output.
///
/// `state` is `[rows, width]`, the inputs broadcast to `[rows, steps, width]`, and so is the result.
pub fn scan<const N: usize>(
    weights: &Tensor,
    state: &Tensor,
    inputs: [&Tensor; N],
    rng: Option<&mut Stream>,
    step: impl FnOnce(Expr, [Expr; N]) -> (Expr, Expr),
) -> Result<Tensor> {
    run(weights, Some(state), &inputs, rng, OutputMode::EachStep, |x| {
        let (next, output) = step(x[0], to_array(&x[1..]));
        Outputs { output, next_state: Some(next) }
    })
}

/// The last state of a recurrence, `[rows, width]`. The arguments are those of [`scan`].
pub fn fold<const N: usize>(
    weights: &Tensor,
    state: &Tensor,
    inputs: [&Tensor; N],
    rng: Option<&mut Stream>,
    step: impl FnOnce(Expr, [Expr; N]) -> Expr,
) -> Result<Tensor> {
    let last = run(weights, Some(state), &inputs, rng, OutputMode::LastStep, |x| {
        let next = step(x[0], to_array(&x[1..]));
        Outputs { output: next, next_state: Some(next) }
    })?;
    Ok(last.squeeze(1)?)
}

/// Operations that `body` spends on one row: 2 for each multiply-add of a matrix product, and 1 for each other
/// number that it computes.
pub fn flops<const N: usize>(widths: [usize; N], body: impl FnOnce([Expr; N]) -> Expr) -> Result<usize> {
    Ok(Program::new(trace_graph(&widths, |x| body(to_array(x)).into())?.graph).flops)
}

fn to_array<const N: usize>(inputs: &[Expr]) -> [Expr; N] {
    std::array::from_fn(|index| inputs[index])
}

/// The state and the inputs as a kernel takes them.
struct Operands {
    /// Each has three axes, the last of them contiguous, and the weights' type and device.
    tensors: Vec<Tensor>,
    widths: Vec<usize>,
    grid: Grid,
}

fn run(
    weights: &Tensor,
    state: Option<&Tensor>,
    inputs: &[&Tensor],
    rng: Option<&mut Stream>,
    output_mode: OutputMode,
    body: impl FnOnce(&[Expr]) -> Outputs,
) -> Result<Tensor> {
    let operands = broadcast_operands(weights, state, inputs)?;
    let trace = trace_graph(&operands.widths, body)?;
    launch_trace(trace, weights, operands, rng, output_mode)
}

fn broadcast_operands(weights: &Tensor, state: Option<&Tensor>, inputs: &[&Tensor]) -> Result<Operands> {
    let mut tensors = Vec::with_capacity(inputs.len() + 2);
    if let Some(state) = state {
        require!(state.rank() == 2, "a state must be [rows, width], but its shape is {:?}", state.dims());
        tensors.push(state.unsqueeze(1)?);
    }
    for &input in inputs {
        require!(matches!(input.rank(), 2 | 3), "an input must have 2 or 3 axes, but its shape is {:?}", input.dims());
        tensors.push(if input.rank() == 2 { input.unsqueeze(0)? } else { input.clone() });
    }
    let extent = |axis: usize| tensors.iter().map(|tensor| tensor.dims()[axis]).find(|&size| size != 1).unwrap_or(1);
    let grid = Grid { outer: extent(0), inner: extent(1) };
    for (index, tensor) in tensors.iter_mut().enumerate() {
        let (outer, inner, width) = tensor.dims3()?;
        let expected = [grid.outer, if state.is_some() && index == 0 { 1 } else { grid.inner }, width];
        require!(
            [1, expected[0]].contains(&outer) && [1, expected[1]].contains(&inner),
            "an input of {outer} × {inner} rows does not match the others' {} × {}",
            grid.outer,
            grid.inner
        );
        *tensor = tensor.to_dtype(weights.dtype())?.to_device(weights.device())?;
        if width > 1 && tensor.stride()[2] != 1 {
            *tensor = tensor.contiguous()?;
        }
        if tensor.dims() != expected {
            *tensor = tensor.broadcast_as(&expected)?;
        }
    }
    let widths = tensors.iter().map(|tensor| tensor.dim(D::Minus1)).collect::<Result<_, _>>()?;
    Ok(Operands { tensors, widths, grid })
}

fn launch_trace(
    Trace { graph, scalars }: Trace,
    weights: &Tensor,
    Operands { tensors, widths, grid }: Operands,
    rng: Option<&mut Stream>,
    output_mode: OutputMode,
) -> Result<Tensor> {
    if let Some(next) = graph.next_state {
        let next_width = graph.nodes[next].width;
        require!(next_width == widths[0], "a step turns a state of {} numbers into {next_width}", widths[0]);
        require!(grid.inner > 0, "a recurrence needs at least one step");
    }
    let runtime = Runtime::current();
    let compiled = runtime.cache.get_or_compile(&graph)?;
    let program = compiled.program.clone();
    require!(
        weights.rank() == 1 && weights.is_contiguous() && weights.elem_count() >= program.min_weight_count,
        "the weights have shape {:?}, but the kernel reads a flat vector of {}",
        weights.dims(),
        program.min_weight_count
    );
    require!(rng.is_some() || !program.has_noise, "the kernel samples noise, so it needs a random stream");
    let noise = rng.filter(|_| program.has_noise).map(NoiseKey::sample).unwrap_or_default();
    let has_noise = program.has_noise;
    let launch = KernelLaunch { program, scalars, output_mode, grid, noise };
    let extent = launch.row_count().max(launch.step_count());
    require!(!has_noise || u32::try_from(extent).is_ok(), "noise for {extent} rows or steps exceeds the limit of 2³²");
    runtime.cache.run(&compiled, launch, weights, tensors)
}
