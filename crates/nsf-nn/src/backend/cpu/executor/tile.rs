//! A program's forward and backward pass over one tile.

use std::ops::Range;

use super::ShardExecutor;
use super::accumulator::{GradientAccumulator, NodeTile};
use super::activation_cache::ActivationCache;
use super::dense::DenseTile;
use super::frame::{Frame, pad_lanes};
use super::layout::{BackwardInstruction, BackwardPlan, Edge};
use crate::backend::cpu::simd;
use crate::ir::derivative::Side;
use crate::ir::{Binary, Op};

impl ShardExecutor<'_> {
    /// Computes every node from the inputs, which are already loaded.
    pub(super) fn evaluate_tile(
        &self,
        tile: &Range<usize>,
        step: usize,
        mut cache: ActivationCache,
        values: &mut Frame,
    ) {
        let Self { arch, weights, launch, .. } = *self;
        let Frame { program, lanes, rows, .. } = *values;
        for &id in &self.layout.owners {
            let node = &program.nodes[id];
            let (y, read) = values.split(id);
            cache.fill(id, y, |y| match node.op {
                Op::Input | Op::Slice { .. } | Op::Detach(_) => {}
                Op::Noise(index) => {
                    simd::fill_noise(arch, launch.noise.derive(step, index), tile.start, lanes, y);
                    pad_lanes(y, lanes, rows);
                }
                Op::Constant { argument } => {
                    let scalars = &launch.scalars[argument..];
                    y.chunks_exact_mut(lanes).zip(scalars).for_each(|(entry, &scalar)| entry.fill(scalar as f32))
                }
                Op::Weights { offset } => {
                    y.chunks_exact_mut(lanes).zip(&weights[offset..]).for_each(|(entry, &w)| entry.fill(w))
                }
                Op::Dense { x, offset, bias } => {
                    let inputs = program.width(x);
                    let (matrix, rest) = weights[offset..].split_at(inputs * node.width);
                    let bias = bias.then_some(rest);
                    match self.packed_layers.get(id) {
                        Some(layer) => layer.forward(lanes, bias, read(x), y),
                        None => {
                            DenseTile { arch, matrix, inputs, outputs: node.width, lanes }.forward(bias, read(x), y)
                        }
                    }
                }
                Op::Affine { x, argument } => {
                    simd::affine(arch, launch.scalars[argument] as f32, launch.scalars[argument + 1] as f32, read(x), y)
                }
                Op::Unary(op, x) => simd::unary(arch, op, read(x), y),
                Op::Binary(op, [a, b]) => simd::binary(arch, op, lanes, [read(a), read(b)], y),
                Op::Join(ref parts) => {
                    let mut rest = y;
                    for part in parts.iter().map(|&part| read(part)) {
                        let (head, tail) = rest.split_at_mut(part.len());
                        head.copy_from_slice(part);
                        rest = tail;
                    }
                }
                Op::Sum(x) => {
                    y.fill(0.0);
                    if program.width(x) > 0 {
                        simd::binary_backward(arch, Binary::Add, lanes, Side::Left, [read(x); 3], y);
                    }
                }
            });
        }
    }

    /// Propagates the results' gradients, which are already set, to the inputs, and adds to `accumulators`.
    pub(super) fn backpropagate_tile(
        &self,
        plan: &BackwardPlan,
        values: &Frame,
        gradients: &mut Frame,
        mut accumulators: Option<&mut [GradientAccumulator]>,
    ) {
        for &instruction in &plan.instructions {
            match instruction {
                BackwardInstruction::Clear(id) => gradients.get_mut(id).fill(0.0),
                BackwardInstruction::Accumulate(id) => {
                    if let Some(accumulators) = &mut accumulators {
                        plan.arrays.accumulate(self.arch, NodeTile { id, values, gradients }, accumulators);
                    }
                }
                BackwardInstruction::Propagate(edge) => self.propagate_gradient(edge, values, gradients),
            }
        }
    }

    #[inline(always)]
    fn propagate_gradient(&self, edge: Edge, values: &Frame, gradients: &mut Frame) {
        let Edge { id, position, operand: x, overwrites } = edge;
        let Self { arch, weights, launch, .. } = *self;
        let Frame { program, lanes, .. } = *values;
        let node = &program.nodes[id];
        let (dx, read) = gradients.split(x);
        let dy = read(id);
        match node.op {
            Op::Dense { .. } if let Some(layer) = self.packed_layers.get(id) => {
                layer.backward(lanes, dy, dx, !overwrites)
            }
            Op::Dense { offset, .. } => {
                let inputs = program.width(x);
                let matrix = &weights[offset..][..inputs * node.width];
                DenseTile { arch, matrix, inputs, outputs: node.width, lanes }.backward(dy, dx, !overwrites);
            }
            Op::Affine { argument, .. } => {
                let kernel = if overwrites { simd::affine_backward::<false> } else { simd::affine_backward::<true> };
                kernel(arch, launch.scalars[argument] as f32, dy, dx);
            }
            Op::Unary(op, _) => {
                let kernel = if overwrites { simd::unary_backward::<false> } else { simd::unary_backward::<true> };
                kernel(arch, op, [values.get(x), values.get(id), dy], dx);
            }
            Op::Binary(op, [a, b]) => {
                simd::binary_backward(arch, op, lanes, Side::BOTH[position], [values.get(a), values.get(b), dy], dx)
            }
            Op::Join(ref parts) => {
                let offset: usize = parts[..position].iter().map(|&part| program.width(part)).sum();
                simd::add_to(arch, &dy[offset * lanes..], dx);
            }
            Op::Sum(_) => simd::binary_backward(arch, Binary::Add, lanes, Side::Left, [dy; 3], dx),
            _ => unreachable!("views were left out, and the other nodes have no operands"),
        }
    }
}
