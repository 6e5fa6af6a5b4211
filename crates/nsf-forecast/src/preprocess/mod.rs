//! Turns a series' times and controls into the inputs of the models, and describes its values.
//!
//! ```text
//! time → (elapsed, phase) in typical steps      control u → (u − mean)/sd, and how far its recent averages lag it
//! ```
//!
//! A static covariate is one that changes within no training series. It has its integral over time in place of lags.

pub(crate) mod observation;
pub(crate) mod outliers;
pub(crate) mod period_search;
pub(crate) mod seasons;
pub(crate) mod support;
pub(crate) mod time_axis;

use std::ops::Range;

use nsf_base::statistics::{mean, variance};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::time_axis::TimeAxis;
use crate::data::observations::SeriesView;
use crate::{Columns, ControlGroup, Observations, Record};

/// The time constants of a control's moving averages, in typical steps. Their mixtures approximate any first-order lag.
const LAG_TIMES: [f64; 3] = [1.0, 4.0, 16.0];
/// With more controls than this, they act only at once.
const MAX_LAGGED_CONTROLS: usize = 8;
/// The bound on a standardised control.
const MAX_CONTROL: f64 = 1e3;
/// A control is new to the model if it is this fraction of its training range outside that range.
const NOVELTY_MARGIN: f64 = 0.1;

/// A control's training values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ControlScale {
    pub mean: f64,
    /// 0 for a control that never changed, whose effect is unknown.
    pub sd: f64,
    /// The least and the greatest value. A model of format 1 has none.
    pub range: Option<[f64; 2]>,
    #[serde(default)]
    pub is_static: bool,
}

impl ControlScale {
    /// A static covariate's effect is not extrapolated.
    fn standardise(self, value: f64) -> f64 {
        let value = self.range.filter(|_| self.is_static).map_or(value, |[min, max]| value.min(max).max(min));
        if self.sd > 0.0 { ((value - self.mean) / self.sd).clamp(-MAX_CONTROL, MAX_CONTROL) } else { 0.0 }
    }

    /// How many standard deviations `value` is outside the training range.
    pub fn measure_novelty(self, value: f64) -> f64 {
        let Some([min, max]) = self.range else { return 0.0 };
        let excess = (min - value).max(value - max) - NOVELTY_MARGIN * (max - min);
        match excess {
            ..=0.0 => 0.0,
            _ if self.sd > 0.0 => (excess / self.sd).min(MAX_CONTROL),
            _ => 1.0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preprocessor {
    pub axis: TimeAxis,
    pub controls: Vec<ControlScale>,
}

/// What is known in advance of one time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point<'a> {
    /// Elapsed time, in typical steps.
    pub time: f64,
    /// Local time, in typical steps, at which seasons are evaluated.
    pub phase: f64,
    /// The standardised controls that are not static, then their lags.
    pub regressors: &'a [f64],
    /// The number of those controls.
    pub dynamic_count: usize,
    /// The standardised static controls, then their integrals since the series' first row.
    pub statics: &'a [f64],
    /// The distance of the controls from those of the training data.
    pub novelty: f64,
}

impl Point<'_> {
    /// The first `count` standardised controls, of which the static ones come last.
    pub fn iter_controls(self, count: usize) -> impl Iterator<Item = f64> {
        self.regressors[..self.dynamic_count].iter().chain(self.statics).copied().take(count)
    }
}

/// A [`Point`] for each row.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    pub times: Vec<f64>,
    phases: Vec<f64>,
    regressors: Vec<f64>,
    statics: Vec<f64>,
    novelties: Vec<f64>,
    regressor_count: usize,
    dynamic_count: usize,
    static_count: usize,
}

impl Timeline {
    pub fn get(&self, row: usize) -> Point<'_> {
        Point {
            time: self.times[row],
            phase: self.phases[row],
            regressors: &self.regressors[row * self.regressor_count..][..self.regressor_count],
            dynamic_count: self.dynamic_count,
            statics: &self.statics[row * 2 * self.static_count..][..2 * self.static_count],
            novelty: self.novelties.get(row).copied().unwrap_or(0.0),
        }
    }

    pub fn list_points(&self, rows: Range<usize>) -> Vec<Point<'_>> {
        rows.map(|row| self.get(row)).collect()
    }
}

/// A series with its timeline.
#[derive(Clone, Debug)]
pub(crate) struct PreparedSeries<'a> {
    pub record: &'a Record,
    pub timeline: Timeline,
}

impl PreparedSeries<'_> {
    pub fn len(&self) -> usize {
        self.record.len()
    }
}

/// The first `row_count` rows of a series.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix<'a> {
    pub series: &'a PreparedSeries<'a>,
    pub row_count: usize,
}

/// Some rows of a series, each of which is predicted from those before it.
#[derive(Clone, Debug)]
pub(crate) struct Segment<'a> {
    pub series: &'a PreparedSeries<'a>,
    pub rows: Range<usize>,
}

impl<'a> Prefix<'a> {
    pub fn complete(series: &'a PreparedSeries<'a>) -> Self {
        Self { series, row_count: series.len() }
    }

    /// The rows that have a value in `column`, with that value.
    pub fn iter_values(self, column: usize) -> impl DoubleEndedIterator<Item = (usize, f64)> + Clone + use<'a> {
        let cells = (0..self.row_count).map(move |row| (row, self.series.record.value(row, column)));
        cells.filter(|(_, value)| !value.is_nan())
    }
}

impl Preprocessor {
    pub fn fit(series: &[SeriesView], is_dated: bool, columns: &Columns) -> Self {
        let control_count = columns.controls.len();
        let fit_control = |index: usize| {
            let values =
                series.iter().flat_map(|one| one.record.controls[index..].iter().step_by(control_count)).copied();
            let range = [f64::min, f64::max].map(|select| values.clone().reduce(select).unwrap_or(0.0));
            let sd = if range[0] < range[1] { variance(values.clone()).sqrt() } else { 0.0 };
            ControlScale { mean: mean(values), sd, range: Some(range), is_static: false }
        };
        let mut controls: Vec<ControlScale> = (0..control_count).map(fit_control).collect();
        for ControlGroup { covariate, indices } in columns.list_control_groups() {
            let is_constant = |SeriesView { record, .. }: &SeriesView| {
                (1..record.len())
                    .all(|row| record.controls_at(row)[indices.clone()] == record.controls_at(0)[indices.clone()])
            };
            let has_spread = controls[indices.clone()].iter().any(|scale| scale.sd > 0.0);
            let is_static = covariate.is_static || has_spread && series.iter().all(is_constant);
            controls[indices].iter_mut().for_each(|scale| scale.is_static = is_static);
        }
        Self { axis: TimeAxis::fit(series, is_dated), controls }
    }

    pub fn count_dynamic_controls(&self) -> usize {
        self.controls.iter().filter(|scale| !scale.is_static).count()
    }

    /// The groups of `columns` that are static, with indices among the static controls.
    pub fn list_static_groups<'a>(&self, columns: &'a Columns) -> Vec<ControlGroup<'a>> {
        let groups =
            columns.list_control_groups().into_iter().filter(|group| self.controls[group.indices.start].is_static);
        let renumber = |end: &mut usize, group: ControlGroup<'a>| {
            *end += group.indices.len();
            Some(ControlGroup { indices: *end - group.indices.len()..*end, ..group })
        };
        groups.scan(0, renumber).collect()
    }

    fn get_lag_times(&self) -> &'static [f64] {
        if self.count_dynamic_controls() <= MAX_LAGGED_CONTROLS { &LAG_TIMES } else { &[] }
    }

    pub fn count_regressors(&self) -> usize {
        self.count_dynamic_controls() * (1 + self.get_lag_times().len())
    }

    pub fn prepare<'a>(&self, series: SeriesView<'a>) -> PreparedSeries<'a> {
        PreparedSeries { record: series.record, timeline: self.build_timeline(series, None) }
    }

    pub fn prepare_all<'a>(&self, data: &'a Observations) -> Vec<PreparedSeries<'a>> {
        data.list_series().into_par_iter().map(|series| self.prepare(series)).collect()
    }

    /// The timeline of a series' rows, which follow the point `previous` if there is one. Its values are not read.
    pub fn build_timeline(&self, series: SeriesView, previous: Option<Point>) -> Timeline {
        let dynamic_count = self.count_dynamic_controls();
        let static_count = self.controls.len() - dynamic_count;
        let lag_times = self.get_lag_times();
        let mut timeline =
            Timeline { regressor_count: self.count_regressors(), dynamic_count, static_count, ..Timeline::default() };
        let mut regressors = Vec::new();
        let mut statics = Vec::new();
        for (row, &time) in series.record.times.iter().enumerate() {
            let offset = series.get_offset(row);
            let elapsed = self.axis.to_elapsed(time, offset);
            if !self.controls.is_empty() {
                let select_controls = |is_static: bool| {
                    let controls = self.controls.iter().zip(series.record.controls_at(row));
                    controls.filter(move |(scale, _)| scale.is_static == is_static)
                };
                let before = row.checked_sub(1).map(|before| timeline.get(before)).or(previous);
                regressors.extend(select_controls(false).map(|(scale, &value)| scale.standardise(value)));
                for (lag, lag_time) in lag_times.iter().enumerate() {
                    for control in 0..dynamic_count {
                        // A lag is the moving average of the held control, less its present value.
                        regressors.push(before.map_or(0.0, |before| {
                            let decay = ((before.time - elapsed) / lag_time).exp();
                            before.regressors[(1 + lag) * dynamic_count + control] * decay + before.regressors[control]
                                - regressors[control]
                        }));
                    }
                }
                statics.extend(select_controls(true).map(|(scale, &value)| scale.standardise(value)));
                statics.extend((0..static_count).map(|control| {
                    before.map_or(0.0, |before| {
                        before.statics[static_count + control] + before.statics[control] * (elapsed - before.time)
                    })
                }));
                timeline.regressors.append(&mut regressors);
                timeline.statics.append(&mut statics);
                let novelties = select_controls(false).map(|(scale, &value)| scale.measure_novelty(value));
                timeline.novelties.push(novelties.fold(0.0, f64::hypot));
            }
            timeline.times.push(elapsed);
            timeline.phases.push(self.axis.to_phase(time, offset));
        }
        timeline
    }
}
