//! Forecasts of the first test series, calibration, and error against horizon.

use std::path::Path;

use anyhow::Result;
use nsf_base::Stream;
use nsf_base::statistics::EmpiricalDistribution;
use nsf_datasets::irregular::{Panel as DataPanel, Record};
use nsf_lab::{Job, Results};
use nsf_plot::{Axis, Figure, INK, Mark, Panel, Trace, colour};

use crate::method::{Method, Settings};
use crate::protocol::HORIZON_ROW_COUNT;
use crate::score::{COVERAGE_LEVELS, extract_context};
use crate::tables::{DIVERGED_CRPS, Row, get_title, list_rows};

/// The figure in the directory of each trained job.
pub const FORECASTS: &str = "forecasts.png";
const SERIES_SHOWN: usize = 3;
const CHANNELS_SHOWN: usize = 3;
/// A band is drawn through this many times, from this many samples.
const BAND_TIME_COUNT: usize = 24;
const BAND_SAMPLE_COUNT: usize = 2000;

/// The first of `records` that have rows on both sides of the cut-off, each in its most often observed channels.
pub fn save_forecasts(method: &Method, panel: &DataPanel, records: &[&Record], title: &str, path: &Path) -> Result<()> {
    let width = panel.channels.len();
    let mut panels = Vec::new();
    let usable = records.iter().filter(|record| !record.list_targets(panel.cutoff, HORIZON_ROW_COUNT).is_empty());
    for record in usable.take(SERIES_SHOWN) {
        let context = extract_context(record, panel.cutoff);
        let future = record.find_future_rows(panel.cutoff, HORIZON_ROW_COUNT);
        let start = record.times[future.start - 1];
        let duration = record.times[future.end - 1] - start;
        let times: Vec<f64> =
            (1..=BAND_TIME_COUNT).map(|step| start + duration * step as f64 / BAND_TIME_COUNT as f64).collect();
        let samples = method.sample(&context, &times, BAND_SAMPLE_COUNT, &mut Stream::new(0))?;
        let list_points = |channel: usize| -> Vec<(f64, f64)> {
            let rows = future.start.saturating_sub(4 * HORIZON_ROW_COUNT)..future.end;
            rows.map(|row| (record.times[row], record.get_row(row)[channel]))
                .filter(|point| !point.1.is_nan())
                .collect()
        };
        let mut channels: Vec<usize> = (0..width).collect();
        let count_changes = |channel| list_points(channel).windows(2).filter(|pair| pair[0].1 != pair[1].1).count();
        channels.sort_by_key(|&channel| std::cmp::Reverse(count_changes(channel)));
        for channel in channels.into_iter().take(CHANNELS_SHOWN) {
            let mut band = Vec::new();
            let mut median = Vec::new();
            for (step, &time) in times.iter().enumerate() {
                let cell = samples[step * width + channel..].iter().step_by(times.len() * width);
                let distribution = EmpiricalDistribution::new(cell.copied());
                band.push((time, distribution.quantile(0.05), distribution.quantile(0.95)));
                median.push((time, distribution.quantile(0.5)));
            }
            panels.push(Panel {
                title: format!("Series {}, {}", record.id, panel.channels[channel]),
                axes: [Axis::new("time"), Axis::new("standardised value")],
                marks: vec![
                    (colour(0), Mark::Band(band)),
                    (colour(0), Mark::Line(median)),
                    (INK, Mark::Dots(list_points(channel))),
                ],
            });
        }
    }
    let legend = vec![(INK, "Observed".into()), (colour(0), "Median and 90% band".into())];
    let title = format!("{title}: the first test series, forecast from the cut-off");
    Figure { title, columns: CHANNELS_SHOWN.min(width), panels, legend }.save_or_keep(path, true)
}

/// A trace for each row that has all of `metrics`, which are paired with their x values. A seed that diverges is
/// left out, and the label says so.
fn build_traces(results: &Results, task: &str, metrics: &[(f64, String)], is_shown: fn(&Row) -> bool) -> Vec<Trace> {
    let build_trace = |(index, row): (usize, Row)| {
        let values: Vec<_> = metrics.iter().map(|(_, metric)| results.get_values(task, &row.method, metric)).collect();
        let build_curve =
            |seed| metrics.iter().zip(&values).map(|((x, _), by_seed)| Some((*x, *by_seed.get(seed)?))).collect();
        let mut curves: Vec<Vec<(f64, f64)>> = values.first()?.keys().filter_map(build_curve).collect();
        let seed_count = curves.len();
        curves.retain(|curve| curve.iter().all(|point| point.1 <= DIVERGED_CRPS));
        let label = match seed_count - curves.len() {
            0 => row.label.clone(),
            diverged_count => format!("{} ({diverged_count} of {seed_count} seeds diverge: not shown)", row.label),
        };
        (is_shown(&row) && seed_count > 0).then(|| Trace::from_curves(colour(index), label, &curves))
    };
    list_rows(results).into_iter().enumerate().filter_map(build_trace).collect()
}

pub fn draw(results: &Results, jobs: &[&Job<Settings>], tasks: &[&str], out: &Path) -> Result<()> {
    for &task in tasks {
        let get_path = |name: &str| out.join(format!("{name}-{task}.png"));
        let job = jobs.iter().find(|job| job.task == task && job.method == "recurrent-nsf");
        if let Some(path) = job
            .filter(|job| job.is_finished(out))
            .map(|job| job.directory(out).join(FORECASTS))
            .filter(|path| path.exists())
        {
            nsf_base::file::write_atomic(&get_path("forecasts"), &std::fs::read(path)?)?;
        }

        let metrics = COVERAGE_LEVELS.map(|level| (f64::from(level) / 100.0, format!("coverage{level}")));
        let is_probabilistic = |row: &Row| !["reference/zero", "reference/last-value"].contains(&row.method.as_str());
        let mut traces = build_traces(results, task, &metrics, is_probabilistic);
        let diagonal =
            Trace { colour: INK, label: "Calibrated".into(), marks: vec![Mark::Thread(vec![(0.0, 0.0), (1.0, 1.0)])] };
        traces.extend((!traces.is_empty()).then_some(diagonal));
        let title = format!("{}: calibration on continuous channels, mean and range over seeds", get_title(task));
        Figure::from_traces(
            &title,
            [Axis::new("central interval's probability"), Axis::new("fraction covered")],
            traces,
        )
        .save_or_keep(&get_path("calibration"), true)?;

        let mut metrics: Vec<_> = (1..=HORIZON_ROW_COUNT).map(|row| (row as f64, format!("crps@row={row}"))).collect();
        // The series may end fewer rows after the cut-off.
        metrics.retain(|(_, metric)| {
            results.methods().iter().any(|method| results.summary(task, method, metric).is_some())
        });
        let title = format!("{}: error against horizon, mean and range over seeds", get_title(task));
        let traces = build_traces(results, task, &metrics, |row| row.method != "reference/zero");
        Figure::from_traces(&title, [Axis::new("rows after the cut-off"), Axis::new("CRPS")], traces)
            .save_or_keep(&get_path("horizon"), true)?;
    }
    Ok(())
}
