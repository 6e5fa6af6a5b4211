//! Accumulates the weights' gradient over tiles, in a layout whose rows are whole registers.
//!
//! ```text
//! dW = dy·xᵀ,      db = dy·1,      summed over the lanes
//! ```
//!
//! For a few rows that product is mostly a pass over dW. So their x and dy are buffered until there are enough of them, from
//! further steps or further uses of the layer, or until the flat gradient is written.

use pulp::Arch;

use super::frame::Frame;
use crate::backend::cpu::simd::{self, Aligned, BLOCK, Gemm, HALF, Start, with_scratch};
use crate::backend::cpu::worker_pool;
use crate::ir::{NodeId, Op, Program};

/// A tile of up to this many rows is buffered, however small the layer.
const ALWAYS_BUFFERED_ROWS: usize = 16;
/// Buffered rows are multiplied out when there are this many.
const FLUSH_ROWS: usize = 128;
/// The flat gradient is written in blocks of about this many numbers.
const BLOCK_SIZE: usize = 8192;

/// One array of weights: `outputs` numbers, after a matrix with `inputs` columns if it is a layer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WeightArray {
    offset: usize,
    inputs: usize,
    outputs: usize,
}

fn pad_to_block(count: usize) -> usize {
    count.next_multiple_of(BLOCK)
}

impl WeightArray {
    fn of(program: &Program, id: NodeId) -> Option<Self> {
        let (offset, inputs) = match program.nodes[id].op {
            Op::Weights { offset } => (offset, 0),
            Op::Dense { x, offset, .. } => (offset, program.width(x)),
            _ => return None,
        };
        Some(Self { offset, inputs, outputs: program.width(id) }).filter(|array| array.outputs > 0)
    }

    /// Whether it is summed as Wᵀ, because the rows of W would leave registers partly empty.
    fn is_transposed(self) -> bool {
        9 * self.inputs * pad_to_block(self.outputs) < 8 * self.outputs * pad_to_block(self.inputs)
    }

    /// Whether the x and dy of this many rows can all be buffered, and are much smaller than dW.
    fn is_cheaper_to_buffer(self, row_count: usize) -> bool {
        row_count < FLUSH_ROWS && 2 * row_count * (self.inputs + self.outputs) <= self.inputs * self.outputs
    }

    /// The rows of the summed matrix, and the numbers in each.
    fn shape(self) -> [usize; 2] {
        if self.is_transposed() { [self.inputs, self.outputs] } else { [self.outputs, self.inputs] }
    }
}

/// A node of a tile, with the frames of its values and its gradients.
#[derive(Clone, Copy)]
pub struct NodeTile<'a> {
    pub id: NodeId,
    pub values: &'a Frame<'a>,
    pub gradients: &'a Frame<'a>,
}

/// The arrays that a program reads.
pub struct WeightArrays {
    /// In the order of the flat weights.
    all: Vec<WeightArray>,
    of_node: Vec<Option<usize>>,
    /// For each array, the nodes that read it.
    use_counts: Vec<usize>,
}

/// One shard's part of one array's gradient.
#[derive(Default)]
pub struct GradientAccumulator {
    /// Empty until the first product.
    matrix: Aligned,
    vector: Aligned,
    /// The buffered x and dy, with a padded line for each row.
    x: Aligned,
    dy: Aligned,
    buffered_rows: usize,
    /// Whether the shard has so few rows that dW is best formed once, in the flat gradient.
    buffers_all_rows: bool,
}

impl WeightArrays {
    pub fn new(program: &Program) -> Self {
        let mut all: Vec<WeightArray> = program.live.iter().filter_map(|&id| WeightArray::of(program, id)).collect();
        all.sort_unstable();
        all.dedup();
        let of_node: Vec<Option<usize>> =
            (0..program.nodes.len()).map(|id| all.binary_search(&WeightArray::of(program, id)?).ok()).collect();
        let mut use_counts = vec![0; all.len()];
        program.live.iter().filter_map(|&id| of_node[id]).for_each(|index| use_counts[index] += 1);
        Self { all, of_node, use_counts }
    }

    /// The accumulators, all zero, of a shard that has `row_count` rows over all its steps.
    pub fn create_accumulators(&self, row_count: usize) -> Vec<GradientAccumulator> {
        let create_accumulator = |(array, use_count): (&WeightArray, &usize)| GradientAccumulator {
            buffers_all_rows: array.is_cheaper_to_buffer(row_count * use_count),
            ..Default::default()
        };
        self.all.iter().zip(&self.use_counts).map(create_accumulator).collect()
    }

    pub fn has_weights(&self, id: NodeId) -> bool {
        self.of_node[id].is_some()
    }

    /// Adds one node's term, if it has weights.
    #[inline]
    pub fn accumulate(&self, arch: Arch, node: NodeTile, accumulators: &mut [GradientAccumulator]) {
        let NodeTile { id, values, gradients } = node;
        let Some(index) = self.of_node[id] else { return };
        let array = self.all[index];
        let sum = &mut accumulators[index];
        match values.program.nodes[id].op {
            Op::Dense { x, bias, .. } if sum.buffers_all_rows || values.rows <= ALWAYS_BUFFERED_ROWS => {
                sum.buffer_rows(arch, array, node, x, bias)
            }
            Op::Dense { x, bias, .. } => sum.add_tile(arch, array, node, x, bias),
            _ => simd::add_row_sums(arch, gradients.get(id), values.lanes, sum.vector.take(array.outputs)),
        }
    }

    /// Adds `factor` times the shards' sums, in their order, to the gradient of the flat weights.
    pub fn add_to_flat(&self, arch: Arch, shards: &[Vec<GradientAccumulator>], factor: f32, mut flat: &mut [f32]) {
        let mut blocks = Vec::new();
        let mut done = 0;
        let mut cost = 0;
        for (index, &WeightArray { offset, inputs, outputs }) in self.all.iter().enumerate() {
            let prefix =
                flat.split_off_mut(..offset + (inputs + 1) * outputs - done).expect("the weights were checked");
            let (matrix, vector) = prefix[offset - done..].split_at_mut(inputs * outputs);
            done = offset + (inputs + 1) * outputs;
            for sum in shards.iter().map(|accumulators| &accumulators[index]) {
                sum.vector.get().iter().zip(&mut *vector).for_each(|(sum, to)| *to += factor * sum);
                cost += matrix.len() * (16 + 2 * sum.buffered_rows);
            }
            let rows = pad_to_block(BLOCK_SIZE.div_ceil(pad_to_block(inputs).max(1)));
            let of_array = matrix.chunks_mut(rows * inputs.max(1)).enumerate();
            blocks.extend(of_array.map(|(block, to)| (index, block * rows, to)));
        }
        worker_pool::map(worker_pool::choose_thread_count(cost), blocks, |(index, first, to)| {
            let array = self.all[index];
            with_scratch(|scratch| {
                let size = to.len() / array.inputs * pad_to_block(array.inputs);
                let (block, spare) = scratch.take(2 * size).split_at_mut(size);
                block.fill(0.0);
                shards
                    .iter()
                    .for_each(|accumulators| accumulators[index].add_to_block(arch, array, first, block, spare));
                for (to, row) in to.chunks_exact_mut(array.inputs).zip(block.chunks(pad_to_block(array.inputs))) {
                    simd::add_scaled(arch, factor, row, to);
                }
            });
        });
    }
}

impl GradientAccumulator {
    fn add_tile(&mut self, arch: Arch, array: WeightArray, node: NodeTile, x: NodeId, bias: bool) {
        let NodeTile { id: y, values, gradients } = node;
        let [m, n] = array.shape();
        let Frame { rows: k, lanes, .. } = *values;
        let dy = gradients.get(y);
        let (a, along) =
            if array.is_transposed() { (values.get(x), gradients.with_spare(y)) } else { (dy, values.with_spare(x)) };
        with_scratch(|scratch| {
            // Whatever follows the node lands in the padding, which is never read.
            let stride = pad_to_block(n);
            let b = scratch.take(lanes * stride);
            let c = self.matrix.take(m * stride);
            simd::transpose(arch, [along.len() / lanes, k.next_multiple_of(HALF)], (along, lanes), (b, stride));
            Gemm { m, k, n, stride, a, a_strides: [lanes, 1], b, c, start: Start::Keep }.run(arch);
        });
        if bias {
            simd::add_row_sums(arch, dy, lanes, self.vector.take(array.outputs));
        }
    }

    fn buffer_rows(&mut self, arch: Arch, array: WeightArray, node: NodeTile, x: NodeId, bias: bool) {
        let NodeTile { id: y, values, gradients } = node;
        let Frame { rows, lanes, .. } = *values;
        let first = self.buffered_rows;
        self.buffered_rows += rows;
        for (entries, width, lines) in
            [(values.get(x), array.inputs, &mut self.x), (gradients.get(y), array.outputs, &mut self.dy)]
        {
            let stride = pad_to_block(width);
            let lines = &mut lines.take(self.buffered_rows * stride)[first * stride..];
            match lanes {
                1 => lines[..width].copy_from_slice(entries),
                _ => simd::transpose(arch, [width, rows], (entries, lanes), (lines, stride)),
            }
        }
        if bias {
            let stride = pad_to_block(array.outputs);
            for row in first..self.buffered_rows {
                simd::add_to(arch, &self.dy.get()[row * stride..], self.vector.take(stride));
            }
        }
        if self.buffered_rows >= FLUSH_ROWS {
            let [m, n] = array.shape();
            let k = std::mem::take(&mut self.buffered_rows);
            let [a, b] =
                if array.is_transposed() { [&self.x, &self.dy] } else { [&self.dy, &self.x] }.map(Aligned::get);
            let c = self.matrix.take(m * pad_to_block(n));
            Gemm { m, k, n, stride: pad_to_block(n), a, a_strides: [1, pad_to_block(m)], b, c, start: Start::Keep }
                .run(arch);
        }
    }

    /// Adds rows of dW from `first` to a `block` of padded rows. `spare` is as large.
    fn add_to_block(&self, arch: Arch, array: WeightArray, first: usize, block: &mut [f32], spare: &mut [f32]) {
        let n = array.inputs;
        let stride = pad_to_block(n);
        let output_stride = pad_to_block(array.outputs);
        let m = block.len() / stride;
        let matrix = self.matrix.get();
        if !matrix.is_empty() && array.is_transposed() {
            simd::transpose(arch, [n, m], (&matrix[first..], output_stride), (spare, stride));
            simd::add_to(arch, spare, block);
        } else if !matrix.is_empty() {
            simd::add_to(arch, &matrix[first * stride..], block);
        }
        if self.buffered_rows > 0 {
            let k = self.buffered_rows;
            let a = &self.dy.get()[first..];
            let b = self.x.get();
            arch.dispatch(Gemm { m, k, n, stride, a, a_strides: [1, output_stride], b, c: block, start: Start::Keep });
        }
    }
}
