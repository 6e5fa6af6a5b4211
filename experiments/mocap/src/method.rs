//! A row of the table: a reference forecast or a trained model. Neither is ever handed a frame after the context.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use anyhow::{Result, bail};
use baselines::SolverConfig;
use nsf_core::parts::to_vec;
use nsf_core::{Dataset, Forecaster, Query, Series, Stream, TrainConfig};
use nsf_lab::{Model, Standardizer};
use serde::{Deserialize, Serialize};

use crate::data::{Setup, on_scale};
use crate::reference::{FittedReference, Reference};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub reference: Option<Reference>,
    pub model: Option<Model>,
    #[serde(default)]
    pub train: TrainConfig,
    /// Pairs of a Latent NSF's coordinates that turn, starting at the harmonics of the training data's period.
    #[serde(default)]
    pub turning_pairs: usize,
    /// Whether the model sees the file's units, instead of one common scale.
    #[serde(default)]
    pub raw_units: bool,
    /// Further solvers to forecast the test walks with, by name. They take whole steps, whatever the frame rate.
    #[serde(default)]
    pub solvers: BTreeMap<String, SolverConfig>,
}

impl Settings {
    /// The model's settings, completed from the training data, or with a placeholder period where there is none yet.
    pub fn complete_model(&self, data: Option<&Dataset>) -> Result<Option<Model>> {
        let mut model = self.model.clone();
        match (&mut model, self.reference, self.turning_pairs) {
            (Some(_), Some(_), _) | (None, None, _) => bail!("a method needs either a `model` or a `reference`"),
            (_, _, 0) => {}
            (Some(Model::LatentNsf(config)), _, pairs @ ..=128) => {
                let period = data.map_or(1.0, Dataset::find_period);
                config.flow.turning = (1..=pairs).map(|harmonic| TAU * harmonic as f64 / period).collect();
            }
            _ => bail!("turning_pairs is for a Latent NSF, and at most 128"),
        }
        Ok(model)
    }

    /// Calls `action` with `model`, which has no name, and then with its weights under each of the further solvers.
    pub fn for_each_solver(
        &self,
        model: &dyn Forecaster,
        width: usize,
        mut action: impl FnMut(Option<&str>, &dyn Forecaster) -> Result<()>,
    ) -> Result<()> {
        action(None, model)?;
        for (config, (name, &solver)) in self.model.iter().cycle().zip(&self.solvers) {
            let variant = config.with_solver(solver, true)?.build(width, 0)?;
            variant.weights().set(&model.weights().values()?)?;
            action(Some(name), &*variant)?;
        }
        Ok(())
    }
}

/// Samples of the scored frames in the file's units, each `[samples, frames, channels]`.
pub struct Forecast {
    /// Without observation noise.
    pub decoded: Vec<f32>,
    /// With it. A reference has no variance, and so none of these.
    pub observed: Option<Vec<f32>>,
}

pub enum Method<'a> {
    Reference(FittedReference<'a>),
    Trained(&'a dyn Forecaster, &'a Standardizer),
}

impl Method<'_> {
    pub fn forecast(&self, context: &Series, setup: Setup, samples: usize, rng: &Stream) -> Result<Forecast> {
        match self {
            Self::Reference(reference) => Ok(Forecast { decoded: reference.forecast(context, setup), observed: None }),
            Self::Trained(model, scale) => {
                let context = on_scale(scale, context)?;
                let times = setup.scored_times();
                let sample = |observation_noise: bool| -> Result<Vec<f32>> {
                    let query = Query { observation_noise, ..Query::new(&times, samples) };
                    Ok(scale.undo(&to_vec(&model.forecast(&context, &query, &mut rng.clone())?)?))
                };
                Ok(Forecast { decoded: sample(false)?, observed: Some(sample(true)?) })
            }
        }
    }
}
