//! Forecasts and sampled paths, made a batch at a time so that memory stays bounded.
//!
//! A forecast is a summary of paths, so the two describe one distribution.

use std::ops::Range;

use anyhow::{Result, bail};
use nsf_base::statistics::EmpiricalDistribution;
use nsf_data::{Mention, message};
use rayon::prelude::*;

use super::plan::SeriesPlan;
use crate::preprocess::observation::ObservationModel;
use crate::{Plan, demand};

/// A batch holds about this many numbers, of at most this many series.
const BATCH_SIZE: usize = 1 << 20;
const MAX_BATCH_SERIES: usize = 4096;
/// A forecast holds all samples of a series at once, so they have a limit.
pub(crate) const MAX_HELD_NUMBERS: usize = 50_000_000;
/// The most cells of a history and its requested times that one bridge may span.
const MAX_BRIDGE_CELLS: usize = 1_000_000;

/// The forecast of one variable at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct MarginalForecast {
    /// The time.
    pub time: f64,
    /// The variable's index among the value columns.
    pub variable: usize,
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The quantiles that were asked for.
    pub quantiles: Vec<f64>,
}

/// The forecast of one series.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    /// Its name.
    pub series: String,
    /// Time by time, each variable that can be forecast.
    pub outlooks: Vec<MarginalForecast>,
}

/// Some paths of one series.
#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    /// Its name.
    pub series: String,
    /// The paths' indices.
    pub samples: Range<usize>,
    /// The times.
    pub times: Vec<f64>,
    /// `[samples, times, variables]`, with NaN for a variable that cannot be forecast.
    pub values: Vec<f64>,
}

impl MarginalForecast {
    /// The quantiles are possible values of `observation`, where there is one.
    pub(crate) fn new(
        time: f64,
        variable: usize,
        distribution: &EmpiricalDistribution,
        probabilities: &[f64],
        observation: Option<ObservationModel>,
    ) -> Self {
        let quantiles = probabilities.iter().map(|&p| distribution.quantile(p));
        Self {
            time,
            variable,
            mean: distribution.mean(),
            sd: distribution.variance().sqrt(),
            quantiles: quantiles.map(|value| observation.map_or(value, |model| model.round(value))).collect(),
        }
    }
}

/// Consecutive items, as many as make up a batch.
fn split_into_batches<T>(
    items: impl Iterator<Item = T>,
    get_size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.peekable();
    std::iter::from_fn(move || {
        let mut batch = Vec::new();
        let mut total = 0;
        while let Some(item) = items
            .next_if(|item| batch.is_empty() || total + get_size(item) <= BATCH_SIZE && batch.len() < MAX_BATCH_SERIES)
        {
            total += get_size(&item);
            batch.push(item);
        }
        (!batch.is_empty()).then_some(batch)
    })
}

/// The `batches` if the `check` passed, and otherwise its error. With no batch, an empty one gives a table its header.
fn chain_after_check<T>(
    check: Result<()>,
    batches: impl Iterator<Item = Result<Vec<T>>>,
) -> impl Iterator<Item = Result<Vec<T>>> {
    let mut rest = check.is_ok().then_some(batches).into_iter().flatten();
    let first = check.and_then(|()| rest.next().unwrap_or(Ok(Vec::new())));
    std::iter::once(first).chain(rest)
}

/// Applies `work` in parallel. Of several errors it returns the first, whatever the thread count.
pub(crate) fn map_in_order<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    items.par_iter().map(work).collect::<Vec<_>>().into_iter().collect()
}

impl Plan<'_> {
    pub(crate) fn count_variables(&self) -> usize {
        self.history.columns.values.len()
    }

    /// A forecast must not read later rows, so only an imputation has summaries inside a history.
    fn check_summaries(&self, plans: &[SeriesPlan], sample_count: usize, quantile_count: usize) -> Result<()> {
        if let Some(plan) = plans.iter().find(|plan| plan.inner_count > 0 && !self.is_imputation) {
            let problem = format!(
                "{} is asked for, but the series {} goes on to {}",
                self.history.clock.write(plan.future.times[0])?,
                plan.history.record.name,
                self.history.clock.write(plan.get_origin_time())?
            );
            bail!(message![problem, "; ask for later times, cut the history, or use ", Mention::Operation("impute")]);
        }
        let time_count = plans.iter().map(|plan| (plan.future.len() - plan.inner_count).max(1)).max().unwrap_or(0);
        let size = (sample_count + quantile_count + 8) * time_count * self.count_variables();
        demand!(
            size <= MAX_HELD_NUMBERS,
            "a series needs {size} numbers at once, but the limit is {MAX_HELD_NUMBERS}; ask for fewer samples or times"
        );
        demand!(sample_count > 1, "a forecast's standard deviation needs at least 2 samples");
        Ok(())
    }

    pub(crate) fn forecast_series<'s>(
        &'s self,
        plans: &'s [SeriesPlan],
        sample_count: usize,
        quantiles: &'s [f64],
    ) -> impl Iterator<Item = Result<Vec<Forecast>>> + 's {
        let get_size =
            move |plan: &&SeriesPlan| (sample_count + quantiles.len() + 8) * plan.future.len() * self.count_variables();
        let forecast = move |plan: &&SeriesPlan| {
            let outlooks = self.with_sampler(plan, |sampler| sampler.summarise(sample_count, quantiles))?;
            Ok(Forecast { series: plan.history.record.name.clone(), outlooks })
        };
        let batches = split_into_batches(plans.iter(), get_size).map(move |batch| map_in_order(&batch, forecast));
        chain_after_check(self.check_summaries(plans, sample_count, quantiles.len()), batches)
    }

    /// The forecast or the imputation of each series, in batches.
    pub fn forecasts(&self) -> impl Iterator<Item = Result<Vec<Forecast>>> {
        self.forecast_series(&self.series, self.request.samples, &self.request.quantiles)
    }

    fn check_bridge(&self, plan: &SeriesPlan) -> Result<()> {
        let Some(last) = plan.inner_count.checked_sub(1) else { return Ok(()) };
        let locate = |index: usize| plan.history.record.times.partition_point(|&time| time < plan.future.times[index]);
        let cell_count = (locate(last) - locate(0) + plan.inner_count) * self.count_variables();
        demand!(
            cell_count <= MAX_BRIDGE_CELLS,
            "the paths of the series {} span {cell_count} cells, but the limit is {MAX_BRIDGE_CELLS}; ask for fewer times, nearer to each other",
            plan.history.record.name
        );
        Ok(())
    }

    pub(crate) fn sample_paths<'s>(&'s self, plans: &'s [SeriesPlan]) -> impl Iterator<Item = Result<Vec<Paths>>> + 's {
        let sample_count = self.request.samples;
        let get_path_size = |plan: &SeriesPlan| plan.future.len() * (self.count_variables() + 4);
        let parts = plans.iter().flat_map(move |plan| {
            let part_size = (BATCH_SIZE / 2 / get_path_size(plan)).max(1);
            (0..sample_count).step_by(part_size).map(move |first| (plan, first..sample_count.min(first + part_size)))
        });
        let batches =
            split_into_batches(parts, move |(plan, indices)| get_path_size(plan) * indices.len()).map(|batch| {
                map_in_order(&batch, |(plan, indices)| {
                    Ok(Paths {
                        series: plan.history.record.name.clone(),
                        samples: indices.clone(),
                        times: plan.future.times.clone(),
                        values: self.with_sampler(plan, |sampler| sampler.sample_paths(indices.clone()))?,
                    })
                })
            });
        chain_after_check(plans.iter().try_for_each(|plan| self.check_bridge(plan)), batches)
    }

    /// Whole paths of each series, in batches. Inside its history they are bridges through its observations.
    pub fn paths(&self) -> impl Iterator<Item = Result<Vec<Paths>>> {
        self.sample_paths(&self.series)
    }
}
