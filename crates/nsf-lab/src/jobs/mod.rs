//! Jobs, their directories, and the runner that skips the finished ones.

pub(crate) mod job;
mod loss_curve;
mod progress;
pub(crate) mod runner;
pub(crate) mod workspace;
