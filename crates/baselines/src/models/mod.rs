//! One file for each competing model.

pub(crate) mod approx_sde;
pub(crate) mod arcta;
pub(crate) mod controlled_sde;
pub(crate) mod latent_ode;
pub(crate) mod latent_sde;
pub(crate) mod ncdssm;
pub(crate) mod npode;
pub(crate) mod ode2vae;
pub(crate) mod sde_matching;
pub(crate) mod stable_sde;
