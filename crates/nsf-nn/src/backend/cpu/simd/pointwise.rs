//! Elementwise operations and their gradients, on tiles stored as `[entries, lanes]`.

use pulp::Arch;

use super::{BLOCK, HALF, math, vectorized};
use crate::ir::derivative::{Side, differentiate_binary, differentiate_unary};
use crate::ir::{Binary, Unary};

/// Both passes of softplus find this many numbers in the fastest cache.
const SOFTPLUS_CHUNK_SIZE: usize = 1024;

/// `kernel!(arch, out, |previous, a, b| value)` sets each number of `out` from the slices `a` and `b`.
macro_rules! kernel {
    (@over $range:expr, $out:expr, |$previous:tt, $($input:ident),*| $value:expr) => {{
        let (out, [$($input),*]) = (&mut $out[$range], [$(&$input[$range]),*]);
        for index in 0..out.len() {
            let ($previous, [$($input),*]) = (out[index], [$($input[index]),*]);
            out[index] = $value;
        }
    }};
    ($arch:expr, $out:expr, |$previous:tt, $($input:ident),*| $value:expr) => {
        vectorized($arch, #[inline(always)] move || {
            let all = $out.len();
            // Whole half blocks first, so that a wide loop leaves no long scalar tail.
            let whole = all / HALF * HALF;
            kernel!(@over ..whole, $out, |$previous, $($input),*| $value);
            kernel!(@over whole..all, $out, |$previous, $($input),*| $value);
        })
    };
}

/// As `kernel!`, where any slice may be a single entry that goes with each entry of the others.
macro_rules! repeating {
    ($arch:expr, $lanes:expr, $out:expr, |$previous:tt, $($input:ident),*| $value:expr) => {
        match $lanes % BLOCK {
            _ if $($input.len() == $out.len())&&* => kernel!($arch, $out, |$previous, $($input),*| $value),
            0 => repeating!(@BLOCK, $arch, $lanes, $out, |$previous, $($input),*| $value),
            HALF => repeating!(@HALF, $arch, $lanes, $out, |$previous, $($input),*| $value),
            _ => repeating!(@1, $arch, $lanes, $out, |$previous, $($input),*| $value),
        }
    };
    (@$size:tt, $arch:expr, $lanes:expr, $out:expr, |$previous:tt, $($input:ident),*| $value:expr) => {
        vectorized($arch, #[inline(always)] move || {
            let (out, [$($input),*]) = ($out.as_chunks_mut::<$size>().0, [$($input.as_chunks::<$size>().0),*]);
            let (blocks, all) = ($lanes / $size, out.len()$(.max($input.len()))*);
            let mut within = 0;
            for block in 0..all {
                let at = |length: usize| if length == all { block } else { within };
                let (target, [$($input),*]) = (&mut out[at(out.len())], [$($input[at($input.len())]),*]);
                let mut result = *target;
                for lane in 0..$size {
                    let ($previous, [$($input),*]) = (result[lane], [$($input[lane]),*]);
                    result[lane] = $value;
                }
                *target = result;
                within = if within + 1 == blocks { 0 } else { within + 1 };
                // A block is a register already. Without this barrier LLVM vectorises across blocks, with slow gathers.
                std::hint::black_box(());
            }
        })
    };
}

/// y = scale · x + shift
pub fn affine(arch: Arch, scale: f32, shift: f32, x: &[f32], y: &mut [f32]) {
    kernel!(arch, y, |_, x| x.mul_add(scale, shift));
}

/// dx += dy · scale. Unless it `ADDS`, dx starts from zero.
pub fn affine_backward<const ADDS: bool>(arch: Arch, scale: f32, dy: &[f32], dx: &mut [f32]) {
    kernel!(arch, dx, |before, dy| if ADDS { before + dy * scale } else { dy * scale });
}

pub fn unary(arch: Arch, op: Unary, x: &[f32], y: &mut [f32]) {
    match op {
        Unary::Abs => kernel!(arch, y, |_, x| x.abs()),
        Unary::Cos => kernel!(arch, y, |_, x| math::cos(x)),
        Unary::Exp => kernel!(arch, y, |_, x| math::exp(x)),
        Unary::Log => kernel!(arch, y, |_, x| math::log(x)),
        Unary::Sigmoid => kernel!(arch, y, |_, x| math::sigmoid(x)),
        Unary::Silu => kernel!(arch, y, |_, x| math::silu(x)),
        Unary::Sin => kernel!(arch, y, |_, x| math::sin(x)),
        Unary::Softplus => {
            // In one loop the chain of dependent instructions is too long for the processor to overlap iterations.
            for (x, y) in x.chunks(SOFTPLUS_CHUNK_SIZE).zip(y.chunks_mut(SOFTPLUS_CHUNK_SIZE)) {
                let reduced = &mut *y;
                kernel!(arch, reduced, |_, x| math::reduce_softplus(x));
                kernel!(arch, y, |reduced, x| math::finish_softplus(x, reduced));
            }
        }
        Unary::Sqrt => kernel!(arch, y, |_, x| x.sqrt()),
        Unary::Tanh => kernel!(arch, y, |_, x| math::tanh(x)),
    }
}

/// dx += dy · f′(x), where y = f(x). Unless it `ADDS`, dx starts from zero.
pub fn unary_backward<const ADDS: bool>(arch: Arch, op: Unary, [x, y, dy]: [&[f32]; 3], dx: &mut [f32]) {
    // The match is outside the loop, so each loop is compiled for one rule.
    macro_rules! specialise {
        ($($op:ident),*) => {
            match op {$(Unary::$op => kernel!(arch, dx, |before, x, y, dy| {
                let term = differentiate_unary(Unary::$op, x, y, dy);
                if ADDS { before + term } else { term }
            }),)*}
        };
    }
    specialise!(Abs, Cos, Exp, Log, Sigmoid, Silu, Sin, Softplus, Sqrt, Tanh);
}

/// Either side may be one entry, which is then repeated.
pub fn binary(arch: Arch, op: Binary, lanes: usize, [a, b]: [&[f32]; 2], y: &mut [f32]) {
    match op {
        Binary::Add => repeating!(arch, lanes, y, |_, a, b| a + b),
        Binary::Sub => repeating!(arch, lanes, y, |_, a, b| a - b),
        Binary::Mul => repeating!(arch, lanes, y, |_, a, b| a * b),
        Binary::Div => repeating!(arch, lanes, y, |_, a, b| a / b),
        Binary::Max => repeating!(arch, lanes, y, |_, a, b| if a < b { b } else { a }),
        Binary::Less => repeating!(arch, lanes, y, |_, a, b| if a < b { 1.0 } else { 0.0 }),
    }
}

/// Adds to `dx` the gradient in the operand on `side`.
pub fn binary_backward(arch: Arch, op: Binary, lanes: usize, side: Side, [a, b, dy]: [&[f32]; 3], dx: &mut [f32]) {
    // The rules of a sum read neither operand, so a broadcast one need not slow its loop.
    let [a, b] = if matches!(op, Binary::Add | Binary::Sub) { [dy; 2] } else { [a, b] };
    macro_rules! specialise {
        ($($op:ident),*) => {
            match (op, side) {
                $((Binary::$op, Side::Left) => specialise!(@$op, Left), (Binary::$op, Side::Right) => specialise!(@$op, Right),)*
                (Binary::Less, _) => {}
            }
        };
        (@$op:ident, $side:ident) => {
            repeating!(arch, lanes, dx, |dx, a, b, dy| differentiate_binary(Binary::$op, Side::$side, a, b, dy, Some(dx)))
        };
    }
    specialise!(Add, Sub, Mul, Div, Max);
}

/// sum += factor · x, as far as `sum` goes.
pub fn add_scaled(arch: Arch, factor: f32, x: &[f32], sum: &mut [f32]) {
    kernel!(arch, sum, |sum, x| x.mul_add(factor, sum));
}

/// sum += x, as far as `sum` goes.
pub fn add_to(arch: Arch, x: &[f32], sum: &mut [f32]) {
    kernel!(arch, sum, |sum, x| sum + x);
}

/// Adds to `sums[i]` the sum over the lanes of entry `i`.
pub fn add_row_sums(arch: Arch, tile: &[f32], lanes: usize, sums: &mut [f32]) {
    struct RowSums<'a>(&'a [f32], usize, &'a mut [f32]);
    impl pulp::WithSimd for RowSums<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: pulp::Simd>(self, simd: S) {
            let Self(tile, lanes, sums) = self;
            for (row, sum) in tile.chunks_exact(lanes).zip(sums) {
                let mut total = simd.splat_f32s(0.0);
                let (vectors, rest) = S::as_simd_f32s(row);
                for &vector in vectors {
                    total = simd.add_f32s(total, vector);
                }
                *sum += rest.iter().fold(simd.reduce_sum_f32s(total), |total, x| total + x);
            }
        }
    }
    arch.dispatch(RowSums(tile, lanes, sums));
}
