//! Paths between two given states. From each time to the next, by importance resampling:
//!
//! ```text
//! target     p(x′ | x; h) · p(y | x′; r − h),      r the time from x to the end y,      u = h/r
//! forward    x′ = f ~ p(· | x; h)
//! residual   x′ = m(h) + u·(y − m(r)) + √(1 − u)·(f − m(h)),      m the flow's value at zero noise
//! learned    x′ ~ b(· | x, y), if the flow was trained with a bridge
//! ```
//!
//! The candidates come equally from these proposals, and are weighted against their mixture.

use nsf_base::statistics::log_mean_exp;
use nsf_core::parts::{Interpolation, Transition as _, from_rows, to_vec};
use nsf_core::{Error, Result, Stream, Tensor};
use nsf_nn::{Expr, fused, require};

use super::{Starts, TimeSteps, Transition, check_finite_result, check_rows, select_rows};
use crate::trajectory::check_times;
use crate::{check_cancellation, check_result_size};

/// The candidates of each proposal, for one path at one time.
const CANDIDATES_PER_PROPOSAL: usize = 16;
/// A time within this fraction of `dt` from the end is the end.
const END_TOLERANCE: f64 = 1e-6;

/// The index of a candidate, with a probability in proportion to its weight. A weight that is not finite counts as 0.
fn sample_candidate(log_weights: impl Iterator<Item = f64>, rng: &mut Stream) -> Option<usize> {
    let add_gumbel_noise = |log_weight: f64| log_weight - (-rng.uniform(0.0, 1.0).ln()).ln();
    let scores = log_weights.map(add_gumbel_noise).enumerate().filter(|(_, score)| score.is_finite());
    scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

impl Transition<'_> {
    fn count_proposals(&self) -> usize {
        2 + usize::from(self.bridge.is_some())
    }

    /// A candidate of the proposal that `selector` has a 1 for, its target's log-density, and each proposal's.
    fn propose_candidate(&self, [x, y, context, u, selector]: [Expr; 5]) -> Expr {
        let remaining = self.flow.context(context);
        let (first, second) = remaining.split(u);
        let forward = self.flow.distribution(x, first);
        let learned = self.bridge.map(|bridge| bridge.distribution(x, y, remaining, u));
        let zero = Expr::full(x.width(), 0.0);
        let middle = forward.transform(zero).value;
        let centre = middle + u * (y - self.flow.distribution(x, remaining).transform(zero).value);
        let shrinkage = (1.0 - u).sqrt();

        let sample = forward.sample().value;
        let mut candidate = selector.at(0) * sample + selector.at(1) * (centre + shrinkage * (sample - middle));
        if let Some(learned) = &learned {
            candidate = candidate + selector.at(2) * learned.sample().value;
        }
        let log_forward = forward.log_prob(candidate);
        let log_residual =
            forward.log_prob(middle + (candidate - centre) / shrinkage) - shrinkage.log() * x.width() as f64;
        let log_target = log_forward + self.flow.distribution(candidate, second).log_prob(y);
        let mut outputs = vec![candidate, log_target, log_forward, log_residual];
        outputs.extend(learned.map(|learned| learned.log_prob(candidate)));
        Expr::join(&outputs)
    }

    /// The `states`, `[rows, dim]`, after the `fraction` of the `remaining` step to the `ends`.
    fn advance_bridges(
        &self,
        states: Vec<f32>,
        ends: &Tensor,
        remaining: &TimeSteps,
        fraction: f64,
        rng: &mut Stream,
    ) -> Result<Vec<f32>> {
        let dim = self.get_dim();
        let proposal_count = self.count_proposals();
        let candidate_count = proposal_count * CANDIDATES_PER_PROPOSAL;
        let selectors = (0..candidate_count).flat_map(|candidate| {
            (0..proposal_count).map(move |proposal| f32::from(candidate % proposal_count == proposal))
        });
        let inputs = [
            &from_rows(states, dim)?.unsqueeze(1)?,
            &ends.unsqueeze(1)?,
            &self.build_contexts(remaining)?,
            &from_rows(vec![fraction as f32], 1)?,
            &from_rows(selectors.collect(), proposal_count)?,
        ];
        let outputs = to_vec(&fused::map(&self.weights, inputs, Some(rng), |inputs| self.propose_candidate(inputs))?)?;
        let width = dim + 1 + proposal_count;
        let compute_log_weight =
            |row: &[f32]| f64::from(row[dim]) - log_mean_exp(row[dim + 1..].iter().map(|&log| f64::from(log)));
        let mut next = Vec::new();
        for candidates in outputs.chunks(candidate_count * width) {
            let index = sample_candidate(candidates.chunks(width).map(compute_log_weight), rng).ok_or_else(|| {
                Error::Invalid(
                    "`y` has no density after `x`, as one is far from the training data; check the units".into(),
                )
            })?;
            next.extend(&candidates[index * width..][..dim]);
        }
        Ok(next)
    }

    /// For each row, a path at `times` given that it is at `y` after `dt`, `[rows, times, dim]`.
    /// `y` has one row, or one for each. The times increase, from 0 to `dt` at most.
    pub fn sample_bridges(&self, starts: Starts, y: &[f64], dt: f64, times: &[f64], seed: u64) -> Result<Vec<f64>> {
        let dim = self.get_dim();
        self.check_starts(starts)?;
        check_rows("y", y, dim, starts.row_count)?;
        require!(dt > 0.0, "`dt` is {dt}, but must be a positive number");
        require!(
            self.covers(&[dt]),
            "`dt` is {dt}, but a bridge spans at most the flow's `max_dt` of {}; fit with a larger `max_dt`",
            self.get_max_dt()
        );
        check_times("`times`", times)?;
        let last_time = times[times.len() - 1];
        require!(
            times[0] >= 0.0 && last_time <= dt * (1.0 + END_TOLERANCE),
            "`times` run from {} to {last_time}, but must lie between 0 and `dt`, which is {dt}",
            times[0]
        );
        check_result_size(&[starts.row_count, times.len(), dim])?;
        let start_time = self.convert_common_time(starts)?;
        let inner_count = times.partition_point(|&time| time < dt * (1.0 - END_TOLERANCE));
        let unit = self.time_scale.unit;
        let rng = &mut Stream::new(seed);
        let passes_per_row = times.len().max(self.count_proposals() * CANDIDATES_PER_PROPOSAL);
        let values = self.map_chunks(starts.row_count, passes_per_row, |rows, values| {
            let first = self.standardize_rows(starts.states, rows)?;
            let ends = self.standardize_rows(y, rows)?;
            let mut states = to_vec(&first.broadcast_as((rows.len(), dim))?)?;
            let mut paths = vec![0.0; rows.len() * times.len() * dim];
            let mut elapsed = 0.0;
            for (index, &time) in times[..inner_count].iter().enumerate() {
                check_cancellation(&self.cancellation)?;
                if time > elapsed {
                    let remaining = TimeSteps {
                        start_times: vec![start_time + elapsed / unit],
                        lengths: vec![(dt - elapsed) / unit],
                    };
                    states = self.advance_bridges(states, &ends, &remaining, (time - elapsed) / (dt - elapsed), rng)?;
                    elapsed = time;
                }
                for (path, state) in paths.chunks_mut(times.len() * dim).zip(states.chunks(dim)) {
                    path[index * dim..][..dim].copy_from_slice(state);
                }
            }
            let offset = values.len();
            self.append_changes(starts.states, &first, rows, &paths, values)?;
            for (path, end) in
                values[offset..].chunks_mut(times.len() * dim).zip(select_rows(y, dim, rows).chunks(dim).cycle())
            {
                path[inner_count * dim..].chunks_mut(dim).for_each(|state| state.copy_from_slice(end));
            }
            Ok(())
        })?;
        check_finite_result(values)
    }
}
