//! The expression language: arithmetic on the vectors of one row of a batch.

use std::ops::{Add, Div, Mul, Neg, Range, Sub};

use super::trace::{FOREIGN_EXPR, with_builder};
use super::{Binary, Node, NodeId, Op, Unary};

/// A vector in an expression graph, standing for its value in every row of a batch.
///
/// Arithmetic is elementwise, and a vector of width 1 or a number is repeated to match the other side.
/// An `Expr` holds no data: [`fused`](crate::fused) runs the whole graph as one kernel, and
/// reports mismatched widths as an error.
///
/// # Panics
/// If it is used outside the closure that created it.
#[derive(Clone, Copy, Debug)]
pub struct Expr {
    id: NodeId,
    width: usize,
    serial: u32,
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
}

impl Expr {
    pub(crate) fn push(op: Op, width: usize) -> Self {
        with_builder(|builder| {
            builder.nodes.push(Node { op, width });
            Self { id: builder.nodes.len() - 1, width, serial: builder.serial }
        })
    }

    pub(crate) fn id(self) -> NodeId {
        assert!(with_builder(|builder| builder.serial == self.serial), "{FOREIGN_EXPR}");
        self.id
    }

    /// Another node of the same graph.
    pub(crate) fn sibling(self, id: NodeId, width: usize) -> Self {
        Self { id, width, ..self }
    }

    /// Whether the two are the same node of a graph.
    pub fn is(self, other: Self) -> bool {
        (self.id, self.serial) == (other.id, other.serial)
    }

    /// Records the error `message` unless `condition` holds.
    pub(crate) fn expect(condition: bool, message: impl FnOnce() -> String) {
        if !condition {
            with_builder(|builder| _ = builder.error.get_or_insert_with(message));
        }
    }

    /// Appends scalar arguments, and returns the index of the first.
    fn push_scalars(values: impl IntoIterator<Item = f64>) -> usize {
        with_builder(|builder| {
            let argument = builder.scalars.len();
            builder.scalars.extend(values);
            argument
        })
    }

    /// The same numbers in every row.
    pub fn constant(values: &[f64]) -> Self {
        Self::push(Op::Constant { argument: Self::push_scalars(values.iter().copied()) }, values.len())
    }

    /// `width` copies of one number.
    pub fn full(width: usize, value: f64) -> Self {
        Self::push(Op::Constant { argument: Self::push_scalars(std::iter::repeat_n(value, width)) }, width)
    }

    /// The unit vector along one of `width` axes.
    pub fn unit(width: usize, axis: usize) -> Self {
        Self::constant(&(0..width).map(|index| f64::from(index == axis)).collect::<Vec<_>>())
    }

    /// Independent samples of N(0, 1) for each row and step.
    pub fn noise(width: usize) -> Self {
        let index = with_builder(|builder| {
            builder.noise_count += 1;
            builder.noise_count - 1
        });
        Self::push(Op::Noise(index), width)
    }

    /// The parts, end to end.
    pub fn join(parts: &[Self]) -> Self {
        let filled: Vec<Self> = parts.iter().copied().filter(|part| part.width > 0).collect();
        match filled[..] {
            [only] => only,
            _ => Self::push(
                Op::Join(filled.iter().map(|part| part.id()).collect()),
                filled.iter().map(|part| part.width).sum(),
            ),
        }
    }

    /// How many numbers it has in each row.
    pub fn width(self) -> usize {
        self.width
    }

    /// The entries in `range`.
    pub fn slice(self, range: Range<usize>) -> Self {
        Self::expect(range.end <= self.width, || {
            format!("cannot take entries {range:?} of a vector of {}", self.width)
        });
        Self::push(Op::Slice { x: self.id(), start: range.start }, range.len())
    }

    /// One entry.
    pub fn at(self, index: usize) -> Self {
        self.slice(index..index + 1)
    }

    /// Consecutive parts of these widths, which must add up to the whole.
    pub fn split<const N: usize>(self, widths: [usize; N]) -> [Self; N] {
        Self::expect(widths.iter().sum::<usize>() == self.width, || {
            format!("cannot split a vector of {} into parts of {widths:?}", self.width)
        });
        let mut end = 0;
        widths.map(|width| {
            end += width;
            self.slice(end - width..end)
        })
    }

    /// `N` parts of equal width.
    pub fn chunks<const N: usize>(self) -> [Self; N] {
        self.split([self.width / N; N])
    }

    /// The sum of the entries, of width 1.
    pub fn sum(self) -> Self {
        Self::push(Op::Sum(self.id()), 1)
    }

    /// The same value, through which no gradient flows.
    pub fn detach(self) -> Self {
        Self::push(Op::Detach(self.id()), self.width)
    }

    functions! {
        /// |x|
        abs => Abs,
        /// cos x
        cos => Cos,
        /// eˣ
        exp => Exp,
        /// The natural logarithm.
        log => Log,
        /// 1 / (1 + e⁻ˣ)
        sigmoid => Sigmoid,
        /// x · sigmoid(x)
        silu => Silu,
        /// sin x
        sin => Sin,
        /// log(1 + eˣ)
        softplus => Softplus,
        /// √x
        sqrt => Sqrt,
        /// tanh x
        tanh => Tanh,
    }

    /// x²
    pub fn square(self) -> Self {
        self * self
    }

    /// `bound · tanh(x / bound)`: x itself near zero, and never beyond ±`bound`.
    pub fn bounded(self, bound: f64) -> Self {
        (self / bound).tanh() * bound
    }

    /// The larger of each pair of entries.
    pub fn max(self, other: Self) -> Self {
        self.binary(Binary::Max, other)
    }

    /// The smaller of each pair of entries.
    pub fn min(self, other: Self) -> Self {
        -(-self).max(-other)
    }

    /// 1 where `self < other`, else 0. It has no gradient.
    pub fn less(self, other: Self) -> Self {
        self.binary(Binary::Less, other)
    }

    fn unary(self, op: Unary) -> Self {
        Self::push(Op::Unary(op, self.id()), self.width)
    }

    pub(super) fn affine(self, scale: f64, shift: f64) -> Self {
        if scale == 1.0 && shift == 0.0 {
            return self;
        }
        Self::push(Op::Affine { x: self.id(), argument: Self::push_scalars([scale, shift]) }, self.width)
    }

    fn binary(self, op: Binary, other: Self) -> Self {
        Self::expect(self.width == other.width || self.width == 1 || other.width == 1, || {
            format!("cannot combine vectors of {} and {} entries by {op:?}", self.width, other.width)
        });
        let width = if self.width == 1 { other.width } else { self.width };
        Self::push(Op::Binary(op, [self.id(), other.id()]), width)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, |$x:ident, $c:ident| $number_on_right:expr, $number_on_left:expr) => {
        impl $trait for Expr {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                self.binary(Binary::$trait, other)
            }
        }

        impl $trait<f64> for Expr {
            type Output = Expr;
            fn $method(self, $c: f64) -> Expr {
                let $x = self;
                $number_on_right
            }
        }

        impl $trait<Expr> for f64 {
            type Output = Expr;
            fn $method(self, $x: Expr) -> Expr {
                let $c = self;
                $number_on_left
            }
        }
    };
}

operator!(Add, add, |x, c| x.affine(1.0, c), x.affine(1.0, c));
operator!(Sub, sub, |x, c| x.affine(1.0, -c), x.affine(-1.0, c));
operator!(Mul, mul, |x, c| x.affine(c, 0.0), x.affine(c, 0.0));
operator!(Div, div, |x, c| x.affine(c.recip(), 0.0), Expr::full(1, c).binary(Binary::Div, x));

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.affine(-1.0, 0.0)
    }
}
