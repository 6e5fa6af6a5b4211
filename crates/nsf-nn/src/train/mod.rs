//! The training loop, its optimiser and its checkpoints, and a gradient check for tests.

mod adam;
pub(crate) mod checkpoint;
pub(crate) mod config;
mod device_optimizer;
pub mod gradcheck;
pub(crate) mod objective;
mod optimizer;
pub(crate) mod trainer;
