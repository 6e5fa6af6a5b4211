//! Kernels on slices, compiled for AVX-512, AVX2 and NEON and chosen at run time.

mod gemm;
pub(crate) mod math;
mod noise;
mod pointwise;
mod skinny_gemm;
mod transpose;

use std::cell::RefCell;

pub(crate) use gemm::{Gemm, Start};
pub(crate) use noise::fill_noise;
pub(crate) use pointwise::{
    add_row_sums, add_scaled, add_to, affine, affine_backward, binary, binary_backward, unary, unary_backward,
};
use pulp::Arch;
pub(crate) use skinny_gemm::{SkinnyBackward, SkinnyForward, SkinnyGemm};
pub(crate) use transpose::transpose;

/// Numbers in the widest register.
pub(crate) const BLOCK: usize = 16;
pub(crate) const HALF: usize = BLOCK / 2;

/// Panics unless `lines` lines of `count` elements, `line_stride` and `element_stride` apart, fit in `length` elements.
/// The unchecked kernels rely on it, so an overflow is a failure too.
#[inline(always)]
#[track_caller]
fn assert_in_bounds(length: usize, lines: usize, line_stride: usize, count: usize, element_stride: usize) {
    let (Some(last_line), Some(last_element)) = (lines.checked_sub(1), count.checked_sub(1)) else { return };
    let last = last_line.checked_mul(line_stride).zip(last_element.checked_mul(element_stride));
    assert!(
        last.and_then(|(line, element)| line.checked_add(element)).is_some_and(|last| last < length),
        "out of bounds"
    );
}

/// Whether half a block still fills whole registers.
pub(crate) fn has_half_blocks(arch: Arch) -> bool {
    #[cfg(target_arch = "x86_64")]
    return !matches!(arch, Arch::V4(_));
    #[cfg(not(target_arch = "x86_64"))]
    {
        _ = arch;
        true
    }
}

/// Runs `work`, an `#[inline(always)]` closure, compiled for `arch`.
///
/// The `FnOnce` bound matters: a closure of another kind is called through a shim that is not inlined, and
/// would be compiled for the baseline processor.
#[inline(always)]
pub(crate) fn vectorized<T>(arch: Arch, work: impl FnOnce() -> T) -> T {
    arch.dispatch(work)
}

/// An instruction set that this processor has. The widest is used unless an
/// [`ExecutionConfig`](crate::ExecutionConfig) names another.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    name: &'static str,
    arch: Arch,
}

impl InstructionSet {
    /// All that this processor has, the widest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let vector =
            [("avx512", pulp::x86::V4::try_new().map(Arch::V4)), ("avx2", pulp::x86::V3::try_new().map(Arch::V3))];
        #[cfg(not(target_arch = "x86_64"))]
        let vector = [("native", Some(Arch::new()))];
        let all = vector.into_iter().chain([("scalar", Some(Arch::Scalar))]);
        all.filter_map(|(name, arch)| Some(Self { name, arch: arch? })).collect()
    }

    /// `avx512`, `avx2`, `native` (on other processors) or `scalar`.
    pub fn name(self) -> &'static str {
        self.name
    }

    pub(crate) fn arch(self) -> Arch {
        self.arch
    }
}

/// Working memory that starts on a cache line.
#[derive(Default)]
pub(crate) struct Aligned(Vec<Line>);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; BLOCK]);

impl Aligned {
    /// `count` numbers, with whatever values they were left with.
    pub fn take(&mut self, count: usize) -> &mut [f32] {
        if self.0.len() * BLOCK < count {
            self.0.resize(count.div_ceil(BLOCK), Line([0.0; BLOCK]));
        }
        &mut bytemuck::cast_slice_mut(&mut self.0)[..count]
    }

    /// All that has been taken so far, to a whole block.
    pub fn get(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Borrows this thread's scratch buffer for one kernel.
#[inline]
pub(crate) fn with_scratch<T>(work: impl FnOnce(&mut Aligned) -> T) -> T {
    thread_local!(static SCRATCH: RefCell<Aligned> = const { RefCell::new(Aligned(Vec::new())) });
    SCRATCH.with_borrow_mut(work)
}
