//! The bridge b(x_j | x_i, x_k): a flow for the state at the fraction u of a transition, given both its ends.
//!
//! ```text
//! centre = x_i + u·(x_k − x_i),      variance = α·g,      α = u(1 − u),      gate = α (paper) or α·g (shaped)
//! ```
//!
//! The paper's shift does not shrink with the transition while its variance does, so its transitions need a floor.

use nsf_nn::{Builder, Expr};

use crate::distribution::{Anchor, Form, Network, NetworkConfig, NetworkShape, TransformedDistribution};
use crate::transition::context::TransitionContext;
use crate::transition::flow::Flow;

/// Any distribution of a transition's inner state that can be written in a kernel.
pub trait Interpolation {
    /// b(· | x_i, x_k) at the fraction `u` of `context`.
    fn distribution(&self, x_i: Expr, x_k: Expr, context: TransitionContext, u: Expr) -> TransformedDistribution<'_>;
}

/// The learned bridge of a [`Flow`]. It only serves training.
#[derive(Clone, Debug)]
pub struct Bridge {
    flow: Flow,
    network: Network,
}

impl Bridge {
    /// Adds a bridge of the flow's form to a model, as its auxiliary weights. It must be added last.
    /// Its hidden layers have `width`, or by default the flow's widths.
    pub fn new(builder: &mut Builder, flow: &Flow, width: Option<usize>) -> Self {
        let config = flow.config();
        let resize = |widths: &[usize]| widths.iter().map(|&own| width.unwrap_or(own)).collect();
        let network = NetworkConfig {
            trunk: resize(&config.network.trunk),
            coupling: resize(&config.network.coupling),
            ..config.network.clone()
        };
        let features = if config.network.form == Form::Paper { 1 } else { 2 };
        let inputs =
            config.level_free + 2 * config.count_visible(flow.dim()) + features * config.context_feature_count() + 1;
        builder.begin_auxiliary();
        Self {
            flow: flow.clone(),
            network: Network::new(
                builder,
                "bridge",
                NetworkShape { dim: flow.dim(), invariant_count: config.level_free, inputs },
                &network,
            ),
        }
    }
}

impl Interpolation for Bridge {
    fn distribution(&self, x_i: Expr, x_k: Expr, context: TransitionContext, u: Expr) -> TransformedDistribution<'_> {
        let config = self.flow.config();
        // Straight lines only make sense in the frame that turns with the flow.
        let x_k = self.flow.turning.as_ref().map_or(x_k, |turning| turning.apply(x_k, -context.dt));
        let (alpha, (first, second)) = (u * (1.0 - u), context.split(u));
        let variance = alpha * config.gate(context.dt);
        let ends = Expr::join(&[(x_k - x_i).slice(0..config.level_free), config.visible(x_i), config.visible(x_k)]);
        let (gate, features) = match config.network.form {
            Form::Paper => (alpha, config.context_features(context)),
            Form::Shaped => (variance, Expr::join(&[config.context_features(first), config.context_features(second)])),
        };
        let anchor = Anchor { centre: x_i + u * (x_k - x_i), gate, variance, limits: None };
        self.flow.rotate(self.network.distribution(Expr::join(&[ends, features, u]), anchor), first.dt)
    }
}
