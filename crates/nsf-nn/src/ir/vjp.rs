//! Reverse mode's activity analysis: the nodes that a backward pass must visit.
//!
//! ```text
//! active = depends on something that requires a gradient  ∧  a result depends on it differentiably
//! ```

use super::{Binary, Op, Program};

/// What a backward pass differentiates with respect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequiresGrad {
    pub weights: bool,
    pub inputs: Vec<bool>,
}

impl RequiresGrad {
    pub fn any(&self) -> bool {
        self.weights || self.inputs.contains(&true)
    }
}

/// Whether each node is active. A recurrence's state always requires a gradient, which earlier steps need.
pub(crate) fn find_active_nodes(program: &Program, requires_grad: &RequiresGrad) -> Vec<bool> {
    let mut is_dependent = vec![false; program.nodes.len()];
    for (id, node) in program.live_nodes() {
        is_dependent[id] = match node.op {
            Op::Input => requires_grad.inputs[id] || id == 0 && program.is_recurrence(),
            Op::Detach(_) | Op::Binary(Binary::Less, _) => false,
            Op::Weights { .. } | Op::Dense { .. } if requires_grad.weights => true,
            _ => node.op.operands().iter().any(|&x| is_dependent[x]),
        };
    }
    let mut is_active = vec![false; program.nodes.len()];
    program.results().for_each(|result| is_active[result] = is_dependent[result]);
    for (id, node) in program.live_nodes().rev() {
        if is_active[id] {
            node.op.operands().iter().for_each(|&x| is_active[x] = is_dependent[x]);
        }
    }
    is_active
}
