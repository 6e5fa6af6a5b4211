//! The affine scale on which models see data: (value − mean) / scale.

use anyhow::{Result, ensure};

use nsf_base::statistics::{mean, select_quantile};

#[derive(Clone, Copy, Debug)]
struct Affine {
    mean: f64,
    scale: f64,
}

/// A mean and a scale for each variable.
#[derive(Clone, Debug)]
pub struct Standardizer(Vec<Affine>);

impl Standardizer {
    /// Gives each of the `width` variables of these rows a mean of 0 and a variance of 1.
    pub fn standard(rows: &[f64], width: usize) -> Self {
        let of_column = |column: usize| {
            let values = || rows[column..].iter().step_by(width).copied();
            let centre = mean(values());
            Affine { mean: centre, scale: mean(values().map(|value| (value - centre).powi(2))).sqrt() }
        };
        Self((0..width).map(of_column).collect())
    }

    /// Leaves `width` variables in the data's units.
    pub fn identity(width: usize) -> Self {
        Self(vec![Affine { mean: 0.0, scale: 1.0 }; width])
    }

    /// Centres each variable and divides all by one number, so that errors weigh as they do in the data's units.
    /// That number is the median of the rows' root mean squares, which a few corrupt rows or series do not inflate.
    pub fn common(rows: &[f64], width: usize) -> Result<Self> {
        let Self(each) = Self::standard(rows, width);
        let compute_rms =
            |row: &[f64]| mean(row.iter().zip(&each).map(|(value, affine)| (value - affine.mean).powi(2))).sqrt();
        let scale = select_quantile(rows.chunks(width).map(compute_rms).collect(), 0.5);
        ensure!(scale > 0.0, "most rows of the training data are the same, so there is nothing to learn");
        Ok(Self(each.into_iter().map(|affine| Affine { scale, ..affine }).collect()))
    }

    /// Rows in the data's units, on this scale.
    pub fn apply<T: Copy + Into<f64>>(&self, rows: &[T]) -> Vec<f32> {
        rows.iter()
            .zip(self.0.iter().cycle())
            .map(|(&value, Affine { mean, scale })| ((value.into() - mean) / scale) as f32)
            .collect()
    }

    /// Rows on this scale, in the data's units.
    pub fn undo(&self, rows: &[f32]) -> Vec<f32> {
        rows.iter()
            .zip(self.0.iter().cycle())
            .map(|(&value, Affine { mean, scale })| (f64::from(value) * scale + mean) as f32)
            .collect()
    }

    /// What a row's log-density on this scale exceeds that in the data's units by.
    pub fn log_volume(&self) -> f64 {
        self.0.iter().map(|affine| affine.scale.ln()).sum()
    }
}
