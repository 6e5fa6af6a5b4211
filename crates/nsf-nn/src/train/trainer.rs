//! The training loop: steps, validation, progress, checkpoints and exact resume.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use candle_core::DType;

use super::checkpoint::{BestValidation, CurvePoint, Identity, Report, State};
use super::device_optimizer::DeviceOptimizer;
use super::optimizer::{HostOptimizer, Optimizer, StepLoss, UpdateRequest};
use crate::backend::context::Runtime;
use crate::{CancellationToken, Error, LossTerm, Objective, Result, Step, Stream, TrainConfig};

/// This many failed steps in a row end training.
const MAX_CONSECUTIVE_FAILURES: usize = 20;
/// The loss curve has about this many points.
const CURVE_POINTS: usize = 200;

/// Where and how often training saves its state.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    /// The file. If it exists, training goes on from it.
    pub path: PathBuf,
    /// Names the data and the model, so that a checkpoint of others is refused.
    pub label: String,
    /// The time between saves.
    pub every: Duration,
}

impl Checkpoints {
    /// The label that the checkpoint at `path` was saved under.
    pub fn read_label(path: &std::path::Path) -> Result<String> {
        super::checkpoint::read_label(path)
    }
}

/// Trains an [`Objective`] with Adam. The same seed gives the same weights, resumed or not, on any number of threads.
pub struct Trainer<'a> {
    config: TrainConfig,
    seed: u64,
    checkpoints: Option<Checkpoints>,
    deadline: Option<Instant>,
    cancellation: CancellationToken,
    progress: Box<dyn FnMut(&Report) + 'a>,
    snapshot_steps: Vec<usize>,
    save_snapshot: Box<dyn FnMut(usize) -> Result<()> + 'a>,
}

impl<'a> Trainer<'a> {
    /// A trainer that saves nothing and shows nothing.
    pub fn new(config: &TrainConfig, seed: u64) -> Self {
        Self {
            config: config.clone(),
            seed,
            checkpoints: None,
            deadline: None,
            cancellation: CancellationToken::default(),
            progress: Box::new(|_| {}),
            snapshot_steps: Vec::new(),
            save_snapshot: Box::new(|_| Ok(())),
        }
    }

    /// Saves checkpoints, and resumes from one.
    pub fn with_checkpoints(self, checkpoints: Checkpoints) -> Self {
        Self { checkpoints: Some(checkpoints), ..self }
    }

    /// Ends an unfinished run after the first step past `deadline`, if given, with a checkpoint and [`Error::Deadline`].
    pub fn with_deadline(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    /// Ends the run after the step in which `cancellation` is cancelled, with a checkpoint and [`Error::Cancelled`].
    pub fn with_cancellation(self, cancellation: CancellationToken) -> Self {
        Self { cancellation, ..self }
    }

    /// Calls `progress` after each step. On a GPU the calls come in bursts, when later steps have run too.
    pub fn with_progress(self, progress: impl FnMut(&Report) + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Calls `save` with each of `steps` once that many are done. The objective's weights are then the running
    /// average, or the latest if there is none.
    pub fn with_snapshots(self, steps: &[usize], save: impl FnMut(usize) -> Result<()> + 'a) -> Self {
        Self { snapshot_steps: steps.to_vec(), save_snapshot: Box::new(save), ..self }
    }

    /// Trains, and leaves the objective's weights at the result.
    pub fn run(mut self, objective: &dyn Objective) -> Result<Report> {
        let config = &self.config;
        config.check()?;
        let weights = objective.weights();
        let mut state = State::new(weights.values()?);
        let checkpoints = self.checkpoints.as_ref().map(|checkpoints| {
            (checkpoints, Identity { config: config.clone(), seed: self.seed, label: checkpoints.label.clone() })
        });
        if let Some((checkpoints, identity)) = checkpoints.as_ref().filter(|(checkpoints, _)| checkpoints.path.exists())
        {
            state.restore(weights, &checkpoints.path, identity)?;
        }
        let runtime = Runtime::current();
        let optimizer: &mut dyn Optimizer =
            match runtime.gpu.as_ref().filter(|_| weights.tracked().dtype() == DType::F32) {
                Some(gpu) => &mut DeviceOptimizer::new(config, weights, gpu, &state)?,
                None => &mut HostOptimizer::new(config, weights, runtime.arch),
            };

        let root = Stream::new(self.seed);
        let steps = root.named("steps");
        let validation = root.named("validation");
        let earlier = state.counters.report.seconds;
        let started = Instant::now();
        let mut saved = started;
        // A GPU's steps are counted in the report once their losses are read.
        let mut step_count = state.counters.report.steps;
        while !is_finished(config, &state.counters.report) {
            let step = Step { index: step_count, total: config.steps };
            start_step(config, objective, optimizer, &mut state, step, steps.numbered(step_count as u64))?;
            step_count += 1;
            let is_overdue = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            let is_cancelled = self.cancellation.is_cancelled();
            let is_stopping = is_overdue || is_cancelled;
            let checkpoint =
                checkpoints.as_ref().filter(|(checkpoints, _)| is_stopping || saved.elapsed() >= checkpoints.every);
            let is_snapshot_due = self.snapshot_steps.contains(&step_count);
            let is_state_needed = checkpoint.is_some()
                || is_snapshot_due
                || step_count == config.steps
                || is_due(config, config.validate_every, step_count);
            if !(is_state_needed || is_stopping || optimizer.is_log_due()) {
                continue;
            }

            let losses = optimizer.take_losses(&mut state)?;
            if is_state_needed {
                optimizer.store_state(&mut state, checkpoint.is_some())?;
            }
            for loss in losses {
                record_loss(config, &mut state, loss)?;
                record_progress(config, objective, &mut state, &validation)?;
                state.counters.report.seconds = earlier + started.elapsed().as_secs_f64();
                if state.counters.report.steps < step_count {
                    (self.progress)(&state.counters.report);
                }
            }
            // A snapshot precedes its step's checkpoint, so that a resumed run cannot miss it.
            if is_snapshot_due {
                with_averaged_weights(config, objective, &state, || (self.save_snapshot)(step_count))?;
            }
            if let Some((checkpoints, identity)) = checkpoint {
                state.save(weights, &checkpoints.path, identity)?;
                saved = Instant::now();
            }
            (self.progress)(&state.counters.report);
            if is_cancelled {
                return Err(Error::Cancelled);
            }
            if is_overdue && !is_finished(config, &state.counters.report) {
                return Err(Error::Deadline { step_count });
            }
        }
        optimizer.finish()?;
        if state.counters.report.best.is_some() {
            weights.set(&state.best)?;
        } else if config.average_over > 1 {
            weights.set(&state.average)?;
        }
        Ok(state.counters.report)
    }
}

fn is_finished(config: &TrainConfig, report: &Report) -> bool {
    let stalled = |best: BestValidation| {
        config.patience > 0 && report.steps >= best.step + config.patience * config.validate_every
    };
    report.steps >= config.steps || report.best.is_some_and(stalled)
}

/// Whether something that happens once in `interval` steps, and after the last, follows step `step_count`.
fn is_due(config: &TrainConfig, interval: usize, step_count: usize) -> bool {
    interval > 0 && (step_count.is_multiple_of(interval) || step_count == config.steps)
}

/// Starts the updates of one step.
fn start_step(
    config: &TrainConfig,
    objective: &dyn Objective,
    optimizer: &mut dyn Optimizer,
    state: &mut State,
    step: Step,
    mut rng: Stream,
) -> Result<()> {
    let schedule = objective.get_auxiliary_schedule();
    let rate = config.rate(step.index);
    for _ in 0..schedule.separate_updates {
        let terms = &[LossTerm::new("auxiliary", objective.auxiliary_loss(step, &mut rng)?)];
        let request =
            UpdateRequest { terms, is_group_updated: [false, true], rate, average_fraction: 0.0, is_step: false };
        optimizer.apply_update(state, request)?;
    }
    let request = UpdateRequest {
        terms: &objective.compute_loss_terms(step, &mut rng)?,
        is_group_updated: [true, schedule.is_joint],
        rate,
        // Early on the average covers the last fifth of the steps, so that it forgets the first weights.
        average_fraction: match config.average_over {
            1 => 0.0,
            window => 1.0 / window.min(step.index / 5 + 1) as f32,
        },
        is_step: true,
    };
    optimizer.apply_update(state, request)
}

/// Counts a step, which has no `loss` if it was skipped.
fn record_loss(config: &TrainConfig, state: &mut State, loss: Option<StepLoss>) -> Result<()> {
    let counters = &mut state.counters;
    counters.report.steps += 1;
    if let Some(StepLoss { total, terms }) = loss {
        counters.failures_in_a_row = 0;
        counters.recent = (counters.recent.0 + total, counters.recent.1 + 1);
        for &(name, value) in terms.iter().filter(|_| terms.len() > 1) {
            *counters.recent_terms.entry(name.into()).or_default() += value;
        }
    } else {
        counters.report.skipped += 1;
        counters.failures_in_a_row += 1;
        if counters.failures_in_a_row >= MAX_CONSECUTIVE_FAILURES.min(config.steps) {
            let step = counters.report.steps;
            let run = counters.failures_in_a_row;
            return Err(Error::Diverged { step, run, learning_rate: config.learning_rate });
        }
    }
    Ok(())
}

/// Runs `action` with the running average, if there is one, in place of the objective's weights.
fn with_averaged_weights<T>(
    config: &TrainConfig,
    objective: &dyn Objective,
    state: &State,
    action: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let latest = objective.weights().values()?;
    objective.weights().set(if config.average_over > 1 { &state.average } else { &latest })?;
    let outcome = action();
    objective.weights().set(&latest)?;
    outcome
}

/// Validates and extends the loss curve, when either is due.
fn record_progress(config: &TrainConfig, objective: &dyn Objective, state: &mut State, rng: &Stream) -> Result<()> {
    let step = state.counters.report.steps;
    let mut validation = None;
    if is_due(config, config.validate_every, step) {
        let candidate = with_averaged_weights(config, objective, state, || {
            validation = objective.validation(&mut rng.clone())?.filter(|loss| loss.is_finite());
            objective.weights().values()
        })?;
        if let Some(loss) = validation.filter(|&loss| state.counters.report.best.is_none_or(|best| loss < best.loss)) {
            state.counters.report.best = Some(BestValidation { step, loss });
            state.best = candidate;
        }
    }
    if validation.is_some() || is_due(config, config.steps.div_ceil(CURVE_POINTS), step) {
        let (sum, count) = std::mem::take(&mut state.counters.recent);
        let term_sums = std::mem::take(&mut state.counters.recent_terms);
        state.counters.report.curve.push(CurvePoint {
            step,
            loss: (count > 0).then(|| sum / count as f64),
            terms: term_sums.into_iter().map(|(name, sum)| (name, sum / count as f64)).collect(),
            validation,
        });
    }
    Ok(())
}
