//! Moves each job's rows into an experiment's `runs.csv` and `timings.csv`, under one lock.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use nsf_nn::InstructionSet;

use super::rows::{Results, Row, Sheet};
use crate::jobs::job::{Job, Measure, lock};

/// The commit of the checkout that this was built from, if that is still there.
static COMMIT: LazyLock<String> = LazyLock::new(|| {
    let output =
        Command::new("git").args(["-C", env!("CARGO_MANIFEST_DIR"), "rev-parse", "--short=10", "HEAD"]).output();
    output
        .ok()
        .filter(|output| output.status.success())
        .map_or("unknown".into(), |output| String::from_utf8_lossy(&output.stdout).trim().into())
});

static PROCESSOR: LazyLock<String> = LazyLock::new(|| {
    let about = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = about
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'))
        .map_or(std::env::consts::ARCH, |(_, name)| name.trim());
    format!("{name} ({})", InstructionSet::available()[0].name())
});

/// An experiment's output directory, for one profile.
pub(crate) struct ResultStore {
    pub out: PathBuf,
    pub profile: &'static str,
    /// The GPU that runs the models, if any does.
    pub adapter_name: Option<String>,
}

impl ResultStore {
    pub fn lock(&self) -> Result<File> {
        lock(&self.out.join("jobs"))
    }

    pub fn rows<S>(&self, sheet: Sheet, job: &Job<S>, measures: &[Measure]) -> Result<Vec<Row>> {
        let gpu = self.adapter_name.as_ref().map(|name| format!(" and {name}")).unwrap_or_default();
        let row = |Measure { variant, metric, value }: &Measure| {
            ensure!(
                value.is_finite(),
                "{metric} came out as {value}; the model has diverged, so lower its learning rate"
            );
            Ok(Row {
                profile: self.profile.into(),
                task: job.task.clone(),
                method: variant.as_ref().map_or(job.method.clone(), |variant| format!("{}/{variant}", job.method)),
                seed: job.seed,
                metric: metric.clone(),
                // Seven digits are all that `f32` samples can support.
                value: format!("{value:.6e}").parse()?,
                config_hash: job.hash.clone(),
                commit: COMMIT.clone(),
                cpu: (sheet == Sheet::Timings).then(|| format!("{}{gpu}", *PROCESSOR)),
            })
        };
        measures.iter().map(row).collect()
    }

    /// Puts the rows in a finished job's directory in place of that job's older ones. The caller holds the lock.
    pub fn merge<S>(&self, job: &Job<S>) -> Result<()> {
        // `--missing` trusts runs.csv, so it goes last.
        for sheet in [Sheet::Timings, Sheet::Runs] {
            let mut rows = sheet.read(&self.out)?;
            rows.retain(|row| !(row.profile == self.profile && job.owns(row)));
            rows.extend(
                sheet
                    .read(&job.directory(&self.out))?
                    .into_iter()
                    .map(|row| Row { profile: self.profile.into(), ..row }),
            );
            sheet.write(&self.out, &rows)?;
        }
        Ok(())
    }

    fn read(&self, sheet: Sheet, directory: &Path) -> Result<Vec<Row>> {
        Ok(sheet.read(directory)?.into_iter().filter(|row| row.profile == self.profile).collect())
    }

    /// The jobs that have no up-to-date rows.
    pub fn missing<'a, S>(&self, jobs: Vec<&'a Job<S>>) -> Result<Vec<&'a Job<S>>> {
        let rows = self.read(Sheet::Runs, &self.out)?;
        Ok(jobs
            .into_iter()
            .filter(|job| !rows.iter().any(|row| job.owns(row) && row.config_hash == job.hash))
            .collect())
    }

    /// The rows for the tables. Once a method has rows under its present settings, its older ones are left
    /// out, so that no mean mixes the two.
    pub fn results<S>(&self, jobs: &[Job<S>]) -> Result<Results> {
        let mut rows = self.read(Sheet::Runs, &self.out)?;
        rows.extend(self.read(Sheet::Timings, &self.out)?);
        for job in jobs {
            if rows.iter().any(|row| job.owns(row) && row.config_hash == job.hash) {
                rows.retain(|row| !job.shares(row) || row.config_hash == job.hash);
            }
        }
        Ok(Results(rows))
    }
}
