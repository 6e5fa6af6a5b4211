//! Differentiable values in a GPU's memory.

mod array;
mod autograd;
mod copy;
mod rearrangement;
mod sum;
mod weights;

pub(crate) use array::DeviceArray;
pub(super) use array::GradientTarget;
pub(super) use autograd::create_anchor;
pub(super) use copy::{CopyOperation, Strided};
pub(crate) use sum::DeviceSum;
pub(super) use weights::WeightCache;
pub(crate) use weights::{Residency, ResidentWeights};
