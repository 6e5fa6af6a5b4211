//! The transition distribution p(x_t | x_s; Δt), which is a point mass at x_s when Δt = 0.
//!
//! ```text
//! centre = x_s,      gate = variance = g,      paper: g = Δt/τ      shaped: g = Δt/(Δt + τ)
//! ```
//!
//! The shaped gate levels off, as the standard deviation of a stable system does. With `linear_drift` the centre is
//! x_s + Δt·(B x_s + b).

use std::f64::consts::PI;

use nsf_nn::{Builder, Dense, Expr, Result, require};
use serde::{Deserialize, Serialize};

use super::stability::{Shift, StateBounds};
use crate::distribution::{Anchor, Form, Network, NetworkConfig, NetworkShape, Rotation, TransformedDistribution};
use crate::is_default;
use crate::transition::context::{CovariateConfig, TransitionContext};

/// The largest state.
const MAX_DIMENSIONS: usize = 256;

/// The settings of a transition flow. The default is this project's flow, for time steps up to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlowConfig {
    /// The networks.
    pub network: NetworkConfig,
    /// τ, the unit of the gate.
    pub time_scale: f64,
    /// The longest time step that training covers. Forecasts reach further in several transitions.
    pub horizon: f64,
    /// If given, forecasts take transitions of at most this length, instead of the horizon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_step: Option<f64>,
    /// If given, the shortest time step that training covers. Over a shorter one the mean change and the variance are
    /// those of this time step, in proportion, so that many tiny transitions add up to a sound distribution.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortest_gap: Option<f64>,
    /// Sine and cosine pairs of the time step that the trunk reads: one, two, three… half-cycles over the horizon.
    pub gap_waves: usize,
    /// For each pair of coordinates that turns, a first guess at its frequency in radians per unit of time.
    /// 2π over [`Dataset::find_period`](crate::Dataset::find_period) is such a guess.
    pub turning: Vec<f64>,
    /// The distribution of the increment ignores this many leading coordinates, so it holds at levels that it never saw.
    pub level_free: usize,
    /// For each of the leading coordinates, a period, as of an angle. The trunk reads only that coordinate's sine and
    /// cosine, and the linear drift ignores it.
    #[serde(skip_serializing_if = "is_default")]
    pub periods: Vec<f64>,
    /// Whether the mean has a learned term that is linear in the state and in the time step. It makes motion at a
    /// constant velocity exact over any time step.
    #[serde(skip_serializing_if = "is_default")]
    pub linear_drift: bool,
    /// If given, the trunk reads the state squeezed into ± this, so that far from its data the distribution stays tame.
    pub input_bound: Option<f64>,
    /// If given, the flow is stable by construction: no number of transitions takes its samples far from this box.
    /// It should hold all the data, with a margin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_bounds: Option<StateBounds>,
    /// Whether the trunk also reads the time step's logarithm, for time steps that span orders of magnitude.
    pub log_gap: bool,
    /// What else the distribution depends on.
    pub known: CovariateConfig,
}

impl Default for FlowConfig {
    fn default() -> Self {
        Self {
            network: NetworkConfig::default(),
            time_scale: 0.25,
            horizon: 1.0,
            max_step: None,
            shortest_gap: None,
            gap_waves: 4,
            turning: Vec::new(),
            level_free: 0,
            periods: Vec::new(),
            linear_drift: false,
            input_bound: None,
            state_bounds: None,
            log_gap: false,
            known: CovariateConfig::default(),
        }
    }
}

impl FlowConfig {
    /// The published flow, with hidden layers of `width` (64 in the paper).
    pub fn paper(width: usize) -> Self {
        Self { network: NetworkConfig::paper(width), time_scale: 1.0, gap_waves: 0, ..Self::default() }
    }

    /// The longest transition of a forecast.
    pub fn get_max_step(&self) -> f64 {
        self.max_step.unwrap_or(self.horizon)
    }

    fn check(&self, dim: usize) -> Result<()> {
        require!(
            (1..=MAX_DIMENSIONS).contains(&dim),
            "the state has {dim} dimensions, but must have 1 to {MAX_DIMENSIONS}"
        );
        for (name, value) in [
            ("time_scale", self.time_scale),
            ("horizon", self.horizon),
            ("max_step", self.get_max_step()),
            ("input_bound", self.input_bound.unwrap_or(1.0)),
            ("shortest_gap", self.shortest_gap.unwrap_or(1.0)),
        ] {
            require!(value > 0.0 && value.is_finite(), "{name} is {value}, but must be a positive number");
        }
        require!(self.gap_waves <= 256, "gap_waves is {}, but must be at most 256", self.gap_waves);
        require!(
            self.turning.is_empty() || 2 * self.turning.len() < dim,
            "{} turning pairs and their pace need more than {dim} dimensions; turn fewer pairs",
            self.turning.len()
        );
        require!(self.turning.is_empty() || self.level_free == 0, "a turning flow cannot be level-free; choose one");
        require!(
            self.turning.is_empty() || self.shortest_gap.is_none(),
            "a turning flow takes no shortest_gap; choose one"
        );
        require!(self.level_free <= dim, "level_free is {}, but the state has only {dim} dimensions", self.level_free);
        require!(
            self.periods.len() <= dim && self.periods.iter().all(|&period| period > 0.0 && period.is_finite()),
            "periods is {:?}, but must be at most {dim} positive numbers",
            self.periods
        );
        require!(
            self.periods.is_empty() && !self.linear_drift || self.level_free == 0 && self.state_bounds.is_none(),
            "a flow with periods or linear_drift takes neither level_free nor state_bounds; choose one"
        );
        self.state_bounds.iter().try_for_each(|bounds| bounds.check(dim))?;
        self.known.check()?;
        self.network.check()
    }

    /// The part of a state that the distribution may depend on.
    pub(crate) fn visible(&self, x: Expr) -> Expr {
        let rest = x.slice(self.level_free + self.periods.len()..x.width());
        let rest = self.input_bound.map_or(rest, |bound| rest.bounded(bound));
        if self.periods.is_empty() {
            return rest;
        }
        let rates: Vec<f64> = self.periods.iter().map(|period| 2.0 * PI / period).collect();
        let angles = x.slice(0..rates.len()) * Expr::constant(&rates);
        Expr::join(&[angles.sin(), angles.cos(), rest])
    }

    /// The width of [`Self::visible`] for a state of `dim` numbers.
    pub(crate) fn count_visible(&self, dim: usize) -> usize {
        dim - self.level_free + self.periods.len()
    }

    pub(crate) fn gate(&self, dt: Expr) -> Expr {
        match self.network.form {
            Form::Paper => dt / self.time_scale,
            Form::Shaped => dt / (dt + self.time_scale),
        }
    }

    /// Numbers that [`Self::context_features`] gives.
    pub(crate) fn context_feature_count(&self) -> usize {
        1 + usize::from(self.network.form == Form::Shaped)
            + usize::from(self.log_gap)
            + 2 * self.gap_waves
            + self.known.feature_count()
    }

    pub(crate) fn context_features(&self, context: TransitionContext) -> Expr {
        let rates: Vec<f64> = (1..=self.gap_waves).map(|k| k as f64 * PI / self.horizon).collect();
        let (angles, gate) = (context.dt * Expr::constant(&rates), self.gate(context.dt));
        let dt = match self.network.form {
            Form::Paper => gate,
            Form::Shaped => Expr::join(&[gate * 2.0 - 1.0, context.dt * (2.0 / self.horizon) - 1.0]),
        };
        let log_gap =
            if self.log_gap { (context.dt / self.horizon + 1e-4).log() * 0.5 + 1.5 } else { Expr::full(0, 0.0) };
        Expr::join(&[dt, log_gap, angles.sin(), angles.cos(), self.known.features(context, self.horizon)])
    }
}

/// Any transition distribution that can be written in a kernel.
pub trait Transition {
    /// p(· | x; transition)
    fn distribution(&self, x: Expr, context: TransitionContext) -> TransformedDistribution<'_>;
}

/// A transition flow's layout. Its numbers live in the weights of the model that holds it.
#[derive(Clone, Debug)]
pub struct Flow {
    dim: usize,
    config: FlowConfig,
    network: Network,
    linear_drift: Option<Dense>,
    pub(crate) turning: Option<Rotation>,
}

impl Flow {
    /// Adds a flow on states of `dim` numbers to a model.
    pub fn new(builder: &mut Builder, dim: usize, config: &FlowConfig) -> Result<Self> {
        config.check(dim)?;
        require!(
            config.level_free == 0 || config.network.form == Form::Shaped,
            "the paper's couplings see the level, so a level-free flow needs the shaped form"
        );
        let inputs = config.count_visible(dim) + config.context_feature_count();
        Ok(Self {
            dim,
            config: config.clone(),
            network: Network::new(
                builder,
                "flow",
                NetworkShape { dim, invariant_count: config.level_free, inputs },
                &config.network,
            ),
            linear_drift: config
                .linear_drift
                .then(|| Dense::new(builder, "flow.drift", dim - config.periods.len(), dim, 0.01)),
            turning: (!config.turning.is_empty()).then(|| Rotation::new(builder, "flow.turn", dim, &config.turning)),
        })
    }

    /// Numbers in a state.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The settings.
    pub fn config(&self) -> &FlowConfig {
        &self.config
    }

    /// Reads a row that [`CovariateConfig::push_context`] wrote.
    pub fn context(&self, row: Expr) -> TransitionContext {
        self.config.known.context(row)
    }

    /// A sample of the state one transition after `x`, inside a kernel.
    pub fn sample(&self, x: Expr, context: Expr) -> Expr {
        self.sample_transition(x, self.context(context))
    }

    pub(crate) fn sample_transition(&self, x: Expr, context: TransitionContext) -> Expr {
        let NetworkConfig { spline_bins, couplings, .. } = &self.config.network;
        let ((read, Some(r)), 1..) = (self.lengthen_short_step(context), spline_bins + couplings) else {
            return self.distribution(x, context).sample().value;
        };
        // Shaped noise has a mean of its own, which would shrink only as √r. This mix of two samples has r times
        // their mean change and r times their variance.
        let distribution = self.distribution(x, read);
        let [a, b] = [(); 2].map(|()| distribution.sample().value);
        x + r * (a - x) + ((r * (2.0 - r)).sqrt() - r) * 0.5 * (a - b)
    }

    /// The transition as the networks read it, and the fraction of that which it is.
    fn lengthen_short_step(&self, context: TransitionContext) -> (TransitionContext, Option<Expr>) {
        let Some(shortest) = self.config.shortest_gap else { return (context, None) };
        let mut read = context;
        read.dt = context.dt.max(Expr::full(1, shortest));
        (read, Some(context.dt / read.dt))
    }

    /// Ends a distribution with the flow's turn, if it has one.
    pub(crate) fn rotate<'a>(
        &'a self,
        distribution: TransformedDistribution<'a>,
        dt: Expr,
    ) -> TransformedDistribution<'a> {
        match &self.turning {
            Some(turning) => distribution.then(turning.over(dt)),
            None => distribution,
        }
    }
}

impl Transition for Flow {
    fn distribution(&self, x: Expr, context: TransitionContext) -> TransformedDistribution<'_> {
        let (read, fraction) = self.lengthen_short_step(context);
        let (features, gate) = (self.config.context_features(read), self.config.gate(read.dt));
        let gate = fraction.map_or(gate, |fraction| gate * fraction);
        let config = &self.config;
        let limits = config.state_bounds.as_ref().map(|bounds| bounds.to_limits(self.dim, config.level_free));
        let inside = limits.map_or(x, |limits| limits.clamp(x));
        let condition = Expr::join(&[config.visible(inside), features]);
        let centre = self
            .linear_drift
            .as_ref()
            .map_or(inside, |drift| inside + context.dt * drift.apply(inside.slice(config.periods.len()..self.dim)));
        let anchor = Anchor { centre, gate, variance: gate, limits };
        let distribution = self.rotate(self.network.distribution(condition, anchor), context.dt);
        match limits {
            Some(_) => distribution.then(Shift((x - inside) * (context.dt / -config.horizon).exp())),
            None => distribution,
        }
    }
}
