//! The likelihood of a linear model's hyperparameters.
//!
//! ```text
//! Σ log P(interval of row i | earlier rows),   under a Student t(4) with the filter's mean and a scale of 0.83·√F
//! ```
//!
//! 0.83 is that distribution's maximum-likelihood scale on normal data. Its tails keep single rows from deciding.
//! Where many rows are censored, only a tail is observed and that calibration fails, so the filter's own normal
//! distribution is used, with 2% of the Student t for robustness.

use nalgebra::{DMatrix, DVector};
use nsf_base::normal::{self, Moments, NARROW_WIDTH, Truncated};
use nsf_base::statistics::mean;

use crate::model::linear::filter::KalmanFilter;
use crate::model::linear::variable::{Knowledge, LinearFit};
use crate::preprocess::Point;
use crate::preprocess::observation::LatentInterval;

const STUDENT_SCALE: f64 = 0.83;
/// Above this fraction of censored rows, the Student t has only this weight.
const MAX_CENSORED_FRACTION: f64 = 0.25;
const CENSORED_STUDENT_WEIGHT: f64 = 0.02;

/// An accepted value of a variable, under some observation model.
#[derive(Clone, Copy, Debug)]
pub(super) struct LatentRow<'a> {
    pub point: Point<'a>,
    pub interval: LatentInterval,
    pub log_jacobian: f64,
}

/// The rows of one series.
#[derive(Clone, Copy, Debug)]
pub(super) struct LatentSeries<'a> {
    /// When a shared fit's prior applies.
    pub start_time: f64,
    pub rows: &'a [LatentRow<'a>],
}

pub(super) fn measure_censored_fraction(series: &[LatentSeries]) -> f64 {
    mean(
        series
            .iter()
            .flat_map(|one| one.rows)
            .map(|row| f64::from((row.interval.upper - row.interval.lower).is_infinite())),
    )
}

/// One series as the filter reads it.
struct FilterInput {
    time_steps: Vec<f64>,
    intervals: Vec<LatentInterval>,
    /// `[rows, coefficient_count]`
    designs: Vec<f64>,
}

pub(super) struct Likelihood {
    series: Vec<FilterInput>,
    /// The coefficients that are states. The terms of the others are subtracted from the intervals.
    coefficient_count: usize,
    is_censored: bool,
    /// What turns the sum of the terms into a log-likelihood in the data's units.
    pub log_jacobian: f64,
}

fn compute_student_cdf(t: f64) -> f64 {
    if t.is_infinite() {
        return f64::from(t > 0.0);
    }
    let root = (4.0 + t * t).sqrt();
    let distance = 4.0 / (root * (root + t.abs()));
    let tail = distance * distance * (3.0 - distance) / 4.0;
    if t < 0.0 { tail } else { 1.0 - tail }
}

/// The log-probability of an `interval` standardised by `sd`, whose width was `width`; or the log-density of a point.
#[inline]
fn compute_log_probability(interval: LatentInterval, width: f64, sd: f64, is_censored: bool) -> f64 {
    let [lower, upper] = [interval.lower, interval.upper].map(|end| end / STUDENT_SCALE);
    let probability = if upper - lower < NARROW_WIDTH {
        let base = 1.0 + (lower + upper).powi(2) / 16.0;
        0.375 * if width > 0.0 { width } else { 1.0 } / (STUDENT_SCALE * sd * base * base * base.sqrt())
    } else if lower + upper > 0.0 {
        compute_student_cdf(-lower) - compute_student_cdf(-upper)
    } else {
        compute_student_cdf(upper) - compute_student_cdf(lower)
    };
    if !is_censored {
        return probability.max(1e-300).ln();
    }
    let normal = match width > 0.0 {
        true => Truncated::new(interval.lower, interval.upper).log_probability().exp(),
        false => normal::log_density(interval.point).exp() / sd,
    };
    (normal + CENSORED_STUDENT_WEIGHT * (probability - normal)).max(1e-300).ln()
}

impl Likelihood {
    pub fn new(fit: &LinearFit, series: &[LatentSeries], coefficient_count: usize) -> Self {
        let mut design = vec![0.0; fit.count_coefficients()];
        let mut log_jacobian = 0.0;
        let prepare = |&LatentSeries { start_time, rows }: &LatentSeries| {
            let offset = fit.population_level.unwrap_or(rows[0].interval.point);
            let mut time = if fit.population_level.is_some() { start_time } else { rows[0].point.time };
            let mut input = FilterInput { time_steps: Vec::new(), intervals: Vec::new(), designs: Vec::new() };
            for (index, row) in rows.iter().enumerate() {
                fit.fill_design(row.point, &mut design);
                let terms = fit.sum_static_terms(&design, coefficient_count) + fit.sum_covariate_terms(row.point);
                let location = offset + fit.scale * terms;
                input.time_steps.push(row.point.time - std::mem::replace(&mut time, row.point.time));
                input.intervals.push(row.interval.standardise(location, fit.scale));
                input.designs.extend(&design[..coefficient_count]);
                if index >= count_conditioning_rows(fit) {
                    let is_point = row.interval.lower == row.interval.upper;
                    log_jacobian += row.log_jacobian - if is_point { fit.scale.ln() } else { 0.0 };
                }
            }
            input
        };
        let is_censored = measure_censored_fraction(series) > MAX_CENSORED_FRACTION;
        Self { series: series.iter().map(prepare).collect(), coefficient_count, is_censored, log_jacobian }
    }

    /// Filters each series, appends its rows' terms, and passes its final state to `finish`.
    fn run(&self, fit: &LinearFit, logs: &[f64], mut finish: impl FnMut(&KalmanFilter)) -> Vec<f64> {
        let initial = fit.create_filter(logs, self.coefficient_count, Knowledge::None);
        let mut terms = Vec::with_capacity(self.series.iter().map(|input| input.intervals.len()).sum());
        for input in &self.series {
            let mut filter = initial.clone();
            for (row, (&dt, interval)) in input.time_steps.iter().zip(&input.intervals).enumerate() {
                let design = &input.designs[row * self.coefficient_count..][..self.coefficient_count];
                let Moments { mean, variance } = filter.predict(dt, design, fit.get_noise_factor(dt));
                let sd = variance.sqrt();
                let standardised = interval.standardise(mean, sd);
                if row >= count_conditioning_rows(fit) {
                    terms.push(compute_log_probability(
                        standardised,
                        interval.upper - interval.lower,
                        sd,
                        self.is_censored,
                    ));
                }
                filter.update(standardised, variance);
            }
            finish(&filter);
        }
        terms
    }

    /// Each row's term.
    pub fn evaluate(&self, fit: &LinearFit, logs: &[f64]) -> Vec<f64> {
        self.run(fit, logs, |_| {})
    }

    /// The mean over series of the drift and of the controls' effects, by generalised least squares, with its variance.
    ///
    /// ```text
    /// μ̂ = μ + M⁻¹ Σ (x − μ),      M = Σ (I − P·P₀⁻¹),      Cov μ̂ = M⁻¹·P₀
    /// ```
    ///
    /// x and P are each series' posterior under the prior N(μ, P₀). A mean within its standard error is shrunk to zero.
    pub fn estimate_population_means(&self, fit: &LinearFit) -> Vec<Moments> {
        let size = 1 + fit.count_regressors();
        let prior = fit.create_filter(&fit.mode, self.coefficient_count, Knowledge::None);
        let get_sd = |i: usize| prior.get_static_covariance(i, i).sqrt();
        // In units of the prior's standard deviations, where M is symmetric.
        let mut matrix = DMatrix::<f64>::identity(size, size) * 1e-6;
        let mut total = DVector::<f64>::zeros(size);
        self.run(fit, &fit.mode, |filter| {
            for i in 0..size {
                total[i] += (filter.get_static_mean(i) - prior.get_static_mean(i)) / get_sd(i);
                for j in 0..size {
                    matrix[(i, j)] += f64::from(i == j) - filter.get_static_covariance(i, j) / (get_sd(i) * get_sd(j));
                }
            }
        });
        let Some(inverse) = matrix.cholesky().map(|factor| factor.inverse()) else {
            return fit.learned[..size].to_vec();
        };
        let estimate = |i: usize| {
            let mean = prior.get_static_mean(i) + get_sd(i) * inverse.column(i).dot(&total);
            let variance = inverse[(i, i)] * get_sd(i).powi(2);
            let weight = (1.0 - variance / (mean * mean)).max(0.0);
            Moments { mean: weight * mean, variance: weight * variance }
        };
        (0..size).map(estimate).collect()
    }
}

/// A series' own fit is conditioned on its first row.
pub(super) fn count_conditioning_rows(fit: &LinearFit) -> usize {
    usize::from(fit.population_level.is_none())
}
