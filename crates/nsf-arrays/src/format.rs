//! The files of an [`ArrayModel`], and those of `nsf-core`'s models, such as an experiment's `weights.safetensors`.

use std::path::Path;

use nsf_core::{Error, LatentConfig, NsfConfig, Result};
use nsf_nn::store::{self, Contents};
use serde_json::Value;

use crate::model::{Description, NetworkConfig};
use crate::scaling::{Standardizer, TimeScale};
use crate::{ArrayModel, ModelSpec};

const KIND: &str = "array-model";
const FORMAT_VERSION: u32 = 1;
/// The kinds of `nsf-core`'s models.
const DIRECT_KIND: &str = "nsf";
const LATENT_KIND: &str = "latent-nsf";

/// The kind in the header of a file's `bytes`, if an [`ArrayModel`] can be read from it.
fn find_kind(bytes: &[u8]) -> Option<&'static str> {
    let found = store::read_kind(bytes)?;
    [KIND, DIRECT_KIND, LATENT_KIND].into_iter().find(|&kind| kind == found)
}

/// Whether these are the contents of a file of a kind that [`ArrayModel::load`] reads.
pub fn is_array_model_file(bytes: &[u8]) -> bool {
    find_kind(bytes).is_some()
}

/// A model of `nsf-core`, which has no scales of its own. Its `settings` are its `dim` and its configuration.
fn describe_core_model(kind: &str, settings: Value) -> serde_json::Result<Description> {
    let (dim, overrides): (u16, serde_json::Map<_, _>) = serde_json::from_value(settings)?;
    let mut spec = ModelSpec { overrides: overrides.clone(), ..ModelSpec::new(dim.into()) };
    let (flow, config) = if kind == DIRECT_KIND {
        let config: NsfConfig = serde_json::from_value(overrides.into())?;
        (config.flow.clone(), NetworkConfig::Direct(config.into()))
    } else {
        let config: LatentConfig = serde_json::from_value(overrides.into())?;
        spec.latent_dim = Some(config.latent);
        (config.flow.clone(), NetworkConfig::Latent(config.into()))
    };
    spec.time_dependent = flow.known.time;
    let standardizer = Standardizer::identity(spec.dim);
    Ok(Description { spec, config, standardizer, time_scale: TimeScale::identity(flow.horizon), is_fitted: true })
}

impl ArrayModel {
    /// Writes it as one safetensors file, atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(nsf_base::file::write_atomic(path, &self.to_bytes()?)?)
    }

    /// Reads what [`Self::save`] wrote, or the file of an `Nsf` or a `LatentNsf`, whose units it then has.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::file(path, format!("cannot be read: {error}")))?;
        Self::read_contents(path, &bytes)
    }

    /// `path` names the `bytes` in messages.
    fn read_contents(path: &Path, bytes: &[u8]) -> Result<Self> {
        let kind = find_kind(bytes).unwrap_or(KIND);
        let Contents { settings, arrays, .. } = store::decode(path, bytes, kind)?;
        let description =
            if kind == KIND { serde_json::from_value(settings) } else { describe_core_model(kind, settings) };
        let description = description.map_err(|error| store::describe_corruption(path, error))?;
        let model = Self::build(description, 0).map_err(|error| Error::file(path, error))?;
        let weights = model.network.as_forecaster().weights();
        weights.set_arrays(&arrays).map_err(|error| store::describe_corruption(path, error))?;
        Ok(model)
    }

    /// The contents of the file that [`Self::save`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        store::encode(KIND, FORMAT_VERSION, &self.description, &self.network.as_forecaster().weights().to_arrays()?)
    }

    /// Reads the contents of a file that [`Self::load`] reads.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read_contents(Path::new("the flow's bytes"), bytes)
    }
}
