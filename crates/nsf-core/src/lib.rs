//! Neural Stochastic Flows (Kiyohara, Johns and Li, NeurIPS 2025).
//!
//! An [`Nsf`] learns an SDE's transition distribution as a conditional normalising flow, so one pass samples any
//! time step and gives its exact density. A [`LatentNsf`] does so for noisy or partial observations, and a
//! [`RecurrentNsf`] conditions on the whole history.
//!
//! ```
//! use nsf_core::{Dataset, Device, Nsf, NsfConfig, Series, Stream, Tensor, TrainConfig, Trainer, fit};
//!
//! // One path of dx = −x dt + dW, at irregular times.
//! let mut rng = Stream::new(0);
//! let (mut times, mut values) = (vec![0.0], vec![0.0]);
//! for i in 0..5000 {
//!     let dt = rng.uniform(0.05, 0.5);
//!     let sd = ((1.0 - (-2.0 * dt).exp()) / 2.0).sqrt();
//!     times.push(times[i] + dt);
//!     values.push(values[i] * (-dt).exp() as f32 + (sd * rng.normal()) as f32);
//! }
//! let data = Dataset::new(vec![Series::new(times, values, 1)?])?;
//!
//! let nsf = Nsf::new(1, &NsfConfig::default(), 0)?;
//! fit(&nsf, &data, Trainer::new(&TrainConfig { steps: 500, ..TrainConfig::default() }, 0), None)?;
//!
//! // 10,000 samples of the state one time unit after x = 1, with no solver. The true mean is 1/e.
//! let distribution = nsf.given(&Tensor::new(&[[1f32]], &Device::Cpu)?, &Tensor::full(1f32, 10_000, &Device::Cpu)?)?;
//! let mean: f32 = distribution.sample(&mut rng)?.mean_all()?.to_scalar()?;
//! assert!((mean - 0.37).abs() < 0.1);
//! # Ok::<(), nsf_core::Error>(())
//! ```

mod data;
mod distribution;
mod models;
mod transition;

pub use data::augmentation::Augmentation;
pub use data::pairs::PairsConfig;
pub use data::series::{Dataset, Series};
pub use data::window::WindowsConfig;
pub use distribution::{Form, NetworkConfig};
pub use models::decoder::{DecoderConfig, Noise};
pub use models::filtered::{FilteredConfig, FilteredNsf};
pub use models::forecaster::{Forecaster, Query, SamplingMode, Validation, fit};
pub use models::latent::{ElboConfig, EncoderConfig, LatentConfig, LatentNsf, ScoreConfig};
pub use models::nsf::{Nsf, NsfConfig};
pub use models::recurrent::{CalendarConfig, RecurrentConfig, RecurrentNsf};
pub use nsf_nn::{
    Activation, Checkpoints, Device, Error, ExecutionConfig, ExecutionContext, Hardware, Report, Result, Schedule,
    Stream, Tensor, TrainConfig, Trainer,
};
pub use transition::conditional::ConditionalDistribution;
pub use transition::context::{CovariateConfig, TimePoint};
pub use transition::flow::FlowConfig;
pub use transition::flow_loss::{Direction, FlowLossConfig};
pub use transition::stability::StateBounds;

/// Pieces for writing new models as [`nsf_nn`] kernels.
pub mod parts {
    pub use crate::data::batch::{Batch, take_missing};
    pub use crate::data::rows::{from_rows, gather_rows, to_vec, zeros};
    pub use crate::data::window::Window;
    pub use crate::distribution::copula::{CopulaEstimator, GaussianCopula, NormalScore};
    pub use crate::distribution::quantile_spline::{KNOT_COUNT, KNOT_SPACING, Likelihood, QuantileSpline};
    pub use crate::distribution::{Sample, TransformedDistribution, check_layers, normal_log_density};
    pub use crate::models::decoder::{Decoder, Normal};
    pub use crate::models::embedded::{Embedded, EmbeddedWidths, FeatureSequences, Posterior};
    pub use crate::models::filtered::{Filter, GaussianSample, GaussianState, jacobian, product};
    pub use crate::models::recurrent::{Anchor, RecurrentBatch, Target};
    pub use crate::transition::bridge::{Bridge, Interpolation};
    pub use crate::transition::context::{TransitionContext, count_transitions};
    pub use crate::transition::flow::{Flow, Transition};
    pub use crate::transition::flow_loss::{FlowBounds, estimate_flow_bounds};
}

/// Whether `value` is its type's default. Optional settings use it to stay out of model files and job hashes.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
