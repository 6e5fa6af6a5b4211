//! A latent model between an encoder and a decoder of frames.
//!
//! ```text
//! learned networks    loss = the pixels' loss at the posterior's poses + the latent model's other terms
//! tracker             the latent model's own loss, on the path of each sprite that was fitted to a clip
//! ```
//!
//! With sprites, learned or tracked, the latent model follows one at a time.

use nsf_core::parts::{Embedded, EmbeddedWidths, FeatureSequences, Posterior, from_rows, to_vec};
use nsf_core::{Dataset, is_default};
use nsf_datasets::clip::{Corners, PIXELS};
use nsf_nn::{Builder, Error, LossTerm, Result, Step, Stream, Tensor, fused, require};
use serde::{Deserialize, Serialize};

use crate::Track;
use crate::convolutional::{ConvolutionalConfig, ConvolutionalNetworks};
use crate::pose::{FRAME_INTERVAL, POSE_UNIT, append_differences, list_frame_times, to_pose};
use crate::scene::{Content, Scene};
use crate::sprites::{Clips, Decomposition, SpriteConfig, SpriteEncoder, compute_pixel_error};

/// How frames are read and drawn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Appearance {
    /// Two sprites and their corners are fitted to each clip, with no weights. See [`Track`].
    Tracker,
    /// Networks find two sprites in a clip, and a spatial transformer pastes them.
    Sprites,
    /// The published convolutional networks.
    Convolutional,
}

/// The settings of everything but the latent model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AppearanceConfig {
    /// How frames are read and drawn.
    pub kind: Appearance,
    /// Clips in a step of learned networks.
    pub batch: usize,
    /// The first convolution's channels, a multiple of 8.
    pub channels: usize,
    /// Whether the latent model reads each pose's change from the frame before, beside the pose. With the tracker it
    /// also reconstructs that change.
    pub differences: bool,
    /// For `sprites`.
    #[serde(skip_serializing_if = "is_default")]
    pub sprites: SpriteConfig,
    /// For `convolutional`.
    #[serde(skip_serializing_if = "is_default")]
    pub convolutional: ConvolutionalConfig,
}

impl Default for AppearanceConfig {
    fn default() -> Self {
        Self {
            kind: Appearance::Tracker,
            batch: 16,
            channels: 64,
            differences: true,
            sprites: SpriteConfig::default(),
            convolutional: ConvolutionalConfig::default(),
        }
    }
}

enum Networks {
    Tracker,
    Sprites(Box<SpriteEncoder>),
    Convolutional(Box<ConvolutionalNetworks>),
}

/// A model of video. Its latent model holds all the weights.
pub struct VideoModel {
    pub(crate) config: AppearanceConfig,
    latent: Box<dyn Embedded>,
    networks: Networks,
}

fn describe_missing_networks() -> Error {
    Error::Invalid("the tracker has no weights; fit the latent model on the result of convert_tracks".into())
}

/// The poses of `tracks` of one length, `[2 · tracks, frames, 2]`.
fn collect_poses(tracks: &[&[Corners]]) -> Result<Tensor> {
    let frame_count = tracks.first().map_or(0, |track| track.len());
    require!(
        frame_count > 1 && tracks.iter().all(|track| track.len() == frame_count),
        "tracks must have one length, of at least two frames"
    );
    let corners =
        tracks.iter().flat_map(|track| (0..2).flat_map(|slot| track.iter().flat_map(move |corners| corners[slot])));
    Ok(from_rows(corners.map(|corner| to_pose(corner as f32)).collect(), 2)?.reshape(((), frame_count, 2))?)
}

/// `pixels` as `[clips, frames, 4096]`.
fn stack_frames(pixels: &[f32], clip_count: usize) -> Result<Tensor> {
    Ok(from_rows(pixels.to_vec(), PIXELS)?.reshape((clip_count, (), PIXELS))?)
}

impl VideoModel {
    /// An untrained model. `latent` finishes the builder, given the widths that it reads and gives.
    pub fn new(
        config: &AppearanceConfig,
        seed: u64,
        latent: impl FnOnce(Builder, EmbeddedWidths) -> Result<Box<dyn Embedded>>,
    ) -> Result<Self> {
        let AppearanceConfig { kind, batch, channels, differences, .. } = *config;
        require!((1..=1024).contains(&batch), "batch is {batch}, but must be from 1 to 1024");
        require!(
            (1..=256).contains(&channels) && channels % 8 == 0,
            "channels is {channels}, but must be a multiple of 8 up to 256"
        );
        let mut builder = Builder::new(seed);
        let networks = match kind {
            Appearance::Tracker => Networks::Tracker,
            Appearance::Sprites => {
                Networks::Sprites(SpriteEncoder::new(&mut builder, channels, &config.sprites)?.into())
            }
            Appearance::Convolutional => Networks::Convolutional(
                ConvolutionalNetworks::new(&mut builder, channels, &config.convolutional)?.into(),
            ),
        };
        let observed = if differences { 4 } else { 2 };
        let widths = match kind {
            Appearance::Tracker => EmbeddedWidths { observed, emitted: observed },
            Appearance::Sprites => EmbeddedWidths { observed, emitted: 2 },
            Appearance::Convolutional => ConvolutionalNetworks::WIDTHS,
        };
        Ok(Self { config: config.clone(), latent: latent(builder, widths)?, networks })
    }

    /// The latent model. With the tracker, [`nsf_core::fit`] trains it on [`Self::convert_tracks`].
    pub fn latent(&self) -> &dyn Embedded {
        &*self.latent
    }

    /// Operations for one sample's transition across this many frames.
    pub fn count_flops(&self, frame_count: usize) -> Result<usize> {
        let sequence_count = if self.config.kind == Appearance::Convolutional { 1 } else { 2 };
        Ok(sequence_count * self.latent.flops(frame_count as f64 * FRAME_INTERVAL)?)
    }

    /// What the latent model reads of sprites at `poses`.
    fn compute_pose_features(&self, poses: &Tensor) -> Result<Tensor> {
        if self.config.differences { append_differences(poses) } else { Ok(poses.clone()) }
    }

    /// A series for each sprite of `tracks`, which have one length.
    pub fn convert_tracks(&self, tracks: &[&[Corners]]) -> Result<Dataset> {
        let values = &self.compute_pose_features(&collect_poses(tracks)?)?;
        Dataset::new(FeatureSequences { times: &list_frame_times(0..values.dim(1)?), values }.to_series()?)
    }

    fn infer_posterior(&self, weights: &Tensor, values: &Tensor, step: Step, rng: &mut Stream) -> Result<Posterior> {
        let times = &list_frame_times(0..values.dim(1)?);
        self.latent.infer_posterior(weights, FeatureSequences { times, values }, step, rng)
    }

    /// The loss of learned networks for one frame. `pixels` has `clip_count` clips of one length, end to end.
    pub fn compute_loss_terms(
        &self,
        weights: &Tensor,
        pixels: &[f32],
        clip_count: usize,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        check_clips(pixels, clip_count)?;
        match &self.networks {
            Networks::Tracker => Err(describe_missing_networks()),
            Networks::Sprites(encoder) => {
                let SpriteConfig { pixel_weight, pose_sd, warmup, .. } = self.config.sprites;
                let Decomposition { sprites, poses, terms: encoder_terms } =
                    encoder.decompose_clips(weights, pixels, clip_count)?;
                if step.ramp(warmup) < 1.0 {
                    return Ok(encoder_terms);
                }
                let Posterior { decoded, mut terms } =
                    self.infer_posterior(weights, &self.compute_pose_features(&poses)?, step, rng)?;
                // The posterior's noise would blur the sprites.
                let pixel_error =
                    compute_pixel_error(&Clips::new(pixels, clip_count, PIXELS), &sprites.detach(), &decoded)?;
                let pose_weight = 0.5 * (f64::from(POSE_UNIT) / pose_sd).powi(2) / (poses.elem_count() / 2) as f64;
                let pose_error =
                    fused::sum(&weights.detach(), [&decoded, &poses.detach()], None, |[decoded, pose]| {
                        (decoded - pose).square().sum() * pose_weight
                    })?;
                terms.extend([
                    LossTerm::new("pixels", (pixel_error * pixel_weight)?),
                    LossTerm::new("poses", pose_error),
                ]);
                Ok([terms, encoder_terms].concat())
            }
            Networks::Convolutional(networks) => {
                let frames = stack_frames(pixels, clip_count)?;
                let features = networks.encode_frames(weights, &frames)?;
                let Posterior { decoded, mut terms } = self.infer_posterior(weights, &features, step, rng)?;
                let content = networks.compute_content(weights, &features)?;
                terms.push(LossTerm::new("pixels", networks.compute_loss(weights, &content, &decoded, &frames)?));
                Ok(terms)
            }
        }
    }

    /// The loss for the updates of the latent model's auxiliary weights alone, on the same arguments.
    pub(crate) fn compute_auxiliary_loss(
        &self,
        weights: &Tensor,
        pixels: &[f32],
        clip_count: usize,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let values = &match &self.networks {
            Networks::Tracker => return Err(describe_missing_networks()),
            Networks::Sprites(encoder) => {
                self.compute_pose_features(&encoder.decompose_clips(&weights.detach(), pixels, clip_count)?.poses)?
            }
            Networks::Convolutional(networks) => {
                networks.encode_frames(&weights.detach(), &stack_frames(pixels, clip_count)?)?
            }
        };
        let times = &list_frame_times(0..values.dim(1)?);
        self.latent.compute_auxiliary_loss(weights, FeatureSequences { times, values }, step, rng)
    }

    /// Reads the frames of one clip.
    pub fn observe(&self, pixels: &[f32], rng: &mut Stream) -> Result<Scene<'_>> {
        check_clips(pixels, 1)?;
        let weights = self.latent.weights().detached();
        let (features, content) = match &self.networks {
            Networks::Tracker => {
                let track = Track::fit(pixels);
                let features = self.compute_pose_features(&collect_poses(&[&track.corners])?)?;
                (features, Content::Sprites(track.sprites.concat()))
            }
            Networks::Sprites(encoder) => {
                let Decomposition { sprites, poses, .. } = encoder.decompose_clips(&weights, pixels, 1)?;
                (self.compute_pose_features(&poses)?, Content::Sprites(to_vec(&sprites)?))
            }
            Networks::Convolutional(networks) => {
                let features = networks.encode_frames(&weights, &stack_frames(pixels, 1)?)?;
                let vector = networks.compute_content(&weights, &features)?;
                (features, Content::Vector { networks, vector })
            }
        };
        let poses = match self.networks {
            Networks::Tracker => features.clone(),
            _ => self.infer_posterior(&weights, &features, Step::LAST, rng)?.decoded,
        };
        Scene::new(self.latent(), &features, &poses, content)
    }
}

fn check_clips(pixels: &[f32], clip_count: usize) -> Result<()> {
    let size = clip_count * PIXELS;
    require!(
        size > 0 && pixels.len() >= 2 * size && pixels.len().is_multiple_of(size),
        "found {} pixels, but each of {clip_count} clips must have the same two or more frames of 64 × 64",
        pixels.len()
    );
    Ok(())
}
