//! ARCTA (Course and Nair 2023): a deep kernel interpolates each row's encoded moments, so training needs no solver.
//!
//! ```text
//! (m, log s)(t) = κ(t, τ)·(κ(τ, τ) + νI)⁻¹·E,      κ = a·exp(−(φ(t) − φ(τ))²/ℓ),      φ = u + net(u)
//! loss = meanₖ −log p(oₖ | zₖ) + (β/rows)·∫½‖(f_q − f)/√r‖² dt
//! ```
//!
//! E holds the encoder's output at the rows' times τ, u is time on a scale near 1, and f_q is that of SDE matching.

use nalgebra::DMatrix;
use nsf_core::parts::zeros;
use nsf_core::{Dataset, Forecaster, Query, Series, WindowsConfig};
use nsf_nn::{
    Activation, Builder, DType, Dense, Error, Expr, LossTerm, Mlp, MlpShape, Parameter, Result, Step, Stream, Tensor,
    Weights, fused, require,
};
use serde::{Deserialize, Serialize};

use crate::components::encoder::{Encoder, EncoderConfig, Order, Read};
use crate::components::generative::{Generative, GenerativeConfig};
use crate::components::neural_prior::{NeuralPrior, PriorConfig};
use crate::components::shared::{described, normal};

/// a, ℓ and ν before training.
const FIRST_KERNEL: [f64; 3] = [1.0, 1e-2, 1e-5];
/// A window's padding lies this far apart in u, where the kernel is zero.
const FAR: f64 = 100.0;

/// The settings of an [`Arcta`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ArctaConfig {
    /// The prior, whose noise is constant, and the decoder.
    pub generative: GenerativeConfig,
    /// The encoder of each row.
    pub encoder: EncoderConfig,
    /// The time in one unit of u.
    pub time_scale: f64,
    /// β
    pub beta: f64,
    /// The fraction of training over which β rises from 0.
    pub ramp: f64,
    /// Random times for each window in a step.
    pub draws: usize,
    /// How training draws its examples.
    pub windows: WindowsConfig,
}

impl Default for ArctaConfig {
    fn default() -> Self {
        let prior = PriorConfig { constant_noise: Some(0.003), activation: Activation::Tanh, ..PriorConfig::narrow() };
        let generative = GenerativeConfig { latent: 6, prior, ..GenerativeConfig::default() };
        Self {
            generative,
            encoder: EncoderConfig::frames(3),
            time_scale: 25.55,
            beta: 1.0,
            ramp: 0.125,
            draws: 32,
            windows: WindowsConfig::default(),
        }
    }
}

/// A latent SDE with amortised, kernel-smoothed marginals.
#[derive(Debug)]
pub struct Arcta {
    observed: usize,
    config: ArctaConfig,
    generative: Generative,
    prior: NeuralPrior,
    encoder: Encoder,
    head: Dense,
    warp: Mlp,
    log_kernel: Parameter,
    weights: Weights,
}

/// A⁻¹E for each of a batch. With C = A⁻¹ and α = CE held, α + C·(E − Aα) has its value and its gradient.
fn solve(a: &Tensor, e: &Tensor) -> Result<Tensor> {
    let size = a.dim(1)?;
    let invert = |matrix: &[f64]| {
        let inverse = DMatrix::from_column_slice(size, size, matrix).try_inverse();
        Ok(Vec::from(
            inverse.ok_or_else(|| Error::Invalid("the kernel has no inverse; lower the learning rate".into()))?.data,
        ))
    };
    let inverses = a.flatten_all()?.to_vec1::<f64>()?.chunks(size * size).map(invert).collect::<Result<Vec<_>>>()?;
    let c = Tensor::from_vec(inverses.concat(), a.shape(), a.device())?;
    let alpha = c.matmul(&e.detach())?;
    Ok((c.matmul(&(e - a.matmul(&alpha)?)?)? + alpha)?)
}

impl Arcta {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &ArctaConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;
        require!(config.time_scale > 0.0 && config.draws > 0, "time_scale and draws must be positive");
        require!(
            config.windows.rows <= 1024,
            "a window has {} rows, but the kernel allows at most 1024",
            config.windows.rows
        );
        let mut builder = Builder::new(seed);
        let (generative, prior) = Generative::neural(&mut builder, observed, &config.generative, false)?;
        Ok(Self {
            observed,
            config: config.clone(),
            generative,
            prior,
            encoder: Encoder::new(&mut builder, "encoder", observed, &config.encoder)?,
            head: Dense::new(&mut builder, "encoder.head", config.encoder.width, 2 * config.generative.latent, 0.5),
            warp: Mlp::new(
                &mut builder,
                "warp",
                MlpShape { inputs: 1, hidden: &[32], outputs: 1 },
                Activation::Tanh,
                0.1,
            ),
            log_kernel: builder.vector("log_kernel", &FIRST_KERNEL.map(f64::ln)),
            weights: builder.finish()?,
        })
    }

    /// (m, log s) at the rows, and at `draws` stratified times for each window, there followed by its rate.
    ///
    /// The kernel's matrix is badly conditioned, so this part runs in `f64`.
    fn marginals(&self, weights: &Tensor, read: &Read, draws: usize, rng: &mut Stream) -> Result<[Tensor; 2]> {
        let (steps, scale, mut rows, mut between) = (read.batch.steps, self.config.time_scale, Vec::new(), Vec::new());
        for window in &read.windows {
            let u = |row: usize| (window.time_point(row).time - window.time_point(0).time) / scale;
            rows.extend((0..steps).map(|row| if row < window.len { u(row) } else { FAR * row as f64 }));
            between.extend(
                (0..draws).map(|draw| u(window.len - 1) * (draw as f64 + rng.uniform(0.0, 1.0)) / draws as f64),
            );
        }
        let warped = |u: Vec<f64>| -> Result<Tensor> {
            let u = Tensor::new(u, weights.device())?.reshape((read.batch.windows, (), 1))?;
            let bend = fused::map(weights, [&u], None, |[u]| {
                let bend = self.warp.apply(u);
                Expr::join(&[bend, bend.tangent(&[(u, Expr::full(1, 1.0))]) + 1.0])
            })?;
            Ok((bend.to_dtype(DType::F64)? + u.pad_with_zeros(2, 0, 1)?)?)
        };
        let (precise, at_rows, between) =
            (weights.to_dtype(DType::F64)?, warped(rows)?.narrow(2, 0, 1)?, warped(between)?);
        let kernel = |distance: Expr| {
            let [a, length, _] = self.log_kernel.value().exp().chunks();
            (a * (distance.square() / -length).exp(), distance / length * -2.0)
        };
        let (knots, eye) = (at_rows.transpose(1, 2)?, Tensor::eye(steps, DType::F64, weights.device())?);
        let gram = fused::map(&precise, [&at_rows, &knots], None, |[phi, knots]| kernel(phi - knots).0)?;
        let ridge = fused::map(&precise, [&eye], None, |[row]| row * (self.log_kernel.value().at(2).exp() + 1e-7))?;
        let encoded = fused::map(weights, [&read.features], None, |[c]| self.head.apply(c))?.to_dtype(DType::F64)?;
        let alpha = solve(&gram.broadcast_add(&ridge)?, &encoded)?;
        let both = fused::map(&precise, [&between, &knots], None, |[phi, knots]| {
            let (value, log_slope) = kernel(phi.at(0) - knots);
            Expr::join(&[value, value * log_slope * (phi.at(1) / scale)])
        })?;
        let moving = both.reshape((read.batch.windows, 2 * draws, steps))?.matmul(&alpha)?.reshape((
            read.batch.windows,
            draws,
            (),
        ))?;
        Ok([gram.matmul(&alpha)?, moving])
    }
}

impl Forecaster for Arcta {
    described!("arcta");

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let config = &self.config;
        let read = self.encoder.read(weights, &config.windows.sample(data, rng), Order::Later, Some(rng))?;
        let ([at_rows, between], batch) = (self.marginals(weights, &read, config.draws, rng)?, &read.batch);
        let reconstruction =
            fused::sum(weights, [&at_rows, &batch.values, &batch.mask], Some(rng), |[marginal, o, seen]| {
                self.generative.decoder.loss(normal(marginal).sample().value, o, seen)
            })?;
        let (durations, beta) = (batch.contexts.narrow(2, 0, 1)?.sum_keepdim(1)?, config.beta * step.ramp(config.ramp));
        let path = fused::sum(weights, [&between, &durations], Some(rng), |[moving, duration]| {
            self.prior.mismatch(moving.chunks()) * duration * (beta / config.draws as f64)
        })?;
        let count = (batch.windows * batch.steps) as f64;
        Ok(vec![LossTerm::new("reconstruction", (reconstruction / count)?), LossTerm::new("path_kl", (path / count)?)])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let weights = &self.weights.detached();
        self.generative.forecast(weights, history, query, rng, |rng| {
            let read = self.encoder.read(weights, &[self.config.windows.last(history)], Order::Later, None)?;
            let [at_rows, _] = self.marginals(weights, &read, 1, rng)?;
            let inputs = [&at_rows.get_on_dim(1, read.batch.steps - 1)?, &zeros(query.samples, 0)?];
            Ok((
                fused::map(weights, inputs, Some(rng), |[marginal, _]| normal(marginal).sample().value)?,
                read.span()[1],
            ))
        })
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.generative.flops(self.weights.tracked(), gap)
    }
}
