//! Samples of the state after a time step, and whole paths. A step beyond the flow's longest takes several passes.

use std::ops::Range;

use nsf_core::parts::{Transition as _, count_transitions, to_vec, zeros};
use nsf_core::{Query, Result, SamplingMode, Stream, Tensor, TimePoint};
use nsf_nn::{Expr, fused};

use super::{Starts, TimeSteps, Transition, check_finite_result, get_broadcast, select_rows};
use crate::trajectory::check_times;
use crate::{check_cancellation, check_result_size};

impl TimeSteps {
    /// The passes of at most `max_step` that the longest step takes.
    pub(super) fn count_passes(&self, max_step: f64) -> Result<usize> {
        let long_steps = self.lengths.iter().copied().filter(|&length| length > max_step);
        count_transitions(long_steps.fold(0.0, f64::max), max_step)
    }

    /// Each step is cut into equal passes of at most `max_step`. This is the pass that `remaining_count` others follow.
    /// It has length 0 in a row that has no such pass.
    pub(super) fn select_pass(&self, max_step: f64, remaining_count: usize) -> Result<Self> {
        let mut pass = Self { start_times: Vec::new(), lengths: Vec::new() };
        for row in 0..self.start_times.len().max(self.lengths.len()) {
            let length = get_broadcast(&self.lengths, row);
            let count = count_transitions(length, max_step)?;
            let earlier_count = count.saturating_sub(remaining_count + 1);
            pass.start_times.push(get_broadcast(&self.start_times, row) + length * earlier_count as f64 / count as f64);
            pass.lengths.push(if remaining_count < count { length / count as f64 } else { 0.0 });
        }
        Ok(pass)
    }
}

impl Transition<'_> {
    /// A sample one pass after `x`, inside a kernel.
    pub(super) fn sample_pass(&self, x: Expr, context: Expr) -> Expr {
        // A diffusive flow's own distribution is right at any short time step, at the cost of one sample.
        if self.flow.config().network.diffusive {
            self.flow.distribution(x, self.flow.context(context)).sample().value
        } else {
            self.flow.sample(x, context)
        }
    }

    /// Appends `samples`, `[rows, times, dim]`, in the data's units. Each is its row's state plus a change, so that
    /// a time step of 0 returns that state exactly. `standardized` is that of the `rows` of `states`.
    pub(super) fn append_changes(
        &self,
        states: &[f64],
        standardized: &Tensor,
        rows: &Range<usize>,
        samples: &[f32],
        values: &mut Vec<f64>,
    ) -> Result<()> {
        let dim = self.get_dim();
        let standardized = to_vec(standardized)?;
        let origins = select_rows(states, dim, rows).chunks_exact(dim).zip(standardized.chunks_exact(dim)).cycle();
        let offset = values.len();
        values.extend(samples.iter().map(|&sample| f64::from(sample)));
        for (path, (state, start)) in values[offset..].chunks_exact_mut(samples.len() / rows.len()).zip(origins) {
            let mut column = 0;
            for value in path {
                *value = state[column] + self.standardizer.scales[column] * (*value - f64::from(start[column]));
                column = if column + 1 == dim { 0 } else { column + 1 };
            }
        }
        Ok(())
    }

    /// For each row, a sample of the state `dt` later, `[rows, dim]`. `dt` has one value, or one for each row.
    pub fn sample(&self, starts: Starts, dt: &[f64], seed: u64) -> Result<Vec<f64>> {
        self.check_starts(starts)?;
        self.check_time_steps("dt", dt, starts.row_count)?;
        check_result_size(&[starts.row_count, self.get_dim()])?;
        let max_step = self.flow.config().get_max_step();
        let rng = &mut Stream::new(seed);
        let values = self.map_chunks(starts.row_count, 1, |rows, values| {
            let steps = self.convert_time_steps(starts, dt, rows);
            let first = self.standardize_rows(starts.states, rows)?;
            let extent = zeros(rows.len(), 0)?;
            let mut advance = |states: &Tensor, pass: &TimeSteps| {
                check_cancellation(&self.cancellation)?;
                let inputs = [states, &self.build_contexts(pass)?, &extent];
                fused::map(&self.weights, inputs, Some(rng), |[x, context, _]| self.sample_pass(x, context))
            };
            let last = match steps.count_passes(max_step)? {
                1 => advance(&first, &steps)?,
                count => (0..count).rev().try_fold(first.clone(), |states, remaining_count| {
                    advance(&states, &steps.select_pass(max_step, remaining_count)?)
                })?,
            };
            self.append_changes(starts.states, &first, rows, &to_vec(&last)?, values)
        })?;
        check_finite_result(values)
    }

    /// For each row, a path at the increasing `times` after it, `[rows, times, dim]`.
    pub fn sample_paths(&self, starts: Starts, times: &[f64], seed: u64) -> Result<Vec<f64>> {
        self.check_starts(starts)?;
        check_times("`times`", times)?;
        self.check_time_steps("times", times, times.len())?;
        check_result_size(&[starts.row_count, times.len(), self.get_dim()])?;
        let start = TimePoint::at(self.convert_common_time(starts)?);
        let times: Vec<f64> = times.iter().map(|time| start.time + time / self.time_scale.unit).collect();
        let long_pass_count =
            count_transitions(times[times.len() - 1] - start.time, self.flow.config().get_max_step())?;
        let rng = &mut Stream::new(seed);
        let values = self.map_chunks(starts.row_count, times.len() + long_pass_count, |rows, values| {
            let first = self.standardize_rows(starts.states, rows)?;
            let states = first.broadcast_as((rows.len(), self.get_dim()))?;
            let query = Query { reach: SamplingMode::Recursive, ..Query::new(&times, rows.len()) };
            let paths = self.flow.propagate(&self.weights, &states, start, &query, rng, |x| x)?;
            self.append_changes(starts.states, &first, rows, &to_vec(&paths)?, values)
        })?;
        check_finite_result(values)
    }
}
