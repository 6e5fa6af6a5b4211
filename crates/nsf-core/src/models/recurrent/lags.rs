//! What the head reads of one channel's past: moving averages, and a kernel average near the target's phase.
//!
//! ```text
//! aₖ ← aₖ + rateₖ·(y − aₖ),      seasonal mean = Σ wᵢyᵢ / Σ wᵢ,      wᵢ = ((1 + cos(φ − φᵢ)) / 2)^p
//! ```

use std::f64::consts::TAU;

/// The weight of a new value in each moving average. The first is the last value itself.
const LAG_RATES: [f32; 4] = [1.0, 0.5, 0.125, 0.031_25];
pub(super) const AVERAGE_COUNT: usize = LAG_RATES.len();
/// The weight of a new change in the moving averages of changes.
const CHANGE_RATE: f32 = 0.2;
/// The kernels, with p = 8 and p = 64. For a year their standard deviations are 29 and 10 days.
pub(super) const KERNEL_COUNT: usize = 2;
/// The weight of a pseudo-observation at the slowest moving average, which stands in where no phase is near.
const PRIOR_WEIGHT: f32 = 0.05;

/// What is known of one channel after some row.
#[derive(Clone, Copy, Default)]
pub(super) struct Lags {
    pub averages: [f32; AVERAGE_COUNT],
    /// The moving average of the absolute changes.
    pub volatility: f32,
    /// The moving fraction of values that repeat the one before.
    pub repeat_fraction: f32,
    pub residual: f32,
    pub count: f32,
    pub time: f64,
}

impl Lags {
    pub fn observe(&mut self, time: f64, value: f32) {
        if self.count > 0.0 {
            let change = (value - self.averages[0]).abs();
            let rate = CHANGE_RATE.max(self.count.recip());
            self.volatility += rate * (change - self.volatility);
            self.repeat_fraction += rate * (f32::from(change == 0.0) - self.repeat_fraction);
        }
        self.count += 1.0;
        self.time = time;
        for (average, rate) in self.averages.iter_mut().zip(LAG_RATES) {
            *average += rate.max(self.count.recip()) * (value - *average);
        }
    }
}

/// A phase as a point on the unit circle.
#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub sin: f32,
    pub cos: f32,
}

impl Phase {
    pub fn new(time: f64, period: f64) -> Self {
        let (sin, cos) = (TAU * time.rem_euclid(period) / period).sin_cos();
        Self { sin: sin as f32, cos: cos as f32 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct PhasedValue {
    pub phase: Phase,
    pub value: f32,
}

/// A channel's earlier values near one phase.
pub(super) struct SeasonalSummary {
    /// Under each kernel.
    pub means: [f32; KERNEL_COUNT],
    /// The standard deviation and the total weight under the wider kernel.
    pub sd: f32,
    pub weight: f32,
}

impl SeasonalSummary {
    pub fn new(values: &[PhasedValue], target: Phase, prior_mean: f32) -> Self {
        let mut weights = [PRIOR_WEIGHT; KERNEL_COUNT];
        let mut sums = [0.0; KERNEL_COUNT];
        let mut squares = 0.0;
        for PhasedValue { phase, value } in values {
            let similarity = 0.5 + 0.5 * (phase.cos * target.cos + phase.sin * target.sin);
            // The floor keeps the powers from becoming subnormal numbers, which are slow.
            let wide = similarity.max(0.35).powi(8);
            let deviation = value - prior_mean;
            for (kernel, weight) in [wide, wide.powi(8)].into_iter().enumerate() {
                weights[kernel] += weight;
                sums[kernel] += weight * deviation;
            }
            squares += wide * deviation * deviation;
        }
        let sd = (squares / weights[0] - (sums[0] / weights[0]).powi(2)).max(0.0).sqrt();
        Self {
            means: std::array::from_fn(|kernel| prior_mean + sums[kernel] / weights[kernel]),
            sd,
            weight: weights[0],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_means_of_a_cosine_have_the_kernels_attenuation() {
        let build_value = |step: u16| {
            let phase = Phase::new(step.into(), 500.0);
            PhasedValue { phase, value: phase.cos }
        };
        let values: Vec<_> = (0..1000).map(build_value).collect();
        let summary = SeasonalSummary::new(&values, Phase::new(0.0, 500.0), 0.0);
        // The first harmonic of cos^(2p)(φ/2) is p/(p + 1) of its mean.
        assert!((summary.means[0] - 8.0 / 9.0).abs() < 2e-3);
        assert!((summary.means[1] - 64.0 / 65.0).abs() < 2e-3);
    }
}
