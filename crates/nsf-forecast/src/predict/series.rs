//! Samples one series at the times of its plan: bridges at those inside its history, and a forecast at the later ones.

use std::ops::Range;

use anyhow::{Result, ensure};
use nsf_base::statistics::EmpiricalDistribution;
use nsf_core::{SamplingMode, Stream};
use rayon::prelude::*;

use super::plan::SeriesPlan;
use crate::data::observations::SeriesView;
use crate::model::MAX_MAGNITUDE;
use crate::model::bridge::{Bridges, Dependence};
use crate::model::predictor::SeriesState;
use crate::preprocess::PreparedSeries;
use crate::{Ahead, MarginalForecast, Plan, Record, Zone};

/// Inner times are summarised in chunks of at most this many samples, over at most this many cells of the history.
const MAX_CHUNK_SAMPLES: usize = 16_000_000;
const MAX_CHUNK_CELLS: usize = 50_000;
/// A chunk also ends where the next time is this many rows away.
const MAX_CHUNK_DISTANCE: usize = 1000;

/// A history with a row for each inner time of a plan.
struct MergedSeries {
    record: Record,
    offsets: Vec<i32>,
    zone: Option<Zone>,
    /// The rows of those times.
    targets: Vec<usize>,
}

impl MergedSeries {
    fn new(plan: &SeriesPlan) -> Self {
        let history = plan.history.record;
        let width = history.values.len() / history.len();
        let mut record = Record { name: history.name.clone(), ..Record::default() };
        let mut offsets = Vec::new();
        let mut targets = Vec::new();
        let mut requested = plan.future.times[..plan.inner_count].iter().enumerate().peekable();
        for (row, &time) in history.times.iter().enumerate() {
            while let Some((index, &earlier)) = requested.next_if(|&(_, &target)| target < time) {
                targets.push(record.len());
                record.times.push(earlier);
                record.values.resize(record.len() * width, f64::NAN);
                record.controls.extend(plan.future.controls_at(index));
                offsets.push(plan.history.get_offset(row.saturating_sub(1)));
            }
            targets.extend(requested.next_if(|&(_, &target)| target == time).map(|_| record.len()));
            record.times.push(time);
            record.values.extend(&history.values[row * width..][..width]);
            record.controls.extend(history.controls_at(row));
            offsets.push(plan.history.get_offset(row));
        }
        Self { record, offsets, zone: plan.history.zone.cloned(), targets }
    }

    fn get_view(&self) -> SeriesView<'_> {
        SeriesView { record: &self.record, offsets: &self.offsets, zone: self.zone.as_ref(), locations: &[] }
    }

    /// Ranges of the targets whose samples are held together.
    fn list_chunks(&self, sample_count: usize) -> Vec<Range<usize>> {
        let width = self.record.values.len() / self.record.len();
        let mut chunks: Vec<Range<usize>> = Vec::new();
        for (index, &row) in self.targets.iter().enumerate() {
            match chunks.last_mut() {
                Some(chunk)
                    if chunk.len() * width * sample_count < MAX_CHUNK_SAMPLES
                        && (row - self.targets[chunk.start]) * width < MAX_CHUNK_CELLS
                        && row - self.targets[index - 1] < MAX_CHUNK_DISTANCE =>
                {
                    chunk.end += 1
                }
                _ => chunks.push(index..index + 1),
            }
        }
        chunks
    }
}

/// A series' plan, with the model's state after its whole history.
pub(crate) struct SeriesSampler<'a> {
    plan: &'a Plan<'a>,
    series: &'a SeriesPlan<'a>,
    history: &'a PreparedSeries<'a>,
    state: SeriesState<'a>,
    rng: Stream,
}

impl Plan<'_> {
    /// Filters the history of `series`, and passes its sampler to `work`.
    pub(crate) fn with_sampler<T>(&self, series: &SeriesPlan, work: impl FnOnce(&SeriesSampler) -> T) -> T {
        let predictor = &self.model.predictor;
        let history = predictor.preprocessor.prepare(series.history);
        let mut state = predictor.start(&history, history.len() - 1);
        state.advance(history.len() - 1);
        // A series' samples depend on its name, and not on which others are there.
        let rng = Stream::new(self.request.seed).named(&history.record.name);
        work(&SeriesSampler { plan: self, series, history: &history, state, rng })
    }
}

impl SeriesSampler<'_> {
    /// At the times after the inner ones, `[samples, times, variables]`.
    fn sample_forecast(&self, indices: Range<usize>, mode: SamplingMode) -> Result<Vec<f64>> {
        if self.series.inner_count == self.series.future.len() {
            return Ok(Vec::new());
        }
        let later = self.series.select_times(self.series.inner_count..self.series.future.len());
        let view = SeriesView { record: &later.future, offsets: later.offsets, locations: &[], ..later.history };
        let origin = self.history.timeline.get(self.history.len() - 1);
        let timeline = self.plan.model.predictor.preprocessor.build_timeline(view, Some(origin));
        let values = self.state.sample(&timeline.list_points(0..later.future.len()), indices, mode, &self.rng)?;
        ensure!(
            !values.iter().any(|value| value.abs() >= MAX_MAGNITUDE),
            "the forecast of the series {} is past the limit of 1e150 by {}; ask for a nearer time",
            self.history.record.name,
            self.plan.clock.write(later.get_end_time())?
        );
        Ok(values)
    }

    /// The paths with these indices, `[paths, times, variables]`.
    pub fn sample_paths(&self, indices: Range<usize>) -> Result<Vec<f64>> {
        let later = self.sample_forecast(indices.clone(), SamplingMode::Recursive)?;
        if self.series.inner_count == 0 {
            return Ok(later);
        }
        let merged = MergedSeries::new(self.series);
        let prepared = self.plan.model.predictor.preprocessor.prepare(merged.get_view());
        let inner = Bridges::new(&self.state, &prepared).sample(
            &merged.targets,
            indices.clone(),
            Dependence::Paths,
            &self.rng,
        )?;
        let parts = (0..indices.len()).flat_map(|path| {
            [&inner, &later].map(|part| &part[path * part.len() / indices.len()..][..part.len() / indices.len()])
        });
        Ok(parts.flatten().copied().collect())
    }

    /// Time by time, each variable that can be forecast.
    pub fn summarise(&self, sample_count: usize, quantiles: &[f64]) -> Result<Vec<MarginalForecast>> {
        let width = self.plan.count_variables();
        let observation_models = self.state.list_observation_models();
        let mut forecasts = Vec::new();
        let mut append = |times: &[f64], samples: Vec<f64>, is_included: &(dyn Fn(usize) -> bool + Sync)| {
            let cell_count = times.len() * width;
            let summarise_cell = |cell: usize| {
                let distribution = EmpiricalDistribution::new(samples[cell..].iter().step_by(cell_count).copied());
                let observation = observation_models.get(cell % width).copied().flatten();
                MarginalForecast::new(times[cell / width], cell % width, &distribution, quantiles, observation)
            };
            let cells = (0..cell_count).into_par_iter().filter(|&cell| !samples[cell].is_nan() && is_included(cell));
            forecasts.par_extend(cells.map(summarise_cell));
        };
        let (inner_times, later_times) = self.series.future.times.split_at(self.series.inner_count);
        if !inner_times.is_empty() {
            let merged = MergedSeries::new(self.series);
            let prepared = self.plan.model.predictor.preprocessor.prepare(merged.get_view());
            let mut bridges = Bridges::new(&self.state, &prepared);
            let includes_observed = !matches!(self.plan.request.ahead, Ahead::Missing);
            for chunk in merged.list_chunks(sample_count) {
                let rows = &merged.targets[chunk.clone()];
                let samples = bridges.sample(rows, 0..sample_count, Dependence::Marginals, &self.rng)?;
                let is_missing = |cell: usize| merged.record.value(rows[cell / width], cell % width).is_nan();
                append(&inner_times[chunk], samples, &|cell| includes_observed || is_missing(cell));
            }
        }
        append(later_times, self.sample_forecast(0..sample_count, SamplingMode::OneStep)?, &|_| true);
        Ok(forecasts)
    }
}
