//! The properties of the training paths that the default settings follow from.

use nsf_base::statistics::select_quantile;
use nsf_core::{Result, Series};
use nsf_nn::require;

use crate::scaling::TimeScale;
use crate::{ModelSpec, Trajectory};

/// By default one pass covers at most this many median time steps. A latent model trains on windows of fewer rows.
const MAX_DIRECT_STEPS: f64 = 128.0;
const MAX_LATENT_STEPS: f64 = 32.0;
/// The fraction of the data's time steps that are below the short one.
const SHORT_STEP_FRACTION: f64 = 0.05;
/// Each distance of the variogram is measured on about this many pairs of rows.
const VARIOGRAM_PAIRS: usize = 20_000;

/// At least one of `paths` has two times.
pub(super) fn fit_time_scale(paths: &[Trajectory], spec: &ModelSpec) -> Result<TimeScale> {
    let steps: Vec<f64> = paths.iter().flat_map(|path| path.times.array_windows().map(|[a, b]| b - a)).collect();
    let max_span = paths.iter().map(|path| path.times[path.times.len() - 1] - path.times[0]).fold(0.0, f64::max);
    let max_step_count = if spec.latent_dim.is_some() { MAX_LATENT_STEPS } else { MAX_DIRECT_STEPS };
    let median_step = select_quantile(steps.clone(), 0.5);
    let unit = spec.max_dt.unwrap_or(max_span.min(max_step_count * median_step));
    require!(
        unit >= median_step * (1.0 - 1e-6),
        "`max_dt` is {unit}, but must be at least the data's median time step of {median_step}"
    );
    Ok(TimeScale {
        origin: paths.iter().map(|path| path.times[0]).fold(f64::MAX, f64::min),
        unit,
        short_step: select_quantile(steps, SHORT_STEP_FRACTION) / unit,
    })
}

/// All are in standardised units.
pub(crate) struct DataStatistics {
    pub path_count: usize,
    pub transition_count: usize,
    pub short_step: f64,
    /// The time step over which the mean squared change is half of its largest value within one pass.
    pub relaxation_time: f64,
    /// Of each variable.
    pub minima: Vec<f64>,
    pub maxima: Vec<f64>,
}

/// The means over pairs of rows at one distance.
struct VariogramPoint {
    dt: f64,
    squared_change: f64,
}

fn measure_variogram(series: &[Series], distance: usize, stride: usize) -> VariogramPoint {
    let pairs = series.iter().flat_map(|one| (distance..one.len()).map(move |row| (one, row)));
    let mut total = VariogramPoint { dt: 0.0, squared_change: 0.0 };
    let mut count = 0.0;
    for (one, row) in pairs.step_by(stride) {
        let changes = one.row(row).iter().zip(one.row(row - distance)).map(|(after, before)| after - before);
        for change in changes.filter(|change| !change.is_nan()) {
            total.dt += one.times()[row] - one.times()[row - distance];
            total.squared_change += f64::from(change).powi(2);
            count += 1.0;
        }
    }
    VariogramPoint { dt: total.dt / count, squared_change: total.squared_change / count }
}

impl DataStatistics {
    pub(super) fn measure(series: &[Series], short_step: f64) -> Self {
        let transition_count: usize = series.iter().map(|one| one.len() - 1).sum();
        let stride = transition_count.div_ceil(VARIOGRAM_PAIRS);
        let distances = std::iter::successors(Some(1usize), |distance| Some(distance + distance.div_ceil(2)));
        let variogram: Vec<_> = distances
            .map(|distance| measure_variogram(series, distance, stride))
            .take_while(|point| point.dt <= 1.0)
            .collect();
        let largest = variogram.iter().map(|point| point.squared_change).fold(0.0, f64::max);
        let relaxation_time =
            variogram.iter().find(|point| point.squared_change >= largest / 2.0).map_or(1.0, |point| point.dt);
        let dim = series[0].width();
        let reduce_columns = |select: fn(f32, f32) -> f32| {
            let reduce_column = |column: usize| {
                let values = series.iter().flat_map(|one| one.values()[column..].iter().step_by(dim));
                f64::from(values.copied().fold(0.0, select))
            };
            (0..dim).map(reduce_column).collect()
        };
        Self {
            path_count: series.len(),
            transition_count,
            short_step,
            relaxation_time,
            minima: reduce_columns(f32::min),
            maxima: reduce_columns(f32::max),
        }
    }
}
