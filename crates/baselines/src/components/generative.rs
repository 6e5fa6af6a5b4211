//! What every latent SDE generates from, and how it is sampled.
//!
//! ```text
//! z₀ ~ N(μ₀, σ₀²),      dz = f dt + g dW,      o ~ N(decoder(z), σ²)
//! ```

use std::ops::Range;

use nsf_core::parts::{Decoder, TransformedDistribution, check_layers, zeros};
use nsf_core::{DecoderConfig, Noise, Query, Series, TimePoint, is_default};
use nsf_nn::{Builder, Expr, Parameter, Result, Stream, Tensor, fused, require};
use nsf_sde::Solver;
use serde::{Deserialize, Serialize};

use crate::components::integrator::{Integrator, Interval, SolverConfig, count};
use crate::components::neural_prior::{NeuralPrior, PriorConfig};
use crate::components::prior::Prior;
use crate::components::stable_prior::StablePrior;

/// The settings of the generative model. The default is that of Li et al.'s Lorenz example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GenerativeConfig {
    /// Numbers in the latent state.
    pub latent: usize,
    /// The prior's SDE.
    pub prior: PriorConfig,
    /// The observation model.
    pub decoder: DecoderConfig,
    /// How forecasts solve it.
    pub sampling: SolverConfig,
    /// Whether a forecast takes whole steps and interpolates the state linearly between them, as torchsde does.
    /// Otherwise it steps to each time, which for dense times shortens the step.
    #[serde(skip_serializing_if = "is_default")]
    pub interpolate: bool,
}

impl Default for GenerativeConfig {
    fn default() -> Self {
        let decoder = DecoderConfig { hidden: Vec::new(), noise: Noise::Fixed, sd: 0.01, ..DecoderConfig::default() };
        Self {
            latent: 4,
            prior: PriorConfig::default(),
            decoder,
            sampling: SolverConfig { solver: Solver::Srk, step: 0.01 },
            interpolate: false,
        }
    }
}

fn check_latent(latent: usize) -> Result<()> {
    require!((1..=256).contains(&latent), "latent is {latent}, but must be from 1 to 256");
    Ok(())
}

/// A latent SDE's generative model.
#[derive(Debug)]
pub struct Generative {
    pub(crate) latent: usize,
    observed: usize,
    pub(crate) prior: Box<dyn Prior>,
    pub(crate) decoder: Decoder,
    first: Parameter,
    sampling: SolverConfig,
    interpolate: bool,
}

impl Generative {
    pub(crate) fn new(builder: &mut Builder, observed: usize, config: &GenerativeConfig) -> Result<Self> {
        check_latent(config.latent)?;
        let Some(kind) = config.prior.stable else {
            let prior = NeuralPrior::new(builder, config.latent, &config.prior)?;
            return Self::around(Box::new(prior), builder, observed, config, true);
        };
        require!(!config.prior.time, "the kind of a stable prior decides whether it reads the time; set time to false");
        check_layers("latent and drift", &[&[config.latent], &config.prior.drift[..]].concat())?;
        let prior = StablePrior::new(builder, kind, config.latent, &config.prior.drift);
        Self::around(Box::new(prior), builder, observed, config, true)
    }

    /// One with a free prior, and that prior. Unless p(z₀) is `learned`, it stays N(0, I).
    pub(crate) fn neural(
        builder: &mut Builder,
        observed: usize,
        config: &GenerativeConfig,
        learned: bool,
    ) -> Result<(Self, NeuralPrior)> {
        check_latent(config.latent)?;
        let prior = NeuralPrior::autonomous(builder, config.latent, &config.prior)?;
        Ok((Self::around(Box::new(prior.clone()), builder, observed, config, learned)?, prior))
    }

    fn around(
        prior: Box<dyn Prior>,
        builder: &mut Builder,
        observed: usize,
        config: &GenerativeConfig,
        learned: bool,
    ) -> Result<Self> {
        count(1.0, config.sampling.step)?;
        Ok(Self {
            latent: config.latent,
            observed,
            prior,
            decoder: Decoder::new(builder, config.latent, observed, &config.decoder)?,
            first: if learned {
                builder.vector("first", &vec![0.0; 2 * config.latent])
            } else {
                builder.buffer("fixed.first", 2 * config.latent)
            },
            sampling: config.sampling,
            interpolate: config.interpolate,
        })
    }

    /// The same, for histories of this many variables, where that is not what it decodes.
    pub(crate) fn reading(self, observed: usize) -> Self {
        Self { observed, ..self }
    }

    /// A law of the state from a mean and a log sd, centred on the prior's origin.
    pub(crate) fn state_distribution(&self, parameters: Expr) -> TransformedDistribution<'static> {
        let [mean, log_sd] = parameters.chunks();
        TransformedDistribution::normal(mean + self.prior.origin(), log_sd.exp())
    }

    /// p(z₀)
    pub(crate) fn first(&self) -> TransformedDistribution<'static> {
        self.state_distribution(self.first.value())
    }

    fn integrator<'a>(&self, weights: &'a Tensor) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        Integrator {
            weights,
            longest: self.sampling.step,
            step: |z, over| self.prior.step(self.sampling.solver, z, over),
        }
    }

    /// Solves the prior from `states` (`[rows, latent]`) over a span `[from, to]` of time.
    pub fn solve(&self, weights: &Tensor, states: &Tensor, span: Range<f64>, rng: &mut Stream) -> Result<Tensor> {
        self.integrator(weights).cross(states, span, rng)
    }

    /// Draws `[samples, times, observed]`. For a history that is not empty, `infer` gives states and their time.
    pub(crate) fn forecast(
        &self,
        weights: &Tensor,
        history: &Series,
        query: &Query,
        rng: &mut Stream,
        infer: impl FnOnce(&mut Stream) -> Result<(Tensor, f64)>,
    ) -> Result<Tensor> {
        history.check_shape(self.observed, 0)?;
        query.check(TimePoint::at(history.times().last().copied().unwrap_or(0.0)))?;
        let (states, time) = match history.is_empty() {
            true => {
                (fused::map(weights, [&zeros(query.samples, 0)?], Some(rng), |_| self.first().sample().value)?, 0.0)
            }
            false => infer(rng)?,
        };
        let integrator = self.integrator(weights);
        let path = match self.interpolate {
            true => integrator.interpolate(&states, time, query.times, rng)?,
            false => integrator.visit(&states, time, query.times, rng)?,
        };
        fused::map(weights, [&path], Some(rng), |[z]| self.decoder.emit(z, query.observation_noise))
    }

    pub(crate) fn flops(&self, weights: &Tensor, gap: f64) -> Result<usize> {
        self.integrator(weights).flops(self.latent, gap)
    }
}
