//! SDE matching (Bartosh et al. 2025): the posterior is given by its marginals, so training needs no solver.
//!
//! ```text
//! z_t  = m(t) + s(t)·ε,      f_q = ṁ + ṡ·ε − ½g²·ε/s + g·g′
//! loss = KL(q(z₀) ‖ p(z₀)) + ∫½‖(f_q − f_p)/g‖² dt − B·Σₖ log p(oₖ | z_{tₖ})
//! ```
//!
//! (m, log s) is a network of the encoder's features near t, under a Gaussian kernel.

use nsf_core::parts::Sample;
use nsf_core::parts::{Window, check_layers, from_rows, zeros};
use nsf_core::{Dataset, Forecaster, Query, Series, WindowsConfig, is_default};
use nsf_nn::{
    Activation, Builder, Expr, LossTerm, Mlp, MlpShape, Result, Step, Stream, Tensor, Weights, fused, require,
};
use serde::{Deserialize, Serialize};

use crate::components::encoder::{Encoder, EncoderConfig, Order, Read};
use crate::components::generative::{Generative, GenerativeConfig};
use crate::components::neural_prior::NeuralPrior;
use crate::components::shared::described;

/// The settings of an [`SdeMatching`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SdeMatchingConfig {
    /// The prior and the decoder.
    pub generative: GenerativeConfig,
    /// The encoder.
    pub encoder: EncoderConfig,
    /// Whether a recurrent encoder reads each window from its end, as published for MoCap.
    #[serde(skip_serializing_if = "is_default")]
    pub backward: bool,
    /// Whether the posterior also reads t and the encoder's final features, as its authors' does. Without them, it
    /// serves for histories shorter than the training windows.
    pub global: bool,
    /// Hidden widths of the network for (m, log s).
    pub posterior: Vec<usize>,
    /// The kernel's width, in mean gaps between rows.
    pub kernel: f64,
    /// B. The ELBO has 1; the authors' Lorenz example has one over the number of rows.
    pub reconstruction_weight: f64,
    /// Random times, and as many random rows, for each window in a step.
    pub draws: usize,
    /// How training draws its examples.
    pub windows: WindowsConfig,
}

impl Default for SdeMatchingConfig {
    fn default() -> Self {
        Self {
            generative: GenerativeConfig::default(),
            encoder: EncoderConfig::gru(100),
            backward: false,
            global: true,
            posterior: vec![100; 2],
            kernel: 1.0,
            reconstruction_weight: 1.0,
            draws: 16,
            windows: WindowsConfig::default(),
        }
    }
}

impl SdeMatchingConfig {
    fn get_order(&self) -> Order {
        if self.backward { Order::Later } else { Order::Earlier }
    }
}

/// A latent SDE trained by matching drifts.
#[derive(Debug)]
pub struct SdeMatching {
    observed: usize,
    config: SdeMatchingConfig,
    generative: Generative,
    prior: NeuralPrior,
    encoder: Encoder,
    marginals: Mlp,
    weights: Weights,
}

/// Times at which to read the posterior: the same number for each window.
#[derive(Default)]
struct Readings {
    /// The time since the window's start.
    times: Vec<f32>,
    /// The weight of each row's GRU state, and its rate of change.
    kernels: [Vec<f32>; 2],
}

impl Readings {
    fn push(&mut self, window: &Window, steps: usize, time: f64, config: &SdeMatchingConfig) {
        let first = window.time_point(0).time;
        let mean_gap = (window.time_point(window.len - 1).time - first) / (window.len - 1) as f64;
        let scale = if window.len > 1 { config.kernel * mean_gap } else { 1.0 };
        let distances: Vec<f64> = (0..window.len).map(|row| (window.time_point(row).time - time) / scale).collect();
        let nearest = distances.iter().map(|d| d * d).fold(f64::MAX, f64::min);
        // Cutting off the far rows keeps subnormal numbers out of the products.
        let weights: Vec<f64> =
            distances.iter().map(|d| if d * d - nearest < 30.0 { (nearest - d * d).exp() } else { 0.0 }).collect();
        let total: f64 = weights.iter().sum();
        let centre = weights.iter().zip(&distances).map(|(w, d)| w * d).sum::<f64>() / total;
        let final_row = if config.backward { 0 } else { window.len - 1 };
        self.times.push((time - first) as f32);
        for (row, (w, d)) in weights.iter().zip(&distances).enumerate() {
            self.kernels[0].push((w / total + f64::from(config.global && row == final_row)) as f32);
            self.kernels[1].push((w / total * 2.0 * (d - centre) / scale) as f32);
        }
        self.kernels.iter_mut().for_each(|kernel| kernel.resize(self.times.len() * steps, 0.0));
    }

    /// The times, the features there and their rates, each `[windows, readings, width]`.
    fn read(self, states: &Tensor) -> Result<[Tensor; 3]> {
        let (windows, steps, _) = states.dims3()?;
        let [features, rates] = self.kernels.map(|kernel| -> Result<Tensor> {
            Ok(from_rows(kernel, steps)?.reshape((windows, (), steps))?.to_dtype(states.dtype())?.matmul(states)?)
        });
        Ok([from_rows(self.times, 1)?.reshape((windows, (), 1))?, features?, rates?])
    }
}

impl SdeMatching {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &SdeMatchingConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;

        check_layers("posterior", &config.posterior)?;
        require!(config.kernel > 0.0 && config.draws > 0, "kernel and draws must be positive");
        let (mut builder, inputs) = (Builder::new(seed), config.encoder.width + usize::from(config.global));
        let (generative, prior) = Generative::neural(&mut builder, observed, &config.generative, true)?;
        Ok(Self {
            observed,
            config: config.clone(),
            encoder: Encoder::new(&mut builder, "encoder", observed, &config.encoder)?,
            marginals: Mlp::new(
                &mut builder,
                "posterior",
                MlpShape { inputs, hidden: &config.posterior, outputs: 2 * generative.latent },
                Activation::Silu,
                0.5,
            ),
            generative,
            prior,
            weights: builder.finish()?,
        })
    }

    /// (m, log s)
    fn marginal(&self, time: Expr, features: Expr) -> Expr {
        self.marginals.apply(if self.config.global { Expr::join(&[features, time]) } else { features })
    }

    /// ½‖(f_q − f_p)/g‖² at one draw of the state.
    fn mismatch(&self, time: Expr, features: Expr, rates: Expr) -> Expr {
        let marginal = self.marginal(time, features);
        self.prior.mismatch([marginal, marginal.tangent(&[(features, rates), (time, Expr::full(1, 1.0))])])
    }
}

impl Forecaster for SdeMatching {
    described!("sde-matching");

    fn compute_loss_terms(&self, weights: &Tensor, data: &Dataset, _: Step, rng: &mut Stream) -> Result<Vec<LossTerm>> {
        let config = &self.config;
        let Read { windows, batch, features: states } =
            self.encoder.read(weights, &config.windows.sample(data, rng), self.config.get_order(), Some(rng))?;
        let (mut between, mut at_rows, mut targets, mut shares) =
            (Readings::default(), Readings::default(), Vec::new(), Vec::new());
        let mut durations = Vec::new();
        for window in &windows {
            let [first, last] = [0, window.len - 1].map(|row| window.time_point(row).time);
            durations.push(((last - first) / (windows.len() * config.draws) as f64) as f32);
            for draw in 0..config.draws {
                let place = (draw as f64 + rng.uniform(0.0, 1.0)) / config.draws as f64;
                between.push(window, batch.steps, first + place * (last - first), config);
            }
            // The first reading is of z₀, for its KL. The others are of random rows.
            for draw in 0..=config.draws {
                let row = if draw == 0 { 0 } else { rng.below(window.len) };
                at_rows.push(window, batch.steps, window.time_point(row).time, config);
                window.push_row(row, &mut targets);
                let share = config.reconstruction_weight * window.len as f64 / config.draws as f64;
                shares.extend(
                    if draw == 0 { [1.0, 0.0] } else { [0.0, share] }
                        .map(|share| (share / windows.len() as f64) as f32),
                );
            }
        }

        let [times, features, rates] = between.read(&states)?;
        let durations = from_rows(durations, 1)?.unsqueeze(1)?;
        let path =
            fused::sum(weights, [&times, &features, &rates, &durations], Some(rng), |[t, c, rate, duration]| {
                self.mismatch(t, c, rate) * duration
            })?;

        let ([times, features, _], observed) = (at_rows.read(&states)?, self.observed);
        let seen = nsf_core::parts::take_missing(&mut targets);
        let [targets, seen, shares] =
            [(targets, observed), (seen, observed), (shares, 2)].map(|(rows, width)| -> Result<Tensor> {
                Ok(from_rows(rows, width)?.reshape((windows.len(), (), width))?)
            });
        let rows = fused::sum(
            weights,
            [&times, &features, &targets?, &seen?, &shares?],
            Some(rng),
            |[t, c, o, seen, shares]| {
                let Sample { value: z, log_prob: log_q } =
                    self.generative.state_distribution(self.marginal(t, c)).sample();
                shares
                    * Expr::join(&[
                        log_q - self.generative.first().log_prob(z),
                        self.generative.decoder.loss(z, o, seen),
                    ])
            },
        )?;
        Ok(vec![LossTerm::new("path_kl", path), LossTerm::new("reconstruction_and_initial_kl", rows)])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let weights = self.weights.detached();
        self.generative.forecast(&weights, history, query, rng, |rng| {
            let (read, mut end) = (
                self.encoder.read(&weights, &[self.config.windows.last(history)], self.config.get_order(), None)?,
                Readings::default(),
            );
            end.push(&read.windows[0], read.batch.steps, read.span()[1], &self.config);
            let [time, features, _] = end.read(&read.features)?;
            let draw = |[t, c, _]: [Expr; 3]| self.generative.state_distribution(self.marginal(t, c)).sample().value;
            Ok((
                fused::map(&weights, [&time, &features, &zeros(query.samples, 0)?], Some(rng), draw)?.squeeze(0)?,
                read.span()[1],
            ))
        })
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.generative.flops(self.weights.tracked(), gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_rates_are_its_derivatives() {
        let series = Series::new(vec![0.0, 0.3, 0.4, 1.0], vec![0.0; 4], 1).unwrap();
        let mut readings = Readings::default();
        [0.449, 0.45, 0.451]
            .into_iter()
            .for_each(|time| readings.push(&Window::complete(&series), 4, time, &SdeMatchingConfig::default()));
        let [weights, rates] = readings.kernels;
        assert!((0..4).all(|row| ((weights[8 + row] - weights[row]) / 0.002 - rates[4 + row]).abs() < 1e-3));
    }
}
