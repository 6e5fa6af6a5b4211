//! The units in which a latent model sees a sprite's position and the time.
//!
//! ```text
//! pose = (corner − 15.5) / 10        time = frame / 10
//! ```
//!
//! A sprite is drawn at its position rounded down, which is half a pixel less on average. So the walls are at ±1.6.

use nsf_datasets::clip::{FRAME, SPRITE};
use nsf_nn::{Result, Tensor};

/// Pixels in one unit of a pose.
pub const POSE_UNIT: f32 = 10.0;
/// The corner whose pose is 0.
const ORIGIN: f32 = (FRAME - SPRITE - 1) as f32 / 2.0;
/// The time between frames.
pub const FRAME_INTERVAL: f64 = 0.1;
/// The factor on a pose's change from the frame before, which makes it as large as a pose.
const DIFFERENCE_GAIN: f64 = 2.0;

/// The times of these frames.
pub fn list_frame_times(frames: std::ops::Range<usize>) -> Vec<f64> {
    frames.map(|frame| frame as f64 * FRAME_INTERVAL).collect()
}

pub fn to_pose(corner: f32) -> f32 {
    (corner - ORIGIN) / POSE_UNIT
}

pub fn to_corner(pose: f32) -> f32 {
    pose * POSE_UNIT + ORIGIN
}

/// The nearest corner in whole pixels. A tie goes up, so the lower wall is at 0.
pub fn to_pixel(pose: f32) -> i32 {
    (to_corner(pose) + 0.5).floor() as i32
}

/// `poses` (`[sequences, frames, 2]`) beside their changes from the frame before. The first frame has the second's.
pub fn append_differences(poses: &Tensor) -> Result<Tensor> {
    let count = poses.dim(1)? - 1;
    let differences = ((poses.narrow(1, 1, count)? - poses.narrow(1, 0, count)?)? * DIFFERENCE_GAIN)?;
    Ok(Tensor::cat(&[poses, &Tensor::cat(&[&differences.narrow(1, 0, 1)?, &differences], 1)?], 2)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_corners_round_trip_and_extreme_poses_stay_in_the_frame() {
        assert!((-3..36).all(|corner| to_pixel(to_pose(corner as f32)) == corner));
        assert_eq!([-1.6, 1.6].map(to_pixel), [0, 32]);
    }
}
