//! Disturbs what an encoder reads in training, so that it cannot recognise single series.
//!
//! ```text
//! o ← o·(1 + gain·ε₁) + shift·ε₂ + noise·ε₃,      ε₁ and ε₂ sampled once for each window and variable
//! ```
//!
//! With the probability `outliers`, a row is also corrupted: a third of its values get normal noise of sd 10.

use nsf_nn::{Expr, Result, Stream, Tensor, require};
use serde::{Deserialize, Serialize};

use crate::data::rows::from_rows;
use crate::is_default;

/// The fraction of a corrupted row's values that get noise.
const OUTLIER_FRACTION: f64 = 1.0 / 3.0;
/// The standard deviation of that noise, for data with a standard deviation of 1.
const OUTLIER_SCALE: f64 = 10.0;

/// 1 with this probability and otherwise 0, in each of `width` entries.
fn sample_bernoulli(width: usize, probability: f64) -> Expr {
    Expr::noise(width).less(Expr::full(1, nsf_base::normal::quantile(probability)))
}

/// The standard deviations of the disturbances. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Augmentation {
    /// Of each window's offsets.
    pub shift: f64,
    /// Of each window's scales.
    pub gain: f64,
    /// Of each value's own noise.
    pub noise: f64,
    /// The fraction of rows that are corrupted, as a tracking failure corrupts a frame.
    #[serde(skip_serializing_if = "is_default")]
    pub outliers: f64,
}

impl Augmentation {
    /// Each window's ε₁ and ε₂, as `[windows, 1, width]`.
    pub fn styles(self, windows: usize, observed: usize, rng: &mut Stream) -> Result<Tensor> {
        require!(
            (0.0..1.0).contains(&self.outliers),
            "outliers is {}, but must be at least 0 and below 1",
            self.outliers
        );
        let width = if self.shift == 0.0 && self.gain == 0.0 { 0 } else { 2 * observed };
        Ok(from_rows(rng.normals(windows * width), 1)?.reshape((windows, 1, width))?)
    }

    /// A disturbed row, given its window's part of [`Self::styles`].
    pub fn apply(self, mut o: Expr, style: Expr) -> Expr {
        if style.width() > 0 {
            let [shifts, gains] = style.chunks();
            o = o * (gains * self.gain + 1.0) + shifts * self.shift;
        }
        if self.outliers > 0.0 {
            let is_corrupted = sample_bernoulli(1, self.outliers) * sample_bernoulli(o.width(), OUTLIER_FRACTION);
            o = o + is_corrupted * Expr::noise(o.width()) * OUTLIER_SCALE;
        }
        if self.noise == 0.0 { o } else { o + Expr::noise(o.width()) * self.noise }
    }
}
