//! A model's transition distribution in the data's units. All arrays are row-major.

mod bridge;
mod density;
mod moments;
mod sampling;

use std::ops::Range;

use nsf_core::parts::{Bridge, Flow, from_rows};
use nsf_core::{Result, Tensor, TimePoint};
use nsf_nn::{CancellationToken, require};

use crate::check_cancellation;
use crate::scaling::{Standardizer, TimeScale};

/// A chunk of rows takes about this many passes of the flow, but has at least this many rows.
const CHUNK_PASSES: usize = 1 << 18;
const MIN_CHUNK_ROWS: usize = 32;
/// A time step may exceed the longest one of training by this factor.
const MAX_DT_TOLERANCE: f64 = 1.01;
/// The most passes to one time.
const MAX_PASSES: f64 = 1e6;

/// The states that some transitions start from.
#[derive(Clone, Copy, Debug)]
pub struct Starts<'a> {
    /// `[rows, dim]`, or one row for all.
    pub states: &'a [f64],
    /// The time of each row, or one for all. Only a time-dependent flow needs them.
    pub times: Option<&'a [f64]>,
    /// The number of rows.
    pub row_count: usize,
}

impl<'a> Starts<'a> {
    /// For an autonomous flow.
    pub fn new(states: &'a [f64], row_count: usize) -> Self {
        Self { states, times: None, row_count }
    }
}

/// p(x′ | x; dt). [`ArrayModel::get_transition`](crate::ArrayModel::get_transition) gives one.
#[derive(Clone, Debug)]
pub struct Transition<'a> {
    pub(crate) flow: &'a Flow,
    pub(crate) bridge: Option<&'a Bridge>,
    pub(crate) weights: Tensor,
    pub(crate) standardizer: &'a Standardizer,
    pub(crate) time_scale: TimeScale,
    pub(crate) cancellation: CancellationToken,
}

/// Whether `test` holds for any value. A pass with no early exit vectorises.
fn has_any(values: &[f64], test: impl Fn(f64) -> bool) -> bool {
    values.iter().fold(false, |has_any, &value| has_any | test(value))
}

/// The index of the first value that passes `test`. It is fast where there is none.
fn find_first(values: &[f64], test: impl Fn(f64) -> bool) -> Option<usize> {
    has_any(values, &test).then(|| values.iter().take_while(|&&value| !test(value)).count())
}

pub(crate) fn check_finite_input(name: &str, values: &[f64], width: usize) -> Result<()> {
    require!(values.len().is_multiple_of(width), "`{name}` has {} numbers, but a row has {width}", values.len());
    if let Some(index) = find_first(values, |value| !value.is_finite()) {
        require!(false, "`{name}` has {} in row {}, but must be finite; drop that row", values[index], index / width);
    }
    Ok(())
}

pub(crate) fn check_finite_result(values: Vec<f64>) -> Result<Vec<f64>> {
    require!(
        !has_any(&values, |value| !value.is_finite()),
        "the result is not finite, as a state or a time is far from any in the training data; check the units"
    );
    Ok(values)
}

/// Fails unless `values` are finite rows of `width`: one, or `row_count` of them.
fn check_rows(name: &str, values: &[f64], width: usize, row_count: usize) -> Result<()> {
    check_finite_input(name, values, width)?;
    let count = values.len() / width;
    require!(count == 1 || count == row_count, "`{name}` has {count} rows, but must have 1 or {row_count}");
    Ok(())
}

/// These `rows` of `values`, or its only one.
fn select_rows<'v>(values: &'v [f64], width: usize, rows: &Range<usize>) -> &'v [f64] {
    if values.len() == width { values } else { &values[rows.start * width..rows.end * width] }
}

/// The value at `row`, or the only one.
fn get_broadcast(values: &[f64], row: usize) -> f64 {
    values[row.min(values.len() - 1)]
}

/// Time steps and their start times, in the networks' unit. Each list has one value for all rows, or one for each.
struct TimeSteps {
    start_times: Vec<f64>,
    lengths: Vec<f64>,
}

impl Transition<'_> {
    /// This distribution, whose methods end with [`Error::Cancelled`](nsf_core::Error::Cancelled) on `cancellation`.
    pub fn with_cancellation(self, cancellation: CancellationToken) -> Self {
        Self { cancellation, ..self }
    }

    /// The numbers in a state.
    pub fn get_dim(&self) -> usize {
        self.flow.dim()
    }

    /// The longest time step that training covered.
    pub fn get_max_dt(&self) -> f64 {
        self.flow.config().horizon * self.time_scale.unit
    }

    /// Whether one pass gives the distribution after each of the `time_steps`, so that its density is exact.
    pub fn covers(&self, time_steps: &[f64]) -> bool {
        let limit = self.get_max_dt() * MAX_DT_TOLERANCE;
        !has_any(time_steps, |dt| dt > limit)
    }

    fn is_time_dependent(&self) -> bool {
        self.flow.config().known.context_width() > 1
    }

    fn check_starts(&self, Starts { states, times, row_count }: Starts) -> Result<()> {
        require!(
            times.is_some() || !self.is_time_dependent(),
            "this flow depends on the time; give that of `x` as `t`"
        );
        times.iter().try_for_each(|times| check_rows("t", times, 1, row_count))?;
        check_rows("x", states, self.get_dim(), row_count)
    }

    fn check_time_steps(&self, name: &str, time_steps: &[f64], row_count: usize) -> Result<()> {
        check_rows(name, time_steps, 1, row_count)?;
        let limit = MAX_PASSES * self.flow.config().get_max_step() * self.time_scale.unit;
        if let Some(row) = find_first(time_steps, |dt| (dt < 0.0) | (dt >= limit)) {
            require!(
                false,
                "`{name}` has {} at index {row}, but must be at least 0 and below {limit}",
                time_steps[row]
            );
        }
        Ok(())
    }

    fn convert_time_steps(&self, starts: Starts, time_steps: &[f64], rows: &Range<usize>) -> TimeSteps {
        let start_times = match starts.times.filter(|_| self.is_time_dependent()) {
            Some(times) => select_rows(times, 1, rows).iter().map(|&time| self.time_scale.convert_time(time)).collect(),
            None => vec![0.0],
        };
        let lengths = select_rows(time_steps, 1, rows).iter().map(|dt| dt / self.time_scale.unit).collect();
        TimeSteps { start_times, lengths }
    }

    /// The one start time of all rows, in the networks' unit.
    fn convert_common_time(&self, starts: Starts) -> Result<f64> {
        require!(starts.times.is_none_or(|times| times.len() == 1), "`t` must be one number for paths and bridges");
        Ok(self.convert_time_steps(starts, &[0.0], &(0..1)).start_times[0])
    }

    /// The rows that a kernel reads for `steps`.
    fn build_contexts(&self, TimeSteps { start_times, lengths }: &TimeSteps) -> Result<Tensor> {
        let known = &self.flow.config().known;
        if !self.is_time_dependent() {
            return from_rows(lengths.iter().map(|&length| length as f32).collect(), 1);
        }
        let mut contexts = Vec::new();
        for row in 0..start_times.len().max(lengths.len()) {
            let start = get_broadcast(start_times, row);
            known.push_context(&mut contexts, TimePoint::at(start), TimePoint::at(start + get_broadcast(lengths, row)));
        }
        from_rows(contexts, known.context_width())
    }

    fn standardize_rows(&self, states: &[f64], rows: &Range<usize>) -> Result<Tensor> {
        from_rows(self.standardizer.standardize(select_rows(states, self.get_dim(), rows)), self.get_dim())
    }

    /// The numbers that `append_chunk` gives for consecutive ranges of rows, each of which takes `passes_per_row`.
    fn map_chunks(
        &self,
        row_count: usize,
        passes_per_row: usize,
        mut append_chunk: impl FnMut(&Range<usize>, &mut Vec<f64>) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let chunk_size = (CHUNK_PASSES / passes_per_row).max(MIN_CHUNK_ROWS);
        let mut values = Vec::new();
        for first in (0..row_count).step_by(chunk_size) {
            check_cancellation(&self.cancellation)?;
            append_chunk(&(first..row_count.min(first + chunk_size)), &mut values)?;
        }
        Ok(values)
    }
}
