//! Observed paths, and their checks.

use nsf_core::{Result, Series};
use nsf_nn::require;

use crate::scaling::{Standardizer, TimeScale};

/// One observed path.
#[derive(Clone, Debug, PartialEq)]
pub struct Trajectory {
    /// Increasing times.
    pub times: Vec<f64>,
    /// A row of values for each time, end to end. For a latent model, NaN is a missing value.
    pub values: Vec<f64>,
}

/// Fails unless `times` are finite and increase. `name` says whose they are.
pub(crate) fn check_times(name: &str, times: &[f64]) -> Result<()> {
    require!(!times.is_empty(), "{name} is empty, but needs at least one time");
    for (index, &time) in times.iter().enumerate() {
        require!(time.is_finite(), "{name} has {time} at index {index}, but times must be finite");
        require!(
            index == 0 || time > times[index - 1],
            "{name} has {time} after {} at index {index}, but times must increase; sort them and drop repeats",
            times[index - 1]
        );
    }
    Ok(())
}

pub(crate) fn check_paths(paths: &[Trajectory], dim: usize, allows_missing: bool) -> Result<()> {
    for (index, Trajectory { times, values }) in paths.iter().enumerate() {
        check_times(&format!("`times` of path {index}"), times)?;
        require!(
            values.len() == times.len() * dim,
            "path {index} has {} values, but {} times of {dim} variables need {}",
            values.len(),
            times.len(),
            times.len() * dim
        );
        let is_invalid = |value: &f64| value.is_infinite() || value.is_nan() && !allows_missing;
        if let Some(cell) = values.iter().position(is_invalid) {
            let remedy =
                if allows_missing { "use NaN for a missing value" } else { "drop that row, or use a latent flow" };
            require!(
                false,
                "path {index} has {} in row {}, variable {}; {remedy}",
                values[cell],
                cell / dim,
                cell % dim
            );
        }
    }
    Ok(())
}

impl Trajectory {
    pub(crate) fn to_series(&self, standardizer: &Standardizer, time_scale: &TimeScale) -> Result<Series> {
        let times = self.times.iter().map(|&time| time_scale.convert_time(time)).collect();
        Series::new(times, standardizer.standardize(&self.values), standardizer.scales.len())
    }
}
