//! The coordinates in which a direct or latent flow sees the data. In them, a flow of zero weights is a random walk.
//!
//! ```text
//! x = (g(value) − seasons(t) − centre)/scale,      time = (t − origin)/reach,      Var Δx = Δ/(Δ + τ)
//! ```
//!
//! g and the calendar's or the user's seasons are those of the linear base's shared fit. Everything is applied in `f64`, so neither the units
//! nor the offsets of the data matter.

use anyhow::{Result, ensure};
use nsf_base::statistics::{mean, select_quantile};
use nsf_core::{Series, Stream};
use serde::{Deserialize, Serialize};

use crate::data::univariate::{SquaredChange, TimedValue, Univariate};
use crate::model::linear::{LinearBase, LinearFit, LinearSettings};
use crate::preprocess::observation::{ObservationModel, Transform};
use crate::preprocess::outliers::{Classification, OutlierGate};
use crate::preprocess::seasons::Seasons;
use crate::preprocess::support::Support;
use crate::preprocess::{Point, Prefix, PreparedSeries};

/// With this many series, the reach may cover most of each.
const MANY_SERIES: usize = 20;

/// A variable that changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variable {
    pub column: usize,
    /// Of the value itself, also for a running total.
    pub observation: ObservationModel,
    /// Whether its paths are replaced by their running maxima.
    pub is_cumulative: bool,
    pub gate: OutlierGate,
    pub seasons: Seasons,
    pub season_coefficients: Vec<f64>,
    pub centre: f64,
    pub scale: f64,
    /// The least and the greatest x in training.
    pub range: [f64; 2],
}

impl Variable {
    fn new(column: usize, fit: &LinearFit, settings: &LinearSettings) -> Self {
        let support = fit.observation.support;
        let mut variable = Self {
            column,
            observation: fit.observation,
            is_cumulative: support.is_cumulative,
            gate: fit.gate,
            seasons: fit.seasons.clone(),
            season_coefficients: fit.get_season_coefficients(),
            centre: 0.0,
            scale: 1.0,
            range: [0.0; 2],
        };
        if support.is_cumulative {
            variable.observation =
                ObservationModel::new(Support { is_cumulative: false, ..support }, Transform::Identity);
            variable.seasons = Seasons::default();
            variable.season_coefficients.clear();
        }
        // Any other period may be a cycle of the dynamics, which the flow itself should learn.
        for (harmonic, pair) in variable.seasons.harmonics.iter().zip(variable.season_coefficients.chunks_mut(2)) {
            if !settings.is_external(variable.seasons.periods[harmonic.period]) {
                pair.fill(0.0);
            }
        }
        variable
    }

    /// What x is measured from at this phase, in units of z.
    pub fn compute_baseline(&self, phase: f64) -> f64 {
        self.centre + self.seasons.evaluate(phase, &self.season_coefficients)
    }

    pub fn encode(&self, value: f64, phase: f64) -> f64 {
        (self.observation.to_point(value).z - self.compute_baseline(phase)) / self.scale
    }

    #[inline]
    pub fn decode(&self, x: f64, baseline: f64) -> f64 {
        self.observation.round(self.observation.invert_transform(x * self.scale + baseline))
    }

    /// ln dx/dvalue
    pub fn compute_log_slope(&self, value: f64) -> f64 {
        self.observation.to_point(value).log_slope - self.scale.ln()
    }

    /// Its training range, widened on both sides by this fraction of it.
    pub fn widen_range(&self, margin: f64) -> [f64; 2] {
        let [min, max] = self.range;
        let margin = (margin * (max - min)).max(1e-3);
        [min - margin, max + margin]
    }
}

/// Its times are in the unit of the timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub variables: Vec<Variable>,
    pub control_count: usize,
    pub origin: f64,
    /// The longest time step of one transition.
    pub reach: f64,
    pub median_step: f64,
    /// The time step that a tenth of them are below. Few rows show what happens in less.
    pub short_step: f64,
    /// τ, in units of the reach.
    pub time_scale: f64,
}

/// A series in a frame's coordinates.
pub(crate) struct MarkovSeries<'a> {
    pub series: &'a PreparedSeries<'a>,
    /// x, `[rows, variables]`. It is NaN for a value that is missing, an outlier, or outside the support.
    states: Vec<f64>,
    width: usize,
    /// The first row with a value outside the support, or the number of rows.
    pub first_unsupported_row: usize,
}

impl MarkovSeries<'_> {
    pub fn get_row(&self, row: usize) -> &[f64] {
        &self.states[row * self.width..][..self.width]
    }

    pub fn is_complete(&self, row: usize) -> bool {
        !self.get_row(row).iter().any(|x| x.is_nan())
    }

    /// The last row up to `row` that has the variable `index`.
    pub fn find_last_row(&self, row: usize, index: usize) -> Option<usize> {
        (0..=row).rfind(|&row| !self.get_row(row)[index].is_nan())
    }
}

/// Some rows as a flow reads them.
pub(crate) struct Excerpt {
    pub series: Series,
    /// What was subtracted from x.
    pub offsets: Vec<f64>,
}

/// Changes at all lags, with the largest clipped so that a mistyped cell does not set the scale.
fn list_clipped_changes(values: &Univariate, reach: f64) -> Vec<SquaredChange> {
    let changes = values.list_squared_changes(reach);
    let cap = 25.0 * select_quantile(changes.iter().map(|change| change.square).collect(), 0.95);
    let cap = if cap > 0.0 { cap } else { f64::MAX };
    changes.into_iter().map(|change| SquaredChange { square: change.square.min(cap), ..change }).collect()
}

/// The median length of a span with constant controls, weighted by its rows.
fn measure_steady_span(training: &[Prefix]) -> f64 {
    let mut spans = Vec::new();
    for &Prefix { series: PreparedSeries { record, timeline }, row_count } in training {
        let mut first = 0;
        for row in
            (1..row_count).filter(|&row| row + 1 == row_count || record.controls_at(row) != record.controls_at(row - 1))
        {
            spans.resize(spans.len() + row - first, timeline.times[row] - timeline.times[first]);
            first = row;
        }
    }
    select_quantile(spans, 0.5)
}

/// The time steps of some series.
pub(crate) fn list_time_steps(series: &[Prefix]) -> Vec<f64> {
    let steps = series.iter().flat_map(|prefix| prefix.series.timeline.times[..prefix.row_count].windows(2));
    steps.map(|pair| pair[1] - pair[0]).collect()
}

impl Frame {
    /// The reach is `max_steps` median steps, as far as the series and their steady controls give examples of it.
    pub fn fit(base: &LinearBase, training: &[Prefix], max_steps: f64) -> Result<Self> {
        let steps = list_time_steps(training);
        let [short_step, median_step, long_step] =
            [0.1, 0.5, 0.99].map(|fraction| select_quantile(steps.clone(), fraction));
        let span_fraction = if training.len() >= MANY_SERIES { 0.75 } else { 0.25 };
        let reach = (max_steps * median_step).min(span_fraction * measure_steady_span(training)).max(long_step);
        let variables = base
            .shared
            .iter()
            .enumerate()
            .filter_map(|(column, fit)| Some(Variable::new(column, fit.as_ref()?, &base.settings)));
        let control_count = base.settings.control_count;
        let mut frame = Self {
            variables: variables.collect(),
            control_count,
            origin: 0.0,
            reach,
            median_step,
            short_step,
            time_scale: 1.0,
        };
        ensure!(!frame.variables.is_empty(), "no variable changes in the training rows");

        let encoded: Vec<MarkovSeries> = training.iter().map(|prefix| frame.encode(prefix.series, None)).collect();
        let mut changes = Vec::new();
        for (index, variable) in frame.variables.iter_mut().enumerate() {
            let mut values = Univariate::default();
            for (one, prefix) in encoded.iter().zip(training) {
                let get_point =
                    |row: usize| TimedValue { time: one.series.timeline.times[row], value: one.get_row(row)[index] };
                values.push_series((0..prefix.row_count).map(get_point));
            }
            ensure!(values.has_pair(), "a variable has no two usable values in any series");
            variable.centre = select_quantile(values.points.iter().map(|point| point.value).collect(), 0.5);
            variable.range = values.find_range();
            changes.push(list_clipped_changes(&values, reach));
        }

        let get_gate = |change: &SquaredChange, tau: f64| change.dt / (change.dt + tau * reach);
        let fit_variance = |changes: &[SquaredChange], tau: f64| {
            mean(changes.iter().map(|change| change.square / get_gate(change, tau)))
        };
        let compute_deviance = |tau: f64| -> f64 {
            let log_gate = |changes: &[SquaredChange]| mean(changes.iter().map(|change| get_gate(change, tau).ln()));
            changes.iter().map(|changes| fit_variance(changes, tau).ln() + log_gate(changes)).sum()
        };
        let scored = (-10..=4).map(|power| 2f64.powi(power)).map(|tau| (tau, compute_deviance(tau)));
        frame.time_scale = scored.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1.0, |(tau, _)| tau);
        for (variable, changes) in frame.variables.iter_mut().zip(&changes) {
            let [min, max] = variable.range;
            variable.scale = fit_variance(changes, frame.time_scale).sqrt().max(1e-6 * (max - min)).max(1e-150);
            variable.range = variable.range.map(|end| (end - variable.centre) / variable.scale);
        }
        Ok(frame)
    }

    pub fn convert_time(&self, time: f64) -> f64 {
        (time - self.origin) / self.reach
    }

    pub fn list_controls(&self, point: Point) -> Vec<f32> {
        point.iter_controls(self.control_count).map(|control| control as f32).collect()
    }

    /// With a `jitter`, each rounded value is spread over its interval, so that a flow learns a bounded density.
    pub fn encode<'a>(&self, series: &'a PreparedSeries<'a>, mut jitter: Option<&mut Stream>) -> MarkovSeries<'a> {
        let width = self.variables.len();
        let mut states = vec![f64::NAN; series.len() * width];
        let mut first_unsupported_row = series.len();
        for (index, variable) in self.variables.iter().enumerate() {
            let mut gate = variable.gate;
            let resolution = variable.observation.support.get_resolution();
            for (row, value) in Prefix::complete(series).iter_values(variable.column) {
                if gate.classify(value) == Classification::Outlier {
                    continue;
                }
                if !variable.observation.is_possible(value, None) {
                    first_unsupported_row = first_unsupported_row.min(row);
                    continue;
                }
                let noise = jitter.as_mut().map_or(0.0, |rng| resolution * rng.uniform(-0.5, 0.5));
                states[row * width + index] = variable.encode(value + noise, series.timeline.get(row).phase);
            }
        }
        MarkovSeries { series, states, width, first_unsupported_row }
    }

    /// A translation-invariant flow reads x from its first value on, which keeps the digits of `f32` for the changes.
    pub fn extract_rows(&self, encoded: &MarkovSeries, rows: &[usize], is_invariant: bool) -> Result<Excerpt> {
        let timeline = &encoded.series.timeline;
        let find_offset = |index: usize| {
            let mut values = rows.iter().map(|&row| encoded.get_row(row)[index]);
            if is_invariant { values.find(|x| !x.is_nan()).unwrap_or(0.0) } else { 0.0 }
        };
        let offsets: Vec<f64> = (0..encoded.width).map(find_offset).collect();
        let cells = rows.iter().flat_map(|&row| encoded.get_row(row).iter().zip(&offsets));
        let values: Vec<f32> = cells.map(|(x, offset)| (x - offset) as f32).collect();
        ensure!(
            !values.iter().any(|x| x.abs() > 1e12),
            "the series {} has values on a scale far from that of the training data; check its units",
            encoded.series.record.name
        );
        let controls = rows.iter().flat_map(|&row| self.list_controls(timeline.get(row))).collect();
        let times = rows.iter().map(|&row| self.convert_time(timeline.times[row])).collect();
        Ok(Excerpt {
            series: Series::new(times, values, encoded.width)?.with_controls(controls, self.control_count)?,
            offsets,
        })
    }
}
