//! Neural ODE (Chen et al. 2018) and Latent ODE (Rubanova et al. 2019), which differ in their encoders.
//!
//! ```text
//! z₀ ~ N(0, I),      ż = f(z),      loss = −Σₖ log p(oₖ | zₖ) + β·KL(q(z₀) ‖ N(0, I))
//! ```
//!
//! The encoder reads the context backwards. The loss covers the whole window, and a forecast is solved from
//! the context's first row.

use nsf_core::parts::{Decoder, Window, check_layers, zeros};
use nsf_core::{Dataset, DecoderConfig, Forecaster, Query, Series, WindowsConfig};
use nsf_nn::{Activation, Builder, Dense, Expr, LossTerm, Mlp, MlpShape, Result, Step, Stream, Tensor, Weights, fused};
use serde::{Deserialize, Serialize};

use crate::components::encoder::{Encoder, EncoderConfig, Order, batch};
use crate::components::integrator::{Integrator, Interval, count, runge_kutta};
use crate::components::shared::{LengthCurriculum, described, moments, normal, select_context, standard_kl};

/// The settings of a [`LatentOde`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LatentOdeConfig {
    /// Numbers in the latent state.
    pub latent: usize,
    /// Hidden widths of f.
    pub drift: Vec<usize>,
    /// The function between its layers.
    pub activation: Activation,
    /// The longest RK4 step.
    pub step: f64,
    /// The encoder: `rnn` in a Neural ODE, `ode-gru` in a Latent ODE.
    pub encoder: EncoderConfig,
    /// Rows that it reads.
    pub context: usize,
    /// The observation model.
    pub decoder: DecoderConfig,
    /// β
    pub beta: f64,
    /// How training draws its examples.
    pub windows: WindowsConfig,
    /// How they lengthen.
    pub growth: LengthCurriculum,
}

impl Default for LatentOdeConfig {
    fn default() -> Self {
        Self {
            latent: 6,
            drift: vec![30],
            activation: Activation::Tanh,
            step: 0.1,
            encoder: EncoderConfig::default(),
            context: 3,
            decoder: DecoderConfig::default(),
            beta: 1.0,
            windows: WindowsConfig::default(),
            growth: LengthCurriculum::default(),
        }
    }
}

/// A latent state that follows an ODE from a random start.
#[derive(Debug)]
pub struct LatentOde {
    observed: usize,
    config: LatentOdeConfig,
    drift: Mlp,
    encoder: Encoder,
    head: Dense,
    decoder: Decoder,
    weights: Weights,
}

impl LatentOde {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &LatentOdeConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;
        count(1.0, config.step)?;
        check_layers("latent and context", &[config.latent, config.context])?;
        check_layers("drift", &config.drift)?;
        let (mut builder, latent) = (Builder::new(seed), config.latent);
        Ok(Self {
            observed,
            config: config.clone(),
            drift: Mlp::new(
                &mut builder,
                "drift",
                MlpShape { inputs: latent, hidden: &config.drift, outputs: latent },
                config.activation,
                0.1,
            ),
            decoder: Decoder::new(&mut builder, latent, observed, &config.decoder)?,
            encoder: Encoder::new(&mut builder, "encoder", observed, &config.encoder)?,
            head: Dense::new(&mut builder, "encoder.head", config.encoder.width, 2 * latent, 1.0),
            weights: builder.finish()?,
        })
    }

    fn integrator<'a>(&self, weights: &'a Tensor) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        Integrator { weights, longest: self.config.step, step: |z, over| runge_kutta(|z| self.drift.apply(z), z, over) }
    }

    /// The features that q(z₀) is read from.
    fn encode(&self, weights: &Tensor, windows: &[Window], jitter: Option<&mut Stream>) -> Result<Tensor> {
        let contexts: Vec<Window> = windows.iter().map(|window| window.first_rows(self.config.context)).collect();
        Ok(self.encoder.read(weights, &contexts, Order::Later, jitter)?.features.get_on_dim(1, 0)?)
    }
}

impl Forecaster for LatentOde {
    described!("latent-ode");

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let windows = self.config.growth.draw(&self.config.windows, data, step, rng);
        let (batch, features) = (batch(&windows, self.observed)?, self.encode(weights, &windows, Some(rng))?);
        let first = fused::map(weights, [&features], Some(rng), |[c]| normal(self.head.apply(c)).sample().value)?;
        let path = self.integrator(weights).follow(&first, &batch.contexts, rng)?;
        let kl =
            fused::sum(weights, [&features], None, |[c]| standard_kl(moments(self.head.apply(c))) * self.config.beta)?;
        let reconstruction = fused::sum(weights, [&path, &batch.values, &batch.mask], None, |[z, o, seen]| {
            self.decoder.loss(z, o, seen)
        })?;
        let count = (batch.windows * batch.steps) as f64;
        Ok(vec![LossTerm::new("reconstruction", (reconstruction / count)?), LossTerm::new("initial_kl", (kl / count)?)])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let (weights, window) = (
            &self.weights.detached(),
            select_context(history, query, self.config.context, self.config.windows.stride)?,
        );
        let inputs = [&self.encode(weights, &[window], None)?, &zeros(query.samples, 0)?];
        let first = fused::map(weights, inputs, Some(rng), |[c, _]| normal(self.head.apply(c)).sample().value)?;
        let path = self.integrator(weights).visit(&first, window.time_point(0).time, query.times, rng)?;
        fused::map(weights, [&path], Some(rng), |[z]| self.decoder.emit(z, query.observation_noise))
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.integrator(self.weights.tracked()).flops(self.config.latent, gap)
    }
}
