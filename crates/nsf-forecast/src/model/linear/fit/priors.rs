//! The priors of a linear model, scaled to its data: T is the span, and z is in units of a typical change.
//!
//! ```text
//! harmonic k:  variance = amplitudeₖ²·(1 − 1/ρₖ)/2,   diffusion ∝ its standard deviation
//! ```

use nsf_base::normal::{self, Moments, Truncated};
use nsf_base::statistics::{mean, variance};

use super::likelihood::{LatentSeries, measure_censored_fraction};
use super::optimiser::LogNormal;
use crate::model::linear::dynamics::Hyperparameters;
use crate::model::linear::variable::{HarmonicPrior, LinearFit};
use crate::preprocess::period_search::{Detection, Periodogram};
use crate::preprocess::seasons::{Differences, Harmonic};

/// The cycle's period where the data suggests none.
const DEFAULT_CYCLE_PERIOD: f64 = 8.0;
/// A larger variance of a series' own first level would cost the filter its precision.
const MAX_INITIAL_VARIANCE: f64 = 1e6;

/// Sets the fit's seasons, the strongest harmonics first, with their least-squares coefficients in units of z.
pub(super) fn fit_static_seasons(fit: &mut LinearFit, mut differences: Differences, detections: &[Detection]) {
    let mut harmonics = Vec::new();
    for (period, group) in detections.chunk_by(|a, b| a.period == b.period).enumerate() {
        fit.seasons.periods.push(group[0].period);
        let orders: Vec<usize> = group.iter().map(|detection| detection.order).collect();
        let fits = differences.remove_harmonics(group[0].period, &orders);
        let variances = fits.iter().zip(group).map(|(one, Detection { power_ratio, .. })| {
            let [a, b] = one.coefficients;
            ((a * a + b * b) / 2.0 * (power_ratio - 1.0).max(0.5) / power_ratio.max(1e-3)).max(1e-300)
        });
        let total_sd: f64 = variances.clone().map(f64::sqrt).sum();
        for ((variance, one), order) in variances.zip(&fits).zip(orders) {
            let prior = HarmonicPrior { variance, weight: variance.sqrt() / total_sd };
            harmonics.push((Harmonic { period, order }, prior, one.coefficients));
        }
    }
    harmonics.sort_by(|a, b| b.1.variance.total_cmp(&a.1.variance));
    for (harmonic, prior, coefficients) in harmonics {
        fit.seasons.harmonics.push(harmonic);
        fit.harmonic_priors.push(prior);
        fit.learned.extend(coefficients.map(|mean| Moments { mean, variance: 0.0 }));
    }
}

/// Statistics of z less its static seasons.
pub(super) struct PriorInputs {
    /// The size of a typical change.
    pub scale: f64,
    /// The mean of the series' first values.
    pub first_level: f64,
    /// The rest are in units of `scale`.
    first_variance: f64,
    variance: f64,
    mean_step: f64,
    /// Of the longest series.
    span: f64,
    cycle_period: f64,
}

/// The peak of the changes' periodogram, smoothed and tilted to low frequencies.
fn find_cycle_period(times: &[f64], values: &[f64], span: f64) -> f64 {
    if values.len() < 3 {
        return DEFAULT_CYCLE_PERIOD;
    }
    let mean_change = (values[values.len() - 1] - values[0]) / (values.len() - 1) as f64;
    let changes: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0] - mean_change).collect();
    let Periodogram { powers, resolution } = Periodogram::new(&times[1..], &changes, 1);
    let min_frequency = 4.0 / span;
    let half_width = (2.0 / (span * resolution)).round() as usize;
    let smooth = |center: usize| -> f64 {
        let window = center.saturating_sub(half_width)..powers.len().min(center + half_width + 1);
        window.map(|bin| powers[bin] / (bin as f64 * resolution).max(min_frequency)).sum()
    };
    let bins = (0..powers.len()).filter(|&bin| (min_frequency..=0.25).contains(&(bin as f64 * resolution)));
    let peak = bins.map(|bin| (bin, smooth(bin))).max_by(|a, b| a.1.total_cmp(&b.1));
    peak.map_or(DEFAULT_CYCLE_PERIOD, |(bin, _)| (bin as f64 * resolution).recip())
}

/// How much wider z is than its censored values, if it is normal and a fraction of it is clipped at one end.
fn measure_censoring_factor(series: &[LatentSeries]) -> f64 {
    let fraction = measure_censored_fraction(series).clamp(1e-9, 0.99);
    let threshold = normal::quantile(fraction);
    let tail = Truncated::new(threshold, f64::INFINITY).moments();
    ((1.0 - fraction) * (tail.variance + fraction * (tail.mean - threshold).powi(2))).sqrt().recip()
}

impl PriorInputs {
    /// `fit` has its static seasons in units of z.
    pub fn measure(fit: &LinearFit, series: &[LatentSeries]) -> Self {
        let mut design = vec![0.0; fit.count_coefficients()];
        let mut deseasonalise = |one: &LatentSeries| -> Vec<f64> {
            let values = one.rows.iter().map(|row| {
                fit.fill_design(row.point, &mut design);
                row.interval.point - fit.sum_static_terms(&design, 0)
            });
            values.collect()
        };
        let values: Vec<Vec<f64>> = series.iter().map(&mut deseasonalise).collect();
        let steps = series.iter().zip(&values).flat_map(|(one, values)| {
            let dt = |row: usize| one.rows[row].point.time - one.rows[row - 1].point.time;
            (1..values.len()).map(move |row| (values[row] - values[row - 1]) / dt(row).max(1.0).sqrt())
        });
        let mean_step = Some(mean(steps.clone())).filter(|step| step.is_finite()).unwrap_or(0.0);
        let all = values.iter().flatten().copied();
        let floors = [1e-3 * variance(all.clone()).sqrt(), 1e-10 * mean(all.clone().map(f64::abs)), 1e-150];
        let scale = floors
            .into_iter()
            .fold(1.25 * measure_censoring_factor(series) * mean(steps.map(|step| (step - mean_step).abs())), f64::max);
        let longest = (0..series.len()).max_by_key(|&index| series[index].rows.len()).unwrap_or(0);
        let times: Vec<f64> = series[longest].rows.iter().map(|row| row.point.time).collect();
        let span = times[times.len() - 1] - times[0] + 1.0;
        let firsts = values.iter().map(|values| values[0]);
        Self {
            scale,
            first_level: mean(firsts.clone()),
            first_variance: variance(firsts) / scale.powi(2),
            variance: variance(all) / scale.powi(2),
            mean_step: mean_step / scale,
            span,
            cycle_period: find_cycle_period(&times, &values[longest], span),
        }
    }
}

/// The priors of all log hyperparameters, and the point that the optimiser starts from.
pub(super) fn build_priors(fit: &LinearFit, inputs: &PriorInputs) -> (Vec<LogNormal>, Vec<f64>) {
    let PriorInputs { span, cycle_period, .. } = *inputs;
    let is_shared = fit.population_level.is_some();
    let prior = LogNormal::with_median;
    let free_if = |is_free: bool, deviation: f64| if is_free { deviation } else { 0.0 };
    let priors = Hyperparameters {
        noise: prior(0.1, 3.0),
        level: prior(0.003, 4.0),
        drift: prior(0.03 / span, 4.0),
        slope: prior(0.003 / span, 4.0),
        slope_time: prior(span / 5.0, 1.5),
        reverting: prior(0.3, 3.0),
        reverting_time: prior(4.0, 1.5),
        cycle: prior(0.02, 3.0),
        cycle_time: prior(cycle_period, 1.0),
        cycle_period: prior(cycle_period, 0.5),
        cycle_smoothness: prior(1.0, 3.0),
        initial_level: if is_shared {
            prior(inputs.first_variance / 2.0 + 0.1, 3.0)
        } else {
            prior((4.0 * inputs.variance + 10.0).min(MAX_INITIAL_VARIANCE), 0.0)
        },
        control_effect: prior(0.1, free_if(fit.control_count > 0, 4.0)),
        lagged_control_effect: prior(0.01, free_if(fit.count_regressors() > fit.control_count, 4.0)),
        season_factor: if is_shared {
            prior(0.1, free_if(!fit.harmonic_priors.is_empty(), 3.0))
        } else {
            prior(1.0, 0.0)
        },
    };
    let drift = 0.3 / span + if is_shared { 0.0 } else { inputs.mean_step.powi(2) };
    let start = Hyperparameters { level: prior(0.1, 0.0), drift: prior(drift, 0.0), cycle: prior(0.2, 0.0), ..priors };
    let diffusions = vec![prior(0.1 / span, 3.0); fit.seasons.periods.len()];
    let start = start.to_vec().iter().chain(&diffusions).map(|prior| prior.mean).collect();
    ([priors.to_vec(), diffusions].concat(), start)
}
