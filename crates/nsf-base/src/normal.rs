//! The standard normal distribution, whole and truncated to an interval.

use std::f64::consts::{SQRT_2, TAU};

/// An interval narrower than this is treated as a point.
pub const NARROW_WIDTH: f64 = 0.02;

/// ln φ(x)
pub fn log_density(x: f64) -> f64 {
    -0.5 * (x * x + TAU.ln())
}

/// Φ(x), with full relative precision in the lower tail.
pub fn cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

/// Φ⁻¹(`probability`), by Newton's method on ln Φ, which is concave.
pub fn quantile(probability: f64) -> f64 {
    if probability > 0.5 {
        return -quantile(1.0 - probability);
    }
    let target = probability.max(1e-290).ln();
    let mut x = -(-2.0 * (target + 2f64.ln())).sqrt();
    for _ in 0..6 {
        let log_cdf = cdf(x).ln();
        x -= (log_cdf - target) * (log_cdf - log_density(x)).exp();
    }
    x
}

/// The standard normal distribution on an interval, either end of which may be infinite.
#[derive(Clone, Copy, Debug)]
pub struct Truncated {
    /// −1 if the interval was mirrored so that its middle is not above zero, where Φ is precise.
    sign: f64,
    lower: f64,
    upper: f64,
}

/// A mean and a variance.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    /// The mean.
    pub mean: f64,
    /// The variance.
    pub variance: f64,
}

impl Truncated {
    /// `lower` must not exceed `upper`.
    #[inline]
    pub fn new(lower: f64, upper: f64) -> Self {
        if lower + upper > 0.0 {
            Self { sign: -1.0, lower: -upper, upper: -lower }
        } else {
            Self { sign: 1.0, lower, upper }
        }
    }

    /// Where all the mass is, if the interval is narrow or far in a tail.
    #[inline]
    fn find_point(self) -> Option<f64> {
        if self.upper - self.lower < NARROW_WIDTH {
            return Some(self.sign * self.lower.midpoint(self.upper));
        }
        (self.upper < -30.0).then_some(self.sign * self.upper)
    }

    /// The logarithm of the interval's probability.
    pub fn log_probability(self) -> f64 {
        match self.find_point() {
            Some(point) => log_density(point) + (self.upper - self.lower).min(point.abs().recip()).ln(),
            None => (cdf(self.upper) - cdf(self.lower)).ln(),
        }
    }

    /// The mean and the variance.
    #[inline]
    pub fn moments(self) -> Moments {
        if let Some(mean) = self.find_point() {
            return Moments { mean, variance: 0.0 };
        }
        let mass = cdf(self.upper) - cdf(self.lower);
        let lower = self.lower.max(-1e3);
        let [at_lower, at_upper] = [lower, self.upper].map(|end| log_density(end).exp() / mass);
        let mean = at_lower - at_upper;
        let variance = 1.0 + lower * at_lower - self.upper.min(1e3) * at_upper - mean * mean;
        Moments { mean: self.sign * mean, variance: variance.clamp(0.0, 1.0) }
    }

    /// The image of a `uniform` sample in (0, 1), which is a sample of this distribution.
    pub fn transform_uniform(self, uniform: f64) -> f64 {
        self.find_point().unwrap_or_else(|| {
            let below = cdf(self.lower);
            self.sign * quantile(below + uniform * (cdf(self.upper) - below)).clamp(self.lower, self.upper)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::mean;

    #[test]
    fn the_quantile_inverts_the_cdf() {
        assert!((quantile(0.975) - 1.959_963_984_540_054).abs() < 1e-12);
        for x in [-30.0, -8.0, -1.0, -1e-3, 0.0, 0.4, 4.0] {
            assert!((quantile(cdf(x)) - x).abs() < 1e-9, "{x}");
        }
    }

    #[test]
    fn truncated_moments_match_those_of_the_quantiles() {
        for (lower, upper) in [(f64::NEG_INFINITY, 0.3), (-0.5, 2.0), (6.0, f64::INFINITY), (1.0, 1.01)] {
            let truncated = Truncated::new(lower, upper);
            let samples = || (0..20_000).map(|index| truncated.transform_uniform((f64::from(index) + 0.5) / 2e4));
            let moments = truncated.moments();
            assert!((mean(samples()) - moments.mean).abs() < 1e-3, "{lower} to {upper}");
            assert!((mean(samples().map(|x| (x - moments.mean).powi(2))) - moments.variance).abs() < 1e-3);
            assert!((truncated.log_probability() - (cdf(-lower) - cdf(-upper)).ln()).abs() < 1e-4);
        }
    }
}
