//! What the experiments share: settings, jobs and their cache, metrics and tables.
//!
//! ```text
//! config → data → model → training → samples on disk → metrics → runs.csv → tables and figures
//! ```

mod arguments;
pub mod config;
mod jobs;
pub mod metrics;
mod model;
mod results;
mod standardizer;

pub use arguments::{Arguments, Profile};
pub use jobs::job::{Job, Measure};
pub use jobs::runner::{Experiment, run};
pub use jobs::workspace::Workspace;
pub use model::Model;
pub use results::rows::Results;
pub use results::table;
pub use standardizer::Standardizer;
