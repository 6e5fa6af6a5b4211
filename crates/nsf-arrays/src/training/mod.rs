//! Fits a model to observed paths, keeping the weights that are best on held-out ones.

pub(crate) mod defaults;
mod statistics;

use nsf_core::{Dataset, Report, Result, Series, Stream, Trainer, Validation};
use nsf_nn::{CancellationToken, Step, require};
use serde_json::{Map, Value};

use self::defaults::{configure_network, configure_training};
use self::statistics::{DataStatistics, fit_time_scale};
use crate::model::Description;
use crate::scaling::Standardizer;
use crate::spec::apply_overrides;
use crate::trajectory::check_paths;
use crate::{ArrayModel, ModelSpec, Trajectory};

/// One path in so many is held out. Of fewer paths, that fraction of each one's rows is.
const HELD_OUT_INTERVAL: usize = 10;
/// The batches whose mean loss is a validation.
const VALIDATION_BATCHES: usize = 16;

/// How a model is trained.
#[derive(Clone)]
pub struct Training<'a> {
    /// The number of steps. If not given, more rows get more.
    pub steps: Option<usize>,
    /// The seed.
    pub seed: u64,
    /// Fields of [`TrainConfig`](nsf_core::TrainConfig) that replace the preset's.
    pub overrides: Map<String, Value>,
    /// It is called after each step.
    pub progress: &'a (dyn Fn(Step) + Sync),
    /// Once it is cancelled, training ends with [`Error::Cancelled`](nsf_core::Error::Cancelled).
    pub cancellation: CancellationToken,
}

impl Default for Training<'_> {
    fn default() -> Self {
        Self { steps: None, seed: 0, overrides: Map::new(), progress: &|_| {}, cancellation: Default::default() }
    }
}

/// The result of a fit.
#[derive(Debug)]
pub struct FittedModel {
    /// The model.
    pub model: ArrayModel,
    /// How training went. Its losses are in standardised units.
    pub report: Report,
}

/// Removes some paths, or the ends of all, from `series`, and returns them.
fn split_off_validation(series: &mut Vec<Series>) -> Vec<Series> {
    if series.len() >= HELD_OUT_INTERVAL {
        let mut indices = 1usize..;
        let is_held_out = |_: &mut Series| indices.next().is_some_and(|index| index.is_multiple_of(HELD_OUT_INTERVAL));
        return series.extract_if(.., is_held_out).collect();
    }
    let split_off_end = |one: &mut Series| {
        let boundary = one.len() - one.len() / HELD_OUT_INTERVAL;
        let end = one.slice(boundary - 1..one.len());
        *one = one.slice(0..boundary);
        end
    };
    series.iter_mut().filter(|one| one.len() >= HELD_OUT_INTERVAL).map(split_off_end).collect()
}

impl ArrayModel {
    /// Trains a new model on `paths`.
    pub fn fit(spec: &ModelSpec, paths: &[Trajectory], training: &Training) -> Result<FittedModel> {
        Self::new(spec)?;
        check_paths(paths, spec.dim, spec.latent_dim.is_some())?;
        require!(paths.iter().any(|path| path.times.len() > 1), "`paths` needs a path of at least two times");
        let standardizer = Standardizer::fit(paths, spec.dim)?;
        let time_scale = fit_time_scale(paths, spec)?;
        let usable = paths.iter().filter(|path| path.times.len() > 1);
        let mut series = usable.map(|path| path.to_series(&standardizer, &time_scale)).collect::<Result<Vec<_>>>()?;
        let statistics = DataStatistics::measure(&series, time_scale.short_step);
        let config = configure_training(spec, &statistics, training.steps);
        let config = apply_overrides("train", &config, &training.overrides)?;
        let description = Description {
            spec: spec.clone(),
            config: configure_network(spec, Some(&statistics))?,
            standardizer,
            time_scale,
            is_fitted: true,
        };
        let model = Self::build(description, training.seed)?;

        let network = model.network.as_forecaster();
        let held_out = if config.validate_every > 0 { split_off_validation(&mut series) } else { Vec::new() };
        let held_out = (!held_out.is_empty()).then(|| Dataset::new(held_out)).transpose()?;
        let validate = held_out.as_ref().map(|data| {
            let last_step = Step { index: config.steps, total: config.steps };
            move |rng: &mut Stream| -> Result<f64> {
                let compute_loss = |_| {
                    let loss = network.loss(&network.weights().detached(), data, last_step, rng)?;
                    Ok(f64::from(loss.to_scalar::<f32>()?) / VALIDATION_BATCHES as f64)
                };
                (0..VALIDATION_BATCHES).map(compute_loss).sum()
            }
        });
        let trainer = Trainer::new(&config, training.seed)
            .with_progress(|report| (training.progress)(Step { index: report.steps, total: config.steps }))
            .with_cancellation(training.cancellation.clone());
        let validation = validate.as_ref().map(|validate| validate as Validation);
        let report = nsf_core::fit(network, &Dataset::new(series)?, trainer, validation)?;
        Ok(FittedModel { model, report })
    }
}
