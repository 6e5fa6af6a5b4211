//! One variable of a bridge: its filter's pass over a window of rows, and the way from innovations back to values.
//!
//! A rounded or censored value is replaced by a sample from its interval. A running total's sampled increases are
//! scaled so that they add up to each observed increase.

use std::borrow::Cow;

use nsf_base::Stream;
use nsf_base::normal::{Moments, Truncated};

use super::operator::InnovationMap;
use crate::model::linear::filter::Correction;
use crate::model::linear::marginal::Decoder;
use crate::model::linear::state::{Detail, LatentPrediction, VariableState};
use crate::preprocess::PreparedSeries;
use crate::preprocess::observation::{LatentInterval, Previous};
use crate::preprocess::outliers::Classification;

pub(super) struct BridgeVariable<'a> {
    pub column: usize,
    series: &'a PreparedSeries<'a>,
    /// Its value in each row, or NaN for one that is missing or an outlier.
    pub values: Vec<f64>,
    /// The state after the rows before the window, and the last of them that has a value.
    pub state: VariableState<'a>,
    last_row: Option<usize>,
    decoder: Decoder,
}

/// One row of a window, as the filter that reads the observations saw it.
pub(super) struct FilteredRow {
    /// The prediction of z from the earlier rows.
    mean: f64,
    /// ν, in units of its usual standard deviation. There is none where the variable is not observed.
    pub innovation: Option<f64>,
    dt: f64,
}

pub(super) struct FilteredWindow {
    pub map: InnovationMap,
    pub rows: Vec<FilteredRow>,
    /// √V at each row relative to its mean, from the innovations on both sides.
    pub volatilities: Vec<f64>,
}

impl<'a> BridgeVariable<'a> {
    /// `tracked` is the variable's state after all rows of `series`.
    pub fn new(tracked: &'a VariableState<'a>, series: &'a PreparedSeries<'a>, column: usize) -> Self {
        let fit = &*tracked.fit;
        let mut gate = fit.gate;
        let mut previous = None;
        let accept_value = |row: usize| {
            let value = series.record.value(row, column);
            if value.is_nan()
                || gate.classify(value) == Classification::Outlier
                || !fit.observation.is_possible(value, previous)
            {
                return f64::NAN;
            }
            previous = Some(value);
            value
        };
        let values = (0..series.len()).map(accept_value).collect();
        let start_time = series.timeline.times[0];
        let mut state =
            VariableState::new(Cow::Borrowed(fit), Detail::StrongSeasons, tracked.knowledge, start_time, series.len());
        state.offset = tracked.offset;
        let typical = LatentPrediction { mean: fit.latent.mean, filter_sd: fit.scale, sd: fit.scale };
        Self { column, series, values, state, last_row: None, decoder: Decoder::new(tracked, || typical) }
    }

    fn get_previous(&self, last_row: Option<usize>, row: usize) -> Option<Previous> {
        let times = &self.series.timeline.times;
        last_row.map(|last| Previous { value: self.values[last], dt: times[row] - times[last] })
    }

    /// Reads a row before the window.
    pub fn read_row(&mut self, row: usize) {
        if self.values[row].is_nan() {
            return;
        }
        let previous = self.get_previous(self.last_row, row);
        if let Some(interval) = self.state.fit.observation.to_interval(self.values[row], previous) {
            self.state.observe(self.series.timeline.get(row), interval);
            self.state.synchronize_members();
        }
        self.last_row = Some(row);
    }

    /// Filters the `window` under one sample of the hyperparameters. Blocks with the same `rng` and evenly spaced
    /// `stratum` in [0, 1) cover each observed interval evenly.
    pub fn filter_window(&self, window: &[usize], block: usize, stratum: f64, rng: &mut Stream) -> FilteredWindow {
        let fit = &*self.state.fit;
        let member = &self.state.members[block % self.state.members.len()];
        let mut observer = member.filter.clone();
        let mut map = InnovationMap::new(observer.clone());
        let mut design = self.state.design.clone();
        let mut time = self.state.time;
        let mut last_row = self.last_row;
        let mut rows = Vec::with_capacity(window.len());
        for &row in window {
            let point = self.series.timeline.get(row);
            let dt = point.time - std::mem::replace(&mut time, point.time);
            fit.fill_design(point, &mut design);
            let value = Some(self.values[row]).filter(|value| !value.is_nan());
            let previous = value.and(self.get_previous(last_row, row));
            last_row = value.map(|_| row).or(last_row);
            let noise_factor = fit.get_noise_factor(previous.map_or(dt, |previous| previous.dt));
            let Moments { mean, variance } = observer.predict(dt, &design, noise_factor);
            let mean = self.state.get_location(point, &design) + fit.scale * mean;
            let correction = value.and_then(|value| fit.observation.to_interval(value, previous)).map(|interval| {
                let LatentInterval { lower, upper, .. } = interval.standardise(mean, fit.scale * variance.sqrt());
                let uniform = (rng.uniform(0.0, 1.0) + stratum).fract().max(1e-9);
                let point = Truncated::new(lower, upper).transform_uniform(uniform);
                observer.update(LatentInterval { lower: point, upper: point, point }, variance)
            });
            map.push_row(&observer, correction.unwrap_or_default(), &design, noise_factor);
            let innovation =
                correction.map(|Correction { step, precision, .. }| step / (precision * fit.volatility.mean).sqrt());
            rows.push(FilteredRow { mean, innovation, dt });
        }
        FilteredWindow { map, volatilities: self.smooth_volatility(&rows, member.volatility), rows }
    }

    fn smooth_volatility(&self, rows: &[FilteredRow], initial: f64) -> Vec<f64> {
        let volatility = self.state.fit.volatility;
        let advance = |variance: &mut f64, row: &FilteredRow| {
            let step = volatility.over(row.dt);
            let before = step.predict(*variance);
            *variance = row.innovation.map_or(before, |nu| step.update(before, volatility.mean * nu * nu));
            Some(before)
        };
        let backward: Vec<f64> = rows.iter().rev().scan(volatility.mean, advance).collect();
        let pairs = rows.iter().scan(initial, advance).zip(backward.into_iter().rev());
        pairs.map(|(forward, backward)| (forward.midpoint(backward) / volatility.mean).sqrt()).collect()
    }

    /// One path's values at these `positions` in the `window`. `get_deviation` gives its v at a position.
    pub fn decode_path(
        &self,
        window: &[usize],
        filtered: &FilteredWindow,
        positions: &[usize],
        get_deviation: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let fit = &*self.state.fit;
        let scale = fit.scale * fit.volatility.mean.sqrt();
        let decode =
            |position: usize| self.decoder.decode(filtered.rows[position].mean + scale * get_deviation(position));
        let totals = fit.observation.support.is_cumulative.then(|| self.integrate_rates(window, decode));
        let get_value = |&position: &usize| match self.values[window[position]] {
            value if value.is_nan() => {
                fit.observation.round(totals.as_ref().map_or_else(|| decode(position), |totals| totals[position]))
            }
            observed => observed,
        };
        positions.iter().map(get_value).collect()
    }

    /// A running total at each row of the `window`, from its rate since the row before.
    fn integrate_rates(&self, window: &[usize], get_rate: impl Fn(usize) -> f64) -> Vec<f64> {
        let times = &self.series.timeline.times;
        let mut time = times[self.last_row.unwrap_or(window[0])];
        let mut start = self.last_row.map(|row| self.values[row]);
        let mut totals: Vec<f64> = Vec::with_capacity(window.len());
        for run in window.split_inclusive(|&row| !self.values[row].is_nan()) {
            let first = totals.len();
            let mut sum = 0.0;
            for &row in run {
                // With no sampled increase at all, an observed one is spread evenly.
                sum += get_rate(totals.len()).max(1e-100) * (times[row] - std::mem::replace(&mut time, times[row]));
                totals.push(sum);
            }
            let end = Some(self.values[run[run.len() - 1]]).filter(|value| !value.is_nan());
            for total in &mut totals[first..] {
                *total = match (start, end) {
                    (Some(start), Some(end)) => (start + (end - start) * (*total / sum)).min(end),
                    (None, Some(end)) => end - (sum - *total),
                    (start, None) => start.unwrap_or(f64::NAN) + *total,
                };
            }
            start = end;
        }
        totals
    }
}
