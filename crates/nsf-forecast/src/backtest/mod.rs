//! Forecasts from rolling origins, scored on the rows that followed.
//!
//! The model is chosen and fitted once, on the rows up to the first origin. At each later origin it has filtered the
//! rows up to it. So a forecast reads no later value, and of later rows only their times and controls.

mod origins;
mod output;

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use nsf_base::statistics::{EmpiricalDistribution, mean};
use nsf_core::{SamplingMode, Stream};
use nsf_data::{Mention, Span, message};
use rayon::prelude::*;

use self::origins::{Window, select_windows};
use crate::evaluate::cases::list_cases;
use crate::evaluate::score::{ScoreTotals, list_scored_columns};
use crate::figure::FAN_PROBABILITIES;
use crate::model::{MAX_MAGNITUDE, check_values};
use crate::predict::forecast::{MAX_HELD_NUMBERS, map_in_order};
use crate::predict::plan::{MAX_TRANSITIONS, check_quantiles, convert_span};
use crate::preprocess::support::Constraint;
use crate::preprocess::{PreparedSeries, Segment};
use crate::{
    Error, Forecast, MarginalForecast, Measures, Model, Monitor, Observations, Record, Scores, Settings, demand,
};

/// The most numbers in all forecasts, which are held in memory.
const MAX_RESULT_NUMBERS: usize = 200_000_000;
/// The samples behind all densities that have no closed form.
const DENSITY_SAMPLES: usize = 200_000;

/// What to backtest.
#[derive(Clone, Debug)]
pub struct BacktestRequest {
    /// Each origin forecasts every row up to this far after it.
    pub horizon: Span,
    /// The number of origins. If not given, as many as fit in the last quarter of the rows, from 10 to 100.
    pub origins: Option<usize>,
    /// Samples behind each forecast.
    pub samples: usize,
    /// The probabilities of the quantiles.
    pub quantiles: Vec<f64>,
}

impl BacktestRequest {
    /// With the default origins, 1,000 samples, and the median and the central 90%.
    pub fn new(horizon: Span) -> Self {
        Self { horizon, origins: None, samples: 1000, quantiles: vec![0.05, 0.5, 0.95] }
    }
}

/// What became of the forecast of one variable at one time.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The observed value, or NaN.
    pub actual: f64,
    /// The fraction of the samples below it, with ties broken at random. It is uniform if the forecasts are calibrated.
    pub rank: f64,
    pub(crate) fan: [f64; FAN_PROBABILITIES.len()],
}

/// The forecast of one series from one origin.
#[derive(Clone, Debug)]
pub struct BacktestForecast {
    /// The last time whose rows it has read.
    pub origin: f64,
    /// At each of the series' rows within the horizon.
    pub forecast: Forecast,
    /// One for each of the forecast's outlooks.
    pub outcomes: Vec<Outcome>,
}

/// The results of a backtest.
#[derive(Debug)]
pub struct Backtest<'a> {
    /// The model of the rows up to the first origin.
    pub model: Model,
    /// The origins' times, in order.
    pub origins: Vec<f64>,
    /// By origin, and then by series.
    pub forecasts: Vec<BacktestForecast>,
    /// Over all of them.
    pub scores: Scores,
    pub(crate) data: &'a Observations,
    pub(crate) request: &'a BacktestRequest,
}

/// The rows of one series that one origin forecasts. The row before them is the last that it reads.
struct Task {
    origin: f64,
    rows: Range<usize>,
}

/// A series with its tasks, of which there is at least one.
struct Job<'a> {
    series: &'a PreparedSeries<'a>,
    tasks: &'a [Task],
}

fn list_tasks(record: &Record, windows: &[Window]) -> Vec<Task> {
    let count_rows = |limit: f64| record.times.partition_point(|&time| time <= limit);
    let first = windows.partition_point(|window| window.origin < record.times[0]);
    let within = windows[first..].iter().take_while(|window| window.origin < record.times[record.len() - 1]);
    let tasks =
        within.map(|window| Task { origin: window.origin, rows: count_rows(window.origin)..count_rows(window.end) });
    tasks.filter(|task| !task.rows.is_empty()).collect()
}

impl BacktestRequest {
    fn check_limits(&self, tasks: &[Vec<Task>], width: usize) -> Result<()> {
        check_quantiles(&self.quantiles)?;
        demand!(self.samples > 1, "a forecast's standard deviation needs at least 2 samples");
        let cell_counts = tasks.iter().flatten().map(|task| task.rows.len() * width);
        let total: usize = cell_counts.clone().sum();
        ensure!(
            cell_counts.max().unwrap_or(0).saturating_mul(self.samples) <= MAX_HELD_NUMBERS,
            Error::Usage(message![
                format!("an origin needs more than the limit of {MAX_HELD_NUMBERS} numbers at once; ask for fewer "),
                Mention::Parameter("samples"),
                " or a shorter ",
                Mention::Parameter("horizon"),
            ])
        );
        ensure!(
            total * (self.quantiles.len() + 32) <= MAX_RESULT_NUMBERS
                && total as f64 * self.samples as f64 <= MAX_TRANSITIONS,
            Error::Usage(message![
                format!("{total} forecasts of {} samples are past the limit; ask for fewer ", self.samples),
                Mention::Parameter("origins"),
                " or a shorter ",
                Mention::Parameter("horizon"),
            ])
        );
        Ok(())
    }
}

/// One series' forecasts, with the measures of each of their cells.
struct SeriesResults {
    forecasts: Vec<BacktestForecast>,
    /// `[tasks][rows, variables]`, with no NLL. There is none for a variable that is not forecast.
    measures: Vec<Vec<Option<Measures>>>,
}

impl Model {
    fn forecast_tasks(
        &self,
        &Job { series, tasks }: &Job,
        request: &BacktestRequest,
        monitor: &Monitor,
    ) -> Result<SeriesResults> {
        let record = series.record;
        let width = record.values.len() / record.len();
        let mut state = self.predictor.start(series, tasks[0].rows.start - 1);
        let mut results = SeriesResults { forecasts: Vec::new(), measures: Vec::new() };
        for Task { origin, rows } in tasks {
            monitor.check_cancellation()?;
            state.advance(rows.start - 1);
            let rng = Stream::new(self.summary.settings.seed).named(&record.name).numbered(rows.start as u64);
            let targets = series.timeline.list_points(rows.clone());
            let samples = state.sample(&targets, 0..request.samples, SamplingMode::Recursive, &rng)?;
            ensure!(
                !samples.iter().any(|value| value.abs() >= MAX_MAGNITUDE),
                "a forecast of the series {} is past the limit of 1e150; shorten the horizon",
                record.name
            );
            let observation_models = state.list_observation_models();
            let actuals = &record.values[rows.start * width..rows.end * width];
            let tie_breaker = rng.named("ranks");
            let summarise_cell = |(cell, &actual): (usize, &f64)| {
                let samples = samples[cell..].iter().step_by(actuals.len()).copied();
                samples.clone().next().filter(|sample| !sample.is_nan())?;
                let distribution = EmpiricalDistribution::new(samples.clone());
                let time = record.times[rows.start + cell / width];
                let observation = observation_models[cell % width];
                let outlook = MarginalForecast::new(time, cell % width, &distribution, &request.quantiles, observation);
                let tie = tie_breaker.numbered(cell as u64).uniform(0.0, 1.0);
                let rank = mean(samples.map(|x| if x == actual { tie } else { f64::from(x < actual) }));
                let outcome = Outcome {
                    actual,
                    rank: if actual.is_nan() { f64::NAN } else { rank },
                    fan: FAN_PROBABILITIES.map(|probability| distribution.quantile(probability)),
                };
                Some((outlook, outcome, Measures::from_distribution(&distribution, request.samples, actual)))
            };
            let cells: Vec<_> = actuals.par_iter().enumerate().map(summarise_cell).collect();
            results.measures.push(cells.iter().map(|cell| cell.as_ref().map(|(.., measures)| *measures)).collect());
            let (outlooks, outcomes) =
                cells.into_iter().flatten().map(|(outlook, outcome, _)| (outlook, outcome)).unzip();
            let forecast = Forecast { series: record.name.clone(), outlooks };
            results.forecasts.push(BacktestForecast { origin: *origin, forecast, outcomes });
        }
        Ok(results)
    }

    /// The NLL is that of [`Self::score`]. The other measures are those of the paths behind the forecasts.
    fn score_tasks(&self, jobs: &[Job], results: &[SeriesResults], monitor: &Monitor) -> Result<Scores> {
        let columns = list_scored_columns(&self.references);
        let width = self.references.len();
        let mut cases = Vec::new();
        let mut path_measures = Vec::new();
        for (&Job { series, tasks }, results) in jobs.iter().zip(results) {
            for (Task { rows, .. }, measures) in tasks.iter().zip(&results.measures) {
                for case in list_cases(&Segment { series, rows: rows.clone() }, &columns, |_| Some(rows.start - 1)) {
                    path_measures.push(&measures[(case.target - rows.start) * width..]);
                    cases.push(case);
                }
            }
        }
        ensure!(
            !cases.is_empty(),
            message![
                "no variable that changes up to the first origin has a value within a horizon, so there is nothing to score; ask for fewer ",
                Mention::Parameter("origins"),
            ]
        );
        let mut rows = self.predictor.score_cases(&cases, &self.references, DENSITY_SAMPLES, monitor)?;
        for ((case, row), measures) in cases.iter().zip(&mut rows).zip(path_measures) {
            for (column, cell) in case.iter_columns().zip(&mut row.cells) {
                *cell = measures[column].map_or(*cell, |measures| Measures { nll: cell.nll, ..measures });
            }
        }
        let mut totals = ScoreTotals::default();
        totals.add_rows(&cases, &rows, &self.references);
        totals.average(&self.summary.columns).context("the scores are not finite; check the data for a change of units")
    }
}

impl<'a> Backtest<'a> {
    /// Fits a model to the rows up to the first origin, and forecasts from all.
    pub fn run(
        data: &'a Observations,
        settings: &Settings,
        request: &'a BacktestRequest,
        monitor: &Monitor,
    ) -> Result<Self> {
        check_values(data, &Constraint::list(&data.columns, &settings.bounds)?)?;
        let windows = select_windows(data, convert_span(request.horizon, data)?, request.origins)?;
        let tasks: Vec<Vec<Task>> = data.records.iter().map(|record| list_tasks(record, &windows)).collect();
        request.check_limits(&tasks, data.columns.values.len())?;

        let first_origin = windows[0].origin;
        let training = data.crop(|_, record| 0..record.times.partition_point(|&time| time <= first_origin));
        let model = Model::fit_monitored(&training, settings, monitor).map_err(|error| {
            let time = data.clock.write(first_origin).unwrap_or_default();
            Error::from(error).with_context(message![
                format!("the rows up to the first origin, {time}, which fewer "),
                Mention::Parameter("origins"),
                " or a shorter ",
                Mention::Parameter("horizon"),
                " would delay"
            ])
        })?;
        let prepared = model.predictor.preprocessor.prepare_all(data);
        let jobs = prepared.iter().zip(&tasks).map(|(series, tasks)| Job { series, tasks });
        let jobs: Vec<Job> = jobs.filter(|job| !job.tasks.is_empty()).collect();
        let results = map_in_order(&jobs, |job| model.forecast_tasks(job, request, monitor))?;
        let scores = model.score_tasks(&jobs, &results, monitor)?;
        let mut forecasts: Vec<_> = results.into_iter().flat_map(|results| results.forecasts).collect();
        forecasts.sort_by(|a, b| a.origin.total_cmp(&b.origin));
        let origins = windows.iter().map(|window| window.origin).collect();
        Ok(Self { model, origins, forecasts, scores, data, request })
    }
}

/// The origins, the model, and the table of scores.
impl fmt::Display for Backtest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let clock = &self.data.clock;
        let [first, last] =
            [0, self.origins.len() - 1].map(|index| clock.write(self.origins[index]).unwrap_or_default());
        let summary = self.model.summary();
        writeln!(f, "{:12}{}, from {first} to {last}", "origins", self.origins.len())?;
        writeln!(f, "{:12}{}, fitted on the {} rows up to the first", "model", summary.model, summary.counts.rows)?;
        writeln!(f, "\nScores on {} rows, each forecast from its origin", self.scores.transitions)?;
        self.scores.write_table(f, &self.data.columns)
    }
}
