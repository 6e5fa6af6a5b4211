//! Paths of a direct or latent flow: one transition from each time to the next.
//!
//! The data says nothing of what happens within its shortest time step s, and chaining fractions of one transition
//! would damp an oscillation. So the flow never takes a shorter step, and Brownian bridges fill in the times between.
//!
//! ```text
//! x(t) = x(a) + r·(x(b) − x(a)) + √(v·(t − a)·(1 − r))·n,      r = (t − a)/(b − a),      v = Var[x(s) − x(0)]/s
//! ```

use anyhow::Result;
use nsf_base::statistics::variance;
use nsf_core::parts::to_vec;
use nsf_core::{Query, SamplingMode, Stream, Tensor, TimePoint};

use super::MarkovFlow;
use super::frame::MarkovSeries;
use super::start::{Origin, Start};
use crate::preprocess::Point;

/// The samples behind v.
const VARIANCE_SAMPLES: usize = 256;
/// A time step within this fraction of s is s.
pub(super) const STEP_TOLERANCE: f64 = 1e-3;

/// The points that the flow steps to: the origin, then each target or, if that is too near, the time s later.
fn build_grid<'a>(origin: Point<'a>, targets: &[Point<'a>], min_step: f64) -> Vec<Point<'a>> {
    let mut grid = vec![origin];
    for &target in targets {
        let last = grid[grid.len() - 1].time;
        if target.time > last {
            let is_too_near = target.time - last < min_step * (1.0 - STEP_TOLERANCE);
            grid.push(if is_too_near { Point { time: last + min_step, ..target } } else { target });
        }
    }
    grid
}

/// Paths at the `targets` from those on the `grid`, both `[paths, times, variables]`. `rates` has each variable's v.
pub(super) fn interpolate_paths(
    coarse: &[f32],
    grid: &[Point],
    targets: &[Point],
    rates: &[f64],
    rng: &mut Stream,
) -> Vec<f32> {
    let width = rates.len();
    let mut fine = Vec::with_capacity(coarse.len() / grid.len() * targets.len());
    for path in coarse.chunks(grid.len() * width) {
        let mut state = path[..width].to_vec();
        let mut time = grid[0].time;
        let mut next = 0;
        for target in targets {
            while grid[next].time < target.time {
                state.copy_from_slice(&path[next * width..][..width]);
                time = grid[next].time;
                next += 1;
            }
            let fraction =
                if grid[next].time > target.time { (target.time - time) / (grid[next].time - time) } else { 1.0 };
            for ((x, &end), rate) in state.iter_mut().zip(&path[next * width..]).zip(rates) {
                let sd = (rate * (target.time - time) * (1.0 - fraction)).sqrt();
                *x += (fraction * f64::from(end - *x) + sd * rng.normal()) as f32;
            }
            time = target.time;
            fine.extend(&state);
        }
    }
    fine
}

/// Samples of the state at one point.
struct Ensemble<'a> {
    states: Tensor,
    point: Point<'a>,
}

impl MarkovFlow {
    /// `[samples, dim]`
    pub(super) fn sample_start(&self, start: &Start, sample_count: usize, rng: &mut Stream) -> Result<Tensor> {
        let states = self.sample_states(&[start], sample_count, rng)?.squeeze(0)?;
        Ok(states.broadcast_as((sample_count, self.get_flow().dim()))?)
    }

    /// x less the start's offsets, `[samples, points, variables]`.
    fn propagate(
        &self,
        Ensemble { states, point }: Ensemble,
        points: &[Point],
        mode: SamplingMode,
        with_noise: bool,
        rng: &mut Stream,
    ) -> Result<Vec<f32>> {
        let frame = &self.frame;
        let from = TimePoint { time: frame.convert_time(point.time), controls: &frame.list_controls(point) };
        let times: Vec<f64> = points.iter().map(|point| frame.convert_time(point.time)).collect();
        let controls: Vec<f32> = points.iter().flat_map(|&point| frame.list_controls(point)).collect();
        let query = Query { controls: &controls, reach: mode, ..Query::new(&times, states.dim(0)?) };
        let emit = |x| self.get_filter().emit(x, with_noise);
        Ok(to_vec(&self.get_flow().propagate(&self.get_weights(), &states, from, &query, rng, emit)?)?)
    }

    /// Each variable's v at `point`, with or without the observation noise.
    pub(super) fn estimate_diffusion(
        &self,
        start: &Start,
        point: Point,
        with_noise: bool,
        rng: &mut Stream,
    ) -> Result<Vec<f64>> {
        let width = self.frame.variables.len();
        let step = self.frame.short_step;
        let ends = [point, Point { time: point.time + step, ..point }];
        let ensemble = Ensemble { states: self.sample_start(start, VARIANCE_SAMPLES, rng)?, point };
        let pairs = self.propagate(ensemble, &ends, SamplingMode::Recursive, with_noise, rng)?;
        let get_rate = |index: usize| {
            variance(pairs.chunks(2 * width).map(|pair| f64::from(pair[width + index] - pair[index]))) / step
        };
        Ok((0..width).map(get_rate).collect())
    }

    /// Overwrites its variables in `values`, `[samples, targets, columns]`, which hold the last values. NaN stays.
    pub fn sample(
        &self,
        series: &MarkovSeries,
        origin: usize,
        targets: &[Point],
        mode: SamplingMode,
        values: &mut [f64],
        rng: &mut Stream,
    ) -> Result<()> {
        let frame = &self.frame;
        let record = series.series.record;
        let column_count = record.values.len() / record.len();
        let sample_count = values.len() / (targets.len() * column_count);
        let start = self.infer_starts(&[Origin { series, row: origin }])?.swap_remove(0);
        let now = series.series.timeline.get(origin);
        let grid = build_grid(now, targets, frame.short_step);
        let is_on_grid = grid[1..].iter().map(|point| point.time).eq(targets.iter().map(|point| point.time));
        let needs_bridges = mode == SamplingMode::Recursive && !is_on_grid;
        let rates = needs_bridges.then(|| self.estimate_diffusion(&start, now, true, rng)).transpose()?;
        let ensemble = Ensemble { states: self.sample_start(&start, sample_count, rng)?, point: now };
        let mut samples = self.propagate(ensemble, if needs_bridges { &grid } else { targets }, mode, true, rng)?;
        if let Some(rates) = rates {
            samples = interpolate_paths(&samples, &grid, targets, &rates, rng);
        }

        for (index, variable) in frame.variables.iter().enumerate() {
            let last_value = values[variable.column];
            if last_value.is_nan() {
                continue;
            }
            let baselines: Vec<f64> = targets.iter().map(|point| variable.compute_baseline(point.phase)).collect();
            let paths = values
                .chunks_mut(targets.len() * column_count)
                .zip(samples.chunks(targets.len() * frame.variables.len()));
            for (path, states) in paths {
                let mut floor = if variable.is_cumulative { last_value } else { f64::MIN };
                let cells = path[variable.column..].iter_mut().step_by(column_count);
                for ((cell, &x), &baseline) in
                    cells.zip(states[index..].iter().step_by(frame.variables.len())).zip(&baselines)
                {
                    *cell = variable.decode(f64::from(x) + start.offsets[index], baseline).max(floor);
                    floor = if variable.is_cumulative { *cell } else { floor };
                }
            }
        }
        Ok(())
    }
}
