//! Series with their columns' roles, and how they are read from a table.

pub(crate) mod columns;
pub(crate) mod covariates;
pub(crate) mod observations;
mod read;
pub(crate) mod univariate;
