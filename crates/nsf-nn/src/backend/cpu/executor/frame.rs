//! A tile's buffer, stored as `[entries, lanes]` with one lane for each row.

use std::ops::Range;

use super::layout::BufferLayout;
use crate::ir::{NodeId, Program};

/// Entries after a frame's last node, so that any node can be transposed in whole squares.
pub const SPARE: usize = 8;

/// A tile's values or gradients.
pub struct Frame<'a> {
    pub program: &'a Program,
    pub layout: &'a BufferLayout,
    pub lanes: usize,
    /// The lanes that are not spare.
    pub rows: usize,
    pub memory: &'a mut [f32],
}

impl Frame<'_> {
    fn range(&self, id: NodeId) -> Range<usize> {
        let start = self.layout.offsets[id] * self.lanes;
        start..start + self.program.width(id) * self.lanes
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> &[f32] {
        &self.memory[self.range(id)]
    }

    /// A node's entries and those after it, to a multiple of `SPARE`.
    pub fn with_spare(&self, id: NodeId) -> &[f32] {
        &self.memory[self.range(id).start..][..self.program.width(id).next_multiple_of(SPARE) * self.lanes]
    }

    #[inline]
    pub fn get_mut(&mut self, id: NodeId) -> &mut [f32] {
        let range = self.range(id);
        &mut self.memory[range]
    }

    pub fn copy(&mut self, from: NodeId, to: NodeId) {
        let source = self.range(from);
        let destination = self.range(to).start;
        self.memory.copy_within(source, destination);
    }

    /// One node to write, and a reader of the others.
    #[inline(always)]
    pub fn split<'s>(&'s mut self, id: NodeId) -> (&'s mut [f32], impl Fn(NodeId) -> &'s [f32]) {
        let Self { program, layout, lanes, .. } = *self;
        let written = self.range(id);
        let (before, rest) = self.memory.split_at_mut(written.start);
        let (out, after) = rest.split_at_mut(written.len());
        let before = &*before;
        let after = &*after;
        (
            out,
            #[inline(always)]
            move |other: NodeId| match (layout.offsets[other] * lanes, program.width(other) * lanes) {
                (_, 0) => &[],
                (start, length) if start < written.start => &before[start..start + length],
                (start, length) => &after[start - written.end..][..length],
            },
        )
    }
}

/// Fills the spare lanes with copies of the first row. They then stay finite if it does, and add exactly
/// nothing to the weights' gradient.
pub fn pad_lanes(entries: &mut [f32], lanes: usize, rows: usize) {
    if rows < lanes {
        for entry in entries.chunks_exact_mut(lanes) {
            let first = entry[0];
            entry[rows..].fill(first);
        }
    }
}
