//! The settings of a fit. The defaults suit most series.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nsf_data::Span;
use serde::{Deserialize, Serialize};

use crate::{Bounds, demand};

/// Which flows a fit tries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The linear base, and a neural flow where it scores better on held-out rows.
    #[default]
    Auto,
    /// The linear base alone.
    Linear,
    /// An [`Nsf`](nsf_core::Nsf) on the rows themselves, for a state that is observed exactly.
    Direct,
    /// A [`FilteredNsf`](nsf_core::FilteredNsf), for noisy or partial observations.
    Latent,
    /// A [`RecurrentNsf`](nsf_core::RecurrentNsf), which corrects the linear base from the history.
    Recurrent,
}

/// The settings of a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Which flows to try.
    pub model: Kind,
    /// Whether a direct or a latent flow depends on the level. If not given, that is chosen on held-out rows.
    pub level: Option<bool>,
    /// The most steps for each flow. If not given, they follow from the number of rows.
    pub steps: Option<usize>,
    /// The seed.
    pub seed: u64,
    /// The fraction of the data that is held out.
    pub held_out: f64,
    /// The longest time step that a neural flow is trained on, in median time steps.
    pub reach: f64,
    /// Hidden widths of a direct flow. A latent flow's are two thirds of them.
    pub layers: Vec<usize>,
    /// Bins of a direct flow's spline, or 0 for a Gaussian distribution.
    pub spline_bins: usize,
    /// Couplings of a direct flow of several variables.
    pub couplings: usize,
    /// Coordinates of a latent state that are never observed. If not given, one for each variable, up to two.
    pub hidden: Option<usize>,
    /// Adam's peak learning rate.
    pub learning_rate: f64,
    /// Decoupled weight decay. If not given, fewer rows get more.
    pub weight_decay: Option<f64>,
    /// The period of a season, beside those of the calendar.
    #[serde(skip)]
    pub season: Option<Span>,
    /// Bounds that replace those inferred from the values.
    #[serde(skip)]
    pub bounds: Vec<Bounds>,
    /// A directory in which training keeps its state until it is done.
    #[serde(skip)]
    pub checkpoints: Option<PathBuf>,
    /// Whether to go on from the state in that directory.
    #[serde(skip)]
    pub resume: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: Kind::Auto,
            level: None,
            steps: None,
            seed: 0,
            held_out: 0.15,
            reach: 128.0,
            layers: vec![48; 2],
            spline_bins: 8,
            couplings: 0,
            hidden: None,
            learning_rate: 5e-3,
            weight_decay: None,
            season: None,
            bounds: Vec::new(),
            checkpoints: None,
            resume: false,
        }
    }
}

impl Settings {
    /// Reads a YAML file of the settings that differ from the defaults.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || -> Result<Option<Self>> { Ok(serde_yaml::from_slice(&std::fs::read(path)?)?) };
        Ok(read().with_context(|| format!("the settings in {} cannot be used", path.display()))?.unwrap_or_default())
    }

    pub(crate) fn check(&self) -> Result<()> {
        demand!((0.01..=0.5).contains(&self.held_out), "held_out is {}, but must be from 0.01 to 0.5", self.held_out);
        demand!((1.0..=1e6).contains(&self.reach), "reach is {}, but must be from 1 to 1,000,000", self.reach);
        demand!(self.steps != Some(0), "steps must be at least 1");
        nsf_core::parts::check_layers("layers", &self.layers)
            .map_err(|error| crate::Error::usage(error.to_string()))?;
        for (name, count) in
            [("spline_bins", self.spline_bins), ("couplings", self.couplings), ("hidden", self.hidden.unwrap_or(0))]
        {
            demand!(count <= 32, "{name} is {count}, but must be at most 32");
        }
        let learning_rate = self.learning_rate;
        demand!(
            learning_rate > 0.0 && learning_rate.is_finite(),
            "learning_rate is {learning_rate}, but must be a positive number"
        );
        let weight_decay = self.weight_decay.unwrap_or(0.0);
        demand!(
            weight_decay >= 0.0 && weight_decay.is_finite(),
            "weight_decay is {weight_decay}, but must not be negative"
        );
        Ok(())
    }
}
