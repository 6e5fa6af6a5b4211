//! Parameters, buffers and layers.

pub(crate) mod image;
pub(crate) mod layers;
pub(crate) mod weights;
