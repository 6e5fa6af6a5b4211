//! A flow or a latent flow, with the scales of its data.

use nsf_core::parts::{Bridge, Flow};
use nsf_core::{Forecaster, LatentConfig, LatentNsf, Nsf, NsfConfig, Result};
use nsf_nn::{CancellationToken, require};
use serde::{Deserialize, Serialize};

use crate::scaling::{Standardizer, TimeScale};
use crate::training::defaults::configure_network;
use crate::{ModelSpec, Transition};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum NetworkConfig {
    Direct(Box<NsfConfig>),
    Latent(Box<LatentConfig>),
}

#[derive(Debug)]
pub(crate) enum Network {
    Direct(Box<Nsf>),
    Latent(Box<LatentNsf>),
}

impl Network {
    pub fn as_forecaster(&self) -> &dyn Forecaster {
        match self {
            Self::Direct(nsf) => &**nsf,
            Self::Latent(nsf) => &**nsf,
        }
    }

    fn get_flow(&self) -> &Flow {
        match self {
            Self::Direct(nsf) => nsf.flow(),
            Self::Latent(nsf) => nsf.flow(),
        }
    }

    fn get_bridge(&self) -> Option<&Bridge> {
        match self {
            Self::Direct(nsf) => nsf.get_bridge(),
            Self::Latent(nsf) => nsf.get_bridge(),
        }
    }
}

/// All of a model but its weights. The field names are those of its file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    pub spec: ModelSpec,
    pub config: NetworkConfig,
    pub standardizer: Standardizer,
    pub time_scale: TimeScale,
    pub is_fitted: bool,
}

/// A flow or a latent flow, with the scales of its data.
#[derive(Debug)]
pub struct ArrayModel {
    pub(crate) description: Description,
    pub(crate) network: Network,
    /// That of the flow's state: the data's, or none for a latent state.
    state_standardizer: Standardizer,
}

impl ArrayModel {
    /// An untrained model, which takes values as they are.
    pub fn new(spec: &ModelSpec) -> Result<Self> {
        require!((1..=1 << 16).contains(&spec.dim), "`dim` is {}, but must be from 1 to 65,536", spec.dim);
        let unit = spec.max_dt.unwrap_or(1.0);
        require!(unit.is_normal() && unit > 0.0, "`max_dt` is {unit}, but must be a positive number");
        let description = Description {
            spec: spec.clone(),
            config: configure_network(spec, None)?,
            standardizer: Standardizer::identity(spec.dim),
            time_scale: TimeScale { unit, ..TimeScale::identity(1.0) },
            is_fitted: false,
        };
        Self::build(description, 0)
    }

    /// The model with its first weights.
    pub(crate) fn build(description: Description, seed: u64) -> Result<Self> {
        let Description { spec, config, standardizer, .. } = &description;
        let network = match config {
            NetworkConfig::Direct(config) => Network::Direct(Nsf::new(spec.dim, config, seed)?.into()),
            NetworkConfig::Latent(config) => Network::Latent(LatentNsf::new(spec.dim, config, seed)?.into()),
        };
        require!(
            network.get_flow().config().known.controls == 0,
            "the flow has controls, which arrays cannot give; fit a table with `controls` instead"
        );
        require!(standardizer.is_valid(spec.dim), "the scales do not match the {} variables", spec.dim);
        let state_standardizer = match config {
            NetworkConfig::Direct(_) => standardizer.clone(),
            NetworkConfig::Latent(config) => Standardizer::identity(config.latent),
        };
        Ok(Self { description, network, state_standardizer })
    }

    /// What the user chose of it.
    pub fn get_spec(&self) -> &ModelSpec {
        &self.description.spec
    }

    /// All fields of its network's configuration.
    pub fn describe_config(&self) -> serde_json::Value {
        match &self.description.config {
            NetworkConfig::Direct(config) => serde_json::json!(config),
            NetworkConfig::Latent(config) => serde_json::json!(config),
        }
    }

    /// Whether it has been trained.
    pub fn is_fitted(&self) -> bool {
        self.description.is_fitted
    }

    /// The transition distribution of its state, which is the latent one in a latent model.
    pub fn get_transition(&self) -> Transition<'_> {
        Transition {
            flow: self.network.get_flow(),
            bridge: self.network.get_bridge(),
            weights: self.network.as_forecaster().weights().detached(),
            standardizer: &self.state_standardizer,
            time_scale: self.description.time_scale,
            cancellation: CancellationToken::default(),
        }
    }
}
