//! Tables and figures, made from the results alone or from the samples on disk.

mod animation;
pub mod figures;
pub mod folds;
mod rows;
pub mod tables;
