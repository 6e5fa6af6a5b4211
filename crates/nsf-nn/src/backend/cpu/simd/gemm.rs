//! C = start + A·B, for the small matrices of one tile.
//!
//! General libraries first repack their operands, which at these sizes costs as much as the product.
//! Here A is read one number at a time, with any strides, and the rows of B and C are whole registers.

#![expect(unsafe_code, reason = "the inner loop is unchecked; `with_simd` checks its bounds once")]

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::assert_in_bounds;
use crate::backend::cpu::worker_pool;

/// Each block of A's rows sweeps about this many numbers of B, which stay in the second-level cache.
const MAX_SWEEP_SIZE: usize = 1 << 14;

/// What C holds before the product is added.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// One number for each row.
    Bias(&'a [f32]),
    Keep,
}

/// A is `[m, k]`, B is `[k, n]` and C is `[m, n]`. The rows of B and C lie `stride` apart, which pads them to whole
/// registers. C's padding may change. Unless C is kept, rows shorter than half a block may go unpadded,
/// with a register's room after the last.
pub struct Gemm<'a> {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub stride: usize,
    pub a: &'a [f32],
    pub a_strides: [usize; 2],
    pub b: &'a [f32],
    pub c: &'a mut [f32],
    pub start: Start<'a>,
}

impl WithSimd for Gemm<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let Self { m, k, n, a_strides: [a_row, a_column], .. } = self;
        let padded = n.checked_next_multiple_of(S::F32_LANES).expect("out of bounds");
        assert_in_bounds(self.a.len(), m, a_row, k, a_column);
        assert_in_bounds(self.b.len(), k, self.stride, padded, 1);
        assert_in_bounds(self.c.len(), m, self.stride, padded, 1);
        // Each call takes all the complete panels that remain. A few rows need wide ones to have enough independent sums.
        let column = &mut 0;
        match m {
            1 => {
                self.run_panels::<S, 1, 8>(simd, column);
                self.run_panels::<S, 1, 7>(simd, column);
                self.run_panels::<S, 1, 6>(simd, column);
                self.run_panels::<S, 1, 4>(simd, column);
            }
            2 => self.run_panels::<S, 2, 4>(simd, column),
            3 => self.run_panels::<S, 3, 3>(simd, column),
            _ => {}
        }
        // As many accumulators as the registers hold beside one row of B.
        if S::REGISTER_COUNT >= 32 {
            self.run_panels::<S, 6, 4>(simd, column);
            self.run_panels::<S, 8, 3>(simd, column);
            self.run_panels::<S, 8, 2>(simd, column);
        } else {
            self.run_panels::<S, 6, 2>(simd, column);
        }
        self.run_panels::<S, 8, 1>(simd, column);
    }
}

impl Gemm<'_> {
    /// Runs it, with the rows of C shared among threads if it is large. They must be padded.
    #[inline]
    pub fn run(self, arch: Arch) {
        let Self { m, k, n, stride, a, a_strides, b, start, .. } = self;
        let threads = worker_pool::choose_thread_count(2 * m * k * n);
        if threads == 1 {
            return arch.dispatch(self);
        }
        // 24 rows are whole blocks of every height.
        let rows = m.div_ceil(threads).next_multiple_of(24);
        worker_pool::map(
            threads,
            self.c[..m * stride].chunks_mut(rows * stride).zip((0..).step_by(rows)),
            |(c, first)| {
                let start = if let Start::Bias(bias) = start { Start::Bias(&bias[first..]) } else { start };
                let (m, a) = (c.len() / stride, &a[first * a_strides[0]..]);
                arch.dispatch(Gemm { m, k, n, stride, a, a_strides, b, c, start });
            },
        );
    }

    /// All rows of C, for as many panels as there are of `VECTORS` registers from `column`, which it advances.
    #[inline(always)]
    fn run_panels<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, column: &mut usize) {
        let panel_width = VECTORS * S::F32_LANES;
        let mut remaining = self.n.saturating_sub(*column).div_ceil(S::F32_LANES) / VECTORS;
        while remaining > 0 {
            let count = remaining.min((MAX_SWEEP_SIZE / panel_width) >> self.k.max(1).ilog2()).max(1);
            let columns = *column..*column + count * panel_width;
            *column = columns.end;
            remaining -= count;
            let mut row = 0;
            while row < self.m {
                row += match self.m - row {
                    left if left >= ROWS => self.run_blocks::<S, ROWS, VECTORS>(simd, row, columns.clone()),
                    4.. if ROWS > 4 => self.run_blocks::<S, 4, VECTORS>(simd, row, columns.clone()),
                    2.. if ROWS > 2 => self.run_blocks::<S, 2, VECTORS>(simd, row, columns.clone()),
                    _ => self.run_blocks::<S, 1, VECTORS>(simd, row, columns.clone()),
                };
            }
        }
    }

    /// `ROWS` rows of C in all these `columns`, so that each part of A is fetched once. Returns `ROWS`.
    #[inline(always)]
    fn run_blocks<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        row: usize,
        columns: Range<usize>,
    ) -> usize {
        let a_rows: [*const f32; ROWS] =
            std::array::from_fn(|i| self.a.as_ptr().wrapping_add((row + i) * self.a_strides[0]));
        // If LLVM sees that the rows are evenly spaced, it derives each from the last in every iteration.
        let a_rows = std::hint::black_box(a_rows);
        let mut column = columns.start;
        while column < columns.end {
            self.block::<S, ROWS, VECTORS>(simd, a_rows, row, column);
            column += VECTORS * S::F32_LANES;
        }
        ROWS
    }

    /// `ROWS` rows of a panel, held in registers throughout. `a_rows` are the starts of those rows in A.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
    fn block<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        a_rows: [*const f32; ROWS],
        row: usize,
        column: usize,
    ) {
        let Self { k, stride: b_row, a_strides: [_, a_column], .. } = *self;
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        if let Start::Bias(bias) = self.start {
            let bias = &bias[row..row + ROWS];
            for i in 0..ROWS {
                sums[i] = [simd.splat_f32s(bias[i]); VECTORS];
            }
        }

        let mut a_offset = 0usize;
        let mut b = self.b.as_ptr().wrapping_add(column);
        for _ in 0..k {
            // SAFETY: `with_simd` checked that A holds m × k numbers at these strides, and B k padded rows.
            // Here row + ROWS ≤ m, and the registers from `column` end within a padded row.
            unsafe {
                let vectors = b.cast::<[S::f32s; VECTORS]>().read_unaligned();
                for i in 0..ROWS {
                    let factor = simd.splat_f32s(*a_rows[i].add(a_offset));
                    for j in 0..VECTORS {
                        sums[i][j] = simd.mul_add_e_f32s(factor, vectors[j], sums[i][j]);
                    }
                }
            }
            a_offset = a_offset.wrapping_add(a_column);
            b = b.wrapping_add(b_row);
        }

        // Each loop below must stay simple enough to unroll, or the sums would live in memory throughout.
        let c = self.c.as_mut_ptr().wrapping_add(row * b_row + column);
        let at = |i: usize, j: usize| c.wrapping_add(i * b_row + j * S::F32_LANES);
        let keep = matches!(self.start, Start::Keep);
        // SAFETY: C holds m rows of whole registers. Where they overlap, each row is written after the one before.
        unsafe {
            if keep {
                for i in 0..ROWS {
                    for j in 0..VECTORS {
                        sums[i][j] = simd.add_f32s(sums[i][j], at(i, j).cast::<S::f32s>().read_unaligned());
                    }
                }
            }
            for i in 0..ROWS {
                at(i, 0).cast::<[S::f32s; VECTORS]>().write_unaligned(sums[i]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::super::{BLOCK, InstructionSet};
    use super::*;
    use crate::Stream;

    #[test]
    fn every_block_shape_matches_a_triple_loop() {
        let rng = &mut Stream::new(0);
        for set in InstructionSet::available() {
            for (m, n) in (0..=17).flat_map(|m| [1, 8, 9, 17, 33, 50, 70, 140usize].map(|n| (m, n))) {
                let k = rng.below(6);
                let stride = n.next_multiple_of(BLOCK);
                let [a, b, before, bias] = [m * k, k * stride, m * stride, m].map(|count| rng.normals(count));
                let a_strides = if rng.chance(0.5) { [k, 1] } else { [1, m] };
                for start in [Start::Zero, Start::Bias(&bias), Start::Keep] {
                    let mut c = before.clone();
                    set.arch().dispatch(Gemm { m, k, n, stride, a: &a, a_strides, b: &b, c: &mut c, start });
                    for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                        let initial = match start {
                            Start::Zero => 0.0,
                            Start::Bias(bias) => bias[i],
                            Start::Keep => before[i * stride + j],
                        };
                        let sum: f32 = (0..k).map(|l| a[i * a_strides[0] + l * a_strides[1]] * b[l * stride + j]).sum();
                        assert!(
                            (c[i * stride + j] - initial - sum).abs() < 1e-5,
                            "{m} × {k} × {n} with {}",
                            set.name()
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn short_slices_and_overflowing_strides_panic() {
        for set in InstructionSet::available() {
            let run = |[a, b, c]: [usize; 3], stride: usize, a_strides: [usize; 2]| {
                catch_unwind(|| {
                    let [a, b, c] = &mut [a, b, c].map(|length| vec![0.0; length]);
                    set.arch().dispatch(Gemm { m: 3, k: 3, n: 16, stride, a, a_strides, b, c, start: Start::Zero })
                })
            };
            assert!(run([9, 48, 48], 16, [3, 1]).is_ok());
            for lengths in [[8, 48, 48], [9, 47, 48], [9, 48, 47]] {
                assert!(run(lengths, 16, [3, 1]).is_err(), "{lengths:?}");
            }
            // Twice this stride wraps round to zero.
            let huge = usize::MAX / 2 + 1;
            assert!(run([9, 48, 48], huge, [3, 1]).is_err());
            assert!(run([9, 48, 48], 16, [huge, 1]).is_err());
        }
    }
}
