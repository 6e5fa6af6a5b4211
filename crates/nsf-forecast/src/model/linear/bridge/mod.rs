//! Paths of the linear base inside a series, given its values before and after, and those of the other variables.
//!
//! ```text
//! e = √V·Q(n) as in a forecast,      e conditioned on the observations,      z = filtered mean + v(e)
//! ```
//!
//! The rows before the first target are only filtered. The paths run from there to some rows after the last target.

mod operator;
mod solver;
mod variable;

use std::ops::Range;

use nsf_base::Stream;
use nsf_core::parts::GaussianCopula;
use rayon::prelude::*;

use self::operator::LANE_COUNT;
use self::solver::Solver;
use self::variable::BridgeVariable;
use super::dynamics::CORE_SIZE;
use super::tracker::SeriesTracker;
use crate::preprocess::PreparedSeries;

/// The paths are conditioned on this many rows after the last target for each state of the largest filter.
const LOOKAHEAD_ROWS_PER_STATE: usize = 50;
/// Each block of paths has its own sample of the hyperparameters and of the rounded values.
const MAX_BLOCK_COUNT: usize = 16;
/// The blocks of a window with more cells run one at a time, which bounds the memory.
const MAX_PARALLEL_CELLS: usize = 200_000;

pub(crate) struct BridgeSampler<'a> {
    tracker: &'a SeriesTracker<'a>,
    /// Those that change, and the copula of them.
    variables: Vec<BridgeVariable<'a>>,
    copula: GaussianCopula,
    row_count: usize,
    /// The variables have read the rows before this one.
    next_row: usize,
}

impl<'a> BridgeSampler<'a> {
    /// `tracker` has read a whole history. `series` is that history with a row for every time that will be sampled.
    pub fn new(tracker: &'a SeriesTracker<'a>, series: &'a PreparedSeries<'a>) -> Self {
        let states = tracker.variables.iter().map(|variable| variable.get_forecast_state()).enumerate();
        let variables: Vec<_> =
            states.filter_map(|(column, state)| Some(BridgeVariable::new(state?, series, column))).collect();
        let copula = GaussianCopula::from_correlations(variables.len(), |i, j| {
            tracker.base.copula.get_correlation(variables[i].column, variables[j].column)
        });
        Self { tracker, variables, copula, row_count: series.len(), next_row: 0 }
    }

    /// The rows from the first of the `targets` to the lookahead's end, and each variable's next value however far it is.
    fn list_window(&self, targets: &[usize]) -> Vec<usize> {
        let last = targets[targets.len() - 1];
        let coefficient_counts = self.variables.iter().map(|one| one.state.members[0].filter.state.coefficients.len());
        let lookahead = LOOKAHEAD_ROWS_PER_STATE * (CORE_SIZE + coefficient_counts.max().unwrap_or(0));
        let next_rows =
            self.variables.iter().filter_map(|one| (last..self.row_count).find(|&row| !one.values[row].is_nan()));
        let mut window: Vec<usize> = (targets[0]..self.row_count.min(last + lookahead)).chain(next_rows).collect();
        window.sort_unstable();
        window.dedup();
        window
    }

    /// The paths with these indices at the increasing rows `targets`, `[paths, targets, variables]`. The first target
    /// must not decrease from call to call. An observed cell has its value, and a variable without a model is NaN.
    pub fn sample(&mut self, targets: &[usize], indices: Range<usize>, rng: &Stream) -> Vec<f64> {
        let earlier_rows = std::mem::replace(&mut self.next_row, targets[0])..targets[0];
        self.variables.par_iter_mut().for_each(|one| earlier_rows.clone().for_each(|row| one.read_row(row)));
        let path_size = targets.len() * self.tracker.variables.len();
        let mut paths = self.tracker.list_last_values().repeat(indices.len() * targets.len());
        let rng = rng.numbered(indices.start as u64);
        self.tracker.fill_static_values(&mut paths, path_size, &mut rng.named("static"));
        if self.variables.is_empty() {
            return paths;
        }
        let window = self.list_window(targets);
        let positions: Vec<usize> = targets.iter().map(|row| row - targets[0]).collect();
        let block_size = indices.len().div_ceil(MAX_BLOCK_COUNT).next_multiple_of(LANE_COUNT);
        let block_count = indices.len().div_ceil(block_size);
        let is_parallel = window.len() * self.variables.len() <= MAX_PARALLEL_CELLS;
        let blocks = paths.par_chunks_mut(block_size * path_size).enumerate();
        blocks.with_min_len(if is_parallel { 1 } else { block_count }).for_each(|(block, paths)| {
            let stratum = block as f64 / block_count as f64;
            self.sample_block(&window, &positions, block, stratum, paths, &rng);
        });
        paths
    }

    fn sample_block(
        &self,
        window: &[usize],
        positions: &[usize],
        block: usize,
        stratum: f64,
        paths: &mut [f64],
        rng: &Stream,
    ) {
        let interval_rng = &mut rng.named("intervals");
        let filtered: Vec<_> =
            self.variables.iter().map(|one| one.filter_window(window, block, stratum, interval_rng)).collect();
        let solver = Solver { maps: filtered.iter().map(|one| &one.map).collect(), copula: &self.copula };
        let rows = filtered.iter().flat_map(|one| &one.rows);
        let observed: Vec<f64> = rows.flat_map(|row| [row.innovation.unwrap_or(0.0); LANE_COUNT]).collect();
        let mut innovations = vec![0.0; observed.len()];
        let variable_size = window.len() * LANE_COUNT;
        let width = self.tracker.variables.len();
        let path_size = positions.len() * width;
        let rng = &mut rng.numbered(block as u64);
        for paths in paths.chunks_mut(LANE_COUNT * path_size) {
            innovations.fill_with(|| rng.normal());
            self.copula.correlate(&mut innovations);
            let variables = self.variables.iter().zip(&filtered);
            for ((variable, filtered), scores) in variables.clone().zip(innovations.chunks_mut(variable_size)) {
                for (lanes, volatility) in scores.chunks_mut(LANE_COUNT).zip(&filtered.volatilities) {
                    lanes.iter_mut().for_each(|e| *e = volatility * variable.state.fit.shape.transform(*e));
                }
            }
            solver.condition(&mut innovations, &observed);
            for ((variable, filtered), deviations) in variables.zip(innovations.chunks_mut(variable_size)) {
                filtered.map.convert_to_deviations(deviations);
                for (lane, path) in paths.chunks_mut(path_size).enumerate() {
                    let get_deviation = |position: usize| deviations[position * LANE_COUNT + lane];
                    let values = variable.decode_path(window, filtered, positions, get_deviation);
                    path[variable.column..]
                        .iter_mut()
                        .step_by(width)
                        .zip(values)
                        .for_each(|(cell, value)| *cell = value);
                }
            }
        }
    }
}
