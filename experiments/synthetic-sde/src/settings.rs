//! The tasks, and a method's settings on one.

use std::collections::BTreeMap;

use baselines::SolverConfig;
use nsf_core::TrainConfig;
use nsf_lab::Model;
use serde::{Deserialize, Serialize};

/// The systems. Those that end in `-short` are the flow loss's ablation.
pub const TASKS: [&str; 10] = [
    LORENZ,
    LORENZ_SEGMENTS,
    "ou",
    "ou32",
    "ou-seasonal",
    "gbm",
    "cir",
    "double-well",
    "ou-short",
    "double-well-short",
];
pub(crate) const LORENZ: &str = "lorenz";
/// The paper's ablation with missing data: one segment of each Lorenz path.
pub(crate) const LORENZ_SEGMENTS: &str = "lorenz-segments";
/// The method that scores the truth against itself.
pub(crate) const FLOOR: &str = "reference/floor";

/// One method's settings on one system.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub(crate) model: Option<Model>,
    #[serde(default)]
    pub(crate) train: TrainConfig,
    /// On Lorenz, further ways of sampling a flow: each one's longest transition.
    #[serde(default)]
    pub(crate) horizons: Vec<f64>,
    /// On Lorenz, further ways of sampling a latent SDE, by name.
    #[serde(default)]
    pub(crate) solvers: BTreeMap<String, SolverConfig>,
    /// On Lorenz, the steps after which a model's weights are scored too.
    #[serde(default)]
    pub(crate) score_at_steps: Vec<usize>,
}

/// Whether a task has the Lorenz system's data.
pub(crate) fn is_lorenz(task: &str) -> bool {
    [LORENZ, LORENZ_SEGMENTS].contains(&task)
}
