//! The latent SDE that the paper runs on video (Daems et al. 2024, with Brownian noise).
//!
//! ```text
//! dx = b(x) dt + σ(x) ∘ dY,      dY = u(x, Y, g(t)) dt + dW,      Y₀ = 0
//! loss = −Σₖ log p(oₖ | xₖ) + β·[KL(q(x₀) ‖ p(x₀)) + mean over coordinates of ½∫u² dt]
//! ```
//!
//! Two convolutions over time turn the rows into g, which is interpolated linearly. Forecasts set u = 0.

use nsf_core::parts::{
    Batch, Decoder, Embedded, EmbeddedWidths, FeatureSequences, Posterior, TransformedDistribution, Window,
    check_layers, zeros,
};
use nsf_core::{Dataset, DecoderConfig, Forecaster, Query, Series, WindowsConfig};
use nsf_nn::{
    Activation, Builder, Dense, Expr, LossTerm, Mlp, MlpShape, Parameter, Result, Step, Stream, Tensor, Weights, fused,
};
use serde::{Deserialize, Serialize};

use crate::components::encoder::batch;
use crate::components::integrator::{Integrator, Interval, count, count_in};
use crate::components::shared::{described, select_context};

/// The rows that q(x₀) reads, and the width of the convolutions.
const ROW_SPAN: usize = 3;

/// The settings of a [`ControlledSde`]. The default is the published one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ControlledSdeConfig {
    /// Numbers in the latent state.
    pub latent: usize,
    /// Hidden widths of b, of u and of each coordinate's σ.
    pub hidden: Vec<usize>,
    /// The width of g, and of the hidden layers of q(x₀).
    pub context: usize,
    /// The longest Milstein step.
    pub step: f64,
    /// β
    pub beta: f64,
    /// The observation model.
    pub decoder: DecoderConfig,
    /// How training samples its examples.
    pub windows: WindowsConfig,
}

impl Default for ControlledSdeConfig {
    fn default() -> Self {
        Self {
            latent: 10,
            hidden: vec![200; 2],
            context: 64,
            step: 0.0334,
            beta: 0.1,
            decoder: DecoderConfig::default(),
            windows: WindowsConfig::default(),
        }
    }
}

/// A Stratonovich latent SDE whose posterior adds a control to the noise.
#[derive(Debug)]
pub struct ControlledSde {
    observed: usize,
    config: ControlledSdeConfig,
    convolutions: [Dense; 2],
    initial_posterior: Mlp,
    /// The mean and the log-variance of x₀.
    initial_prior: Parameter,
    drift: Mlp,
    control: Mlp,
    diffusion: Vec<Mlp>,
    decoder: Decoder,
    weights: Weights,
}

/// A sample of the posterior.
struct PosteriorPath {
    /// `[samples, rows, latent]`
    states: Tensor,
    /// The mean over samples of the KL terms, times β.
    kl: Tensor,
}

/// One Milstein step of dx = drift dt + diffusion ∘ dY, where `increment` is ΔW and `control` is u.
fn take_milstein_step(x: Expr, [drift, diffusion, control]: [Expr; 3], increment: Expr, h: Expr) -> Expr {
    // Each σᵢ depends on xᵢ alone, so one tangent gives every slope.
    let slope = diffusion.tangent(&[(x, Expr::full(x.width(), 1.0))]);
    x + drift * h + diffusion * (control * h + increment + slope * increment.square() * 0.5)
}

fn read_normal(parameters: Expr) -> TransformedDistribution<'static> {
    let [mean, log_variance] = parameters.chunks();
    TransformedDistribution::normal(mean, (log_variance * 0.5).exp())
}

impl ControlledSde {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &ControlledSdeConfig, seed: u64) -> Result<Self> {
        Self::embedded(Builder::new(seed), EmbeddedWidths { observed, emitted: observed }, config)
    }

    /// An [`Embedded`] model, whose weights follow those that `builder` already has.
    pub fn embedded(mut builder: Builder, widths: EmbeddedWidths, config: &ControlledSdeConfig) -> Result<Self> {
        let EmbeddedWidths { observed, emitted } = widths;
        let ControlledSdeConfig { latent, context, .. } = *config;
        config.windows.check()?;
        count(1.0, config.step)?;
        check_layers("latent and context", &[latent, context])?;
        check_layers("hidden", &config.hidden)?;
        let mut build_network = |name: &str, inputs, outputs, gain| {
            Mlp::new(&mut builder, name, MlpShape { inputs, hidden: &config.hidden, outputs }, Activation::Tanh, gain)
        };
        let drift = build_network("drift", latent, latent, 1.0);
        let control = build_network("control", 2 * latent + context, latent, 0.0);
        let diffusion = (0..latent).map(|axis| build_network(&format!("diffusion{axis}"), 1, 1, 1.0)).collect();
        let initial = MlpShape { inputs: context + ROW_SPAN * observed, hidden: &[context; 2], outputs: 2 * latent };
        Ok(Self {
            observed,
            config: config.clone(),
            convolutions: [("encoder.convolution.0", observed), ("encoder.convolution.1", context)]
                .map(|(name, inputs)| Dense::new(&mut builder, name, ROW_SPAN * inputs, context, 1.0)),
            initial_posterior: Mlp::new(&mut builder, "encoder.first", initial, Activation::Silu, 1.0),
            initial_prior: builder.vector("first", &vec![0.0; 2 * latent]),
            decoder: Decoder::new(&mut builder, latent, emitted, &config.decoder)?,
            drift,
            control,
            diffusion,
            weights: builder.finish()?,
        })
    }

    fn take_step(&self, x: Expr, control: Expr, increment: Expr, h: Expr) -> Expr {
        let scales: Vec<Expr> = self.diffusion.iter().enumerate().map(|(axis, net)| net.apply(x.at(axis))).collect();
        take_milstein_step(x, [self.drift.apply(x), Expr::join(&scales).softplus(), control], increment, h)
    }

    fn create_integrator<'a>(&self, weights: &'a Tensor) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        let step = |x: Expr, over: Interval| {
            self.take_step(x, Expr::full(1, 0.0), Expr::noise(x.width()) * over.h.sqrt(), over.h)
        };
        Integrator { weights, longest: self.config.step, step }
    }

    /// g at each row of `values`. Rows beyond the ends count as zeros.
    fn compute_context(&self, weights: &Tensor, values: &Tensor) -> Result<Tensor> {
        let row_count = values.dim(1)?;
        let convolve = |rows: &Tensor, layer: &dyn Fn(Expr) -> Expr| {
            let padded = rows.pad_with_zeros(1, 1, 1)?;
            let [before, own, after] = [0, 1, 2].map(|start| padded.narrow(1, start, row_count));
            fused::map(weights, [&before?, &own?, &after?], None, |rows| layer(Expr::join(&rows)))
        };
        let hidden = convolve(values, &|rows| self.convolutions[0].apply(rows).silu())?;
        convolve(&hidden, &|rows| self.convolutions[1].apply(rows))
    }

    /// `sample_count` is the batch's number of windows, or any number for one window.
    fn sample_posterior(
        &self,
        weights: &Tensor,
        batch: &Batch,
        sample_count: usize,
        rng: &mut Stream,
    ) -> Result<PosteriorPath> {
        let latent = self.config.latent;
        let step_count = count_in(&batch.contexts, self.config.step)?;
        let context = self.compute_context(weights, &batch.values)?;
        let first_rows = batch.values.pad_with_zeros(1, 0, ROW_SPAN)?.narrow(1, 0, ROW_SPAN)?.flatten_from(1)?;
        let inputs = [&context.get_on_dim(1, 0)?, &first_rows, &zeros(sample_count, 0)?];
        let start = fused::map(weights, inputs, Some(rng), |inputs| {
            let sample = read_normal(self.initial_posterior.apply(Expr::join(&inputs))).sample();
            let kl = sample.log_prob - read_normal(self.initial_prior.value()).log_prob(sample.value);
            Expr::join(&[sample.value, Expr::full(latent, 0.0), kl])
        })?;
        // The time step to the first row is 0, so it leaves x₀ as it is.
        let previous = context.pad_with_zeros(1, 1, 0)?.narrow(1, 0, batch.steps)?;
        let inputs = [&previous, &context, &batch.contexts];
        let path = fused::scan(weights, &start, inputs, Some(rng), |state, [previous, next, transition]| {
            let [mut x, mut y, mut kl] = state.split([latent, latent, 1]);
            for (index, Interval { h, .. }) in Interval::parts(transition, step_count).enumerate() {
                let context = previous + (next - previous) * (index as f64 / step_count as f64);
                let control = self.control.apply(Expr::join(&[x, y, context]));
                let increment = Expr::noise(latent) * h.sqrt();
                x = self.take_step(x, control, increment, h);
                y = y + control * h + increment;
                kl = kl + control.square().sum() * h * (0.5 / latent as f64);
            }
            [Expr::join(&[x, y, kl]); 2].into()
        })?;
        let kl = path.get_on_dim(1, batch.steps - 1)?.narrow(1, 2 * latent, 1)?.mean_all()?;
        Ok(PosteriorPath { states: path.narrow(2, 0, latent)?, kl: (kl * self.config.beta)? })
    }
}

impl Forecaster for ControlledSde {
    described!("controlled-sde");

    fn compute_loss_terms(&self, weights: &Tensor, data: &Dataset, _: Step, rng: &mut Stream) -> Result<Vec<LossTerm>> {
        let batch = batch(&self.config.windows.sample(data, rng), self.observed)?;
        let PosteriorPath { states, kl } = self.sample_posterior(weights, &batch, batch.windows, rng)?;
        let reconstruction = fused::sum(weights, [&states, &batch.values, &batch.mask], None, |[x, o, mask]| {
            self.decoder.loss(x, o, mask) / batch.windows as f64
        })?;
        Ok(vec![LossTerm::new("reconstruction", reconstruction), LossTerm::new("kl", kl)])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let weights = self.weights.detached();
        let batch = batch(&[select_context(history, query, self.config.windows.rows, 1)?], self.observed)?;
        let states = self.sample_posterior(&weights, &batch, query.samples, rng)?.states;
        let last_time = history.times()[history.len() - 1];
        let last_states = states.get_on_dim(1, batch.steps - 1)?;
        let path = self.create_integrator(&weights).visit(&last_states, last_time, query.times, rng)?;
        fused::map(&weights, [&path], Some(rng), |[x]| self.decoder.emit(x, query.observation_noise))
    }

    fn flops(&self, dt: f64) -> Result<usize> {
        self.create_integrator(self.weights.tracked()).flops(self.config.latent, dt)
    }
}

impl Embedded for ControlledSde {
    fn infer_posterior(
        &self,
        weights: &Tensor,
        features: FeatureSequences,
        _: Step,
        rng: &mut Stream,
    ) -> Result<Posterior> {
        let series = features.to_series()?;
        let windows: Vec<Window> = series.iter().map(Window::complete).collect();
        let batch = Batch { values: features.values.clone(), ..batch(&windows, self.observed)? };
        let PosteriorPath { states, kl } = self.sample_posterior(weights, &batch, batch.windows, rng)?;
        Ok(Posterior {
            decoded: fused::map(weights, [&states], None, |[x]| self.decoder.emit(x, false))?,
            terms: vec![LossTerm::new("kl", (kl / batch.steps as f64)?)],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::components::shared::evaluate;

    /// dx = x ∘ (u dt + dW) has the solution exp(u·t + W). Itô's would have a factor of exp(−t/2).
    #[test]
    fn milstein_steps_follow_the_stratonovich_solution_path_by_path() {
        const STEP_COUNT: usize = 100;
        let log_ratios = evaluate(|| {
            let h = Expr::full(1, 1.0 / STEP_COUNT as f64);
            let control = Expr::full(1, 0.3);
            let mut x = Expr::full(20, 1.0);
            let mut y = Expr::full(20, 0.0);
            for _ in 0..STEP_COUNT {
                let increment = Expr::noise(20) * h.sqrt();
                x = take_milstein_step(x, [Expr::full(1, 0.0), x, control], increment, h);
                y = y + control * h + increment;
            }
            x.log() - y
        });
        assert!(log_ratios.iter().all(|log_ratio| log_ratio.abs() < 0.05), "{log_ratios:?}");
    }
}
