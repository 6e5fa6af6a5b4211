//! A trained model with one way of sampling it.

use anyhow::Result;
use baselines::StableSde;
use nsf_core::parts::{from_rows, to_vec};
use nsf_core::{ConditionalDistribution, Forecaster, Nsf, Query, SamplingMode, Series, Stream, Tensor, TimePoint};

/// Samples of the observations at later times.
pub enum Sampler<'a> {
    /// A flow from given first observations, in transitions of at most `horizon`.
    Flow {
        /// The model.
        nsf: &'a Nsf,
        /// The longest transition.
        horizon: f64,
    },
    /// A latent model from its prior, with its observation noise.
    Latent(&'a dyn Forecaster),
    /// A stable SDE with no posterior, from given first observations.
    Stable(&'a StableSde),
}

/// A flow's distribution `dt` after time 0, from each of the rows of `starts`.
pub(crate) fn condition_at_zero<'a>(nsf: &'a Nsf, starts: &[f32], dt: f64) -> Result<ConditionalDistribution<'a>> {
    Ok(nsf.given_between(&from_rows(starts.to_vec(), nsf.flow().dim())?, [(TimePoint::at(0.0), TimePoint::at(dt))])?)
}

impl Sampler<'_> {
    /// For each time, as many samples as `starts` has rows of `dim` numbers.
    pub fn sample(&self, starts: &[f32], dim: usize, times: &[f64], rng: &mut Stream) -> Result<Vec<Vec<f32>>> {
        match *self {
            Self::Flow { nsf, horizon } => times
                .iter()
                .map(|&time| Ok(to_vec(&condition_at_zero(nsf, starts, time)?.sample_recursively(horizon, rng)?)?))
                .collect(),
            _ => {
                let paths = self.sample_paths(starts, dim, Query::new(times, starts.len() / dim), rng)?;
                (0..times.len()).map(|index| Ok(to_vec(&paths.get_on_dim(1, index)?)?)).collect()
            }
        }
    }

    /// A path through the times of `query` for each row of `starts`, as `[rows, times, dim]`.
    pub fn sample_paths(&self, starts: &[f32], dim: usize, query: Query, rng: &mut Stream) -> Result<Tensor> {
        let query = Query { samples: starts.len() / dim, reach: SamplingMode::Recursive, ..query };
        let states = from_rows(starts.to_vec(), dim)?;
        Ok(match *self {
            Self::Flow { nsf, .. } => {
                nsf.flow().propagate(&nsf.weights().detached(), &states, TimePoint::at(0.0), &query, rng, |x| x)?
            }
            Self::Latent(model) => model.forecast(&Series::new(Vec::new(), Vec::new(), dim)?, &query, rng)?,
            Self::Stable(model) => model.forecast_from(&states, 0.0, &query, rng)?,
        })
    }

    /// Thousands of operations for one sample at `time`.
    pub fn kflops(&self, time: f64) -> Result<f64> {
        let flops = match *self {
            Self::Flow { nsf, horizon } => nsf.flow().flops(time, horizon)?,
            Self::Latent(model) => model.flops(time)?,
            Self::Stable(model) => model.flops(time)?,
        };
        Ok(flops as f64 / 1e3)
    }
}
