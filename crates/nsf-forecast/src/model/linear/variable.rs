//! The fitted linear model of one variable, in one series or in many that share it.
//!
//! ```text
//! (z − offset)/scale = core states + Σ coefficientⱼ·designⱼ + static effects + noise
//! design = [controls, their lags, harmonics]
//! ```

use nsf_base::normal::Moments;
use nsf_core::parts::QuantileSpline;
use serde::{Deserialize, Serialize};

use super::dynamics::{Hyperparameters, Transition};
use super::filter::{CoefficientPrior, KalmanFilter, dot, observe_core};
use super::innovations::Volatility;
use crate::preprocess::Point;
use crate::preprocess::observation::ObservationModel;
use crate::preprocess::outliers::OutlierGate;
use crate::preprocess::seasons::Seasons;

/// Only so many harmonics, the strongest, are states while hyperparameters are fitted, and early in a long history.
pub(super) const MAX_STRONG_HARMONICS: usize = 24;
/// A history that misses more than this fraction of the training span starts from what training learned.
const MAX_UNREAD_FRACTION: f64 = 0.1;
/// That history may repeat training rows, so the learned variances are widened by this factor.
pub(super) const LEARNED_VARIANCE_FACTOR: f64 = 2.0;

/// The prior of one harmonic's two coefficients.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HarmonicPrior {
    pub variance: f64,
    /// Its part of its period's diffusion.
    pub weight: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinearFit {
    pub observation: ObservationModel,
    pub gate: OutlierGate,
    /// The mean and the variance of z in training.
    pub latent: Moments,
    /// The size of a typical change of z.
    pub scale: f64,
    /// If many series share the fit, the mean of their first z. Otherwise a series is measured from its own first z.
    pub population_level: Option<f64>,
    /// The range of one series' level in training, in units of z. A short history that is like it starts from it.
    pub typical_level: Moments,
    /// The first and the last time of training.
    pub time_range: [f64; 2],
    pub control_count: usize,
    /// The coefficients of a point's static controls and their integrals. It is empty if none has an effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub static_effects: Vec<f64>,
    /// The strongest harmonics come first.
    pub seasons: Seasons,
    pub harmonic_priors: Vec<HarmonicPrior>,
    /// The drift, then each coefficient: their posterior after one series, or the estimate of their mean over many.
    pub learned: Vec<Moments>,
    /// The posterior's mode: the logarithms of the [`Hyperparameters`], then of each period's diffusion.
    pub mode: Vec<f64>,
    /// Samples of that posterior. There are none where the data is so long that they would hardly differ.
    pub posterior_samples: Vec<Vec<f64>>,
    pub volatility: Volatility,
    pub shape: QuantileSpline,
}

/// What a filter knows of the drift and the coefficients before its first row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Knowledge {
    /// Nothing, as it is about to read the training rows themselves.
    None,
    Learned,
}

impl LinearFit {
    pub(super) fn count_coefficients(&self) -> usize {
        self.learned.len() - 1
    }

    pub(super) fn count_regressors(&self) -> usize {
        self.count_coefficients() - 2 * self.harmonic_priors.len()
    }

    pub(super) fn count_strong_coefficients(&self) -> usize {
        self.count_regressors() + 2 * self.harmonic_priors.len().min(MAX_STRONG_HARMONICS)
    }

    /// Whether its lengths agree with each other and with this number of regressors.
    pub fn is_valid(&self, regressor_count: usize) -> bool {
        let has_length = |logs: &Vec<f64>| logs.len() == Hyperparameters::<f64>::COUNT + self.seasons.periods.len();
        self.seasons.is_valid()
            && self.harmonic_priors.len() == self.seasons.harmonics.len()
            && self.learned.len() == 1 + regressor_count + 2 * self.harmonic_priors.len()
            && self.control_count <= regressor_count
            && self.posterior_samples.iter().chain([&self.mode]).all(has_length)
            && self.shape.is_valid()
    }

    /// The cosine and sine coefficients of the seasons, in units of z.
    pub fn get_season_coefficients(&self) -> Vec<f64> {
        self.learned[1 + self.count_regressors()..].iter().map(|moments| moments.mean * self.scale).collect()
    }

    /// z in standard deviations of the training data.
    pub fn standardise_latent(&self, z: f64) -> f32 {
        ((z - self.latent.mean) / self.get_latent_sd()).clamp(-1e6, 1e6) as f32
    }

    /// Whether it can forecast a series with no value. That needs other series' levels, and no running total.
    pub fn forecasts_unseen(&self) -> bool {
        self.population_level.is_some() && !self.observation.support.is_cumulative
    }

    pub fn get_latent_sd(&self) -> f64 {
        self.latent.variance.sqrt().max(self.scale)
    }

    /// The distribution of z after `dt`, given only that it is `z` now, without seasons or observation noise.
    pub fn predict_from_level(&self, z: f64, dt: f64) -> Moments {
        let parameters = Hyperparameters::from_logs(&self.mode);
        let transition = Transition::new(&parameters, dt);
        let stationary =
            [0.0, 0.0, 0.0, parameters.reverting, parameters.cycle, parameters.compute_cycle_covariance().cross];
        let total_variance = (self.latent.variance / self.scale.powi(2)).max(observe_core(&stationary));
        let reversion = (observe_core(&stationary) - observe_core(&transition.apply(stationary))) / total_variance;
        Moments {
            mean: z - reversion * (z - self.latent.mean) + self.scale * self.learned[0].mean * dt,
            variance: self.scale.powi(2) * self.volatility.mean * transition.compute_observed_noise(),
        }
    }

    pub(super) fn fill_design(&self, point: Point, design: &mut [f64]) {
        let (regressors, harmonics) = design.split_at_mut(point.regressors.len());
        regressors.copy_from_slice(point.regressors);
        self.seasons.fill_design(point.phase, harmonics);
    }

    /// The part of z that the coefficients from `first` on explain, at their learned values.
    #[inline]
    pub(super) fn sum_static_terms(&self, design: &[f64], first: usize) -> f64 {
        design[first..].iter().zip(&self.learned[1 + first..]).map(|(x, moments)| x * moments.mean).sum()
    }

    /// The part of z that the static covariates explain.
    #[inline]
    pub(super) fn sum_covariate_terms(&self, point: Point) -> f64 {
        dot(&self.static_effects, point.statics)
    }

    /// The observation noise of a running total's rate averages out over a long step.
    #[inline]
    pub(super) fn get_noise_factor(&self, dt: f64) -> f64 {
        if self.observation.support.is_cumulative { dt.max(1.0).recip() } else { 1.0 }
    }

    /// For a history from the time `start` to the time `end`.
    pub(super) fn select_knowledge(&self, start: f64, end: f64) -> Knowledge {
        let [first, last] = self.time_range;
        let unread = (start - first).max(0.0) + (last - end).max(0.0);
        if unread <= MAX_UNREAD_FRACTION * (last - first) { Knowledge::None } else { Knowledge::Learned }
    }

    /// The prior of `learned[index]`, given the variance that the hyperparameters assign to it.
    fn combine_prior(&self, index: usize, variance: f64, knowledge: Knowledge) -> Moments {
        let learned = self.learned[index];
        match knowledge {
            _ if self.population_level.is_some() => Moments { variance: learned.variance + variance, ..learned },
            Knowledge::None => Moments { mean: 0.0, variance },
            Knowledge::Learned => {
                Moments { variance: (learned.variance * LEARNED_VARIANCE_FACTOR).min(variance), ..learned }
            }
        }
    }

    /// A filter under these log hyperparameters, with the first `coefficient_count` coefficients as states.
    pub(super) fn create_filter(&self, logs: &[f64], coefficient_count: usize, knowledge: Knowledge) -> KalmanFilter {
        let parameters = Hyperparameters::from_logs(logs);
        let mut filter = KalmanFilter::new(parameters, self.combine_prior(0, parameters.drift, knowledge));
        filter.extend(&self.list_coefficient_priors(logs, 0..coefficient_count, knowledge));
        filter
    }

    pub(super) fn list_coefficient_priors(
        &self,
        logs: &[f64],
        indices: std::ops::Range<usize>,
        knowledge: Knowledge,
    ) -> Vec<CoefficientPrior> {
        if indices.is_empty() {
            return Vec::new();
        }
        let parameters = Hyperparameters::from_logs(logs);
        let build_prior = |index: usize| {
            let (variance, diffusion) = match index.checked_sub(self.count_regressors()) {
                None if index < self.control_count => (parameters.control_effect, 0.0),
                None => (parameters.lagged_control_effect, 0.0),
                Some(offset) => {
                    let HarmonicPrior { variance, weight } = self.harmonic_priors[offset / 2];
                    let period = self.seasons.harmonics[offset / 2].period;
                    (variance * parameters.season_factor, weight * logs[Hyperparameters::<f64>::COUNT + period].exp())
                }
            };
            CoefficientPrior { moments: self.combine_prior(1 + index, variance, knowledge), diffusion }
        };
        indices.map(build_prior).collect()
    }
}

/// The operations that one row costs a filter with this many coefficients.
pub(super) fn count_row_flops(coefficient_count: usize) -> usize {
    let size = super::dynamics::CORE_SIZE + coefficient_count;
    4 * size * size + 40 * size + 200
}
