//! A one-dimensional flow: a monotone, piecewise-linear map Q of a standard normal score n.
//!
//! ```text
//! Q(nₖ) = qₖ at nₖ = −3, −2.5, …, 3,      Q(n) = q_last + slope_last · (exp(n − 3) − 1) beyond, and likewise below
//! ```
//!
//! The knots are quantiles, so a nearly flat piece is a point mass, and the tails are heavier than a normal's.

use nsf_base::normal::{self, Truncated};
use serde::{Deserialize, Serialize};

/// The number of knots.
pub const KNOT_COUNT: usize = 13;
/// The distance between the knots' normal scores.
pub const KNOT_SPACING: f64 = 0.5;
const LAST: usize = KNOT_COUNT - 1;
const MAX_SCORE: f64 = KNOT_SPACING * (LAST / 2) as f64;

/// A distribution, given by its quantiles at fixed probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct QuantileSpline {
    /// The quantiles, strictly increasing.
    pub knots: [f64; KNOT_COUNT],
}

/// The density of a point, or the probability of an interval, under a [`QuantileSpline`].
#[derive(Clone, Copy, Debug)]
pub struct Likelihood {
    /// The logarithm of the density or the probability.
    pub log_prob: f64,
    /// The mean of the normal scores that map there.
    pub normal_score: f64,
}

struct Preimage {
    score: f64,
    slope: f64,
}

impl QuantileSpline {
    /// The normal score of a knot.
    pub fn get_knot_score(index: usize) -> f64 {
        index as f64 * KNOT_SPACING - MAX_SCORE
    }

    /// The spline that is the identity between its outer knots.
    pub fn standard() -> Self {
        Self { knots: std::array::from_fn(Self::get_knot_score) }
    }

    /// Whether the knots are finite and strictly increasing.
    pub fn is_valid(&self) -> bool {
        self.knots.iter().all(|knot| knot.is_finite()) && self.knots.is_sorted_by(|a, b| a < b)
    }

    /// The spline with this `weight` on its own knots, and the rest on those of `other`.
    pub fn blend(&self, other: &Self, weight: f64) -> Self {
        Self { knots: std::array::from_fn(|k| weight * self.knots[k] + (1.0 - weight) * other.knots[k]) }
    }

    #[inline]
    fn get_slope(&self, piece: usize) -> f64 {
        (self.knots[piece + 1] - self.knots[piece]) / KNOT_SPACING
    }

    /// Q(`score`)
    #[inline]
    pub fn transform(&self, score: f64) -> f64 {
        if score.abs() >= MAX_SCORE {
            let excess = (score.abs() - MAX_SCORE).exp_m1();
            return if score > 0.0 {
                self.knots[LAST] + self.get_slope(LAST - 1) * excess
            } else {
                self.knots[0] - self.get_slope(0) * excess
            };
        }
        let piece = (((score + MAX_SCORE) / KNOT_SPACING) as usize).min(LAST - 1);
        self.knots[piece] + self.get_slope(piece) * (score - Self::get_knot_score(piece))
    }

    fn invert(&self, value: f64) -> Preimage {
        let invert_tail = |sign: f64, excess: f64, slope: f64| Preimage {
            score: sign * (MAX_SCORE + (excess / slope).ln_1p()),
            slope: slope + excess,
        };
        match self.knots.partition_point(|&knot| knot <= value) {
            0 => invert_tail(-1.0, self.knots[0] - value, self.get_slope(0)),
            KNOT_COUNT => invert_tail(1.0, value - self.knots[LAST], self.get_slope(LAST - 1)),
            above => {
                let slope = self.get_slope(above - 1);
                Preimage { score: Self::get_knot_score(above - 1) + (value - self.knots[above - 1]) / slope, slope }
            }
        }
    }

    /// The probability of the interval from `lower` to `upper` or, if they are equal, the density there.
    pub fn evaluate(&self, lower: f64, upper: f64) -> Likelihood {
        let Preimage { score, slope } = self.invert(lower);
        if lower == upper {
            return Likelihood { log_prob: normal::log_density(score) - slope.ln(), normal_score: score };
        }
        let scores = Truncated::new(score, self.invert(upper).score);
        Likelihood { log_prob: scores.log_probability(), normal_score: scores.moments().mean }
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        const STEP: f64 = 0.05;
        let scores = (-140..=140).map(|index| f64::from(index) * STEP);
        scores.map(|score| self.transform(score) * normal::log_density(score).exp() * STEP).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_density_is_the_derivative_of_the_distribution_of_the_samples() {
        let spline = QuantileSpline { knots: std::array::from_fn(|k| QuantileSpline::get_knot_score(k).exp()) };
        for score in [-4.2, -2.9, -0.1, 0.7, 2.2, 3.6] {
            let value = spline.transform(score);
            let step = spline.transform(score + 1e-6) - value;
            let expected = (normal::cdf(score + 1e-6) - normal::cdf(score)) / step;
            assert!((spline.evaluate(value, value).log_prob - expected.ln()).abs() < 1e-4, "{score}");
            assert!((spline.evaluate(f64::NEG_INFINITY, value).log_prob.exp() - normal::cdf(score)).abs() < 1e-12);
        }
    }
}
