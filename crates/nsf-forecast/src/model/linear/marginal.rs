//! The distribution of one variable at one time, in closed form.
//!
//! ```text
//! y = round(g⁻¹(location + scale·Q(n))),      n ~ N(0, 1)
//! ```
//!
//! Under a logarithm g⁻¹ turns linear above a knee, far beyond the history and the forecast's bulk. That bounds the
//! influence of any one path on the mean.

use nsf_core::parts::{Anchor, Likelihood, QuantileSpline};

use super::state::{LatentPrediction, VariableState};
use super::tracker::{SeriesTracker, VariableTracker};
use crate::preprocess::Point;
use crate::preprocess::observation::{ObservationModel, Previous, Transform};

/// The knee is this factor above the history's greatest value, or else so many standard deviations above the median,
/// within a least and a greatest factor.
const MIN_KNEE_FACTOR: f64 = 3.0;
const MAX_KNEE_FACTOR: f64 = 10.0;
const KNEE_DEVIATIONS: f64 = 2.0;
/// A trend stays exponential for this many standard deviations of the training z: about twice the growth in training.
const MAX_GROWTH_DEVIATIONS: f64 = 7.0;

/// The way from z to the value or the rate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decoder {
    pub observation: ObservationModel,
    knee: f64,
}

impl Decoder {
    /// `predict` gives the distribution of z, and is only called under a logarithm.
    pub(super) fn new(state: &VariableState, predict: impl FnOnce() -> LatentPrediction) -> Self {
        let observation = state.fit.observation;
        if observation.transform != Transform::Log {
            return Self { observation, knee: f64::INFINITY };
        }
        let LatentPrediction { mean, sd, .. } = predict();
        let margin = (KNEE_DEVIATIONS * sd).clamp(MIN_KNEE_FACTOR.ln(), MAX_KNEE_FACTOR.ln());
        let highest = state.max_latent.max(state.fit.latent.mean);
        let limit = highest + MAX_KNEE_FACTOR.ln() + MAX_GROWTH_DEVIATIONS * state.fit.get_latent_sd();
        Self { observation, knee: (state.max_latent + MIN_KNEE_FACTOR.ln()).max(mean + margin).min(limit) }
    }

    #[inline]
    pub fn decode(&self, z: f64) -> f64 {
        self.observation.invert_transform(if z > self.knee { self.knee + (z - self.knee).ln_1p() } else { z })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Marginal {
    pub latent: LatentPrediction,
    pub shape: QuantileSpline,
    pub decoder: Decoder,
    pub previous: Option<Previous>,
}

impl Marginal {
    /// The value whose normal score is `score`.
    #[inline]
    pub fn transform(&self, score: f64) -> f64 {
        let quantity = self.decoder.decode(self.latent.mean + self.latent.sd * self.shape.transform(score));
        let observation = &self.decoder.observation;
        match self.previous {
            Some(Previous { value, dt }) if observation.support.is_cumulative => {
                observation.round(value + quantity * dt)
            }
            _ => observation.round(quantity),
        }
    }

    /// The log-density of `value` in the data's units. There is none outside the support.
    pub fn evaluate(&self, value: f64) -> Option<Likelihood> {
        let observation = &self.decoder.observation;
        let is_possible = observation.is_possible(value, self.previous.map(|previous| previous.value));
        let interval = observation.to_interval(value, self.previous).filter(|_| is_possible)?;
        let is_point = interval.lower == interval.upper;
        let interval = interval.standardise(self.latent.mean, self.latent.sd);
        let Likelihood { log_prob, normal_score } = self.shape.evaluate(interval.lower, interval.upper);
        let log_jacobian =
            observation.compute_log_jacobian(value, self.previous) - if is_point { self.latent.sd.ln() } else { 0.0 };
        Some(Likelihood { log_prob: log_prob + log_jacobian, normal_score })
    }
}

impl VariableTracker<'_> {
    /// The marginal at a later `point` under each sample of the hyperparameters; none if the variable is not forecast.
    ///
    /// It is exact for one step. After `step_count` steps the mean and the variance still are, and the shape is taken
    /// to approach a normal's as a sum's does.
    fn list_marginals(&self, point: Point, step: f64, step_count: usize) -> Vec<Marginal> {
        let Some(state) = self.get_forecast_state() else { return Vec::new() };
        let predictions: Vec<LatentPrediction> = state.look_ahead(point, step).collect();
        let mut shape = state.fit.shape;
        if step_count > 1 {
            let one_step = state.look_ahead(Point { time: point.time.min(state.time + step), ..point }, step).next();
            let ratio = one_step.map_or(1.0, |one_step| one_step.filter_sd / predictions[0].filter_sd);
            shape = shape.blend(&QuantileSpline::standard(), ratio.min(1.0));
        }
        let decoder = Decoder::new(state, || predictions[0]);
        let previous = self.get_previous(point.time);
        predictions.into_iter().map(|latent| Marginal { latent, shape, decoder, previous }).collect()
    }
}

/// The forecast of one variable at one time.
#[derive(Clone, Debug)]
pub(crate) struct CellForecast {
    pub column: usize,
    /// An equal mixture. It is empty if the variable has been constant.
    pub marginals: Vec<Marginal>,
    /// The first marginal, standardised as the tracked rows are. A running total has none.
    pub anchor: Option<Anchor>,
    /// The last accepted value, or NaN.
    pub last_value: f64,
}

/// The forecast of some variables at one time, from the row `origin`.
#[derive(Clone, Debug)]
pub(crate) struct RowForecast<'a> {
    pub origin: usize,
    pub point: Point<'a>,
    pub cells: Vec<CellForecast>,
}

impl SeriesTracker<'_> {
    /// The forecast of these `columns` at `point`, which is `step_count` steps after the origin.
    pub fn forecast_row<'p>(
        &self,
        point: Point<'p>,
        step_count: usize,
        columns: impl Iterator<Item = usize>,
    ) -> RowForecast<'p> {
        let forecast_cell = |column: usize| {
            let variable = &self.variables[column];
            let marginals = variable.list_marginals(point, self.base.settings.step, step_count);
            let fit =
                variable.state.as_ref().map(|state| &state.fit).filter(|fit| !fit.observation.support.is_cumulative);
            let anchor = fit.zip(marginals.first()).map(|(fit, Marginal { latent, .. })| Anchor {
                location: fit.standardise_latent(latent.mean),
                scale: (latent.sd / fit.get_latent_sd()).clamp(1e-6, 1e6) as f32,
            });
            CellForecast { column, marginals, anchor, last_value: variable.last.map_or(f64::NAN, |last| last.value) }
        };
        RowForecast { origin: self.origin, point, cells: columns.map(forecast_cell).collect() }
    }
}
