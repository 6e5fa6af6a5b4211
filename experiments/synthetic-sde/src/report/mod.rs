//! Tables and figures, made from the results alone or from the samples on disk.

pub mod figures;
mod rows;
pub mod tables;
