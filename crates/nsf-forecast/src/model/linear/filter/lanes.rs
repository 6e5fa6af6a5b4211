//! Numbers that the filter's arithmetic is generic over: one `f64`, or one for each of several filters.

use std::ops::{Add, Mul, Neg, Sub};

/// The filters that advance together. Their numbers fill one AVX register.
pub(in crate::model::linear) const LANE_COUNT: usize = 4;

/// Each operation acts on each lane as it does on an `f64`, so a result does not depend on the type.
pub(in crate::model::linear) trait Number:
    Copy + From<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    fn sqrt(self) -> Self;
}

impl Number for f64 {
    #[inline(always)]
    fn sqrt(self) -> Self {
        self.sqrt()
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::model::linear) struct Lanes(pub [f64; LANE_COUNT]);

impl Lanes {
    #[inline(always)]
    fn combine(mut self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        for lane in 0..LANE_COUNT {
            self.0[lane] = operation(self.0[lane], other.0[lane]);
        }
        self
    }
}

impl From<f64> for Lanes {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self([value; LANE_COUNT])
    }
}

macro_rules! implement_operator {
    ($operator:ident, $method:ident) => {
        impl $operator for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.combine(other, f64::$method)
            }
        }
    };
}
implement_operator!(Add, add);
implement_operator!(Sub, sub);
implement_operator!(Mul, mul);

impl Neg for Lanes {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.combine(self, |value, _| -value)
    }
}

impl Number for Lanes {
    #[inline(always)]
    fn sqrt(self) -> Self {
        self.combine(self, |value, _| value.sqrt())
    }
}
