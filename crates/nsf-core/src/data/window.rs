//! Samples stretches of series for a latent model to train on, perhaps thinned, or played faster or slower.

use nsf_nn::{Result, Stream, require};
use serde::{Deserialize, Serialize};

use crate::data::series::{Dataset, Series};
use crate::is_default;
use crate::transition::context::TimePoint;

/// How a step's windows are sampled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WindowsConfig {
    /// Windows in a step.
    pub batch: usize,
    /// The most rows in a window. A forecast reads as many from the end of its history.
    pub rows: usize,
    /// If given, the rows of each training window are uniform from this number to `rows`.
    #[serde(skip_serializing_if = "is_default")]
    pub min_rows: Option<usize>,
    /// A window takes one row in this many. In a densely sampled series, that lets it span more for the same cost.
    pub stride: usize,
    /// The fraction of windows that start at their series' first row. The others start anywhere.
    pub from_start: f64,
    /// Each window plays at a pace exp(stretch · ε), ε standard normal, by linear interpolation.
    /// It suits smooth series that are sampled densely.
    pub stretch: f64,
}

impl Default for WindowsConfig {
    fn default() -> Self {
        Self { batch: 32, rows: 32, min_rows: None, stride: 1, from_start: 0.0, stretch: 0.0 }
    }
}

/// Some rows of a series, and after them the rest of it, which is the window's future.
#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    series: &'a Series,
    first: usize,
    /// The row whose time the pace leaves unchanged.
    origin: usize,
    stride: usize,
    pace: f64,

    /// Rows in the window.
    pub len: usize,
    /// Rows in the window and its future.
    pub available: usize,
}

impl<'a> Window<'a> {
    /// A whole series.
    pub fn complete(series: &'a Series) -> Self {
        Self { series, first: 0, origin: 0, stride: 1, pace: 1.0, len: series.len(), available: series.len() }
    }

    /// The window cut to at most this many rows, and at least one.
    pub fn first_rows(&self, rows: usize) -> Self {
        let len = rows.clamp(1, self.len);
        Self { len, available: self.available + (self.len - len) * (self.stride - 1), ..*self }
    }

    /// The window without this many of its first rows. At least one row remains.
    pub fn skip_rows(&self, rows: usize) -> Self {
        let rows = rows.min(self.len - 1);
        Self { first: self.first + rows * self.stride, len: self.len - rows, available: self.available - rows, ..*self }
    }

    /// Fails unless its series has these numbers of variables and controls.
    pub fn check_shape(&self, width: usize, controls: usize) -> Result<()> {
        self.series.check_shape(width, controls)
    }

    /// The series' row. The future is not thinned.
    fn source(&self, row: usize) -> usize {
        self.first + row + row.min(self.len - 1) * (self.stride - 1)
    }

    /// A row's time and controls.
    pub fn time_point(&self, row: usize) -> TimePoint<'a> {
        self.series.time_point(self.source(row))
    }

    /// How many of the rows after `row` and before `end` come at most `reach` later.
    pub fn rows_within(&self, row: usize, end: usize, reach: f64) -> usize {
        let (start, mut low, mut high) = (self.time_point(row).time, row + 1, end);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if self.time_point(middle).time - start <= reach { (middle + 1, high) } else { (low, middle) };
        }
        low - row - 1
    }

    /// Appends a row's values.
    pub fn push_row(&self, row: usize, values: &mut Vec<f32>) {
        self.push_source_row(self.source(row), values);
    }

    /// Appends the values of the `count` consecutive rows of the series that end at a row, whatever the stride.
    /// The series' first row stands for any before it.
    pub fn push_recent_rows(&self, row: usize, count: usize, values: &mut Vec<f32>) {
        (0..count).rev().for_each(|lag| self.push_source_row(self.source(row).saturating_sub(lag), values));
    }

    fn push_source_row(&self, source: usize, values: &mut Vec<f32>) {
        if self.pace == 1.0 {
            return values.extend(self.series.row(source));
        }
        let times = self.series.times();
        let time = (times[self.origin] + self.pace * (times[source] - times[self.origin])).max(times[0]);
        let after = times.partition_point(|&known| known <= time).min(times.len() - 1);
        let fraction = ((time - times[after - 1]) / (times[after] - times[after - 1])) as f32;
        values
            .extend(self.series.row(after - 1).iter().zip(self.series.row(after)).map(|(a, b)| a + fraction * (b - a)));
    }
}

impl WindowsConfig {
    /// Says which setting is out of range, if any is.
    pub fn check(&self) -> Result<()> {
        require!(self.batch > 0 && self.rows > 1, "a step needs at least one window, of at least two rows");
        require!(
            self.min_rows.is_none_or(|rows| (2..=self.rows).contains(&rows)),
            "min_rows must be from 2 to rows, which is {}",
            self.rows
        );
        require!(self.stride > 0, "stride must be at least 1");
        require!((0.0..=1.0).contains(&self.stretch), "stretch is {}, but must be from 0 to 1", self.stretch);
        Ok(())
    }

    /// The window that ends a history, which must not be empty.
    pub fn last<'a>(&self, series: &'a Series) -> Window<'a> {
        let (stride, len) = (self.stride, self.rows.min(series.len().div_ceil(self.stride)));
        let first = series.len() - 1 - (len - 1) * stride;
        Window { series, first, origin: first, stride, pace: 1.0, len, available: len }
    }

    /// One step's windows, each of at least two rows.
    pub fn sample<'a>(&self, data: &'a Dataset, rng: &mut Stream) -> Vec<Window<'a>> {
        let mut sample = || {
            let series = data.sample_row(rng).0;
            let max_len = self.min_rows.map_or(self.rows, |min| min + rng.below(self.rows - min + 1));
            let first = if rng.chance(self.from_start) {
                0
            } else {
                rng.below(Self { rows: max_len, ..*self }.last(series).first.min(series.len() - 2) + 1)
            };
            let times = &series.times()[first..];
            let left = times[times.len() - 1] - times[0];
            let pace = if self.stretch > 0.0 {
                (self.stretch * rng.normal()).exp().min(left / (times[1] - times[0]))
            } else {
                1.0
            };
            let rows = times.partition_point(|time| pace * (time - times[0]) <= left).max(2);
            // A series too short for two rows at this stride is not thinned.
            let stride = if rows > self.stride { self.stride } else { 1 };
            let len = max_len.min(rows.div_ceil(stride));
            Window { series, first, origin: first, stride, pace, len, available: rows - (len - 1) * (stride - 1) }
        };
        (0..self.batch).map(|_| sample()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_ramp() -> Dataset {
        Dataset::new(vec![
            Series::new((0..100).map(f64::from).collect(), (0..100u8).map(f32::from).collect(), 1).unwrap(),
        ])
        .unwrap()
    }

    #[test]
    fn skipping_rows_keeps_the_remaining_ones_at_any_pace() {
        let data = build_ramp();
        let config = WindowsConfig { rows: 6, stride: 3, stretch: 0.1, ..WindowsConfig::default() };
        for window in config.sample(&data, &mut Stream::new(0)) {
            let mut values = Vec::new();
            window.push_row(3, &mut values);
            window.skip_rows(2).push_row(1, &mut values);
            assert_eq!(values[0], values[1]);
        }
    }

    #[test]
    fn min_rows_gives_every_length_up_to_rows() {
        let data = build_ramp();
        let config = WindowsConfig { batch: 100, rows: 6, min_rows: Some(3), ..WindowsConfig::default() };
        let lengths: std::collections::BTreeSet<_> =
            config.sample(&data, &mut Stream::new(0)).iter().map(|window| window.len).collect();
        assert_eq!(Vec::from_iter(lengths), [3, 4, 5, 6]);
    }
}
