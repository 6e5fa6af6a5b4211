//! Every kind of model that a config can name.

use anyhow::{Result, bail};
use baselines::*;
use nsf_core::parts::{Embedded, EmbeddedWidths};
use nsf_core::{Forecaster, LatentConfig, LatentNsf, Nsf, NsfConfig, RecurrentConfig, RecurrentNsf};
use serde::{Deserialize, Serialize};

/// Each line is a model's type, its settings' type and its version.
macro_rules! models {
    ($($model:ident($config:ident) = $version:literal,)*) => {
        /// A model's settings, under the key `kind`.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "kind", rename_all = "kebab-case")]
        pub enum Model {$(
            #[doc = concat!("The settings of [`", stringify!($model), "`].")]
            $model(Box<$config>),
        )*}

        impl Model {
            /// An untrained model of `observed` variables.
            pub fn build(&self, observed: usize, seed: u64) -> Result<Box<dyn Forecaster>> {
                Ok(match self {$(Self::$model(config) => Box::new($model::new(observed, config, seed)?),)*})
            }

            /// The version of the model's code, which is part of each job's hash.
            pub fn version(&self) -> u32 {
                match self {$(Self::$model(_) => $version,)*}
            }
        }
    };
}

// Raise a model's version when a change to its code changes its results, so that its jobs run again.
models! {
    Nsf(NsfConfig) = 1,
    LatentNsf(LatentConfig) = 1,
    RecurrentNsf(RecurrentConfig) = 1,
    LatentSde(LatentSdeConfig) = 1,
    ControlledSde(ControlledSdeConfig) = 1,
    SdeMatching(SdeMatchingConfig) = 1,
    Arcta(ArctaConfig) = 1,
    ApproxSde(ApproxSdeConfig) = 1,
    Ncdssm(NcdssmConfig) = 1,
    LatentOde(LatentOdeConfig) = 1,
    Ode2Vae(Ode2VaeConfig) = 1,
    NpOde(NpOdeConfig) = 1,
    StableSde(StableSdeConfig) = 1,
}

impl Model {
    /// An untrained model between a video's encoder and decoder, whose weights `builder` has.
    pub fn embed(&self, builder: nsf_nn::Builder, widths: EmbeddedWidths) -> nsf_core::Result<Box<dyn Embedded>> {
        Ok(match self {
            Self::LatentNsf(config) => Box::new(LatentNsf::embedded(builder, widths, config)?),
            Self::LatentSde(config) => Box::new(LatentSde::embedded(builder, widths, config)?),
            Self::ControlledSde(config) => Box::new(ControlledSde::embedded(builder, widths, config)?),
            _ => {
                return Err(nsf_core::Error::Invalid(
                    "video needs a model of kind latent-nsf, latent-sde or controlled-sde".into(),
                ));
            }
        })
    }

    /// The same settings with another solver for forecasts, which takes whole steps if `interpolate` is set.
    pub fn with_solver(&self, solver: SolverConfig, interpolate: bool) -> Result<Self> {
        let mut model = self.clone();
        let generative = match &mut model {
            Self::LatentSde(config) => &mut config.generative,
            Self::SdeMatching(config) => &mut config.generative,
            Self::Arcta(config) => &mut config.generative,
            Self::StableSde(config) => {
                config.sampling = solver;
                return Ok(model);
            }
            _ => bail!("this model samples with no SDE solver, so it takes no `solvers`"),
        };
        generative.sampling = solver;
        generative.interpolate = interpolate;
        Ok(model)
    }
}
