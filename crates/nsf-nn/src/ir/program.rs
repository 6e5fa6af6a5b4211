//! An expression graph with the analyses that every backend needs. It is built once for each structure.

use super::{Graph, Node, NodeId, Op};

#[derive(Debug)]
pub(crate) struct Program {
    pub nodes: Vec<Node>,
    pub output: NodeId,
    /// In a recurrence, the value of input 0 at the next step.
    pub next_state: Option<NodeId>,
    /// The nodes that the results depend on, in order. No other is evaluated.
    pub live: Vec<NodeId>,
    /// Operations for one row: 2 for a multiply-add of a matrix product, 1 for any other number computed.
    pub flops: usize,
    /// One past the last weight that it reads.
    pub min_weight_count: usize,
    pub has_noise: bool,
}

impl Program {
    pub fn new(Graph { nodes, output, next_state }: Graph) -> Self {
        let mut is_live: Vec<bool> = nodes.iter().map(|node| node.op == Op::Input).collect();
        [output].into_iter().chain(next_state).for_each(|result| is_live[result] = true);
        for id in (0..nodes.len()).rev() {
            if is_live[id] {
                nodes[id].op.operands().iter().for_each(|&operand| is_live[operand] = true);
            }
        }
        let live: Vec<NodeId> = (0..nodes.len()).filter(|&id| is_live[id]).collect();
        let live_nodes = || live.iter().map(|&id| &nodes[id]);
        let count_flops = |node: &Node| match node.op {
            Op::Dense { x, bias, .. } => (2 * nodes[x].width + usize::from(bias)) * node.width,
            Op::Affine { .. } | Op::Unary(..) | Op::Binary(..) => node.width,
            Op::Sum(x) => nodes[x].width,
            _ => 0,
        };
        let find_weights_end = |node: &Node| match node.op {
            Op::Dense { x, offset, bias } => offset + (nodes[x].width + usize::from(bias)) * node.width,
            Op::Weights { offset } => offset + node.width,
            _ => 0,
        };
        Self {
            flops: live_nodes().map(count_flops).sum(),
            min_weight_count: live_nodes().map(find_weights_end).max().unwrap_or(0),
            has_noise: live_nodes().any(|node| matches!(node.op, Op::Noise(_)) && node.width > 0),
            nodes,
            output,
            next_state,
            live,
        }
    }

    #[inline]
    pub fn width(&self, id: NodeId) -> usize {
        self.nodes[id].width
    }

    pub fn is_recurrence(&self) -> bool {
        self.next_state.is_some()
    }

    /// The output and the next state.
    pub fn results(&self) -> impl Iterator<Item = NodeId> {
        [self.output].into_iter().chain(self.next_state)
    }

    pub fn live_nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        self.live.iter().map(|&id| (id, &self.nodes[id]))
    }
}
