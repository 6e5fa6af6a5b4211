//! The models, and what they have in common.

pub(crate) mod decoder;
pub(crate) mod embedded;
pub(crate) mod filtered;
pub(crate) mod forecaster;
pub(crate) mod latent;
pub(crate) mod nsf;
pub(crate) mod recurrent;
