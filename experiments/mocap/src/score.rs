//! Scores a method on some walks, in the file's units.
//!
//! ```text
//! mse = mean (mean of decoded samples − truth)²        sample_mse = mean (decoded sample − truth)²
//! ```
//!
//! CRPS and coverage use the samples with observation noise. Coverage leaves out channels that never move.

use std::path::Path;

use anyhow::Result;
use nsf_base::statistics::{EmpiricalDistribution, mean};
use nsf_core::{Series, Stream};
use nsf_data::{Array, write_hdf5};
use nsf_lab::Measure;
use nsf_lab::metrics::mse;

use crate::data::Setup;
use crate::method::Method;
use crate::trials::FRAMES;

/// A channel whose range is below this share of the largest only holds rounding error.
const STILL: f32 = 1e-6;

/// The forecasts of some walks, each `[walks, frames, channels]` but the samples.
#[derive(Default)]
pub struct Scored {
    shape: [usize; 3],
    truth: Vec<f32>,
    mean: Vec<f32>,
    /// `[walks, samples, frames, channels]`
    decoded: Vec<f32>,
    lower: Vec<f32>,
    upper: Vec<f32>,
    crps: Vec<f64>,
    sample_mse: Vec<f64>,
}

impl Scored {
    pub fn new(method: &Method, walks: &[Series], setup: Setup, samples: usize, rng: &Stream) -> Result<Self> {
        let mut all = Self { shape: [walks.len(), FRAMES - setup.observed, walks[0].width()], ..Self::default() };
        for (index, walk) in walks.iter().enumerate() {
            let forecast =
                method.forecast(&walk.slice(0..setup.observed), setup, samples, &rng.numbered(index as u64))?;
            let truth = &walk.values()[setup.observed * walk.width()..];
            for (cell, &value) in truth.iter().enumerate() {
                all.mean
                    .push(mean(forecast.decoded[cell..].iter().step_by(truth.len()).map(|&draw| draw.into())) as f32);
                let distribution = EmpiricalDistribution::new(
                    forecast.observed.as_ref().unwrap_or(&forecast.decoded)[cell..]
                        .iter()
                        .step_by(truth.len())
                        .copied(),
                );
                all.crps.push(distribution.crps(value.into()));
                if forecast.observed.is_some() {
                    all.lower.push(distribution.quantile(0.05) as f32);
                    all.upper.push(distribution.quantile(0.95) as f32);
                }
            }
            all.sample_mse.extend(forecast.decoded.chunks(truth.len()).map(|draw| mse(draw, truth)));
            all.truth.extend(truth);
            all.decoded.extend(forecast.decoded);
        }
        Ok(all)
    }

    pub fn mse(&self) -> f64 {
        mse(&self.mean, &self.truth)
    }

    /// The MSE of a forecast of zero.
    pub fn compute_zero_mse(&self) -> f64 {
        mean(self.truth.iter().map(|&value| f64::from(value).powi(2)))
    }

    /// Each metric, named `{prefix}metric@{suffix}`.
    pub fn list_measures(&self, prefix: &str, suffix: &str) -> Vec<Measure> {
        let mut metrics = vec![
            ("mse", self.mse()),
            ("sample_mse", mean(self.sample_mse.iter().copied())),
            ("crps", mean(self.crps.iter().copied())),
        ];
        metrics.extend((!self.lower.is_empty()).then(|| ("coverage90", self.coverage())));
        metrics.into_iter().map(|(name, value)| Measure::new(format!("{prefix}{name}@{suffix}"), value)).collect()
    }

    fn coverage(&self) -> f64 {
        let width = self.shape[2];
        let range = |channel: usize| {
            let values = || self.truth[channel..].iter().step_by(width).copied();
            values().fold(f32::MIN, f32::max) - values().fold(f32::MAX, f32::min)
        };
        let ranges: Vec<f32> = (0..width).map(range).collect();
        let least = STILL * ranges.iter().copied().fold(0.0, f32::max);
        let moving = (0..self.truth.len()).filter(|cell| ranges[cell % width] >= least);
        mean(moving.map(|cell| f64::from((self.lower[cell]..=self.upper[cell]).contains(&self.truth[cell]))))
    }

    pub fn save(self, path: &Path) -> Result<()> {
        let [walks, frames, channels] = self.shape;
        let samples = Array::new(&[walks, self.decoded.len() / self.truth.len(), frames, channels], self.decoded);
        let summaries = [("truth", self.truth), ("mean", self.mean), ("lower", self.lower), ("upper", self.upper)];
        let arrays: Vec<_> = summaries
            .into_iter()
            .filter(|(_, values)| !values.is_empty())
            .map(|(name, values)| (name, Array::new(&self.shape, values)))
            .collect();
        write_hdf5(
            path,
            &arrays.iter().map(|(name, array)| (*name, array)).chain([("samples", &samples)]).collect::<Vec<_>>(),
        )
    }
}
