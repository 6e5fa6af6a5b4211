//! The models that NSF is compared with. They run on the same fused kernels, so timings compare like with like.
//!
//! | Trained by | Models |
//! |---|---|
//! | an SDE solver | [`LatentSde`], with a free or a [`Stable`] prior; [`StableSde`], [`ControlledSde`] |
//! | matching drifts | [`SdeMatching`], [`Arcta`] |
//! | Gaussian moments | [`ApproxSde`], [`Ncdssm`] |
//! | an ODE solver | [`LatentOde`], [`Ode2Vae`], [`NpOde`] |

mod components;
mod models;

pub use components::encoder::{EncoderConfig, EncoderKind};
pub use components::generative::{Generative, GenerativeConfig};
pub use components::integrator::SolverConfig;
pub use components::neural_prior::PriorConfig;
pub use components::shared::LengthCurriculum;
pub use components::stable_prior::Stable;
pub use models::approx_sde::{ApproxSde, ApproxSdeConfig};
pub use models::arcta::{Arcta, ArctaConfig};
pub use models::controlled_sde::{ControlledSde, ControlledSdeConfig};
pub use models::latent_ode::{LatentOde, LatentOdeConfig};
pub use models::latent_sde::{LatentSde, LatentSdeConfig};
pub use models::ncdssm::{Dynamics, Ncdssm, NcdssmConfig};
pub use models::npode::{NpOde, NpOdeConfig};
pub use models::ode2vae::{Ode2Vae, Ode2VaeConfig};
pub use models::sde_matching::{SdeMatching, SdeMatchingConfig};
pub use models::stable_sde::{StableSde, StableSdeConfig};
