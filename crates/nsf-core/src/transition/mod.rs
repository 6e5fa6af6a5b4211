//! The transition distribution p(x_t | x_s; Δt), its bridge and its consistency loss.

pub(crate) mod bridge;
pub(crate) mod conditional;
pub(crate) mod context;
pub(crate) mod flow;
pub(crate) mod flow_loss;
pub(crate) mod propagate;
pub(crate) mod stability;
