//! The period of a data set's cycle, from the cumulative-mean-normalised difference (de Cheveigné and Kawahara 2002).
//!
//! ```text
//! d(lag) = median over rows of Σ_variables |o(i + lag) − o(i)|,      d′(lag) = d(lag) / mean(d(1), …, d(lag))
//! ```
//!
//! Unlike a periodogram's peak, the minimum of d′ needs little more than one cycle and is never a harmonic.
//! The median and the absolute value keep drift, steps and outliers in a few variables or rows from moving it.

use nsf_base::statistics::{mean, select_quantile};

use crate::data::series::{Dataset, Series};

/// At most this many rows of this many series are read, which bounds the cost.
const MAX_ROWS: usize = 1024;
const MAX_SERIES: usize = 32;
/// Pairs of rows in each series for each lag.
const PAIRS_PER_SERIES: usize = 16;
/// A multiple of the period is about as deep a minimum, so the first within this of the deepest wins.
const TOLERANCE: f64 = 0.1;

/// The median distance between rows `lag` apart.
fn compute_difference(series: &[&Series], lag: usize) -> f64 {
    let mut distances = Vec::new();
    for series in series.iter().filter(|series| series.len() > lag) {
        let start_count = series.len().min(MAX_ROWS) - lag;
        for row in (0..PAIRS_PER_SERIES).map(|index| (2 * index + 1) * start_count / (2 * PAIRS_PER_SERIES)) {
            let changes = series.row(row).iter().zip(series.row(row + lag)).map(|(a, b)| f64::from((a - b).abs()));
            distances.push(changes.filter(|change| !change.is_nan()).sum());
        }
    }
    select_quantile(distances, 0.5)
}

impl Dataset {
    /// The time after which evenly sampled series best repeat themselves, up to 95% of the longest one's duration.
    /// Series that never return give that limit.
    pub fn find_period(&self) -> f64 {
        let series: Vec<&Series> = self.series().iter().filter(|series| series.len() > 1).take(MAX_SERIES).collect();
        let time_step = mean(series.iter().flat_map(|series| series.times().windows(2).map(|pair| pair[1] - pair[0])));
        let row_count = series.iter().map(|series| series.len().min(MAX_ROWS)).max().unwrap_or(2);
        let mut total = 0.0;
        let normalise = |lag: usize| {
            let difference = compute_difference(&series, lag);
            total += difference;
            if total > 0.0 { difference * lag as f64 / total } else { 1.0 }
        };
        let normalised: Vec<f64> = (1..=(row_count * 19 / 20).max(1)).map(normalise).collect();
        let threshold = normalised.iter().copied().fold(f64::MAX, f64::min) + TOLERANCE;
        let is_deep = |index: &usize| normalised[*index] < threshold.min(1.0);
        let first_dip = (0..normalised.len()).skip_while(|index| !is_deep(index)).take_while(is_deep);
        let index = first_dip.min_by(|&a, &b| normalised[a].total_cmp(&normalised[b])).unwrap_or(normalised.len() - 1);
        (index + 1) as f64 * time_step
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    #[test]
    fn harmonics_drift_steps_and_outliers_leave_the_period_within_two_percent() {
        for (period, row_count) in [(135.0, 200), (62.0, 300), (171.0, 200)] {
            let build_series = |index: usize| {
                let build_row = |row: usize| {
                    let phase = TAU * row as f64 / period + index as f64;
                    let step = if index == 0 && row > 90 { 20.0 } else { 0.0 };
                    let outlier = if row == 0 { 50.0 } else { 0.0 };
                    let drift = row as f64 * 0.004;
                    [phase.sin(), phase.cos() + step, 1.5 * (2.0 * phase).sin() + outlier, drift].map(|x| x as f32)
                };
                let times = (0..row_count).map(|row| row as f64 * 0.1).collect();
                Series::new(times, (0..row_count).flat_map(build_row).collect(), 4).unwrap()
            };
            let found = Dataset::new((0..5).map(build_series).collect()).unwrap().find_period();
            assert!((found / (0.1 * period) - 1.0).abs() < 0.02, "{found} for {period} rows");
        }
    }
}
