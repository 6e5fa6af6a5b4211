//! Latent Approx SDE (Solin et al. 2021): Gaussian moments of an SDE take the place of its sampled paths.
//!
//! ```text
//! dz = f(z) dt + √r(z) dW,      zₖ ~ N(mₖ, Pₖ) by linearisation
//! loss = meanₖ [−log p(oₖ | zₖ) + w·KL(N(mₖ, Pₖ) ‖ N(m₀, P₀ + 0.1·(tₖ − t₀)·I))] + β·KL(N(m₀, P₀) ‖ N(0, I))
//! ```

use nsf_core::parts::{Decoder, GaussianSample, GaussianState, Window, check_layers, jacobian, zeros};
use nsf_core::{Dataset, DecoderConfig, Forecaster, Query, Series, WindowsConfig, is_default};
use nsf_nn::{Builder, Dense, Expr, LossTerm, Result, Step, Stream, Tensor, Weights, fused, require};
use serde::{Deserialize, Serialize};

use crate::components::encoder::{Encoder, EncoderConfig, Order, batch};

use crate::components::integrator::{Integrator, Interval, count};
use crate::components::moments::moment_step;
use crate::components::neural_prior::{NeuralPrior, PriorConfig};
use crate::components::shared::{
    LengthCurriculum, described, moments, sample_handover_row, select_context, standard_kl,
};

/// The variance that the Brownian prior gains in a unit of time.
const BROWNIAN_RATE: f64 = 0.1;

/// The settings of an [`ApproxSde`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApproxSdeConfig {
    /// Coordinates that the decoder reads.
    pub decoded: usize,
    /// Further coordinates, which only steer.
    pub hidden: usize,
    /// The networks of f and √r.
    pub prior: PriorConfig,
    /// The longest step of the moments.
    pub step: f64,
    /// The encoder of the first frames.
    pub encoder: EncoderConfig,
    /// If given, a recurrent encoder reads up to this many rows forwards, and the dynamics start at the last of them.
    #[serde(skip_serializing_if = "is_default")]
    pub context: Option<usize>,
    /// The observation model.
    pub decoder: DecoderConfig,
    /// β
    pub beta: f64,
    /// w, which rises from 0 over the first fifth of training.
    pub brownian_weight: f64,
    /// How training draws its examples.
    pub windows: WindowsConfig,
    /// How they lengthen.
    pub growth: LengthCurriculum,
}

impl Default for ApproxSdeConfig {
    fn default() -> Self {
        Self {
            decoded: 6,
            hidden: 3,
            prior: PriorConfig::narrow(),
            step: 0.1,
            encoder: EncoderConfig::frames(3),
            context: None,
            decoder: DecoderConfig::default(),
            beta: 1.0,
            brownian_weight: 1.0,
            windows: WindowsConfig::default(),
            growth: LengthCurriculum::default(),
        }
    }
}

/// A latent SDE whose marginal laws are taken to be Gaussian.
#[derive(Debug)]
pub struct ApproxSde {
    observed: usize,
    config: ApproxSdeConfig,
    dim: usize,
    sde: NeuralPrior,
    encoder: Encoder,
    head: Dense,
    decoder: Decoder,
    weights: Weights,
}

impl ApproxSde {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &ApproxSdeConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;
        count(1.0, config.step)?;
        check_layers("decoded", &[config.decoded])?;
        config.encoder.check_context(config.context)?;
        let (mut builder, dim) = (Builder::new(seed), config.decoded.saturating_add(config.hidden));
        require!(dim <= 32, "the state has {dim} coordinates, but its moments allow at most 32");
        Ok(Self {
            observed,
            config: config.clone(),
            dim,
            sde: NeuralPrior::autonomous(&mut builder, dim, &config.prior)?,
            decoder: Decoder::new(&mut builder, config.decoded, observed, &config.decoder)?,
            encoder: Encoder::new(&mut builder, "encoder", observed, &config.encoder)?,
            head: Dense::new(&mut builder, "encoder.head", config.encoder.width, 2 * dim, 0.5),
            weights: builder.finish()?,
        })
    }

    /// A state is the packed moments, then the time since the start.
    fn integrator<'a>(&self, weights: &'a Tensor) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        let step = |state: Expr, over: Interval| {
            let belief = GaussianState::unpack(state, self.dim);
            let (m, elapsed) = (belief.mean(), state.at(state.width() - 1));
            let linearised = (&jacobian(self.sde.drift(m), m)[..], self.sde.diffusion(m).square());
            Expr::join(&[moment_step(belief, |z| self.sde.drift(z), linearised, over).pack(), elapsed + over.h])
        };
        Integrator { weights, longest: self.config.step, step }
    }

    /// Each window's `[m₀, sd₀]`, and its state, at `row`.
    fn start(
        &self,
        weights: &Tensor,
        windows: &[Window],
        row: usize,
        jitter: Option<&mut Stream>,
    ) -> Result<[Tensor; 2]> {
        let row_count = if self.config.context.is_some() { row + 1 } else { self.config.encoder.frames };
        let contexts: Vec<Window> = windows.iter().map(|window| window.first_rows(row_count)).collect();
        let read = self.encoder.read(weights, &contexts, Order::for_context(self.config.context), jitter)?;
        let features = read.features.get_on_dim(1, row)?;
        let first = fused::map(weights, [&features], None, |[c]| Expr::join(&moments(self.head.apply(c))))?;
        let state = fused::map(weights, [&first], None, |[first]| {
            let [mean, sd] = first.chunks();
            Expr::join(&[GaussianState::independent(mean, sd.square()).pack(), Expr::full(1, 0.0)])
        })?;
        Ok([first, state])
    }
}

impl Forecaster for ApproxSde {
    described!("approx-sde");

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let (config, windows) = (&self.config, self.config.growth.draw(&self.config.windows, data, step, rng));
        let row = config.context.map_or(0, |context| sample_handover_row(&windows, context, rng));
        let [first, state] = self.start(weights, &windows, row, Some(rng))?;
        let batch = batch(&windows.iter().map(|window| window.skip_rows(row)).collect::<Vec<_>>(), self.observed)?;
        let path = self.integrator(weights).follow(&state, &batch.contexts, rng)?;
        let inputs = [&path, &first.unsqueeze(1)?, &batch.values, &batch.mask];
        let rows = fused::sum(weights, inputs, Some(rng), |[state, first, o, seen]| {
            let (belief, [m0, sd0]) = (GaussianState::unpack(state, self.dim), first.chunks());
            let variance = sd0.square() + state.at(state.width() - 1) * BROWNIAN_RATE;
            let cross = (((belief.mean() - m0).square() + belief.variances()) / variance + variance.log() - 1.0).sum();
            let GaussianSample { value: z, log_determinant } = belief.sample();
            let weight = Expr::full(1, 0.0).less(seen.sum()) * (0.5 * config.brownian_weight * step.ramp(0.2));
            (self.decoder.loss(z.slice(0..config.decoded), o, seen) + (cross - log_determinant) * weight)
                / batch.steps as f64
        })?;
        let kl = fused::sum(weights, [&first], None, |[first]| standard_kl(first.chunks()) * config.beta)?;
        let count = batch.windows as f64;
        Ok(vec![
            LossTerm::new("reconstruction_and_path_kl", (rows / count)?),
            LossTerm::new("initial_kl", (kl / count)?),
        ])
    }

    /// Each time is drawn from its own marginal law, so the draws form no path.
    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let config = &self.config;
        let weights = &self.weights.detached();
        let window =
            select_context(history, query, config.context.unwrap_or(config.encoder.frames), config.windows.stride)?;
        let row = config.context.map_or(0, |_| window.len - 1);
        let [_, state] = self.start(weights, &[window], row, None)?;
        let path = self.integrator(weights).visit(&state, window.time_point(row).time, query.times, rng)?;
        fused::map(weights, [&path, &zeros(query.samples, 0)?.unsqueeze(1)?], Some(rng), |[state, _]| {
            self.decoder.emit(
                GaussianState::unpack(state, self.dim).sample().value.slice(0..self.config.decoded),
                query.observation_noise,
            )
        })
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.integrator(self.weights.tracked()).flops(self.dim * (self.dim + 1) + 1, gap)
    }
}
