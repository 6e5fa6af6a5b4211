//! A row of the table: a reference, a trained model, or what `nsf fit` chooses. None is handed a row after the cut-off.

use std::path::Path;

use anyhow::{Context, Result, bail};
use nsf_core::parts::to_vec;
use nsf_core::{Dataset, Forecaster, Query, SamplingMode, Stream, TrainConfig};
use nsf_datasets::irregular::Record;
use nsf_forecast::{Ahead, Observations, Request};
use nsf_lab::{Job, Measure, Model, Workspace};
use serde::{Deserialize, Serialize};

use crate::encoding::TimeEncoding;
use crate::reference::{FittedReference, Reference};

/// The file of the `nsf` command's model in a job's directory.
const COMMAND_MODEL: &str = "model.nsf";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub reference: Option<Reference>,
    pub model: Option<Model>,
    /// Whether it is the model that `nsf fit` gives with no settings.
    #[serde(default)]
    pub nsf_fit: bool,
    #[serde(default)]
    pub train: TrainConfig,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        if [self.reference.is_some(), self.model.is_some(), self.nsf_fit].iter().filter(|&&is_set| is_set).count() != 1
        {
            bail!("a method needs exactly one of `model`, `reference` and `nsf_fit`");
        }
        self.model.iter().try_for_each(|model| model.build(1, 0).map(drop))?;
        Ok(self.train.check()?)
    }
}

/// A model with the way in which it sees a panel.
pub struct EncodedModel {
    model: Box<dyn Forecaster>,
    encoding: TimeEncoding,
    /// A model with no input for a season reads its phase as two more channels.
    append_phase: bool,
}

impl EncodedModel {
    fn new(config: &Model, train: &[&Record], seed: u64) -> Result<Self> {
        let encoding = TimeEncoding::fit(train)?;
        let mut config = config.clone();
        let append_phase = !matches!(config, Model::RecurrentNsf(_));
        if let Model::RecurrentNsf(config) = &mut config {
            config.known.periods.extend(encoding.period);
            if let Some(calendar) = &mut config.calendar {
                let end = train
                    .iter()
                    .flat_map(|record| &record.times)
                    .map(|&time| encoding.encode_time(time))
                    .fold(0.0, f64::max);
                calendar.intervals = calendar.intervals.min((end / config.time_scale) as usize + 2);
            }
        }
        let width = encoding.to_series(train[0], 1, append_phase)?.width();
        Ok(Self { model: config.build(width, seed)?, encoding, append_phase })
    }
}

pub enum Method {
    Reference(FittedReference),
    Trained(EncodedModel),
    Command(Box<nsf_forecast::Model>),
}

fn to_observations(records: &[&Record], channel_count: usize) -> Result<Observations> {
    let names: Vec<String> = (0..channel_count).map(|channel| channel.to_string()).collect();
    let convert = |record: &&Record| {
        nsf_forecast::Record::new(&record.id.to_string(), record.times.clone(), record.values.clone())
    };
    Observations::new(&names.iter().map(String::as_str).collect::<Vec<_>>(), &[], records.iter().map(convert).collect())
}

impl Method {
    /// Fits the job's method to the `train` series, and appends what that measures.
    pub fn fit(
        job: &Job<Settings>,
        train: &[&Record],
        workspace: &mut Workspace,
        measures: &mut Vec<Measure>,
    ) -> Result<Self> {
        if let Some(reference) = job.settings.reference {
            return Ok(Self::Reference(FittedReference::new(reference, train)));
        }
        let Some(config) = &job.settings.model else {
            let data = to_observations(train, train[0].get_row(0).len())?;
            let model =
                workspace.time_training(|| nsf_forecast::Model::fit(&data, &nsf_forecast::Settings::default()))?;
            model.save(workspace.path(COMMAND_MODEL))?;
            return Ok(Self::Command(model.into()));
        };
        let encoded = EncodedModel::new(config, train, job.seed)?;
        let series =
            train.iter().map(|record| encoded.encoding.to_series(record, record.times.len(), encoded.append_phase));
        let data = Dataset::new(series.collect::<Result<_>>()?)?;
        measures.extend(workspace.train(&*encoded.model, &data, &job.settings.train, None)?);
        Ok(Self::Trained(encoded))
    }

    /// The model that a finished job saved under `out`, unless the job is a reference.
    pub fn restore(job: &Job<Settings>, train: &[&Record], out: &Path) -> Result<Option<Self>> {
        if job.settings.nsf_fit {
            return Ok(Some(Self::Command(nsf_forecast::Model::load(job.directory(out).join(COMMAND_MODEL))?.into())));
        }
        let Some(config) = &job.settings.model else { return Ok(None) };
        let encoded = EncodedModel::new(config, train, job.seed)?;
        job.restore(out, &*encoded.model)?;
        Ok(Some(Self::Trained(encoded)))
    }

    /// Joint samples `[samples, times, channels]` of what follows `context`.
    pub fn sample(&self, context: &Record, times: &[f64], sample_count: usize, rng: &mut Stream) -> Result<Vec<f32>> {
        let channel_count = context.get_row(0).len();
        match self {
            Self::Reference(reference) => Ok(reference.sample_rows(context, sample_count * times.len(), rng)),
            Self::Trained(EncodedModel { model, encoding, append_phase }) => {
                let history = encoding.to_series(context, context.times.len(), *append_phase)?;
                let times: Vec<f64> = times.iter().map(|&time| encoding.encode_time(time)).collect();
                let query = Query { reach: SamplingMode::Recursive, ..Query::new(&times, sample_count) };
                Ok(to_vec(&model.forecast(&history, &query, rng)?.narrow(2, 0, channel_count)?.contiguous()?)?)
            }
            Self::Command(model) => {
                let history = to_observations(&[context], channel_count)?;
                let future =
                    Record { id: context.id, times: times.into(), values: vec![f64::NAN; times.len() * channel_count] };
                let ahead = Ahead::At(to_observations(&[&future], channel_count)?.into());
                let request = Request { samples: sample_count, seed: rng.bits().into(), ..Request::new(ahead) };
                let plan = model.plan(&history, &request).with_context(|| format!("in the series {}", context.id))?;
                let batches = plan.paths().collect::<Result<Vec<_>>>()?;
                Ok(batches.iter().flatten().flat_map(|paths| &paths.values).map(|&value| value as f32).collect())
            }
        }
    }
}
