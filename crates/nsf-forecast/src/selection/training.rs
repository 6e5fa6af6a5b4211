//! Trains one neural flow, with early stopping on held-out rows.

use anyhow::Result;
use nsf_core::{Error, Stream, TrainConfig, Trainer};

use super::checkpoints::CheckpointDirectory;
use super::comparison::average_losses;
use super::split::Fold;
use crate::evaluate::cases::list_cases;
use crate::model::linear::LinearBase;
use crate::model::markov::MarkovFlow;
use crate::model::markov::density::{MarkovCase, SampleBudget};
use crate::model::markov::frame::{Frame, MarkovSeries};
use crate::model::predictor::NeuralFlow;
use crate::model::recurrent::training::{Examples, RecurrentObjective};
use crate::preprocess::Segment;
use crate::{Monitor, Progress};

/// A direct or latent flow is validated on the next row, and on rows at least these fractions of its reach ahead.
const VALIDATION_DISTANCES: [f64; 3] = [0.0, 1.0 / 16.0, 0.5];
const MAX_VALIDATION_CASES: usize = 3000;
const VALIDATION_BUDGET: SampleBudget = SampleBudget { count: 4, includes_targets: false };

/// At most about `max_count` of the cases, in short runs, which lets a filter serve several at once.
pub(super) fn thin_cases<T: Copy>(cases: Vec<T>, max_count: usize) -> Vec<T> {
    cases
        .chunks(max_count.div_ceil(100).min(32))
        .step_by(cases.len().div_ceil(max_count).max(1))
        .flatten()
        .copied()
        .collect()
}

/// Held-out rows, each from the last row at least this `fraction` of the reach before it, and at most twice the reach.
/// `encoded` has their series.
pub(super) fn list_distant_cases<'a>(
    frame: &Frame,
    fold: &Fold<'a>,
    encoded: &'a [MarkovSeries<'a>],
    fraction: f64,
    max_count: usize,
) -> Vec<MarkovCase<'a>> {
    let columns: Vec<usize> = frame.variables.iter().map(|variable| variable.column).collect();
    let mut cases = Vec::new();
    for (segment, series) in fold.held_out.iter().zip(encoded) {
        let times = &segment.series.timeline.times;
        let find_origin = |row: usize| {
            let origin =
                times[..row].partition_point(|time| times[row] - time >= fraction * frame.reach).checked_sub(1);
            origin.filter(|&origin| times[row] - times[origin] <= 2.0 * frame.reach)
        };
        cases.extend(list_cases(segment, &columns, find_origin).into_iter().map(|case| MarkovCase { series, case }));
    }
    thin_cases(cases, max_count)
}

pub(super) struct FlowTrainer<'a> {
    pub seed: u64,
    pub checkpoints: Option<&'a CheckpointDirectory<'a>>,
    pub monitor: &'a Monitor<'a>,
}

impl FlowTrainer<'_> {
    /// Trains `flow` on the fold, and returns the step whose weights it kept.
    pub fn train(
        &self,
        name: &str,
        flow: &NeuralFlow,
        base: &LinearBase,
        fold: &Fold,
        config: &TrainConfig,
    ) -> Result<usize> {
        let show = |step: usize| (self.monitor.progress)(Progress { candidate: name, step, steps: config.steps });
        let mut trainer = Trainer::new(config, self.seed)
            .with_progress(|report| show(report.steps))
            .with_cancellation(self.monitor.cancellation.clone());
        if let Some(directory) = self.checkpoints {
            trainer = trainer.with_checkpoints(directory.get_checkpoints(name));
        }
        let rng = &mut Stream::new(self.seed).named("examples");
        let report = match flow {
            NeuralFlow::Markov(flow) => train_markov(flow, fold, trainer, rng)?,
            NeuralFlow::Recurrent(flow) => {
                let segments: Vec<_> =
                    fold.training.iter().map(|one| Segment { series: one.series, rows: 1..one.row_count }).collect();
                let training = Examples::new(flow, base, &segments, rng)?;
                trainer.run(&RecurrentObjective::new(
                    flow,
                    &training,
                    &Examples::new(flow, base, &fold.held_out, rng)?,
                )?)?
            }
        };
        show(config.steps);
        Ok(report.best.map_or(report.steps, |best| best.step))
    }
}

fn train_markov(flow: &MarkovFlow, fold: &Fold, trainer: Trainer, rng: &mut Stream) -> Result<nsf_core::Report> {
    let frame = &flow.frame;
    let encoded: Vec<_> = fold.held_out.iter().map(|segment| frame.encode(segment.series, None)).collect();
    let mut cases = Vec::new();
    for fraction in VALIDATION_DISTANCES
        .into_iter()
        .filter(|&fraction| fraction == 0.0 || fraction * frame.reach > frame.median_step)
    {
        cases.extend(list_distant_cases(frame, fold, &encoded, fraction, MAX_VALIDATION_CASES));
    }
    let validate = |rng: &mut Stream| {
        let losses =
            flow.predict(&cases, VALIDATION_BUDGET, rng, |_, prediction| match prediction.columns_without_density {
                0 => -prediction.log_density,
                _ => f64::MAX,
            });
        losses.map(average_losses).map_err(|error| Error::Invalid(format!("{error:#}")))
    };
    let validation = (!cases.is_empty()).then_some(&validate as nsf_core::Validation);
    Ok(nsf_core::fit(flow.get_network(), &flow.build_dataset(&fold.training, rng)?, trainer, validation)?)
}
