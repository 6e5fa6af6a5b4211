//! Fits the linear model of one variable, to one series or to many that share it.
//!
//! 1. Outliers, the support and the seasons are found.
//! 2. For each transform, the core states are fitted to what static seasons leave. The best posterior is kept.
//!    A shared fit then gets the effects of the static covariates that have any.
//! 3. All hyperparameters are refined with the strongest harmonics as states, and sampled if the budget allows.
//! 4. The volatility and the shape are fitted to the innovations.
//!
//! Wide log-normal priors replace a search over structures: a component that is not needed gets a tiny variance.

mod likelihood;
mod optimiser;
mod priors;
mod statics;

use std::borrow::Cow;
use std::ops::Range;

use nsf_base::Stream;
use nsf_base::normal::Moments;
use nsf_base::statistics::{mean, variance};
use nsf_core::parts::QuantileSpline;
use rayon::prelude::*;

use self::likelihood::{LatentRow, LatentSeries, Likelihood, count_conditioning_rows};
use self::optimiser::{LogNormal, Optimum, Posterior};
use self::priors::{PriorInputs, build_priors, fit_static_seasons};
use super::dynamics::Hyperparameters;
use super::innovations::{Volatility, fit_innovations};
use super::state::{Detail, VariableState};
use super::variable::{Knowledge, LinearFit, count_row_flops};
use crate::preprocess::Prefix;
use crate::preprocess::observation::{ObservationModel, Previous};
use crate::preprocess::outliers::{Classification, OutlierGate};
use crate::preprocess::period_search::{Detection, detect_harmonics};
use crate::preprocess::seasons::{Differences, Sample, Seasons};
use crate::preprocess::support::{Constraint, Support};

/// The most rows in the likelihood: of one series, and of many together.
const MAX_LIKELIHOOD_ROWS: usize = 4000;
const MAX_SHARED_LIKELIHOOD_ROWS: usize = 8000;
/// The most rows that the search for seasons and the fit of the innovations read.
const MAX_ROWS: usize = 40_000;
/// Fewer rows than this have no season, unless the user names one.
const MIN_SEASON_ROWS: usize = 16;
const CORE_ITERATIONS: usize = 8;
const REFINEMENT_ITERATIONS: usize = 10;
const PRELIMINARY_ITERATIONS: usize = 4;
/// The range of a useful Metropolis chain's length. A fit to so few rows has a chain whatever its budget.
const MIN_CHAIN_LENGTH: usize = 400;
const MAX_CHAIN_LENGTH: usize = 1600;
const MAX_ALWAYS_SAMPLED_ROWS: usize = 50;
/// The hyperparameters of a shared fit to more rows are known well enough.
const MAX_SAMPLED_SHARED_ROWS: usize = 2000;
const POSTERIOR_SAMPLE_COUNT: usize = 16;

/// All that a fit needs besides its rows.
#[derive(Clone, Copy)]
pub(super) struct FitOptions<'a> {
    pub column: usize,
    pub constraint: Constraint,
    /// The support of the variable in all series.
    pub panel_support: Option<&'a Support>,
    pub required_period: Option<f64>,
    pub calendar_periods: &'a [f64],
    pub control_count: usize,
    pub static_groups: &'a [Range<usize>],
    /// The operations that the Metropolis chain may take.
    pub chain_flops: f64,
    pub is_preliminary: bool,
    pub seed: u64,
}

/// The rows of one series that are no outliers.
struct AcceptedRows<'a> {
    prefix: Prefix<'a>,
    rows: Vec<usize>,
}

/// Evenly spaced series, or the last rows of each, with about `max_rows` rows in all.
fn select_rows<'a>(series: &[LatentSeries<'a>], max_rows: usize) -> Vec<LatentSeries<'a>> {
    let max_length = if series.len() > 1 { (max_rows / series.len()).max(max_rows / 8) } else { max_rows };
    let total: usize = series.iter().map(|one| one.rows.len().min(max_length)).sum();
    let count = (series.len() * max_rows).div_ceil(total).min(series.len());
    let truncate = |one: LatentSeries<'a>| match one.rows.len().checked_sub(max_length) {
        Some(first @ 1..) => LatentSeries { start_time: one.rows[first].point.time, rows: &one.rows[first..] },
        _ => one,
    };
    (0..count).map(|index| truncate(series[index * series.len() / count])).collect()
}

/// A variable's rows under one observation model.
struct LatentData<'a> {
    observation: ObservationModel,
    start_times: Vec<f64>,
    rows: Vec<Vec<LatentRow<'a>>>,
}

impl<'a> LatentData<'a> {
    fn new(observation: ObservationModel, accepted: &[AcceptedRows<'a>], column: usize) -> Self {
        let mut data = Self { observation, start_times: Vec::new(), rows: Vec::new() };
        // Only the series and the rows that `select_rows` could choose are converted.
        let row_count: usize = accepted.iter().map(|one| one.rows.len()).sum();
        let stride = (row_count / (2 * MAX_ROWS)).clamp(1, accepted.len().div_ceil(16));
        for AcceptedRows { prefix: Prefix { series, .. }, rows } in accepted.iter().step_by(stride) {
            let convert = |index: usize| {
                let point = series.timeline.get(rows[index]);
                let value = series.record.value(rows[index], column);
                let previous = index.checked_sub(1).map(|before| Previous {
                    value: series.record.value(rows[before], column),
                    dt: point.time - series.timeline.times[rows[before]],
                });
                let interval = observation.to_interval(value, previous)?;
                Some(LatentRow { point, interval, log_jacobian: observation.compute_log_jacobian(value, previous) })
            };
            let converted: Vec<_> = (rows.len().saturating_sub(MAX_ROWS + 1)..rows.len()).filter_map(convert).collect();
            if !converted.is_empty() {
                data.start_times.push(series.timeline.times[0]);
                data.rows.push(converted);
            }
        }
        data
    }

    fn select(&self, max_rows: usize) -> Vec<LatentSeries<'_>> {
        let all = self.start_times.iter().zip(&self.rows).map(|(&start_time, rows)| LatentSeries { start_time, rows });
        select_rows(&all.collect::<Vec<_>>(), max_rows)
    }

    fn compute_differences(&self) -> Differences {
        let to_sample =
            |row: &LatentRow| Sample { time: row.point.time, phase: row.point.phase, value: row.interval.point };
        let series = self.select(MAX_ROWS).into_iter().map(|one| one.rows.iter().map(to_sample).collect());
        Differences::new(&series.collect::<Vec<_>>())
    }
}

/// A fit after its second step.
struct CoreFit<'a> {
    fit: LinearFit,
    data: LatentData<'a>,
    priors: Vec<LogNormal>,
    score: f64,
}

impl LinearFit {
    /// The fit to `series`, which several share if there are several. There is none if no series changes.
    pub(super) fn fit(series: &[Prefix], options: FitOptions) -> Option<Self> {
        let column = options.column;
        let all_values: Vec<Vec<f64>> =
            series.iter().map(|prefix| prefix.iter_values(column).map(|(_, value)| value).collect()).collect();
        let gate = OutlierGate::fit(&all_values);
        let mut accepted = Vec::new();
        let mut values: Vec<Vec<f64>> = Vec::new();
        for &prefix in series {
            let mut gate = gate;
            let cells =
                prefix.iter_values(column).filter(|&(_, value)| gate.classify(value) != Classification::Outlier);
            let (rows, kept) = cells.unzip();
            accepted.push(AcceptedRows { prefix, rows });
            values.push(kept);
        }
        if values.iter().all(|values| values.iter().all(|&value| value == values[0])) {
            return None;
        }
        accepted.retain(|one| !one.rows.is_empty());
        values.retain(|values| !values.is_empty());

        let support = Support::infer(&values, options.constraint, options.panel_support);
        let rates = accepted.iter().zip(&values).filter(|_| support.is_cumulative).flat_map(|(one, values)| {
            let times = &one.prefix.series.timeline.times;
            (1..values.len()).map(|i| (values[i] - values[i - 1]) / (times[one.rows[i]] - times[one.rows[i - 1]]))
        });
        let candidates =
            ObservationModel::list_candidates(&values, &rates.collect::<Vec<_>>(), support, options.constraint);
        let data: Vec<_> =
            candidates.iter().map(|candidate| LatentData::new(candidate.model, &accepted, column)).collect();
        if data[0].rows.is_empty() {
            return None;
        }
        // The square root, where it competes, lies between the other transforms.
        let differences = data[1.min(data.len() - 1)].compute_differences();
        let is_long = differences.values.len() >= MIN_SEASON_ROWS;
        let detections = if is_long || options.required_period.is_some() && differences.values.len() > 2 {
            detect_harmonics(differences, options.required_period, options.calendar_periods)
        } else {
            Vec::new()
        };
        let is_shared = series.len() > 1;
        let fits: Vec<CoreFit> =
            data.into_par_iter().map(|data| fit_core(data, gate, &detections, is_shared, options)).collect();
        let scored = fits
            .into_iter()
            .zip(&candidates)
            .map(|(fit, candidate)| CoreFit { score: fit.score - candidate.penalty, ..fit });
        let CoreFit { mut fit, data, priors, .. } =
            scored.reduce(|best, next| if next.score > best.score { next } else { best })?;
        if is_shared {
            fit.fit_static_effects(&data.select(MAX_ROWS), options.static_groups);
        }
        fit.refine(&data, &priors, options);
        fit.fit_residuals(&data);
        Some(fit)
    }

    fn maximise_posterior(&self, likelihood: &Likelihood, priors: &[LogNormal], iterations: usize) -> Optimum {
        Posterior { priors, log_likelihoods: |logs: &[f64]| likelihood.evaluate(self, logs) }
            .maximise(self.mode.clone(), iterations)
    }

    fn select_likelihood_rows<'a>(&self, data: &'a LatentData) -> Vec<LatentSeries<'a>> {
        data.select(if self.population_level.is_some() { MAX_SHARED_LIKELIHOOD_ROWS } else { MAX_LIKELIHOOD_ROWS })
    }

    fn refine(&mut self, data: &LatentData, priors: &[LogNormal], options: FitOptions) {
        let series = self.select_likelihood_rows(data);
        let likelihood = Likelihood::new(self, &series, self.count_strong_coefficients());
        let optimum = self.maximise_posterior(
            &likelihood,
            priors,
            if options.is_preliminary { PRELIMINARY_ITERATIONS } else { REFINEMENT_ITERATIONS },
        );
        let row_count: usize = series.iter().map(|one| one.rows.len()).sum();
        let affordable = options.chain_flops as usize / (row_count * count_row_flops(self.count_strong_coefficients()));
        let is_uncertain =
            !options.is_preliminary && (self.population_level.is_none() || row_count <= MAX_SAMPLED_SHARED_ROWS);
        if is_uncertain && affordable >= MIN_CHAIN_LENGTH || row_count <= MAX_ALWAYS_SAMPLED_ROWS {
            let posterior = Posterior { priors, log_likelihoods: |logs: &[f64]| likelihood.evaluate(self, logs) };
            let length = affordable.clamp(MIN_CHAIN_LENGTH, MAX_CHAIN_LENGTH);
            let samples = posterior.sample(&optimum, length, POSTERIOR_SAMPLE_COUNT, &mut Stream::new(options.seed));
            // Three decimals of a logarithm are plenty, and keep the file small.
            let round = |logs: Vec<f64>| logs.into_iter().map(|log| (log * 1e3).round() / 1e3).collect();
            self.posterior_samples = samples.into_iter().map(round).collect();
        }
        self.mode = optimum.logs;
    }

    /// Runs the mode's filter over the rows, for the innovations and for what one series teaches of its coefficients.
    fn fit_residuals(&mut self, data: &LatentData) {
        let filter_series = |one: &LatentSeries| {
            let mut state = VariableState::new(
                Cow::Borrowed(&*self),
                Detail::Mode,
                Knowledge::None,
                one.start_time,
                one.rows.len(),
            );
            let mut levels = Vec::new();
            let mut innovations = Vec::new();
            for (index, row) in one.rows.iter().enumerate() {
                let innovation = state.observe(row.point, row.interval);
                innovations.extend((index >= count_conditioning_rows(self)).then_some(innovation));
                // The first estimates say more of the filter's start than of the level.
                levels.extend((4 * index >= one.rows.len() - 1).then(|| state.get_level().mean));
            }
            let level =
                Moments { mean: mean(levels.iter().copied()), variance: variance(levels) + state.get_level().variance };
            (innovations, FilterSummary { static_states: state.summarise_static_states(), level })
        };
        let (innovations, mut summaries): (Vec<_>, Vec<_>) =
            data.select(MAX_ROWS).par_iter().map(filter_series).unzip();
        (self.volatility, self.shape) = fit_innovations(&innovations);
        if self.population_level.is_none() {
            FilterSummary { static_states: self.learned, level: self.typical_level } = summaries.swap_remove(0);
        }
    }
}

/// What filtering one series has learned.
struct FilterSummary {
    static_states: Vec<Moments>,
    level: Moments,
}

fn fit_core<'a>(
    data: LatentData<'a>,
    gate: OutlierGate,
    detections: &[Detection],
    is_shared: bool,
    options: FitOptions,
) -> CoreFit<'a> {
    let points = || data.rows.iter().flatten().map(|row| row.interval.point);
    let times = || data.rows.iter().flatten().map(|row| row.point.time);
    let mut fit = LinearFit {
        observation: data.observation,
        gate,
        latent: Moments { mean: mean(points()), variance: variance(points()) },
        scale: 1.0,
        population_level: is_shared.then_some(0.0),
        typical_level: Moments::default(),
        time_range: [times().fold(f64::MAX, f64::min), times().fold(f64::MIN, f64::max)],
        control_count: options.control_count,
        static_effects: Vec::new(),
        seasons: Seasons::default(),
        harmonic_priors: Vec::new(),
        learned: vec![Moments::default(); 1 + data.rows[0][0].point.regressors.len()],
        mode: Vec::new(),
        posterior_samples: Vec::new(),
        volatility: Volatility::CONSTANT,
        shape: QuantileSpline::standard(),
    };
    if !detections.is_empty() {
        fit_static_seasons(&mut fit, data.compute_differences(), detections);
    }
    let series = fit.select_likelihood_rows(&data);
    let inputs = PriorInputs::measure(&fit, &series);
    fit.population_level = fit.population_level.map(|_| inputs.first_level);
    fit.scale = inputs.scale;
    fit.learned.iter_mut().for_each(|moments| moments.mean /= inputs.scale);
    fit.harmonic_priors.iter_mut().for_each(|prior| prior.variance /= inputs.scale.powi(2));
    let (priors, start) = build_priors(&fit, &inputs);
    fit.mode = start;

    // The seasons are static in this step, so their hyperparameters are held.
    let mut core_priors = priors.clone();
    core_priors[Hyperparameters::<f64>::COUNT - 1..].iter_mut().for_each(|prior| prior.deviation = 0.0);
    let likelihood = Likelihood::new(&fit, &series, fit.count_regressors());
    let update_means = |fit: &mut LinearFit| {
        if is_shared {
            let means = likelihood.estimate_population_means(fit);
            fit.learned[..means.len()].copy_from_slice(&means);
        }
    };
    update_means(&mut fit);
    let optimum = fit.maximise_posterior(&likelihood, &core_priors, CORE_ITERATIONS);
    fit.mode = optimum.logs;
    update_means(&mut fit);
    CoreFit { fit, score: optimum.log_posterior + likelihood.log_jacobian, data, priors }
}
