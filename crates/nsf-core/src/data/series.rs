//! Observations at increasing times, and collections of them.

use std::ops::Range;

use nsf_nn::{Result, Stream, require};

use crate::transition::context::{TimePoint, count_transitions};

/// One time series. Its times may be irregular, and a NaN is a missing value.
#[derive(Clone, Debug)]
pub struct Series {
    times: Vec<f64>,
    values: Vec<f32>,
    width: usize,
    controls: Vec<f32>,
    control_width: usize,
}

impl Series {
    /// `values` has one row of `width` numbers for each time, end to end.
    pub fn new(times: Vec<f64>, values: Vec<f32>, width: usize) -> Result<Self> {
        require!(
            width > 0 && values.len() == times.len() * width,
            "found {} values, but {} times of {width} variables need {}",
            values.len(),
            times.len(),
            times.len() * width
        );
        check_times(None, &times)?;
        if let Some(index) = values.iter().position(|value| value.is_infinite()) {
            require!(
                false,
                "the value in row {}, column {} is infinite; use NaN for a missing value",
                index / width,
                index % width
            );
        }
        Ok(Self { times, values, width, controls: Vec::new(), control_width: 0 })
    }

    /// Adds known inputs: one row of `width` numbers for each time.
    pub fn with_controls(self, controls: Vec<f32>, width: usize) -> Result<Self> {
        require!(
            controls.len() == self.len() * width,
            "found {} controls, but need {width} for each of {} times",
            controls.len(),
            self.len()
        );
        require!(
            controls.iter().all(|control| control.is_finite()),
            "controls must be finite, and none may be missing"
        );
        Ok(Self { controls, control_width: width, ..self })
    }

    /// How many times it has.
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// Whether it has no times.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// How many variables it has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The times.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    /// All rows, end to end.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The values at one time.
    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    /// A row's time and controls.
    pub fn time_point(&self, index: usize) -> TimePoint<'_> {
        TimePoint {
            time: self.times[index],
            controls: &self.controls[index * self.control_width..][..self.control_width],
        }
    }

    /// A copy of some of the rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let of = |all: &[f32], width: usize| all[rows.start * width..rows.end * width].to_vec();
        Self {
            times: self.times[rows.clone()].to_vec(),
            values: of(&self.values, self.width),
            controls: of(&self.controls, self.control_width),
            ..*self
        }
    }

    /// A copy of the rows at these increasing positions.
    pub fn rows(&self, rows: &[usize]) -> Self {
        let of =
            |all: &[f32], width: usize| rows.iter().flat_map(|row| &all[row * width..][..width]).copied().collect();
        let times = rows.iter().map(|&row| self.times[row]).collect();
        Self { times, values: of(&self.values, self.width), controls: of(&self.controls, self.control_width), ..*self }
    }

    /// The series with empty rows put into each time step longer than `horizon`, and where each of its own rows went.
    pub fn limit_time_steps(&self, horizon: f64) -> Result<(Self, Vec<usize>)> {
        let (mut filled, mut indices) = (self.slice(0..0), Vec::with_capacity(self.len()));
        for row in 0..self.len() {
            let before = self.time_point(row.saturating_sub(1));
            for context in 1..count_transitions(self.times[row] - before.time, horizon)? {
                filled.times.push(before.time + context as f64 * horizon);
                filled.values.resize(filled.times.len() * self.width, f32::NAN);
                filled.controls.extend(before.controls);
            }
            indices.push(filled.len());
            filled.times.push(self.times[row]);
            filled.values.extend(self.row(row));
            filled.controls.extend(self.time_point(row).controls);
        }
        Ok((filled, indices))
    }

    /// Fails unless it has these numbers of variables and controls.
    pub fn check_shape(&self, width: usize, controls: usize) -> Result<()> {
        require!(
            (self.width, self.control_width) == (width, controls),
            "the series has {} variables and {} controls, but {width} and {controls} are expected",
            self.width,
            self.control_width
        );
        Ok(())
    }
}

/// Fails unless the times are finite, increase, and start no earlier than `earliest`.
pub(crate) fn check_times(earliest: Option<f64>, times: &[f64]) -> Result<()> {
    for (row, &time) in times.iter().enumerate() {
        require!(time.is_finite(), "the time in row {row} is {time}, but times must be finite");
        if let Some(dt) = row.checked_sub(1).map(|before| time - times[before]) {
            require!(
                dt > 0.0,
                "the gap before row {row} is {dt}, but times must increase; sort them and merge repeats"
            );
        }
    }
    if let Some((earliest, first)) = earliest.zip(times.first()) {
        require!(
            *first >= earliest,
            "the gap to time {first} is {}, but gaps must be at least 0; ask for times from {earliest} on",
            first - earliest
        );
    }
    Ok(())
}

/// Series of one shape to train on, of any lengths.
#[derive(Clone, Debug)]
pub struct Dataset {
    series: Vec<Series>,
    /// For each series, how many time steps it and those before it have.
    cumulative_transitions: Vec<usize>,
    has_missing: bool,
}

impl Dataset {
    /// At least one series must have two rows.
    pub fn new(series: Vec<Series>) -> Result<Self> {
        require!(series.iter().any(|series| series.len() > 1), "training needs a series of at least two rows");
        series.iter().try_for_each(|one| one.check_shape(series[0].width, series[0].control_width))?;
        let mut total = 0;
        let cumulative_transitions = series.iter().map(|series| {
            total += series.len().saturating_sub(1);
            total
        });
        let has_missing = series.iter().any(|series| series.values.iter().any(|value| value.is_nan()));
        Ok(Self { cumulative_transitions: cumulative_transitions.collect(), series, has_missing })
    }

    /// The series.
    pub fn series(&self) -> &[Series] {
        &self.series
    }

    /// How many variables each has.
    pub fn width(&self) -> usize {
        self.series[0].width
    }

    /// Whether any value is missing.
    pub fn has_missing(&self) -> bool {
        self.has_missing
    }

    /// A series and a row of it that is not its last, each such row as likely as any other.
    pub fn sample_row(&self, rng: &mut Stream) -> (&Series, usize) {
        let dt = rng.below(self.cumulative_transitions[self.series.len() - 1]);
        let index = self.cumulative_transitions.partition_point(|&end| end <= dt);
        (&self.series[index], self.series[index].len() - 1 - (self.cumulative_transitions[index] - dt))
    }
}
