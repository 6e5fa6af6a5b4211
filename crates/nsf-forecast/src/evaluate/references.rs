//! The Gaussian forecasts that a model is scored against, in the data's units.
//!
//! ```text
//! random walk:      the last value,                    with the training data's mean square change at that time step
//! seasonal naive:   the value k whole periods before,  with k times the mean square change over one period
//! ```

use nsf_base::normal::Moments;
use nsf_base::statistics::mean;
use serde::{Deserialize, Serialize};

use super::cases::Case;
use crate::data::univariate::Univariate;
use crate::preprocess::{Prefix, PreparedSeries};

/// A knot rests on at least this many pairs, and spans at least this ratio of time steps.
const MIN_PAIRS: usize = 200;
const MIN_RATIO: f64 = 1.15;
/// The most rows of a series that the seasonal variance is estimated from.
const MAX_SEASONAL_ROWS: usize = 20_000;

/// Knots `[ln time step, ln variance]`, with the time in the data's unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RandomWalk(pub Vec<[f64; 2]>);

impl RandomWalk {
    /// The values must change somewhere.
    fn fit(values: &Univariate) -> Self {
        let mut changes = values.list_squared_changes(f64::MAX);
        changes.sort_by(|a, b| a.dt.total_cmp(&b.dt));
        let [min, max] = values.find_range();
        let floor = (1e-9 * (max - min)).powi(2).max(f64::MIN_POSITIVE);
        let mut knots = Vec::new();
        let mut remaining = &changes[..];
        while let Some(first) = remaining.first() {
            let max_dt = (first.dt * MIN_RATIO).max(remaining[MIN_PAIRS.min(remaining.len() - 1)].dt);
            let count = remaining.partition_point(|change| change.dt <= max_dt);
            let (bin, rest) =
                remaining.split_at(if remaining.len() - count < MIN_PAIRS { remaining.len() } else { count });
            knots.push([
                mean(bin.iter().map(|change| change.dt)).ln(),
                mean(bin.iter().map(|change| change.square)).max(floor).ln(),
            ]);
            remaining = rest;
        }
        Self(knots)
    }

    /// Beyond its knots, the variance is in proportion to `dt`.
    fn get_variance(&self, dt: f64) -> f64 {
        let x = dt.ln();
        let after = self.0.partition_point(|knot| knot[0] < x);
        let [x0, y0] = self.0[after.saturating_sub(1)];
        let [x1, y1] = self.0[after.min(self.0.len() - 1)];
        (y0 + (x - x0) * if x1 > x0 { (y1 - y0) / (x1 - x0) } else { 1.0 }).exp()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeasonalNaive {
    /// In typical steps.
    period: f64,
    variance: f64,
}

/// The value of `column` nearest to `time` in the rows up to `origin`, if one is within a typical step of it.
fn find_value_near(series: &PreparedSeries, origin: usize, column: usize, time: f64) -> Option<f64> {
    let times = &series.timeline.times[..=origin];
    let after = times.partition_point(|&other| other < time);
    let rows =
        (after.saturating_sub(1)..times.len().min(after + 1)).filter(|&row| !series.record.value(row, column).is_nan());
    let nearest = rows.min_by(|&a, &b| (times[a] - time).abs().total_cmp(&(times[b] - time).abs()))?;
    ((times[nearest] - time).abs() < 1.0).then(|| series.record.value(nearest, column))
}

impl SeasonalNaive {
    fn fit(series: &[Prefix], column: usize, period: f64) -> Option<Self> {
        let squares = series.iter().flat_map(|prefix| {
            let cells = prefix.iter_values(column).rev().take(MAX_SEASONAL_ROWS).filter(|&(row, _)| row > 0);
            cells.filter_map(|(row, value)| {
                let time = prefix.series.timeline.times[row] - period;
                Some((value - find_value_near(prefix.series, row - 1, column, time)?).powi(2))
            })
        });
        Some(Self { period, variance: mean(squares) }).filter(|naive| naive.variance.is_finite())
    }
}

/// The references of one variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub random_walk: RandomWalk,
    pub seasonal_naive: Option<SeasonalNaive>,
}

impl Reference {
    /// There is none for a constant variable. Of the `periods`, the one with the least error is taken.
    pub fn fit(series: &[Prefix], column: usize, periods: &[f64]) -> Option<Self> {
        let values = Some(Univariate::from_column(series, column)).filter(|values| !values.is_constant())?;
        let seasonal = periods.iter().filter_map(|&period| SeasonalNaive::fit(series, column, period));
        Some(Self {
            random_walk: RandomWalk::fit(&values),
            seasonal_naive: seasonal.min_by(|a, b| a.variance.total_cmp(&b.variance)),
        })
    }

    pub fn predict_random_walk(&self, case: &Case, column: usize) -> Moments {
        let record = case.series.record;
        let last = record.find_last_value_row(case.origin, column).expect("a case's variables were observed before");
        Moments {
            mean: record.value(last, column),
            variance: self.random_walk.get_variance(record.times[case.target] - record.times[last]),
        }
    }

    /// There is none without a period, or without a value whole periods before the target.
    pub fn predict_seasonal_naive(&self, case: &Case, column: usize) -> Option<Moments> {
        let SeasonalNaive { period, variance } = self.seasonal_naive?;
        let times = &case.series.timeline.times;
        let cycle_count = ((times[case.target] - times[case.origin]) / period - 1e-9).ceil().max(1.0);
        let mean = find_value_near(case.series, case.origin, column, times[case.target] - cycle_count * period)?;
        // A perfectly periodic series would have no density.
        let floor = 1e-12 * self.predict_random_walk(case, column).variance;
        Some(Moments { mean, variance: (variance * cycle_count).max(floor) })
    }
}
