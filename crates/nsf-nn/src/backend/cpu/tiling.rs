//! Splits a launch's rows into shards, which threads take, and those into tiles, which stay in cache.
//!
//! The split does not depend on the thread count and results are combined in order, so neither do sums over shards.

use std::ops::Range;

use pulp::Arch;

use super::simd::{BLOCK, HALF, has_half_blocks};
use crate::backend::KernelLaunch;

/// The bounds on the rows of a full tile. The lower is four AVX-512 registers.
const MIN_TILE_ROWS: usize = 64;
const MAX_TILE_ROWS: usize = 256;
/// A tile grows while its values are at most this many numbers, since each node has a fixed cost for each tile.
const MAX_FRAME_SIZE: usize = 48 << 10;
/// A launch with fewer full tiles is split into shards by lanes, so that the shards are equal.
const MIN_FULL_TILE_COUNT: usize = 32;
/// A recurrence of this many operations for a row is worth two threads even for one block of rows.
const MIN_FLOPS_TO_SPLIT_BLOCK: usize = 30_000;
/// From this many operations for a row, threads do better to split the layers of a few rows than the rows.
const MIN_FLOPS_TO_SPLIT_LAYERS: usize = 200_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    row_count: usize,
    step_count: usize,
    /// A tile's lanes are a multiple of this. Fewer rows than half a block are not padded at all.
    pub lane_unit: usize,
    /// Whether a recurrence has tiles of at most a quarter of a block, each of which one thread computes alone.
    pub has_few_rows_per_thread: bool,
    full_tile_rows: usize,
}

impl Tiling {
    /// `frame_width` is the numbers that a tile holds for each row.
    pub fn new(launch: &KernelLaunch, arch: Arch, frame_width: usize) -> Self {
        let program = &launch.program;
        let row_count = launch.row_count();
        let has_few_rows_per_thread =
            (1..HALF).contains(&row_count) && program.is_recurrence() && program.flops < MIN_FLOPS_TO_SPLIT_LAYERS;
        let lane_unit = match row_count {
            _ if has_few_rows_per_thread => row_count.div_ceil(2),
            1..HALF => row_count,
            _ if !has_half_blocks(arch) => BLOCK,
            HALF => HALF,
            ..=BLOCK if !program.is_recurrence() || program.flops <= MIN_FLOPS_TO_SPLIT_BLOCK => BLOCK,
            _ => HALF,
        };
        let full_tile_rows = 1 << (MAX_FRAME_SIZE / frame_width.max(1)).clamp(MIN_TILE_ROWS, MAX_TILE_ROWS).ilog2();
        Self { row_count, step_count: launch.step_count(), lane_unit, has_few_rows_per_thread, full_tile_rows }
    }

    /// The lanes of a tile of this many rows.
    pub fn count_lanes(self, rows: usize) -> usize {
        rows.next_multiple_of(self.lane_unit)
    }

    /// The tiles that cover a shard's `rows`, as equal as whole blocks allow.
    pub fn split_tiles(self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let end = rows.end;
        let tile_count = rows.len().div_ceil(self.full_tile_rows);
        let tile_rows = rows.len().max(1).div_ceil(tile_count.max(1)).next_multiple_of(BLOCK);
        rows.step_by(tile_rows).map(move |start| start..end.min(start + tile_rows))
    }

    /// An even number of shards if possible, for two threads. With `has_gradient` each costs a copy of the weights, so
    /// there are fewer.
    pub fn split_shards(self, has_gradient: bool) -> impl Iterator<Item = Range<usize>> {
        let tile_count = self.row_count.div_ceil(MIN_TILE_ROWS).next_multiple_of(2);
        let max_count = if has_gradient { (tile_count * self.step_count / 4).clamp(2, 16) / 2 * 2 } else { 256 };
        let has_many_tiles = self.row_count >= MIN_FULL_TILE_COUNT * self.full_tile_rows;
        let unit = if has_many_tiles { self.full_tile_rows } else { self.lane_unit };
        let unit_count = self.row_count.div_ceil(unit);
        let count = tile_count.min(max_count).min(unit_count);
        let boundary = move |shard: usize| self.row_count.min((shard * unit_count).div_ceil(count) * unit);
        (0..count).map(move |shard| boundary(shard)..boundary(shard + 1))
    }
}
