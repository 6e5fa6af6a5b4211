//! `runs.csv` and `timings.csv`: one measured number a row, the only source of every table.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use nsf_base::statistics::Summary;
use nsf_data::format_number;
use serde::Deserialize;

use super::write_csv;

/// Only `timings.csv` has the last.
const COLUMNS: [&str; 9] = ["profile", "task", "method", "seed", "metric", "value", "config_hash", "commit", "cpu"];

/// One measured number.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Row {
    pub profile: String,
    pub task: String,
    pub method: String,
    pub seed: u64,
    pub metric: String,
    pub value: f64,
    pub config_hash: String,
    pub commit: String,
    /// Only timings have it.
    pub cpu: Option<String>,
}

/// The two files of results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sheet {
    Runs,
    Timings,
}

impl Sheet {
    fn name(self) -> &'static str {
        if self == Self::Runs { "runs.csv" } else { "timings.csv" }
    }

    /// The rows in `directory`; none if it has no such file.
    pub fn read(self, directory: &Path) -> Result<Vec<Row>> {
        let path = directory.join(self.name());
        if !path.exists() {
            return Ok(Vec::new());
        }
        self.parse(&path)
            .with_context(|| format!("{} cannot be read; restore it, or move it away to start afresh", path.display()))
    }

    fn parse(self, path: &Path) -> Result<Vec<Row>> {
        let mut reader = csv::Reader::from_path(path)?;
        let header = reader.headers()?.clone();
        if let Some(name) = self.columns().iter().find(|&name| !header.iter().any(|heading| heading == *name)) {
            bail!("it has no column {name}");
        }
        let parse_row = |record: csv::Result<csv::StringRecord>| {
            let record = record?;
            if let Some((name, _)) = header.iter().zip(&record).find(|(_, cell)| cell.is_empty()) {
                bail!("{name} is empty");
            }
            Ok(record.deserialize(Some(&header))?)
        };
        (reader.records().zip(2..))
            .map(|(record, line)| parse_row(record).with_context(|| format!("line {line}")))
            .collect()
    }

    fn columns(self) -> &'static [&'static str] {
        &COLUMNS[..COLUMNS.len() - usize::from(self == Self::Runs)]
    }

    /// Writes the rows, sorted.
    pub fn write(self, directory: &Path, rows: &[Row]) -> Result<()> {
        let mut rows: Vec<&Row> = rows.iter().collect();
        rows.sort_by_key(|row| (&row.profile, &row.task, &row.method, row.seed, &row.metric));
        let to_cells = |row: &Row| {
            let Row { profile, task, method, seed, metric, value, config_hash, commit, cpu } = row.clone();
            let cpu = cpu.unwrap_or("unknown".into());
            let cells =
                [profile, task, method, seed.to_string(), metric, format_number(value), config_hash, commit, cpu];
            cells.into_iter().take(self.columns().len()).map(Some).collect()
        };
        write_csv(&directory.join(self.name()), self.columns(), rows.into_iter().map(to_cells))
    }
}

/// The measurements and timings of one profile.
#[derive(Clone, Debug)]
pub struct Results(pub(crate) Vec<Row>);

impl Results {
    /// One metric of one method on one task, over its seeds.
    pub fn summary(&self, task: &str, method: &str, metric: &str) -> Option<Summary> {
        Summary::of(&self.get_values(task, method, metric).into_values().collect::<Vec<_>>())
    }

    /// The same values, by seed.
    pub fn get_values(&self, task: &str, method: &str, metric: &str) -> BTreeMap<u64, f64> {
        let matching = self.0.iter().filter(|row| row.task == task && row.method == method && row.metric == metric);
        matching.map(|row| (row.seed, row.value)).collect()
    }

    /// The metrics that one method has on one task.
    pub fn list_metrics(&self, task: &str, method: &str) -> Vec<&str> {
        distinct(self.0.iter().filter(|row| row.task == task && row.method == method).map(|row| row.metric.as_str()))
    }

    /// The methods that have rows, ways of sampling included.
    pub fn methods(&self) -> Vec<&str> {
        distinct(self.0.iter().map(|row| row.method.as_str()))
    }

    /// The processors that the timings were taken on.
    pub fn processors(&self) -> String {
        distinct(self.0.iter().filter_map(|row| row.cpu.as_deref())).join(" and ")
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
