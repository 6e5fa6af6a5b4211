//! Carries samples of a state to the times of a query. A time step t takes ⌈t / horizon⌉ transitions: whole ones, then the rest.

use nsf_nn::{Expr, Result, Stream, Tensor, fused};

use crate::data::rows::from_rows;
use crate::models::forecaster::{Query, SamplingMode};
use crate::transition::context::{TimePoint, count_transitions};
use crate::transition::flow::Flow;

impl Flow {
    /// Operations for one sample across `dt`.
    pub fn flops(&self, dt: f64, horizon: f64) -> Result<usize> {
        let one =
            fused::flops([self.dim(), self.config().known.context_width()], |[x, context]| self.sample(x, context))?;
        Ok(one * count_transitions(dt, horizon)?)
    }

    /// Appends the whole transitions on the way `from → to`, and returns where the last, shorter one starts.
    pub fn push_full_steps<'a>(
        &self,
        rows: &mut Vec<f32>,
        from: TimePoint<'a>,
        to: f64,
        horizon: f64,
    ) -> Result<TimePoint<'a>> {
        let after = |contexts: usize| TimePoint { time: from.time + contexts as f64 * horizon, ..from };
        let complete = count_transitions(to - from.time, horizon)? - 1;
        (0..complete).for_each(|context| self.config().known.push_context(rows, after(context), after(context + 1)));
        Ok(after(complete))
    }

    /// `emit` of the state at each of the query's times, `[samples, times, width]`, from `states` at `start`.
    pub fn propagate(
        &self,
        weights: &Tensor,
        states: &Tensor,
        start: TimePoint,
        query: &Query,
        rng: &mut Stream,
        emit: impl Fn(Expr) -> Expr,
    ) -> Result<Tensor> {
        query.check(start)?;
        let known = &self.config().known;
        let horizon = self.config().get_max_step();
        let recursive = query.reach == SamplingMode::Recursive || known.controls > 0;
        let (mut states, mut from, mut next, mut parts) = (states.clone(), start, 0, Vec::new());
        while next < query.times.len() {
            let mut complete = Vec::new();
            from = self.push_full_steps(&mut complete, from, query.times[next], horizon)?;
            if !complete.is_empty() {
                states = fused::fold(
                    weights,
                    &states,
                    [&from_rows(complete, known.context_width())?],
                    Some(rng),
                    |x, [context]| self.sample(x, context),
                )?;
            }

            // All the times that need no further whole transition go in one operation.
            let mut contexts = Vec::new();
            while next < query.times.len()
                && (contexts.is_empty() || count_transitions(query.times[next] - from.time, horizon)? == 1)
            {
                known.push_context(&mut contexts, from, query.time_point(next));
                from = if recursive { query.time_point(next) } else { from };
                next += 1;
            }
            let contexts = from_rows(contexts, known.context_width())?;
            parts.push(if recursive {
                let path = fused::scan(weights, &states, [&contexts], Some(rng), |x, [context]| {
                    [self.sample(x, context); 2].into()
                })?;
                states = path.get_on_dim(1, path.dim(1)? - 1)?;
                fused::map(weights, [&path], Some(rng), |[x]| emit(x))?
            } else {
                fused::map(weights, [&states.unsqueeze(1)?, &contexts], Some(rng), |[x, context]| {
                    emit(self.sample(x, context))
                })?
            });
        }
        Ok(Tensor::cat(&parts, 1)?)
    }
}
