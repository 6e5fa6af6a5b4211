//! A Neural Stochastic Flow on fully observed states.
//!
//! ```text
//! loss = −E[log p(x_k | x_i; t_k − t_i)] + λ·L_flow
//! ```

use std::path::Path;

use nsf_nn::{AuxiliarySchedule, Builder, LossTerm, Result, Step, Stream, Tensor, Weights, fused, require, sum_terms};
use serde::{Deserialize, Serialize};

use crate::data::pairs::{Pairs, PairsConfig};
use crate::data::rows::from_rows;
use crate::data::series::{Dataset, Series};
use crate::models::forecaster::{Forecaster, Query, load};
use crate::transition::bridge::Bridge;
use crate::transition::conditional::{ConditionalDistribution, build_autonomous_contexts, build_contexts};
use crate::transition::context::TimePoint;
use crate::transition::flow::{Flow, FlowConfig, Transition};
use crate::transition::flow_loss::{FlowLoss, FlowLossConfig, Trained, TripleStarts};

const KIND: &str = "nsf";

/// The settings of an [`Nsf`]. The default is this project's version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NsfConfig {
    /// The transition flow.
    pub flow: FlowConfig,
    /// The Chapman–Kolmogorov regulariser.
    pub flow_loss: FlowLossConfig,
    /// How training samples its examples.
    pub pairs: PairsConfig,
}

impl NsfConfig {
    /// The method as published.
    pub fn paper() -> Self {
        let pairs = PairsConfig { all_pairs: true, ..PairsConfig::default() };
        Self { flow: FlowConfig::paper(64), flow_loss: FlowLossConfig::paper(), pairs }
    }
}

/// A learned transition distribution. It works best on data with a standard deviation near 1.
#[derive(Debug)]
pub struct Nsf {
    config: NsfConfig,
    flow: Flow,
    flow_loss: Option<FlowLoss>,
    weights: Weights,
}

impl Nsf {
    /// An untrained flow on states of `dim` numbers. [`fit`](crate::fit) trains it.
    pub fn new(dim: usize, config: &NsfConfig, seed: u64) -> Result<Self> {
        let mut builder = Builder::new(seed);
        let flow = Flow::new(&mut builder, dim, &config.flow)?;
        let flow_loss = FlowLoss::new(&mut builder, &flow, &config.flow_loss)?;
        Ok(Self { config: config.clone(), flow, flow_loss, weights: builder.finish()? })
    }

    /// The flow, for use in kernels of one's own.
    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    /// The learned bridge. There is none without a flow loss.
    pub fn get_bridge(&self) -> Option<&Bridge> {
        self.flow_loss.as_ref().map(|flow_loss| &flow_loss.bridge)
    }

    /// The distribution of the state `dt` after `x`, for an autonomous flow.
    ///
    /// `x` is `[rows, dim]` and `dt` is `[rows]`; either may have one row, which is then repeated.
    pub fn given(&self, x: &Tensor, dt: &Tensor) -> Result<ConditionalDistribution<'_>> {
        require!(
            self.config.flow.known.context_width() == 1,
            "this flow depends on the time or on controls; use `given_between`"
        );
        ConditionalDistribution::new(&self.flow, self.weights.detached(), x, build_autonomous_contexts(dt)?)
    }

    /// The distribution of the state at the end of each span, given `x` at its start.
    pub fn given_between<'m>(
        &self,
        x: &Tensor,
        spans: impl IntoIterator<Item = (TimePoint<'m>, TimePoint<'m>)>,
    ) -> Result<ConditionalDistribution<'_>> {
        ConditionalDistribution::new(&self.flow, self.weights.detached(), x, build_contexts(&self.flow, spans)?)
    }

    /// Reads what [`Forecaster::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), KIND, Self::new)
    }

    fn sample_pairs(&self, data: &Dataset, batch: usize, rng: &mut Stream) -> Result<Pairs> {
        data.series()[0].check_shape(self.flow.dim(), self.config.flow.known.controls)?;
        PairsConfig { batch, ..self.config.pairs }.sample(data, &self.config.flow, rng)
    }
}

impl Forecaster for Nsf {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn describe(&self) -> (&'static str, serde_json::Value) {
        (KIND, serde_json::json!([self.flow.dim(), self.config]))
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
        let Pairs { from, contexts, to } = self.sample_pairs(data, self.config.pairs.batch, rng)?;
        let mut terms = Vec::new();
        if let Some(flow_loss) = &self.flow_loss {
            let starts = TripleStarts { states: &from, contexts: &contexts };
            let value = flow_loss.loss(&self.flow, weights, starts, Trained::FlowAndBridge, step, rng)?;
            terms.push(LossTerm::new("flow_loss", value));
        }
        let contexts = from_rows(contexts, self.config.flow.known.context_width())?;
        let nll = fused::sum(weights, [&from, &contexts, &to], None, |[x, context, y]| {
            self.flow.distribution(x, self.flow.context(context)).log_prob(y) / -(self.config.pairs.batch as f64)
        })?;
        terms.insert(0, LossTerm::new("negative_log_likelihood", nll));
        Ok(terms)
    }

    fn get_auxiliary_schedule(&self) -> AuxiliarySchedule {
        self.flow_loss.as_ref().map(FlowLoss::get_schedule).unwrap_or_default()
    }

    fn auxiliary_loss(&self, weights: &Tensor, data: &Dataset, step: Step, rng: &mut Stream) -> Result<Tensor> {
        let Some(flow_loss) = &self.flow_loss else { return self.loss(weights, data, step, rng) };
        let pairs = self.sample_pairs(data, 2 * self.config.flow_loss.triples, rng)?;
        let starts = TripleStarts { states: &pairs.from, contexts: &pairs.contexts };
        flow_loss.loss(&self.flow, weights, starts, Trained::Bridge, step, rng)
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        history.check_shape(self.flow.dim(), self.config.flow.known.controls)?;
        require!(!history.is_empty(), "an NSF forecasts from the last observation, but the history is empty");
        let last = history.len() - 1;
        require!(
            !history.row(last).iter().any(|value| value.is_nan()),
            "the history's last row has a missing value; drop it or use a Latent NSF"
        );
        let states =
            from_rows(history.row(last).to_vec(), history.width())?.broadcast_as((query.samples, history.width()))?;
        self.flow.propagate(&self.weights.detached(), &states, history.time_point(last), query, rng, |x| x)
    }

    fn flops(&self, dt: f64) -> Result<usize> {
        self.flow.flops(dt, self.config.flow.get_max_step())
    }
}
