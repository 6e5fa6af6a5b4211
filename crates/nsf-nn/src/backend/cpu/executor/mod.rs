//! Runs a shard of rows through a program, tile by tile and step by step.
//!
//! The backward pass recomputes each tile, which costs less than loading all its values from main memory.

pub(super) mod accumulator;
pub(super) mod activation_cache;
mod dense;
mod frame;
pub(super) mod layout;
pub(super) mod packed_layers;
mod tile;

use std::cell::RefCell;
use std::ops::Range;

use pulp::Arch;

use self::accumulator::GradientAccumulator;
use self::activation_cache::{ActivationCache, CachedNodes};
use self::frame::{Frame, SPARE, pad_lanes};
use self::layout::{BackwardPlan, BufferLayout};
use self::packed_layers::PackedLayers;
use super::simd::{self, Aligned};
use super::tiling::Tiling;
use crate::backend::{KernelLaunch, OutputMode};

/// A tensor of three axes, the last of them contiguous.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub data: &'a [f32],
    pub outer_stride: usize,
    pub inner_stride: usize,
}

/// What all shards of a launch have in common.
pub struct ShardExecutor<'a> {
    pub arch: Arch,
    pub launch: &'a KernelLaunch,
    pub tiling: Tiling,
    pub weights: &'a [f32],
    pub inputs: &'a [Source<'a>],
    pub layout: &'a BufferLayout,
    pub cached_nodes: &'a CachedNodes,
    pub packed_layers: &'a PackedLayers,
}

/// Where one shard's gradients go.
pub struct ShardGradients<'a> {
    pub weights: Option<&'a mut [GradientAccumulator]>,
    /// For each input that requires one: `[rows, steps, width]`, or `[rows, width]` for a state.
    pub inputs: Vec<Option<&'a mut [f32]>>,
}

/// A thread's reusable buffers. No value in them outlives a shard.
#[derive(Default)]
struct Buffers {
    values: Aligned,
    gradients: Aligned,
    state_gradient: Aligned,
}

thread_local!(static BUFFERS: RefCell<Buffers> = RefCell::default());

impl ShardExecutor<'_> {
    fn create_frame<'f>(&'f self, layout: &'f BufferLayout, tile: &Range<usize>, buffer: &'f mut Aligned) -> Frame<'f> {
        let lanes = self.tiling.count_lanes(tile.len());
        let memory = buffer.take((layout.size + SPARE) * lanes);
        Frame { program: &self.launch.program, layout, lanes, rows: tile.len(), memory }
    }

    /// Copies one step of a tile's rows into `entries`.
    fn load_tile(&self, source: Source, tile: &Range<usize>, step: usize, entries: &mut [f32]) {
        let lanes = self.tiling.count_lanes(tile.len());
        let width = entries.len() / lanes;
        let length = self.launch.grid.inner;
        let mut row = tile.start;
        while row < tile.end && width > 0 {
            // Rows are evenly spaced up to the end of the grid's inner axis.
            let (start, stride, count) = if self.launch.program.is_recurrence() || length == 1 {
                (row * source.outer_stride + step * source.inner_stride, source.outer_stride, tile.end - row)
            } else {
                let start = row / length * source.outer_stride + row % length * source.inner_stride;
                (start, source.inner_stride, (tile.end - row).min(length - row % length))
            };
            let to = (&mut entries[row - tile.start..], lanes);
            simd::transpose(self.arch, [count, width], (&source.data[start..], stride), to);
            row += count;
        }
        pad_lanes(entries, lanes, tile.len());
    }

    /// Copies `entries` into step `step` of the first `rows` rows of `to`, which is `[rows, step_count, width]`.
    fn store_tile(&self, entries: &[f32], rows: usize, step: usize, step_count: usize, to: &mut [f32]) {
        let lanes = self.tiling.count_lanes(rows);
        let width = entries.len() / lanes;
        simd::transpose(self.arch, [width, rows], (entries, lanes), (&mut to[step * width..], step_count * width));
    }

    /// Loads the inputs of a step, all but a recurrence's state, and computes it.
    fn compute_step(&self, tile: &Range<usize>, step: usize, cache: ActivationCache, values: &mut Frame) {
        for (id, &source) in self.inputs.iter().enumerate().skip(self.launch.program.is_recurrence().into()) {
            self.load_tile(source, tile, step, values.get_mut(id));
        }
        self.evaluate_tile(tile, step, cache, values);
    }

    fn sum_output(&self, values: &Frame) -> f64 {
        values.get(self.launch.program.output)[..values.rows].iter().map(|&value| f64::from(value)).sum()
    }

    /// Writes the outputs of `rows`, or returns their sum. A recurrence's steps are recorded in `activations`, if given.
    pub fn run_forward(&self, rows: Range<usize>, output: &mut [f32], mut activations: Option<&mut Vec<f32>>) -> f64 {
        let launch = self.launch;
        let program = &*launch.program;
        let row_size = launch.output_step_count() * program.width(program.output);
        if let Some(activations) = &mut activations {
            let lanes = self.tiling.count_lanes(rows.len());
            activations.reserve_exact(self.cached_nodes.width * lanes * launch.step_count());
        }
        BUFFERS.with_borrow_mut(|buffers| {
            let mut total = 0.0;
            for tile in self.tiling.split_tiles(rows.clone()) {
                let mut values = self.create_frame(self.layout, &tile, &mut buffers.values);
                if program.is_recurrence() {
                    self.load_tile(self.inputs[0], &tile, 0, values.get_mut(0));
                }
                for step in 0..launch.step_count() {
                    let cache = match activations.as_deref_mut() {
                        Some(activations) if !self.cached_nodes.is_whole_frame => {
                            ActivationCache::Record(self.cached_nodes, activations)
                        }
                        _ => ActivationCache::Off,
                    };
                    self.compute_step(&tile, step, cache, &mut values);
                    if let Some(activations) = activations.as_mut().filter(|_| self.cached_nodes.is_whole_frame) {
                        activations.extend_from_slice(&values.memory[..self.layout.size * values.lanes]);
                    }
                    if launch.output_mode == OutputMode::Sum {
                        total += self.sum_output(&values);
                    } else if let Some(output_step) = launch.find_output_step(step) {
                        let to = &mut output[(tile.start - rows.start) * row_size..];
                        let entries = values.get(program.output);
                        self.store_tile(entries, tile.len(), output_step, launch.output_step_count(), to);
                    }
                    if let Some(next) = program.next_state {
                        values.copy(next, 0);
                    }
                }
            }
            total
        })
    }

    /// Computes the gradients of `rows` from `output_gradient`. A sum needs none, and is returned.
    pub fn run_backward(
        &self,
        plan: &BackwardPlan,
        rows: Range<usize>,
        output_gradient: Option<Source>,
        mut activations: &[f32],
        mut to: ShardGradients,
    ) -> f64 {
        let launch = self.launch;
        let program = &*launch.program;
        BUFFERS.with_borrow_mut(|buffers| {
            let mut total = 0.0;
            for tile in self.tiling.split_tiles(rows.clone()) {
                let mut values = self.create_frame(self.layout, &tile, &mut buffers.values);
                let mut gradients = self.create_frame(&plan.gradient_layout, &tile, &mut buffers.gradients);
                let lanes = values.lanes;
                let state_size = program.next_state.map_or(0, |next| program.width(next) * lanes);
                let state_gradient = buffers.state_gradient.take(state_size);
                state_gradient.fill(0.0);
                let step_size = self.cached_nodes.width * lanes;
                let steps = activations.split_off(..step_size * launch.step_count()).expect("they were recorded");
                for step in (0..launch.step_count()).rev() {
                    let record = &steps[step * step_size..][..step_size];
                    if self.cached_nodes.is_whole_frame {
                        values.memory[..step_size].copy_from_slice(record);
                    } else if program.is_recurrence() {
                        self.compute_step(&tile, step, ActivationCache::Replay(self.cached_nodes, record), &mut values);
                    } else {
                        self.compute_step(&tile, step, ActivationCache::Off, &mut values);
                    }
                    for result in program.results().filter(|&result| plan.is_active[result]) {
                        gradients.get_mut(plan.owner[result]).fill(0.0);
                    }
                    if launch.output_mode == OutputMode::Sum {
                        total += self.sum_output(&values);
                    }
                    if let Some(output_step) = launch.find_output_step(step).filter(|_| plan.is_active[program.output])
                    {
                        let entries = gradients.get_mut(program.output);
                        match output_gradient {
                            Some(source) => self.load_tile(source, &tile, output_step, entries),
                            None => entries.fill(1.0),
                        }
                        entries.chunks_exact_mut(lanes).for_each(|entry| entry[tile.len()..].fill(0.0));
                    }
                    if let Some(next) = program.next_state.filter(|&next| plan.is_active[next]) {
                        simd::add_to(self.arch, state_gradient, gradients.get_mut(next));
                    }

                    self.backpropagate_tile(plan, &values, &mut gradients, to.weights.as_deref_mut());

                    if program.is_recurrence() && plan.is_active[0] {
                        state_gradient.copy_from_slice(gradients.get(0));
                    }
                    for (id, to) in to.inputs.iter_mut().enumerate().filter(|&(id, _)| plan.is_active[id]) {
                        let step_count = if program.is_recurrence() && id == 0 { 1 } else { launch.step_count() };
                        if let Some(to) = to.as_deref_mut().filter(|_| step < step_count) {
                            let to = &mut to[(tile.start - rows.start) * step_count * program.width(id)..];
                            self.store_tile(gradients.get(id), tile.len(), step, step_count, to);
                        }
                    }
                }
            }
            total
        })
    }
}
