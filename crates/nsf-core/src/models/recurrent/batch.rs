//! The inputs of a [`RecurrentNsf`](super::RecurrentNsf): windows of history, queries on them, and the cells to predict.
//!
//! Every feature is clamped, so the networks never read a value far from those of their training.

use std::ops::Range;

use nsf_nn::{Result, Stream, Tensor};

use super::RecurrentConfig;
use super::calendar::Calendar;
use super::lags::{AVERAGE_COUNT, KERNEL_COUNT, Lags, Phase, PhasedValue, SeasonalSummary};
use crate::data::rows::from_rows;
use crate::data::series::Series;
use crate::transition::context::TimePoint;

/// The bound on a standardised feature.
const MAX_FEATURE: f32 = 6.0;
/// Rows before a window that its seasonal averages read.
const SEASONAL_WARMUP_ROWS: usize = 512;
/// Keeps the logarithm of a standard deviation finite.
const MIN_SD: f32 = 0.02;
/// The fraction of training windows in which the calendar ends early.
const CALENDAR_DROPOUT: f64 = 0.4;

/// A distribution that the model corrects: it predicts (value − location) / scale.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    /// In the units of the series' values.
    pub location: f32,
    /// Likewise. It must be positive.
    pub scale: f32,
}

impl Anchor {
    /// The anchor of a model that stands alone, on standardised data.
    pub const STANDARD: Self = Self { location: 0.0, scale: 1.0 };
}

pub(super) struct Origin {
    pub window: usize,
    pub step: usize,
}

/// Push a window, then a query on one of its rows, then that query's cells; and so on.
pub struct RecurrentBatch<'a> {
    config: &'a RecurrentConfig,
    channels: usize,
    calendar: Calendar,
    /// The last window reads the calendar as empty after this time.
    calendar_end: f64,
    /// Each window's `[rows, row features]`.
    windows: Vec<Vec<f32>>,
    /// The last window's times, and its `[rows, channels]` lags.
    times: Vec<f64>,
    lags: Vec<Lags>,
    /// For each seasonal period and channel, the values that the last window has read.
    phased_values: Vec<Vec<PhasedValue>>,
    query_time: f64,
    pub(super) origins: Vec<Origin>,
    pub(super) query_features: Vec<f32>,
    /// For each cell, `query · channels + channel`.
    pub(super) code_indices: Vec<u32>,
    pub(super) cell_features: Vec<f32>,
}

fn clamp_feature(value: f32) -> f32 {
    value.clamp(-MAX_FEATURE, MAX_FEATURE)
}

impl RecurrentConfig {
    fn list_seasonal_periods(&self) -> &[f64] {
        if self.extended_lags { &self.known.periods } else { &[] }
    }

    /// The earlier values and averages that a cell's median may be a weighted sum of.
    pub(super) fn count_lags(&self) -> usize {
        AVERAGE_COUNT + 2 * usize::from(self.calendar.is_some()) + KERNEL_COUNT * self.list_seasonal_periods().len()
    }

    /// The lags relative to the anchor, then the other features.
    pub(super) fn count_cell_features(&self) -> usize {
        self.count_lags()
            + 7
            + 3 * usize::from(self.calendar.is_some())
            + 2 * (usize::from(self.extended_lags) + self.list_seasonal_periods().len())
    }

    fn count_time_features(&self) -> usize {
        usize::from(self.known.time) + 2 * self.known.periods.len() + self.known.controls
    }

    pub(super) fn count_row_features(&self, channels: usize) -> usize {
        (2 + usize::from(self.residuals) + usize::from(self.extended_lags)) * channels + 1 + self.count_time_features()
    }

    pub(super) fn count_query_features(&self) -> usize {
        2 + self.count_time_features()
    }

    /// A logarithmic measure of a time step, which is constant beyond the horizon.
    fn encode_time_step(&self, dt: f64) -> f32 {
        (0.5 * (dt.min(self.horizon) / self.time_scale + 0.1).ln()) as f32
    }

    fn push_time_features(&self, features: &mut Vec<f32>, point: TimePoint) {
        features.extend(self.known.time.then(|| clamp_feature((point.time / self.horizon) as f32)));
        for period in &self.known.periods {
            let Phase { sin, cos } = Phase::new(point.time, *period);
            features.extend([sin, cos]);
        }
        features.extend(point.controls.iter().copied().map(clamp_feature));
    }
}

impl<'a> RecurrentBatch<'a> {
    /// Rows before a window that its moving averages read.
    pub const WARMUP_ROWS: usize = 128;

    pub(super) fn new(config: &'a RecurrentConfig, channels: usize, calendar: Calendar) -> Self {
        Self {
            config,
            channels,
            calendar,
            calendar_end: f64::INFINITY,
            windows: Vec::new(),
            times: Vec::new(),
            lags: Vec::new(),
            phased_values: vec![Vec::new(); config.list_seasonal_periods().len() * channels],
            query_time: 0.0,
            origins: Vec::new(),
            query_features: Vec::new(),
            code_indices: Vec::new(),
            cell_features: Vec::new(),
        }
    }

    /// The number of cells pushed so far.
    pub fn cell_count(&self) -> usize {
        self.code_indices.len()
    }

    /// Starts a window on `rows` of `series`. If the model has the setting `residuals`, `residuals` holds the anchor's
    /// standardised one-step error for each of the series' cells. Otherwise it is empty.
    pub fn push_window(&mut self, series: &Series, residuals: &[f32], rows: Range<usize>) -> Result<()> {
        series.check_shape(self.channels, self.config.known.controls)?;
        let expected = if self.config.residuals { series.values().len() } else { 0 };
        nsf_nn::require!(residuals.len() == expected, "found {} residuals, but expected {expected}", residuals.len());
        let mut features = Vec::with_capacity(rows.len() * self.config.count_row_features(self.channels));
        let mut lags = vec![Lags::default(); self.channels];
        self.times = series.times()[rows.clone()].to_vec();
        self.lags.clear();
        self.calendar_end = f64::INFINITY;
        self.phased_values.iter_mut().for_each(Vec::clear);
        let periods = self.config.list_seasonal_periods();
        let warmup_rows = if periods.is_empty() { Self::WARMUP_ROWS } else { SEASONAL_WARMUP_ROWS };
        for row in rows.start.saturating_sub(warmup_rows)..rows.end {
            let point = series.time_point(row);
            let values = series.row(row);
            for (channel, (lags, &value)) in lags.iter_mut().zip(values).enumerate().filter(|(_, (_, v))| !v.is_nan()) {
                lags.observe(point.time, value);
                lags.residual = residuals.get(row * self.channels + channel).map_or(0.0, |&e| clamp_feature(e));
                for (&period, phased) in periods.iter().zip(self.phased_values.chunks_mut(self.channels)) {
                    phased[channel]
                        .push(PhasedValue { phase: Phase::new(point.time, period), value: clamp_feature(value) });
                }
            }
            if row >= rows.start {
                let mask = values.iter().map(|value| f32::from(!value.is_nan()));
                features.extend(lags.iter().map(|lags| clamp_feature(lags.averages[0])));
                features.extend(mask.clone());
                if self.config.extended_lags {
                    let get_deviation = |lags: &Lags| clamp_feature(2.0 * (lags.averages[0] - lags.averages[2]));
                    features.extend(lags.iter().zip(mask.clone()).map(|(lags, mask)| mask * get_deviation(lags)));
                }
                if self.config.residuals {
                    features.extend(lags.iter().zip(mask).map(|(lags, mask)| mask * lags.residual));
                }
                features.push(self.config.encode_time_step(point.time - series.times()[row.saturating_sub(1)]));
                self.config.push_time_features(&mut features, point);
                self.lags.extend(&lags);
            }
        }
        self.windows.push(features);
        Ok(())
    }

    /// In training, sometimes ends the calendar before or within the current window, as it ends for a forecast
    /// beyond the training times.
    pub fn apply_calendar_dropout(&mut self, rng: &mut Stream) {
        if self.config.calendar.is_some() && rng.chance(CALENDAR_DROPOUT) {
            let index = rng.below(2 * self.times.len()).checked_sub(self.times.len());
            self.calendar_end = index.map_or(f64::NEG_INFINITY, |index| self.times[index]);
        }
    }

    /// Asks about the time `target`, given the current window up to its row `step`, which is counted from its start.
    ///
    /// # Panics
    /// If no window was pushed, or it has no such row.
    pub fn push_query(&mut self, step: usize, target: TimePoint) {
        let dt = target.time - self.times[step];
        self.query_time = target.time;
        self.origins.push(Origin { window: self.windows.len() - 1, step });
        self.query_features.extend([self.config.encode_time_step(dt), (dt / self.config.horizon).min(1.0) as f32]);
        self.config.push_time_features(&mut self.query_features, target);
    }

    /// Asks for one channel at the current query's time.
    ///
    /// # Panics
    /// If no query was pushed on the current window.
    pub fn push_cell(&mut self, channel: usize, anchor: Anchor) {
        self.push_training_cell(channel, anchor, None);
    }

    /// As [`Self::push_cell`]. If the cell's `value` is among the training data, the calendar is read without it.
    pub fn push_training_cell(&mut self, channel: usize, Anchor { location, scale }: Anchor, value: Option<f32>) {
        let step = self.origins.last().expect("a cell follows a query").step;
        let lags = self.lags[step * self.channels + channel];
        let is_observed = f32::from(lags.count > 0.0);
        self.code_indices.push(((self.origins.len() - 1) * self.channels + channel) as u32);
        let standardise = |average: f32| is_observed * clamp_feature((average - location) / scale);
        let encode_sd = |sd: f32| clamp_feature(0.5 * (sd / scale + MIN_SD).ln() + 0.5);
        self.cell_features.extend(lags.averages.map(standardise));
        let mut seasonal_features = Vec::new();
        for (&period, phased) in
            self.config.list_seasonal_periods().iter().zip(self.phased_values.chunks(self.channels))
        {
            // Only the values up to the query's own row count.
            let values = &phased[channel][..lags.count as usize];
            let prior_mean = clamp_feature(lags.averages[AVERAGE_COUNT - 1]);
            let summary = SeasonalSummary::new(values, Phase::new(self.query_time, period), prior_mean);
            self.cell_features.extend(summary.means.map(standardise));
            seasonal_features.extend([encode_sd(summary.sd), summary.weight.ln_1p()]);
        }
        if self.config.calendar.is_some() {
            let read_calendar = |time: f64, excluded| {
                self.calendar.get_moments(
                    if time <= self.calendar_end { time } else { f64::INFINITY },
                    channel,
                    excluded,
                )
            };
            let now = read_calendar(self.query_time, value);
            let before = read_calendar(lags.time, value.map(|_| lags.averages[0]));
            let lags =
                [now.weight * clamp_feature((now.mean - location) / scale), before.weight * standardise(before.mean)];
            self.cell_features.extend(lags);
            self.cell_features.extend([now.weight * encode_sd(now.sd), now.weight, before.weight]);
        }
        if self.config.extended_lags {
            self.cell_features.extend([encode_sd(lags.volatility), 2.0 * lags.repeat_fraction]);
            self.cell_features.extend(seasonal_features);
        }
        self.cell_features.extend([
            is_observed,
            is_observed * self.config.encode_time_step(self.query_time - lags.time),
            self.config.encode_time_step(self.query_time - self.times[step]),
            lags.count.min(Self::WARMUP_ROWS as f32).ln_1p() * 0.5,
            lags.residual,
            clamp_feature(location),
            clamp_feature(scale.ln()),
        ]);
    }

    /// `[windows, rows, row features]`, the shorter windows padded at their ends.
    pub(super) fn stack_windows(&self) -> Result<Tensor> {
        let size = self.windows.iter().map(Vec::len).max().unwrap_or(0);
        let mut stacked = Vec::with_capacity(self.windows.len() * size);
        for (index, window) in self.windows.iter().enumerate() {
            stacked.extend(window);
            stacked.resize((index + 1) * size, 0.0);
        }
        let width = self.config.count_row_features(self.channels);
        Ok(from_rows(stacked, width)?.reshape((self.windows.len(), size / width, width))?)
    }
}
