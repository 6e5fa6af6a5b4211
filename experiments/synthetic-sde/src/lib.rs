//! The synthetic experiments: the paper's Lorenz table, systems with a known distribution, and ablations.

mod known;
pub mod lorenz;
mod paths;
pub mod protocol;
mod report;
pub mod sampler;
pub mod settings;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct ReadmeExample;
