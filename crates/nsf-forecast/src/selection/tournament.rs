//! Compares the candidates on held-out rows, and fits the winner to all rows.
//!
//! The linear base is chosen first, shared or per series. Each neural flow then challenges the best so far. A flow reads
//! the static covariates only if it is then clearly better, and no worse on any variable.

use anyhow::{Result, ensure};
use nsf_core::{Error, TrainConfig};
use nsf_nn::map_parallel;
use rayon::prelude::*;

use super::candidates::Candidate;
use super::comparison::Evaluation;
use super::split::{Fold, Split, count_rows};
use super::step_length::select_step_length;
use super::training::{FlowTrainer, thin_cases};
use crate::evaluate::cases::list_cases;
use crate::evaluate::references::Reference;
use crate::evaluate::score::list_scored_columns;
use crate::model::linear::{LinearBase, LinearSettings};
use crate::model::predictor::{NeuralFlow, Predictor};
use crate::model::recurrent::RecurrentFlow;
use crate::preprocess::{Prefix, Preprocessor};
use crate::{Kind, Settings, Trial};

/// The most held-out rows that a candidate is scored on, and the samples for all of them.
const MAX_SCORED_ROWS: usize = 20_000;
const TOTAL_SAMPLES: usize = 200_000;
/// Series get fits of their own from this median length on, unless a shared one is clearly better.
const MIN_SEPARATE_ROWS: f64 = 20.0;
/// Seasonal series differ too much for one direct or latent flow if their own fits gain more nats a variable than this.
const MAX_SEPARATION_GAIN: f64 = 0.25;
/// With more training rows, the linear candidates are preliminary fits.
const MIN_PRELIMINARY_ROWS: usize = 3000;

pub(super) struct Tournament<'a> {
    pub preprocessor: &'a Preprocessor,
    pub linear_settings: &'a LinearSettings,
    pub settings: &'a Settings,
    pub split: &'a Split<'a>,
    /// Those of the whole data, for a column that is constant in a fold's training rows.
    pub references: &'a [Option<Reference>],
    pub trainer: FlowTrainer<'a>,
}

/// A candidate after training.
pub(super) struct Entry {
    pub name: String,
    candidate: Option<Candidate>,
    steps: usize,
    /// For each fold.
    predictors: Vec<Predictor>,
    pub evaluation: Evaluation,
}

pub(super) struct Outcome {
    pub winner: Entry,
    pub trials: Vec<Trial>,
}

/// The periods that the seasonal naive forecast of `column` may use: those that were found, or else the calendar's.
pub(super) fn list_periods(base: &LinearBase, column: usize) -> Vec<f64> {
    let fitted = base.shared[column].as_ref().map(|fit| &fit.seasons.periods).filter(|periods| !periods.is_empty());
    fitted.unwrap_or(&base.settings.calendar_periods).clone()
}

fn name_candidate(candidate: Candidate, reads_statics: bool) -> String {
    candidate.get_name() + if reads_statics { ", static" } else { "" }
}

fn name_fold(name: &str, index: usize) -> String {
    if index == 0 { name.into() } else { format!("{name}, fold {}", index + 1) }
}

fn get_base(predictor: &Predictor) -> &LinearBase {
    predictor.base.as_ref().expect("a candidate has a base")
}

/// Whether `error` is a cancellation or a failure to read or write a checkpoint, for which no candidate is at fault.
fn is_external(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::File { .. } | Error::Cancelled))
        || matches!(error.downcast_ref(), Some(crate::Error::Cancelled))
}

fn drop_on_failure<T>(name: &str, result: Result<T>, warnings: &mut Vec<String>) -> Result<Option<T>> {
    match result {
        Err(error) if !is_external(&error) => {
            warnings.push(format!("the candidate \"{name}\" was dropped: {error:#}"));
            Ok(None)
        }
        result => result.map(Some),
    }
}

impl Tournament<'_> {
    fn create_predictor(&self, base: LinearBase, flow: Option<NeuralFlow>) -> Predictor {
        Predictor { preprocessor: self.preprocessor.clone(), base: Some(base), flow }
    }

    fn evaluate(&self, predictors: &[Predictor], references: &[Vec<Option<Reference>>]) -> Result<Evaluation> {
        let mut evaluation = Evaluation::default();
        for ((predictor, fold), references) in predictors.iter().zip(&self.split.folds).zip(references) {
            let columns = list_scored_columns(references);
            let cases =
                fold.held_out.iter().flat_map(|segment| list_cases(segment, &columns, |row| row.checked_sub(1)));
            let cases = thin_cases(cases.collect(), MAX_SCORED_ROWS);
            let (rows, paths) = rayon::join(
                || predictor.score_cases(&cases, references, TOTAL_SAMPLES, self.trainer.monitor),
                || predictor.score_paths(&fold.held_out, self.settings.seed),
            );
            let rows = rows?;
            evaluation.totals.add_rows(&cases, &rows, references);
            evaluation.rows.extend(rows);
            evaluation.paths.extend(paths?);
        }
        Ok(evaluation)
    }

    fn enter_linear(&self, name: &str, bases: Vec<LinearBase>, references: &[Vec<Option<Reference>>]) -> Result<Entry> {
        let predictors: Vec<Predictor> = bases.into_iter().map(|base| self.create_predictor(base, None)).collect();
        Ok(Entry {
            name: name.into(),
            candidate: None,
            steps: 0,
            evaluation: self.evaluate(&predictors, references)?,
            predictors,
        })
    }

    fn configure_training(&self, candidate: Candidate) -> TrainConfig {
        let row_count = count_rows(&self.split.folds[0].training);
        candidate.configure_training(list_scored_columns(self.references).len(), row_count, self.settings)
    }

    fn enter_neural(
        &self,
        candidate: Candidate,
        reads_statics: bool,
        linear: &Entry,
        references: &[Vec<Option<Reference>>],
    ) -> Result<Entry> {
        let name = name_candidate(candidate, reads_statics);
        let control_count =
            if reads_statics { self.preprocessor.controls.len() } else { self.linear_settings.control_count };
        let mut predictors = Vec::new();
        let mut total_steps = 0;
        for (index, (fold, linear)) in self.split.folds.iter().zip(&linear.predictors).enumerate() {
            let base =
                if candidate == Candidate::Recurrent { get_base(linear).clone() } else { get_base(linear).to_shared() };
            let seed = self.settings.seed.wrapping_add(index as u64);
            let flow = match predictors.first().and_then(Predictor::get_recurrent) {
                Some(first) => NeuralFlow::Recurrent(RecurrentFlow::new(first.spec.clone(), base.shared.len(), seed)?),
                None => candidate.create_flow(&base, &fold.training, control_count, self.settings)?,
            };
            let name = name_fold(&name, index);
            total_steps += self.trainer.train(&name, &flow, &base, fold, &self.configure_training(candidate))?;
            let flow = match flow {
                NeuralFlow::Markov(flow) => NeuralFlow::Markov(select_step_length(flow, fold)?),
                recurrent => recurrent,
            };
            predictors.push(self.create_predictor(base, Some(flow)));
        }
        let evaluation = self.evaluate(&predictors, references)?;
        ensure!(evaluation.is_finite(), "its forecasts of the held-out rows are not finite");
        Ok(Entry { name, candidate: Some(candidate), steps: total_steps / predictors.len(), predictors, evaluation })
    }

    pub fn run(&self, warnings: &mut Vec<String>) -> Result<Outcome> {
        let folds = &self.split.folds;
        let monitor = self.trainer.monitor;
        let settings = LinearSettings {
            is_preliminary: count_rows(&folds[0].training) > MIN_PRELIMINARY_ROWS,
            ..self.linear_settings.clone()
        };
        let shared: Vec<LinearBase> = folds
            .par_iter()
            .map(|fold| LinearBase::fit_shared(&fold.training, &settings, monitor))
            .collect::<Result<_>>()?;
        let fit_references = |(fold, base): (&Fold, &LinearBase)| {
            let fit_column = |(column, whole): (usize, &Option<Reference>)| {
                whole.as_ref().map(|whole| {
                    Reference::fit(&fold.training, column, &list_periods(base, column)).unwrap_or_else(|| whole.clone())
                })
            };
            self.references.iter().enumerate().map(fit_column).collect()
        };
        let references: Vec<Vec<_>> = folds.iter().zip(&shared).map(fit_references).collect();
        let periods = shared[0].shared.iter().flatten().flat_map(|fit| &fit.seasons.periods);
        let is_seasonal = periods.clone().any(|&period| settings.is_external(period));
        let mut candidates = Candidate::list(&shared[0], &folds[0], self.settings)?;

        let is_panel = folds[0].training.len() > 1;
        let mut entries = Vec::new();
        if is_panel && self.split.median_length >= MIN_SEPARATE_ROWS {
            let separate = folds
                .iter()
                .zip(&shared)
                .map(|(fold, base)| base.fit_separately(&fold.training, "linear, per series", monitor));
            entries.push(self.enter_linear("linear, per series", separate.collect::<Result<_>>()?, &references)?);
        }
        entries.push(self.enter_linear(if is_panel { "linear, shared" } else { "linear" }, shared, &references)?);
        let challenge = |entries: &[Entry], best: usize, next: usize| {
            // A random walk's held-out rows often return to its earlier levels by chance, which flatters the paths of a
            // flow that reverts. Its transitions must be better too.
            let is_markov = entries[next].candidate.is_some_and(|candidate| candidate != Candidate::Recurrent);
            if entries[next].evaluation.beats(&entries[best].evaluation, is_markov) { next } else { best }
        };
        let linear_count = entries.len();
        let separation_gain = entries[linear_count - 1].evaluation.compute_nll() - entries[0].evaluation.compute_nll();
        if self.settings.model == Kind::Auto
            && is_seasonal
            && separation_gain > MAX_SEPARATION_GAIN * self.references.len() as f64
        {
            candidates.retain(|&candidate| candidate == Candidate::Recurrent);
        }
        let mut best = (1..linear_count).fold(0, |best, next| challenge(&entries, best, next));

        let linear = best;
        let mut enter_all = |entries: &mut Vec<Entry>, candidates: &[Candidate], reads_statics: bool| -> Result<()> {
            let results = map_parallel(candidates, candidates.len().max(1), |&one| {
                self.enter_neural(one, reads_statics, &entries[linear], &references)
            })?;
            for (&candidate, result) in candidates.iter().zip(results) {
                entries.extend(drop_on_failure(&name_candidate(candidate, reads_statics), result, warnings)?);
            }
            Ok(())
        };
        enter_all(&mut entries, &candidates, false)?;
        if self.settings.model != Kind::Auto && entries.len() > linear_count {
            best = linear_count;
        }
        best = (linear_count..entries.len()).fold(best, |best, next| challenge(&entries, best, next));
        if is_panel && !settings.static_groups.is_empty() {
            let first = entries.len();
            candidates.retain(|&candidate| entries[best].candidate.is_none_or(|winner| winner == candidate));
            enter_all(&mut entries, &candidates, true)?;
            let incumbent = &entries[best].evaluation;
            let harmless = (first..entries.len()).filter(|&next| !entries[next].evaluation.harms_a_variable(incumbent));
            best = harmless.fold(best, |best, next| challenge(&entries, best, next));
        }
        let create_trial = |entry: &Entry| Trial {
            name: entry.name.clone(),
            steps: entry.steps,
            nll: entry.evaluation.compute_nll(),
            relative_crps: Some(entry.evaluation.compute_relative_crps(&entries[0].evaluation)),
        };
        let trials = entries.iter().map(create_trial).filter(|trial| trial.nll.is_finite()).collect();
        Ok(Outcome { winner: entries.swap_remove(best), trials })
    }

    /// The winner, with its base fitted to `all` series and its flow trained a little more on the `subset` of them.
    pub fn finish(
        &self,
        winner: Entry,
        all: &[Prefix],
        subset: Vec<Prefix>,
        warnings: &mut Vec<String>,
    ) -> Result<Predictor> {
        let shared = LinearBase::fit_shared(all, self.linear_settings, self.trainer.monitor)?;
        let base = match get_base(&winner.predictors[0]).own {
            Some(_) if all.len() > 1 => shared.fit_separately(all, "linear, on all rows", self.trainer.monitor)?,
            Some(_) => shared,
            None => shared.to_shared(),
        };
        let Some(candidate) = winner.candidate else { return Ok(self.create_predictor(base, None)) };
        let usual = self.configure_training(candidate);
        let config = TrainConfig {
            steps: winner.steps / 3,
            learning_rate: usual.learning_rate / 3.0,
            validate_every: 0,
            ..usual
        };
        let fold = Fold { training: subset, held_out: Vec::new() };
        // The folds' recurrent flows become one ensemble.
        let flow_count = if candidate == Candidate::Recurrent { usize::MAX } else { 1 };
        let mut result = None;
        for (index, flow) in
            winner.predictors.into_iter().take(flow_count).filter_map(|predictor| predictor.flow).enumerate()
        {
            let name = name_fold("the winner on all rows", index);
            let selected = flow.list_weights()[0].values()?;
            let trained =
                (config.steps > 0).then(|| self.trainer.train(&name, &flow, &base, &fold, &config)).transpose();
            if drop_on_failure(&name, trained, warnings)?.is_none() {
                flow.list_weights()[0].set(&selected)?;
            }
            match (&mut result, flow) {
                (Some(NeuralFlow::Recurrent(first)), NeuralFlow::Recurrent(next)) => {
                    first.networks.extend(next.networks)
                }
                (_, flow) => result = Some(flow),
            }
        }
        Ok(self.create_predictor(base, result))
    }
}
