//! An expression graph: operations on the vectors of one row, in order of evaluation.
//!
//! It holds structure only. Its numbers are indices into the scalar arguments of a launch, so a loss whose
//! coefficients change at each training step keeps one hash.

/// A node's index in its graph.
pub(crate) type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Abs,
    Cos,
    Exp,
    Log,
    Sigmoid,
    Silu,
    Sin,
    Softplus,
    Sqrt,
    Tanh,
}

/// An operand of width 1 is broadcast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    /// 1 where the left operand is smaller, else 0. It has no gradient.
    Less,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Inputs are a graph's first nodes, in the order of the arguments.
    Input,
    /// The noise node with this index in its trace.
    Noise(u32),
    /// The scalar arguments from `argument` on, one for each element.
    Constant {
        argument: usize,
    },
    Weights {
        offset: usize,
    },
    /// `W x + b`, with `W` as `[outputs, inputs]` at `offset` and `b` right after it.
    Dense {
        x: NodeId,
        offset: usize,
        bias: bool,
    },
    /// `scale · x + shift`, with the scale at `argument` and the shift right after it.
    Affine {
        x: NodeId,
        argument: usize,
    },
    Unary(Unary, NodeId),
    Binary(Binary, [NodeId; 2]),
    Slice {
        x: NodeId,
        start: usize,
    },
    Join(Vec<NodeId>),
    Sum(NodeId),
    Detach(NodeId),
}

/// The operands of an `&Op` or an `&mut Op`, given the matching function from one operand to a slice.
macro_rules! match_operands {
    ($op:expr, $to_slice:path) => {
        match $op {
            Op::Input | Op::Noise(_) | Op::Constant { .. } | Op::Weights { .. } => Default::default(),
            Op::Dense { x, .. }
            | Op::Affine { x, .. }
            | Op::Unary(_, x)
            | Op::Slice { x, .. }
            | Op::Sum(x)
            | Op::Detach(x) => $to_slice(x),
            Op::Binary(_, pair) => pair,
            Op::Join(parts) => parts,
        }
    };
}

impl Op {
    pub fn operands(&self) -> &[NodeId] {
        match_operands!(self, std::slice::from_ref)
    }

    pub fn operands_mut(&mut self) -> &mut [NodeId] {
        match_operands!(self, std::slice::from_mut)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub op: Op,
    pub width: usize,
}

/// The key of the program cache.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub output: NodeId,
    /// In a recurrence, the value of input 0 at the next step.
    pub next_state: Option<NodeId>,
}
