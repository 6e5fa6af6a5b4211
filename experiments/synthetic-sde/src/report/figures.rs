//! Samples and trajectories under each method, KL against cost and against training, and time against the time step.

use std::path::Path;

use anyhow::Result;
use nsf_base::statistics::mean;
use nsf_data::Array;
use nsf_datasets::ArrayFile;
use nsf_lab::{Job, Results};
use nsf_plot::{Axis, Figure, Mark, Panel, Trace, colour};

use super::rows::{Row, get_colour, list_main_rows, list_methods};
use super::tables::time_metric;
use crate::lorenz::{TIMES, attractor};
use crate::settings::{FLOOR, LORENZ, Settings};

/// The rows of the published flow's long run start with this, and end in a step.
const SNAPSHOT_PREFIX: &str = "nsf-paper+long/step=";

pub fn draw(results: &Results, jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
    let rows = list_main_rows(results);
    draw_samples(&rows, jobs, out)?;
    build_cost(results, &rows).save_or_keep(&out.join("kl-against-cost.png"), true)?;
    build_timing(results, &rows).save_or_keep(&out.join("time-against-gap.png"), true)?;
    build_training(results).save_or_keep(&out.join("kl-against-steps.png"), true)
}

/// Plots the first seed of each method in its own way of sampling.
fn draw_samples(rows: &[Row], jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
    let find_job = |row: &Row| jobs.iter().find(|job| job.task == LORENZ && job.method == row.method);
    let shown: Vec<_> = rows.iter().filter_map(|row| Some((row, find_job(row)?))).collect();
    let mut clouds = Vec::new();
    let mut panels = Vec::new();
    for (row, path) in shown.iter().filter_map(|(row, job)| Some((row, job.samples(out)?))) {
        let file = ArrayFile::open(&path)?;
        let title = if row.method == FLOOR { "Truth" } else { row.label.trim_end_matches(", H = 1") };
        let Array { shape, values } = file.read("samples")?;
        clouds.push((title.into(), Array { shape, values: values.into_iter().map(|value| value as f32).collect() }));

        let paths = file.read("trajectories")?;
        let project_path = |index| paths.part(index).chunks(3).map(|point| (point[0], point[2])).collect();
        let marks = (0..paths.shape[0]).map(|index| (get_colour(&row.method), Mark::Thread(project_path(index))));
        let build_axis = |label: &str, range| Axis { range: Some(range), ..Axis::new(label) };
        let axes = [build_axis("x", -25.0..25.0), build_axis("z", -5.0..55.0)];
        panels.push(Panel { title: title.into(), axes, marks: marks.collect() });
    }
    let is_complete = clouds.len() == shown.len();
    let samples = attractor(&clouds);
    samples.save_or_keep(&out.join("attractor.png"), is_complete)?;
    let title = "Stochastic Lorenz: trajectories on [0, 1], frame by frame".into();
    Figure { title, columns: samples.columns, panels, legend: Vec::new() }
        .save_or_keep(&out.join("trajectories.png"), is_complete)
}

fn build_cost(results: &Results, rows: &[Row]) -> Figure {
    let build_trace = |row: &Row| {
        let kflops = results.summary(LORENZ, &row.method, "kflops@1.0")?.mean;
        let by_time = TIMES.map(|time| results.get_values(LORENZ, &row.method, &format!("kl@{time:?}")));
        let average_times = |seed| mean(by_time.iter().filter_map(|values| values.get(seed).copied()));
        let seeds: Vec<_> = by_time[0].keys().map(|seed| (kflops, average_times(seed))).collect();
        let point = Mark::Named((kflops, mean(seeds.iter().map(|point| point.1))), row.label.clone());
        Some(Trace { colour: get_colour(&row.method), label: String::new(), marks: vec![Mark::Thread(seeds), point] })
    };
    // An estimate of a small KL can be below zero, so its axis is linear.
    let axes = [Axis::log("kFLOPs for one sample at t = 1"), Axis::new("KL by neighbours, mean over the four times")];
    let traces = rows.iter().filter(|row| !row.method.ends_with("h=0.5")).filter_map(build_trace);
    Figure::from_traces("Stochastic Lorenz: error against cost, mean and range over seeds", axes, traces)
}

/// Each method in its own way of sampling.
fn build_timing(results: &Results, rows: &[Row]) -> Figure {
    let build_trace = |row: &Row| {
        let get_point = |&time: &f64| Some((time, results.summary(LORENZ, &row.method, &time_metric(time))?.mean));
        let points = TIMES.iter().map(get_point).collect::<Option<Vec<_>>>()?;
        let marks = vec![Mark::Line(points.clone()), Mark::Dots(points)];
        Some(Trace { colour: get_colour(&row.method), label: row.label.clone(), marks })
    };
    let axes = [Axis::new("time step"), Axis::log("ms for 100 samples")];
    let traces = rows.iter().filter(|row| !row.method.contains('/')).filter_map(build_trace);
    Figure::from_traces("Stochastic Lorenz: sampling time against the time step", axes, traces)
}

fn build_training(results: &Results) -> Figure {
    let parse_step = |method| Some((str::strip_prefix(method, SNAPSHOT_PREFIX)?.parse().ok()?, method));
    let mut snapshots: Vec<(u64, &str)> =
        list_methods(results, LORENZ, "kl@1.0").into_iter().filter_map(parse_step).collect();
    snapshots.sort_unstable();
    let build_panel = |(title, metric): (&str, &str)| {
        let build_marks = |(index, time): (usize, f64)| {
            let get_point = |&(step, method): &(u64, &str)| {
                Some((step as f64, results.summary(LORENZ, method, &format!("{metric}@{time:?}"))?.mean))
            };
            let points: Vec<_> = snapshots.iter().filter_map(get_point).collect();
            [Mark::Line(points.clone()), Mark::Dots(points)].map(|mark| (colour(index), mark))
        };
        let marks = TIMES.into_iter().enumerate().flat_map(build_marks).collect();
        Panel { title: title.into(), axes: [Axis::log("training steps"), Axis::new("KL")], marks }
    };
    let estimators = [("The paper's estimator", "kl_paper"), ("Nearest neighbours", "kl")];
    Figure {
        title: "Stochastic Lorenz: the published flow in one step, during one long run".into(),
        columns: estimators.len(),
        panels: estimators.into_iter().filter(|_| !snapshots.is_empty()).map(build_panel).collect(),
        legend: TIMES.iter().enumerate().map(|(index, time)| (colour(index), format!("t = {time}"))).collect(),
    }
}
