//! Predicts single rows from earlier ones: the density of the row, and samples of each of its values.

use anyhow::Result;
use nsf_base::statistics::{log_mean_exp, mean};
use nsf_core::Stream;
use nsf_core::parts::NormalScore;
use rayon::prelude::*;

use crate::Monitor;
use crate::model::linear::LinearBase;
use crate::model::linear::marginal::RowForecast;
use crate::model::markov::density::{MarkovCase, SampleBudget};
use crate::model::markov::frame::MarkovSeries;
use crate::model::predictor::Predictor;
use crate::preprocess::{Point, PreparedSeries, Segment};

/// The base's forecasts of about this many cells are held at once.
const CELL_BATCH_SIZE: usize = 4096;

/// A row to predict from the rows up to `origin`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Case<'a> {
    pub series: &'a PreparedSeries<'a>,
    pub origin: usize,
    pub target: usize,
    /// A bit for each scored column: one that the target has, and that was observed by the origin.
    pub columns: u64,
}

impl<'a> Case<'a> {
    pub fn has_column(&self, column: usize) -> bool {
        self.columns >> column & 1 == 1
    }

    pub fn iter_columns(&self) -> impl Iterator<Item = usize> + use<> {
        let columns = self.columns;
        (0..(u64::BITS - columns.leading_zeros()) as usize).filter(move |column| columns >> column & 1 == 1)
    }

    pub fn get_point(&self) -> Point<'a> {
        self.series.timeline.get(self.target)
    }

    pub fn get_value(&self, column: usize) -> f64 {
        self.series.record.value(self.target, column)
    }
}

/// The cases of a segment, on these `columns`. `find_origin` gives the last row that a target's prediction may read.
pub(crate) fn list_cases<'a>(
    segment: &Segment<'a>,
    columns: &[usize],
    find_origin: impl Fn(usize) -> Option<usize>,
) -> Vec<Case<'a>> {
    let record = segment.series.record;
    let has_value = |row: usize, column: usize| !record.value(row, column).is_nan();
    let first_rows: Vec<_> =
        columns.iter().map(|&column| (0..record.len()).find(|&row| has_value(row, column))).collect();
    let mut last_origin = 0;
    let create_case = |target: usize| {
        let origin = find_origin(target)?;
        // A month before several month ends is one day, so the latest time can step back within it.
        last_origin = origin.max(last_origin);
        let scored = columns
            .iter()
            .zip(&first_rows)
            .filter(|&(&column, first)| has_value(target, column) && first.is_some_and(|first| first <= origin));
        let columns = scored.map(|(column, _)| 1u64 << column).sum();
        (columns != 0).then_some(Case { series: segment.series, origin: last_origin, target, columns })
    };
    segment.rows.clone().filter_map(create_case).collect()
}

/// A model's prediction of one case.
pub(crate) struct Prediction<'a> {
    /// In the data's units, of the columns that have a density.
    pub log_density: f64,
    /// A bit for each column whose value is outside the model's support.
    pub columns_without_density: u64,
    /// That of each column alone. It is not finite where there is none.
    pub cell_log_densities: Vec<f64>,
    /// `[columns, samples]`
    pub samples: &'a [f64],
}

fn summarise_forecast<T>(
    base: &LinearBase,
    case: &Case,
    forecast: &RowForecast,
    sample_count: usize,
    rng: &mut Stream,
    summarise: impl Fn(&Case, Prediction) -> T,
) -> T {
    let mut log_density = 0.0;
    let mut columns_without_density = 0;
    let mut cell_log_densities = Vec::new();
    let mut scores = Vec::new();
    let mut samples = Vec::with_capacity(forecast.cells.len() * sample_count);
    for cell in &forecast.cells {
        let likelihoods: Vec<_> =
            cell.marginals.iter().filter_map(|marginal| marginal.evaluate(case.get_value(cell.column))).collect();
        let log_prob = log_mean_exp(likelihoods.iter().map(|one| one.log_prob));
        cell_log_densities.push(log_prob);
        if log_prob.is_finite() {
            log_density += log_prob;
            scores.push(NormalScore {
                variable: cell.column,
                score: mean(likelihoods.iter().map(|one| one.normal_score)),
            });
        } else {
            columns_without_density |= 1 << cell.column;
        }
        let end = samples.len() + sample_count;
        samples
            .extend(cell.marginals.iter().cycle().take(sample_count).map(|marginal| marginal.transform(rng.normal())));
        samples.resize(end, cell.last_value);
    }
    log_density += base.copula.log_density(&scores);
    summarise(case, Prediction { log_density, columns_without_density, cell_log_densities, samples: &samples })
}

/// One series' results from the base. The cases that have none are left to the direct or latent flow.
struct PartialResults<'a, T> {
    summaries: Vec<Option<T>>,
    markov: Option<MarkovSeries<'a>>,
}

impl Predictor {
    /// `summarise` of each case's prediction, in the cases' order. A series' cases come together, by increasing origin.
    pub fn predict_cases<T: Send>(
        &self,
        cases: &[Case],
        sample_count: usize,
        monitor: &Monitor,
        summarise: impl Fn(&Case, Prediction) -> T + Sync,
    ) -> Result<Vec<T>> {
        let groups: Vec<&[Case]> = cases.chunk_by(|a, b| std::ptr::eq(a.series, b.series)).collect();
        let results: Vec<_> =
            groups.par_iter().map(|cases| self.predict_series(cases, sample_count, monitor, &summarise)).collect();
        let results = results.into_iter().collect::<Result<Vec<_>>>()?;
        let mut pending = Vec::new();
        for (cases, PartialResults { summaries, markov }) in groups.iter().zip(&results) {
            let cases = cases.iter().zip(summaries).filter(|(_, summary)| summary.is_none());
            pending.extend(cases.filter_map(|(&case, _)| Some(MarkovCase { series: markov.as_ref()?, case })));
        }
        let budget = SampleBudget { count: sample_count, includes_targets: true };
        let from_flow = self.get_markov().map(|flow| flow.predict(&pending, budget, &mut Stream::new(0), &summarise));
        let mut from_flow = from_flow.transpose()?.into_iter().flatten();
        Ok(results
            .into_iter()
            .flat_map(|one| one.summaries)
            .filter_map(|summary| summary.or_else(|| from_flow.next()))
            .collect())
    }

    fn predict_series<'a, T: Send>(
        &'a self,
        cases: &[Case<'a>],
        sample_count: usize,
        monitor: &Monitor,
        summarise: &(impl Fn(&Case, Prediction) -> T + Sync),
    ) -> Result<PartialResults<'a, T>> {
        let series = cases[0].series;
        let mut state = self.start(series, cases[cases.len() - 1].origin);
        let mut summaries: Vec<Option<T>> = cases.iter().map(|_| None).collect();
        let flow_columns = self
            .get_markov()
            .iter()
            .flat_map(|flow| &flow.frame.variables)
            .fold(0u64, |bits, one| bits | 1 << one.column);
        let rng = Stream::new(0).named(&series.record.name);
        let batch_size = CELL_BATCH_SIZE.div_ceil(series.record.values.len() / series.len());
        for (cases, summaries) in cases.chunks(batch_size).zip(summaries.chunks_mut(batch_size)) {
            monitor.check_cancellation()?;
            let mut forecasts = Vec::new();
            let mut slots = Vec::new();
            for (case, summary) in cases.iter().zip(summaries) {
                state.advance(case.origin);
                let uses_base = case.columns & !flow_columns != 0 || state.select_markov(&[case.get_point()]).is_none();
                if let Some(tracker) = state.tracker.as_ref().filter(|_| uses_base) {
                    forecasts.push(tracker.forecast_row(
                        case.get_point(),
                        case.target - case.origin,
                        case.iter_columns(),
                    ));
                    slots.push((case, summary));
                }
            }
            let Some(tracker) = &state.tracker else { break };
            self.get_recurrent().map(|flow| flow.correct(tracker, &mut forecasts)).transpose()?;
            slots.into_par_iter().zip(&forecasts).with_min_len(64).for_each(|((case, summary), forecast)| {
                let rng = &mut rng.numbered(case.target as u64);
                *summary = Some(summarise_forecast(tracker.base, case, forecast, sample_count, rng, summarise));
            });
        }
        Ok(PartialResults { summaries, markov: state.markov })
    }
}
