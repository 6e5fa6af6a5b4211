//! Latent SDE (Li et al. 2020): a posterior SDE with the prior's diffusion, trained through the solver.
//!
//! ```text
//! loss = −Σₖ log p(oₖ | zₖ) + β·[KL(q(z₀) ‖ p(z₀)) + Σ over steps ½·h·‖u‖²],      u = (f_q − f_p)/g
//! ```
//!
//! The encoder reads each window backwards. It gives q(z₀), and the context of f_q on the way to each row.

use nsf_core::parts::{
    Batch, Embedded, EmbeddedWidths, FeatureSequences, Posterior, Sample, Window, check_layers, zeros,
};
use nsf_core::{Dataset, Forecaster, Query, Series, WindowsConfig, is_default};
use nsf_nn::{
    Activation, Builder, Dense, Expr, LossTerm, Mlp, MlpShape, Result, Step, Stream, Tensor, Weights, fused, require,
};
use nsf_sde::Solver;
use serde::{Deserialize, Serialize};

use crate::components::encoder::{Encoder, EncoderConfig, Order, Read, batch};
use crate::components::generative::{Generative, GenerativeConfig};
use crate::components::integrator::{Interval, SolverConfig, count, count_in};
use crate::components::prior::Guide;
use crate::components::shared::described;

/// The settings of a [`LatentSde`]. The default is that of Li et al.'s Lorenz example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LatentSdeConfig {
    /// The prior and the decoder.
    pub generative: GenerativeConfig,
    /// The encoder.
    pub encoder: EncoderConfig,
    /// The context's width.
    pub context: usize,
    /// Whether q(z₀) is read from the first row's context, as published for Lorenz, and not from its features.
    #[serde(skip_serializing_if = "is_default")]
    pub first_from_context: bool,
    /// Hidden widths of the posterior's drift.
    pub posterior: Vec<usize>,
    /// How training solves the posterior.
    pub training: SolverConfig,
    /// β
    pub beta: f64,
    /// The fraction of training over which β rises from 0.
    pub ramp: f64,
    /// How training draws its examples.
    pub windows: WindowsConfig,
}

impl Default for LatentSdeConfig {
    fn default() -> Self {
        Self {
            generative: GenerativeConfig::default(),
            encoder: EncoderConfig::gru(128),
            context: 64,
            first_from_context: false,
            posterior: vec![128; 2],
            training: SolverConfig { solver: Solver::Euler, step: 0.01 },
            beta: 1.0,
            ramp: 0.2,
            windows: WindowsConfig::default(),
        }
    }
}

/// A latent SDE with any of the priors.
#[derive(Debug)]
pub struct LatentSde {
    observed: usize,
    config: LatentSdeConfig,
    generative: Generative,
    encoder: Encoder,
    to_context: Dense,
    to_first: Dense,
    guide: Mlp,
    weights: Weights,
}

impl LatentSde {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &LatentSdeConfig, seed: u64) -> Result<Self> {
        Self::embedded(Builder::new(seed), EmbeddedWidths { observed, emitted: observed }, config)
    }

    /// An [`Embedded`] model, whose weights follow those that `builder` already has.
    /// Its encoder reads `observed` numbers, and its decoder gives `emitted`.
    pub fn embedded(
        mut builder: Builder,
        EmbeddedWidths { observed, emitted }: EmbeddedWidths,
        config: &LatentSdeConfig,
    ) -> Result<Self> {
        config.windows.check()?;
        count(1.0, config.training.step)?;
        check_layers("context", &[config.context])?;
        check_layers("posterior", &config.posterior)?;
        let latent = config.generative.latent;
        let first_inputs = if config.first_from_context { config.context } else { config.encoder.width };
        let guide_inputs = usize::from(config.generative.prior.time) + latent + config.context;
        let guide_gain = if config.generative.prior.stable.is_some() { 0.01 } else { 0.5 };
        Ok(Self {
            observed,
            config: config.clone(),
            generative: Generative::new(&mut builder, emitted, &config.generative)?.reading(observed),
            encoder: Encoder::new(&mut builder, "encoder", observed, &config.encoder)?,
            to_context: Dense::new(&mut builder, "encoder.context", config.encoder.width, config.context, 1.0),
            to_first: Dense::new(&mut builder, "encoder.first", first_inputs, 2 * latent, 0.5),
            guide: Mlp::new(
                &mut builder,
                "posterior",
                MlpShape { inputs: guide_inputs, hidden: &config.posterior, outputs: latent },
                Activation::Softplus,
                guide_gain,
            ),
            weights: builder.finish()?,
        })
    }

    /// The prior and the decoder.
    pub fn generative(&self) -> &Generative {
        &self.generative
    }

    /// The state at each row and the KL gathered so far, `[rows, steps, latent + 1]`. `rows` is the batch's
    /// number of windows, or any number of draws for one window.
    fn posterior_path(&self, weights: &Tensor, read: &Read, rows: usize, rng: &mut Stream) -> Result<Tensor> {
        let (latent, count) = (self.generative.latent, count_in(&read.batch.contexts, self.config.training.step)?);
        let contexts = fused::map(weights, [&read.features], None, |[features]| self.to_context.apply(features))?;
        let source = if self.config.first_from_context { &contexts } else { &read.features };
        let first = fused::map(weights, [&source.get_on_dim(1, 0)?, &zeros(rows, 0)?], Some(rng), |[features, _]| {
            let Sample { value: z, log_prob: log_q } =
                self.generative.state_distribution(self.to_first.apply(features)).sample();
            Expr::join(&[z, log_q - self.generative.first().log_prob(z)])
        })?;
        // The hop to the first row has a gap of 0, so it leaves z₀ as it is.
        fused::scan(weights, &first, [&contexts, &read.batch.contexts], Some(rng), |state, [context, hop]| {
            let [mut z, mut kl] = state.split([latent, 1]);
            for over in Interval::parts(hop, count) {
                let (next, effort) = self.generative.prior.guided_step(
                    self.config.training.solver,
                    Guide { net: &self.guide, context },
                    z,
                    over,
                );
                (z, kl) = (next, kl + effort * over.h);
            }
            [Expr::join(&[z, kl]); 2].into()
        })
    }
}

impl Forecaster for LatentSde {
    described!("latent-sde");

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let read = self.encoder.read(weights, &self.config.windows.sample(data, rng), Order::Later, Some(rng))?;
        let (batch, path) = (&read.batch, self.posterior_path(weights, &read, read.batch.windows, rng)?);
        let latent = self.generative.latent;
        let reconstruction = fused::sum(weights, [&path, &batch.values, &batch.mask], None, |[state, o, mask]| {
            self.generative.decoder.loss(state.slice(0..latent), o, mask) / batch.windows as f64
        })?;
        let kl = path.get_on_dim(1, batch.steps - 1)?.narrow(1, latent, 1)?.mean_all()?;
        Ok(vec![
            LossTerm::new("reconstruction", reconstruction),
            LossTerm::new("kl", (kl * (self.config.beta * step.ramp(self.config.ramp)))?),
        ])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let weights = self.weights.detached();
        self.generative.forecast(&weights, history, query, rng, |rng| {
            let read = self.encoder.read(&weights, &[self.config.windows.last(history)], Order::Later, None)?;
            let last = self.posterior_path(&weights, &read, query.samples, rng)?.get_on_dim(1, read.batch.steps - 1)?;
            Ok((last.narrow(1, 0, self.generative.latent)?, read.span()[1]))
        })
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.generative.flops(self.weights.tracked(), gap)
    }
}

impl Embedded for LatentSde {
    fn infer_posterior(
        &self,
        weights: &Tensor,
        features: FeatureSequences,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Posterior> {
        let series = features.to_series()?;
        let latent = self.generative.latent;
        let row_count = features.times.len();
        let windows: Vec<Window> = series.iter().map(Window::complete).collect();
        let whole = Batch { values: features.values.clone(), ..batch(&windows, self.observed)? };
        let read = self.encoder.read_batch(weights, (&windows, whole), Order::Later, Some(rng))?;
        require!(
            read.batch.steps == row_count,
            "every frame needs a state, so the encoder must be recurrent or read one frame"
        );
        let path = self.posterior_path(weights, &read, windows.len(), rng)?;
        let beta = self.config.beta * step.ramp(self.config.ramp) / row_count as f64;
        let kl = path.get_on_dim(1, row_count - 1)?.narrow(1, latent, 1)?.mean_all()?;
        Ok(Posterior {
            decoded: fused::map(weights, [&path], None, |[state]| {
                self.generative.decoder.emit(state.slice(0..latent), false)
            })?,
            terms: vec![LossTerm::new("kl", (kl * beta)?)],
        })
    }
}

#[cfg(test)]
mod tests {
    use nsf_core::parts::to_vec;

    use super::*;

    #[test]
    fn a_constant_difference_of_drifts_gives_its_path_kl_under_any_solver_and_step() {
        let series = Series::new(vec![0.0, 0.3, 0.4, 1.0], vec![0.0; 4], 1).unwrap();
        for training in [(Solver::Euler, 0.01), (Solver::Euler, 0.25), (Solver::Srk, 0.1)]
            .map(|(solver, step)| SolverConfig { solver, step })
        {
            // With all other weights zero, g = ½ and q(z₀) = p(z₀).
            let model = LatentSde::new(1, &LatentSdeConfig { training, ..LatentSdeConfig::default() }, 0).unwrap();
            let mut values = vec![0.0; model.weights.count()];
            values[model.weights.names().find(|(name, _)| *name == "posterior.2.bias").unwrap().1].fill(0.3);
            model.weights.set(&values).unwrap();
            let read = model
                .encoder
                .read(&model.weights.detached(), &[Window::complete(&series)], Order::Later, None)
                .unwrap();
            let path = to_vec(&model.posterior_path(&model.weights.detached(), &read, 3, &mut Stream::new(0)).unwrap())
                .unwrap();
            assert!(path.chunks(20).all(|draw| (draw[19] - 0.72).abs() < 1e-4), "{training:?}: {path:?}");
        }
    }
}
