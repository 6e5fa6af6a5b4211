//! A sprite's image, from the frames' crops at its poses.
//!
//! ```text
//! c_t = translate(o_t, −p_t)        v_t = 1 − the other sprite within that crop
//! m = Σ w_t·c_t·v_t / Σ w_t·v_t        S = clamp(m + CNN(m, Σ w_t·c_t, Σ w_t·v_t, Σ w_t·(1 − c_t)⁸, template), 0, 1)
//! ```
//!
//! The sprite stays sharp in such means, and the other digit smears out. No gradient reaches the poses.

use nsf_core::parts::to_vec;
use nsf_datasets::clip::SPRITE;
use nsf_nn::{Builder, ConvolutionConfig, ImageNetwork, ImageShape, Result, Tensor};

use super::translate::add_translated;
use super::{Clips, SPRITE_PIXELS, map_vectorized};
use crate::pose::to_corner;

/// Images that are summed over frames: c·v, c, v and (1 − c)⁸.
const STATISTIC_COUNT: usize = 4;

/// The means of the statistics over each `group_size` frames, `[2 · clips, groups, 4 · 1024]`.
/// `sprites` lie at `poses`, and the crops are taken at `crop_poses`.
pub fn average_crops(
    clips: &Clips,
    sprites: &Tensor,
    [poses, crop_poses]: [&Tensor; 2],
    group_size: usize,
) -> Result<Tensor> {
    let sprite_values = to_vec(sprites)?;
    let pose_values = [to_vec(poses)?, to_vec(crop_poses)?];
    let group_count = clips.count_frames() / group_size;
    let means = map_vectorized(
        2 * clips.len(),
        #[inline(always)]
        |row| {
            let slot = row / clips.len();
            let clip = row % clips.len();
            let other_sprite = clips.select_row(&sprite_values, 1 - slot, clip);
            let other_poses = clips.select_row(&pose_values[0], 1 - slot, clip).as_chunks::<2>().0;
            let crop_poses = clips.select_row(&pose_values[1], slot, clip).as_chunks::<2>().0;
            let weight = (group_size as f32).recip();
            let mut groups = vec![[[0.0; SPRITE_PIXELS]; STATISTIC_COUNT]; group_count];
            for (index, frame) in clips.frames[clip].iter().enumerate() {
                let corner = crop_poses[index].map(to_corner);
                let mut crop = [0.0; SPRITE_PIXELS];
                add_translated(&mut crop, frame, corner.map(|corner| -corner), 1.0);
                let mut visibility = [1.0; SPRITE_PIXELS];
                let offset = [0, 1].map(|axis| to_corner(other_poses[index][axis]) - corner[axis]);
                add_translated(&mut visibility, other_sprite, offset, -1.0);
                let [visible_ink, ink, visible, dark] = &mut groups[index / group_size];
                for pixel in 0..SPRITE_PIXELS {
                    visible_ink[pixel] += weight * crop[pixel] * visibility[pixel];
                    ink[pixel] += weight * crop[pixel];
                    visible[pixel] += weight * visibility[pixel];
                    dark[pixel] += weight * (1.0 - crop[pixel]).powi(8);
                }
            }
            groups.into_flattened().into_flattened()
        },
    );
    Ok(Tensor::new(means.concat(), sprites.device())?
        .reshape((means.len(), group_count, ()))?
        .to_dtype(sprites.dtype())?)
}

pub struct AppearanceNetwork(ImageNetwork);

impl AppearanceNetwork {
    pub fn new(builder: &mut Builder, name: &str, channels: usize) -> Result<Self> {
        let last = ConvolutionConfig { gain: 0.1, ..ConvolutionConfig::new(1) };
        let network = ImageNetwork::new(ImageShape::square(SPRITE, STATISTIC_COUNT + 1))
            .add_convolution(
                builder,
                &format!("{name}.0"),
                ConvolutionConfig { gain: 3.0, ..ConvolutionConfig::new(channels) },
            )?
            .add_silu()
            .add_convolution(builder, &format!("{name}.1"), last)?;
        Ok(Self(network))
    }

    /// S for each row of `statistics` (`[2 · clips, 1, 4 · 1024]`) and of `templates`.
    pub fn apply(&self, weights: &Tensor, statistics: &Tensor, templates: &Tensor) -> Result<Tensor> {
        let statistics = statistics.reshape(((), STATISTIC_COUNT, SPRITE_PIXELS))?;
        let [visible_ink, ink, visible, dark] = [0, 1, 2, 3].map(|index| statistics.get_on_dim(1, index));
        let visible = visible?;
        let mean = (visible_ink? / visible.maximum(0.01)?)?;
        let inputs = Tensor::stack(&[&mean, &ink?, &visible, &dark?, &templates.detach()], 2)?.flatten_from(1)?;
        Ok((mean + self.0.apply(weights, &inputs)?)?.clamp(0.0, 1.0)?)
    }
}
