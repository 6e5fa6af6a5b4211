//! A conditional distribution inside a kernel: standard noise through a list of bijectors.
//!
//! ```text
//! x = fₙ(… f₁(ε)),      log p(x) = log N(ε; 0, I) − Σ log |det ∂fᵢ|
//! ```

mod affine;
pub(crate) mod copula;
mod coupling;
mod network;
pub(crate) mod quantile_spline;
mod rotation;
mod spline;

pub(crate) use affine::Affine;
pub(crate) use network::{Anchor, Limits, Network, NetworkShape};
pub use network::{Form, NetworkConfig, check_layers};
use nsf_nn::Expr;
pub(crate) use rotation::Rotation;

/// ½ log 2π
const HALF_LOG_TAU: f64 = 0.918_938_533_204_672_7;

/// log N(x; mean, sd²) for each entry.
pub fn normal_log_density(x: Expr, mean: Expr, sd: Expr) -> Expr {
    ((x - mean) / sd).square() * -0.5 - (sd.log() + HALF_LOG_TAU)
}

fn standard_log_density(noise: Expr) -> Expr {
    noise.square().sum() * -0.5 - HALF_LOG_TAU * noise.width() as f64
}

/// The image of a point under a bijector or its inverse.
pub(crate) struct Mapped {
    pub value: Expr,
    /// log |det| of the *forward* map at that pair of points.
    pub log_det: Expr,
}

/// An invertible map.
pub(crate) trait Bijector {
    fn forward(&self, z: Expr) -> Mapped;
    fn inverse(&self, x: Expr) -> Mapped;
}

/// A point with the log-density of the distribution that produced it.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The point.
    pub value: Expr,
    /// The log-density, of width 1. It costs nothing unless it is used.
    pub log_prob: Expr,
}

/// A distribution on vectors, for each row of a kernel.
pub struct TransformedDistribution<'a> {
    dim: usize,
    bijectors: Vec<Box<dyn Bijector + 'a>>,
}

impl<'a> TransformedDistribution<'a> {
    /// N(mean, diag sd²)
    pub fn normal(mean: Expr, sd: Expr) -> Self {
        Self::standard(mean.width()).then(Affine { mean, sd, lower: None })
    }

    pub(crate) fn standard(dim: usize) -> Self {
        Self { dim, bijectors: Vec::new() }
    }

    pub(crate) fn then(mut self, bijector: impl Bijector + 'a) -> Self {
        self.bijectors.push(Box::new(bijector));
        self
    }

    /// The point that this standard normal `noise` becomes, and its log-density.
    pub fn transform(&self, noise: Expr) -> Sample {
        let base = Sample { value: noise, log_prob: standard_log_density(noise) };
        self.bijectors.iter().fold(base, |sample, bijector| {
            let Mapped { value, log_det } = bijector.forward(sample.value);
            Sample { value, log_prob: sample.log_prob - log_det }
        })
    }

    /// The noise that becomes `x`, with the log-density of `x`.
    pub fn invert(&self, x: Expr) -> Sample {
        let start = Mapped { value: x, log_det: Expr::full(1, 0.0) };
        let noise = self.bijectors.iter().rev().fold(start, |total, bijector| {
            let Mapped { value, log_det } = bijector.inverse(total.value);
            Mapped { value, log_det: total.log_det + log_det }
        });
        Sample { value: noise.value, log_prob: standard_log_density(noise.value) - noise.log_det }
    }

    /// A reparameterised sample.
    pub fn sample(&self) -> Sample {
        self.transform(Expr::noise(self.dim))
    }

    /// log p(x)
    pub fn log_prob(&self, x: Expr) -> Expr {
        self.invert(x).log_prob
    }
}
