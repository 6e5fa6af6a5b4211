//! Latent models of 64 × 64 video, and the networks that score their forecasts.
//!
//! ```text
//! frames → encoder → features → Latent NSF or Latent SDE → poses ┐
//!                  └────────→ content ───────────────────────────┴→ decoder → frames
//! ```
//!
//! Frames are plain `f32` slices: 4,096 pixels from 0 to 1 for each, row by row.

mod convolutional;
mod features;
mod locate;
mod model;
mod pose;
mod scene;
mod sprites;
mod track;
mod training;

pub use convolutional::ConvolutionalConfig;
pub use features::{FEATURES, FeatureNetwork, FeatureTraining, WINDOW};
pub use locate::Locator;
pub use model::{Appearance, AppearanceConfig, VideoModel};
pub use scene::Scene;
pub use sprites::SpriteConfig;
pub use track::Track;
pub use training::VideoTraining;
