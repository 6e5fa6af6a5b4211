//! Elementwise operations as WGSL expressions on `vec4f`. `$0` to `$2` are operands, and `$c` is a pair of scalar
//! arguments. The templates of derivatives come from the rules that every backend shares.

use std::convert::Infallible;
use std::ops::{Add, Div, Mul, Neg};
use std::sync::LazyLock;

use crate::backend::cache::Memo;
use crate::ir::derivative::{Real, Side, differentiate_binary, differentiate_unary};
use crate::ir::{Binary, Unary};

pub(super) const IDENTITY: &str = "$0";
pub(super) const ZERO: &str = "vec4f()";
pub(super) const SCALAR: &str = "vec4f($c.x)";
pub(super) const SCALE: &str = "$0 * $c.x";
pub(super) const AFFINE: &str = "$0 * $c.x + $c.y";

pub(super) fn get_unary(op: Unary) -> &'static str {
    match op {
        Unary::Abs => "abs($0)",
        Unary::Cos => "cosine($0)",
        Unary::Exp => "exp($0)",
        Unary::Log => "logarithm($0)",
        Unary::Sigmoid => "sigmoid($0)",
        Unary::Silu => "$0 * sigmoid($0)",
        Unary::Sin => "sine($0)",
        Unary::Softplus => "softplus($0)",
        Unary::Sqrt => "sqrt($0)",
        Unary::Tanh => "hyperbolic_tangent($0)",
    }
}

pub(super) fn get_binary(op: Binary) -> &'static str {
    match op {
        Binary::Add => "$0 + $1",
        Binary::Sub => "$0 - $1",
        Binary::Mul => "$0 * $1",
        Binary::Div => "$0 / $1",
        Binary::Max => "maximum($0, $1)",
        Binary::Less => "select(vec4f(), vec4f(1.0), $0 < $1)",
    }
}

/// `$2 · f′($0)`, where `$1 = f($0)`.
pub(super) fn get_unary_derivative(op: Unary) -> &'static str {
    differentiate_unary(op, Template("$0"), Template("$1"), Template("$2")).0
}

/// `$2 · ∂f($0, $1)/∂side`
pub(super) fn get_binary_derivative(op: Binary, side: Side) -> &'static str {
    differentiate_binary(op, side, Template("$0"), Template("$1"), Template("$2"), None).0
}

#[derive(Clone, Copy)]
struct Template(&'static str);

/// [`Real`] requires `Copy`. The rules have a fixed set of subexpressions, so the interned text is bounded.
fn intern(text: String) -> Template {
    static TEXTS: LazyLock<Memo<String, &'static str>> = LazyLock::new(Memo::default);
    let Ok(text) = TEXTS.get_or_try_insert(&text, || Ok::<_, Infallible>(&*text.clone().leak()));
    Template(text)
}

macro_rules! implement_operator {
    ($($trait:ident, $method:ident, $symbol:literal;)*) => {$(
        impl $trait for Template {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                intern(format!("({} {} {})", self.0, $symbol, other.0))
            }
        }
    )*};
}

implement_operator!(Add, add, "+"; Mul, mul, "*"; Div, div, "/";);

impl Neg for Template {
    type Output = Self;
    fn neg(self) -> Self {
        intern(format!("(-{})", self.0))
    }
}

impl Template {
    fn apply_unary(self, op: Unary) -> Self {
        intern(get_unary(op).replace("$0", self.0))
    }
}

impl Real for Template {
    fn zero() -> Self {
        Self(ZERO)
    }

    fn scale_and_shift(self, scale: f32, shift: f32) -> Self {
        intern(format!("({} * {scale:?} + {shift:?})", self.0))
    }

    fn multiply_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn one_minus_square(self) -> Self {
        (self * self).scale_and_shift(-1.0, 1.0)
    }

    fn sine(self) -> Self {
        self.apply_unary(Unary::Sin)
    }

    fn cosine(self) -> Self {
        self.apply_unary(Unary::Cos)
    }

    fn logistic(self) -> Self {
        self.apply_unary(Unary::Sigmoid)
    }

    fn recover_logistic(self, _: Self) -> Self {
        self.logistic()
    }

    fn select_less(self, other: Self, if_less: Self, otherwise: Self) -> Self {
        intern(format!("select({}, {}, {} < {})", otherwise.0, if_less.0, self.0, other.0))
    }
}
