//! What a latent model adds to its transition: the encoder, the decoder, forecasts and the ELBO.

use nsf_core::parts::{from_rows, to_vec};
use nsf_core::{Error, Forecaster, LatentNsf, Query, Result, SamplingMode, Series, Stream};
use nsf_nn::{CancellationToken, fused, require};

use crate::model::Network;
use crate::trajectory::{check_paths, check_times};
use crate::transition::{check_finite_input, check_finite_result};
use crate::{ArrayModel, Trajectory, check_cancellation, check_result_size};

/// How a latent model samples from each of some histories.
#[derive(Clone, Debug)]
pub struct LatentSampling {
    /// Samples for each history.
    pub sample_count: usize,
    /// The seed.
    pub seed: u64,
    /// It is polled before each history.
    pub cancellation: CancellationToken,
}

impl ArrayModel {
    fn require_latent(&self) -> Result<&LatentNsf> {
        match &self.network {
            Network::Latent(nsf) => Ok(nsf),
            Network::Direct(_) => Err(Error::Invalid("this flow has no latent state".into())),
        }
    }

    /// The numbers that `append_result` gives for each of the `histories`, end to end.
    fn map_histories(
        &self,
        histories: &[Trajectory],
        sampling: &LatentSampling,
        append_result: impl Fn(&Series, &mut Stream, &mut Vec<f64>) -> Result<()>,
    ) -> Result<Vec<f64>> {
        require!(sampling.sample_count > 0, "`samples` is 0, but must be at least 1");
        check_paths(histories, self.description.spec.dim, true)?;
        let mut values = Vec::new();
        for (index, history) in histories.iter().enumerate() {
            check_cancellation(&sampling.cancellation)?;
            let series = history.to_series(&self.description.standardizer, &self.description.time_scale)?;
            append_result(&series, &mut Stream::new(sampling.seed).numbered(index as u64), &mut values)?;
        }
        check_finite_result(values)
    }

    /// Samples of the latent state at the last time of each history, `[histories, samples, latent_dim]`.
    pub fn encode(&self, histories: &[Trajectory], sampling: &LatentSampling) -> Result<Vec<f64>> {
        let nsf = self.require_latent()?;
        check_result_size(&[histories.len(), sampling.sample_count, nsf.flow().dim()])?;
        self.map_histories(histories, sampling, |series, rng, values| {
            values.extend(to_vec(&nsf.infer(series, sampling.sample_count, rng)?)?.into_iter().map(f64::from));
            Ok(())
        })
    }

    /// The observations of latent `states`, `[rows, dim]`: their means, or with a `noise_seed` samples of them.
    pub fn decode(&self, states: &[f64], noise_seed: Option<u64>) -> Result<Vec<f64>> {
        let nsf = self.require_latent()?;
        let latent_dim = nsf.flow().dim();
        check_finite_input("z", states, latent_dim)?;
        check_result_size(&[states.len() / latent_dim, self.description.spec.dim])?;
        let mut values = Vec::new();
        if !states.is_empty() {
            let states = from_rows(states.iter().map(|&z| z as f32).collect(), latent_dim)?;
            let decoded =
                fused::map(&nsf.weights().detached(), [&states], noise_seed.map(Stream::new).as_mut(), |[z]| {
                    nsf.get_decoder().emit(z, noise_seed.is_some())
                })?;
            self.description.standardizer.restore(&to_vec(&decoded)?, &mut values);
        }
        check_finite_result(values)
    }

    /// Paths of the observations at `times` after each history, `[histories, samples, times, dim]`.
    pub fn forecast(
        &self,
        histories: &[Trajectory],
        times: &[f64],
        has_noise: bool,
        sampling: &LatentSampling,
    ) -> Result<Vec<f64>> {
        let nsf = self.require_latent()?;
        check_times("`at`", times)?;
        let end = histories.iter().filter_map(|history| history.times.last()).copied().fold(f64::MIN, f64::max);
        require!(times[0] >= end, "`at` starts at {}, but a history goes on to {end}; ask for later times", times[0]);
        let width = self.description.spec.dim.max(nsf.flow().dim());
        check_result_size(&[histories.len(), sampling.sample_count, times.len(), width])?;
        let times: Vec<f64> = times.iter().map(|&time| self.description.time_scale.convert_time(time)).collect();
        let query = Query {
            reach: SamplingMode::Recursive,
            observation_noise: has_noise,
            ..Query::new(&times, sampling.sample_count)
        };
        self.map_histories(histories, sampling, |series, rng, values| {
            self.description.standardizer.restore(&to_vec(&nsf.forecast(series, &query, rng)?)?, values);
            Ok(())
        })
    }

    /// For each path, an estimate of the ELBO in the data's units, which bounds its log-likelihood from below.
    pub fn estimate_elbo(&self, paths: &[Trajectory], sampling: &LatentSampling) -> Result<Vec<f64>> {
        let nsf = self.require_latent()?;
        self.map_histories(paths, sampling, |series, rng, values| {
            let total: f64 = (0..sampling.sample_count).map(|_| nsf.elbo(series, rng)).sum::<Result<_>>()?;
            let cells = series.values().iter().zip(self.description.standardizer.scales.iter().cycle());
            let log_volume: f64 = cells.filter(|(value, _)| !value.is_nan()).map(|(_, scale)| scale.ln()).sum();
            values.push(total / sampling.sample_count as f64 - log_volume);
            Ok(())
        })
    }
}
