//! The derivative of each nonlinear operation, written once.
//!
//! ```text
//! unary     t ↦ t · f′(x)                 binary     t ↦ sum + t · ∂f/∂operand
//! ```
//!
//! An elementwise Jacobian is diagonal, so one rule serves both modes: `t` is a tangent in forward mode and a
//! cotangent in reverse mode. A backend evaluates the rules on its own [`Real`] type. The reference backend does not
//! use them, which makes it an independent check.

use std::ops::{Add, Div, Mul, Neg};

use super::{Binary, Unary};

/// The arithmetic that the rules are written in.
pub(crate) trait Real:
    Copy + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    fn zero() -> Self;
    /// `scale · self + shift`
    fn scale_and_shift(self, scale: f32, shift: f32) -> Self;
    /// `self · factor + addend`
    fn multiply_add(self, factor: Self, addend: Self) -> Self;
    /// `1 − self²`
    fn one_minus_square(self) -> Self;
    fn sine(self) -> Self;
    fn cosine(self) -> Self;
    fn logistic(self) -> Self;
    /// The logistic function of `self`, given `silu` = silu(`self`).
    fn recover_logistic(self, silu: Self) -> Self;
    /// `if_less` where `self < other`, else `otherwise`.
    fn select_less(self, other: Self, if_less: Self, otherwise: Self) -> Self;
}

/// An operand of a binary operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Left,
    Right,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Left, Self::Right];
}

/// `t · f′(x)`, where `y = f(x)`.
#[inline(always)]
pub(crate) fn differentiate_unary<T: Real>(op: Unary, x: T, y: T, t: T) -> T {
    match op {
        Unary::Abs => x.select_less(T::zero(), -t, t),
        Unary::Cos => t * -x.sine(),
        Unary::Exp => t * y,
        Unary::Log => t / x,
        Unary::Sigmoid => t * (y * y.scale_and_shift(-1.0, 1.0)),
        Unary::Silu => t * x.recover_logistic(y).multiply_add(y.scale_and_shift(-1.0, 1.0), y),
        Unary::Sin => t * x.cosine(),
        Unary::Softplus => t * x.logistic(),
        Unary::Sqrt => t / y.scale_and_shift(2.0, 0.0),
        Unary::Tanh => t * y.one_minus_square(),
    }
}

/// `sum + t · ∂f(a, b)/∂side`. No `sum` is zero.
#[inline(always)]
pub(crate) fn differentiate_binary<T: Real>(op: Binary, side: Side, a: T, b: T, t: T, sum: Option<T>) -> T {
    let term = match (op, side) {
        (Binary::Add, _) | (Binary::Sub, Side::Left) => t,
        (Binary::Sub, Side::Right) => -t,
        (Binary::Mul, _) => {
            let other = if side == Side::Left { b } else { a };
            match sum {
                Some(sum) => return t.multiply_add(other, sum),
                None => t * other,
            }
        }
        (Binary::Div, Side::Left) => t / b,
        (Binary::Div, Side::Right) => -(t / b * a / b),
        (Binary::Max, Side::Left) => a.select_less(b, T::zero(), t),
        (Binary::Max, Side::Right) => a.select_less(b, t, T::zero()),
        (Binary::Less, _) => T::zero(),
    };
    match sum {
        Some(sum) => sum + term,
        None => term,
    }
}
