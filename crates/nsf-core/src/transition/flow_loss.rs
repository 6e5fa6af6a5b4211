//! Flow consistency: going i → k at once should have the same distribution as going i → j → k.
//!
//! ```text
//! R       = log p(k|i) + log b(j|i,k) − log p(j|i) − log p(k|j)
//! forward =  E[R],  x_k ~ p(·|i), x_j ~ b(·|i,k)      ≥ KL(one transition ‖ two transitions)
//! reverse = −E[R],  x_j ~ p(·|i), x_k ~ p(·|j)        ≥ KL(two transitions ‖ one transition)
//! ```

use nsf_nn::{AuxiliarySchedule, Builder, Expr, Result, Step, Stream, Tensor, fused, require};
use serde::{Deserialize, Serialize};

use crate::data::rows::{from_rows, gather_rows};
use crate::distribution::check_layers;
use crate::is_default;
use crate::transition::bridge::{Bridge, Interpolation};
use crate::transition::context::TransitionContext;
use crate::transition::flow::{Flow, Transition};

/// The midpoint keeps this fraction away from both ends, where the bridge's density is singular.
const MARGIN: f64 = 0.05;

/// One-sample estimates of the two bounds.
#[derive(Clone, Copy, Debug)]
pub struct FlowBounds {
    /// Of KL(one transition ‖ two).
    pub forward: Expr,
    /// Of KL(two transitions ‖ one).
    pub reverse: Expr,
}

/// The bounds for a midpoint at the fraction `u`. Samples stay attached: both distributions depend on the weights.
pub fn estimate_flow_bounds(
    flow: &impl Transition,
    bridge: &impl Interpolation,
    x_i: Expr,
    context: TransitionContext,
    u: Expr,
) -> FlowBounds {
    let (first, second) = context.split(u);
    let direct = flow.distribution(x_i, context);
    let to_middle = flow.distribution(x_i, first);

    let k = direct.sample();
    let j = bridge.distribution(x_i, k.value, context, u).sample();
    let forward =
        k.log_prob + j.log_prob - to_middle.log_prob(j.value) - flow.distribution(j.value, second).log_prob(k.value);

    let j = to_middle.sample();
    let k = flow.distribution(j.value, second).sample();
    let reverse = j.log_prob + k.log_prob
        - direct.log_prob(k.value)
        - bridge.distribution(x_i, k.value, context, u).log_prob(j.value);
    FlowBounds { forward, reverse }
}

/// The terms of [`estimate_flow_bounds`] that depend on the bridge, with the flow's samples detached.
/// They give the bridge the same gradient for about half the work.
fn estimate_bridge_terms(flow: &Flow, bridge: &Bridge, x_i: Expr, context: TransitionContext, u: Expr) -> FlowBounds {
    let (first, second) = context.split(u);
    let to_middle = flow.distribution(x_i, first);

    let x_k = flow.distribution(x_i, context).sample().value.detach();
    let j = bridge.distribution(x_i, x_k, context, u).sample();
    let forward = j.log_prob - to_middle.log_prob(j.value) - flow.distribution(j.value, second).log_prob(x_k);

    let x_j = to_middle.sample().value.detach();
    let x_k = flow.distribution(x_j, second).sample().value.detach();
    FlowBounds { forward, reverse: -bridge.distribution(x_i, x_k, context, u).log_prob(x_j) }
}

/// The weights whose gradient the flow loss is evaluated for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trained {
    FlowAndBridge,
    Bridge,
}

/// Which bounds the loss has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// Their sum, as published.
    Both,
    /// The bound on KL(one transition ‖ two transitions).
    Forward,
    /// The bound on KL(two transitions ‖ one transition).
    Reverse,
}

/// The settings of the flow loss. With both weights at 0 a model has no bridge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlowLossConfig {
    /// λ for triples whose whole time step is one of the data's.
    pub data_weight: f64,
    /// λ for triples whose whole time step is uniform up to the flow's horizon, which may exceed the data's time steps.
    pub uniform_weight: f64,
    /// Triples of each kind in a step.
    pub triples: usize,
    /// The floor on a triple's whole time step, as a fraction of the horizon.
    pub shortest: f64,
    /// The fraction of training over which λ rises from 0, while the bridge is still poor.
    pub ramp: f64,
    /// Updates that the bridge gets alone before each step.
    pub bridge_updates: usize,
    /// Whether the step itself leaves the bridge as it is. With no `bridge_updates` it then stays untrained.
    #[serde(skip_serializing_if = "is_default")]
    pub alternating: bool,
    /// The width of the bridge's hidden layers, if not the flow's.
    #[serde(skip_serializing_if = "is_default")]
    pub bridge_width: Option<usize>,
    /// Which bounds to use.
    pub direction: Direction,
}

impl Default for FlowLossConfig {
    fn default() -> Self {
        Self {
            data_weight: 0.0,
            uniform_weight: 0.01,
            triples: 32,
            shortest: 0.02,
            ramp: 0.3,
            bridge_updates: 0,
            alternating: false,
            bridge_width: None,
            direction: Direction::Both,
        }
    }
}

impl FlowLossConfig {
    /// No flow loss.
    pub fn off() -> Self {
        Self { uniform_weight: 0.0, ..Self::default() }
    }

    /// As published for the Lorenz system: 0.2 for each kind of triple, and five updates of the bridge before each step.
    pub fn paper() -> Self {
        Self {
            data_weight: 0.2,
            uniform_weight: 0.2,
            ramp: 0.0,
            bridge_updates: 5,
            alternating: true,
            ..Self::default()
        }
    }
}

/// States `[rows, dim]`, each with the context of a transition in the data that starts there.
pub(crate) struct TripleStarts<'a> {
    pub states: &'a Tensor,
    pub contexts: &'a [f32],
}

/// The flow loss with its bridge.
#[derive(Clone, Debug)]
pub(crate) struct FlowLoss {
    config: FlowLossConfig,
    pub bridge: Bridge,
}

impl FlowLoss {
    pub fn new(builder: &mut Builder, flow: &Flow, config: &FlowLossConfig) -> Result<Option<Self>> {
        let FlowLossConfig { data_weight, uniform_weight, ramp, shortest, triples, .. } = *config;
        require!(
            data_weight >= 0.0 && uniform_weight >= 0.0 && ramp >= 0.0,
            "the flow loss's weights and ramp must be at least 0"
        );
        require!(shortest > 0.0 && shortest <= 1.0, "shortest is {shortest}, but must be above 0 and at most 1");
        require!(triples > 0, "triples must be at least 1; to drop the flow loss, set its weights to 0");
        check_layers("bridge_width", config.bridge_width.as_slice())?;
        Ok((data_weight + uniform_weight > 0.0)
            .then(|| Self { config: config.clone(), bridge: Bridge::new(builder, flow, config.bridge_width) }))
    }

    pub fn get_schedule(&self) -> AuxiliarySchedule {
        AuxiliarySchedule { separate_updates: self.config.bridge_updates, is_joint: !self.config.alternating }
    }

    /// The weighted loss on triples that start at rows of `starts`. No gradient reaches the states.
    pub fn loss(
        &self,
        flow: &Flow,
        weights: &Tensor,
        TripleStarts { states, contexts }: TripleStarts,
        trained: Trained,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let (config, horizon, width) = (&self.config, flow.config().horizon, flow.config().known.context_width());
        let (mut chosen, mut rows, floor) = (Vec::new(), Vec::new(), config.shortest * horizon);
        for (weight, uniform) in [(config.data_weight, false), (config.uniform_weight, true)] {
            for _ in 0..if weight > 0.0 { config.triples } else { 0 } {
                let index = rng.below(contexts.len() / width);
                let context = &contexts[index * width..][..width];
                let dt = if uniform { rng.uniform(floor, horizon) } else { floor.max(context[0].into()) };
                let fraction = weight * step.ramp(config.ramp) / config.triples as f64;
                rows.extend([fraction, rng.uniform(MARGIN, 1.0 - MARGIN), dt].map(|value| value as f32));
                rows.extend(&context[1..]);
                chosen.push(index as u32);
            }
        }
        let starts = gather_rows(&states.detach(), chosen)?;
        fused::sum(weights, [&starts, &from_rows(rows, 2 + width)?], Some(rng), |[x_i, row]| {
            let [fraction, u, context] = row.split([1, 1, width]);
            let FlowBounds { forward, reverse } = match trained {
                Trained::FlowAndBridge => estimate_flow_bounds(flow, &self.bridge, x_i, flow.context(context), u),
                Trained::Bridge => estimate_bridge_terms(flow, &self.bridge, x_i, flow.context(context), u),
            };
            fraction
                * match config.direction {
                    Direction::Both => forward + reverse,
                    Direction::Forward => forward,
                    Direction::Reverse => reverse,
                }
        })
    }
}
