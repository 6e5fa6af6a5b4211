//! The tables and the figure of a cross-validation, with each method's paired difference from `latent-nsf`.

use std::path::Path;

use anyhow::Result;
use nsf_base::statistics::Summary;
use nsf_lab::Results;
use nsf_lab::metrics::interval::compute_half_width;
use nsf_lab::table::{Column, Table};
use nsf_plot::{Axis, Figure, Mark, Trace};

use super::rows::{Row, build_table, list_rows, summarise_rows};
use crate::cross_validation::CrossValidation;
use crate::data::{SETUPS, Setup};

/// The method that the others are compared with.
const OURS: &str = "latent-nsf";

/// `method`'s score less ours, over every subject and fold that both have.
fn summarise_differences(results: &Results, method: &str, setup: Setup) -> Option<Summary> {
    let prefix = format!("cv_mse@{}/", setup.task);
    let mut differences = Vec::new();
    for metric in results.list_metrics(setup.task, OURS).into_iter().filter(|metric| metric.starts_with(&prefix)) {
        let ours = results.get_values(setup.task, OURS, metric);
        let theirs = results.get_values(setup.task, method, metric);
        differences.extend(theirs.iter().filter_map(|(fold, value)| Some(value - ours.get(fold)?)));
    }
    Summary::of(&differences).filter(|_| method != OURS)
}

pub fn build_tables(results: &Results, experiment: &CrossValidation) -> Vec<Table> {
    let rows = list_rows(results, false);
    let mut main = Vec::new();
    let mut by_subject = Vec::new();
    for setup in SETUPS {
        let format_interval = |row: &Row| {
            let summary = summarise_differences(results, &row.method, setup)?;
            let half_width = compute_half_width(summary)?;
            Some(format!("{:+.3} [{:+.3}, {:+.3}]", summary.mean, summary.mean - half_width, summary.mean + half_width))
        };
        let summarise = |metric: &str| summarise_rows(results, &rows, setup, metric);
        main.push(Column::results(setup.title, 3, summarise("cv_mse@")));
        main.push(Column::text(
            format!("{}: less ours", setup.title),
            rows.iter().map(|row| format_interval(row).unwrap_or_default()),
        ));
        main.push(Column::means(format!("{}: training core-s", setup.title), 0, summarise("train_seconds")));
        for name in experiment.subjects.iter().map(|subject| subject.name) {
            by_subject.push(Column::results(
                format!("{}: {name}", setup.title),
                3,
                summarise(&format!("cv_mse@/{name}")),
            ));
        }
    }
    let names: Vec<&str> = experiment.subjects.iter().map(|subject| subject.name).collect();
    let mut notes = vec![
        format!(
            "MSE on the held-out walks divided by that of a forecast of zero, averaged over the subjects ({}): mean ± sd over {} folds. No test walk is scored.",
            names.join(", "),
            experiment.fold_count
        ),
        "\"Less ours\" is the method's score less that of `latent-nsf`, with its 95% t-interval, paired by subject and fold. Folds share training walks, and settings were chosen on these folds, so the intervals are somewhat optimistic. Training time is for one fold of all subjects.".into(),
    ];
    let subject_notes = vec!["The same score for each subject: mean ± sd over folds.".into()];
    notes.extend(experiment.budget_notes.iter().cloned());
    notes.extend(experiment.subjects[0].source.public_credit().map(String::from));
    vec![
        build_table("table", "MoCap: cross-validation".into(), &rows, main, notes),
        build_table("subjects", "MoCap: cross-validation by subject".into(), &rows, by_subject, subject_notes),
    ]
}

/// Each method's score in Setup 2 against that in Setup 1, with standard errors over folds.
pub fn draw(results: &Results, out: &Path) -> Result<()> {
    let build_trace = |row: &Row| {
        let [first, second] = SETUPS.map(|setup| {
            let values: Vec<f64> =
                results.get_values(setup.task, &row.method, &format!("cv_mse@{}", setup.task)).into_values().collect();
            let summary = Summary::of(&values)?;
            Some((summary.mean, summary.sd? / (summary.count as f64).sqrt()))
        });
        let ((x, x_error), (y, y_error)) = first.zip(second)?;
        let marks = [
            Mark::Thread(vec![(x - x_error, y), (x + x_error, y)]),
            Mark::Thread(vec![(x, y - y_error), (x, y + y_error)]),
            Mark::Named((x, y), row.label.clone()),
        ];
        Some(Trace { colour: row.get_colour(), label: String::new(), marks: marks.into() })
    };
    let axes = SETUPS.map(|setup| Axis::new(format!("{}: MSE over that of zero", setup.title)));
    let title = "MoCap cross-validation: mean and standard error over folds";
    Figure::from_traces(title, axes, list_rows(results, false).iter().filter_map(build_trace))
        .save_or_keep(&out.join("scores.png"), true)
}
