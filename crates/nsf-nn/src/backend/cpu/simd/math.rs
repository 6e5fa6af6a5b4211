//! Elementary functions without branches or calls, so that loops over them vectorise.
//!
//! The coefficients are minimax fits with a relative error under 5·10⁻⁷. A NaN goes through every function.

use std::f32::consts::{FRAC_1_PI, LN_2, LOG2_E, PI, SQRT_2};

use crate::ir::derivative::Real;

/// Adding this leaves the nearest integer in a number's low bits.
const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn polynomial<const N: usize>(x: f32, rising: [f32; N]) -> f32 {
    let mut value = rising[N - 1];
    for power in (0..N - 1).rev() {
        value = value.mul_add(x, rising[power]);
    }
    value
}

/// 2ⁿ and x − n for the nearest integer n, which lies between −127 (giving 0) and 128 (giving ∞).
#[inline(always)]
fn power_and_fraction(x: f32) -> (f32, f32) {
    let rounded = x + (ROUNDER + 127.0);
    (f32::from_bits(rounded.to_bits() << 23), x - (rounded - (ROUNDER + 127.0)))
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (power, fraction) = power_and_fraction((x * LOG2_E).clamp(-127.0, 128.0));
    #[expect(clippy::approx_constant, reason = "a fitted coefficient, a little under ln 2")]
    let rising = [1.0, 0.693_147, 0.240_222_42, 0.055_507_336, 0.009_671_513, 0.001_326_472_7];
    power * polynomial(fraction, rising)
}

/// 2ˣ = power · above / below. For a function that divides anyway, this takes half the work of a polynomial.
struct Ratio {
    power: f32,
    above: f32,
    below: f32,
}

impl Ratio {
    /// It stays within 2^±60, so products of it stay clear of subnormal numbers, which are slow.
    #[inline(always)]
    fn exp2(x: f32) -> Self {
        let (power, f) = power_and_fraction(x.clamp(-60.0, 60.0));
        let (even, slope) = (f.mul_add(f, 25.039_106), 8.677_839);
        Self { power, above: f.mul_add(slope, even), below: f.mul_add(-slope, even) }
    }

    /// (2ˣ + `shift`) · below
    #[inline(always)]
    fn plus(&self, shift: f32) -> f32 {
        self.power.mul_add(self.above, shift * self.below)
    }
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let e = Ratio::exp2(x * -LOG2_E);
    e.below / e.plus(1.0)
}

#[inline(always)]
pub fn silu(x: f32) -> f32 {
    x * sigmoid(x)
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let e = Ratio::exp2(x * (2.0 * LOG2_E));
    e.plus(-1.0) / e.plus(1.0)
}

/// s = u / (u + 2) with u = exp(−|x|), so that softplus x = max(x, 0) + 2 artanh s.
#[inline(always)]
pub fn reduce_softplus(x: f32) -> f32 {
    let u = Ratio::exp2(x.abs() * -LOG2_E);
    let numerator = u.power * u.above;
    numerator / u.below.mul_add(2.0, numerator)
}

/// softplus x, given s = [`reduce_softplus`]`(x)`.
#[inline(always)]
pub fn finish_softplus(x: f32, s: f32) -> f32 {
    s.mul_add(polynomial(s * s, [1.999_999_6, 0.666_76, 0.395_894_62, 0.342_260_5]), if x < 0.0 { 0.0 } else { x })
}

#[inline(always)]
pub fn log(x: f32) -> f32 {
    // x = 2ⁿ·m with m in [√½, √2), and log m = 2 artanh((m − 1)/(m + 1)).
    let n = x.to_bits().wrapping_sub((SQRT_2 / 2.0).to_bits()).cast_signed() >> 23;
    let m = f32::from_bits(x.to_bits().wrapping_sub((n << 23).cast_unsigned()));
    let s = (m - 1.0) / (m + 1.0);
    let usual = (n as f32).mul_add(LN_2, s * polynomial(s * s, [2.0, 2.0 / 3.0, 0.4, 2.0 / 7.0, 2.0 / 9.0]));
    let at_most_zero = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let positive = if x == f32::INFINITY { x } else { usual };
    if x > 0.0 { positive } else { at_most_zero }
}

/// sin(x + π·`half_turns`)
#[inline(always)]
fn shifted_sin(x: f32, half_turns: f32) -> f32 {
    const PI_REMAINDER: f32 = (std::f64::consts::PI - PI as f64) as f32;
    let rounded = x.mul_add(FRAC_1_PI, half_turns) + ROUNDER;
    let turns = (rounded - ROUNDER) - half_turns;
    let r = turns.mul_add(-PI_REMAINDER, turns.mul_add(-PI, x));
    let value = r * polynomial(r * r, [1.0, -0.166_666_58, 0.008_333_051, -0.000_198_090_75, 2.605_224_8e-6]);
    f32::from_bits(value.to_bits() ^ (rounded.to_bits() << 31))
}

#[inline(always)]
pub fn sin(x: f32) -> f32 {
    shifted_sin(x, 0.0)
}

#[inline(always)]
pub fn cos(x: f32) -> f32 {
    shifted_sin(x, 0.5)
}

impl Real for f32 {
    #[inline(always)]
    fn zero() -> Self {
        0.0
    }

    #[inline(always)]
    fn scale_and_shift(self, scale: f32, shift: f32) -> Self {
        self.mul_add(scale, shift)
    }

    #[inline(always)]
    fn multiply_add(self, factor: Self, addend: Self) -> Self {
        self.mul_add(factor, addend)
    }

    #[inline(always)]
    fn one_minus_square(self) -> Self {
        self.mul_add(-self, 1.0)
    }

    #[inline(always)]
    fn sine(self) -> Self {
        sin(self)
    }

    #[inline(always)]
    fn cosine(self) -> Self {
        cos(self)
    }

    #[inline(always)]
    fn logistic(self) -> Self {
        sigmoid(self)
    }

    #[inline(always)]
    fn recover_logistic(self, silu: Self) -> Self {
        if self.abs() < 1e-10 { 0.5 } else { silu / self }
    }

    #[inline(always)]
    fn select_less(self, other: Self, if_less: Self, otherwise: Self) -> Self {
        if self < other { if_less } else { otherwise }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Unary;
    use crate::ir::derivative::differentiate_unary;

    fn softplus(x: f32) -> f32 {
        finish_softplus(x, reduce_softplus(x))
    }

    type Pair = (fn(f32) -> f32, fn(f64) -> f64);

    #[test]
    fn each_function_matches_the_standard_library() {
        let pairs: [Pair; 9] = [
            (exp, f64::exp),
            (sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
            (silu, |x| x / (1.0 + (-x).exp())),
            (
                |x| differentiate_unary(Unary::Silu, x, silu(x), 1.0),
                |x| (1.0 + x / (1.0 + x.exp())) / (1.0 + (-x).exp()),
            ),
            (tanh, f64::tanh),
            (softplus, |x| x.exp().ln_1p()),
            (|x| log(x.abs() + 1e-30), |x| (x.abs() + 1e-30).ln()),
            (|x| sin(8.0 * x), |x| (8.0 * x).sin()),
            (|x| cos(8.0 * x), |x| (8.0 * x).cos()),
        ];
        for (index, (fast, exact)) in pairs.into_iter().enumerate() {
            for x in (-30_000..=30_000).map(|i| i as f32 * 1e-3) {
                let expected = exact(x.into());
                assert!(
                    (f64::from(fast(x)) - expected).abs() < 3e-7 + 2e-6 * expected.abs(),
                    "function {index} at {x}"
                );
            }
            assert!(fast(f32::NAN).is_nan(), "function {index} hides a NaN");
        }
    }

    #[test]
    fn extremes_are_exact() {
        assert_eq!([exp(0.0), exp(-200.0), exp(200.0)], [1.0, 0.0, f32::INFINITY]);
        assert_eq!([tanh(0.0), tanh(1e9), tanh(-1e9), softplus(1e9)], [0.0, 1.0, -1.0, 1e9]);
        assert_eq!([log(1.0), log(0.0), log(f32::INFINITY)], [0.0, f32::NEG_INFINITY, f32::INFINITY]);
        assert!(log(-1.0).is_nan());
    }
}
