//! Where each node's value and gradient live in a tile's buffer.
//!
//! Offsets count entries, each a line of lanes. A view has its parent's memory. Memory that is no longer needed is
//! reused, which keeps a tile in the fastest cache.

use super::accumulator::WeightArrays;
use crate::ir::vjp::{RequiresGrad, find_active_nodes};
use crate::ir::{NodeId, Op, Program};

/// The offset of every node.
pub struct BufferLayout {
    pub offsets: Vec<usize>,
    pub size: usize,
    /// The nodes that have entries of their own, in order.
    pub owners: Vec<NodeId>,
}

/// What a backward pass visits, and where it keeps it.
pub struct BackwardPlan {
    /// The backward pass reads all values, so this reuses no memory.
    pub value_layout: BufferLayout,
    pub gradient_layout: BufferLayout,
    pub is_active: Vec<bool>,
    /// The node that owns each node's memory.
    pub owner: Vec<NodeId>,
    pub arrays: WeightArrays,
    pub instructions: Vec<BackwardInstruction>,
}

/// One operation of a backward pass over a tile.
#[derive(Clone, Copy)]
pub enum BackwardInstruction {
    /// Sets this node's gradient to zero.
    Clear(NodeId),
    /// Adds this node's term to the weights' gradient.
    Accumulate(NodeId),
    /// Passes a node's gradient to one of its operands.
    Propagate(Edge),
}

/// The `operand` at `position` among those of node `id`.
#[derive(Clone, Copy)]
pub struct Edge {
    pub id: NodeId,
    pub position: usize,
    pub operand: NodeId,
    /// Whether the operand's gradient starts from zero.
    pub overwrites: bool,
}

struct FreeBlock {
    width: usize,
    offset: usize,
}

#[derive(Default)]
struct Allocator {
    free: Vec<FreeBlock>,
    size: usize,
}

impl Allocator {
    fn allocate(&mut self, width: usize) -> usize {
        if let Some(index) = self.free.iter().rposition(|block| block.width == width) {
            return self.free.remove(index).offset;
        }
        self.size += width;
        self.size - width
    }
}

fn is_view(op: &Op) -> bool {
    matches!(op, Op::Slice { .. } | Op::Detach(_))
}

fn find_owners(program: &Program) -> Vec<NodeId> {
    let mut owner: Vec<NodeId> = (0..program.nodes.len()).collect();
    for (id, node) in program.live_nodes().filter(|(_, node)| is_view(&node.op)) {
        owner[id] = owner[node.op.operands()[0]];
    }
    owner
}

/// For each owner, the last of the nodes that pass `filter` to read it.
fn find_last_readers(program: &Program, owner: &[NodeId], filter: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
    let mut last = vec![0; program.nodes.len()];
    for (id, node) in program.live_nodes().filter(|&(id, node)| filter(id) && !is_view(&node.op)) {
        node.op.operands().iter().filter(|&&x| filter(x)).for_each(|&x| last[owner[x]] = id);
    }
    for result in program.results().filter(|&result| filter(result)) {
        last[owner[result]] = program.nodes.len();
    }
    last
}

impl BufferLayout {
    pub fn for_forward_pass(program: &Program) -> Self {
        Self::for_values(program, true)
    }

    fn for_values(program: &Program, reuse: bool) -> Self {
        let owner = find_owners(program);
        let mut last_reader = find_last_readers(program, &owner, |_| true);
        let mut offsets = vec![0; program.nodes.len()];
        let mut allocator = Allocator::default();
        for (id, node) in program.live_nodes().filter(|(_, node)| !is_view(&node.op)) {
            offsets[id] = allocator.allocate(node.width);
            for x in node.op.operands().iter().map(|&x| owner[x]) {
                if reuse && last_reader[x] == id {
                    allocator.free.push(FreeBlock { width: program.width(x), offset: offsets[x] });
                    last_reader[x] = 0;
                }
            }
        }
        Self::resolve_views(program, offsets, allocator.size)
    }

    fn for_gradients(program: &Program, is_active: &[bool], owner: &[NodeId]) -> Self {
        let mut offsets = vec![None; program.nodes.len()];
        let mut allocator = Allocator::default();
        let mut allocate = |id: NodeId, allocator: &mut Allocator| {
            *offsets[owner[id]].get_or_insert_with(|| allocator.allocate(program.width(owner[id])))
        };
        for result in program.results().filter(|&result| is_active[result]) {
            allocate(result, &mut allocator);
        }
        for (id, node) in program.live_nodes().rev().filter(|&(id, node)| is_active[id] && !is_view(&node.op)) {
            for &x in node.op.operands().iter().filter(|&&x| is_active[x]) {
                allocate(x, &mut allocator);
            }
            let offset = allocate(id, &mut allocator);
            // An input's gradient is read after the pass.
            if node.op != Op::Input {
                allocator.free.push(FreeBlock { width: node.width, offset });
            }
        }
        Self::resolve_views(program, offsets.into_iter().map(Option::unwrap_or_default).collect(), allocator.size)
    }

    fn resolve_views(program: &Program, mut offsets: Vec<usize>, size: usize) -> Self {
        for (id, node) in program.live_nodes() {
            match node.op {
                Op::Slice { x, start } => offsets[id] = offsets[x] + start,
                Op::Detach(x) => offsets[id] = offsets[x],
                _ => {}
            }
        }
        let owners = program.live_nodes().filter(|(_, node)| node.width > 0 && !is_view(&node.op));
        Self { offsets, size, owners: owners.map(|(id, _)| id).collect() }
    }
}

fn list_backward_instructions(
    program: &Program,
    is_active: &[bool],
    owner: &[NodeId],
    arrays: &WeightArrays,
) -> Vec<BackwardInstruction> {
    let first_writer = find_last_readers(program, owner, |id| is_active[id]);
    let mut instructions = Vec::new();
    for (id, node) in program.live_nodes().rev().filter(|&(id, node)| is_active[id] && !is_view(&node.op)) {
        // An operation on one whole operand that is its first writer overwrites that gradient. All else adds.
        let overwrites = matches!(
            node.op,
            Op::Dense { x, .. } | Op::Affine { x, .. } | Op::Unary(_, x) if first_writer[x] == id && node.width > 0
        );
        let owners = node.op.operands().iter().map(|&x| owner[x]);
        instructions.extend(owners.filter(|&x| first_writer[x] == id && !overwrites).map(BackwardInstruction::Clear));
        instructions.extend(arrays.has_weights(id).then_some(BackwardInstruction::Accumulate(id)));
        for (position, &operand) in node.op.operands().iter().enumerate() {
            if node.width > 0 && is_active[operand] && program.width(operand) > 0 {
                instructions.push(BackwardInstruction::Propagate(Edge { id, position, operand, overwrites }));
            }
        }
    }
    instructions
}

impl BackwardPlan {
    pub fn new(program: &Program, requires_grad: &RequiresGrad) -> Self {
        let is_active = find_active_nodes(program, requires_grad);
        let owner = find_owners(program);
        let arrays = WeightArrays::new(program);
        Self {
            value_layout: BufferLayout::for_values(program, false),
            gradient_layout: BufferLayout::for_gradients(program, &is_active, &owner),
            instructions: list_backward_instructions(program, &is_active, &owner, &arrays),
            arrays,
            is_active,
            owner,
        }
    }
}
