//! Neural Stochastic Flows on plain arrays, in the data's own units.
//!
//! The models of `nsf-core` expect values with a standard deviation near 1 and time steps up to 1. An [`ArrayModel`]
//! finds those scales and its settings from the data, and converts in both directions.
//!
//! ```
//! use nsf_arrays::{ArrayModel, ModelSpec, Starts, Training, Trajectory};
//! use nsf_core::Stream;
//!
//! // A Brownian motion around 1000, with a diffusion of 5.
//! let mut rng = Stream::new(0);
//! let times: Vec<f64> = (0..20).map(f64::from).collect();
//! let mut simulate = || {
//!     let steps = times.iter().scan(1000.0, |x, _| Some(std::mem::replace(x, *x + 5.0 * rng.normal())));
//!     Trajectory { times: times.clone(), values: steps.collect() }
//! };
//! let paths: Vec<_> = (0..200).map(|_| simulate()).collect();
//!
//! let training = Training { steps: Some(300), ..Training::default() };
//! let model = ArrayModel::fit(&ModelSpec::new(1), &paths, &training)?.model;
//! let diffusion = model.get_transition().estimate_diffusion(Starts::new(&[1000.0], 1), None)?;
//! assert!((diffusion[0] - 5.0).abs() < 0.5);
//! # Ok::<(), nsf_core::Error>(())
//! ```

mod format;
mod latent;
mod model;
mod scaling;
mod spec;
mod training;
mod trajectory;
mod transition;

pub use format::is_array_model_file;
pub use latent::LatentSampling;
pub use model::ArrayModel;
pub use spec::{ModelSpec, Preset};
pub use training::{FittedModel, Training};
pub use trajectory::Trajectory;
pub use transition::{Starts, Transition};

/// The most numbers in one result.
const MAX_RESULT_SIZE: usize = 1 << 28;

/// Fails if an array of this `shape` is past the limit.
fn check_result_size(shape: &[usize]) -> nsf_core::Result<()> {
    let size = shape.iter().fold(1usize, |size, &length| size.saturating_mul(length));
    nsf_nn::require!(
        size <= MAX_RESULT_SIZE,
        "the result would have shape {shape:?}, but the limit is {MAX_RESULT_SIZE} numbers; split the request"
    );
    Ok(())
}

fn check_cancellation(cancellation: &nsf_nn::CancellationToken) -> nsf_core::Result<()> {
    if cancellation.is_cancelled() { Err(nsf_core::Error::Cancelled) } else { Ok(()) }
}
