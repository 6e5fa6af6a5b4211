//! Follows a series row by row under a fit that describes it, reading no row after the forecast's origin.
//!
//! A series starts on its stored fit, or else on the shared one. It is fitted again, to its rows so far, where
//! - a value leaves the fit's support, or the series has moved far out of the fit's range or scale;
//! - each series has its own fit, and this one has none yet or has doubled in length since it got one.

use std::borrow::Cow;

use nsf_base::Stream;
use rayon::prelude::*;

use super::state::{Detail, VariableState};
use super::{LinearBase, LinearFit, MIN_OWN_FIT_VALUES};
use crate::preprocess::observation::Previous;
use crate::preprocess::outliers::{Classification, OutlierGate};
use crate::preprocess::{Prefix, PreparedSeries};

/// A stored fit has the wrong scale if most innovations exceed the first of these, or none exceeds the second.
const LARGE_INNOVATION: f64 = 10.0;
const SMALL_INNOVATION: f64 = 0.05;
/// That is judged from this many values on.
const MIN_JUDGED_VALUES: usize = 20;
/// Variables are tracked in parallel over at least this many rows.
const MIN_PARALLEL_ROWS: usize = 200;

/// A variable's last accepted value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LastValue {
    pub row: usize,
    pub value: f64,
}

/// One row as the recurrent flow reads it. Both are NaN for a value that is missing or an outlier.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TrackedRow {
    /// z, standardised by its mean and variance in training.
    pub latent: f32,
    /// The standardised innovation.
    pub residual: f32,
}

const MISSING_ROW: TrackedRow = TrackedRow { latent: f32::NAN, residual: f32::NAN };

pub(crate) struct VariableTracker<'a> {
    base: &'a LinearBase,
    series: &'a PreparedSeries<'a>,
    column: usize,
    detail: Detail,
    expected_values: usize,
    end_time: f64,
    /// None while the variable is constant.
    pub state: Option<VariableState<'a>>,
    pub last: Option<LastValue>,
    pub rows: Vec<TrackedRow>,
    gate: OutlierGate,
    value_count: usize,
    /// The number of values from which the series gets a new fit of its own.
    refit_count: usize,
    large_count: usize,
    max_innovation: f64,
}

impl<'a> VariableTracker<'a> {
    /// Its prior and the size of its state suit a history that ends at `last_origin`.
    pub fn new(
        base: &'a LinearBase,
        series: &'a PreparedSeries<'a>,
        column: usize,
        last_origin: usize,
        detail: Detail,
    ) -> Self {
        let own = base.find_own(&series.record.name, column);
        let mut tracker = Self {
            base,
            series,
            column,
            detail,
            expected_values: Prefix { series, row_count: last_origin + 1 }.iter_values(column).count(),
            end_time: series.timeline.times[last_origin],
            state: None,
            last: None,
            rows: Vec::new(),
            gate: OutlierGate::OPEN,
            value_count: 0,
            refit_count: if base.own.is_some() && own.is_none() { MIN_OWN_FIT_VALUES } else { usize::MAX },
            large_count: 0,
            max_innovation: 0.0,
        };
        tracker.restart(own.or(base.shared[column].as_ref()).map(Cow::Borrowed));
        tracker
    }

    fn restart(&mut self, fit: Option<Cow<'a, LinearFit>>) {
        let start_time = self.series.timeline.times[0];
        self.gate = fit.as_ref().map_or(OutlierGate::OPEN, |fit| fit.gate);
        self.last = None;
        self.state = fit.map(|fit| {
            let knowledge = fit.select_knowledge(start_time, self.end_time);
            VariableState::new(fit, self.detail, knowledge, start_time, self.expected_values)
        });
    }

    /// The last accepted value, seen from `time`.
    pub fn get_previous(&self, time: f64) -> Option<Previous> {
        self.last.map(|LastValue { row, value }| Previous { value, dt: time - self.series.timeline.times[row] })
    }

    /// Reads one row. It is an error if the present fit does not describe it.
    fn read_row(&mut self, row: usize) -> Result<TrackedRow, ()> {
        let value = self.series.record.value(row, self.column);
        if value.is_nan() {
            return Ok(MISSING_ROW);
        }
        let classification = self.gate.classify(value);
        if classification == Classification::Outlier {
            return Ok(MISSING_ROW);
        }
        let point = self.series.timeline.get(row);
        let previous = self.get_previous(point.time);
        let previous_value = previous.map(|previous| previous.value);
        self.last = Some(LastValue { row, value });
        let Some(state) = &mut self.state else {
            return if previous_value.is_none_or(|previous| previous == value) { Ok(MISSING_ROW) } else { Err(()) };
        };
        if classification == Classification::Shift || !state.fit.observation.is_possible(value, previous_value) {
            return Err(());
        }
        let Some(interval) = state.fit.observation.to_interval(value, previous) else { return Ok(MISSING_ROW) };
        state.observe(point, interval);
        let residual = state.last_correction.innovation.mean / state.fit.volatility.mean.sqrt();
        self.large_count += usize::from(residual.abs() > LARGE_INNOVATION);
        self.max_innovation = self.max_innovation.max(residual.abs());
        Ok(TrackedRow { latent: state.fit.standardise_latent(interval.point), residual: residual as f32 })
    }

    /// Whether the series has left its stored fit.
    pub fn is_refitted(&self) -> bool {
        self.state.as_ref().is_some_and(|state| matches!(state.fit, Cow::Owned(_)))
    }

    fn has_wrong_scale(&self) -> bool {
        self.state.as_ref().is_some_and(|state| {
            matches!(state.fit, Cow::Borrowed(_))
                && state.row_count >= MIN_JUDGED_VALUES
                && (2 * self.large_count > state.row_count || self.max_innovation < SMALL_INNOVATION)
        })
    }

    /// Reads the rows up to `origin`, which must not decrease from call to call.
    pub fn advance(&mut self, origin: usize) {
        self.read_rows(origin);
        self.state.iter_mut().for_each(VariableState::synchronize_members);
    }

    fn read_rows(&mut self, origin: usize) {
        let first = self.rows.len();
        let new_rows = first..origin + 1;
        self.value_count +=
            new_rows.clone().filter(|&row| !self.series.record.value(row, self.column).is_nan()).count();
        let is_described = self.value_count < self.refit_count
            && new_rows
                .into_iter()
                .try_for_each(|row| self.read_row(row).map(|tracked| self.rows.push(tracked)))
                .is_ok()
            && (self.last.is_some() || self.value_count == 0)
            && !self.has_wrong_scale();
        if is_described {
            return;
        }
        self.refit_count = (2 * self.value_count).max(MIN_OWN_FIT_VALUES);
        let prefix = Prefix { series: self.series, row_count: origin + 1 };
        self.restart(self.base.fit_own(prefix, self.column).map(Cow::Owned));
        // Rows that an earlier origin has used stay as they were, so that none depends on a later one.
        self.rows.truncate(first);
        for row in 0..=origin {
            let tracked = self.read_row(row).unwrap_or(MISSING_ROW);
            self.rows.extend((row >= first).then_some(tracked));
        }
    }

    /// The normal score of a row's innovation, or NaN.
    pub(super) fn get_normal_score(&self, row: usize) -> f64 {
        let residual = f64::from(self.rows[row].residual);
        match &self.state {
            Some(state) if residual.is_finite() => state.fit.shape.evaluate(residual, residual).normal_score,
            _ => f64::NAN,
        }
    }

    /// The state, if it can forecast. A variable that the series has never shown needs a shared fit.
    pub fn get_forecast_state(&self) -> Option<&VariableState<'a>> {
        self.state.as_ref().filter(|state| self.last.is_some() || state.fit.forecasts_unseen())
    }
}

/// A tracker for each variable.
pub(crate) struct SeriesTracker<'a> {
    pub base: &'a LinearBase,
    pub series: &'a PreparedSeries<'a>,
    pub variables: Vec<VariableTracker<'a>>,
    /// The last row read.
    pub origin: usize,
}

impl<'a> SeriesTracker<'a> {
    /// See [`VariableTracker::new`].
    pub fn new(base: &'a LinearBase, series: &'a PreparedSeries<'a>, last_origin: usize, detail: Detail) -> Self {
        let create = |column: usize| VariableTracker::new(base, series, column, last_origin, detail);
        Self { base, series, variables: (0..base.shared.len()).map(create).collect(), origin: 0 }
    }

    pub fn advance(&mut self, origin: usize) {
        if origin - self.origin >= MIN_PARALLEL_ROWS {
            self.variables.par_iter_mut().for_each(|variable| variable.advance(origin));
        } else {
            self.variables.iter_mut().for_each(|variable| variable.advance(origin));
        }
        self.origin = origin;
    }

    /// Each variable's last accepted value, or NaN.
    pub fn list_last_values(&self) -> Vec<f64> {
        self.variables.iter().map(|variable| variable.last.map_or(f64::NAN, |last| last.value)).collect()
    }

    /// Gives each of the `paths` a training series' value of every variable that is constant within series, and that
    /// this series has never shown.
    pub fn fill_static_values(&self, paths: &mut [f64], path_size: usize, rng: &mut Stream) {
        let width = self.variables.len();
        for column in (0..width).filter(|&column| self.variables[column].last.is_none()) {
            let values = self.base.get_static_values(column);
            for path in paths.chunks_mut(path_size).filter(|_| !values.is_empty()) {
                let value = values[rng.below(values.len())];
                path[column..].iter_mut().step_by(width).for_each(|cell| *cell = value);
            }
        }
    }
}
