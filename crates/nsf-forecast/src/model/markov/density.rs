//! Predicts rows from earlier ones with a direct or latent flow: the density of the row, and samples of it.
//!
//! ```text
//! p(o_j | o_≤i) = mean over samples x of the state before the last transition of p(o_j | x)
//! ```
//!
//! From a complete row of a direct flow, within one transition, that is the flow's exact density. From a filter's
//! state, a few samples can all miss a narrow target, so the filter's own Gaussian is one more part of the mixture.
//! The density of one variable among several is that of a normal distribution fitted to its samples of x.

use std::collections::BTreeMap;

use anyhow::Result;
use nsf_base::normal;
use nsf_base::statistics::{log_mean_exp, mean, variance};
use nsf_core::parts::{Transition, from_rows, take_missing, to_vec, zeros};
use nsf_core::{Stream, TimePoint};
use nsf_nn::{Expr, fused};
use rayon::prelude::*;

use super::MarkovFlow;
use super::frame::MarkovSeries;
use super::start::{Origin, Start, stack_starts};
use crate::evaluate::cases::{Case, Prediction};

/// Cases whose starts are found together.
const CASE_BATCH_SIZE: usize = 4096;
/// Samples that are drawn together.
const SAMPLE_BATCH_SIZE: usize = 1 << 16;
/// The filter's Gaussian weighs as much as this many samples.
const GAUSSIAN_WEIGHT: usize = 32;

/// A case whose scored columns are all variables of the flow.
#[derive(Clone, Copy)]
pub(crate) struct MarkovCase<'a> {
    pub series: &'a MarkovSeries<'a>,
    pub case: Case<'a>,
}

/// How many samples stand behind a density that is not exact, and whether each target is sampled as often.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampleBudget {
    pub count: usize,
    pub includes_targets: bool,
}

struct PreparedCase<'a> {
    index: usize,
    case: Case<'a>,
    start: Start,
    contexts: Vec<f32>,
}

/// What the cases of one batch have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct BatchKey {
    context_size: usize,
    is_known: bool,
    is_complete: bool,
}

impl MarkovFlow {
    /// `summarise` of each case's prediction, in the cases' order.
    pub fn predict<T: Send>(
        &self,
        cases: &[MarkovCase],
        budget: SampleBudget,
        rng: &mut Stream,
        summarise: impl Fn(&Case, Prediction) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut summaries = Vec::with_capacity(cases.len());
        for cases in cases.chunks(CASE_BATCH_SIZE) {
            let origins: Vec<Origin> =
                cases.iter().map(|one| Origin { series: one.series, row: one.case.origin }).collect();
            let mut groups = BTreeMap::<BatchKey, Vec<PreparedCase>>::new();
            for (index, (&MarkovCase { case, .. }, start)) in cases.iter().zip(self.infer_starts(&origins)?).enumerate()
            {
                let contexts = self.build_contexts(&case)?;
                let is_complete = case.iter_columns().count() == self.frame.variables.len();
                let key = BatchKey { context_size: contexts.len(), is_known: self.is_known(&start), is_complete };
                groups.entry(key).or_default().push(PreparedCase { index, case, start, contexts });
            }
            let mut indexed = Vec::with_capacity(cases.len());
            for (key, group) in groups {
                for batch in group.chunks((SAMPLE_BATCH_SIZE / budget.count).max(1)) {
                    let summaries = self.predict_batch(batch, key.is_complete, budget, rng, &summarise)?;
                    indexed.extend(batch.iter().map(|one| one.index).zip(summaries));
                }
            }
            indexed.sort_by_key(|(index, _)| *index);
            summaries.extend(indexed.into_iter().map(|(_, summary)| summary));
        }
        Ok(summaries)
    }

    /// The transitions from a case's origin to its target, which end wherever a control changes.
    fn build_contexts(&self, &Case { series, origin, target, .. }: &Case) -> Result<Vec<f32>> {
        let frame = &self.frame;
        let mut contexts = Vec::new();
        let mut from = origin;
        let between = if frame.control_count > 0 { origin + 1..target } else { 0..0 };
        for to in
            between.filter(|&row| series.record.controls_at(row) != series.record.controls_at(row - 1)).chain([target])
        {
            let points = [from, to].map(|row| series.timeline.get(row));
            let controls = points.map(|point| frame.list_controls(point));
            let [first, last] =
                [0, 1].map(|end| TimePoint { time: frame.convert_time(points[end].time), controls: &controls[end] });
            let first = self.get_flow().push_full_steps(
                &mut contexts,
                first,
                last.time,
                self.get_flow().config().get_max_step(),
            )?;
            self.get_flow().config().known.push_context(&mut contexts, first, last);
            from = to;
        }
        Ok(contexts)
    }

    /// The log-density of the `mask` entries of `target`, one transition after the state `x`.
    pub(super) fn compute_log_predictive(
        &self,
        x: Expr,
        context: Expr,
        target: Expr,
        mask: Expr,
        is_complete: bool,
    ) -> Expr {
        let flow = self.get_flow();
        if is_complete && self.get_filter().is_exact() {
            flow.distribution(x, flow.context(context)).log_prob(target)
        } else {
            self.get_filter().log_predictive(x, context, target, mask)
        }
    }

    /// The indices of a case's variables.
    fn iter_scored(&self, case: &Case) -> impl Iterator<Item = usize> {
        (0..self.frame.variables.len()).filter(move |&index| case.has_column(self.frame.variables[index].column))
    }

    fn predict_batch<T: Send>(
        &self,
        batch: &[PreparedCase],
        is_complete: bool,
        budget: SampleBudget,
        rng: &mut Stream,
        summarise: &(impl Fn(&Case, Prediction) -> T + Sync),
    ) -> Result<Vec<T>> {
        let flow = self.get_flow();
        let filter = self.get_filter();
        let weights = &self.get_weights();
        let variables = &self.frame.variables;
        let contexts =
            from_rows(batch.iter().flat_map(|one| &one.contexts).copied().collect(), batch[0].contexts.len())?;
        let contexts = contexts.reshape((batch.len(), (), flow.config().known.context_width()))?;
        let last_step = contexts.dim(1)? - 1;
        let per_sample = &zeros(budget.count, 0)?;
        let starts: Vec<&Start> = batch.iter().map(|one| &one.start).collect();
        let mut states = self.sample_states(&starts, budget.count, rng)?;
        for step in 0..last_step {
            let inputs = [&states, &contexts.narrow(1, step, 1)?, per_sample];
            states = fused::map(weights, inputs, Some(rng), |[x, context, _]| flow.sample(x, context))?;
        }

        let mut targets = vec![f32::NAN; batch.len() * variables.len()];
        for (PreparedCase { case, start, .. }, row) in batch.iter().zip(targets.chunks_mut(variables.len())) {
            for index in self.iter_scored(case) {
                let x = variables[index].encode(case.get_value(variables[index].column), case.get_point().phase);
                row[index] = (x - start.offsets[index]).clamp(-1e12, 1e12) as f32;
            }
        }
        let mask = from_rows(take_missing(&mut targets), variables.len())?;
        let targets = from_rows(targets, variables.len())?;
        let last_context = &contexts.narrow(1, last_step, 1)?;
        let gaussians = match self.is_known(starts[0]) {
            true => Vec::new(),
            false => to_vec(&filter.log_predictives(weights, &stack_starts(&starts)?, &contexts, &targets, &mask)?)?,
        };
        let inputs = [&states, last_context, &targets.unsqueeze(1)?, &mask.unsqueeze(1)?];
        let log_densities = to_vec(&fused::map(weights, inputs, None, |[x, context, target, mask]| {
            self.compute_log_predictive(x, context, target, mask, is_complete)
        })?)?;
        let samples = match budget.includes_targets {
            true => {
                to_vec(&fused::map(weights, [&states, last_context, per_sample], Some(rng), |[x, context, _]| {
                    filter.emit(flow.sample(x, context), true)
                })?)?
            }
            false => Vec::new(),
        };

        let summarise_case = |(position, PreparedCase { case, start, .. }): (usize, &PreparedCase)| {
            let get_part =
                |all: &'_ [f32]| position * all.len() / batch.len()..(position + 1) * all.len() / batch.len();
            let gaussian = std::iter::repeat_n(gaussians.get(position), GAUSSIAN_WEIGHT).flatten();
            let mut log_density =
                log_mean_exp(log_densities[get_part(&log_densities)].iter().chain(gaussian).map(|&log| log.into()));
            let mut values = Vec::new();
            let mut cell_log_densities = Vec::new();
            for index in self.iter_scored(case) {
                let variable = &variables[index];
                let value = case.get_value(variable.column);
                let is_possible = variable.observation.is_possible(value, None);
                let log_slope = if is_possible { variable.compute_log_slope(value) } else { f64::NAN };
                log_density += log_slope;
                let phase = case.get_point().phase;
                let states = samples[get_part(&samples)].iter().skip(index).step_by(variables.len());
                let states = states.map(|&x| f64::from(x) + start.offsets[index]);
                let sd = variance(states.clone()).sqrt();
                let score = (variable.encode(value, phase) - mean(states.clone())) / sd;
                cell_log_densities.push(normal::log_density(score) - sd.ln() + log_slope);
                let baseline = variable.compute_baseline(phase);
                values.extend(states.map(|x| variable.decode(x, baseline)));
            }
            if cell_log_densities.len() == 1 || !log_density.is_finite() {
                cell_log_densities.fill(log_density);
            }
            let columns_without_density = if log_density.is_finite() { 0 } else { case.columns };
            let log_density = if log_density.is_finite() { log_density } else { 0.0 };
            summarise(case, Prediction { log_density, columns_without_density, cell_log_densities, samples: &values })
        };
        Ok(batch.par_iter().enumerate().map(summarise_case).collect())
    }
}
