//! The spatial-transformer decoder's squared error, with its gradient from the same pass.
//!
//! ```text
//! ô_t = min(1, Σ_k translate(S_k, p_kt))        loss = mean over t of ‖o_t − ô_t‖²
//! ```

use nsf_core::parts::to_vec;
use nsf_datasets::clip::{FRAME, PIXELS, SPRITE};
use nsf_nn::{Result, Tensor};

use super::translate::{Neighbour, Offset, add_translated, list_neighbours, list_runs};
use super::{Clips, SPRITE_PIXELS, map_vectorized};
use crate::pose::{POSE_UNIT, to_corner};

/// One clip's summed error, and its gradients for each sprite.
struct ClipError {
    value: f32,
    sprite_gradients: [Vec<f32>; 2],
    corner_gradients: [Vec<f32>; 2],
}

/// ∂⟨`pixel_gradient`, translate(`sprite`, `corner`)⟩ / ∂`corner`
#[inline(always)]
fn differentiate_corner(pixel_gradient: &[f32], sprite: &[f32], corner: Offset) -> [f32; 2] {
    let mut gradient = [0.0; 2];
    for Neighbour { shift, slope, .. } in list_neighbours(corner) {
        let mut sums = [0.0; SPRITE];
        for run in list_runs(SPRITE_PIXELS, PIXELS, shift) {
            let products = sprite[run.source].iter().zip(&pixel_gradient[run.target]).map(|(a, b)| a * b);
            sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += product);
        }
        let total: f32 = sums.iter().sum();
        gradient = [0, 1].map(|axis| gradient[axis] + slope[axis] * total);
    }
    gradient
}

#[inline(always)]
fn compute_clip_error(frames: &[&[f32]], sprites: [&[f32]; 2], poses: [&[[f32; 2]]; 2]) -> ClipError {
    let mut sprite_gradients = [(); 2].map(|()| vec![0.0; SPRITE_PIXELS]);
    let mut corner_gradients = [Vec::new(), Vec::new()];
    let mut squares = [0.0; FRAME];
    for (index, frame) in frames.iter().enumerate() {
        let corners = poses.map(|poses| poses[index].map(to_corner));
        let mut pixels = [0.0; PIXELS];
        for slot in 0..2 {
            add_translated(&mut pixels, sprites[slot], corners[slot], 1.0);
        }
        // Each pixel is replaced by the gradient in it.
        for (row, expected) in pixels.as_chunks_mut::<FRAME>().0.iter_mut().zip(frame.as_chunks::<FRAME>().0) {
            for column in 0..FRAME {
                let is_clipped = row[column] > 1.0;
                let error = if is_clipped { 1.0 } else { row[column] } - expected[column];
                squares[column] += error * error;
                row[column] = if is_clipped { 0.0 } else { 2.0 * error };
            }
        }
        for slot in 0..2 {
            add_translated(&mut sprite_gradients[slot], &pixels, corners[slot].map(|corner| -corner), 1.0);
            corner_gradients[slot].extend(differentiate_corner(&pixels, sprites[slot], corners[slot]));
        }
    }
    ClipError { value: squares.iter().sum(), sprite_gradients, corner_gradients }
}

/// The loss of `sprites` (`[2 · clips, 1024]`) at `poses` (`[2 · clips, frames, 2]`).
pub fn compute_pixel_error(clips: &Clips, sprites: &Tensor, poses: &Tensor) -> Result<Tensor> {
    let sprite_values = to_vec(sprites)?;
    let pose_values = to_vec(poses)?;
    let errors = map_vectorized(
        clips.len(),
        #[inline(always)]
        |clip| {
            let sprites = [0, 1].map(|slot| clips.select_row(&sprite_values, slot, clip));
            let poses = [0, 1].map(|slot| clips.select_row(&pose_values, slot, clip).as_chunks().0);
            compute_clip_error(&clips.frames[clip], sprites, poses)
        },
    );
    // A term with the value 0 and this gradient in `tensor`.
    let linearise = |tensor: &Tensor, gradients: fn(&ClipError) -> &[Vec<f32>; 2]| {
        let values = (0..2).flat_map(|slot| errors.iter().flat_map(move |error| &gradients(error)[slot]));
        let gradient = Tensor::from_iter(values.copied(), tensor.device())?.reshape(tensor.shape())?;
        ((tensor - tensor.detach())? * gradient.to_dtype(tensor.dtype())?)?.sum_all()
    };
    let by_sprites = linearise(sprites, |error| &error.sprite_gradients)?;
    let by_poses = (linearise(poses, |error| &error.corner_gradients)? * f64::from(POSE_UNIT))?;
    let total: f64 = errors.iter().map(|error| f64::from(error.value)).sum();
    Ok((((by_sprites + by_poses)? + total)? / (clips.len() * clips.count_frames()) as f64)?)
}

#[cfg(test)]
mod tests {
    use nsf_nn::{Device, Stream};

    use super::*;

    /// The same loss from tensor operations, with the tents as matrices.
    fn compute_by_matrices(frames: &Tensor, sprites: &Tensor, poses: &Tensor) -> candle_core::Result<Tensor> {
        let distances = (0..FRAME * SPRITE).map(|index| (index / SPRITE) as f32 - (index % SPRITE) as f32);
        let distances = Tensor::from_iter(distances, &Device::Cpu)?.reshape((FRAME, SPRITE))?;
        let corners = poses.affine(POSE_UNIT.into(), to_corner(0.0).into())?;
        let create_tents = |axis: usize| {
            distances.broadcast_sub(&corners.narrow(2, axis, 1)?.unsqueeze(3)?)?.abs()?.affine(-1.0, 1.0)?.relu()
        };
        let rows = create_tents(0)?.broadcast_matmul(&sprites.reshape(((), 1, SPRITE, SPRITE))?)?;
        let drawn = rows.matmul(&create_tents(1)?.t()?)?.reshape((2, ()))?.sum(0)?.minimum(1f32)?;
        (drawn - frames)?.sqr()?.sum_all()? / (frames.elem_count() / PIXELS) as f64
    }

    #[test]
    fn the_loss_and_its_gradients_match_matrix_products_inside_and_past_the_walls() -> Result<()> {
        let rng = &mut Stream::new(0);
        let mut sample =
            |count: usize, low, high| (0..count).map(|_| rng.uniform(low, high) as f32).collect::<Vec<_>>();
        let frames = sample(2 * 5 * PIXELS, 0.0, 1.0);
        let sprites =
            Tensor::from_vec(sample(4 * SPRITE_PIXELS, 0.0, 0.9), (4, SPRITE_PIXELS), &Device::Cpu)?.to_variable()?;
        let mut poses = sample(4 * 5 * 2, -2.5, 2.5);
        poses[0] = 30.0;
        let poses = Tensor::from_vec(poses, (4, 5, 2), &Device::Cpu)?.to_variable()?;
        let actual = compute_pixel_error(&Clips::new(&frames, 2, PIXELS), &sprites, &poses)?;
        let expected = compute_by_matrices(&Tensor::new(frames, &Device::Cpu)?, &sprites, &poses)?;
        let [actual, expected] = [actual, expected].map(|loss| {
            let gradients = loss.backward().unwrap();
            [&loss, gradients.get(&sprites).unwrap(), gradients.get(&poses).unwrap()].map(|part| to_vec(part).unwrap())
        });
        for (actual, expected) in actual.iter().flatten().zip(expected.iter().flatten()) {
            assert!((actual - expected).abs() < 2e-3 * (1.0 + expected.abs()), "{actual} against {expected}");
        }
        Ok(())
    }
}
