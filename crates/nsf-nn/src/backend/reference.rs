//! A program as one tensor operation for each node, differentiated by candle.
//!
//! It is the oracle of the other backends' tests, and the only backend for `f64`.

use std::sync::Arc;

use candle_core::{Result, Tensor};

use super::{Kernel, KernelLaunch, OutputMode};
use crate::ir::noise::{NoiseKey, UniformPair};
use crate::ir::{Binary, Op, Unary};

pub(super) struct ReferenceKernel;

impl Kernel for ReferenceKernel {
    fn launch(
        self: Arc<Self>,
        launch: KernelLaunch,
        weights: &crate::Tensor,
        inputs: &[crate::Tensor],
    ) -> crate::Result<crate::Tensor> {
        let weights = &weights.to_candle()?;
        let inputs = inputs.iter().map(crate::Tensor::to_candle).collect::<Result<Vec<_>>>()?;
        let select_step = |input: &Tensor, step: usize| {
            if launch.program.is_recurrence() { input.narrow(1, step, 1)?.squeeze(1) } else { input.flatten_to(1) }
        };
        let mut state = None;
        let mut outputs = Vec::new();
        for step in 0..launch.step_count() {
            let step_inputs = inputs.iter().enumerate().map(|(index, input)| match &state {
                Some(state) if index == 0 => Ok(Tensor::clone(state)),
                _ => select_step(input, step),
            });
            let values = evaluate_step(&launch, step, weights, &step_inputs.collect::<Result<Vec<_>>>()?)?;
            state = launch.program.next_state.map(|next| values[next].clone());
            if launch.output_mode != OutputMode::LastStep || step + 1 == launch.step_count() {
                outputs.push(values[launch.program.output].clone());
            }
        }
        let outputs = Tensor::stack(&outputs, 1)?;
        Ok(match launch.output_mode {
            OutputMode::Sum => outputs.sum_all()?.into(),
            _ => outputs.reshape(launch.output_shape())?.into(),
        })
    }
}

/// The `[rows, width]` values of one step, by node. Only those of the program's results are valid.
fn evaluate_step(launch: &KernelLaunch, step: usize, weights: &Tensor, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let program = &*launch.program;
    let rows = launch.row_count();
    let mut reader_counts = vec![0; program.nodes.len()];
    let reads = program.live_nodes().flat_map(|(_, node)| node.op.operands().iter().copied());
    reads.chain(program.results()).for_each(|x| reader_counts[x] += 1);
    let mut values = vec![weights.clone(); program.nodes.len()];
    for (id, node) in program.live_nodes() {
        let width = node.width;
        values[id] = match node.op {
            Op::Input => inputs[id].clone(),
            Op::Detach(x) => values[x].detach(),
            _ if width == 0 || rows == 0 => Tensor::zeros((rows, width), weights.dtype(), weights.device())?,
            Op::Noise(index) => {
                let key = launch.noise.derive(step, index);
                let samples = (0..rows * width).map(|at| sample_normal(key, at / width, at % width, width)).collect();
                Tensor::from_vec(samples, (rows, width), weights.device())?.to_dtype(weights.dtype())?
            }
            Op::Constant { argument } => Tensor::new(&launch.scalars[argument..][..width], weights.device())?
                .to_dtype(weights.dtype())?
                .broadcast_left(rows)?,
            Op::Weights { offset } => weights.narrow(0, offset, width)?.broadcast_left(rows)?,
            Op::Dense { x, offset, bias } => {
                let size = width * program.width(x);
                let matrix = weights.narrow(0, offset, size)?.reshape((width, program.width(x)))?;
                let product = values[x].contiguous()?.matmul(&matrix.t()?)?;
                if bias { product.broadcast_add(&weights.narrow(0, offset + size, width)?)? } else { product }
            }
            Op::Affine { x, argument } => values[x].affine(launch.scalars[argument], launch.scalars[argument + 1])?,
            Op::Unary(op, x) => apply_unary(op, &values[x])?,
            Op::Binary(op, [a, b]) => apply_binary(op, &values[a], &values[b])?,
            Op::Slice { x, start } => values[x].narrow(1, start, width)?,
            Op::Join(ref parts) => Tensor::cat(&parts.iter().map(|&part| &values[part]).collect::<Vec<_>>(), 1)?,
            Op::Sum(x) => values[x].sum_keepdim(1)?,
        };
        // Values are released after their last read, so sampling holds a few layers at a time.
        for &x in node.op.operands() {
            reader_counts[x] -= 1;
            if reader_counts[x] == 0 {
                values[x] = weights.clone();
            }
        }
    }
    Ok(values)
}

fn sample_normal(key: NoiseKey, row: usize, element: usize, width: usize) -> f64 {
    let half = width.div_ceil(2);
    let UniformPair { uniform, angle } = key.generate_pair(row as u32, (element % half) as u32);
    let angle = f64::from(angle);
    (-2.0 * f64::from(uniform).ln()).sqrt() * if element < half { angle.cos() } else { angle.sin() }
}

fn apply_unary(op: Unary, x: &Tensor) -> Result<Tensor> {
    match op {
        Unary::Abs => x.abs(),
        Unary::Cos => x.cos(),
        Unary::Exp => x.exp(),
        Unary::Log => x.log(),
        Unary::Sigmoid => (x * 0.5)?.tanh()?.affine(0.5, 0.5),
        Unary::Silu => x.silu(),
        Unary::Sin => x.sin(),
        Unary::Softplus => x.relu()? + (x.abs()?.neg()?.exp()? + 1.0)?.log()?,
        Unary::Sqrt => x.sqrt(),
        Unary::Tanh => x.tanh(),
    }
}

fn apply_binary(op: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match op {
        Binary::Add => a.broadcast_add(b),
        Binary::Sub => a.broadcast_sub(b),
        Binary::Mul => a.broadcast_mul(b),
        Binary::Div => a.broadcast_div(b),
        Binary::Max => a.broadcast_maximum(b),
        Binary::Less => a.detach().broadcast_lt(&b.detach())?.to_dtype(a.dtype()),
    }
}
