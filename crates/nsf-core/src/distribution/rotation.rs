//! Turns pairs of coordinates at learned frequencies, at a pace that the other coordinates set.
//!
//! ```text
//! (uₖ, vₖ) ← R(Δt · ωₖ · exp(pace(rest))) · (uₖ, vₖ)
//! ```
//!
//! It keeps volume, and two turns make one, so it satisfies Chapman–Kolmogorov by itself. A network would
//! have to learn an oscillation cycle by cycle, and again for each pace.

use nsf_nn::{Builder, Dense, Expr, Parameter};

use super::{Bijector, Mapped};

/// An angle grows with the time step, so the frequencies need finer steps than other weights.
const FINE: f64 = 0.1;

#[derive(Clone, Debug)]
pub(crate) struct Rotation {
    frequencies: Vec<f64>,
    tuning: Parameter,
    pace: Dense,
}

impl Rotation {
    /// `frequencies` are first guesses, in radians per unit of time.
    pub fn new(builder: &mut Builder, name: &str, dim: usize, frequencies: &[f64]) -> Self {
        Self {
            frequencies: frequencies.to_vec(),
            tuning: builder.vector(&format!("{name}.tuning"), &vec![0.0; frequencies.len()]),
            pace: Dense::new(builder, &format!("{name}.pace"), dim - 2 * frequencies.len(), 1, 0.3),
        }
    }

    pub fn over(&self, dt: Expr) -> impl Bijector {
        Over { turning: self, dt }
    }

    /// Where `x` is after turning for `dt`, which may be negative.
    pub fn apply(&self, x: Expr, dt: Expr) -> Expr {
        let pairs = self.frequencies.len();
        let [u, v, rest] = x.split([pairs, pairs, x.width() - 2 * pairs]);
        let log_rate = ((self.tuning.value() + self.pace.apply(rest)) * FINE).bounded(1.0);
        let angle = dt * Expr::constant(&self.frequencies) * log_rate.exp();
        let (cos, sin) = (angle.cos(), angle.sin());
        Expr::join(&[cos * u - sin * v, sin * u + cos * v, rest])
    }
}

struct Over<'a> {
    turning: &'a Rotation,
    dt: Expr,
}

impl Bijector for Over<'_> {
    fn forward(&self, z: Expr) -> Mapped {
        Mapped { value: self.turning.apply(z, self.dt), log_det: Expr::full(1, 0.0) }
    }

    fn inverse(&self, x: Expr) -> Mapped {
        Mapped { value: self.turning.apply(x, -self.dt), log_det: Expr::full(1, 0.0) }
    }
}
