//! An encoder that learns to split a clip into two sprites and their poses, from the pixels' error alone.
//!
//! ```text
//! proposals   p_t = CNN(o_t) on every third frame, in no fixed order
//! sprites     S_k = AppearanceNetwork(crops at the proposals, under learned attention over the frames)
//! each round  p_kt = soft-argmax(CNN(S_k) ⋆ (o_t − the other sprite));      S_k = AppearanceNetwork(crops at p_kt)
//! loss        Σ over those stages ‖o_t − ô_t‖², where the proposals paste one learned template
//! ```
//!
//! Each stage reads the one before without a gradient. A tensor's rows are the first sprite of every clip, then the second.

mod appearance;
mod attention;
mod render;
mod translate;

use nsf_core::parts::{from_rows, to_vec};
use nsf_datasets::clip::{FRAME, PIXELS, SPRITE};
use nsf_nn::{
    Activation, Builder, ConvolutionConfig, ImageNetwork, ImageShape, LossTerm, Mlp, MlpShape, Parameter, Result,
    Tensor, fused, require,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::appearance::{AppearanceNetwork, average_crops};
use self::attention::{IMAGE_SIDE, Image, QUERY_SIDE, locate_queries};
pub(crate) use self::render::compute_pixel_error;
use self::translate::add_translated;
pub(crate) use self::translate::halve_image;
use crate::pose::{POSE_UNIT, to_corner};
use crate::track::find_centroid;

pub(crate) const SPRITE_PIXELS: usize = SPRITE * SPRITE;
/// Frames from one proposal to the next.
const PROPOSAL_STRIDE: usize = 3;
/// The template starts as a Gaussian of this height and of this standard deviation in pixels, which gives smooth
/// gradients.
const TEMPLATE_HEIGHT: f64 = 0.6;
const TEMPLATE_SD: f64 = 7.0;
/// The factor on the logits of the attention over frames, which must become sharp.
const FRAME_LOGIT_GAIN: f64 = 10.0;

/// The settings of the sprite encoder and decoder, beside their channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpriteConfig {
    /// How often the poses and the sprites are estimated again from each other.
    pub rounds: usize,
    /// The weight of the pixels' error at the latent model's poses.
    pub pixel_weight: f64,
    /// The latent model's poses are also drawn to the encoder's, as by a Gaussian likelihood with this σ in pixels.
    /// The pixels' error alone has no gradient beyond a stroke's width.
    pub pose_sd: f64,
    /// The fraction of training in which the encoder learns alone, as its first poses have no dynamics to learn.
    pub warmup: f64,
}

impl Default for SpriteConfig {
    fn default() -> Self {
        Self { rounds: 2, pixel_weight: 0.05, pose_sd: 1.0, warmup: 0.05 }
    }
}

/// `work` on each index, in parallel, compiled for the processor's vector instructions if it is `#[inline(always)]`.
fn map_vectorized<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let run = |index| {
        nsf_nn::run_vectorized(
            #[inline(always)]
            || work(index),
        )
    };
    (0..count).into_par_iter().map(run).collect()
}

/// The frames of some clips of one length.
pub(crate) struct Clips<'a> {
    frames: Vec<Vec<&'a [f32]>>,
}

impl<'a> Clips<'a> {
    /// `pixels` has `clip_count` clips end to end, in frames of `frame_size` pixels.
    pub fn new(pixels: &'a [f32], clip_count: usize, frame_size: usize) -> Self {
        Self {
            frames: pixels.chunks(pixels.len() / clip_count).map(|clip| clip.chunks(frame_size).collect()).collect(),
        }
    }

    fn len(&self) -> usize {
        self.frames.len()
    }

    fn count_frames(&self) -> usize {
        self.frames[0].len()
    }

    fn select_proposal_frames(&self) -> Self {
        Self {
            frames: self.frames.iter().map(|clip| clip.iter().copied().step_by(PROPOSAL_STRIDE).collect()).collect(),
        }
    }

    /// One sprite's row among the `values` of a tensor of `2 · clips` rows.
    #[inline(always)]
    fn select_row<'b>(&self, values: &'b [f32], slot: usize, clip: usize) -> &'b [f32] {
        let width = values.len() / (2 * self.len());
        &values[(slot * self.len() + clip) * width..][..width]
    }
}

/// What the encoder finds in some clips.
pub(crate) struct Decomposition {
    /// `[2 · clips, 1024]`
    pub sprites: Tensor,
    /// `[2 · clips, frames, 2]`
    pub poses: Tensor,
    /// The pixels' error at each stage.
    pub terms: Vec<LossTerm>,
}

pub(crate) struct SpriteEncoder {
    round_count: usize,
    detector: ImageNetwork,
    to_proposals: Mlp,
    template: Parameter,
    to_frame_logit: Mlp,
    first_appearance: AppearanceNetwork,
    to_query: ImageNetwork,
    appearance: AppearanceNetwork,
}

impl SpriteEncoder {
    pub fn new(builder: &mut Builder, channels: usize, config: &SpriteConfig) -> Result<Self> {
        require!((1..=16).contains(&config.rounds), "rounds is {}, but must be from 1 to 16", config.rounds);
        require!(
            config.pixel_weight >= 0.0 && config.pose_sd > 0.0 && (0.0..1.0).contains(&config.warmup),
            "pixel_weight must be at least 0, pose_sd positive, and warmup from 0 to below 1"
        );
        let halving = ConvolutionConfig { kernel: 4, stride: 2, gain: 2.0, ..ConvolutionConfig::new(channels) };
        let detector = ImageNetwork::new(ImageShape::square(IMAGE_SIDE, 1))
            .add_convolution(builder, "sprites.detector.0", halving)?
            .add_silu()
            .add_convolution(builder, "sprites.detector.1", halving)?
            .add_silu();
        let query_kernel = SPRITE / 2 - QUERY_SIDE;
        let last = ConvolutionConfig { kernel: query_kernel, padding: 0, gain: 0.1, ..ConvolutionConfig::new(1) };
        let to_query = ImageNetwork::new(ImageShape::square(SPRITE, 1))
            .add_convolution(builder, "sprites.query.0", ConvolutionConfig { padding: 0, ..halving })?
            .add_group_norm(builder, "sprites.query.0", 1)?
            .add_silu()
            .add_convolution(builder, "sprites.query.1", last)?;
        let compute_height = |pixel: usize| {
            let offsets =
                [pixel / SPRITE, pixel % SPRITE].map(|index| (index as f64 - (SPRITE / 2) as f64) / TEMPLATE_SD);
            TEMPLATE_HEIGHT * (-0.5 * (offsets[0].powi(2) + offsets[1].powi(2))).exp()
        };
        let proposals = MlpShape { inputs: detector.get_output_shape().count_values(), hidden: &[64, 64], outputs: 4 };
        let frame_logit = MlpShape { inputs: 2, hidden: &[16], outputs: 1 };
        Ok(Self {
            round_count: config.rounds,
            detector,
            to_proposals: Mlp::new(builder, "sprites.proposals", proposals, Activation::Silu, 1.0),
            template: builder.vector("sprites.template", &(0..SPRITE_PIXELS).map(compute_height).collect::<Vec<_>>()),
            to_frame_logit: Mlp::new(builder, "sprites.frame_logit", frame_logit, Activation::Silu, 0.01),
            first_appearance: AppearanceNetwork::new(builder, "sprites.first_appearance", channels / 2)?,
            to_query,
            appearance: AppearanceNetwork::new(builder, "sprites.appearance", channels / 2)?,
        })
    }

    /// Two poses for each of the halved `images`.
    fn propose_poses(&self, weights: &Tensor, images: &Clips) -> Result<Tensor> {
        let features = self.detector.apply(weights, &from_rows(images.frames.concat().concat(), IMAGE_SIDE.pow(2))?)?;
        let poses =
            fused::map(weights, [&features], None, |[features]| self.to_proposals.apply(features).bounded(4.0))?;
        Ok(poses.reshape((images.len(), (), 2, 2))?.permute((2, 0, 1, 3))?.reshape((2 * images.len(), (), 2))?)
    }

    /// The attention over frames, `[2 · clips, 1, frames]`, from how the two `poses` lie to each other.
    fn weigh_frames(&self, weights: &Tensor, poses: &Tensor) -> Result<Tensor> {
        let pair = poses.detach().chunk(2, 0)?;
        let logits = fused::map(weights, [&pair[0], &pair[1]], None, |[first, second]| {
            self.to_frame_logit.apply((first - second).abs()) * FRAME_LOGIT_GAIN
        })?;
        let scores = logits.broadcast_sub(&logits.detach().max_keepdim(1)?)?.exp()?;
        Ok(scores.broadcast_div(&scores.sum_keepdim(1)?)?.transpose(1, 2)?.repeat((2, 1, 1))?)
    }

    /// Locates each sprite in turn, in the halved `images` less the other sprite. `poses` are the latest estimates.
    fn locate_sprites(
        &self,
        images: &Clips,
        sprites: &Tensor,
        queries: &Tensor,
        poses: Option<&Tensor>,
    ) -> Result<Tensor> {
        let small_sprites = halve_image(&to_vec(sprites)?, SPRITE);
        let locate_slot = |slot: usize, other_poses: Option<&Tensor>| {
            let other_poses = other_poses.map(to_vec).transpose()?;
            let frame_count = images.count_frames();
            let queries = queries.narrow(0, slot * images.len(), images.len())?;
            locate_queries(&queries, frame_count, |clip, frame| {
                let mut image: Image = [0.0; _];
                let pixels = &mut image[..IMAGE_SIDE.pow(2)];
                pixels.copy_from_slice(images.frames[clip][frame]);
                if let Some(poses) = &other_poses {
                    let corner = poses.as_chunks().0[clip * frame_count + frame].map(|pose| to_corner(pose) / 2.0);
                    add_translated(pixels, images.select_row(&small_sprites, 1 - slot, clip), corner, -1.0);
                    pixels.iter_mut().for_each(|pixel| *pixel = pixel.max(0.0));
                }
                image
            })
        };
        let second = poses.map(|poses| poses.narrow(0, images.len(), images.len())).transpose()?;
        let first = locate_slot(0, second.as_ref())?;
        Ok(Tensor::cat(&[&first, &locate_slot(1, Some(&first))?], 0)?)
    }

    /// `pixels` has `clip_count` clips of one length, end to end.
    pub fn decompose_clips(&self, weights: &Tensor, pixels: &[f32], clip_count: usize) -> Result<Decomposition> {
        let clips = Clips::new(pixels, clip_count, PIXELS);
        let small_pixels = halve_image(pixels, FRAME);
        let images = Clips::new(&small_pixels, clip_count, IMAGE_SIDE.pow(2));
        let templates = self.template.within(weights)?.broadcast_left(2 * clip_count)?;

        let proposal_clips = clips.select_proposal_frames();
        let proposals = self.propose_poses(weights, &images.select_proposal_frames())?;
        let mut terms =
            vec![LossTerm::new("proposal_pixels", compute_pixel_error(&proposal_clips, &templates, &proposals)?)];
        let crops = average_crops(&proposal_clips, &templates, [&proposals; 2], 1)?;
        let statistics = self.weigh_frames(weights, &proposals)?.matmul(&crops)?;
        let mut sprites = self.first_appearance.apply(weights, &statistics, &templates)?;

        let mut poses = None;
        for round in 0..self.round_count {
            let queries = self.to_query.apply(weights, &sprites.detach())?;
            if round == 0 {
                poses = Some(self.locate_sprites(&images, &sprites, &queries.detach(), None)?);
            }
            let located = self.locate_sprites(&images, &sprites, &queries, poses.as_ref())?;
            terms.push(LossTerm::new("round_pixels", compute_pixel_error(&clips, &sprites, &located)?));
            // The next sprites are centred on their ink, so that a pose means the same in every clip.
            let sprite_values = to_vec(&sprites)?;
            let centroids = sprite_values.chunks(SPRITE_PIXELS).flat_map(|sprite| find_centroid(sprite, SPRITE));
            let offsets =
                from_rows(centroids.map(|centroid| (centroid - (SPRITE / 2) as f32) / POSE_UNIT).collect(), 2)?;
            let centred = located.broadcast_add(&offsets.unsqueeze(1)?.to_dtype(located.dtype())?)?;
            let statistics = average_crops(&clips, &sprites, [&located, &centred], clips.count_frames())?;
            sprites = self.appearance.apply(weights, &statistics, &templates)?;
            poses = Some(centred);
        }
        let poses = poses.expect("there is at least one round");
        terms.push(LossTerm::new("sprite_pixels", compute_pixel_error(&clips, &sprites, &poses)?));
        Ok(Decomposition { sprites, poses, terms })
    }
}
