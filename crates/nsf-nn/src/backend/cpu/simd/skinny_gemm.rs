//! A layer's products for a tile of very few rows, where most lanes of the usual product would be spare.
//!
//! ```text
//! y_i = b_i + Σ_j W_ij x_j          dx_j += Σ_i W_ij dy_i
//! ```
//!
//! Here the registers lie along j, in a line for each of the tile's rows. A line's last register ends where W's row
//! does, and so may overlap the one before it.

#![expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use pulp::{Simd, WithSimd};

use super::transpose::transpose_few;
use super::{Aligned, BLOCK};

/// Rows of W that share each load of x or dx.
const GROUP: usize = 4;

/// W is `[outputs, inputs]`, with its rows `stride` apart and at least `BLOCK` long. Tiles are `[entries, rows]`.
#[derive(Clone, Copy)]
pub struct SkinnyGemm<'a> {
    pub matrix: &'a [f32],
    pub stride: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub rows: usize,
}

/// Rows of W, each as whole registers and the last one.
struct Group<'a, S: Simd> {
    heads: [&'a [S::f32s]; GROUP],
    lasts: [S::f32s; GROUP],
}

impl<'a> SkinnyGemm<'a> {
    /// The registers of a line before its last.
    #[inline(always)]
    fn head<S: Simd>(self) -> usize {
        (self.inputs - 1) / S::F32_LANES
    }

    /// The two stretches of a row's numbers, each as its first, its length and its place in the line.
    #[inline(always)]
    fn stretches<S: Simd>(self) -> [[usize; 3]; 2] {
        let head = self.head::<S>() * S::F32_LANES;
        let rest = self.inputs - head;
        [[0, head, 0], [head, rest, head + S::F32_LANES - rest]]
    }

    /// Copies a tile into lines of this length.
    #[inline(always)]
    fn fill<S: Simd>(self, tile: &[f32], lines: &mut [f32], length: usize) {
        for [first, count, place] in self.stretches::<S>() {
            transpose_few([count, self.rows], (&tile[first * self.rows..], self.rows), (&mut lines[place..], length));
        }
    }

    /// Rows of W from `first`. Past the end the last row repeats.
    #[inline(always)]
    fn group<S: Simd>(self, simd: S, first: usize) -> Group<'a, S> {
        let mut group = Group { heads: [&[]; GROUP], lasts: [simd.splat_f32s(0.0); GROUP] };
        for member in 0..GROUP {
            let row = &self.matrix[(first + member).min(self.outputs - 1) * self.stride..][..self.inputs];
            group.heads[member] = &S::as_simd_f32s(row).0[..self.head::<S>()];
            group.lasts[member] = pod_read_unaligned(cast_slice(&row[self.inputs - S::F32_LANES..]));
        }
        group
    }

    /// A line of zeros for each row, and the length of one.
    #[inline(always)]
    fn lines<S: Simd>(self, scratch: &mut Aligned) -> (&mut [f32], usize) {
        assert!(self.inputs >= BLOCK);
        let length = (self.head::<S>() + 1) * S::F32_LANES;
        let lines = scratch.take(self.rows * length);
        lines.fill(0.0);
        (lines, length)
    }
}

/// y = W x + b
pub struct SkinnyForward<'a> {
    pub gemm: SkinnyGemm<'a>,
    pub bias: Option<&'a [f32]>,
    pub x: &'a [f32],
    pub y: &'a mut [f32],
    pub scratch: &'a mut Aligned,
}

impl WithSimd for SkinnyForward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { gemm: layer @ SkinnyGemm { rows, outputs, .. }, bias, x, y, scratch } = self;
        let (lines, length) = layer.lines::<S>(scratch);
        layer.fill::<S>(x, lines, length);
        let line = |row: usize| cast_slice(&lines[row * length..][..length]);
        for first in (0..outputs).step_by(GROUP) {
            let group = layer.group(simd, first);
            let mut put = |row: usize, sums: [f32; GROUP]| {
                for (i, sum) in (first..outputs).zip(sums) {
                    y[i * rows + row] = sum + bias.map_or(0.0, |bias| bias[i]);
                }
            };
            for pair in 0..rows / 2 {
                let [a, b] = group.dot(simd, [line(2 * pair), line(2 * pair + 1)]);
                put(2 * pair, a);
                put(2 * pair + 1, b);
            }
            if rows % 2 == 1 {
                put(rows - 1, group.dot(simd, [line(rows - 1)])[0]);
            }
        }
    }
}

/// dx = Wᵀ dy or, if it `adds`, dx += Wᵀ dy
pub struct SkinnyBackward<'a> {
    pub gemm: SkinnyGemm<'a>,
    pub adds: bool,
    pub dy: &'a [f32],
    pub dx: &'a mut [f32],
    pub scratch: &'a mut Aligned,
}

impl WithSimd for SkinnyBackward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { gemm: layer @ SkinnyGemm { rows, outputs, .. }, adds, dy, dx, scratch } = self;
        let (lines, length) = layer.lines::<S>(scratch);
        if adds {
            layer.fill::<S>(dx, lines, length);
        }
        for first in (0..outputs).step_by(GROUP) {
            let group = layer.group(simd, first);
            for row in 0..rows {
                let mut factors = [simd.splat_f32s(0.0); GROUP];
                for member in 0..GROUP {
                    factors[member] = simd.splat_f32s(dy.get((first + member) * rows + row).copied().unwrap_or(0.0));
                }
                group.add(simd, factors, cast_slice_mut(&mut lines[row * length..][..length]));
            }
        }
        for [first, count, place] in layer.stretches::<S>() {
            transpose_few([rows, count], (&lines[place..], length), (&mut dx[first * rows..], rows));
        }
    }
}

impl<S: Simd> Group<'_, S> {
    /// Each line's product with each member.
    #[inline(always)]
    fn dot<const LINES: usize>(&self, simd: S, mut lines: [&[S::f32s]; LINES]) -> [[f32; GROUP]; LINES] {
        let (head, mut sums) = (self.heads[0].len(), [self.lasts; LINES]);
        for line in 0..LINES {
            for member in 0..GROUP {
                sums[line][member] = simd.mul_f32s(self.lasts[member], lines[line][head]);
            }
            lines[line] = &lines[line][..head];
        }
        for at in 0..head {
            for member in 0..GROUP {
                for line in 0..LINES {
                    sums[line][member] =
                        simd.mul_add_e_f32s(self.heads[member][at], lines[line][at], sums[line][member]);
                }
            }
        }
        let mut totals = [[0.0; GROUP]; LINES];
        for line in 0..LINES {
            for member in 0..GROUP {
                totals[line][member] = simd.reduce_sum_f32s(sums[line][member]);
            }
        }
        totals
    }

    /// Adds to the line each member times its factor.
    #[inline(always)]
    fn add(&self, simd: S, factors: [S::f32s; GROUP], line: &mut [S::f32s]) {
        let (head, last) = line.split_at_mut(self.heads[0].len());
        for at in 0..head.len() {
            let mut sum = head[at];
            for member in 0..GROUP {
                sum = simd.mul_add_e_f32s(self.heads[member][at], factors[member], sum);
            }
            head[at] = sum;
        }
        for member in 0..GROUP {
            last[0] = simd.mul_add_e_f32s(self.lasts[member], factors[member], last[0]);
        }
    }
}
