//! The layers of a recurrence on a few rows, packed once so that registers lie along a product's results.
//!
//! ```text
//! yᵀ = xᵀ Wᵀ + bᵀ          dxᵀ (+)= dyᵀ W
//! ```
//!
//! A wide result then needs no sum across a register's lanes, and a layer with one input costs only its size.
//! Packing does not depend on the number of steps, so later steps never change the bits of earlier ones.

use pulp::{Arch, Simd, WithSimd};

use crate::backend::KernelLaunch;
use crate::backend::cpu::simd::{self, Aligned, BLOCK, Gemm, HALF, Start, with_scratch};
use crate::backend::cpu::tiling::Tiling;
use crate::ir::{NodeId, Op};

/// A matrix whose rows are padded to complete registers.
struct PaddedMatrix {
    values: Aligned,
    row_count: usize,
    column_count: usize,
}

impl PaddedMatrix {
    fn get_stride(&self) -> usize {
        self.column_count.next_multiple_of(BLOCK)
    }
}

/// A layer with at least `BLOCK` inputs or outputs.
pub struct PackedLayer {
    arch: Arch,
    /// W
    by_output: PaddedMatrix,
    /// Wᵀ
    by_input: PaddedMatrix,
}

#[derive(Default)]
pub struct PackedLayers {
    layers: Vec<PackedLayer>,
    /// Empty if the launch packs nothing.
    index_of_node: Vec<Option<usize>>,
}

impl PackedLayers {
    pub fn new(arch: Arch, launch: &KernelLaunch, tiling: Tiling, weights: &[f32]) -> Self {
        let mut packed = Self::default();
        if !launch.program.is_recurrence() || tiling.lane_unit >= HALF {
            return packed;
        }
        let program = &launch.program;
        let mut indices = foldhash::HashMap::default();
        packed.index_of_node = vec![None; program.nodes.len()];
        for (id, node) in program.live_nodes() {
            let Op::Dense { x, offset, .. } = node.op else { continue };
            let inputs = program.width(x);
            let outputs = node.width;
            // Threads that share a tile split its large layers, which stay as they are.
            let is_shared = !tiling.has_few_rows_per_thread && inputs.min(outputs) >= BLOCK;
            if inputs.max(outputs) >= BLOCK && inputs.min(outputs) > 0 && !is_shared {
                let index = indices.entry([offset, inputs, outputs]).or_insert_with(|| {
                    packed.layers.push(PackedLayer::new(arch, &weights[offset..][..inputs * outputs], inputs));
                    packed.layers.len() - 1
                });
                packed.index_of_node[id] = Some(*index);
            }
        }
        packed
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> Option<&PackedLayer> {
        Some(&self.layers[(*self.index_of_node.get(id)?)?])
    }
}

impl PackedLayer {
    fn new(arch: Arch, matrix: &[f32], inputs: usize) -> Self {
        let outputs = matrix.len() / inputs;
        let mut by_output = PaddedMatrix { values: Aligned::default(), row_count: outputs, column_count: inputs };
        let stride = by_output.get_stride();
        for (padded, row) in by_output.values.take(outputs * stride).chunks_exact_mut(stride).zip(matrix.chunks(inputs))
        {
            padded[..inputs].copy_from_slice(row);
        }
        let mut by_input = PaddedMatrix { values: Aligned::default(), row_count: inputs, column_count: outputs };
        let stride = by_input.get_stride();
        simd::transpose(arch, [outputs, inputs], (matrix, inputs), (by_input.values.take(inputs * stride), stride));
        Self { arch, by_output, by_input }
    }

    /// Tiles are `[entries, lanes]`.
    pub fn forward(&self, lanes: usize, bias: Option<&[f32]>, x: &[f32], y: &mut [f32]) {
        let start = bias.map_or(Start::Zero, Start::Bias);
        Product { arch: self.arch, lanes, matrix: &self.by_input, transposed: &self.by_output, start }.run(x, y);
    }

    /// Unless it `adds`, dx starts from zero.
    pub fn backward(&self, lanes: usize, dy: &[f32], dx: &mut [f32], adds: bool) {
        let start = if adds { Start::Keep } else { Start::Zero };
        Product { arch: self.arch, lanes, matrix: &self.by_output, transposed: &self.by_input, start }.run(dy, dx);
    }
}

/// resultᵀ = start + operandᵀ · matrix
#[derive(Clone, Copy)]
struct Product<'a> {
    arch: Arch,
    lanes: usize,
    matrix: &'a PaddedMatrix,
    transposed: &'a PaddedMatrix,
    /// A bias has one number for each entry of the result.
    start: Start<'a>,
}

impl Product<'_> {
    fn run(self, operand: &[f32], result: &mut [f32]) {
        match self.lanes {
            1 => self.run_lanes::<1>(operand, result),
            2 => self.run_lanes::<2>(operand, result),
            3 => self.run_lanes::<3>(operand, result),
            4 => self.run_lanes::<4>(operand, result),
            5 => self.run_lanes::<5>(operand, result),
            6 => self.run_lanes::<6>(operand, result),
            7 => self.run_lanes::<7>(operand, result),
            _ => unreachable!("such a tile has less than half a block of lanes"),
        }
    }

    fn run_lanes<const LANES: usize>(self, operand: &[f32], result: &mut [f32]) {
        with_scratch(|scratch| self.arch.dispatch(LaneProduct::<LANES> { product: self, operand, result, scratch }));
    }
}

/// A product on tiles of `LANES` lanes.
struct LaneProduct<'a, const LANES: usize> {
    product: Product<'a>,
    operand: &'a [f32],
    result: &'a mut [f32],
    scratch: &'a mut Aligned,
}

impl<const LANES: usize> WithSimd for LaneProduct<'_, LANES> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { product: Product { arch, matrix, transposed, start, .. }, operand, result, scratch } = self;
        let PaddedMatrix { row_count: k, column_count: n, .. } = *matrix;
        let stride = matrix.get_stride();
        let b = matrix.values.get();
        let entries = result.as_chunks_mut::<LANES>().0;
        if let [factors] = operand.as_chunks::<LANES>().0 {
            return combine_lines([b; LANES], *factors, start, entries);
        }
        let (lines, operand_line) = scratch.take(LANES * stride + transposed.get_stride()).split_at_mut(LANES * stride);
        if n < BLOCK {
            for (lane, line) in lines.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
                let mut values = operand;
                if LANES > 1 || k % BLOCK > 0 {
                    operand_line[transposed.get_stride() - BLOCK..].fill(0.0);
                    operand_line
                        .iter_mut()
                        .zip(operand.as_chunks::<LANES>().0)
                        .for_each(|(value, entry)| *value = entry[lane]);
                    values = operand_line;
                }
                compute_inner_products(simd, transposed, values, line);
            }
        } else {
            arch.dispatch(Gemm {
                m: LANES,
                k,
                n,
                stride,
                a: operand,
                a_strides: [1, LANES],
                b,
                c: lines,
                start: Start::Zero,
            });
        }
        combine_lines(std::array::from_fn(|lane| &lines[lane * stride..]), [1.0; LANES], start, entries);
    }
}

/// `entries[i][lane] = start + factors[lane] · lines[lane][i]`. The lines are padded to complete blocks.
#[inline(always)]
fn combine_lines<const LANES: usize>(
    lines: [&[f32]; LANES],
    factors: [f32; LANES],
    start: Start,
    entries: &mut [[f32; LANES]],
) {
    let (blocks, remainder) = entries.as_chunks_mut::<HALF>();
    let block_entry_count = blocks.len() * HALF;
    for (index, block) in blocks.iter_mut().enumerate() {
        let read_block = |values: &[f32]| values.as_chunks::<HALF>().0[index];
        let mut sums = match start {
            Start::Zero => [[0.0; LANES]; HALF],
            Start::Keep => *block,
            Start::Bias(bias) => {
                let bias = read_block(bias);
                std::array::from_fn(|entry| [bias[entry]; LANES])
            }
        };
        for lane in 0..LANES {
            let values = read_block(lines[lane]);
            for entry in 0..HALF {
                sums[entry][lane] = factors[lane].mul_add(values[entry], sums[entry][lane]);
            }
        }
        *block = sums;
    }
    for (index, entry) in (block_entry_count..).zip(remainder) {
        for lane in 0..LANES {
            let initial = match start {
                Start::Zero => 0.0,
                Start::Keep => entry[lane],
                Start::Bias(bias) => bias[index],
            };
            entry[lane] = factors[lane].mul_add(lines[lane][index], initial);
        }
    }
}

/// For results that fill no register: `results[i]` is the product of row `i` of `matrix` with the padded `values`.
#[inline(always)]
fn compute_inner_products<S: Simd>(simd: S, matrix: &PaddedMatrix, values: &[f32], results: &mut [f32]) {
    let stride = matrix.get_stride();
    let (value_pairs, last_value) = S::as_simd_f32s(values).0.as_chunks::<2>();
    for (index, result) in results[..matrix.row_count].iter_mut().enumerate() {
        let row = &matrix.values.get()[index * stride..][..stride];
        let (weight_pairs, last_weight) = S::as_simd_f32s(row).0.as_chunks::<2>();
        // Two sums halve the chain of dependent additions.
        let mut sums = [simd.splat_f32s(0.0); 2];
        for (weights, values) in weight_pairs.iter().zip(value_pairs) {
            sums[0] = simd.mul_add_e_f32s(weights[0], values[0], sums[0]);
            sums[1] = simd.mul_add_e_f32s(weights[1], values[1], sums[1]);
        }
        if let ([weight], [value]) = (last_weight, last_value) {
            sums[0] = simd.mul_add_e_f32s(*weight, *value, sums[0]);
        }
        *result = simd.reduce_sum_f32s(simd.add_f32s(sums[0], sums[1]));
    }
}
