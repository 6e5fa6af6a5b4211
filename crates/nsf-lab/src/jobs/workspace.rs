//! A running job's directory: training with checkpoints and snapshots, and the files that it leaves.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use nsf_core::{Checkpoints, Dataset, Forecaster, Report, TrainConfig, Trainer, Validation};

use super::job::{Job, Measure, list_files};
use super::loss_curve;

/// When training saves a checkpoint.
#[derive(Clone, Copy)]
pub(crate) struct CheckpointSchedule {
    pub interval: Duration,
    /// When it saves its last one and stops.
    pub deadline: Option<Instant>,
}

/// A running job's directory and progress bar.
pub struct Workspace {
    directory: PathBuf,
    hash: String,
    schedule: CheckpointSchedule,
    seed: u64,
    bar: ProgressBar,
    /// What ends the names of the current model's files.
    suffix: String,
    snapshot_steps: Vec<usize>,
    train_seconds: Option<f64>,
}

/// The processor time of this job's threads so far, which other work on the machine does not add to.
fn measure_core_seconds() -> f64 {
    rayon::broadcast(|_| cpu_time::ThreadTime::now().as_duration().as_secs_f64()).iter().sum()
}

/// What starts the name of every file that a resumed job needs.
fn format_checkpoint_prefix(hash: &str) -> String {
    format!("checkpoint-{hash}")
}

impl Workspace {
    /// Clears what an earlier run left in the job's directory, all but its checkpoints if `resume` is set.
    pub(crate) fn open<S>(
        job: &Job<S>,
        out: &Path,
        resume: bool,
        schedule: CheckpointSchedule,
        bar: ProgressBar,
    ) -> Result<Self> {
        job.clear(out, resume.then(|| format_checkpoint_prefix(&job.hash)).as_deref())?;
        let directory = job.directory(out);
        nsf_base::file::write_atomic(&directory.join("config.yaml"), job.resolved.as_bytes())?;
        Ok(Self {
            directory,
            hash: job.hash.clone(),
            schedule,
            seed: job.seed,
            bar,
            suffix: String::new(),
            snapshot_steps: Vec::new(),
            train_seconds: None,
        })
    }

    /// The path of one of the job's files.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// In a job that trains several models, names the next one. Its files then end in `-name`.
    pub fn set_model_name(&mut self, name: &str) {
        self.suffix = format!("-{name}");
    }

    /// Has training save its weights after each of `steps`, for [`Self::load_snapshot`].
    pub fn request_snapshots(&mut self, steps: &[usize]) {
        self.snapshot_steps = steps.to_vec();
    }

    /// Gives `model` the weights of a requested snapshot.
    pub fn load_snapshot(&self, step: usize, model: &dyn Forecaster) -> Result<()> {
        Ok(model.load_weights(&self.get_snapshot_path(step))?)
    }

    fn get_snapshot_path(&self, step: usize) -> PathBuf {
        self.get_checkpoint_path(&format!("-step-{step}"))
    }

    fn get_checkpoint_path(&self, ending: &str) -> PathBuf {
        self.path(&format!("{}{}{ending}.safetensors", format_checkpoint_prefix(&self.hash), self.suffix))
    }

    /// Trains, from a checkpoint if there is one, and saves the weights and the loss curves.
    pub fn train(
        &mut self,
        model: &dyn Forecaster,
        data: &Dataset,
        config: &TrainConfig,
        validation: Option<Validation>,
    ) -> Result<Vec<Measure>> {
        self.train_by(model, config, |trainer| nsf_core::fit(model, data, trainer, validation))
    }

    /// As [`Self::train`], where `fit` runs the trainer on an objective of its own.
    pub fn train_by(
        &mut self,
        model: &dyn Forecaster,
        config: &TrainConfig,
        fit: impl FnOnce(Trainer) -> nsf_core::Result<Report>,
    ) -> Result<Vec<Measure>> {
        self.bar.set_length(config.steps as u64);
        let started = Instant::now();
        let earlier_core_seconds = measure_core_seconds();
        let checkpoints =
            Checkpoints { path: self.get_checkpoint_path(""), label: self.hash.clone(), every: self.schedule.interval };
        let trainer = Trainer::new(config, self.seed)
            .with_checkpoints(checkpoints)
            .with_deadline(self.schedule.deadline)
            .with_snapshots(&self.snapshot_steps, |step| model.save(&self.get_snapshot_path(step)))
            .with_progress(|report| self.bar.set_position(report.steps as u64));
        let report = fit(trainer)?;
        // The report covers all resumed parts, but in wall-clock time.
        let core_count = (measure_core_seconds() - earlier_core_seconds) / started.elapsed().as_secs_f64();
        *self.train_seconds.get_or_insert(0.0) += report.seconds * core_count;
        ensure!(
            report.skipped * 2 < report.steps,
            "{} of {} steps were not finite; lower the learning rate",
            report.skipped,
            report.steps
        );
        model.save(&self.path(&format!("weights{}.safetensors", self.suffix)))?;
        loss_curve::save(&report.curve, &self.path(&format!("loss{}", self.suffix)))?;
        Ok(vec![
            Measure::new("parameters", model.weights().count() as f64),
            Measure::new("skipped_steps", report.skipped as f64),
        ])
    }

    /// Runs `fit`, which trains with no help from this workspace, and counts its processor time as training.
    pub fn time_training<T>(&mut self, fit: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = fit();
        // It may start threads of its own, so all of this job's share of the cores is counted.
        *self.train_seconds.get_or_insert(0.0) += started.elapsed().as_secs_f64() * rayon::current_num_threads() as f64;
        outcome
    }

    /// What belongs in `timings.csv`.
    pub(crate) fn list_timings(&self) -> Vec<Measure> {
        Vec::from_iter(self.train_seconds.map(|seconds| Measure::new("train_seconds", seconds)))
    }

    pub(crate) fn remove_checkpoints(&self) -> Result<()> {
        let files = list_files(&self.directory, &format_checkpoint_prefix(&self.hash))?;
        Ok(files.iter().try_for_each(std::fs::remove_file)?)
    }
}
