//! The training examples of a recurrent flow: the base's forecasts from every origin, with the values that followed.
//!
//! Each origin predicts the next row, and others at log-uniform lags up to the horizon.

use anyhow::Result;
use nsf_core::parts::{Anchor, RecurrentBatch, Target};
use nsf_core::{Stream, Tensor};
use nsf_nn::{Objective, Step, Weights};
use rayon::prelude::*;

use super::{History, RecurrentFlow};
use crate::model::linear::marginal::CellForecast;
use crate::model::linear::tracker::SeriesTracker;
use crate::model::linear::{Detail, LinearBase};
use crate::preprocess::Segment;
use crate::preprocess::observation::LatentInterval;

/// The lags that are stored for each origin: as many as make this many cells in all, within limits.
const STORED_CELLS: usize = 80_000;
const MIN_LAG_COUNT: usize = 3;
const MAX_LAG_COUNT: usize = 12;
/// The most cells behind a validation loss.
const VALIDATION_CELLS: usize = 20_000;
/// A censored value is spread over this many of the base's standard deviations beyond its bound.
const CENSORED_SPREAD: f64 = 1.0;

struct Cell {
    column: usize,
    anchor: Anchor,
    target: Target,
}

/// One later row, seen from an origin.
struct Example {
    row: usize,
    cells: Vec<Cell>,
}

struct SeriesExamples {
    history: History,
    first_origin: usize,
    /// For each origin from the first on.
    origins: Vec<Vec<Example>>,
}

/// The examples of some series.
pub(crate) struct Examples {
    series: Vec<SeriesExamples>,
    /// The number of origins up to the end of each series.
    origin_counts: Vec<usize>,
}

fn create_cell(forecast: &CellForecast, value: f64, rng: &mut Stream) -> Option<Cell> {
    let anchor = forecast.anchor?;
    let marginal = &forecast.marginals[0];
    let observation = marginal.decoder.observation;
    let interval = observation.to_interval(value, None).filter(|_| observation.is_possible(value, None))?;
    let LatentInterval { lower, upper, .. } = interval.standardise(marginal.latent.mean, marginal.latent.sd);
    // A knot on the edge between two intervals would cost nothing for either, so each value is spread within its own.
    let fraction = rng.uniform(0.0, 1.0);
    let [lower, upper] = match [lower, upper].map(f64::is_finite) {
        [true, true] => [lower + fraction * (upper - lower); 2],
        _ => [lower + fraction * CENSORED_SPREAD, upper - fraction * CENSORED_SPREAD],
    };
    Some(Cell { column: forecast.column, anchor, target: Target { lower: lower as f32, upper: upper as f32 } })
}

impl Examples {
    /// The examples whose targets are in `segments`.
    pub fn new(flow: &RecurrentFlow, base: &LinearBase, segments: &[Segment], rng: &Stream) -> Result<Self> {
        let width = base.shared.len();
        let row_count: usize = segments.iter().map(|segment| segment.rows.len()).sum();
        let lag_count = (STORED_CELLS / (row_count * width.isqrt()).max(1)).clamp(MIN_LAG_COUNT, MAX_LAG_COUNT);
        let build_series = |&Segment { series, ref rows }: &Segment| -> Result<SeriesExamples> {
            let rng = &mut rng.named(&series.record.name);
            let times = &series.timeline.times[..rows.end];
            let first_origin = rows.start.saturating_sub(1);
            let mut tracker = SeriesTracker::new(base, series, rows.end - 1, Detail::Mode);
            let mut list_examples = |origin: usize| {
                tracker.advance(origin);
                let max_lag =
                    times[origin + 1..].partition_point(|time| time - times[origin] <= flow.spec.config.horizon).max(1);
                let sample_lag = |index: usize| {
                    let fraction = (index as f64 + rng.uniform(0.0, 1.0)) / lag_count as f64;
                    ((max_lag as f64 + 1.0).powf(fraction) as usize).min(max_lag)
                };
                let lags: Vec<usize> = (0..lag_count).map(sample_lag).collect();
                let create_example = |lag: usize| {
                    let row = origin + lag;
                    let columns = (0..width).filter(|&column| !series.record.value(row, column).is_nan());
                    let forecast = tracker.forecast_row(series.timeline.get(row), 1, columns);
                    let cells = forecast
                        .cells
                        .iter()
                        .filter_map(|cell| create_cell(cell, series.record.value(row, cell.column), rng));
                    Example { row, cells: cells.collect() }
                };
                lags.into_iter().map(create_example).collect()
            };
            let origins = (first_origin..rows.end - 1).map(&mut list_examples).collect();
            tracker.advance(rows.end - 1);
            Ok(SeriesExamples { history: flow.build_history(&tracker, 0..rows.end)?, first_origin, origins })
        };
        let usable = segments.par_iter().filter(|segment| segment.rows.end > segment.rows.start.max(1));
        let series: Vec<SeriesExamples> =
            usable.map(build_series).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
        let origin_counts = series.iter().scan(0, |total, one| {
            *total += one.origins.len();
            Some(*total)
        });
        Ok(Self { origin_counts: origin_counts.collect(), series })
    }

    fn count_origins(&self) -> usize {
        self.origin_counts.last().copied().unwrap_or(0)
    }

    /// Pushes the window around the origin `index`, with `example_count` examples for each of its origins.
    fn push_window(
        &self,
        batch: &mut ExampleBatch,
        index: usize,
        example_count: usize,
        rng: &mut Stream,
    ) -> nsf_core::Result<()> {
        let position = self.origin_counts.partition_point(|&count| count <= index);
        let SeriesExamples { history, first_origin, origins } = &self.series[position];
        let end = first_origin + origins.len();
        let window = batch.flow.spec.config.select_window(end - (self.origin_counts[position] - index), end);
        batch.inputs.push_window(&history.series, &history.residuals, window.clone())?;
        if batch.is_training {
            batch.inputs.apply_calendar_dropout(rng);
        }
        for origin in window.start.max(*first_origin)..window.end {
            let examples = &origins[origin - first_origin];
            for Example { row, cells } in examples.iter().cycle().skip(rng.below(examples.len())).take(example_count) {
                batch.inputs.push_query(origin - window.start, history.series.time_point(*row));
                for cell in cells {
                    let value = Some(history.series.row(*row)[cell.column])
                        .filter(|value| batch.is_training && !value.is_nan());
                    batch.inputs.push_training_cell(cell.column, cell.anchor, value);
                }
                batch.targets.extend(cells.iter().map(|cell| cell.target));
            }
        }
        Ok(())
    }
}

struct ExampleBatch<'a> {
    flow: &'a RecurrentFlow,
    inputs: RecurrentBatch<'a>,
    targets: Vec<Target>,
    /// Whether the targets are among the values of the calendar.
    is_training: bool,
}

impl<'a> ExampleBatch<'a> {
    fn new(flow: &'a RecurrentFlow, is_training: bool) -> nsf_core::Result<Self> {
        Ok(Self { flow, inputs: flow.networks[0].create_batch()?, targets: Vec::new(), is_training })
    }

    fn compute_loss(&self, weights: &Tensor) -> nsf_core::Result<Tensor> {
        self.flow.networks[0].compute_loss(weights, &self.inputs, &self.targets)
    }
}

/// The approximate CRPS of a flow of one network, in units of the base's standard deviation.
pub(crate) struct RecurrentObjective<'a> {
    flow: &'a RecurrentFlow,
    training: &'a Examples,
    validation: ExampleBatch<'a>,
}

impl<'a> RecurrentObjective<'a> {
    pub fn new(flow: &'a RecurrentFlow, training: &'a Examples, held_out: &Examples) -> Result<Self> {
        anyhow::ensure!(training.count_origins() > 0, "no series has two rows to learn from");
        flow.networks[0].fit_calendar(training.series.iter().map(|one| &one.history.series))?;
        let mut validation = ExampleBatch::new(flow, false)?;
        let rng = &mut Stream::new(0);
        let origin_count = held_out.count_origins();
        let window_count = origin_count.div_ceil(flow.spec.config.rows).max(held_out.series.len());
        for window in 0..window_count {
            // Any first part of this sequence is spread evenly.
            let fraction = (0.5 + window as f64 * crate::data::univariate::GOLDEN_FRACTION).fract();
            if validation.targets.len() < VALIDATION_CELLS {
                held_out.push_window(&mut validation, (fraction * origin_count as f64) as usize, MIN_LAG_COUNT, rng)?;
            }
        }
        Ok(Self { flow, training, validation })
    }
}

impl Objective for RecurrentObjective<'_> {
    fn weights(&self) -> &Weights {
        nsf_core::Forecaster::weights(&self.flow.networks[0])
    }

    fn loss(&self, _: Step, rng: &mut Stream) -> nsf_core::Result<Tensor> {
        let mut batch = ExampleBatch::new(self.flow, true)?;
        for _ in 0..self.flow.spec.config.batch {
            self.training.push_window(&mut batch, rng.below(self.training.count_origins()), 1, rng)?;
        }
        batch.compute_loss(self.weights().tracked())
    }

    fn validation(&self, _: &mut Stream) -> nsf_core::Result<Option<f64>> {
        if self.validation.targets.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.validation.compute_loss(&self.weights().detached())?.to_scalar::<f32>()?.into()))
    }
}
