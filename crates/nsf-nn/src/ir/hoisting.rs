//! Splits off the part of a program that depends on broadcast inputs alone, so that it runs once for many rows.
//!
//! ```text
//! f(broadcast, own) = remainder(broadcast, own, invariant(broadcast))
//! ```
//!
//! Samples from one start have all of a flow's trunk in common.

use super::{Graph, Node, NodeId, Op, Program};

/// A program in two parts, which take its scalar arguments. `remainder` has one more input: `invariant`'s output.
pub(crate) struct Hoisted<T = Graph> {
    pub invariant: T,
    pub remainder: T,
}

/// Splits a program that is no recurrence, if any layer depends only on the inputs marked in `is_broadcast`.
pub(crate) fn hoist_invariants(program: &Program, is_broadcast: &[bool]) -> Option<Hoisted> {
    let frontier = find_frontier(program, is_broadcast);
    if frontier.is_empty() {
        return None;
    }
    let input_count = is_broadcast.len();
    let renumber = |id: NodeId| if id < input_count { id } else { id + 1 };
    let mut remainder = program.nodes.clone();
    remainder.iter_mut().flat_map(|node| node.op.operands_mut()).for_each(|x| *x = renumber(*x));
    let mut width = 0;
    for &id in &frontier {
        remainder[id].op = Op::Slice { x: input_count, start: width };
        width += program.width(id);
    }
    remainder.insert(input_count, Node { op: Op::Input, width });
    let mut invariant = program.nodes.clone();
    invariant.push(Node { op: Op::Join(frontier), width });
    Some(Hoisted {
        invariant: Graph { nodes: invariant, output: program.nodes.len(), next_state: None },
        remainder: Graph { nodes: remainder, output: renumber(program.output), next_state: None },
    })
}

/// The invariant nodes that follow a layer, and that the output or a varying node reads.
fn find_frontier(program: &Program, is_broadcast: &[bool]) -> Vec<NodeId> {
    let count = program.nodes.len();
    let mut is_invariant = vec![false; count];
    let mut follows_layer = vec![false; count];
    let mut is_frontier = vec![false; count];
    for (id, Node { op, .. }) in program.live_nodes() {
        is_invariant[id] = match op {
            Op::Input => is_broadcast[id],
            Op::Noise(_) => false,
            _ => op.operands().iter().all(|&x| is_invariant[x]),
        };
        follows_layer[id] =
            is_invariant[id] && (matches!(op, Op::Dense { .. }) || op.operands().iter().any(|&x| follows_layer[x]));
        op.operands().iter().for_each(|&x| is_frontier[x] |= follows_layer[x] && !is_invariant[id]);
    }
    is_frontier[program.output] = follows_layer[program.output];
    (0..count).filter(|&id| is_frontier[id]).collect()
}
