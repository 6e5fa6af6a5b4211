//! One job, a (method, task, seed), and its directory.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nsf_core::Forecaster;
use serde::Serialize;

use crate::config::{Entry, Role};
use crate::results::rows::{Row, Sheet};

/// One method on one task with one seed.
#[derive(Clone, Debug)]
pub struct Job<S> {
    /// The method's id.
    pub method: String,
    /// The task.
    pub task: String,
    /// The seed.
    pub seed: u64,
    /// When it runs.
    pub role: Role,
    /// The method's settings on this task.
    pub settings: S,
    /// Everything that the results depend on but the seed, as YAML.
    pub(crate) resolved: String,
    pub(crate) hash: String,
}

impl<S: Clone + Serialize> Job<S> {
    /// `context` is whatever else decides the results: the protocol, the data's checksum, the code's version.
    pub(crate) fn new(entry: &Entry<S>, seed: u64, context: &serde_json::Value) -> Result<Self> {
        let described = serde_json::json!({ "task": entry.task, "settings": entry.settings, "context": context });
        let hash = nsf_base::sha256(described.to_string().as_bytes())[..12].to_owned();
        let resolved = serde_yaml::to_string(&described)?;
        Ok(Self {
            method: entry.method.clone(),
            task: entry.task.clone(),
            seed,
            role: entry.role,
            settings: entry.settings.clone(),
            resolved,
            hash,
        })
    }
}

impl<S> Job<S> {
    /// `method-task-seedN`
    pub fn name(&self) -> String {
        format!("{}-{}-seed{}", self.method.replace('/', "-"), self.task, self.seed)
    }

    /// Its directory under an experiment's output directory.
    pub fn directory(&self, out: &Path) -> PathBuf {
        out.join("jobs").join(self.name())
    }

    /// Whether a row is of this method and task, under any seed and any way of sampling.
    pub(crate) fn shares(&self, row: &Row) -> bool {
        row.task == self.task
            && row.method.strip_prefix(&self.method).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub(crate) fn owns(&self, row: &Row) -> bool {
        self.shares(row) && row.seed == self.seed
    }

    /// Whether its directory holds its results under the present settings.
    pub fn is_finished(&self, out: &Path) -> bool {
        Sheet::Runs
            .read(&self.directory(out))
            .is_ok_and(|rows| rows.first().is_some_and(|row| row.config_hash == self.hash))
    }

    /// Removes its files, but for those whose names start with `kept_prefix`. The caller holds its lock.
    pub(crate) fn clear(&self, out: &Path, kept_prefix: Option<&str>) -> Result<()> {
        let mut files = list_files(&self.directory(out), "")?;
        let kept = kept_prefix.map(|prefix| list_files(&self.directory(out), prefix)).transpose()?.unwrap_or_default();
        files.retain(|file| !file.ends_with(".lock") && !kept.contains(file));
        // The rows go first: they are what marks a job as finished.
        files.sort_by_key(|file| !file.ends_with("runs.csv"));
        Ok(files.iter().try_for_each(std::fs::remove_file)?)
    }

    /// Its `samples.h5`, if it is finished and the file is on this machine.
    pub fn samples(&self, out: &Path) -> Option<PathBuf> {
        Some(self.directory(out).join("samples.h5")).filter(|path| self.is_finished(out) && path.exists())
    }

    /// Gives `model` the weights that this job trained.
    pub fn restore(&self, out: &Path, model: &dyn Forecaster) -> Result<()> {
        Ok(model.load_weights(&self.directory(out).join("weights.safetensors"))?)
    }
}

/// The files in `directory` whose names start with `prefix`.
pub(crate) fn list_files(directory: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let entries = directory.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    let matching = entries.iter().filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    Ok(matching.map(|entry| entry.path()).filter(|path| path.is_file()).collect())
}

/// A number that a job measured.
#[derive(Clone, Debug)]
pub struct Measure {
    /// The way of sampling, which follows the method's id after a slash.
    pub variant: Option<String>,
    /// The metric's name.
    pub metric: String,
    /// Its value.
    pub value: f64,
}

impl Measure {
    /// A measure of the method itself.
    pub fn new(metric: impl Into<String>, value: f64) -> Self {
        Self { variant: None, metric: metric.into(), value }
    }

    /// The same measure, of one way of sampling.
    pub fn of(self, variant: Option<&str>) -> Self {
        Self { variant: variant.map(str::to_owned), ..self }
    }
}

/// Holds a lock on `directory` until it is dropped, waiting for any other process that has it.
pub(crate) fn lock(directory: &Path) -> Result<File> {
    let take = || {
        std::fs::create_dir_all(directory)?;
        let file = File::create(directory.join(".lock"))?;
        file.lock().map(|()| file)
    };
    take().with_context(|| format!("{} cannot be written; choose another directory with --out", directory.display()))
}
