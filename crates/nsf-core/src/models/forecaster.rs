//! What every model offers: a loss, forecasts and a count of its cost.

use std::path::Path;

use nsf_nn::{
    AuxiliarySchedule, LossTerm, Objective, Report, Result, Step, Stream, Tensor, Trainer, Weights, require, store,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data::series::{Dataset, Series, check_times};
use crate::transition::context::TimePoint;

/// How a flow reaches several times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SamplingMode {
    /// Each time in a transition of its own from the start. Each marginal distribution is right, but the samples form no path.
    OneStep,
    /// From each time to the next, which gives paths.
    Recursive,
}

/// What to forecast.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// Increasing times, none before the history's last.
    pub times: &'a [f64],
    /// A row of controls for each time, end to end, for a model that has controls.
    pub controls: &'a [f32],
    /// Samples at each time.
    pub samples: usize,
    /// How a flow gets there. A solver always gives paths, and so does a flow with controls.
    pub reach: SamplingMode,
    /// Whether a latent model adds its observation noise.
    pub observation_noise: bool,
}

impl<'a> Query<'a> {
    /// One-step samples, observation noise included.
    pub fn new(times: &'a [f64], samples: usize) -> Self {
        Self { times, controls: &[], samples, reach: SamplingMode::OneStep, observation_noise: true }
    }

    /// Fails unless the query can be answered from `start`.
    pub fn check(&self, start: TimePoint) -> Result<()> {
        require!(self.samples > 0 && !self.times.is_empty(), "a forecast needs at least one time and one sample");
        require!(
            self.controls.len() == self.times.len() * start.controls.len()
                && self.controls.iter().all(|control| control.is_finite()),
            "the model needs {} finite controls for each of the {} times, but {} numbers were given",
            start.controls.len(),
            self.times.len(),
            self.controls.len()
        );
        check_times(Some(start.time), self.times)
    }

    pub(crate) fn time_point(&self, index: usize) -> TimePoint<'a> {
        let width = self.controls.len() / self.times.len();
        TimePoint { time: self.times[index], controls: &self.controls[index * width..][..width] }
    }
}

/// A probabilistic model of time series.
pub trait Forecaster: Send + Sync {
    /// Its weights.
    fn weights(&self) -> &Weights;

    /// The kind of its files, and all that is needed to build it again.
    fn describe(&self) -> (&'static str, serde_json::Value);

    /// Writes its settings and weights as one safetensors file.
    fn save(&self, path: &Path) -> Result<()> {
        let (kind, settings) = self.describe();
        store::save(path, kind, &settings, &self.weights().to_arrays()?)
    }

    /// Takes the weights that a model of the same settings saved.
    fn load_weights(&self, path: &Path) -> Result<()> {
        store::load_into(path, self.describe().0, |_: serde_json::Value, arrays| self.weights().set_arrays(&arrays))
    }

    /// Sets whatever it takes straight from the data. [`fit`] calls it before the first step.
    fn initialise(&self, _data: &Dataset) -> Result<()> {
        Ok(())
    }

    /// Sets whatever it takes from its trained networks and the data. [`fit`] calls it after the last step.
    fn finalise(&self, _data: &Dataset) -> Result<()> {
        Ok(())
    }

    /// The training loss under `weights`, on a batch that it samples from `data`.
    fn loss(&self, weights: &Tensor, data: &Dataset, step: Step, rng: &mut Stream) -> Result<Tensor>;

    /// The same loss as named terms, each of which gets a training curve.
    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        Ok(vec![LossTerm::new("loss", self.loss(weights, data, step, rng)?)])
    }

    /// When its auxiliary weights are updated.
    fn get_auxiliary_schedule(&self) -> AuxiliarySchedule {
        AuxiliarySchedule::default()
    }

    /// The loss for the updates of the auxiliary weights alone.
    fn auxiliary_loss(&self, weights: &Tensor, data: &Dataset, step: Step, rng: &mut Stream) -> Result<Tensor> {
        self.loss(weights, data, step, rng)
    }

    /// Samples of what follows `history`, as `[samples, times, variables]`.
    /// With an empty history, a latent model starts from its prior at time 0.
    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor>;

    /// Operations to carry one sample of the state across `dt`: 2 for a multiply-add, 1 for any other.
    fn flops(&self, dt: f64) -> Result<usize>;
}

/// Reads a model that is built from its number of variables, its settings and a seed.
pub(crate) fn load<C: DeserializeOwned, M: Forecaster>(
    path: &Path,
    kind: &str,
    new: fn(usize, &C, u64) -> Result<M>,
) -> Result<M> {
    store::load_into(path, kind, |(width, config), arrays| {
        let model = new(width, &config, 0)?;
        model.weights().set_arrays(&arrays).map(|()| model)
    })
}

/// Scores a model on held-out data; lower is better.
pub type Validation<'a> = &'a dyn Fn(&mut Stream) -> Result<f64>;

/// Trains `model` on `data`. With a `validation` that the trainer's settings call for, it keeps the best weights.
pub fn fit(model: &dyn Forecaster, data: &Dataset, trainer: Trainer, validation: Option<Validation>) -> Result<Report> {
    model.initialise(data)?;
    let report = trainer.run(&Fitting { model, data, validation })?;
    model.finalise(data)?;
    Ok(report)
}

struct Fitting<'a> {
    model: &'a dyn Forecaster,
    data: &'a Dataset,
    validation: Option<Validation<'a>>,
}

impl Objective for Fitting<'_> {
    fn weights(&self) -> &Weights {
        self.model.weights()
    }

    fn loss(&self, step: Step, rng: &mut Stream) -> Result<Tensor> {
        self.model.loss(self.weights().tracked(), self.data, step, rng)
    }

    fn compute_loss_terms(&self, step: Step, rng: &mut Stream) -> Result<Vec<LossTerm>> {
        self.model.compute_loss_terms(self.weights().tracked(), self.data, step, rng)
    }

    fn get_auxiliary_schedule(&self) -> AuxiliarySchedule {
        self.model.get_auxiliary_schedule()
    }

    fn auxiliary_loss(&self, step: Step, rng: &mut Stream) -> Result<Tensor> {
        self.model.auxiliary_loss(self.weights().tracked(), self.data, step, rng)
    }

    fn validation(&self, rng: &mut Stream) -> Result<Option<f64>> {
        self.validation.map(|validation| validation(rng)).transpose()
    }
}
