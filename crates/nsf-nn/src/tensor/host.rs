//! The constructors and operations that candle runs on the host.

use candle_core::shape::{Dim, Dims, ShapeWithOneHole};
use candle_core::{DType, Device, FloatDType, NdArray, Result, Shape, WithDType};

use super::Tensor;

/// `forward!(new ...)` defines constructors, `forward!(method ...)` methods that return a tensor, and
/// `forward!(read ...)` methods that return values. Arguments before a `;` are tensors.
macro_rules! forward {
    (new $($name:ident [$($generics:tt)*] ($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("See [`candle_core::Tensor::", stringify!($name), "`].")]
        pub fn $name<$($generics)*>($($argument: $type,)* device: &Device) -> Result<Self> {
            candle_core::Tensor::$name($($argument,)* device).map(Self::from)
        }
    )*};
    (method $($name:ident ($($tensor:ident),*; $($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("See [`candle_core::Tensor::", stringify!($name), "`].")]
        pub fn $name(&self, $($tensor: &Self,)* $($argument: $type),*) -> Result<Self> {
            self.to_candle()?.$name($(&$tensor.to_candle()?,)* $($argument),*).map(Self::from)
        }
    )*};
    (read $($name:ident -> $type:ty;)*) => {$(
        #[doc = concat!("See [`candle_core::Tensor::", stringify!($name), "`].")]
        pub fn $name<T: WithDType>(&self) -> Result<$type> {
            self.to_candle()?.$name()
        }
    )*};
    (unary $($name:ident),*) => { forward!(method $($name(;);)*); };
    (binary $($name:ident),*) => { forward!(method $($name(other;);)*); };
    (along $axis:ident: $($name:ident),*) => { forward!(method $($name(; axis: impl $axis);)*); };
    (elementwise $($name:ident),*) => {$(
        #[doc = concat!("See [`candle_core::Tensor::", stringify!($name), "`].")]
        pub fn $name(&self, other: impl TensorOrScalar) -> Result<Self> {
            self.to_candle()?.$name(&other.to_operand(self)?).map(Self::from)
        }
    )*};
}

/// The other operand of an elementwise operation: a `&Tensor` or a number.
pub trait TensorOrScalar {
    /// The operand on the host. A number takes the shape and the type of `first`.
    fn to_operand(self, first: &Tensor) -> Result<candle_core::Tensor>;
}

impl TensorOrScalar for &Tensor {
    fn to_operand(self, _: &Tensor) -> Result<candle_core::Tensor> {
        self.to_candle()
    }
}

macro_rules! implement_for_numbers {
    ($($type:ty),*) => {$(
        impl TensorOrScalar for $type {
            fn to_operand(self, first: &Tensor) -> Result<candle_core::Tensor> {
                candle_core::Tensor::new(self, first.device())?.to_dtype(first.dtype())?.broadcast_as(first.shape())
            }
        }
    )*};
}

implement_for_numbers!(u8, u32, i32, i64, f32, f64);

impl Tensor {
    forward!(new
        arange[T: WithDType](start: T, end: T);
        arange_step[T: WithDType](start: T, end: T, step: T);
        eye[](size: usize, dtype: DType);
        from_iter[T: WithDType](values: impl IntoIterator<Item = T>);
        from_slice[S: ShapeWithOneHole, T: WithDType](values: &[T], shape: S);
        from_vec[S: ShapeWithOneHole, T: WithDType](values: Vec<T>, shape: S);
        full[T: WithDType, S: Into<Shape>](value: T, shape: S);
        new[A: NdArray](array: A);
        ones[S: Into<Shape>](shape: S, dtype: DType);
        rand[S: Into<Shape>, T: FloatDType](low: T, high: T, shape: S);
        randn[S: Into<Shape>, T: FloatDType](mean: T, sd: T, shape: S);
        zeros[S: Into<Shape>](shape: S, dtype: DType);
    );
    forward!(read to_scalar -> T; to_vec0 -> T; to_vec1 -> Vec<T>; to_vec2 -> Vec<Vec<T>>; to_vec3 -> Vec<Vec<Vec<T>>>;);
    forward!(unary abs, ceil, copy, force_contiguous, cos, erf, exp, floor, gelu, log, max_all, min_all, neg, norm, ones_like, recip);
    forward!(unary relu, round, sign, silu, sin, sqr, sqrt, tanh, zeros_like);
    forward!(binary broadcast_add, broadcast_div, broadcast_matmul, broadcast_maximum, broadcast_minimum);
    forward!(binary broadcast_mul, broadcast_sub, div, dot, matmul, mul, pow);
    forward!(along Dims: log_sum_exp, mean, mean_keepdim, sum, sum_keepdim);
    forward!(along Dim: argmax, argmin, cumsum, max, max_keepdim, min, min_keepdim, var, var_keepdim);
    forward!(elementwise eq, ge, gt, le, lt, maximum, minimum, ne);
    forward!(method
        conv2d(kernel; padding: usize, stride: usize, dilation: usize, group_count: usize);
        gather(indices; axis: impl Dim);
        pad_with_zeros(; axis: impl Dim, before: usize, after: usize);
        powf(; exponent: f64);
        repeat(; counts: impl Into<Shape>);
        where_cond(if_true, if_false;);
    );

    /// Each value, limited to the range from `low` to `high`.
    pub fn clamp(&self, low: impl TensorOrScalar, high: impl TensorOrScalar) -> Result<Self> {
        self.maximum(low)?.minimum(high)
    }

    /// Lends the values of an `f32` tensor, last axis fastest. They are not copied if they are contiguous on the host.
    pub fn with_values<T>(&self, action: impl FnOnce(&[f32]) -> T) -> Result<T> {
        crate::backend::host::with_values(&self.to_candle()?, action)
    }

    /// The values in another type.
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() { Ok(self.clone()) } else { self.to_candle()?.to_dtype(dtype).map(Self::from) }
    }

    /// The values on another of candle's devices.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        if device.same_device(self.device()) {
            return Ok(self.clone());
        }
        self.to_candle()?.to_device(device).map(Self::from)
    }
}
