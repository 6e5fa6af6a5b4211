//! Scores of predictions that read no row after their origin.

pub(crate) mod cases;
pub(crate) mod references;
pub(crate) mod rolling;
pub(crate) mod score;
