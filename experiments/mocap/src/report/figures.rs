//! Forecast bands against the truth and error against horizon, from the samples on disk; and error against time.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use nsf_base::statistics::mean;
use nsf_data::Array;
use nsf_datasets::ArrayFile;
use nsf_lab::{Job, Results};
use nsf_plot::{Axis, Figure, INK, Mark, Panel, Trace};

use super::animation;
use super::rows::{ROWS, Row};
use crate::data::{SETUPS, Setup, Source};
use crate::method::Settings;

const WALKS_SHOWN: usize = 4;
const CHANNELS_SHOWN: usize = 3;
/// Errors are averaged over this many frames, as single frames are noisy.
const FRAMES_POOLED: usize = 10;

/// One job's forecasts, each `[walks, frames, channels]`.
struct Forecasts {
    row: Row,
    seed: u64,
    truth: Array<f64>,
    mean: Array<f64>,
    band: Option<[Array<f64>; 2]>,
}

/// Animates the first test walk of Setup 2. The tables do not need the skeleton, so its lack is only a warning.
pub fn animate(source: &Source, jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
    let setup = SETUPS[1];
    let row = Row::find("latent-nsf");
    let Some(samples) =
        jobs.iter().find(|job| job.task == setup.task && job.method == row.method).and_then(|job| job.samples(out))
    else {
        return Ok(());
    };
    let walker = source
        .walker()
        .inspect_err(|error| _ = writeln!(std::io::stderr(), "warning: the animation is left as it is: {error:#}"));
    let Ok(Some((skeleton, trial))) = walker else { return Ok(()) };
    let file = ArrayFile::open(&samples)?;
    let truth = file.read("truth")?;
    let mean = file.read("mean")?;
    let title = format!("{}: mean forecast", row.label);
    animation::save(&skeleton, &trial, setup, [("Truth", truth.part(0)), (&title, mean.part(0))], &out.join("walk.gif"))
}

pub fn draw(results: &Results, jobs: &[&Job<Settings>], channel_names: &[String], out: &Path) -> Result<()> {
    for setup in SETUPS {
        let jobs: Vec<_> = jobs.iter().filter(|job| job.task == setup.task && !job.method.contains('+')).collect();
        let mut all = Vec::new();
        for (job, path) in jobs.iter().filter_map(|job| Some((job, job.samples(out)?))) {
            let file = ArrayFile::open(&path)?;
            let band = file.read("lower").ok().zip(file.read("upper").ok()).map(Into::into);
            let row = Row::find(&job.method);
            all.push(Forecasts { row, seed: job.seed, truth: file.read("truth")?, mean: file.read("mean")?, band });
        }
        let is_flow = |method: &str, seed: u64| seed == 0 && ["latent-nsf", "latent-nsf-paper"].contains(&method);
        let flows: Vec<&Forecasts> = all.iter().filter(|shown| is_flow(&shown.row.method, shown.seed)).collect();
        let has_all_flows = flows.len() == jobs.iter().filter(|job| is_flow(&job.method, job.seed)).count();
        let get_path = |name: &str| out.join(format!("{name}-{}.png", setup.task));
        build_bands(setup, &flows, channel_names)
            .unwrap_or_default()
            .save_or_keep(&get_path("forecasts"), has_all_flows)?;
        build_horizon(setup, &all).save_or_keep(&get_path("horizon"), all.len() == jobs.len())?;
        let methods = jobs.iter().filter(|job| job.seed == 0).map(|job| Row::find(&job.method));
        build_runtime(results, setup, methods).save_or_keep(&get_path("time"), true)?;
    }
    Ok(())
}

fn build_runtime(results: &Results, setup: Setup, methods: impl Iterator<Item = Row>) -> Figure {
    let metric = format!("mse@{}", setup.task);
    let build_trace = |row: &Row, colour| {
        let milliseconds = results.summary(setup.task, &row.method, "ms_per_100_samples")?.mean;
        let errors: Vec<f64> = results.get_values(setup.task, &row.method, &metric).into_values().collect();
        let point = (milliseconds, mean(errors.iter().copied()));
        let seeds = Mark::Thread(errors.iter().map(|&error| (milliseconds, error)).collect());
        Some(Trace { colour, label: String::new(), marks: vec![seeds, Mark::Named(point, row.label.clone())] })
    };
    let solver_colour = Row::find("latent-sde").get_colour();
    // A solver that has diverged would flatten the figure. The table has it.
    let get_error =
        |method: &str| results.summary(setup.task, method, &metric).map_or(f64::INFINITY, |summary| summary.mean);
    let is_stable = |row: &&Row| row.method.contains('/') && get_error(&row.method) < get_error("reference/zero");
    let solvers = ROWS.solvers.iter().filter(is_stable).filter_map(|row| build_trace(row, solver_colour));
    let traces = methods.filter_map(|row| build_trace(&row, row.get_colour())).chain(solvers);
    let title = format!("{}: error against sampling time, mean and range over seeds", setup.title);
    Figure::from_traces(&title, [Axis::log("ms for 100 forecasts of all frames"), Axis::new("test MSE")], traces)
}

/// One channel of one walk, against the frame's number.
fn extract_curve(array: &Array<f64>, setup: Setup, walk: usize, channel: usize) -> Vec<(f64, f64)> {
    (setup.observed..)
        .zip(array.part(walk)[channel..].iter().step_by(array.shape[2]))
        .map(|(frame, &value)| (frame as f64, value))
        .collect()
}

fn build_bands(setup: Setup, methods: &[&Forecasts], channel_names: &[String]) -> Option<Figure> {
    let truth = &methods.first()?.truth;
    let compute_energy =
        |channel: usize| mean(truth.values[channel..].iter().step_by(truth.shape[2]).map(|value| value * value));
    let mut channels: Vec<usize> = (0..truth.shape[2]).collect();
    channels.sort_by(|&a, &b| compute_energy(b).total_cmp(&compute_energy(a)));
    // From the largest down to a middling one, so that the picture does not flatter.
    let channels: Vec<usize> =
        channels.iter().copied().step_by((channels.len() / 8).max(1)).take(CHANNELS_SHOWN).collect();

    let build_panel = |walk: usize, channel: usize| {
        let extract = |array| extract_curve(array, setup, walk, channel);
        let mut marks = Vec::new();
        for Forecasts { row, mean, band, .. } in methods {
            if let Some([lower, upper]) = band {
                let edges = extract(lower).into_iter().zip(extract(upper));
                marks.push((
                    row.get_colour(),
                    Mark::Band(edges.map(|((frame, low), (_, high))| (frame, low, high)).collect()),
                ));
            }
            marks.push((row.get_colour(), Mark::Line(extract(mean))));
        }
        marks.push((INK, Mark::Line(extract(truth))));
        let name = channel_names.get(channel).cloned().unwrap_or_else(|| format!("channel {channel}"));
        Panel {
            title: format!("Walk {walk}, {name}"),
            axes: [Axis::new("frame"), Axis::new("offset from the walk's mean")],
            marks,
        }
    };
    Some(Figure {
        title: format!("{}: mean forecasts and 90% bands on the test walks, first seed", setup.title),
        columns: channels.len(),
        panels: (0..truth.shape[0].min(WALKS_SHOWN))
            .flat_map(|walk| channels.iter().map(move |&channel| build_panel(walk, channel)))
            .collect(),
        legend: [(INK, "Truth".into())]
            .into_iter()
            .chain(methods.iter().map(|shown| (shown.row.get_colour(), shown.row.label.clone())))
            .collect(),
    })
}

/// The MSE of each block of frames, against the block's horizon.
fn compute_errors(Forecasts { truth, mean: forecast, .. }: &Forecasts) -> Vec<(f64, f64)> {
    let [walks, frames, channels] = [0, 1, 2].map(|axis| truth.shape[axis]);
    let pool_frames = |first: usize| {
        let last = frames.min(first + FRAMES_POOLED);
        let cells = (0..walks).flat_map(|walk| (walk * frames + first) * channels..(walk * frames + last) * channels);
        ((first + last + 1) as f64 / 2.0, mean(cells.map(|cell| (forecast.values[cell] - truth.values[cell]).powi(2))))
    };
    (0..frames).step_by(FRAMES_POOLED).map(pool_frames).collect()
}

fn build_horizon(setup: Setup, all: &[Forecasts]) -> Figure {
    let build_trace = |seeds: &[Forecasts]| {
        let curves: Vec<_> = seeds.iter().map(compute_errors).collect();
        Trace::from_curves(seeds[0].row.get_colour(), seeds[0].row.label.clone(), &curves)
    };
    let title = format!("{}: error against horizon, mean and range over seeds", setup.title);
    let axes = [Axis::new("frames ahead"), Axis::log("MSE of the mean forecast")];
    Figure::from_traces(&title, axes, all.chunk_by(|a, b| a.row.method == b.row.method).map(build_trace))
}
