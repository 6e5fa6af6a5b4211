//! Spatial attention: where a query matches a frame, at half the resolution.
//!
//! ```text
//! logit(p) = Σ_u query(u) · image(p + u)        position = Σ_p softmax(logit)(p) · p
//! ```
//!
//! The gradient reaches the query, and not the image.

use nsf_core::parts::to_vec;
use nsf_datasets::clip::{FRAME, SPRITE};
use nsf_nn::{Result, Tensor};

use super::map_vectorized;
use crate::pose::{POSE_UNIT, to_pose};

/// The side of an image.
pub const IMAGE_SIDE: usize = FRAME / 2;
/// The side of a query, which covers the middle of a sprite.
pub const QUERY_SIDE: usize = 12;
const QUERY_SIZE: usize = QUERY_SIDE * QUERY_SIDE;
const POSITION_COUNT: usize = IMAGE_SIDE - QUERY_SIDE + 1;
/// A row of logits, and one of a query, in whole registers.
const LOGIT_LANES: usize = POSITION_COUNT.next_multiple_of(8);
const QUERY_LANES: usize = QUERY_SIDE.next_multiple_of(8);
/// Positions whose logit is this far below the largest are left out.
const MAX_LOGIT_DEFICIT: f32 = 14.0;

/// An image, and room after it for reading whole registers.
pub type Image = [f32; IMAGE_SIDE * IMAGE_SIDE + 8];

struct Candidate {
    position: [usize; 2],
    weight: f32,
}

/// The positions that count, with their unnormalised probabilities.
#[inline(always)]
fn list_candidates(image: &Image, query: &[f32]) -> Vec<Candidate> {
    const ROW_COUNT: usize = 3;
    let mut logits = [[0.0; LOGIT_LANES]; POSITION_COUNT];
    for (index, rows) in logits.as_chunks_mut::<ROW_COUNT>().0.iter_mut().enumerate() {
        let mut sums = [[0f32; LOGIT_LANES]; ROW_COUNT];
        for (row, weights) in query.as_chunks::<QUERY_SIDE>().0.iter().enumerate() {
            for (column, weight) in weights.iter().enumerate() {
                let start = (ROW_COUNT * index + row) * IMAGE_SIDE + column;
                let pixels = &image[start..][..(ROW_COUNT - 1) * IMAGE_SIDE + LOGIT_LANES];
                for (offset, sums) in sums.iter_mut().enumerate() {
                    for lane in 0..LOGIT_LANES {
                        sums[lane] += weight * pixels[offset * IMAGE_SIDE + lane];
                    }
                }
            }
        }
        *rows = sums;
    }
    let largest =
        logits.iter().flat_map(|row| &row[..POSITION_COUNT]).fold(f32::MIN, |a, &b| if a < b { b } else { a });
    let mut candidates = Vec::new();
    for (row, logits) in logits.iter().enumerate() {
        let kept =
            logits[..POSITION_COUNT].iter().enumerate().filter(|(_, logit)| largest - **logit < MAX_LOGIT_DEFICIT);
        candidates
            .extend(kept.map(|(column, logit)| Candidate { position: [row, column], weight: (logit - largest).exp() }));
    }
    candidates
}

/// Appends the position's two coordinates to `positions`, and with `jacobian`, their gradients in the query to it.
#[inline(always)]
fn attend(image: &Image, query: &[f32], positions: &mut Vec<f32>, jacobian: Option<&mut Vec<f32>>) {
    let candidates = list_candidates(image, query);
    let total: f32 = candidates.iter().map(|candidate| candidate.weight).sum();
    let mean = [0, 1].map(|axis| {
        candidates.iter().map(|Candidate { position, weight }| weight * position[axis] as f32).sum::<f32>() / total
    });
    positions.extend(mean);
    let Some(jacobian) = jacobian else { return };
    for (axis, mean) in mean.into_iter().enumerate() {
        let mut sums = [[0f32; QUERY_LANES]; QUERY_SIDE];
        for Candidate { position, weight } in &candidates {
            let factor = weight / total * (position[axis] as f32 - mean);
            let pixels =
                &image[position[0] * IMAGE_SIDE + position[1]..][..(QUERY_SIDE - 1) * IMAGE_SIDE + QUERY_LANES];
            for (row, sums) in sums.iter_mut().enumerate() {
                for lane in 0..QUERY_LANES {
                    sums[lane] += factor * pixels[row * IMAGE_SIDE + lane];
                }
            }
        }
        jacobian.extend(sums.iter().flat_map(|row| &row[..QUERY_SIDE]));
    }
}

/// The poses `[clips, frame_count, 2]` of sprites with these `queries` (`[clips, 144]`).
/// `get_image` takes the index of a clip and of a frame.
pub fn locate_queries(
    queries: &Tensor,
    frame_count: usize,
    get_image: impl Fn(usize, usize) -> Image + Sync,
) -> Result<Tensor> {
    let clip_count = queries.dim(0)?;
    let query_values = to_vec(queries)?;
    let results = map_vectorized(
        clip_count,
        #[inline(always)]
        |clip| {
            let query = &query_values[clip * QUERY_SIZE..][..QUERY_SIZE];
            let mut positions = Vec::new();
            let mut jacobian = Vec::new();
            for frame in 0..frame_count {
                attend(&get_image(clip, frame), query, &mut positions, queries.track_op().then_some(&mut jacobian));
            }
            (positions, jacobian)
        },
    );
    let (positions, jacobians): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let to_tensor = |rows: Vec<Vec<f32>>| {
        Tensor::new(rows.concat(), queries.device())?
            .reshape((clip_count, 2 * frame_count, ()))?
            .to_dtype(queries.dtype())
    };
    let mut positions = to_tensor(positions)?;
    if queries.track_op() {
        // This term is 0, and carries the gradient.
        positions = (positions + to_tensor(jacobians)?.matmul(&(queries - queries.detach())?.unsqueeze(2)?)?)?;
    }
    let first_corner = QUERY_SIDE as f32 - (SPRITE / 2) as f32;
    Ok(positions.affine((2.0 / POSE_UNIT).into(), to_pose(first_corner).into())?.reshape((
        clip_count,
        frame_count,
        2,
    ))?)
}

#[cfg(test)]
mod tests {
    use nsf_nn::{Device, Stream};

    use super::*;

    #[test]
    fn poses_and_gradients_match_a_convolution_with_a_softmax() -> Result<()> {
        let rng = &mut Stream::new(0);
        let pixels = rng.normals(3 * IMAGE_SIDE * IMAGE_SIDE);
        let query = (Tensor::new(rng.normals(QUERY_SIZE), &Device::Cpu)?.unsqueeze(0)? * 0.2)?.to_variable()?;
        let actual = locate_queries(&query, 3, |_, frame| {
            std::array::from_fn(|index| pixels.get(frame * IMAGE_SIDE * IMAGE_SIDE + index).copied().unwrap_or(0.0))
        })?;

        let images = Tensor::from_slice(&pixels, (3, 1, IMAGE_SIDE, IMAGE_SIDE), &Device::Cpu)?;
        let weights =
            images.conv2d(&query.reshape((1, 1, QUERY_SIDE, QUERY_SIDE))?, 0, 1, 1, 1)?.flatten_from(1)?.exp()?;
        // A query at the image's corner covers the middle of a sprite at −4 pixels.
        let poses = (0..POSITION_COUNT.pow(2)).flat_map(|index| [index / POSITION_COUNT, index % POSITION_COUNT]);
        let poses = Tensor::from_iter(poses.map(|position| to_pose(2.0 * position as f32 - 4.0)), &Device::Cpu)?;
        let expected = weights.broadcast_div(&weights.sum_keepdim(1)?)?.matmul(&poses.reshape(((), 2))?)?;

        let factors = Tensor::new(rng.normals(6), &Device::Cpu)?;
        let [actual, expected] = [actual, expected].map(|poses| {
            let gradients = (poses.flatten_all()? * &factors)?.sum_all()?.backward()?;
            Ok::<_, nsf_nn::Error>([to_vec(&poses)?, to_vec(gradients.get(&query).unwrap())?].concat())
        });
        for (actual, expected) in actual?.iter().zip(expected?) {
            assert!((actual - expected).abs() < 2e-3, "{actual} against {expected}");
        }
        Ok(())
    }
}
