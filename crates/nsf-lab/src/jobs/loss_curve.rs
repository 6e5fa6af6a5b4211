//! A job's training curves, as a table and a figure: the loss, the validation score and each term of the loss.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use nsf_base::statistics::select_quantile;
use nsf_data::format_number;
use nsf_nn::CurvePoint;
use nsf_plot::{Axis, Figure, Mark, Panel, colour};

use crate::results::write_csv;

/// The first losses can be orders of magnitude larger than the rest, so the figure leaves out this top fraction.
const CLIPPED_FRACTION: f64 = 0.03;

fn get_value(point: &CurvePoint, name: &str) -> Option<f64> {
    match name {
        "loss" => point.loss,
        "validation" => point.validation,
        term => point.terms.get(term).copied(),
    }
}

fn build_panel(curve: &[CurvePoint], name: &str) -> Option<Panel> {
    let mut points: Vec<_> =
        curve.iter().filter_map(|point| Some((point.step as f64, get_value(point, name)?))).collect();
    points.first()?;
    let limit = select_quantile(points.iter().map(|point| point.1).collect(), 1.0 - CLIPPED_FRACTION);
    points.retain(|point| point.1 <= limit);
    let axes = [Axis::new("step"), Axis::new("")];
    Some(Panel { title: name.replace('_', " "), axes, marks: vec![(colour(0), Mark::Line(points))] })
}

/// Writes `stem.csv` and `stem.png`.
pub(super) fn save(curve: &[CurvePoint], stem: &Path) -> Result<()> {
    let terms: BTreeSet<&str> = curve.iter().flat_map(|point| point.terms.keys()).map(String::as_str).collect();
    let header: Vec<&str> = ["step", "loss", "validation"].into_iter().chain(terms).collect();
    let names = &header[1..];
    let build_row = |point: &CurvePoint| {
        let values = names.iter().map(|name| get_value(point, name).map(format_number));
        [Some(point.step.to_string())].into_iter().chain(values).collect()
    };
    write_csv(&stem.with_added_extension("csv"), &header, curve.iter().map(build_row))?;

    let panels: Vec<Panel> = names.iter().filter_map(|name| build_panel(curve, name)).collect();
    let title = "Training loss and its weighted terms".into();
    let figure = Figure { title, columns: panels.len().clamp(1, 3), panels, legend: Vec::new() };
    figure.save_or_keep(&stem.with_added_extension("png"), true)
}
