//! The table of a sweep. Where the experiment has validation metrics, it shows no others.

use std::collections::BTreeSet;

use super::rows::Results;
use super::table::{Column, Table};
use crate::Job;
use crate::config::Role;

/// The table of the `jobs` that `--set` made, if there are any.
pub(crate) fn build_table<S>(results: &Results, jobs: &[Job<S>]) -> Option<Table> {
    let swept: Vec<&Job<S>> = jobs.iter().filter(|job| job.role == Role::Sweep).collect();
    let rows: Vec<_> = results.0.iter().filter(|row| swept.iter().any(|job| job.owns(row))).collect();
    let mut metrics: BTreeSet<&str> = rows.iter().map(|row| row.metric.as_str()).collect();
    let is_validation = |metric: &&str| metric.starts_with("val_") || metric.starts_with("cv_");
    if metrics.iter().any(is_validation) {
        metrics.retain(is_validation);
    }
    let keys: BTreeSet<(&str, &str)> = rows.iter().map(|row| (row.task.as_str(), row.method.as_str())).collect();
    let build_column = |metric: &str| {
        Column::results(metric, 3, keys.iter().map(|(task, method)| results.summary(task, method, metric)))
    };
    let tasks = Column::text("Task", keys.iter().map(|(task, _)| task.to_string()));
    (!keys.is_empty()).then(|| Table {
        name: "sweep",
        title: "Sweep".into(),
        subject: "Method",
        labels: keys.iter().map(|(_, method)| method.to_string()).collect(),
        columns: [tasks].into_iter().chain(metrics.into_iter().map(build_column)).collect(),
        notes: vec!["Mean ± sd over seeds.".into()],
    })
}
