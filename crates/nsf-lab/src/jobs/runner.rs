//! Runs an experiment's jobs in parallel, skipping finished ones, and keeps its tables up to date.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nsf_nn::{ExecutionContext, Hardware, map_parallel};
use serde::Serialize;

use super::job::{Job, Measure, lock};
use super::progress::Display;
use super::workspace::{CheckpointSchedule, Workspace};
use crate::config::{Entry, Role};
use crate::results::rows::{Results, Sheet};
use crate::results::store::ResultStore;
use crate::results::sweep;
use crate::results::table::Table;
use crate::{Arguments, Profile};

/// A protocol: its data, what one job does, and how results are shown.
pub trait Experiment: Sync {
    /// One method's settings on one task.
    type Settings: Clone + Serialize + Sync;
    /// Its data, once read.
    type Data: Sync;

    /// What else a job's results depend on: the protocol, the data's checksum, the code's version.
    /// It fails if the settings cannot be used.
    fn context(&self, entry: &Entry<Self::Settings>) -> Result<serde_json::Value>;

    /// Reads or makes the data of these tasks.
    fn load(&self, tasks: &[&str], out: &Path) -> Result<Self::Data>;

    /// Trains and scores one job.
    fn run(&self, data: &Self::Data, job: &Job<Self::Settings>, workspace: &mut Workspace) -> Result<Vec<Measure>>;

    /// Times the sampling of a finished job. Nothing else runs meanwhile.
    fn time(&self, data: &Self::Data, job: &Job<Self::Settings>, out: &Path) -> Result<Vec<Measure>>;

    /// The tables. The first is the one to print.
    fn tables(&self, results: &Results) -> Vec<Table>;

    /// Draws the figures. `jobs` are those of all methods and seeds, finished or not.
    fn figures(&self, results: &Results, jobs: &[&Job<Self::Settings>], out: &Path) -> Result<()>;
}

/// Does what the arguments ask, on the chosen `tasks`, with results in `out`.
pub fn run<E: Experiment>(
    experiment: &E,
    entries: &[Entry<E::Settings>],
    arguments: &Arguments,
    tasks: &[&str],
    out: &Path,
) -> Result<()> {
    // A cluster's login node lists and prepares the jobs, and may have no GPU.
    let runs_models = !(arguments.list_jobs || arguments.prepare || arguments.tables);
    let context = ExecutionContext::on(if runs_models { arguments.device } else { Hardware::Cpu })?;
    let adapter_name = context.get_adapter_name().map(str::to_owned);
    let store = ResultStore { out: out.to_owned(), profile: arguments.profile.name(), adapter_name };
    context.install(|| run_in_context(experiment, entries, arguments, tasks, store))
}

fn run_in_context<E: Experiment>(
    experiment: &E,
    entries: &[Entry<E::Settings>],
    arguments: &Arguments,
    tasks: &[&str],
    store: ResultStore,
) -> Result<()> {
    let out = &store.out.clone();
    let jobs = plan(experiment, entries, arguments)?;
    let runner = Runner {
        experiment,
        jobs: &jobs,
        store,
        force: arguments.force,
        has_stopped: AtomicBool::new(false),
        schedule: CheckpointSchedule {
            interval: Duration::from_secs(arguments.checkpoint_every),
            deadline: arguments.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
        },
    };
    let mut chosen: Vec<_> = jobs.iter().filter(|job| tasks.contains(&job.task.as_str())).collect();
    let is_sweep = jobs.iter().any(|job| job.role == Role::Sweep);
    chosen.retain(|job| match &arguments.methods[..] {
        _ if is_sweep => job.role == Role::Sweep,
        [] => job.role == if arguments.ablations { Role::Ablation } else { Role::Main },
        methods => methods.contains(&job.method),
    });
    ensure!(!chosen.is_empty(), "none of the chosen methods runs on {}", tasks.join(" or "));

    // Numbers do not depend on --missing, so that they stay the same while jobs finish.
    let numbered = chosen.clone();
    if let Some(number) = arguments.job {
        chosen = vec![
            chosen
                .get(number)
                .with_context(|| format!("there is no job {number}; they run from 0 to {}", chosen.len() - 1))?,
        ];
    }
    // A corrupt runs.csv stops the run here, before any training.
    let missing = runner.store.missing(chosen.clone())?;
    if arguments.missing {
        chosen = missing;
    }
    if arguments.list_jobs {
        for (number, job) in
            numbered.iter().enumerate().filter(|(_, job)| chosen.iter().any(|other| std::ptr::eq(**job, *other)))
        {
            writeln!(std::io::stdout(), "{number}\t{}\t{}\t{}", job.method, job.task, job.seed)?;
        }
        return Ok(());
    }

    // Under --missing, jobs that other processes have trained may still need timing.
    let is_timed_here = |job: &&Job<_>| arguments.job.is_none() && runner.needs_timing(job);
    let mut loaded_for = chosen.clone();
    loaded_for.extend(numbered.iter().copied().filter(is_timed_here));
    if !arguments.tables && !loaded_for.is_empty() {
        let needed: Vec<&str> =
            tasks.iter().copied().filter(|&task| loaded_for.iter().any(|job| job.task == task)).collect();
        let data = experiment.load(&needed, out)?;
        if arguments.prepare {
            let clear_job = |job: &&Job<_>| lock(&job.directory(out)).and_then(|_guard| job.clear(out, None));
            return chosen.iter().filter(|_| arguments.force).try_for_each(clear_job);
        }
        let unfinished_count = runner.run_all(&data, &chosen)?;
        if unfinished_count > 0 {
            let remedy = if arguments.force { "run the same command without --force" } else { "run the same command" };
            let job_count = chosen.len();
            _ = writeln!(
                std::io::stderr(),
                "The time limit stopped {unfinished_count} of {job_count} jobs; {remedy} to go on from {}",
                out.display()
            );
            return Ok(());
        }
        if arguments.job.is_some() {
            return Ok(());
        }
        runner.time_all(&data, &numbered)?;
    }
    if arguments.prepare || arguments.job.is_some() { Ok(()) } else { runner.report() }
}

fn plan<E: Experiment>(
    experiment: &E,
    entries: &[Entry<E::Settings>],
    arguments: &Arguments,
) -> Result<Vec<Job<E::Settings>>> {
    let mut known: Vec<&str> = entries.iter().map(|entry| entry.method.as_str()).collect();
    known.dedup();
    if let Some(unknown) = arguments.methods.iter().find(|method| !known.contains(&method.as_str())) {
        bail!("there is no method {unknown}; the methods are {}", known.join(", "));
    }
    let mut jobs = Vec::new();
    for entry in entries {
        let context = experiment
            .context(entry)
            .with_context(|| format!("the settings of {} on {} cannot be used", entry.method, entry.task))?;
        for seed in 0..entry.seeds.map_or(1, |seeds| arguments.seeds.unwrap_or(seeds)) {
            jobs.push(Job::new(entry, seed, &context)?);
        }
    }
    Ok(jobs)
}

enum Outcome {
    Finished,
    /// The deadline came before the job's start or end.
    Stopped,
}

struct Runner<'a, E: Experiment> {
    experiment: &'a E,
    /// All jobs of the config, chosen or not.
    jobs: &'a [Job<E::Settings>],
    store: ResultStore,
    force: bool,
    schedule: CheckpointSchedule,
    /// Whether a job has ended past the deadline, after which no other starts.
    has_stopped: AtomicBool,
}

impl<E: Experiment> Runner<'_, E> {
    /// Returns the number of jobs that the deadline left unfinished. A failed job does not stop the others.
    fn run_all(&self, data: &E::Data, chosen: &[&Job<E::Settings>]) -> Result<usize> {
        let to_train = chosen.iter().filter(|job| self.force || !job.is_finished(&self.store.out)).count();
        let display = Display::new(to_train);
        let outcomes = map_parallel(chosen, to_train, |job| {
            let outcome = self.run_one(data, job, &display);
            outcome.inspect_err(|error| display.say(&format!("{} failed: {error:#}", job.name()))).context(job.name())
        })?;
        let unfinished_count = outcomes.iter().filter(|outcome| matches!(outcome, Ok(Outcome::Stopped))).count();
        let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        let count = failures.len();
        failures.into_iter().next().map_or(Ok(unfinished_count), |first| {
            Err(first.context(format!("{count} of {} jobs failed, first", chosen.len())))
        })
    }

    fn run_one(&self, data: &E::Data, job: &Job<E::Settings>, display: &Display) -> Result<Outcome> {
        let (out, directory) = (&self.store.out, job.directory(&self.store.out));
        let _mine = lock(&directory)?;
        if self.force || !job.is_finished(out) {
            // The first jobs always start, so that a limit shorter than the loading of the data still makes progress.
            if self.has_stopped.load(Ordering::Relaxed) {
                // --force has been applied once the job's files are gone, so a later run trains it.
                if self.force {
                    job.clear(out, None)?;
                }
                return Ok(Outcome::Stopped);
            }
            let bar = display.start(job.name());
            let mut workspace = Workspace::open(job, out, !self.force, self.schedule, bar.clone())?;
            let measures = self.experiment.run(data, job, &mut workspace);
            if self.schedule.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                self.has_stopped.store(true, Ordering::Relaxed);
            }
            if measures
                .as_ref()
                .is_err_and(|error| matches!(error.downcast_ref(), Some(nsf_nn::Error::Deadline { .. })))
            {
                bar.finish_and_clear();
                return Ok(Outcome::Stopped);
            }
            let rows = self.store.rows(Sheet::Runs, job, &measures?)?;
            Sheet::Timings.write(&directory, &self.store.rows(Sheet::Timings, job, &workspace.list_timings())?)?;
            Sheet::Runs.write(&directory, &rows)?;
            workspace.remove_checkpoints()?;
            display.finish(&bar);
        }
        let _all = self.store.lock()?;
        self.store.merge(job)?;
        self.write_tables().map(|_| Outcome::Finished)
    }

    /// Whether a job is a first seed whose weights are on this machine, and whose sampling has no time yet.
    fn needs_timing(&self, job: &Job<E::Settings>) -> bool {
        let rows = Sheet::Timings.read(&job.directory(&self.store.out));
        job.seed == 0
            && job.is_finished(&self.store.out)
            && rows.is_ok_and(|rows| rows.iter().all(|row| row.metric == "train_seconds"))
    }

    fn time_all(&self, data: &E::Data, chosen: &[&Job<E::Settings>]) -> Result<()> {
        for job in chosen.iter().filter(|job| self.needs_timing(job)) {
            let directory = job.directory(&self.store.out);
            let _mine = lock(&directory)?;
            // Another process may have timed it while this one waited for the lock.
            if self.needs_timing(job) {
                let mut rows = Sheet::Timings.read(&directory)?;
                rows.extend(self.store.rows(
                    Sheet::Timings,
                    job,
                    &self.experiment.time(data, job, &self.store.out)?,
                )?);
                Sheet::Timings.write(&directory, &rows)?;
                let _all = self.store.lock()?;
                self.store.merge(job)?;
            }
        }
        Ok(())
    }

    fn write_tables(&self) -> Result<(Results, Vec<Table>)> {
        let results = self.store.results(self.jobs)?;
        let mut tables = self.experiment.tables(&results);
        tables.splice(..0, sweep::build_table(&results, self.jobs));
        for table in tables.iter_mut().filter(|_| self.store.profile == Profile::Smoke.name()) {
            table.title = format!("Smoke test, not results. {}", table.title);
        }
        tables.iter().try_for_each(|table| table.write(&self.store.out))?;
        Ok((results, tables))
    }

    fn report(&self) -> Result<()> {
        let out = &self.store.out;
        ensure!(
            !self.store.results(self.jobs)?.0.is_empty(),
            "{} has no results of this profile; run without --tables first",
            out.display()
        );
        let _all = self.store.lock()?;
        let (results, tables) = self.write_tables()?;
        self.experiment.figures(&results, &self.jobs.iter().collect::<Vec<_>>(), out)?;
        if let Some(table) = tables.first() {
            writeln!(std::io::stdout(), "{}", table.markdown())?;
        }
        _ = writeln!(std::io::stderr(), "Tables and figures are in {}", out.display());
        Ok(())
    }
}
