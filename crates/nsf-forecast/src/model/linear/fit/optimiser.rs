//! The mode of a posterior over log hyperparameters, and samples of it.
//!
//! ```text
//! BHHH:   θ += (Σ sᵢsᵢᵀ + prior precision + damping·I)⁻¹ · ∇ log posterior,      sᵢ the score of row i
//! ```
//!
//! The scores are forward differences. The same matrix scales a random-walk Metropolis chain.

use nalgebra::{DMatrix, DVector};
use nsf_base::Stream;
use rayon::prelude::*;

const DIFFERENCE_STEP: f64 = 1e-3;
/// The largest change of a logarithm in one iteration, and its largest distance from the prior's mean, in deviations.
const MAX_STEP: f64 = 2.0;
const MAX_DEVIATIONS: f64 = 6.0;
/// An iteration that gains fewer nats than this is the last.
const MIN_GAIN: f64 = 0.1;

/// A log-normal prior. With a deviation of 0 the hyperparameter is fixed.
#[derive(Clone, Copy, Debug)]
pub(super) struct LogNormal {
    pub mean: f64,
    pub deviation: f64,
}

impl LogNormal {
    pub fn with_median(median: f64, deviation: f64) -> Self {
        Self { mean: median.ln(), deviation }
    }
}

pub(super) struct Posterior<'a, F> {
    pub priors: &'a [LogNormal],
    /// Each row's log-likelihood under some log hyperparameters.
    pub log_likelihoods: F,
}

pub(super) struct Optimum {
    pub logs: Vec<f64>,
    pub log_posterior: f64,
    /// Of the free hyperparameters.
    information: DMatrix<f64>,
}

impl<F: Fn(&[f64]) -> Vec<f64> + Sync> Posterior<'_, F> {
    fn list_free(&self) -> Vec<usize> {
        (0..self.priors.len()).filter(|&index| self.priors[index].deviation > 0.0).collect()
    }

    fn sum_log_posterior(&self, logs: &[f64], terms: &[f64]) -> f64 {
        let priors = self.priors.iter().zip(logs).filter(|(prior, _)| prior.deviation > 0.0);
        let total = terms.iter().sum::<f64>()
            - priors.map(|(prior, log)| ((log - prior.mean) / prior.deviation).powi(2)).sum::<f64>() / 2.0;
        if total.is_finite() { total } else { f64::MIN }
    }

    /// `logs` with `step` added to the free ones.
    fn take_step(&self, logs: &[f64], step: &DVector<f64>) -> Vec<f64> {
        let mut moved = logs.to_vec();
        for (index, change) in self.list_free().into_iter().zip(step.iter()) {
            let LogNormal { mean, deviation } = self.priors[index];
            moved[index] =
                (moved[index] + change).clamp(mean - MAX_DEVIATIONS * deviation, mean + MAX_DEVIATIONS * deviation);
        }
        moved
    }

    pub fn maximise(&self, logs: Vec<f64>, max_iterations: usize) -> Optimum {
        let free = self.list_free();
        let identity = DMatrix::identity(free.len(), free.len());
        let mut terms = (self.log_likelihoods)(&logs);
        let mut best =
            Optimum { log_posterior: self.sum_log_posterior(&logs, &terms), logs, information: identity.clone() };
        let mut damping = 0.3;
        for _ in 0..max_iterations {
            let differentiate = |&index: &usize| {
                let mut logs = best.logs.clone();
                logs[index] += DIFFERENCE_STEP;
                let moved = (self.log_likelihoods)(&logs);
                moved.iter().zip(&terms).map(|(moved, term)| (moved - term) / DIFFERENCE_STEP).collect::<Vec<_>>()
            };
            let scores: Vec<Vec<f64>> = free.par_iter().map(differentiate).collect();
            let totals: Vec<f64> = scores.iter().map(|scores| scores.iter().sum()).collect();
            let get_precision = |i: usize| self.priors[free[i]].deviation.powi(-2);
            let gradient = DVector::from_fn(free.len(), |i, _| {
                totals[i] - (best.logs[free[i]] - self.priors[free[i]].mean) * get_precision(i)
            });
            for (i, j) in (0..free.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let covariance = crate::model::linear::filter::dot(&scores[i], &scores[j])
                    - totals[i] * totals[j] / terms.len().max(1) as f64;
                best.information[(i, j)] = covariance + if i == j { get_precision(i) } else { 0.0 };
                best.information[(j, i)] = best.information[(i, j)];
            }
            let before = best.log_posterior;
            for _ in 0..6 {
                let Some(factor) = (&best.information + &identity * damping).cholesky() else { break };
                let step = factor.solve(&gradient);
                let logs = self.take_step(&best.logs, &(&step / (step.amax() / MAX_STEP).max(1.0)));
                let trial_terms = (self.log_likelihoods)(&logs);
                let log_posterior = self.sum_log_posterior(&logs, &trial_terms);
                if log_posterior > best.log_posterior {
                    best = Optimum { logs, log_posterior, ..best };
                    terms = trial_terms;
                    damping /= 3.0;
                    break;
                }
                damping = 5.0 * damping + 0.5;
            }
            if best.log_posterior - before < MIN_GAIN {
                break;
            }
        }
        best
    }

    /// `count` evenly spaced states of a chain of about `length` steps that starts at the mode.
    pub fn sample(&self, mode: &Optimum, length: usize, count: usize, rng: &mut Stream) -> Vec<Vec<f64>> {
        let Some(factor) = mode.information.clone().cholesky() else { return Vec::new() };
        let upper = factor.l().transpose();
        let size = upper.nrows();
        let mut logs = mode.logs.clone();
        let mut log_posterior = mode.log_posterior;
        let sample_next = |_| {
            for _ in 0..length / count {
                let mut step = DVector::from_fn(size, |_, _| 1.7 / (size as f64).sqrt() * rng.normal());
                upper.solve_upper_triangular_mut(&mut step);
                let trial = self.take_step(&logs, &step);
                let trial_log_posterior = self.sum_log_posterior(&trial, &(self.log_likelihoods)(&trial));
                if rng.uniform(0.0, 1.0).ln() < trial_log_posterior - log_posterior {
                    logs = trial;
                    log_posterior = trial_log_posterior;
                }
            }
            logs.clone()
        };
        (0..count).map(sample_next).collect()
    }
}
