//! A request, checked against a model and a history: which times to forecast for each series.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use nsf_core::parts::count_transitions;
use nsf_data::{Mention, Span, TimeFormat, message, same_name};

use crate::data::observations::SeriesView;
use crate::{Error, Model, Observations, Record, demand};

/// The most times of one series, and of all together.
const MAX_SERIES_TIMES: usize = 1_000_000;
const MAX_TIMES: usize = 50_000_000;
/// The most samples of one time.
const MAX_SAMPLES: usize = 10_000_000;
/// The most transitions, over all samples of all series.
pub(crate) const MAX_TRANSITIONS: f64 = 1e10;
/// Future times whose UTC offset is further than this from the history's are written in another zone.
const MAX_OFFSET_CHANGE: i32 = 3600;

/// Which times to forecast.
#[derive(Clone, Debug)]
pub enum Ahead {
    /// From the end of each series.
    Horizon {
        /// How far.
        span: Span,
        /// The step, if times before the horizon are forecast too.
        every: Option<Span>,
    },
    /// Given times, with their controls. [`Observations::read_future`] reads them.
    At(Box<Observations>),
    /// The times of the history's rows that lack a value.
    Missing,
}

/// What to forecast or sample.
#[derive(Clone, Debug)]
pub struct Request {
    /// Which times.
    pub ahead: Ahead,
    /// Samples of each.
    pub samples: usize,
    /// The probabilities of a forecast's quantiles.
    pub quantiles: Vec<f64>,
    /// The seed.
    pub seed: u64,
}

impl Request {
    /// With 2,000 samples, and the median and the central 90%.
    pub fn new(ahead: Ahead) -> Self {
        Self { ahead, samples: 2000, quantiles: vec![0.05, 0.5, 0.95], seed: 0 }
    }
}

/// The span in the unit of the data's times.
pub(crate) fn convert_span(span: Span, data: &Observations) -> Result<Span> {
    let problem = match (span, data.clock.is_dated()) {
        (Span::Number(number), true) if let Some(span) = data.clock.convert_epoch_span(number) => return Ok(span),
        (Span::Number(_), false) => return Ok(span),
        (Span::Months(months), false) if same_name(&data.columns.time, "year") => {
            return Ok(Span::Number(months as f64 / 12.0));
        }
        (Span::Number(number), true) => format!("the times are dates, so a span needs a unit, as in {number}d"),
        (_, true) => return Ok(span),
        (_, false) => {
            "the times are plain numbers, so a span is a number in their unit, with no letter after it".into()
        }
    };
    Err(Error::usage(problem).into())
}

pub(crate) fn check_quantiles(quantiles: &[f64]) -> Result<()> {
    demand!(
        quantiles.len() <= 1000 && quantiles.iter().all(|&p| p > 0.0 && p < 1.0),
        "quantiles must lie between 0 and 1, as in 0.05,0.5,0.95, and be at most 1000"
    );
    Ok(())
}

/// What to forecast of one series.
#[derive(Clone)]
pub(crate) struct SeriesPlan<'a> {
    pub history: SeriesView<'a>,
    /// The times, with the controls at each.
    pub future: Cow<'a, Record>,
    /// Their UTC offsets, as in a [`SeriesView`].
    pub offsets: &'a [i32],
    /// The number of times, from the first, that are conditioned on the rows before and after them.
    pub inner_count: usize,
}

impl<'a> SeriesPlan<'a> {
    /// With the controls that hold in the history at each time, and at its last UTC offset.
    pub fn new(history: SeriesView<'a>, times: Vec<f64>) -> Self {
        let offsets = &history.offsets[history.offsets.len().saturating_sub(1)..];
        let find_row = |&time: &f64| history.record.times.partition_point(|&other| other <= time).saturating_sub(1);
        let controls = times.iter().map(find_row).flat_map(|row| history.record.controls_at(row)).copied().collect();
        Self { history, future: Cow::Owned(Record { times, controls, ..Record::default() }), offsets, inner_count: 0 }
    }

    /// The plan of some of its times, which must not be empty.
    pub fn select_times(&self, indices: Range<usize>) -> Self {
        let controls = indices.clone().flat_map(|index| self.future.controls_at(index)).copied().collect();
        Self {
            history: self.history,
            future: Cow::Owned(Record {
                times: self.future.times[indices.clone()].to_vec(),
                controls,
                ..Record::default()
            }),
            offsets: &self.offsets[indices.start.min(self.offsets.len().saturating_sub(1))..],
            inner_count: self.inner_count.clamp(indices.start, indices.end) - indices.start,
        }
    }

    pub fn get_origin_time(&self) -> f64 {
        self.history.record.times[self.history.record.len() - 1]
    }

    pub fn get_end_time(&self) -> f64 {
        self.future.times[self.future.len() - 1]
    }
}

/// A request that a model can answer.
pub struct Plan<'a> {
    pub(crate) model: &'a Model,
    pub(crate) history: &'a Observations,
    pub(crate) request: &'a Request,
    pub(crate) series: Vec<SeriesPlan<'a>>,
    /// The form in which the times come back.
    pub(crate) clock: TimeFormat,
    pub(crate) is_imputation: bool,
    notes: Vec<String>,
}

fn check_time_count(per_series: f64, total: f64) -> Result<()> {
    demand!(
        per_series <= MAX_SERIES_TIMES as f64 && total <= MAX_TIMES as f64,
        "that asks for {total:.0} times, but the limit is {MAX_SERIES_TIMES} for a series and {MAX_TIMES} in all; use a longer step"
    );
    Ok(())
}

/// Whether a series with these `times` steps from one month's end to the next.
pub(crate) fn has_month_ends(clock: &TimeFormat, times: &[f64]) -> bool {
    times.iter().rev().take(2).all(|&time| clock.is_month_end(time))
}

fn plan_horizon<'a>(history: &'a Observations, span: Span, every: Option<Span>) -> Result<Vec<SeriesPlan<'a>>> {
    let clock = &history.clock;
    let span = convert_span(span, history)?;
    let every = every.map_or(Ok(span), |every| convert_span(every, history))?;
    demand!(every.length() <= span.length() * 1.02, "the step is longer than the horizon; swap them");
    let dynamic = history.columns.covariates.iter().filter(|covariate| !covariate.is_static);
    ensure!(
        history.columns.count_dynamic_controls() == 0,
        Error::Usage(message![
            format!(
                "the model has the controls {:?}, so it needs their future values; give them with ",
                dynamic.map(|covariate| &covariate.name).collect::<Vec<_>>()
            ),
            Mention::Parameter("at"),
        ])
    );
    let time_count = span.length() / every.length();
    check_time_count(time_count, time_count * history.records.len() as f64)?;
    let plan_series = |series: SeriesView<'a>| {
        let last = series.record.times[series.record.len() - 1];
        let has_month_ends = has_month_ends(clock, &series.record.times);
        let end = clock.after(last, span, 1, has_month_ends)?;
        let mut times = Vec::new();
        while times.last() != Some(&end) {
            let time = clock.after(last, every, times.len() as i64 + 1, has_month_ends)?;
            demand!(
                time > *times.last().unwrap_or(&last),
                "the step is too short to tell apart from the time {}",
                clock.write(last)?
            );
            times.push(if time < end - 1e-6 * every.length() { time } else { end });
        }
        // A horizon that ends on a weekend is no business day.
        if matches!(every, Span::BusinessDays(_)) && times.len() > 1 && clock.is_weekend(end) {
            times.pop();
        }
        Ok(SeriesPlan::new(series, times))
    };
    history.list_series().into_iter().map(plan_series).collect()
}

fn plan_given_times<'a>(history: &'a Observations, future: &'a Observations) -> Result<Vec<SeriesPlan<'a>>> {
    ensure!(
        future.clock.is_dated() == history.clock.is_dated(),
        "the times to forecast and those of the history must both be dates, or both numbers"
    );
    ensure!(
        future.columns.controls == history.columns.controls,
        "the times to forecast need the controls {:?}",
        history.columns.controls
    );
    let plan_series = |past: SeriesView<'a>, later: SeriesView<'a>| {
        let mut plan = SeriesPlan { future: Cow::Borrowed(later.record), ..SeriesPlan::new(past, Vec::new()) };
        if !later.offsets.is_empty()
            && (later.get_offset(0) - past.get_offset(past.record.len() - 1)).abs() <= MAX_OFFSET_CHANGE
        {
            // UTC stands for no zone in particular, so it says nothing of summer time.
            plan.offsets = if later.offsets.iter().all(|&offset| offset == 0) && !past.offsets.contains(&0) {
                plan.offsets
            } else {
                later.offsets
            };
        }
        plan
    };
    let plans: Vec<SeriesPlan> = match (&future.columns.series, &history.columns.series, &future.list_series()[..]) {
        (None, _, &[later]) | (_, None, &[later]) => {
            history.list_series().into_iter().map(|past| plan_series(past, later)).collect()
        }
        (.., requested) => {
            let known: HashMap<&str, SeriesView> =
                history.list_series().into_iter().map(|past| (past.record.name.as_str(), past)).collect();
            let plan_by_name = |&later: &SeriesView<'a>| {
                let name = later.record.name.as_str();
                let past = known
                    .get(name)
                    .with_context(|| format!("the series {name} is asked for, but the history does not have it"))?;
                Ok(plan_series(*past, later))
            };
            requested.iter().map(plan_by_name).collect::<Result<_>>()?
        }
    };
    let time_counts = plans.iter().map(|plan| plan.future.len() as f64);
    check_time_count(time_counts.clone().fold(0.0, f64::max), time_counts.sum())?;
    Ok(plans)
}

/// The series that lack no value are left out.
fn plan_missing_cells(history: &Observations) -> Vec<SeriesPlan<'_>> {
    let width = history.columns.values.len();
    let plan_series = |(index, series): (usize, SeriesView<'_>)| {
        let rows = series.record.times.iter().zip(series.record.values.chunks(width));
        let incomplete = rows.filter(|(_, values)| values.iter().any(|value| value.is_nan())).map(|(time, _)| time);
        let mut times: Vec<f64> = incomplete.chain(history.get_empty_times(index)).copied().collect();
        times.sort_unstable_by(f64::total_cmp);
        times
    };
    let series = history.list_series();
    let times = series.iter().copied().enumerate().map(plan_series);
    series
        .iter()
        .zip(times)
        .filter(|(_, times)| !times.is_empty())
        .map(|(&one, times)| SeriesPlan::new(one, times))
        .collect()
}

impl Model {
    /// Checks a request against the limits, and finds its times. Nothing is sampled yet.
    pub fn plan<'a>(&'a self, history: &'a Observations, request: &'a Request) -> Result<Plan<'a>> {
        self.create_plan(history, request, false)
    }

    /// The same, for [`Plan::forecasts`] that are given the rows after their times too.
    pub fn plan_imputation<'a>(&'a self, history: &'a Observations, request: &'a Request) -> Result<Plan<'a>> {
        self.create_plan(history, request, true)
    }

    fn create_plan<'a>(
        &'a self,
        history: &'a Observations,
        request: &'a Request,
        is_imputation: bool,
    ) -> Result<Plan<'a>> {
        self.check_compatible(history)?;
        demand!(
            (1..=MAX_SAMPLES).contains(&request.samples),
            "{} samples are asked for, but the limits are 1 and {MAX_SAMPLES}",
            request.samples
        );
        check_quantiles(&request.quantiles)?;
        let mut series = match &request.ahead {
            Ahead::Horizon { span, every } => plan_horizon(history, *span, *every)?,
            Ahead::At(future) => plan_given_times(history, future)?,
            Ahead::Missing => plan_missing_cells(history),
        };
        for plan in series.iter_mut().filter(|plan| is_imputation || plan.future.times[0] < plan.get_origin_time()) {
            plan.inner_count = plan.future.times.partition_point(|&time| time <= plan.get_origin_time());
            ensure!(
                plan.inner_count == 0 || self.predictor.base.is_some(),
                "a model of format 1 has no distribution inside a series; ask for later times, or fit it again"
            );
        }
        let ends =
            series.iter().flat_map(|plan| plan.future.times.iter().take(2).chain(plan.future.times.last())).copied();
        let clock = match &request.ahead {
            Ahead::Horizon { .. } => history.clock.fitting(ends.clone()),
            Ahead::At(future) => future.clock.clone(),
            Ahead::Missing => history.clock.clone(),
        };
        ends.reduce(f64::max).map(|end| clock.write(end)).transpose()?;

        if self.references.iter().any(Option::is_some) {
            let reach = self.predictor.get_reach(&self.summary.settings);
            let distances = series.iter().map(|plan| {
                let before_start = plan.history.record.times[0] - plan.future.times[0];
                (plan.get_end_time() - plan.get_origin_time()).max(before_start).max(0.0)
            });
            let furthest = distances.clone().fold(0.0, f64::max);
            demand!(
                count_transitions(furthest, reach).is_ok(),
                "{} ahead is beyond the limit of a million times the model's reach of {}; ask for a nearer time",
                clock.describe(furthest),
                clock.describe(reach)
            );
            let step_count =
                series.iter().map(|plan| plan.future.len() as f64).sum::<f64>() + distances.sum::<f64>() / reach;
            let work = step_count * request.samples as f64;
            demand!(
                work <= MAX_TRANSITIONS,
                "that takes {work:.0} transitions, but the limit is {MAX_TRANSITIONS}; ask for fewer samples, times or series"
            );
        }
        let plan = Plan { model: self, history, request, series, clock, is_imputation, notes: Vec::new() };
        Ok(Plan { notes: plan.list_warnings(), ..plan })
    }
}

impl Plan<'_> {
    /// Warnings of what the forecast rests on, such as an outlier or a control value that training never had.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
