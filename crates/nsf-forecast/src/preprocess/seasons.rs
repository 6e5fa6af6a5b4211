//! Seasons as sums of harmonics, and their least-squares fit.
//!
//! ```text
//! s(t) = Σ aₖ·cos(2πkt/P) + bₖ·sin(2πkt/P),      fitted to wᵢ = zᵢ − φ^Δt·zᵢ₋₁,      φ the lag-one autocorrelation
//! ```
//!
//! The quasi-difference w is nearly white whether z wanders or not.

use std::f64::consts::TAU;

use nsf_base::statistics::{mean, variance};
use serde::{Deserialize, Serialize};

/// The highest order of a harmonic.
pub(crate) const MAX_ORDER: usize = 84;
/// A quasi-difference is clipped at this many standard deviations.
const MAX_DIFFERENCE: f64 = 8.0;
/// A shorter series loses only its mean, and not its trend.
const MIN_DETRENDED_ROWS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Harmonic {
    /// The index of its period.
    pub period: usize,
    /// Cycles in that period.
    pub order: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seasons {
    /// In typical steps.
    pub periods: Vec<f64>,
    pub harmonics: Vec<Harmonic>,
}

/// cos and sin of an angle.
#[derive(Clone, Copy, Default)]
struct Phasor {
    cos: f64,
    sin: f64,
}

impl Phasor {
    fn new(phase: f64, period: f64) -> Self {
        let (sin, cos) = (TAU * (phase / period).fract()).sin_cos();
        Self { cos, sin }
    }

    #[inline]
    fn rotate(self, by: Self) -> Self {
        Self { cos: self.cos * by.cos - self.sin * by.sin, sin: self.sin * by.cos + self.cos * by.sin }
    }
}

impl Seasons {
    pub fn is_valid(&self) -> bool {
        self.periods.iter().all(|period| period.is_normal())
            && self.harmonics.iter().all(|one| one.period < self.periods.len() && (1..=MAX_ORDER).contains(&one.order))
    }

    /// Writes cos and sin of each harmonic into `design`.
    pub fn fill_design(&self, phase: f64, design: &mut [f64]) {
        for (index, &period) in self.periods.iter().enumerate() {
            let mut powers = [Phasor::default(); MAX_ORDER];
            powers[0] = Phasor::new(phase, period);
            let mut count = 1;
            for (harmonic, pair) in self.harmonics.iter().zip(design.as_chunks_mut().0) {
                if harmonic.period == index {
                    while count < harmonic.order {
                        // Halving the order keeps the chains of dependent products short.
                        powers[count] = powers[count / 2].rotate(powers[(count - 1) / 2]);
                        count += 1;
                    }
                    *pair = [powers[harmonic.order - 1].cos, powers[harmonic.order - 1].sin];
                }
            }
        }
    }

    /// s(`phase`), with a cosine and a sine coefficient for each harmonic.
    pub fn evaluate(&self, phase: f64, coefficients: &[f64]) -> f64 {
        let mut design = vec![0.0; 2 * self.harmonics.len()];
        self.fill_design(phase, &mut design);
        design.iter().zip(coefficients).map(|(x, coefficient)| x * coefficient).sum()
    }
}

/// One row of a variable.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub time: f64,
    pub phase: f64,
    pub value: f64,
}

/// The quasi-differences of some series, end to end.
#[derive(Clone)]
pub(crate) struct Differences {
    pub phases: Vec<f64>,
    /// φ^Δt, or none in a series' first row, which has no difference.
    factors: Vec<Option<f64>>,
    /// They have mean zero. A first row's is 0.
    pub values: Vec<f64>,
}

/// The fit of one harmonic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HarmonicFit {
    /// Of cos and sin.
    pub coefficients: [f64; 2],
    /// Half of the sum of squares that it explains. For white noise its expectation is the variance.
    pub power: f64,
}

fn detrend(series: &[Sample]) -> impl Iterator<Item = f64> {
    let time = mean(series.iter().map(|sample| sample.time));
    let value = mean(series.iter().map(|sample| sample.value));
    let slope = mean(series.iter().map(|sample| (sample.time - time) * (sample.value - value)))
        / variance(series.iter().map(|sample| sample.time));
    let slope = if series.len() >= MIN_DETRENDED_ROWS { slope } else { 0.0 };
    series.iter().map(move |sample| sample.value - value - slope * (sample.time - time))
}

impl Differences {
    pub fn new(series: &[Vec<Sample>]) -> Self {
        let residuals: Vec<f64> = series.iter().flat_map(|samples| detrend(samples)).collect();
        let steps = series.iter().flat_map(|samples| {
            (0..samples.len()).map(|row| row.checked_sub(1).map(|before| samples[row].time - samples[before].time))
        });
        let lagged: f64 =
            steps.clone().enumerate().filter_map(|(row, dt)| dt.map(|_| residuals[row] * residuals[row - 1])).sum();
        let correlation =
            (lagged / residuals.iter().map(|x| x * x).sum::<f64>().max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
        let factors: Vec<Option<f64>> = steps.map(|dt| dt.map(|dt| correlation.powf(dt))).collect();
        let raw =
            || factors.iter().enumerate().map(|(row, factor)| factor.map(|f| residuals[row] - f * residuals[row - 1]));
        let limit = MAX_DIFFERENCE * variance(raw().flatten()).sqrt();
        let clip = |value: f64| value.max(-limit).min(limit);
        let center = mean(raw().flatten().map(clip));
        let values = raw().map(|value| value.map_or(0.0, |value| clip(value) - center)).collect();
        Self { phases: series.iter().flatten().map(|sample| sample.phase).collect(), factors, values }
    }

    /// Fits the harmonics of these increasing `orders` one after another, and subtracts each from the values.
    pub fn remove_harmonics(&mut self, period: f64, orders: &[usize]) -> Vec<HarmonicFit> {
        let base: Vec<Phasor> = self.phases.iter().map(|&phase| Phasor::new(phase, period)).collect();
        let mut waves = base.clone();
        let mut current = 1;
        let mut columns = vec![Phasor::default(); base.len()];
        let fit_order = |&order: &usize| {
            for _ in std::mem::replace(&mut current, order)..order {
                waves.iter_mut().zip(&base).for_each(|(wave, &by)| *wave = wave.rotate(by));
            }
            let [mut cc, mut ss, mut cs, mut cw, mut sw] = [0.0; 5];
            for row in 1..waves.len() {
                let Some(factor) = self.factors[row] else { continue };
                let cos = waves[row].cos - factor * waves[row - 1].cos;
                let sin = waves[row].sin - factor * waves[row - 1].sin;
                columns[row] = Phasor { cos, sin };
                cc += cos * cos;
                ss += sin * sin;
                cs += cos * sin;
                cw += cos * self.values[row];
                sw += sin * self.values[row];
            }
            // The ridge settles a direction that the sampling never excites.
            let ridge = 1e-4 * (cc + ss) + 1e-100;
            let determinant = (cc + ridge) * (ss + ridge) - cs * cs;
            let a = ((ss + ridge) * cw - cs * sw) / determinant;
            let b = ((cc + ridge) * sw - cs * cw) / determinant;
            self.values.iter_mut().zip(&columns).for_each(|(value, column)| *value -= a * column.cos + b * column.sin);
            HarmonicFit { coefficients: [a, b], power: (a * cw + b * sw) / 2.0 }
        };
        orders.iter().map(fit_order).collect()
    }
}
