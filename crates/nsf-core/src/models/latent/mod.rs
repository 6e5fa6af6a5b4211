//! Latent NSF: a state-space model whose transitions are a flow.
//!
//! ```text
//! p(x_0) · Π p(x_i | x_{i−1}; Δt_i) · Π p(o_i | x_i)
//! ```

mod corrector;
mod embedded;
mod encoder;
mod loss;
mod score;

use std::path::Path;

use nsf_nn::{
    AuxiliarySchedule, Builder, Expr, LossTerm, Parameter, Result, Step, Stream, Tensor, Weights, fused, require,
    sum_terms,
};
use serde::{Deserialize, Serialize};

use self::corrector::Corrector;
use self::encoder::Encoder;
pub use self::encoder::EncoderConfig;
pub use self::loss::ElboConfig;
use self::loss::{Encoded, Reconstruction};
pub use self::score::ScoreConfig;
use crate::data::batch::Batch;
use crate::data::rows::zeros;
use crate::data::series::{Dataset, Series};
use crate::data::window::{Window, WindowsConfig};
use crate::distribution::{Affine, Sample, TransformedDistribution};
use crate::models::decoder::{Decoder, DecoderConfig};
use crate::models::embedded::EmbeddedWidths;
use crate::models::forecaster::{Forecaster, Query, load};
use crate::transition::bridge::Bridge;
use crate::transition::context::TimePoint;
use crate::transition::flow::{Flow, FlowConfig};
use crate::transition::flow_loss::{FlowLoss, FlowLossConfig, Trained};

const KIND: &str = "latent-nsf";

/// The settings of a [`LatentNsf`]. The default is this project's version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LatentConfig {
    /// Numbers in the latent state.
    pub latent: usize,
    /// The transition flow.
    pub flow: FlowConfig,
    /// The posterior.
    pub encoder: EncoderConfig,
    /// The observation model.
    pub decoder: DecoderConfig,
    /// The weights of the KL terms.
    pub elbo: ElboConfig,
    /// The Chapman–Kolmogorov regulariser.
    pub flow_loss: FlowLossConfig,
    /// The score on the model's own forecasts.
    pub score: ScoreConfig,
    /// How training samples its examples.
    pub windows: WindowsConfig,
}

impl Default for LatentConfig {
    fn default() -> Self {
        Self {
            latent: 8,
            flow: FlowConfig::default(),
            encoder: EncoderConfig::default(),
            decoder: DecoderConfig::default(),
            elbo: ElboConfig::default(),
            flow_loss: FlowLossConfig::default(),
            score: ScoreConfig::default(),
            windows: WindowsConfig::default(),
        }
    }
}

impl LatentConfig {
    /// The method as published: its flow, its three losses and nothing else.
    pub fn paper() -> Self {
        let score = ScoreConfig { weight: 0.0, ..ScoreConfig::default() };
        Self { flow: FlowConfig::paper(64), flow_loss: FlowLossConfig::paper(), score, ..Self::default() }
    }
}

/// The network that gives the posterior.
#[derive(Debug)]
enum Inference {
    Encoder(Box<Encoder>),
    Corrector(Corrector),
}

/// A model of noisy or partial observations. It works best on data with a standard deviation near 1.
#[derive(Debug)]
pub struct LatentNsf {
    observed: usize,
    config: LatentConfig,
    /// The mean and the log sd of x₀.
    prior: Parameter,
    flow: Flow,
    inference: Inference,
    decoder: Decoder,
    flow_loss: Option<FlowLoss>,
    weights: Weights,
}

impl LatentNsf {
    /// An untrained model of `observed` variables. [`fit`](crate::fit) trains it.
    pub fn new(observed: usize, config: &LatentConfig, seed: u64) -> Result<Self> {
        Self::embedded(Builder::new(seed), EmbeddedWidths { observed, emitted: observed }, config)
    }

    /// An [`Embedded`](crate::parts::Embedded) model, whose weights follow those that `builder` already has.
    /// Its encoder reads `observed` numbers, and its decoder gives `emitted`.
    pub fn embedded(
        mut builder: Builder,
        EmbeddedWidths { observed, emitted }: EmbeddedWidths,
        config: &LatentConfig,
    ) -> Result<Self> {
        require!(
            observed == emitted || config.score.weight == 0.0 && config.encoder.innovation_sd.is_none(),
            "the forecast score and innovation_sd compare decoded rows of {emitted} numbers with observed ones of {observed}; set the score's weight to 0 and remove innovation_sd"
        );
        config.windows.check()?;
        config.elbo.check()?;
        config.score.check()?;
        require!(
            config.score.path_rows.is_none() || config.flow.input_bound.is_some(),
            "a path feeds the flow its own draws, which can grow until they overflow; with path_rows, set the flow's input_bound"
        );
        let flow = Flow::new(&mut builder, config.latent, &config.flow)?;
        Ok(Self {
            observed,
            config: config.clone(),
            prior: builder.vector("prior", &vec![0.0; 2 * config.latent]),
            decoder: Decoder::new(&mut builder, config.latent, emitted, &config.decoder)?,
            inference: match config.encoder.innovation_sd {
                Some(sd) => Inference::Corrector(Corrector::new(&mut builder, &flow, &config.encoder, sd)?),
                None => Inference::Encoder(
                    Encoder::new(&mut builder, observed, config.latent, &config.encoder, &config.flow)?.into(),
                ),
            },
            flow_loss: FlowLoss::new(&mut builder, &flow, &config.flow_loss)?,
            flow,
            weights: builder.finish()?,
        })
    }

    /// The latent state's flow, for use in kernels of one's own.
    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    /// The observation model.
    pub fn get_decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// The learned bridge. There is none without a flow loss.
    pub fn get_bridge(&self) -> Option<&Bridge> {
        self.flow_loss.as_ref().map(|flow_loss| &flow_loss.bridge)
    }

    /// Samples of the latent state at the history's last time, `[samples, latent]`; from the prior if it is empty.
    pub fn infer(&self, history: &Series, samples: usize, rng: &mut Stream) -> Result<Tensor> {
        history.check_shape(self.observed, self.config.flow.known.controls)?;
        let (weights, rows) = (self.weights.detached(), zeros(samples, 0)?);
        if history.is_empty() {
            return fused::map(&weights, [&rows], Some(rng), |_| self.prior().sample().value);
        }
        let windows = [self.config.windows.last(history)];
        let batch = self.create_batch(&windows)?;
        let last = self.run_encoder(&weights, &windows, &batch, false, rng)?.get_on_dim(1, batch.steps - 1)?;
        fused::map(&weights, [&rows, &last], Some(rng), |[_, q]| self.read_posterior(q).distribution.sample().value)
    }

    /// Samples of the observations at the query's times, from latent `states` (`[samples, latent]`) at `start`.
    pub fn forecast_from(&self, states: &Tensor, start: TimePoint, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let (expected, controls) = ([query.samples, self.config.latent], self.config.flow.known.controls);
        require!(states.dims() == expected, "the states have shape {:?}, but must be {expected:?}", states.dims());
        require!(
            start.controls.len() == controls,
            "the model needs {controls} controls at the start, so it needs a history"
        );
        self.flow.propagate(&self.weights.detached(), states, start, query, rng, |x| {
            self.decoder.emit(x, query.observation_noise)
        })
    }

    /// Reads what [`Forecaster::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), KIND, Self::new)
    }

    fn create_batch(&self, windows: &[Window]) -> Result<Batch> {
        Batch::new(windows, self.observed, &self.config.flow.known, self.config.encoder.missing)
    }

    fn read_posterior(&self, row: Expr) -> RowPosterior {
        let latent = self.config.latent;
        let [mean, sd, noise, lower] = row.split([latent, latent, latent, row.width() - 3 * latent]);
        let lower = Some(lower).filter(|lower| lower.width() > 0);
        let distribution = TransformedDistribution::standard(latent).then(Affine { mean, sd, lower });
        RowPosterior { sample: distribution.transform(noise), distribution }
    }

    /// q at each row, `[windows, steps, width]`: its mean, its sd, standard noise and, if it is correlated, its slopes.
    fn run_encoder(
        &self,
        weights: &Tensor,
        windows: &[Window],
        batch: &Batch,
        training: bool,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        match &self.inference {
            Inference::Encoder(encoder) => encoder.run(weights, windows, batch, training, rng),
            Inference::Corrector(corrector) => corrector.run(weights, &self.flow, &self.decoder, batch, rng),
        }
    }

    fn collect_loss_terms(
        &self,
        weights: &Tensor,
        encoded: &Encoded,
        reconstruction: Reconstruction,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let flow_loss = self.compute_flow_loss(weights, encoded, Trained::FlowAndBridge, step, rng)?;
        let score = self.forecast_score(weights, encoded, step, rng)?;
        let mut terms = self.compute_elbo_terms(weights, encoded, reconstruction, step, rng)?;
        terms.extend(flow_loss.map(|value| LossTerm::new("flow_loss", value)));
        terms.extend(score.map(|value| LossTerm::new("energy_score", value)));
        Ok(terms)
    }

    fn prior(&self) -> TransformedDistribution<'static> {
        let [mean, log_sd] = self.prior.value().chunks();
        TransformedDistribution::normal(mean, log_sd.exp())
    }
}

/// A row of the encoder's output.
struct RowPosterior {
    distribution: TransformedDistribution<'static>,
    /// The sample that all terms of the ELBO have in common.
    sample: Sample,
}

impl Forecaster for LatentNsf {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn describe(&self) -> (&'static str, serde_json::Value) {
        (KIND, serde_json::json!([self.observed, self.config]))
    }

    fn loss(&self, weights: &Tensor, data: &Dataset, step: Step, rng: &mut Stream) -> Result<Tensor> {
        sum_terms(&self.compute_loss_terms(weights, data, step, rng)?)
    }

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let encoded = self.encode_windows(weights, data, rng)?;
        self.collect_loss_terms(weights, &encoded, Reconstruction::Loss, step, rng)
    }

    fn get_auxiliary_schedule(&self) -> AuxiliarySchedule {
        self.flow_loss.as_ref().map(FlowLoss::get_schedule).unwrap_or_default()
    }

    fn auxiliary_loss(&self, weights: &Tensor, data: &Dataset, step: Step, rng: &mut Stream) -> Result<Tensor> {
        let encoded = self.encode_windows(&weights.detach(), data, rng)?;
        let flow_loss = self.compute_flow_loss(weights, &encoded, Trained::Bridge, step, rng)?;
        flow_loss.map_or_else(|| self.loss(weights, data, step, rng), Ok)
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let start = history.len().checked_sub(1).map_or(TimePoint::at(0.0), |last| history.time_point(last));
        self.forecast_from(&self.infer(history, query.samples, rng)?, start, query, rng)
    }

    fn flops(&self, dt: f64) -> Result<usize> {
        self.flow.flops(dt, self.config.flow.get_max_step())
    }
}
