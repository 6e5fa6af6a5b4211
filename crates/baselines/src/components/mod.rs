//! Encoders, priors and integrators that several models use.

pub(crate) mod encoder;
pub(crate) mod generative;
pub(crate) mod integrator;
pub(crate) mod moments;
pub(crate) mod neural_prior;
pub(crate) mod prior;
pub(crate) mod shared;
pub(crate) mod stable_prior;
