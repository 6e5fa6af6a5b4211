//! Series, and the batches of pairs and windows that models train on.

pub(crate) mod augmentation;
pub(crate) mod batch;
pub(crate) mod pairs;
pub(crate) mod period;
pub(crate) mod rows;
pub(crate) mod series;
pub(crate) mod window;
