//! The log-density of a transition. It is exact for one pass. Beyond that it is estimated by Chapman–Kolmogorov:
//!
//! ```text
//! p(y | x; dt) = E[p(y | x′; h)],      x′ ~ p(· | x; dt − h),      h the last pass
//! ```

use nsf_base::statistics::log_mean_exp;
use nsf_core::parts::{Transition as _, to_vec, zeros};
use nsf_core::{Result, Stream, Tensor};
use nsf_nn::{fused, require};

use super::{MAX_DT_TOLERANCE, Starts, TimeSteps, Transition, check_finite_result, check_rows, find_first};
use crate::check_cancellation;

/// The samples of x′ for each row.
const INTERMEDIATE_SAMPLES: usize = 512;

impl Transition<'_> {
    fn evaluate_pass(&self, x: &Tensor, contexts: &Tensor, y: &Tensor) -> Result<Vec<f32>> {
        to_vec(&fused::map(&self.weights, [x, contexts, y], None, |[x, context, y]| {
            self.flow.distribution(x, self.flow.context(context)).log_prob(y)
        })?)
    }

    /// The log-density of `y` given each sample of x′, `[rows, samples]`.
    fn evaluate_passes(
        &self,
        x: &Tensor,
        steps: &TimeSteps,
        y: &Tensor,
        row_count: usize,
        rng: &mut Stream,
    ) -> Result<Vec<f32>> {
        let max_step = self.flow.config().horizon * MAX_DT_TOLERANCE;
        let build_contexts = |remaining_count: usize| -> Result<Tensor> {
            Ok(self.build_contexts(&steps.select_pass(max_step, remaining_count)?)?.unsqueeze(1)?)
        };
        let extent = zeros(1, 0)?.broadcast_as((row_count, INTERMEDIATE_SAMPLES, 0))?;
        let mut states = x.unsqueeze(1)?.broadcast_as((row_count, INTERMEDIATE_SAMPLES, self.get_dim()))?;
        for remaining_count in (1..steps.count_passes(max_step)?).rev() {
            check_cancellation(&self.cancellation)?;
            let inputs = [&states, &build_contexts(remaining_count)?, &extent];
            states = fused::map(&self.weights, inputs, Some(rng), |[x, context, _]| self.sample_pass(x, context))?;
        }
        self.evaluate_pass(&states, &build_contexts(0)?, &y.unsqueeze(1)?)
    }

    /// log p(`y` | x; `dt`) for each row. `y` and `dt` have one row, or one for each.
    ///
    /// It is a Monte Carlo estimate with a fixed seed in the rows whose `dt` the flow does not [cover](Self::covers).
    pub fn compute_log_prob(&self, starts: Starts, dt: &[f64], y: &[f64]) -> Result<Vec<f64>> {
        self.check_starts(starts)?;
        self.check_time_steps("dt", dt, starts.row_count)?;
        check_rows("y", y, self.get_dim(), starts.row_count)?;
        if let Some(row) = find_first(dt, |dt| dt == 0.0) {
            require!(false, "`dt` is 0 at index {row}, where the distribution has no density; drop that row");
        }
        let is_exact = self.covers(dt);
        let log_volume: f64 = self.standardizer.scales.iter().map(|scale| scale.ln()).sum();
        let passes_per_row = if is_exact { 1 } else { INTERMEDIATE_SAMPLES };

        let values = self.map_chunks(starts.row_count, passes_per_row, |rows, values| {
            let x = self.standardize_rows(starts.states, rows)?;
            let y = self.standardize_rows(y, rows)?;
            let steps = self.convert_time_steps(starts, dt, rows);
            if is_exact {
                let logs = self.evaluate_pass(&x, &self.build_contexts(&steps)?, &y)?;
                values.extend(logs.into_iter().map(|log| f64::from(log) - log_volume));
                // If every input has one row, so has the result.
                values.resize(rows.end, values[rows.start]);
            } else {
                let rng = &mut Stream::new(rows.start as u64);
                let logs = self.evaluate_passes(&x, &steps, &y, rows.len(), rng)?;
                let average = |logs: &[f32]| log_mean_exp(logs.iter().map(|&log| f64::from(log))) - log_volume;
                values.extend(logs.chunks(INTERMEDIATE_SAMPLES).map(average));
            }
            Ok(())
        })?;
        check_finite_result(values)
    }
}
