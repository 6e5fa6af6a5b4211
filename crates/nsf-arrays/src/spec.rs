//! What the user chooses of a model. All else follows from the data.

use nsf_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The configuration and the optimiser that a model starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// This project's version.
    #[default]
    Default,
    /// The method as published.
    Paper,
}

/// What the user chooses of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSpec {
    /// The number of observed variables.
    pub dim: usize,
    /// The size of the latent state, for a Latent NSF.
    pub latent_dim: Option<usize>,
    /// The configuration that it starts from.
    pub preset: Preset,
    /// The longest time step of one pass, in the data's unit. If not given, it follows from the data's time steps.
    pub max_dt: Option<f64>,
    /// Whether a transition depends on the time at which it starts.
    pub time_dependent: bool,
    /// Fields of [`NsfConfig`](nsf_core::NsfConfig) or [`LatentConfig`](nsf_core::LatentConfig) that replace the
    /// preset's. They are in standardised units, with `max_dt` as the unit of time.
    pub overrides: Map<String, Value>,
}

impl ModelSpec {
    /// This project's flow on `dim` exactly observed variables.
    pub fn new(dim: usize) -> Self {
        Self {
            dim,
            latent_dim: None,
            preset: Preset::Default,
            max_dt: None,
            time_dependent: false,
            overrides: Map::new(),
        }
    }
}

/// Mappings merge key by key, and any other value replaces the earlier one.
fn merge_into(target: &mut Value, source: &Value) {
    match (target, source) {
        (Value::Object(target), Value::Object(source)) => {
            source.iter().for_each(|(key, value)| merge_into(target.entry(key).or_insert(Value::Null), value));
        }
        (target, source) => *target = source.clone(),
    }
}

/// `config` with `overrides` in place of its own fields. `name` is the parameter that gave them.
pub(crate) fn apply_overrides<T: Serialize + DeserializeOwned>(
    name: &str,
    config: &T,
    overrides: &Map<String, Value>,
) -> Result<T> {
    let merged = serde_json::to_value(config).and_then(|mut value| {
        merge_into(&mut value, &overrides.clone().into());
        serde_json::from_value(value)
    });
    merged.map_err(|error| Error::Invalid(format!("`{name}` cannot be used: {error}")))
}
