//! All that depends only on a program's structure and on what it is differentiated by: tasks, code and schedules.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::Result;

use super::super::shaders::Workgroup;
use super::super::{Buffer, Gpu, Shader};
use super::fusion::{Cases, TaskList, Work, fuse_pass};
use super::layers::{LayerTables, Layers};
use super::lowering::{Lowered, lower_program};
use super::schedule::{Schedule, Tile};
use crate::backend::OutputMode;
use crate::backend::cache::Memo;
use crate::ir::Program;
use crate::ir::vjp::RequiresGrad;

/// The most quads of four rows in a tile.
const MAX_TILE_QUADS: usize = 8;
/// The scheduler's lookaheads, in order of preference.
const LOOKAHEADS: [usize; 3] = [256, 24, 1];
/// A device runs about this many warps at once for each of the workgroups that occupy it.
const WARPS_PER_WORKGROUP: usize = 8;

pub(super) struct Plan {
    /// Names this plan's packed weights.
    pub identifier: usize,
    pub layers: Layers,
    pub layer_tables: LayerTables,
    pub tape_width: usize,
    /// Forward, then backward.
    passes: [TaskList; 2],
    cases: String,
    tilings: Memo<TilingRequest, Arc<Tiling>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TilingRequest {
    max_quad_count: usize,
    warp_count: usize,
    may_use_workgroup_memory: bool,
}

/// A plan's schedule for one size of tile.
pub(super) struct Tiling {
    pub shader: Shader,
    pub instructions: Buffer,
    /// Quads of four rows in a tile.
    pub quad_count: usize,
    /// The rounds of the forward pass. Those of the backward pass follow.
    pub forward_round_count: usize,
    /// A bound on a thread's loop iterations, for each round.
    pub loop_iterations: Vec<usize>,
    /// The entries for each quad of a workspace in global memory, if it is there.
    pub global_workspace_size: Option<usize>,
}

impl Tiling {
    pub fn get_backward_rounds(&self) -> Range<usize> {
        self.forward_round_count..self.loop_iterations.len()
    }
}

impl Plan {
    pub fn new(gpu: &Gpu, program: &Program, requires_grad: &RequiresGrad, output_mode: OutputMode) -> Result<Self> {
        static NEXT_IDENTIFIER: AtomicUsize = AtomicUsize::new(0);
        let Lowered { forward, backward, mut layers, tape_width } = lower_program(program, requires_grad, output_mode);
        let mut cases = Cases::default();
        let passes = [forward, backward].map(|pass| fuse_pass(&pass, &mut cases));
        for task in passes.iter().flat_map(|pass| &pass.tasks) {
            if let Work::Product { product, .. } = task.work {
                layers.register_product(product);
            }
        }
        Ok(Self {
            identifier: NEXT_IDENTIFIER.fetch_add(1, Ordering::Relaxed),
            layer_tables: layers.upload_tables(gpu)?,
            layers,
            tape_width,
            passes,
            cases: cases.generate_code(),
            tilings: Memo::default(),
        })
    }

    /// Tiles are small until there are enough of them to occupy the device. A few tiles get many warps each, to end
    /// soon. Many tiles get few, since warps that wait at a barrier keep other tiles from running.
    pub fn get_tiling(&self, gpu: &Gpu, row_count: usize, step_count: usize) -> Result<Arc<Tiling>> {
        let properties = gpu.get_properties();
        let quads_per_workgroup = row_count.div_ceil(4) / properties.min_workgroup_count;
        let max_quad_count = 1 << quads_per_workgroup.clamp(1, MAX_TILE_QUADS).ilog2();
        let tile_count = row_count.div_ceil(4 * max_quad_count);
        let warps_per_tile = WARPS_PER_WORKGROUP * properties.min_workgroup_count / tile_count;
        let warp_count = 1 << warps_per_tile.clamp(properties.min_warp_count, properties.max_warp_count).ilog2();
        let get_tiling = |may_use_workgroup_memory| {
            let request = TilingRequest { max_quad_count, warp_count, may_use_workgroup_memory };
            self.tilings.get_or_try_insert(&request, || self.create_tiling(gpu, request).map(Arc::new))
        };
        let tiling = get_tiling(true)?;
        // Workgroup memory does not outlive a dispatch, so it cannot serve a launch that needs several.
        let is_one_dispatch =
            tiling.loop_iterations.iter().sum::<usize>() * step_count <= properties.max_loop_iterations;
        if is_one_dispatch { Ok(tiling) } else { get_tiling(false) }
    }

    fn create_tiling(&self, gpu: &Gpu, request: TilingRequest) -> Result<Tiling> {
        let properties = gpu.get_properties();
        let create_tile = |quad_count, memory_size, lookahead| Tile {
            workgroup: Workgroup { lane_count: properties.lane_count, warp_count: request.warp_count, memory_size },
            layers: &self.layers,
            quad_count,
            lookahead,
        };
        // Small workgroups try half the memory first, so that more of them run at once.
        let memory_divisors: &[usize] = if request.warp_count < properties.max_warp_count { &[2, 1] } else { &[1] };
        let quad_counts = (0..=request.max_quad_count.ilog2()).rev().map(|power| 1 << power);
        let workgroup_tiles = quad_counts.filter(|_| request.may_use_workgroup_memory).flat_map(|quad_count| {
            let memory_sizes = memory_divisors.iter().map(|divisor| properties.workgroup_memory_size / divisor);
            memory_sizes
                .flat_map(move |size| LOOKAHEADS.map(|lookahead| create_tile(quad_count, Some(size), lookahead)))
        });
        for tile in workgroup_tiles.chain([create_tile(request.max_quad_count, None, LOOKAHEADS[1])]) {
            let mut schedule = Schedule::default();
            let Some(()) = tile.schedule_tasks(&self.passes[0], &mut schedule) else { continue };
            let forward_round_count = schedule.loop_iterations.len();
            let Some(()) = tile.schedule_tasks(&self.passes[1], &mut schedule) else { continue };
            gpu.check_loop_iterations(schedule.loop_iterations.iter().copied().max().unwrap_or(0))?;
            return Ok(Tiling {
                shader: Shader::create_fused(tile.workgroup, &self.cases),
                instructions: gpu.upload(schedule.instructions.as_flattened())?,
                quad_count: tile.quad_count,
                forward_round_count,
                loop_iterations: schedule.loop_iterations,
                global_workspace_size: tile.workgroup.memory_size.is_none().then_some(schedule.workspace_size),
            });
        }
        candle_core::bail!("a kernel holds more than 2³² numbers for each row; use --device cpu")
    }
}
