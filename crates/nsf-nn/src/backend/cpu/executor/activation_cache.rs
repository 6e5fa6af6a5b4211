//! What a recurrence's forward pass records for its backward pass.
//!
//! That is each step's state and, while they fit, the values that cost more to recompute than to load: noise, and
//! the outputs of layers with many inputs. For a few rows it is the whole frame. Either way the numbers are the same.

use crate::backend::KernelLaunch;
use crate::backend::cpu::simd::HALF;
use crate::backend::cpu::tiling::Tiling;
use crate::ir::{NodeId, Op};

/// Past this many numbers in a launch, only the states are recorded.
const MAX_CACHED_VALUES: usize = 1 << 23;

/// The nodes whose values are recorded at each step.
#[derive(Default)]
pub struct CachedNodes {
    is_cached: Vec<bool>,
    /// Numbers for one row and step, the state included.
    pub width: usize,
    /// Whether a step's record is its frame in the backward pass's layout, so that no node is visited again.
    pub is_whole_frame: bool,
}

impl CachedNodes {
    /// `frame_width` is the size of the backward pass's layout of values.
    pub fn select(launch: &KernelLaunch, tiling: Tiling, frame_width: usize) -> Self {
        let program = &launch.program;
        let Some(next) = program.next_state else { return Self::default() };
        let max_width = MAX_CACHED_VALUES / (tiling.count_lanes(launch.row_count()) * launch.step_count()).max(1);
        if tiling.lane_unit < HALF && frame_width <= max_width {
            return Self { is_cached: Vec::new(), width: frame_width, is_whole_frame: true };
        }
        let mut is_cached = vec![false; program.nodes.len()];
        let mut width = 0;
        for (id, node) in program.live_nodes() {
            is_cached[id] = match node.op {
                Op::Noise(_) => true,
                Op::Dense { x, .. } => program.width(x) >= 32,
                _ => false,
            };
            width += if is_cached[id] { node.width } else { 0 };
        }
        if width > max_width {
            is_cached.fill(false);
            width = 0;
        }
        is_cached[0] = true;
        Self { is_cached, width: program.width(next) + width, is_whole_frame: false }
    }
}

/// One step's recorded values, in the order of their nodes.
pub enum ActivationCache<'a> {
    Off,
    Record(&'a CachedNodes, &'a mut Vec<f32>),
    Replay(&'a CachedNodes, &'a [f32]),
}

impl ActivationCache<'_> {
    /// Sets a node's entries, from the cache or by `compute`.
    #[inline(always)]
    pub fn fill(&mut self, id: NodeId, entries: &mut [f32], compute: impl FnOnce(&mut [f32])) {
        if let Self::Replay(nodes, rest) = self
            && nodes.is_cached[id]
        {
            return entries.copy_from_slice(rest.split_off(..entries.len()).expect("they were recorded"));
        }
        compute(entries);
        if let Self::Record(nodes, values) = self
            && nodes.is_cached[id]
        {
            values.extend_from_slice(entries);
        }
    }
}
