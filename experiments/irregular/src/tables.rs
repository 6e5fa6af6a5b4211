//! The benchmark's table beside the published figures, and a fuller one for each data set.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nsf_base::statistics::Summary;
use nsf_lab::Results;
use nsf_lab::table::{Column, Table};
use serde::Deserialize;

use crate::data::{PHYSIONET, USHCN};
use crate::protocol::Irregular;

/// A run counts as diverged above this CRPS. Values are standardised, so a forecast of zero scores below 1.
pub const DIVERGED_CRPS: f64 = 2.0;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Row {
    pub label: String,
    /// Empty for a row that we do not run.
    pub method: String,
    /// The published CRPS and MSE, by task.
    published: BTreeMap<String, [String; 2]>,
}

static ROWS: LazyLock<Vec<Row>> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("../configs/rows.yaml")).expect("the built-in rows are valid"));

/// Our own rows in the order of their colours, then any other methods that have results.
pub fn list_rows(results: &Results) -> Vec<Row> {
    let others = results.methods().into_iter().filter(|&method| ROWS.iter().all(|row| row.method != method));
    let others = others.map(|method| Row { label: method.into(), method: method.into(), ..Row::default() });
    ROWS.iter().filter(|row| !row.method.is_empty()).cloned().chain(others).collect()
}

pub fn get_title(task: &str) -> &'static str {
    match task {
        USHCN => "USHCN",
        PHYSIONET => "PhysioNet",
        _ => "Your table",
    }
}

fn build_table(name: &'static str, title: String, rows: &[Row], columns: Vec<Column>, notes: Vec<String>) -> Table {
    Table { name, title, subject: "Method", labels: rows.iter().map(|row| row.label.clone()).collect(), columns, notes }
}

fn build_column(results: &Results, rows: &[Row], task: &str, heading: String, metric: &str) -> Column {
    Column::results(heading, 3, rows.iter().map(|row| results.summary(task, &row.method, metric)))
}

/// A note on the seeds of `row` that diverged on the test series of `task`, if there are any.
fn describe_divergence(results: &Results, task: &str, row: &Row) -> Option<String> {
    let scores = results.get_values(task, &row.method, "crps");
    let others: Vec<f64> = scores.values().copied().filter(|&crps| crps <= DIVERGED_CRPS).collect();
    let diverged_count = scores.len() - others.len();
    let remainder = Summary::of(&others).map(|summary| format!(" The others' mean CRPS is {:.3}.", summary.mean));
    (diverged_count > 0).then(|| {
        format!(
            "{}'s samples diverge on {} in {diverged_count} of {} seeds, which the means include.{}",
            row.label,
            get_title(task),
            scores.len(),
            remainder.unwrap_or_default()
        )
    })
}

pub fn build_all(results: &Results, experiment: &Irregular) -> Vec<Table> {
    let tasks = experiment.source.list_tasks();
    let mut rows = list_rows(results);
    rows.retain(|row| results.methods().contains(&row.method.as_str()));
    let mut tables = vec![build_main(results, experiment, &rows)];
    tables.extend(tasks.into_iter().map(|task| build_details(results, task, &rows)).filter(Table::has_results));
    tables
}

fn build_main(results: &Results, experiment: &Irregular, own_rows: &[Row]) -> Table {
    let tasks = experiment.source.list_tasks();
    let credits: Vec<&str> = tasks.iter().filter_map(|task| experiment.source.get_credit(task)).collect();
    let is_public = !credits.is_empty();
    let rows: Vec<Row> =
        own_rows.iter().chain(ROWS.iter().filter(|row| is_public && row.method.is_empty())).cloned().collect();
    let mut columns = Vec::new();
    for &task in &tasks {
        for (index, (heading, metric)) in [("CRPS", "crps"), ("MSE", "mse")].into_iter().enumerate() {
            columns.push(build_column(results, &rows, task, format!("{} {heading}", get_title(task)), metric));
            let published =
                rows.iter().map(|row| row.published.get(task).map(|pair| pair[index].clone()).unwrap_or_default());
            columns
                .extend(is_public.then(|| Column::text(format!("Published {} {heading}", get_title(task)), published)));
        }
    }
    let mut notes = vec![format!(
        "Test scores of the next three rows after the cut-off, from {} samples, on standardised values: mean ± sd over seeds. Seed k takes split k, and PhysioNet has one split.",
        experiment.protocol.samples
    )];
    for task in tasks {
        notes.extend(own_rows.iter().filter_map(|row| describe_divergence(results, task, row)));
    }
    if is_public {
        notes.push("We did not run the published rows. They are from ProFITi's paper, GraFITi's repository and CircuITS' appendix. ProFITi's paper gives GraFITi's USHCN MSE as 0.256.".into());
        notes.push("All of USHCN's targets are in the same few days, which the training stations cover too. Recurrent NSF and `nsf fit` read those stations' mean there from a calendar, and the published models are trained on those very days. Our other rows use neither, so compare them with the row that has no calendar.".into());
        notes.push("USHCN's splits overlap: one split's test stations are in another's validation set, which chose our settings. A prototype's test scores were known beforehand. A USHCN test set has about 370 values, so its MSE is noisy. Our rows omit 9 of the 1,840 test values, those of three stations with no row before the cut-off.".into());
        notes.push(credits.join(" "));
    }
    build_table("table", "Irregular series with missing values".into(), &rows, columns, notes)
}

fn build_details(results: &Results, task: &'static str, rows: &[Row]) -> Table {
    let metrics = [
        ("CRPS", "crps"),
        ("MSE", "mse"),
        ("90% coverage", "coverage90"),
        ("Energy score", "energy"),
        ("Validation CRPS", "val_crps"),
        ("Validation 90% coverage", "val_coverage90"),
    ];
    let mut columns =
        Vec::from(metrics.map(|(heading, metric)| build_column(results, rows, task, heading.into(), metric)));
    for (heading, decimals, metric) in
        [("Training core-s", 0, "train_seconds"), ("Sampling ms", 2, "ms_per_100_samples")]
    {
        columns.push(Column::means(
            heading,
            decimals,
            rows.iter().map(|row| results.summary(task, &row.method, metric)),
        ));
    }
    let notes = vec![
        "Mean ± sd over seeds. Coverage leaves out a channel with a point mass: one in which over a fifth of the training values are one number, or repeat the value before. The energy score is of each series' targets together.".into(),
        format!("Sampling time is for 100 joint samples of one series' next three rows, encoding included, with nothing else running. Processor: {}.", results.processors()),
    ];
    let name = if task == crate::data::TABLE { "details" } else { task };
    build_table(name, format!("{}: further measures", get_title(task)), rows, columns, notes)
}
