//! Layers, as parts of expression graphs. They hold offsets into the flat weights, and no numbers.

use serde::{Deserialize, Serialize};

use crate::ir::Op;
use crate::{Builder, Expr};

/// y = W x + b
#[derive(Clone, Debug)]
pub struct Dense {
    offset: usize,
    inputs: usize,
    outputs: usize,
}

impl Dense {
    /// A layer whose outputs start with `gain` times the standard deviation of its inputs, and no bias.
    pub fn new(builder: &mut Builder, name: &str, inputs: usize, outputs: usize, gain: f64) -> Self {
        let offset =
            builder.random(&format!("{name}.weight"), &[outputs, inputs], gain / (inputs.max(1) as f64).sqrt()).offset;
        builder.vector(&format!("{name}.bias"), &vec![0.0; outputs]);
        Self { offset, inputs, outputs }
    }

    /// W x + b
    pub fn apply(&self, x: Expr) -> Expr {
        Expr::expect(x.width() == self.inputs, || format!("a layer of {} inputs was given {}", self.inputs, x.width()));
        Expr::push(Op::Dense { x: x.id(), offset: self.offset, bias: true }, self.outputs)
    }
}

/// The function between an MLP's layers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// x · sigmoid(x)
    Silu,
    /// log(1 + eˣ)
    Softplus,
    /// tanh x
    Tanh,
    /// 0.909 · x · sigmoid(x), whose Lipschitz constant is 1
    LipSwish,
}

impl Activation {
    /// The function's value.
    pub fn apply(self, x: Expr) -> Expr {
        match self {
            Self::Silu => x.silu(),
            Self::Softplus => x.softplus(),
            Self::Tanh => x.tanh(),
            Self::LipSwish => x.silu() * 0.909,
        }
    }
}

/// The widths of an [`Mlp`]'s layers.
#[derive(Clone, Copy, Debug)]
pub struct MlpShape<'a> {
    /// The input's width.
    pub inputs: usize,
    /// The hidden layers' widths. With none, the network is linear.
    pub hidden: &'a [usize],
    /// The output's width.
    pub outputs: usize,
}

/// Dense layers with an activation between them, and none after the last.
#[derive(Clone, Debug)]
pub struct Mlp {
    hidden: Vec<Dense>,
    last: Dense,
    activation: Activation,
}

impl Mlp {
    /// `inputs → hidden… → outputs`. A small `last_gain` starts the outputs near zero.
    pub fn new(
        builder: &mut Builder,
        name: &str,
        MlpShape { inputs, hidden, outputs }: MlpShape,
        activation: Activation,
        last_gain: f64,
    ) -> Self {
        let mut width = inputs;
        let mut layer = |index: usize, outputs: usize, gain: f64| {
            Dense::new(builder, &format!("{name}.{index}"), std::mem::replace(&mut width, outputs), outputs, gain)
        };
        let layers = hidden.iter().enumerate().map(|(index, &outputs)| layer(index, outputs, 1.0)).collect();
        Self { hidden: layers, last: layer(hidden.len(), outputs, last_gain), activation }
    }

    /// The network's output.
    pub fn apply(&self, x: Expr) -> Expr {
        self.last.apply(self.hidden.iter().fold(x, |x, layer| self.activation.apply(layer.apply(x))))
    }
}

/// A gated recurrent unit. [`fused::scan`](crate::fused::scan) runs it over whole sequences.
///
/// ```text
/// (r, u) = sigmoid(W x + U h)      h′ = u·h + (1 − u)·tanh(W_c x + r·U_c h)
/// ```
#[derive(Clone, Debug)]
pub struct Gru {
    from_input: Dense,
    from_state: Dense,
}

impl Gru {
    /// A unit with a state of `width` numbers.
    pub fn new(builder: &mut Builder, name: &str, inputs: usize, width: usize) -> Self {
        Self {
            from_input: Dense::new(builder, &format!("{name}.input"), inputs, 3 * width, 1.0),
            from_state: Dense::new(builder, &format!("{name}.state"), width, 3 * width, 1.0),
        }
    }

    /// The size of the state.
    pub fn width(&self) -> usize {
        self.from_state.inputs
    }

    /// The state after reading `x`.
    pub fn step(&self, h: Expr, x: Expr) -> Expr {
        let parts = [2 * self.width(), self.width()];
        let [gates_x, candidate_x] = self.from_input.apply(x).split(parts);
        let [gates_h, candidate_h] = self.from_state.apply(h).split(parts);
        let [r, u] = (gates_x + gates_h).sigmoid().chunks();
        let candidate = (candidate_x + r * candidate_h).tanh();
        candidate + u * (h - candidate)
    }
}
