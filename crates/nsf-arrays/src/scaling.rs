//! Between the data's units and those of the networks. The arithmetic is in `f64`, so a large level loses no digits.
//!
//! ```text
//! z = (x − location)/scale,      t′ = (t − origin)/unit
//! ```

use nsf_base::statistics::{mean, variance};
use nsf_core::Result;
use nsf_nn::require;
use serde::{Deserialize, Serialize};

use crate::Trajectory;

/// Rows are converted in blocks of this many, as a loop over one short row does not vectorise.
const BLOCK_ROWS: usize = 32;

/// The location and the scale of each coordinate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standardizer {
    pub locations: Vec<f64>,
    pub scales: Vec<f64>,
}

impl Standardizer {
    pub fn identity(dim: usize) -> Self {
        Self { locations: vec![0.0; dim], scales: vec![1.0; dim] }
    }

    /// The mean and the standard deviation of the values that are not missing.
    pub fn fit(paths: &[Trajectory], dim: usize) -> Result<Self> {
        let mut standardizer = Self::identity(dim);
        for column in 0..dim {
            let values = paths.iter().flat_map(|path| path.values.iter().skip(column).step_by(dim));
            let values = values.copied().filter(|value| !value.is_nan());
            let first = values.clone().next();
            require!(
                values.clone().any(|value| Some(value) != first),
                "variable {column} of `paths` has fewer than two distinct values, so it has no density; drop it"
            );
            let scale = variance(values.clone()).sqrt();
            require!(scale.is_normal(), "variable {column} of `paths` has the scale {scale}; change its unit");
            standardizer.locations[column] = mean(values);
            standardizer.scales[column] = scale;
        }
        Ok(standardizer)
    }

    pub fn is_valid(&self, dim: usize) -> bool {
        self.locations.len() == dim && self.scales.len() == dim && self.scales.iter().all(|&scale| scale > 0.0)
    }

    /// `rows` are end to end.
    pub fn standardize(&self, rows: &[f64]) -> Vec<f32> {
        let block_rows = (rows.len() / self.scales.len()).clamp(1, BLOCK_ROWS);
        let locations = self.locations.repeat(block_rows);
        let scales = self.scales.repeat(block_rows);
        let mut standardized = Vec::with_capacity(rows.len());
        for block in rows.chunks(scales.len()) {
            let cells = block.iter().zip(&locations).zip(&scales);
            standardized.extend(cells.map(|((x, location), scale)| ((x - location) / scale) as f32));
        }
        standardized
    }

    /// Appends standardised `rows` to `values`, in the data's units.
    pub fn restore(&self, rows: &[f32], values: &mut Vec<f64>) {
        for row in rows.chunks_exact(self.scales.len()) {
            let cells = row.iter().zip(&self.locations).zip(&self.scales);
            values.extend(cells.map(|((&z, location), scale)| location + scale * f64::from(z)));
        }
    }
}

/// The time axis of the networks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TimeScale {
    pub origin: f64,
    pub unit: f64,
    /// A short time step that training covers, in the networks' unit.
    pub short_step: f64,
}

impl TimeScale {
    /// For a model that was trained in its own units, with the flow's `horizon`.
    pub fn identity(horizon: f64) -> Self {
        Self { origin: 0.0, unit: 1.0, short_step: horizon / 40.0 }
    }

    pub fn convert_time(&self, time: f64) -> f64 {
        (time - self.origin) / self.unit
    }
}
