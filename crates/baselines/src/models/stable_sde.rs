//! The stable neural SDEs of Oh et al. (2024) as the NSF paper lists them: no posterior, and a squared error on paths.
//!
//! ```text
//! z₀ = E·[o₀, t₀],      γ = drift(embed(z + E·[0, t])),      σ = diffusion(embed(E·[0, t])),      loss = mean ‖D·zₖ − oₖ‖²
//! ```
//!
//! An LSDE's γ leaves out the time. The paper gives the layers' sizes; how t reaches them is our reading.

use nsf_core::parts::{check_layers, zeros};
use nsf_core::{Dataset, Forecaster, Query, Series, WindowsConfig};
use nsf_nn::{
    Activation, Builder, Dense, Expr, LossTerm, Mlp, MlpShape, Result, Step, Stream, Tensor, Weights, fused, require,
};
use nsf_sde::Solver;
use serde::{Deserialize, Serialize};

use crate::components::encoder::batch;
use crate::components::integrator::{Integrator, Interval, SolverConfig, count};
use crate::components::shared::{described, select_context};
use crate::components::stable_prior::Stable;

/// The settings of a [`StableSde`]. The default is the paper's Neural LSDE on the Lorenz system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StableSdeConfig {
    /// Which of the three.
    pub stable: Stable,
    /// Numbers in the latent state.
    pub latent: usize,
    /// Hidden widths of γ and of σ.
    pub hidden: Vec<usize>,
    /// The standard deviation of the observation noise that forecasts add.
    pub observation_sd: f64,
    /// How training solves the SDE.
    pub training: SolverConfig,
    /// How forecasts solve it.
    pub sampling: SolverConfig,
    /// How training samples its examples.
    pub windows: WindowsConfig,
}

impl Default for StableSdeConfig {
    fn default() -> Self {
        let euler = SolverConfig { solver: Solver::Euler, step: 0.01 };
        Self {
            stable: Stable::Lsde,
            latent: 64,
            hidden: vec![64; 2],
            observation_sd: 0.01,
            training: euler,
            sampling: euler,
            windows: WindowsConfig { batch: 16, rows: 41, ..WindowsConfig::default() },
        }
    }
}

/// A neural SDE that starts from one observation.
#[derive(Debug)]
pub struct StableSde {
    observed: usize,
    config: StableSdeConfig,
    encoder: Dense,
    embedding: Dense,
    drift: Mlp,
    diffusion: Mlp,
    decoder: Dense,
    weights: Weights,
}

impl StableSde {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &StableSdeConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;
        count(1.0, config.training.step)?;
        count(1.0, config.sampling.step)?;
        check_layers("latent and hidden", &[&[config.latent], &config.hidden[..]].concat())?;
        require!(config.observation_sd >= 0.0, "observation_sd is {}, but must be at least 0", config.observation_sd);
        let mut builder = Builder::new(seed);
        let latent = config.latent;
        let shape = MlpShape { inputs: latent, hidden: &config.hidden, outputs: latent };
        Ok(Self {
            observed,
            config: config.clone(),
            encoder: Dense::new(&mut builder, "encoder", observed + 1, latent, 1.0),
            embedding: Dense::new(&mut builder, "embedding", latent, latent, 1.0),
            drift: Mlp::new(&mut builder, "drift", shape, Activation::LipSwish, 0.1),
            diffusion: Mlp::new(&mut builder, "diffusion", shape, Activation::LipSwish, 0.1),
            decoder: Dense::new(&mut builder, "decoder", latent, observed, 1.0),
            weights: builder.finish()?,
        })
    }

    fn encode(&self, o: Expr, t: Expr) -> Expr {
        self.encoder.apply(Expr::join(&[o, t]))
    }

    fn build_integrator<'a>(
        &self,
        weights: &'a Tensor,
        solver: SolverConfig,
    ) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        let step = move |z, over| {
            let encode_time = |t| self.encode(Expr::full(self.observed, 0.0), t);
            let gamma = |t, z| {
                let input = if self.config.stable == Stable::Lsde { z } else { z + encode_time(t) };
                self.drift.apply(self.embedding.apply(input))
            };
            let sigma = |t, _| self.diffusion.apply(self.embedding.apply(encode_time(t)));
            self.config.stable.step(solver.solver, [&gamma, &sigma], None, z, over)
        };
        Integrator { weights, longest: solver.step, step }
    }

    /// One path from each row of `starts` (`[rows, observed]`) at the time `from`, as `[rows, times, observed]`.
    pub fn forecast_from(&self, starts: &Tensor, from: f64, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let weights = &self.weights.detached();
        let first = fused::map(weights, [starts], None, |[o]| self.encode(o, Expr::full(1, from)))?;
        let path = self.build_integrator(weights, self.config.sampling).visit(&first, from, query.times, rng)?;
        let sd = if query.observation_noise { self.config.observation_sd } else { 0.0 };
        fused::map(weights, [&path], Some(rng), |[z]| self.decoder.apply(z) + Expr::noise(self.observed) * sd)
    }
}

impl Forecaster for StableSde {
    described!("stable-sde");

    fn compute_loss_terms(&self, weights: &Tensor, data: &Dataset, _: Step, rng: &mut Stream) -> Result<Vec<LossTerm>> {
        let batch = batch(&self.config.windows.sample(data, rng), self.observed)?;
        let inputs = [&batch.values.get_on_dim(1, 0)?, &batch.contexts.get_on_dim(1, 0)?];
        let first = fused::map(weights, inputs, None, |[o, context]| self.encode(o, Interval::whole(context).t))?;
        let path = self.build_integrator(weights, self.config.training).follow(&first, &batch.contexts, rng)?;
        let error = fused::sum(weights, [&path, &batch.values, &batch.mask], None, |[z, o, mask]| {
            mask * (self.decoder.apply(z) - o).square() / batch.values.elem_count() as f64
        })?;
        Ok(vec![LossTerm::new("squared_error", error)])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let window = select_context(history, query, 1, 1)?;
        let last = batch(&[window], self.observed)?.values.squeeze(0)?;
        let starts = zeros(query.samples, self.observed)?.broadcast_add(&last)?;
        self.forecast_from(&starts, window.time_point(0).time, query, rng)
    }

    fn flops(&self, dt: f64) -> Result<usize> {
        self.build_integrator(self.weights.tracked(), self.config.sampling).flops(self.config.latent, dt)
    }
}
