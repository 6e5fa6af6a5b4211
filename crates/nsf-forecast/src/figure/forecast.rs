//! Fan charts and sampled paths of the first series of a plan. Two variables are also drawn against each other.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use nalgebra::{Matrix2, Vector2};
use nsf_base::statistics::select_quantile;
use nsf_plot::{Figure, INK, Mark, Panel, colour};

use super::chart::{Chart, FAN_LEGEND, FanPoint, Marks};
use super::cone::{Ellipse, trace_hull};
use super::{FAN_PROBABILITIES, MAX_PANELS};
use crate::predict::plan::SeriesPlan;
use crate::{MarginalForecast, Plan};

/// Paths drawn in a panel.
const MAX_PATHS: usize = 20;
/// A fan has about this many times, where the request has fewer.
const FAN_TIMES: usize = 40;
/// A fan on a regular grid has at most this many times.
const MAX_GRID_FAN_TIMES: usize = 400;
/// A history is on a regular grid if its last rows are, within these numbers of rows.
const MIN_GRID_ROWS: usize = 5;
const MAX_GRID_ROWS: usize = 20;
/// A figure has about this many samples in all, for smooth edges, and at most this many of one time.
const FAN_SAMPLES: usize = 2_000_000;
const MAX_TIME_SAMPLES: usize = 20_000;
/// The history shown is this many times as long as the forecast, within these numbers of rows.
const HISTORY_RATIO: f64 = 3.0;
const MIN_HISTORY_ROWS: usize = 30;
const MAX_HISTORY_ROWS: usize = 3000;
/// Of a history with inner times, the stretch of this many rows that has most of them is shown.
const INNER_ROWS: usize = 120;
const CONES: [Cone; 2] = [Cone { fraction: 0.9, tint: 0.22 }, Cone { fraction: 0.5, tint: 0.4 }];

struct Cone {
    /// Of the samples at each time.
    fraction: f64,
    tint: f64,
}

/// Some rows of a history, and the indices of a plan's times among them or after them.
#[derive(Clone)]
struct Excerpt {
    rows: Range<usize>,
    indices: Range<usize>,
}

/// The part of a series' plan that is shown.
struct View<'a> {
    chart: Chart<'a>,
    /// There is none if no cell is missing.
    plan: Option<SeriesPlan<'a>>,
}

fn select_excerpt(plan: &SeriesPlan) -> Excerpt {
    let times = &plan.history.record.times;
    if plan.inner_count == 0 {
        let start_time = plan.get_origin_time() - HISTORY_RATIO * (plan.get_end_time() - plan.get_origin_time());
        let row_count = times.len() - times.partition_point(|&time| time < start_time);
        let first = times.len().saturating_sub(row_count.clamp(MIN_HISTORY_ROWS, MAX_HISTORY_ROWS));
        return Excerpt { rows: first..times.len(), indices: 0..plan.future.len() };
    }
    let create_excerpt = |first: usize| {
        let rows = first..times.len().min(first + INNER_ROWS);
        let start = if first == 0 { 0 } else { plan.future.times.partition_point(|&time| time < times[first]) };
        let end = plan.future.times.partition_point(|&time| rows.end == times.len() || time <= times[rows.end - 1]);
        Excerpt { rows, indices: start..end }
    };
    let excerpts: Vec<_> = (0..=times.len().saturating_sub(INNER_ROWS)).map(create_excerpt).collect();
    let max_count = excerpts.iter().map(|excerpt| excerpt.indices.len()).max().unwrap_or(0);
    // Of a run of equally good excerpts, the middle one has the times at its centre.
    let best = excerpts.split(|excerpt| excerpt.indices.len() < max_count).find(|run| !run.is_empty());
    best.map(|run| run[run.len() / 2].clone()).expect("some excerpt has the most times")
}

/// The times of a fan after a history with these `times`, as offsets up to `span`. A regular history keeps its grid,
/// because its rows do not determine a season between them.
fn list_fan_offsets(times: &[f64], span: f64) -> Vec<f64> {
    let gaps =
        times[times.len().saturating_sub(MAX_GRID_ROWS)..].array_windows().map(|[earlier, later]| later - earlier);
    let min_gap = gaps.clone().fold(f64::INFINITY, f64::min);
    // Months differ in length by up to a ninth, and weekends or missing rows leave multiples of the step.
    let count_steps = |gap: f64| (gap / min_gap).round();
    let is_regular =
        times.len() >= MIN_GRID_ROWS && gaps.clone().all(|gap| (gap / min_gap - count_steps(gap)).abs() < 0.12);
    let grid_step = gaps.clone().sum::<f64>() / gaps.map(count_steps).sum::<f64>();
    let step_count = (span / grid_step).round() as usize;
    let step_count = if is_regular && step_count > 0 { step_count } else { FAN_TIMES };
    let stride = step_count.div_ceil(MAX_GRID_FAN_TIMES);
    let steps = (0..step_count.div_ceil(stride)).rev().map(|index| step_count - index * stride);
    steps.map(|step| span * step as f64 / step_count as f64).collect()
}

impl View<'_> {
    fn draw_fans(&self, variable: usize, forecasts: &[MarginalForecast]) -> Marks {
        let observations = self.chart.list_observations(variable);
        let locate = |time: f64| observations.partition_point(|&(other, _)| other < time);
        let is_unobserved = |time: f64| observations.get(locate(time)).is_none_or(|&(other, _)| other != time);
        let cells = forecasts.iter().filter(|cell| cell.variable == variable && is_unobserved(cell.time));
        let points: Vec<FanPoint> = cells
            .map(|cell| FanPoint { time: cell.time, quantiles: std::array::from_fn(|k| cell.quantiles[k]) })
            .collect();
        let mut marks = Vec::new();
        let mut gaps = Vec::new();
        for run in points.chunk_by(|a, b| locate(a.time) == locate(b.time)) {
            let next = locate(run[0].time);
            marks.extend(self.chart.draw_fan(run, [observations[..next].last(), observations.get(next)]));
            gaps.push(next);
        }
        [marks, self.chart.draw_observations(&observations, &gaps)].concat()
    }

    /// `paths` is `[paths, times, variables]`.
    fn draw_paths(&self, variable: usize, paths: &[f64], width: usize) -> Marks {
        let observations = self.chart.list_observations(variable);
        let times = self.plan.as_ref().map_or(&[][..], |plan| &plan.future.times);
        let mut gaps: Vec<usize> = times.iter().map(|&time| observations.partition_point(|one| one.0 < time)).collect();
        gaps.dedup();
        let draw_path = |values: &[f64]| {
            let passed = gaps[0].saturating_sub(1)..observations.len().min(gaps[gaps.len() - 1] + 1);
            let sampled = times.iter().copied().zip(values[variable..].iter().step_by(width).copied());
            let mut points: Vec<_> = sampled.chain(observations[passed].iter().copied()).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            (colour(0), Mark::Thread(self.chart.convert_points(&points)))
        };
        let threads = paths.chunks((times.len() * width).max(1)).take(MAX_PATHS).map(draw_path);
        threads.chain(self.chart.draw_observations(&observations, &gaps)).collect()
    }

    /// The rows that have both of two variables.
    fn list_track(&self) -> Vec<(f64, f64)> {
        let record = self.chart.record;
        let points = self.chart.rows.clone().map(|row| (record.value(row, 0), record.value(row, 1)));
        points.filter(|(x, y)| !(x + y).is_nan()).collect()
    }

    /// The cones and the median track of `paths`, `[paths, times, 2]`.
    fn draw_cones(&self, paths: &[f64], time_count: usize) -> Marks {
        let list_samples = |index: usize| -> Vec<Vector2<f64>> {
            paths.as_chunks::<2>().0[index..].iter().step_by(time_count).map(|&point| point.into()).collect()
        };
        let last =
            self.list_track().last().map(|&(x, y)| Ellipse { centre: Vector2::new(x, y), shape: Matrix2::zeros() });
        let list_ellipses = |fraction: f64| -> Vec<Ellipse> {
            last.into_iter()
                .chain((0..time_count).map(|index| Ellipse::enclose(&list_samples(index), fraction)))
                .collect()
        };
        let areas = CONES.iter().flat_map(|cone| -> Vec<Mark> {
            list_ellipses(cone.fraction).windows(2).map(|pair| Mark::Area(trace_hull(pair), cone.tint)).collect()
        });
        let find_median = |index: usize| -> (f64, f64) {
            [0, 1].map(|k| select_quantile(list_samples(index).iter().map(|point| point[k]).collect(), 0.5)).into()
        };
        let track = Mark::Line(self.list_track().pop().into_iter().chain((0..time_count).map(find_median)).collect());
        areas.chain([track]).map(|mark| (colour(0), mark)).collect()
    }

    fn create_plane_panel(&self, mut marks: Marks) -> Panel {
        let track = self.list_track();
        let last = Mark::Dots(track.last().copied().into_iter().collect());
        marks.extend([Mark::Line(track), last].map(|mark| (INK, mark)));
        Panel { title: self.chart.get_title(), axes: [0, 1].map(|index| self.chart.create_value_axis(index)), marks }
    }
}

impl Plan<'_> {
    /// Whether each series gets a panel of one variable against the other.
    fn has_planes(&self) -> bool {
        self.count_variables() == 2 && !self.is_imputation && self.series.iter().all(|plan| plan.inner_count == 0)
    }

    fn count_series_panels(&self) -> usize {
        self.count_variables().min(MAX_PANELS) + usize::from(self.has_planes())
    }

    fn list_views(&self) -> Vec<View<'_>> {
        let columns = &self.history.columns;
        let count = MAX_PANELS / self.count_series_panels();
        if self.series.is_empty() {
            let records = self.history.records.iter().take(count);
            let charts = records.map(|record| {
                Chart::new(
                    columns,
                    &self.clock,
                    record,
                    record.len().saturating_sub(INNER_ROWS)..record.len(),
                    f64::MIN,
                )
            });
            return charts.map(|chart| View { chart, plan: None }).collect();
        }
        let views = self.series.iter().take(count).map(|plan| {
            let Excerpt { rows, indices } = select_excerpt(plan);
            let plan = plan.select_times(indices);
            View {
                chart: Chart::new(columns, &self.clock, plan.history.record, rows, plan.get_end_time()),
                plan: Some(plan),
            }
        });
        views.collect()
    }

    fn create_figure(&self, title: &str, legend: &str, panels: Vec<Panel>) -> Figure {
        let panel_count = self.count_series_panels();
        let omitted = [
            (panels.len() / panel_count, self.series.len(), "series"),
            (MAX_PANELS, self.count_variables(), "variables"),
        ];
        let omitted = omitted.into_iter().filter(|(shown, total, _)| shown < total);
        Figure {
            title: omitted
                .fold(title.into(), |title, (shown, total, noun)| format!("{title}, {shown} of {total} {noun}")),
            columns: panels.len().min(if panel_count == 2 || panels.len() == 4 {
                2
            } else if panel_count == 4 {
                4
            } else {
                3
            }),
            panels,
            legend: vec![(INK, "Observed".into()), (colour(0), legend.into())],
        }
    }

    /// A fan needs many times. With controls that change, only the given ones can be forecast.
    fn add_fan_times(&self, plan: &mut SeriesPlan) {
        let span = plan.get_end_time() - plan.get_origin_time();
        let is_free = self.history.columns.count_dynamic_controls() == 0 && plan.inner_count == 0;
        if is_free && plan.future.len() < FAN_TIMES && span > 0.0 {
            let offsets = list_fan_offsets(&plan.history.record.times, span);
            if offsets.len() > plan.future.len() {
                let times = offsets.iter().map(|offset| plan.get_origin_time() + offset);
                *plan = SeriesPlan::new(plan.history, times.collect());
            }
        }
    }

    /// The median and the central 50% and 90% of the first series. Two variables also get a track with its cones.
    pub fn draw_forecasts(&self) -> Result<Figure> {
        let width = self.count_variables();
        let mut views = self.list_views();
        views.iter_mut().flat_map(|view| &mut view.plan).for_each(|plan| self.add_fan_times(plan));
        let time_count: usize = views.iter().flat_map(|view| &view.plan).map(|plan| plan.future.len()).sum();
        let sample_count = (FAN_SAMPLES / (time_count * width).max(1)).min(MAX_TIME_SAMPLES);
        let mut panels = Vec::new();
        for view in &views {
            // A bridge's cost grows with the rows around its times too.
            let is_inner = view.plan.as_ref().is_some_and(|plan| plan.inner_count > 0);
            let sample_count = self.request.samples.max(if is_inner { 2 } else { sample_count.max(2) });
            let batches = self.forecast_series(view.plan.as_slice(), sample_count, &FAN_PROBABILITIES);
            let forecast = batches.collect::<Result<Vec<_>>>()?.concat().pop();
            let outlooks = forecast.map_or(Vec::new(), |forecast| forecast.outlooks);
            for variable in 0..width.min(MAX_PANELS) {
                panels.push(view.chart.create_panel(variable, view.draw_fans(variable, &outlooks)));
            }
            if let Some(plan) = view.plan.as_ref().filter(|_| self.has_planes()) {
                let paths = self.with_sampler(plan, |sampler| sampler.sample_paths(0..sample_count))?;
                panels.push(view.create_plane_panel(view.draw_cones(&paths, plan.future.len())));
            }
        }
        Ok(self.create_figure(if self.is_imputation { "Imputation" } else { "Forecast" }, FAN_LEGEND, panels))
    }

    /// Writes [`Self::draw_forecasts`] as PNG or SVG.
    pub fn plot_forecasts(&self, path: &Path) -> Result<()> {
        self.draw_forecasts()?.save(path)
    }

    /// The first paths of the first series.
    pub fn draw_paths(&self) -> Result<Figure> {
        let width = self.count_variables();
        let mut panels = Vec::new();
        for view in self.list_views() {
            let batch = self.sample_paths(view.plan.as_slice()).next().transpose()?;
            let paths = batch.into_iter().flatten().next().map_or(Vec::new(), |paths| paths.values);
            for variable in 0..width.min(MAX_PANELS) {
                panels.push(view.chart.create_panel(variable, view.draw_paths(variable, &paths, width)));
            }
            if let Some(plan) = view.plan.as_ref().filter(|_| self.has_planes()) {
                let last = view.list_track().pop();
                let draw_track = |path: &[[f64; 2]]| {
                    (colour(0), Mark::Thread(last.into_iter().chain(path.iter().map(|&point| point.into())).collect()))
                };
                let tracks = paths.as_chunks().0.chunks(plan.future.len()).take(MAX_PATHS).map(draw_track);
                panels.push(view.create_plane_panel(tracks.collect()));
            }
        }
        Ok(self.create_figure("Sampled paths", "Paths", panels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fan_keeps_the_grid_of_a_regular_history() {
        let weekdays = [0.0, 1.0, 2.0, 3.0, 4.0, 7.0, 8.0];
        assert_eq!(list_fan_offsets(&weekdays, 4.0), [1.0, 2.0, 3.0, 4.0]);
        assert_eq!(list_fan_offsets(&[0.0, 31.0, 59.0, 90.0, 120.0], 730.0).len(), 24);
        let long = list_fan_offsets(&weekdays, 1000.0);
        assert!(long.len() <= MAX_GRID_FAN_TIMES && long.ends_with(&[997.0, 1000.0]), "{long:?}");
        for (times, span) in
            [(&[0.0, 1.0, 2.5, 3.5, 4.5][..], 4.0), (&[0.0, 2.0], 4.0), (&[0.0], 4.0), (&weekdays, 0.25)]
        {
            assert_eq!(list_fan_offsets(times, span).len(), FAN_TIMES);
        }
    }
}
