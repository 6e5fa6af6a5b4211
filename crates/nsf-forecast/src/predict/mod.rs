//! What a model says of other times: plans, forecasts, imputed values, paths and warnings.

pub(crate) mod forecast;
pub(crate) mod output;
pub(crate) mod plan;
mod series;
pub(crate) mod warnings;
