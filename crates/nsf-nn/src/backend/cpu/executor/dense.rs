//! A layer's products over one tile, by the kernel that suits its shape.
//!
//! ```text
//! y = W x + b          dx += Wᵀ dy
//! ```
//!
//! Where a launch has a single tile, threads split the entries of a large product. Each entry is still one thread's
//! sum, so the result is the same.

use std::ops::Range;

use pulp::Arch;

use crate::backend::cpu::simd::{
    self, BLOCK, Gemm, HALF, SkinnyBackward, SkinnyForward, SkinnyGemm, Start, with_scratch,
};
use crate::backend::cpu::worker_pool;

/// W is `[outputs, inputs]`, and tiles are `[entries, lanes]`.
#[derive(Clone, Copy)]
pub struct DenseTile<'a> {
    pub arch: Arch,
    pub matrix: &'a [f32],
    pub inputs: usize,
    pub outputs: usize,
    pub lanes: usize,
}

impl<'a> DenseTile<'a> {
    pub fn forward(self, bias: Option<&[f32]>, x: &[f32], y: &mut [f32]) {
        let Self { arch, matrix: a, inputs: k, outputs: m, lanes, .. } = self;
        if self.is_skinny() {
            return self.for_each_chunk(m, y, |Range { start, end }, y| {
                let gemm = SkinnyGemm { matrix: &a[start * k..], outputs: end - start, ..self.to_skinny_gemm() };
                let bias = bias.map(|bias| &bias[start..]);
                with_scratch(|scratch| arch.dispatch(SkinnyForward { gemm, bias, x, y, scratch }));
            });
        }
        let start = bias.map_or(Start::Zero, Start::Bias);
        self.run_gemm(Gemm { m, k, n: lanes, stride: lanes, a, a_strides: [k, 1], b: x, c: y, start });
    }

    /// Unless it `adds`, dx starts from zero.
    pub fn backward(self, dy: &[f32], dx: &mut [f32], adds: bool) {
        let Self { arch, matrix: a, inputs: m, outputs: k, lanes, .. } = self;
        if self.is_skinny() {
            return self.for_each_chunk(m, dx, |Range { start, end }, dx| {
                let gemm = SkinnyGemm { matrix: &a[start..], inputs: end - start, ..self.to_skinny_gemm() };
                with_scratch(|scratch| arch.dispatch(SkinnyBackward { gemm, adds, dy, dx, scratch }));
            });
        }
        let start = if adds { Start::Keep } else { Start::Zero };
        self.run_gemm(Gemm { m, k, n: lanes, stride: lanes, a, a_strides: [1, m], b: dy, c: dx, start });
    }

    /// Adding up a register's lanes costs as much as 24 inputs.
    fn is_skinny(self) -> bool {
        self.lanes < HALF && self.inputs >= BLOCK && self.lanes * (self.inputs + 24) <= 7 * self.inputs
    }

    fn to_skinny_gemm(self) -> SkinnyGemm<'a> {
        SkinnyGemm {
            matrix: self.matrix,
            stride: self.inputs,
            inputs: self.inputs,
            outputs: self.outputs,
            rows: self.lanes,
        }
    }

    /// `work` on ranges of at least `BLOCK` of these `count` entries.
    #[inline(always)]
    fn for_each_chunk(self, count: usize, mut entries: &mut [f32], work: impl Fn(Range<usize>, &mut [f32]) + Sync) {
        // Fetching a weight takes as long as using it on a few rows.
        let chunk_count =
            worker_pool::choose_thread_count(2 * self.inputs * self.outputs * (self.lanes + 4)).min(count / BLOCK);
        if chunk_count <= 1 {
            return work(0..count, entries);
        }
        let boundary =
            |chunk: usize| if chunk == chunk_count { count } else { chunk * (count / BLOCK) / chunk_count * BLOCK };
        let chunks = (0..chunk_count).map(|chunk| boundary(chunk)..boundary(chunk + 1)).map(|range| {
            (entries.split_off_mut(..range.len() * self.lanes).expect("the pieces cover the entries exactly"), range)
        });
        worker_pool::map(chunk_count, chunks, |(entries, range)| work(range, entries));
    }

    #[inline(always)]
    fn run_gemm(self, gemm: Gemm) {
        if self.lanes >= HALF {
            return gemm.run(self.arch);
        }
        // The registers reach past each entry, and so need room after the last.
        with_scratch(|scratch| {
            let (b, c) = scratch.take(gemm.b.len() + gemm.c.len() + 2 * BLOCK).split_at_mut(gemm.b.len() + BLOCK);
            b[..gemm.b.len()].copy_from_slice(gemm.b);
            b[gemm.b.len()..].fill(0.0);
            let adds = matches!(gemm.start, Start::Keep);
            self.arch.dispatch(Gemm { b, c, start: if adds { Start::Zero } else { gemm.start }, ..gemm });
            if adds { simd::add_to(self.arch, c, gemm.c) } else { gemm.c.copy_from_slice(&c[..gemm.c.len()]) }
        });
    }
}
