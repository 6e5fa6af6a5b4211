//! What one job does: train on a setup's frames, then forecast the validation and test walks from their first frames.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use nsf_core::{Error, Forecaster, Query, Series, Stream, Validation};
use nsf_lab::config::Entry;
use nsf_lab::metrics::median_milliseconds;
use nsf_lab::table::Table;
use nsf_lab::{Experiment, Job, Measure, Model, Results, Standardizer, Workspace};
use serde::{Deserialize, Serialize};

use crate::data::{Setup, Source, TrainingData, Walks, on_scale, prepare_training_data};
use crate::method::{Method, Settings};
use crate::reference::REFERENCE_VERSION;
use crate::report::{figures, tables};
use crate::score::Scored;
use crate::trials::Split;

/// Raise it when a change to the protocol's code changes its results.
const VERSION: u32 = 1;
/// Samples for each forecast while training validates.
const VALIDATION_SAMPLES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protocol {
    /// Samples for each forecast.
    pub samples: usize,
    /// The most walks of each kind to use.
    pub most_walks: Option<usize>,
    /// For a directory of raw trials. The data's checksum covers it.
    #[serde(skip_serializing)]
    pub trials: Split,
}

impl Protocol {
    /// What a job's results depend on besides its settings, given the checksums of its `data`.
    pub fn describe_job(&self, settings: &Settings, data: impl Serialize) -> Result<serde_json::Value> {
        ensure!((2..=1000).contains(&self.samples), "samples is {}, but must be from 2 to 1000", self.samples);
        ensure!(self.most_walks != Some(0), "most_walks must be at least 1");
        settings.train.check()?;
        let model = settings.complete_model(None)?;
        if let Some(model) = &model {
            settings.for_each_solver(&*model.build(1, 0)?, 1, |_, _| Ok(()))?;
        }
        let versions = (VERSION, model.as_ref().map_or(REFERENCE_VERSION, Model::version));
        Ok(serde_json::json!({ "protocol": self, "data": data, "versions": versions }))
    }
}

/// A job's model after training, unless the job is a reference.
pub struct Trained {
    pub model: Option<Box<dyn Forecaster>>,
    pub scale: Standardizer,
    pub measures: Vec<Measure>,
}

impl Trained {
    /// Trains on `walks`. The `validation` walks, if any, only serve settings that ask for the best checkpoint.
    pub fn fit(
        job: &Job<Settings>,
        walks: &[Series],
        validation: &[Series],
        workspace: &mut Workspace,
    ) -> Result<Self> {
        let setup = Setup::named(&job.task);
        let TrainingData { scale, dataset } = prepare_training_data(walks, setup, job.settings.raw_units)?;
        let Some(config) = job.settings.complete_model(Some(&dataset))? else {
            return Ok(Self { model: None, scale, measures: Vec::new() });
        };
        let model = config.build(dataset.width(), job.seed)?;
        let validate = |rng: &mut Stream| {
            let scored = Scored::new(&Method::Trained(&*model, &scale), validation, setup, VALIDATION_SAMPLES, rng);
            scored.map(|scored| scored.mse()).map_err(|error| Error::Invalid(format!("{error:#}")))
        };
        let validate = (!validation.is_empty()).then_some(&validate as Validation);
        let measures = workspace.train(&*model, &dataset, &job.settings.train, validate)?;
        Ok(Self { model: Some(model), scale, measures })
    }

    /// The model, or the job's reference on the training `walks`.
    pub fn to_method<'a>(&'a self, job: &Job<Settings>, walks: &'a [Series]) -> Result<Method<'a>> {
        Ok(match (&self.model, job.settings.reference) {
            (Some(model), _) => Method::Trained(&**model, &self.scale),
            (None, reference) => {
                Method::Reference(reference.expect("the settings were checked").fit(walks, Setup::named(&job.task))?)
            }
        })
    }
}

/// The paper's protocol on one data set.
pub struct Mocap {
    pub protocol: Protocol,
    pub source: Source,
    /// How the published method's budget is cut.
    pub budget_notes: Vec<String>,
}

impl Experiment for Mocap {
    type Settings = Settings;
    type Data = Walks;

    fn context(&self, entry: &Entry<Settings>) -> Result<serde_json::Value> {
        self.protocol.describe_job(&entry.settings, &self.source.checksum)
    }

    fn load(&self, _: &[&str], _: &Path) -> Result<Walks> {
        self.source.load(self.protocol.most_walks)
    }

    fn run(&self, walks: &Walks, job: &Job<Settings>, workspace: &mut Workspace) -> Result<Vec<Measure>> {
        let setup = Setup::named(&job.task);
        let trained = Trained::fit(job, &walks.train, &walks.validation, workspace)?;
        let method = trained.to_method(job, &walks.train)?;
        let rng = Stream::new(job.seed).named("forecasts");
        let score = |method: &Method, walks: &[Series], prefix: &str| {
            Scored::new(method, walks, setup, self.protocol.samples, &rng.named(prefix))
        };
        let mut measures = trained.measures.clone();
        measures.extend(score(&method, &walks.validation, "val_")?.list_measures("val_", setup.task));
        let test = score(&method, &walks.test, "")?;
        measures.extend(test.list_measures("", setup.task));
        test.save(&workspace.path("samples.h5"))?;

        let Some(model) = &trained.model else { return Ok(measures) };
        job.settings.for_each_solver(&**model, walks.test[0].width(), |name, model| {
            if name.is_some() {
                let error = score(&Method::Trained(model, &trained.scale), &walks.test, "")?.mse();
                measures.push(Measure::new(format!("mse@{}", setup.task), error).of(name));
            }
            Ok(())
        })?;
        Ok(measures)
    }

    fn time(&self, walks: &Walks, job: &Job<Settings>, out: &Path) -> Result<Vec<Measure>> {
        let setup = Setup::named(&job.task);
        let TrainingData { scale, dataset } = prepare_training_data(&walks.train, setup, job.settings.raw_units)?;
        let mut measures = Vec::new();
        // An ablation's table shows no time.
        let Some(config) = job.settings.complete_model(Some(&dataset))?.filter(|_| !job.method.contains('+')) else {
            return Ok(measures);
        };
        let model = config.build(dataset.width(), job.seed)?;
        job.restore(out, &*model)?;
        let context = on_scale(&scale, &walks.test[0].slice(0..setup.observed))?;
        let times = setup.scored_times();
        let rng = &mut Stream::new(0);
        job.settings.for_each_solver(&*model, dataset.width(), |name, model| {
            for (metric, times) in
                [("ms_per_100_samples", &times[..]), ("ms_per_100_last_frames", &times[times.len() - 1..])]
            {
                let query = Query { observation_noise: false, ..Query::new(times, 100) };
                let milliseconds =
                    median_milliseconds(Duration::from_millis(200), || model.forecast(&context, &query, rng))?;
                measures.push(Measure::new(metric, milliseconds).of(name));
            }
            Ok(())
        })?;
        Ok(measures)
    }

    fn tables(&self, results: &Results) -> Vec<Table> {
        tables::build_all(results, self)
    }

    fn figures(&self, results: &Results, jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
        figures::draw(results, jobs, &self.source.list_channel_names(), out)?;
        figures::animate(&self.source, jobs, out)
    }
}
