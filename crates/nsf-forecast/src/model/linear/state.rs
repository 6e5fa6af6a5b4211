//! What a linear model knows of one variable after some rows: a filter for each sample of its hyperparameters.

use std::borrow::Cow;

use nsf_base::normal::Moments;

use super::filter::ensemble::{FilterRow, Member, PendingRows, Update};
use super::filter::{Correction, KalmanFilter};
use super::innovations::Innovation;
use super::variable::{Knowledge, LEARNED_VARIANCE_FACTOR, LinearFit, count_row_flops};
use crate::preprocess::Point;
use crate::preprocess::observation::LatentInterval;

/// The weak harmonics become states for this many rows at the end of a history.
const FULL_STATE_ROWS: usize = 4000;
/// A history that would cost more operations than this under all samples of the hyperparameters uses their mode.
const MAX_ENSEMBLE_FLOPS: usize = 1_000_000_000;
/// The most rows that the other members lag behind the first.
const MAX_PENDING_ROWS: usize = 512;
/// At a control that is one standard deviation outside its training range, this fraction of its effect is in doubt.
const EXTRAPOLATION_ERROR: f64 = 0.5;
/// A first value is like the training rows within this many standard deviations.
const MAX_TYPICAL_DEVIATIONS: f64 = 4.0;

/// How much of a fit's uncertainty a state carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detail {
    /// A filter for each sample of the hyperparameters.
    Ensemble,
    /// The same, with the weak harmonics fixed at their learned values.
    StrongSeasons,
    /// One filter, under their mode.
    Mode,
    /// The same, with the seasons fixed at their learned values.
    StaticSeasons,
}

#[derive(Clone, Debug)]
pub(crate) struct VariableState<'a> {
    pub fit: Cow<'a, LinearFit>,
    pub(super) members: Vec<Member>,
    /// The rows that only the first member has read.
    pending: PendingRows,
    is_ensemble: bool,
    pub(super) knowledge: Knowledge,
    /// What z is measured from. A series' own fit has none before its first row.
    pub(super) offset: Option<f64>,
    /// The time of the filters' states.
    pub time: f64,
    pub(super) row_count: usize,
    /// The row at which the weak harmonics become states, if they are not from the start.
    activation_row: Option<usize>,
    /// The greatest z so far.
    pub(super) max_latent: f64,
    pub(super) design: Vec<f64>,
    /// What the last row did to the first member.
    pub(super) last_correction: Correction,
}

/// The predictive distribution of z under one member.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LatentPrediction {
    pub mean: f64,
    /// √F, in units of z.
    pub filter_sd: f64,
    /// With the expected volatility and the doubt about new controls.
    pub sd: f64,
}

impl<'a> VariableState<'a> {
    /// The state before a series of `expected_rows` values that starts at `start_time`.
    pub(super) fn new(
        fit: Cow<'a, LinearFit>,
        detail: Detail,
        knowledge: Knowledge,
        start_time: f64,
        expected_rows: usize,
    ) -> Self {
        let count = match detail {
            Detail::StaticSeasons => fit.count_regressors(),
            Detail::Ensemble | Detail::Mode if expected_rows <= FULL_STATE_ROWS => fit.count_coefficients(),
            _ => fit.count_strong_coefficients(),
        };
        let ensemble_flops = fit.posterior_samples.len() * expected_rows * count_row_flops(fit.count_coefficients());
        let is_ensemble = matches!(detail, Detail::Ensemble | Detail::StrongSeasons)
            && !fit.posterior_samples.is_empty()
            && ensemble_flops <= MAX_ENSEMBLE_FLOPS;
        let create_member = |logs: &Vec<f64>| Member {
            filter: fit.create_filter(logs, count, knowledge),
            volatility: fit.volatility.mean,
        };
        Self {
            members: Self::list_hyperparameters(&fit, is_ensemble).iter().map(create_member).collect(),
            pending: PendingRows::default(),
            is_ensemble,
            knowledge,
            offset: fit.population_level,
            time: start_time,
            row_count: 0,
            activation_row: expected_rows
                .checked_sub(FULL_STATE_ROWS)
                .filter(|&row| row > 0 && matches!(detail, Detail::Ensemble | Detail::Mode)),
            max_latent: f64::MIN,
            design: vec![0.0; fit.count_coefficients()],
            last_correction: Correction::default(),
            fit,
        }
    }

    fn list_hyperparameters(fit: &LinearFit, is_ensemble: bool) -> &[Vec<f64>] {
        if is_ensemble { &fit.posterior_samples } else { std::slice::from_ref(&fit.mode) }
    }

    /// Makes the weak harmonics states, starting from their static values. The hyperparameters describe only as many
    /// rows as now remain, so the drift of the earlier ones is not taken for granted either.
    fn enter_recent_rows(&mut self) {
        self.synchronize_members();
        for (member, logs) in self.members.iter_mut().zip(Self::list_hyperparameters(&self.fit, self.is_ensemble)) {
            let indices = member.filter.state.coefficients.len()..self.fit.count_coefficients();
            let mut priors = self.fit.list_coefficient_priors(logs, indices.clone(), self.knowledge);
            priors
                .iter_mut()
                .zip(indices)
                .for_each(|(prior, index)| prior.moments.mean = self.fit.learned[1 + index].mean);
            member.filter.extend(&priors);
            member.filter.reopen_drift();
        }
    }

    /// The part of z that no state describes, at `point`, whose design this is.
    #[inline]
    pub(super) fn get_location(&self, point: Point, design: &[f64]) -> f64 {
        let state_count = self.members[0].filter.state.coefficients.len();
        let terms = self.fit.sum_static_terms(design, state_count) + self.fit.sum_covariate_terms(point);
        self.offset.unwrap_or(self.fit.latent.mean) + self.fit.scale * terms
    }

    /// A series' own fit starts at its first z or, if it has not read the training rows and z is like them, at their level.
    fn initialise_level(&mut self, point: Point, z: f64) {
        self.time = point.time;
        self.offset = Some(z);
        if self.knowledge == Knowledge::None {
            return;
        }
        let fit = &self.fit;
        fit.fill_design(point, &mut self.design);
        let parameters = &self.members[0].filter.parameters;
        let level_variance = LEARNED_VARIANCE_FACTOR * fit.typical_level.variance / fit.scale.powi(2);
        // The controls before the first row are unknown, and so is what remains of their effect.
        let lagged_effects =
            fit.learned[1 + fit.control_count..=fit.count_regressors()].iter().map(|moments| moments.mean.abs());
        let transient_variance = 2.0 * lagged_effects.sum::<f64>().powi(2);
        let sd =
            (level_variance + transient_variance + parameters.reverting + parameters.cycle + parameters.noise).sqrt();
        let deviation = (z - fit.typical_level.mean) / fit.scale - fit.sum_static_terms(&self.design, 0);
        if deviation.abs() < MAX_TYPICAL_DEVIATIONS * sd {
            self.offset = Some(fit.typical_level.mean);
            self.members
                .iter_mut()
                .for_each(|member| member.filter.set_initial_variances(level_variance, transient_variance));
        }
    }

    /// The first member's level, in units of z.
    pub(super) fn get_level(&self) -> Moments {
        let Moments { mean, variance } = self.members[0].filter.get_level();
        Moments {
            mean: self.offset.unwrap_or(0.0) + self.fit.scale * mean,
            variance: variance * self.fit.scale.powi(2),
        }
    }

    /// Reads one row, and returns the first member's innovation. The others need [`Self::synchronize_members`].
    pub(super) fn observe(&mut self, point: Point, interval: LatentInterval) -> Innovation {
        if self.offset.is_none() {
            self.initialise_level(point, interval.point);
        }
        if self.activation_row == Some(self.row_count) {
            self.enter_recent_rows();
        }
        self.fit.fill_design(point, &mut self.design);
        let dt = point.time - std::mem::replace(&mut self.time, point.time);
        let is_first_of_own = self.row_count == 0 && self.fit.population_level.is_none();
        let row = FilterRow {
            dt,
            noise_factor: self.fit.get_noise_factor(dt),
            interval: interval.standardise(self.get_location(point, &self.design), self.fit.scale),
            volatility: (!is_first_of_own).then(|| self.fit.volatility.over(dt)),
        };
        let Update { interval: standardised, correction } = self.members[0].read_row(&row, &self.design);
        self.last_correction = correction;
        if self.is_ensemble {
            self.pending.push(row, &self.design);
        }
        if self.pending.len() == MAX_PENDING_ROWS {
            self.synchronize_members();
        }
        self.row_count += 1;
        self.max_latent = self.max_latent.max(interval.point);
        Innovation { interval: standardised, square: self.last_correction.compute_square(), dt }
    }

    /// Lets all members read the rows that the first has read.
    pub(super) fn synchronize_members(&mut self) {
        self.pending.flush(&mut self.members[1..]);
    }

    /// The first member's posterior of the drift and of each coefficient.
    pub(super) fn summarise_static_states(&self) -> Vec<Moments> {
        let filter = &self.members[0].filter;
        let summarise = |index: usize| Moments {
            mean: filter.get_static_mean(index),
            variance: filter.get_static_covariance(index, index).max(0.0),
        };
        (0..=filter.state.coefficients.len()).map(summarise).collect()
    }

    /// The standard deviation, in units of a typical change, that controls outside their training range add.
    pub(super) fn measure_extrapolation_sd(&self, point: Point, filter: &KalmanFilter) -> f64 {
        if point.novelty == 0.0 {
            return 0.0;
        }
        let effect = filter.state.coefficients[..self.fit.control_count].iter().copied().fold(0.0, f64::hypot);
        EXTRAPOLATION_ERROR * point.novelty * (effect + 1.0)
    }

    /// The distribution of z at a later `point` under each member, in one jump. `step` is the usual length of one.
    pub fn look_ahead(&self, point: Point, step: f64) -> impl Iterator<Item = LatentPrediction> {
        let mut design = vec![0.0; self.design.len()];
        self.fit.fill_design(point, &mut design);
        let dt = point.time - self.time;
        // Over many steps, the volatility halfway stands for all of them.
        let volatility = self.fit.volatility.over(dt.midpoint(dt.min(step)));
        self.members.iter().map(move |member| {
            let Moments { mean, variance } = member.filter.look_ahead(dt, &design, self.fit.get_noise_factor(dt));
            let extrapolation_sd = self.measure_extrapolation_sd(point, &member.filter);
            LatentPrediction {
                mean: self.get_location(point, &design) + self.fit.scale * mean,
                filter_sd: self.fit.scale * variance.sqrt(),
                sd: self.fit.scale
                    * (variance * volatility.predict(member.volatility) + extrapolation_sd.powi(2)).sqrt(),
            }
        })
    }
}
