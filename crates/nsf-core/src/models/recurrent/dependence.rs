//! The copula that joins a [`RecurrentNsf`]'s marginal distributions into paths.
//!
//! ```text
//! n_c(Δ) = √(1 − a_c)·ε_c + √a_c·W_c(Δ)/√Δ,      corr(n_c(Δ), n_c(Δ′)) = a_c·√(Δ/Δ′) for Δ < Δ′
//! ```
//!
//! ε is white noise and W a Brownian motion, both correlated across channels by R. Each n is standard normal, so the
//! marginals are exact. R and the persistence a are estimated from the normal scores of training targets.

use nsf_nn::{Result, Stream};

use super::batch::Anchor;
use super::{RecurrentNsf, Target};
use crate::data::series::Dataset;
use crate::distribution::copula::{CopulaEstimator, GaussianCopula, NormalScore};

pub(super) const CORRELATIONS: &str = "copula.correlations";
pub(super) const PERSISTENCE: &str = "copula.persistence";
/// The estimate reads this many origins, each with the two rows after it.
const ORIGIN_COUNT: usize = 2048;

impl RecurrentNsf {
    /// Sets the copula's buffers from the model's errors on `data`.
    pub(super) fn estimate_dependence(&self, data: &Dataset) -> Result<()> {
        let rng = &mut Stream::new(0);
        let mut batch = self.create_batch()?;
        let mut targets = Vec::new();
        for _ in 0..ORIGIN_COUNT {
            let (series, origin) = data.sample_row(rng);
            let rows = self.config.select_context(origin);
            batch.push_window(series, &[], rows.clone())?;
            for row in origin + 1..series.len().min(origin + 3) {
                batch.push_query(rows.len() - 1, series.time_point(row));
                let channels = (0..self.channels).filter(|&channel| !series.row(row)[channel].is_nan());
                channels.for_each(|channel| {
                    batch.push_training_cell(channel, Anchor::STANDARD, Some(series.row(row)[channel]))
                });
                let elapsed = |row: usize| series.times()[row] - series.times()[origin];
                // The correlation with the row before, for a persistence of 1.
                targets.push((series.row(row), (elapsed(row - 1) / elapsed(row)).sqrt()));
            }
        }
        let mut splines = self.predict(&batch)?.into_iter();
        let bounds = self.get_bounds()?;
        let mut estimator = CopulaEstimator::new(self.channels);
        let mut products = vec![0.0; self.channels];
        let mut squares = vec![1.0; self.channels];
        let mut previous: Vec<NormalScore> = Vec::new();
        for (values, overlap) in targets {
            let cells = values.iter().enumerate().filter(|(_, value)| !value.is_nan()).zip(&mut splines);
            let scores = cells.map(|((variable, &value), spline)| {
                let Target { lower, upper } = bounds[variable].to_target(value);
                NormalScore {
                    variable,
                    score: spline.evaluate(lower.into(), upper.into()).normal_score.clamp(-4.0, 4.0),
                }
            });
            let scores: Vec<NormalScore> = scores.filter(|one| !one.score.is_nan()).collect();
            estimator.add_row(&scores);
            for (now, before) in scores.iter().flat_map(|now| previous.iter().map(move |before| (now, before))) {
                if now.variable == before.variable {
                    products[now.variable] += overlap * now.score * before.score;
                    squares[now.variable] += (overlap * before.score).powi(2);
                }
            }
            previous = scores;
        }

        let copula = estimator.estimate();
        let mut values = self.weights.values()?;
        for (index, value) in values[self.weights.range(CORRELATIONS)].iter_mut().enumerate() {
            *value = copula.get_correlation(index / self.channels, index % self.channels) as f32;
        }
        for (channel, value) in values[self.weights.range(PERSISTENCE)].iter_mut().enumerate() {
            *value = (products[channel] / squares[channel]) as f32;
        }
        self.weights.set(&values)
    }

    /// Normal scores `[times, channels, samples]` at these increasing `time_steps` after the origin.
    pub(super) fn sample_scores(&self, time_steps: &[f64], sample_count: usize, rng: &mut Stream) -> Result<Vec<f64>> {
        let values = self.weights.values()?;
        let correlations = &values[self.weights.range(CORRELATIONS)];
        let copula =
            GaussianCopula::from_correlations(self.channels, |i, j| correlations[i * self.channels + j].into());
        let persistence = &values[self.weights.range(PERSISTENCE)];
        let mut sample_noise = || {
            let mut noise: Vec<f64> = (0..self.channels * sample_count).map(|_| rng.normal()).collect();
            copula.correlate(&mut noise);
            noise
        };
        // W(Δ)/√Δ
        let mut persistent = vec![0.0; self.channels * sample_count];
        let mut scores = Vec::with_capacity(time_steps.len() * persistent.len());
        for (&before, &now) in [0.0].iter().chain(time_steps).zip(time_steps) {
            let retained = if now > 0.0 { before / now } else { 0.0 };
            for (index, (increment, white)) in sample_noise().into_iter().zip(sample_noise()).enumerate() {
                let fraction = f64::from(persistence[index / sample_count]).clamp(0.0, 1.0);
                persistent[index] = retained.sqrt() * persistent[index] + (1.0 - retained).sqrt() * increment;
                scores.push(fraction.sqrt() * persistent[index] + (1.0 - fraction).sqrt() * white);
            }
        }
        Ok(scores)
    }
}
