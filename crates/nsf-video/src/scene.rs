//! A clip that a model has read: its forecasts of poses, and the frames of any poses.

use nsf_core::parts::{Embedded, FeatureSequences, to_vec};
use nsf_core::{Query, SamplingMode, Series};
use nsf_datasets::clip::{Corners, draw};
use nsf_nn::{Result, Stream, Tensor, require};

use crate::convolutional::ConvolutionalNetworks;
use crate::pose::{list_frame_times, to_pixel};
use crate::sprites::SPRITE_PIXELS;

/// What stays the same throughout a clip.
pub(crate) enum Content<'a> {
    /// Two images, end to end.
    Sprites(Vec<f32>),
    Vector {
        networks: &'a ConvolutionalNetworks,
        vector: Tensor,
    },
}

/// A clip that a model has read.
pub struct Scene<'a> {
    latent: &'a dyn Embedded,
    /// The features of the frames, or of each sprite.
    histories: Vec<Series>,
    poses: Tensor,
    content: Content<'a>,
}

impl<'a> Scene<'a> {
    /// `features` and `poses` are `[sequences, frames, width]`.
    pub(crate) fn new(
        latent: &'a dyn Embedded,
        features: &Tensor,
        poses: &Tensor,
        content: Content<'a>,
    ) -> Result<Self> {
        let histories =
            FeatureSequences { times: &list_frame_times(0..features.dim(1)?), values: features }.to_series()?;
        Ok(Self { latent, histories, poses: poses.transpose(0, 1)?.flatten_from(1)?, content })
    }

    /// The poses of the frames that were read, `[frames, width]`.
    pub fn poses(&self) -> &Tensor {
        &self.poses
    }

    /// Samples of the poses at these horizons, counted in frames from 1: `[samples, horizons, width]`.
    pub fn forecast(
        &self,
        horizons: std::ops::Range<usize>,
        sample_count: usize,
        mode: SamplingMode,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let last = self.histories[0].len() - 1;
        let times = list_frame_times(last + horizons.start..last + horizons.end);
        let query = Query { reach: mode, observation_noise: false, ..Query::new(&times, sample_count) };
        let parts = self.histories.iter().map(|history| self.latent.forecast(history, &query, rng));
        Ok(Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 2)?)
    }

    /// Where each row of `poses` puts the sprites, in whole pixels as in true frames. A decoder with no sprites has none.
    pub fn list_corners(&self, poses: &Tensor) -> Result<Option<Vec<Corners>>> {
        let width = poses.dims2()?.1;
        let values = to_vec(poses)?;
        require!(values.iter().all(|value| value.is_finite()), "some forecasts are not finite; the model has diverged");
        let read_corners = |row: &[f32]| [0, width / 2].map(|first| [row[first], row[first + 1]].map(to_pixel));
        Ok(matches!(self.content, Content::Sprites(_)).then(|| values.chunks(width).map(read_corners).collect()))
    }

    /// A frame for each row of `poses`, end to end.
    pub fn draw(&self, poses: &Tensor) -> Result<Vec<f32>> {
        let corners = self.list_corners(poses)?;
        match &self.content {
            Content::Sprites(pixels) => {
                let sprites = pixels.as_chunks::<SPRITE_PIXELS>().0;
                Ok(draw(&[sprites[0], sprites[1]], corners.unwrap_or_default().into_iter()))
            }
            Content::Vector { networks, vector } => {
                networks.decode_poses(&self.latent.weights().detached(), vector, &poses.unsqueeze(0)?)
            }
        }
    }
}
