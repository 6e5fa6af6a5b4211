//! `+`, `-`, `*` and `/` between tensors, results that hold tensors, and numbers.

use std::borrow::Borrow;
use std::ops;

use candle_core::Result;

use super::Tensor;

macro_rules! implement_operator {
    ($trait:ident, $method:ident, |$x:ident, $c:ident| $number_on_right:expr, $number_on_left:expr) => {
        implement_operator!(@Tensor, $trait, $method, |$x, $c| $number_on_right, $number_on_left);
        implement_operator!(@&Tensor, $trait, $method, |$x, $c| $number_on_right, $number_on_left);
    };
    (@$type:ty, $trait:ident, $method:ident, |$x:ident, $c:ident| $number_on_right:expr, $number_on_left:expr) => {
        impl<B: Borrow<Tensor>> ops::$trait<B> for $type {
            type Output = Result<Tensor>;
            fn $method(self, other: B) -> Result<Tensor> {
                Tensor::$method(self.borrow(), other.borrow())
            }
        }

        impl<B: Borrow<Tensor>> ops::$trait<Result<B>> for $type {
            type Output = Result<Tensor>;
            fn $method(self, other: Result<B>) -> Result<Tensor> {
                Tensor::$method(self.borrow(), other?.borrow())
            }
        }

        impl<B: Borrow<Tensor>> ops::$trait<$type> for Result<B> {
            type Output = Result<Tensor>;
            fn $method(self, other: $type) -> Result<Tensor> {
                Tensor::$method(self?.borrow(), other.borrow())
            }
        }

        impl ops::$trait<f64> for $type {
            type Output = Result<Tensor>;
            fn $method(self, $c: f64) -> Result<Tensor> {
                let $x = self;
                $number_on_right
            }
        }

        impl ops::$trait<$type> for f64 {
            type Output = Result<Tensor>;
            fn $method(self, $x: $type) -> Result<Tensor> {
                let $c = self;
                $number_on_left
            }
        }
    };
}

implement_operator!(Add, add, |x, c| x.affine(1.0, c), x.affine(1.0, c));
implement_operator!(Sub, sub, |x, c| x.affine(1.0, -c), x.affine(-1.0, c));
implement_operator!(Mul, mul, |x, c| x.affine(c, 0.0), x.affine(c, 0.0));
implement_operator!(Div, div, |x, c| x.affine(c.recip(), 0.0), x.recip()?.affine(c, 0.0));
