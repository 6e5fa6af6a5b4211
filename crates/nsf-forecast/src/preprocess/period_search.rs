//! Finds a variable's periods, and the harmonics of each that the data supports.
//!
//! ```text
//! ρₖ = power of harmonic k / residual periodogram near it,      evidence = max over K of Σ_{k≤K} 10·ln(1 + ρₖ/10) − 2
//! ```
//!
//! The calendar's periods are tried first, then up to two lines of the periodogram, each with its multiples.

use nsf_base::statistics::{select_quantile, variance};
use rustfft::algorithm::Radix4;
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection};

use super::seasons::{Differences, MAX_ORDER};

/// The most harmonics of all periods together.
const MAX_HARMONICS: usize = 100;
/// A period of up to this many steps keeps its weak harmonics too.
const MAX_DENSE_PERIOD: f64 = 24.5;
const MIN_EVIDENCE: f64 = 3.0;
const MAX_SEARCHED_PERIODS: usize = 2;
/// Independent frequencies in the running median that a line must stand out from.
const MEDIAN_WIDTH: usize = 41;

/// The power of values at their phases, binned to the unit grid. For white noise its expectation is the variance.
pub(crate) struct Periodogram {
    /// At the frequencies 0, `resolution`, … up to ½.
    pub powers: Vec<f64>,
    pub resolution: f64,
}

impl Periodogram {
    /// `oversampling` is the least number of frequencies for each independent one.
    pub fn new(phases: &[f64], values: &[f64], oversampling: usize) -> Self {
        let first = phases.iter().copied().fold(f64::MAX, f64::min);
        // Folding a sparse series onto a shorter grid only leaves frequencies out.
        let length = (measure_span(phases).ceil() as usize).clamp(2, 16 * values.len().max(1));
        let size = (length * oversampling).next_power_of_two();
        let mut bins = vec![Complex::<f64>::default(); size];
        phases.iter().zip(values).for_each(|(phase, value)| bins[(phase - first).round() as usize % size].re += value);
        Radix4::new(size, FftDirection::Forward).process(&mut bins);
        let powers = bins[..=size / 2].iter().map(|bin| bin.norm_sqr() / values.len() as f64).collect();
        Self { powers, resolution: 1.0 / size as f64 }
    }

    fn average_band(&self, frequency: f64, half_width: f64) -> f64 {
        let [first, last] = [-half_width, half_width]
            .map(|shift| (((frequency + shift) / self.resolution).ceil() as usize).min(self.powers.len()));
        let band = &self.powers[first.min(last - 1)..last];
        band.iter().sum::<f64>() / band.len() as f64
    }
}

fn measure_span(phases: &[f64]) -> f64 {
    phases.iter().copied().fold(f64::MIN, f64::max) - phases.iter().copied().fold(f64::MAX, f64::min) + 1.0
}

/// A harmonic that the data supports.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Detection {
    pub period: f64,
    pub order: usize,
    /// ρ
    pub power_ratio: f64,
}

struct PeriodScore {
    evidence: f64,
    detections: Vec<Detection>,
}

struct Search {
    /// What the detections so far leave unexplained.
    residuals: Differences,
    span: f64,
    detections: Vec<Detection>,
}

impl Search {
    fn is_new(&self, frequency: f64, min_distance: f64) -> bool {
        self.detections.iter().all(|known| (known.order as f64 / known.period - frequency).abs() > min_distance)
    }

    fn score_period(&self, period: f64) -> PeriodScore {
        let max_order = ((period / 2.0 + 1e-6) as usize).clamp(1, MAX_ORDER);
        let orders: Vec<usize> = (1..=max_order).filter(|&k| self.is_new(k as f64 / period, 0.5 / self.span)).collect();
        let mut residuals = self.residuals.clone();
        let fits = residuals.remove_harmonics(period, &orders);
        let periodogram = Periodogram::new(&residuals.phases, &residuals.values, 1);
        let half_width = (8.0 / self.span).max((0.5 / period).min(0.02));
        let floor = 1e-12 * variance(self.residuals.values.iter().copied()) + 1e-300;
        // The fit has used up this fraction of the residuals' degrees of freedom.
        let used_fraction = (period / self.span).min(0.5);
        let detections = orders.iter().zip(fits).map(|(&order, fit)| {
            let background = periodogram.average_band(order as f64 / period, half_width) / (1.0 - used_fraction);
            Detection { period, order, power_ratio: fit.power / (background + floor) }
        });
        let mut detections: Vec<Detection> = detections.collect();
        let mut total = 0.0;
        let mut evidence = f64::MIN;
        let mut best_count = 0;
        for (count, detection) in (1..).zip(&detections) {
            total += 10.0 * (detection.power_ratio / 10.0).ln_1p() - 2.0;
            if total > evidence {
                evidence = total;
                best_count = count;
            }
        }
        if period > MAX_DENSE_PERIOD || total <= 0.0 {
            detections.truncate(best_count);
        }
        let strongest = detections.iter().map(|detection| detection.power_ratio).fold(0.0, f64::max);
        detections.retain(|detection| period <= MAX_DENSE_PERIOD || detection.power_ratio >= strongest.min(2.0));
        PeriodScore { evidence, detections }
    }

    /// The frequency of the strongest line that stands out from its surroundings.
    fn find_line(&self) -> Option<f64> {
        let Periodogram { powers, resolution } = Periodogram::new(&self.residuals.phases, &self.residuals.values, 4);
        let stride = ((self.span * resolution).recip().round() as usize).max(1);
        let independent: Vec<f64> = powers.iter().step_by(stride).copied().collect();
        let backgrounds: Vec<f64> = (0..independent.len())
            .map(|center| {
                let window =
                    center.saturating_sub(MEDIAN_WIDTH / 2)..independent.len().min(center + MEDIAN_WIDTH / 2 + 1);
                select_quantile(independent[window].to_vec(), 0.5) / 2f64.ln()
            })
            .collect();
        let is_line = |&bin: &usize| {
            let frequency = bin as f64 * resolution;
            powers[bin] > (self.span.ln() + 8.0) * backgrounds[bin / stride]
                && frequency >= 3.0 / self.span
                && self.is_new(frequency, (2.0 / self.span).max(frequency / 100.0))
        };
        let peak = (0..powers.len()).filter(is_line).max_by(|&a, &b| powers[a].total_cmp(&powers[b]))?;
        let measure_power = |frequency: f64| self.residuals.clone().remove_harmonics(frequency.recip(), &[1])[0].power;
        let refine = |frequency: f64, halvings: i32| {
            let trials = [0.0, -1.0, 1.0].map(|sign| frequency + sign * 0.125 / self.span * 0.5f64.powi(halvings));
            trials.map(|trial| (trial, measure_power(trial))).into_iter().reduce(|a, b| if b.1 > a.1 { b } else { a })
        };
        (0..6).try_fold(peak as f64 * resolution, |frequency, halvings| Some(refine(frequency, halvings)?.0))
    }

    /// The best of the periods that have the strongest line as one of their first seven harmonics.
    fn search_period(&self) -> Option<PeriodScore> {
        let frequency = self.find_line()?;
        let periods = (1..=7).map(|multiple| f64::from(multiple) / frequency).map(|period| {
            let is_integer = (period - period.round()).abs() * self.span / period.powi(2) < 0.05;
            if is_integer { period.round() } else { period }
        });
        let scores =
            periods.filter(|period| self.span >= 2.0 * period).map(|period| (period, self.score_period(period)));
        let penalise = |(period, score): &(f64, PeriodScore)| score.evidence - 3.0 * period * frequency;
        scores.max_by(|a, b| penalise(a).total_cmp(&penalise(b))).map(|(_, score)| score)
    }

    fn accept(&mut self, PeriodScore { detections, .. }: PeriodScore) {
        let orders: Vec<usize> = detections.iter().map(|detection| detection.order).collect();
        detections.first().map(|first| self.residuals.remove_harmonics(first.period, &orders));
        self.detections.extend(detections);
    }
}

/// The harmonics, grouped by period and in increasing order. A `required` period needs no evidence.
pub(crate) fn detect_harmonics(differences: Differences, required: Option<f64>, calendar: &[f64]) -> Vec<Detection> {
    let row_count = differences.values.len() as f64;
    let mut search = Search { span: measure_span(&differences.phases), residuals: differences, detections: Vec::new() };
    if let Some(period) = required {
        search.accept(search.score_period(period));
    }
    let span = search.span;
    for &period in calendar.iter().filter(|&&period| span >= 2.0 * period) {
        let score = search.score_period(period);
        if score.evidence > MIN_EVIDENCE {
            search.accept(score);
        }
    }
    for _ in 0..MAX_SEARCHED_PERIODS {
        let Some(score) = search.search_period().filter(|score| score.evidence > MIN_EVIDENCE + row_count.ln()) else {
            break;
        };
        search.accept(score);
    }
    let mut ratios: Vec<f64> = search.detections.iter().map(|detection| detection.power_ratio).collect();
    ratios.sort_by(|a, b| b.total_cmp(a));
    search.detections.retain(|detection| ratios.get(MAX_HARMONICS).is_none_or(|&cut| detection.power_ratio > cut));
    search.detections
}
