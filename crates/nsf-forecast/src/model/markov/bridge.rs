//! Paths of a direct or latent flow inside a series, given its rows before and after.
//!
//! Complete rows cut the series into segments, each of which has its own particle smoother. As in a forecast, the flow
//! takes no step below the data's short one, and Brownian bridges fill in the times between.

use std::ops::Range;

use anyhow::Result;
use nsf_core::Stream;
use rayon::prelude::*;

use super::MarkovFlow;
use super::frame::MarkovSeries;
use super::particles::Node;
use super::paths::{STEP_TOLERANCE, interpolate_paths};
use super::start::{Origin, Start};
use crate::model::bridge::Dependence;
use crate::preprocess::Point;

/// Particles cannot meet an observation of more variables.
const MAX_VARIABLES: usize = 12;
const MIN_PARTICLES: usize = 2048;
/// Each path is chosen from this many particles, within a limit on all of them, so that few paths share a part.
const PARTICLES_PER_PATH: usize = 16;
const MAX_EXTRA_PARTICLES: usize = 1 << 15;
/// The most numbers in the particles at all nodes of a segment.
const MAX_STORED_NUMBERS: usize = 1 << 26;
/// A segment reads at most this many observed rows after its last target. For marginals it has as many among them.
const LOOKAHEAD_ROWS: usize = 6;
/// A step toward a target covers at most this fraction of the time to the next observation.
const MAX_STEP_FRACTION: f64 = 0.7;

/// Some targets, with the last observed row before them and the last row that they are conditioned on.
struct Segment {
    origin: usize,
    end: usize,
    targets: Range<usize>,
}

impl MarkovSeries<'_> {
    fn is_observed(&self, row: usize) -> bool {
        self.get_row(row).iter().any(|x| !x.is_nan())
    }

    /// The first row that is not before `point`. No target is after the last row.
    fn locate(&self, point: Point) -> usize {
        self.series.timeline.times.partition_point(|&time| time < point.time)
    }

    /// The row at the time of `point`, if there is one.
    fn find_row(&self, point: Point) -> Option<usize> {
        Some(self.locate(point)).filter(|&row| self.series.timeline.times[row] == point.time)
    }
}

impl MarkovFlow {
    /// A target at a complete row, or before the first observation, is in no segment.
    fn list_segments(&self, series: &MarkovSeries, targets: &[Point], dependence: Dependence) -> Vec<Segment> {
        let mut segments: Vec<Segment> = Vec::new();
        let mut origin = None;
        let mut next_row = 0;
        let mut is_open = false;
        let mut observed_count = 0;
        for (index, &target) in targets.iter().enumerate() {
            let row = series.locate(target);
            for passed in (std::mem::replace(&mut next_row, row)..row).filter(|&row| series.is_observed(row)) {
                origin = Some(passed);
                observed_count += 1;
                is_open &= !series.is_complete(passed)
                    && (dependence == Dependence::Paths || observed_count <= LOOKAHEAD_ROWS);
            }
            if series.find_row(target).is_some_and(|row| series.is_complete(row)) {
                continue;
            }
            match (segments.last_mut(), origin) {
                (Some(segment), _) if is_open => segment.targets.end = index + 1,
                (_, Some(origin)) => {
                    segments.push(Segment { origin, end: row, targets: index..index + 1 });
                    is_open = true;
                    observed_count = 0;
                }
                _ => {}
            }
        }
        for segment in &mut segments {
            segment.end = series.locate(targets[segment.targets.end - 1]);
            for row in (segment.end..series.series.len()).filter(|&row| series.is_observed(row)).take(LOOKAHEAD_ROWS) {
                segment.end = row;
                if self.get_filter().is_exact() && series.is_complete(row) {
                    break;
                }
            }
        }
        segments.retain(|segment| self.covers(series, segment.origin) && self.covers(series, segment.end));
        segments
    }

    /// The grid of a segment: its rows that have an observation or change a control, and steps to its `targets`.
    fn build_nodes<'a>(
        &self,
        series: &'a MarkovSeries,
        segment: &Segment,
        targets: &[Point],
        start: &Start,
    ) -> Vec<Node<'a>> {
        let record = series.series.record;
        let timeline = &series.series.timeline;
        let min_step = self.frame.short_step;
        let mut nodes = vec![Node { point: timeline.get(segment.origin), observation: None }];
        let mut targets = targets.iter().map(|target| target.time).peekable();
        let is_node = |&row: &usize| {
            row == segment.end || series.is_observed(row) || record.controls_at(row) != record.controls_at(row - 1)
        };
        for row in (segment.origin + 1..=segment.end).filter(is_node) {
            let end = timeline.times[row];
            let mut last = nodes[nodes.len() - 1].point;
            loop {
                while targets.next_if(|&time| time <= last.time).is_some() {}
                let remaining = end - last.time;
                let mut step = match targets.peek().filter(|&&time| time < end) {
                    Some(time) => (time - last.time).min(MAX_STEP_FRACTION * remaining).min(remaining - min_step),
                    None => remaining,
                };
                step = step.min(self.get_max_step());
                if step < min_step * (1.0 - STEP_TOLERANCE) {
                    step = min_step;
                }
                if remaining - step < min_step * (1.0 - STEP_TOLERANCE) {
                    break;
                }
                let reached =
                    targets.peek().filter(|&&time| (time - last.time - step).abs() < STEP_TOLERANCE * min_step);
                last.time = reached.map_or(last.time + step, |&time| time);
                nodes.push(Node { point: last, observation: None });
            }
            let states = series.get_row(row).iter().zip(&start.offsets).map(|(x, offset)| (x - offset) as f32);
            nodes.push(Node {
                point: timeline.get(row),
                observation: series.is_observed(row).then(|| states.collect()),
            });
        }
        nodes
    }

    /// Overwrites the missing cells of its variables in `values`, `[samples, targets, columns]`, except for running
    /// totals. It leaves the segments that are outside the flow's box, or that its particles cannot bridge.
    pub fn sample_bridges(
        &self,
        series: &MarkovSeries,
        targets: &[Point],
        dependence: Dependence,
        values: &mut [f64],
        rng: &Stream,
    ) -> Result<()> {
        let variables = &self.frame.variables;
        if variables.len() > MAX_VARIABLES {
            return Ok(());
        }
        let column_count = series.series.record.values.len() / series.series.len();
        let sample_count = values.len() / (targets.len() * column_count);
        let extra_count = if dependence == Dependence::Paths { PARTICLES_PER_PATH * sample_count } else { 0 };
        let min_count = sample_count.max(MIN_PARTICLES);
        let segments = self.list_segments(series, targets, dependence);
        let origins: Vec<Origin> = segments.iter().map(|segment| Origin { series, row: segment.origin }).collect();
        let starts = self.infer_starts(&origins)?;
        let noise_variances = self.estimate_noise_variances()?;

        let sample_segment = |(segment, start): (&Segment, &Start)| -> Result<Option<Vec<f32>>> {
            let rng = &mut rng.numbered(segment.targets.start as u64);
            let targets = &targets[segment.targets.clone()];
            let nodes = self.build_nodes(series, segment, targets, start);
            let max_count = MAX_STORED_NUMBERS / (nodes.len() * self.get_flow().dim());
            if max_count < min_count {
                return Ok(None);
            }
            let particle_count = extra_count.min(MAX_EXTRA_PARTICLES).clamp(min_count, max_count);
            let states = self.sample_start(start, particle_count, rng)?.contiguous()?;
            let Some(coarse) = self.smooth_particles(states, &nodes, &noise_variances, sample_count, rng)? else {
                return Ok(None);
            };
            let grid: Vec<Point> = nodes.iter().map(|node| node.point).collect();
            let rates = self.estimate_diffusion(start, grid[0], false, rng)?;
            let mut paths = interpolate_paths(&coarse, &grid, targets, &rates, rng);
            for (x, variance) in paths.iter_mut().zip(noise_variances.iter().cycle()).filter(|(_, v)| **v > 0.0) {
                *x += (variance.sqrt() * rng.normal()) as f32;
            }
            Ok(Some(paths))
        };
        let results: Vec<_> = segments.par_iter().zip(&starts).map(sample_segment).collect();

        for ((segment, start), paths) in segments.iter().zip(&starts).zip(results) {
            let Some(paths) = paths? else { continue };
            for (position, target) in segment.targets.clone().enumerate() {
                let row = series.find_row(targets[target]);
                for (index, variable) in variables.iter().enumerate() {
                    if variable.is_cumulative || row.is_some_and(|row| !series.get_row(row)[index].is_nan()) {
                        continue;
                    }
                    let baseline = variable.compute_baseline(targets[target].phase);
                    let states = paths[position * variables.len() + index..].iter().step_by(paths.len() / sample_count);
                    let cells = values[target * column_count + variable.column..].iter_mut();
                    for (cell, &x) in cells.step_by(targets.len() * column_count).zip(states) {
                        *cell = variable.decode(f64::from(x) + start.offsets[index], baseline);
                    }
                }
            }
        }
        Ok(())
    }
}
