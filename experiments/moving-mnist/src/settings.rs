//! The settings of the experiment and of each method.

use anyhow::{Result, bail};
use nsf_core::{SamplingMode, TrainConfig};
use nsf_lab::Model;
use nsf_video::{AppearanceConfig, FeatureNetwork, VideoModel};
use serde::{Deserialize, Serialize};

use crate::data::{Part, Source};
use crate::sanity::Sanity;

/// Encoder, decoder and latent model are trained together on pixels.
pub const END_TO_END: &str = "end-to-end";
/// The latent model alone is trained, on the corners that a tracker finds.
pub const TRACKED: &str = "video";
pub const TASKS: [&str; 2] = [END_TO_END, TRACKED];
/// Contexts whose first forecast is kept for the figures.
pub const SHOWN_CONTEXTS: usize = 10;
/// Draws of the first context whose frames are kept for the figures.
pub const SHOWN: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protocol {
    /// Whether drawn digits stand in for MNIST's, unless there is --data.
    pub stand_ins: bool,
    /// Training clips of 50 frames that the tracker follows. Learned networks get fresh clips at every step.
    pub tracks: usize,
    /// Which clips are scored.
    pub part: Part,
    pub contexts: usize,
    /// Draws from each context, true and forecast.
    pub samples: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub sanity: Option<Sanity>,
    pub model: Option<Model>,
    #[serde(default)]
    pub appearance: AppearanceConfig,
    #[serde(default)]
    pub train: TrainConfig,
}

impl Settings {
    pub fn build(&self, seed: u64) -> Result<Option<VideoModel>> {
        match (&self.model, self.sanity) {
            (Some(model), None) => {
                Ok(Some(VideoModel::new(&self.appearance, seed, |builder, widths| model.embed(builder, widths))?))
            }
            (None, Some(_)) => Ok(None),
            _ => bail!("a method needs either a `model` or a `sanity` row"),
        }
    }

    /// Its ways of sampling, each with the name that follows the method's id.
    pub fn ways(&self) -> Vec<(Option<&'static str>, SamplingMode)> {
        match self.model {
            Some(Model::LatentNsf(_)) => {
                vec![(Some("recursive"), SamplingMode::Recursive), (Some("one-step"), SamplingMode::OneStep)]
            }
            _ => vec![(None, SamplingMode::Recursive)],
        }
    }
}

pub struct MovingMnist {
    pub protocol: Protocol,
    pub source: Source,
    pub network: FeatureNetwork,
}
