//! A model's file: its settings as JSON in the header of a safetensors file, and the flow's weights as the arrays.
//! An array is named `NETWORK/NAME`, with the network's index. Format 1 has one network, and no index.
//!
//! The field names of [`StoredModel`] and of all types in it are format 2. To rename one, keep its name for serde.

mod version_1;

use std::path::Path;

use anyhow::Result;
use nsf_core::RecurrentNsf;
use nsf_nn::require;
use nsf_nn::store::{self, Arrays, Contents};
use serde::{Deserialize, Serialize};

use crate::evaluate::references::Reference;
use crate::model::linear::LinearBase;
use crate::model::markov::frame::Frame;
use crate::model::markov::{MarkovConfig, MarkovFlow};
use crate::model::predictor::{NeuralFlow, Predictor};
use crate::model::recurrent::{RecurrentFlow, RecurrentSpec};
use crate::preprocess::Preprocessor;
use crate::{Covariate, Model, Summary};

const KIND: &str = "model";
const FORMAT_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StoredFlow {
    Markov { frame: Frame, config: Box<MarkovConfig> },
    Recurrent { spec: RecurrentSpec, network_count: u8 },
}

#[derive(Serialize, Deserialize)]
struct StoredModel {
    summary: Summary,
    preprocessor: Preprocessor,
    base: Option<LinearBase>,
    flow: Option<StoredFlow>,
    references: Vec<Option<Reference>>,
}

fn is_positive(number: f64) -> bool {
    number.is_normal() && number > 0.0
}

impl StoredModel {
    /// Whether its parts agree in their lengths, so that no index is out of range.
    fn is_consistent(&self) -> bool {
        let width = self.summary.columns.values.len();
        let control_count = self.summary.columns.controls.len();
        // A flow reads the static controls or not.
        let read_counts = [self.preprocessor.count_dynamic_controls(), control_count];
        let is_flow_valid = match &self.flow {
            None => self.base.is_some() || self.references.iter().all(Option::is_none),
            Some(StoredFlow::Recurrent { spec: RecurrentSpec { config, periods }, .. }) => {
                self.base.is_some()
                    && read_counts.map(|count| count + 2 * periods.len()).contains(&config.known.controls)
                    && periods.iter().copied().all(is_positive)
            }
            Some(StoredFlow::Markov { frame, .. }) => {
                let columns: Vec<usize> = frame.variables.iter().map(|variable| variable.column).collect();
                read_counts.contains(&frame.control_count)
                    && columns.is_sorted_by(|a, b| a < b)
                    && columns.last().is_some_and(|&last| last < width)
                    && frame.variables.iter().all(|variable| variable.seasons.is_valid())
                    && [frame.reach, frame.short_step].into_iter().all(is_positive)
            }
        };
        let columns = &self.summary.columns;
        is_flow_valid
            && columns.clone().with_covariates(columns.covariates.clone()) == *columns
            && (1..=crate::data::columns::MAX_VARIABLES).contains(&width)
            && self.preprocessor.controls.len() == control_count
            && self.preprocessor.axis.is_valid()
            && self.references.len() == width
            && self.references.iter().flatten().all(|reference| !reference.random_walk.0.is_empty())
            && self.base.as_ref().is_none_or(|base| base.is_valid(width, self.preprocessor.count_regressors()))
    }

    fn into_model(self, arrays: &Arrays) -> nsf_core::Result<Model> {
        require!(self.is_consistent(), "its parts do not match its columns");
        let Self { summary, preprocessor, base, flow, references } = self;
        let flow = match flow {
            Some(StoredFlow::Markov { frame, config }) => Some(NeuralFlow::Markov(MarkovFlow::new(frame, *config, 0)?)),
            Some(StoredFlow::Recurrent { spec, network_count }) => {
                let networks = (0..network_count.max(1)).map(|_| RecurrentNsf::new(references.len(), &spec.config, 0));
                Some(NeuralFlow::Recurrent(RecurrentFlow {
                    networks: networks.collect::<nsf_core::Result<_>>()?,
                    spec,
                }))
            }
            None => None,
        };
        for (index, weights) in flow.iter().flat_map(NeuralFlow::list_weights).enumerate() {
            let own = arrays.iter().filter_map(|(name, array)| {
                let (number, name) = name.split_once('/').unwrap_or(("0", name));
                (number.parse() == Ok(index)).then(|| (name.to_owned(), array.clone()))
            });
            weights.set_arrays(&own.collect())?;
        }
        Ok(Model { summary, predictor: Predictor { preprocessor, base, flow }, references, warnings: Vec::new() })
    }
}

impl Model {
    /// Writes it as one safetensors file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(nsf_base::file::write_atomic(path.as_ref(), &self.to_bytes()?)?)
    }

    /// The contents of the file that [`Self::save`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Predictor { preprocessor, base, flow } = &self.predictor;
        let store_flow = |flow: &NeuralFlow| match flow {
            NeuralFlow::Markov(flow) => {
                StoredFlow::Markov { frame: flow.frame.clone(), config: Box::new(flow.config.clone()) }
            }
            NeuralFlow::Recurrent(flow) => {
                StoredFlow::Recurrent { spec: flow.spec.clone(), network_count: flow.networks.len() as u8 }
            }
        };
        let stored = StoredModel {
            summary: self.summary.clone(),
            preprocessor: preprocessor.clone(),
            base: base.clone(),
            flow: flow.as_ref().map(store_flow),
            references: self.references.clone(),
        };
        let mut arrays = Arrays::new();
        for (index, weights) in flow.iter().flat_map(NeuralFlow::list_weights).enumerate() {
            arrays.extend(weights.to_arrays()?.into_iter().map(|(name, array)| (format!("{index}/{name}"), array)));
        }
        Ok(store::encode(KIND, FORMAT_VERSION, &stored, &arrays)?)
    }

    /// Reads the contents of a model's file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let source = Path::new("the model's bytes");
        Self::from_contents(source, store::decode(source, bytes, KIND)?)
    }

    /// Reads what [`Self::save`] wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_contents(path.as_ref(), store::load_versioned(path.as_ref(), KIND)?)
    }

    /// `path` names the contents in messages.
    fn from_contents(path: &Path, Contents { format_version, settings, arrays }: Contents) -> Result<Self> {
        let stored = match format_version {
            1 => serde_json::from_value(settings).map(version_1::StoredModel::migrate),
            _ => serde_json::from_value(settings),
        };
        let mut stored: StoredModel = stored.map_err(|error| store::describe_corruption(path, error))?;
        let columns = &mut stored.summary.columns;
        // A file without covariates has only numeric controls.
        if columns.covariates.is_empty() {
            columns.covariates = columns.controls.iter().map(|name| Covariate::new(name)).collect();
        }
        Ok(stored.into_model(&arrays).map_err(|error| store::describe_corruption(path, error))?)
    }
}
