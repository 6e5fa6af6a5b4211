//! The distribution of the filter's standardised innovations e: their clustered variance V, and their shape.
//!
//! ```text
//! V ← mean + (V − mean)·exp(−Δ/τ),   then   V += α·(min(e², 16·V) − V)            e/√V = Q(n),   n ~ N(0, 1)
//! ```

use nsf_base::normal::{self, Truncated};
use nsf_base::statistics::{EmpiricalDistribution, mean, select_quantile, variance};
use nsf_core::parts::{KNOT_COUNT, KNOT_SPACING, QuantileSpline};
use serde::{Deserialize, Serialize};

use crate::data::univariate::GOLDEN_FRACTION;
use crate::preprocess::observation::LatentInterval;

/// V stays within this factor of its mean.
const MAX_VARIANCE_RATIO: f64 = 25.0;
const RATES: [f64; 4] = [0.02, 0.05, 0.1, 0.2];
const TIMES: [f64; 5] = [3.0, 10.0, 30.0, 100.0, 1000.0];
/// Innovations are clipped at this size, or at their 99th percentile if that is larger.
const MIN_CLIP: f64 = 6.0;
/// The innovations are pooled with this many quantiles of the standard normal distribution.
const PRIOR_COUNT: usize = 20;
/// Each piece of Q has a normal distribution's slope with the weight of this many innovations.
const PIECE_PRIOR_COUNT: f64 = 1.0;
/// The least slope of Q, relative to the innovations' standard deviation.
const MIN_SLOPE: f64 = 1e-3;

/// One row's innovation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Innovation {
    /// The interval of e.
    pub interval: LatentInterval,
    /// The mean of e².
    pub square: f64,
    pub dt: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Volatility {
    pub mean: f64,
    /// α, which is 0 for a constant variance.
    pub rate: f64,
    /// τ
    pub time: f64,
}

/// The recursion's coefficients for one time step.
#[derive(Clone, Copy, Debug)]
pub(super) struct VolatilityStep {
    mean: f64,
    decay: f64,
    rate: f64,
}

impl VolatilityStep {
    /// V at the end of the step, before the innovation there.
    #[inline(always)]
    pub fn predict(self, variance: f64) -> f64 {
        self.mean + (variance - self.mean) * self.decay
    }

    #[inline(always)]
    pub fn update(self, variance: f64, square: f64) -> f64 {
        let updated = variance + self.rate * (square.min(16.0 * variance) - variance);
        updated.max(self.mean / MAX_VARIANCE_RATIO).min(self.mean * MAX_VARIANCE_RATIO)
    }
}

impl Volatility {
    pub(super) const CONSTANT: Self = Self { mean: 1.0, rate: 0.0, time: 1.0 };

    #[inline]
    pub(super) fn over(self, dt: f64) -> VolatilityStep {
        let decay = if self.rate > 0.0 { (-dt / self.time).exp() } else { 0.0 };
        VolatilityStep { mean: self.mean, decay, rate: self.rate * dt.min(1.0) }
    }

    /// V before each innovation of each series, end to end.
    fn filter(self, series: &[Vec<Innovation>]) -> impl Iterator<Item = f64> {
        series.iter().flat_map(move |innovations| {
            innovations.iter().scan(self.mean, move |variance, innovation| {
                let step = self.over(innovation.dt);
                let before = step.predict(*variance);
                *variance = step.update(before, innovation.square);
                Some(before)
            })
        })
    }
}

/// V by Gaussian quasi-likelihood on a grid, and Q from the quantiles of e/√V.
pub(super) fn fit_innovations(series: &[Vec<Innovation>]) -> (Volatility, QuantileSpline) {
    // A rounded or censored row gives a sample from its interval.
    let sample_interval = |(Innovation { interval, .. }, index): (&Innovation, u32)| {
        Truncated::new(interval.lower, interval.upper).transform_uniform((f64::from(index) * GOLDEN_FRACTION).fract())
    };
    let samples: Vec<f64> = series.iter().flatten().zip(1..).map(sample_interval).collect();
    if samples.is_empty() {
        return (Volatility::CONSTANT, QuantileSpline::standard());
    }
    let limit = select_quantile(samples.iter().map(|e| e.abs()).collect(), 0.99).max(MIN_CLIP);
    let samples: Vec<f64> = samples.iter().map(|e| e.max(-limit).min(limit)).collect();
    let constant = Volatility { mean: mean(samples.iter().map(|e| e * e)).max(1e-6), ..Volatility::CONSTANT };
    // Six nats of deviance on normal data. Heavier tails need more evidence.
    let penalty = 3.0 * variance(samples.iter().map(|e| e * e / constant.mean));
    let compute_deviance = |volatility: Volatility| {
        let terms = volatility.filter(series).zip(&samples).map(|(variance, e)| variance.ln() + e * e / variance);
        terms.sum::<f64>() + if volatility.rate > 0.0 { penalty } else { 0.0 }
    };
    let grid = RATES.into_iter().flat_map(|rate| TIMES.map(|time| Volatility { rate, time, ..constant }));
    let scored = [constant].into_iter().chain(grid).map(|volatility| (volatility, compute_deviance(volatility)));
    let volatility = scored.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(constant, |(volatility, _)| volatility);

    let prior =
        (0..PRIOR_COUNT).map(|k| normal::quantile((k as f64 + 0.5) / PRIOR_COUNT as f64) / constant.mean.sqrt());
    let pool = volatility.filter(series).zip(&samples).map(|(variance, e)| e / variance.sqrt()).chain(prior);
    (volatility, fit_shape(&EmpiricalDistribution::new(pool), samples.len() + PRIOR_COUNT))
}

/// The spline with mean zero through the pool's quantiles, shrunk to a normal's as far as they may differ by chance.
fn fit_shape(pool: &EmpiricalDistribution, count: usize) -> QuantileSpline {
    let sd = pool.variance().sqrt();
    let get_probability = |knot: usize| normal::cdf(QuantileSpline::get_knot_score(knot));
    let get_count = |piece: usize| count as f64 * (get_probability(piece + 1) - get_probability(piece));
    let slopes: [f64; KNOT_COUNT - 1] = std::array::from_fn(|piece| {
        let slope =
            (pool.quantile(get_probability(piece + 1)) - pool.quantile(get_probability(piece))) / KNOT_SPACING / sd;
        (get_count(piece) * slope + PIECE_PRIOR_COUNT) / (get_count(piece) + PIECE_PRIOR_COUNT)
    });
    // A slope from m innovations has a relative variance of 1/m.
    let chi_square: f64 = slopes.iter().enumerate().map(|(piece, slope)| get_count(piece) * slope.ln().powi(2)).sum();
    let weight = (1.0 - slopes.len() as f64 / chi_square).max(0.0);
    let mut spline = QuantileSpline { knots: [0.0; KNOT_COUNT] };
    for (piece, slope) in slopes.into_iter().enumerate() {
        spline.knots[piece + 1] =
            spline.knots[piece] + KNOT_SPACING * sd * (1.0 + weight * (slope - 1.0)).max(MIN_SLOPE);
    }
    let center = spline.mean();
    QuantileSpline { knots: spline.knots.map(|knot| knot - center) }
}
