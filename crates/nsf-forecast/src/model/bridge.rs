//! Samples inside a series, given its rows before and after.
//!
//! The linear base gives them all. A direct or latent flow then replaces those that it can bridge. A recurrent flow
//! reads only the past, so it leaves them as they are.

use std::ops::Range;

use anyhow::Result;
use nsf_core::Stream;

use super::linear::bridge::BridgeSampler;
use super::predictor::SeriesState;
use crate::preprocess::{Point, PreparedSeries};

/// What must be right in the samples of several times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dependence {
    /// Only the distribution at each time.
    Marginals,
    Paths,
}

pub(crate) struct Bridges<'a> {
    state: &'a SeriesState<'a>,
    series: &'a PreparedSeries<'a>,
    linear: BridgeSampler<'a>,
}

impl<'a> Bridges<'a> {
    /// `state` has read a whole history, and has a linear base. `series` is that history with a row for every time that
    /// will be sampled.
    pub fn new(state: &'a SeriesState<'a>, series: &'a PreparedSeries<'a>) -> Self {
        let tracker = state.tracker.as_ref().expect("a plan has inner times only if the model has a base");
        Self { state, series, linear: BridgeSampler::new(tracker, series) }
    }

    /// See [`BridgeSampler::sample`].
    pub fn sample(
        &mut self,
        rows: &[usize],
        indices: Range<usize>,
        dependence: Dependence,
        rng: &Stream,
    ) -> Result<Vec<f64>> {
        let rng = rng.named("bridges").numbered(rows[0] as u64);
        let mut values = self.linear.sample(rows, indices.clone(), &rng);
        let targets: Vec<Point> = rows.iter().map(|&row| self.series.timeline.get(row)).collect();
        if let Some((flow, history)) = self.state.select_markov(&targets) {
            let rng = rng.named("flow").numbered(indices.start as u64);
            flow.sample_bridges(history, &targets, dependence, &mut values, &rng)?;
        }
        Ok(values)
    }
}
