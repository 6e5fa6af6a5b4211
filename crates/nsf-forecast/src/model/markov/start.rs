//! What is known of a flow's state at a row, from that row and those before it.

use anyhow::Result;
use nsf_core::parts::{Window, from_rows, to_vec, zeros};
use nsf_core::{FilteredNsf, Stream, Tensor};
use nsf_nn::fused;

use super::MarkovFlow;
use super::frame::{Excerpt, MarkovSeries};

/// One run of the filter serves the origins within a block of this many rows.
const BLOCK_ROWS: usize = 1024;
/// The most numbers that the filter outputs at once.
const MAX_BATCH_SIZE: usize = 1 << 22;

#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub series: &'a MarkovSeries<'a>,
    pub row: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Start {
    /// The state itself where it is known, and otherwise the filter's Gaussian state.
    pub numbers: Vec<f32>,
    /// What to add to the state to get x.
    pub offsets: Vec<f64>,
}

/// The numbers of starts of one kind, as rows.
pub(super) fn stack_starts(starts: &[&Start]) -> Result<Tensor> {
    Ok(from_rows(starts.iter().flat_map(|start| &start.numbers).copied().collect(), starts[0].numbers.len())?)
}

/// Rows for the filter, with the indices of the origins that they serve and the position of each among them.
struct FilterRun<'a> {
    excerpt: Excerpt,
    indices: &'a [usize],
    positions: Vec<usize>,
}

impl MarkovFlow {
    /// The origins of one series should come together and in order, so that they share work.
    pub(super) fn infer_starts(&self, origins: &[Origin]) -> Result<Vec<Start>> {
        let mut starts = vec![Start::default(); origins.len()];
        let mut unknown = Vec::new();
        for (index, &Origin { series, row }) in origins.iter().enumerate() {
            if self.get_filter().is_exact() && series.is_complete(row) {
                let Excerpt { series, offsets } =
                    self.frame.extract_rows(series, &[row], self.is_translation_invariant())?;
                starts[index] = Start { numbers: series.values().to_vec(), offsets };
            } else {
                unknown.push(index);
            }
        }
        let is_same_run = |&a: &usize, &b: &usize| {
            let [a, b] = [origins[a], origins[b]];
            std::ptr::eq(a.series, b.series)
                && (a.row..a.row + FilteredNsf::MEMORY).contains(&b.row)
                && a.row / BLOCK_ROWS == b.row / BLOCK_ROWS
        };
        let runs = unknown.chunk_by(is_same_run).map(|indices| self.prepare_run(origins, indices));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        runs.sort_by_key(|run| std::cmp::Reverse(run.excerpt.series.len()));
        let width = self.get_filter().state_width();
        let mut remaining = &runs[..];
        while let Some(length) = remaining.first().map(|run| run.excerpt.series.len()) {
            let (batch, rest) = remaining.split_at((MAX_BATCH_SIZE / (length * width)).clamp(1, remaining.len()));
            let windows: Vec<Window> = batch.iter().map(|run| Window::complete(&run.excerpt.series)).collect();
            let states = to_vec(&self.get_filter().states(&self.get_weights(), &windows)?)?;
            for (run, states) in batch.iter().zip(states.chunks(length * width)) {
                for (&index, position) in run.indices.iter().zip(&run.positions) {
                    starts[index] = Start {
                        numbers: states[position * width..][..width].to_vec(),
                        offsets: run.excerpt.offsets.clone(),
                    };
                }
            }
            remaining = rest;
        }
        Ok(starts)
    }

    fn prepare_run<'a>(&self, origins: &[Origin], indices: &'a [usize]) -> Result<FilterRun<'a>> {
        let Origin { series, row: first } = origins[indices[0]];
        let last = origins[indices[indices.len() - 1]].row;
        let recent = first.saturating_sub(FilteredNsf::MEMORY)..first;
        let from = recent
            .clone()
            .rfind(|&row| self.get_filter().is_exact() && series.is_complete(row))
            .unwrap_or(recent.start);
        // A variable that has long been missing is still read where it was last observed.
        let last_observed = (0..self.frame.variables.len()).filter_map(|index| series.find_last_row(first, index));
        let mut rows: Vec<usize> = last_observed.chain(from..=last).collect();
        rows.sort_unstable();
        rows.dedup();
        let excerpt = self.frame.extract_rows(series, &rows, self.is_translation_invariant())?;
        let (series, positions) = excerpt.series.limit_time_steps(1.0)?;
        let positions =
            indices.iter().map(|&index| positions[rows.partition_point(|&row| row < origins[index].row)]).collect();
        Ok(FilterRun { excerpt: Excerpt { series, ..excerpt }, indices, positions })
    }

    pub(super) fn is_known(&self, start: &Start) -> bool {
        start.numbers.len() == self.get_flow().dim()
    }

    /// Samples of the state, `[starts, samples, dim]`. The starts are all known, which needs one sample only, or none is.
    pub(super) fn sample_states(&self, starts: &[&Start], sample_count: usize, rng: &mut Stream) -> Result<Tensor> {
        let rows = stack_starts(starts)?.unsqueeze(1)?;
        if self.is_known(starts[0]) {
            return Ok(rows);
        }
        let inputs = [&rows, &zeros(sample_count, 0)?];
        Ok(fused::map(&self.get_weights(), inputs, Some(rng), |[state, _]| self.get_filter().sample(state))?)
    }
}
