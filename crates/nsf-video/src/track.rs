//! The sprite decoder's inverse: two sprites and their corners, fitted to one clip's pixels with no labels.
//!
//! ```text
//! corners_t = the best fit of the sprites to o_t        sprite = median over t of (o_t − the other sprite) at its corner
//! ```
//!
//! The two steps alternate. They start from a frame where the ink is widely spread, cut across its long axis.
//! The frames fix a sprite only up to a shift, so at the end each is aligned with the grid that it was resized from.
//! Its corners are then the generator's, and meet the walls at the same coordinates in every clip.

use nsf_datasets::Digits;
use nsf_datasets::clip::{Corners, FRAME, PIXELS, SPRITE, Sprite, draw, overlap};

use crate::Locator;

const ROUNDS: usize = 6;
/// Frames to start from, until one leads to a good fit.
const STARTS: usize = 4;
/// The squared error of a frame that is as good as exact.
const GOOD: f32 = 0.05;
const BLANK: Sprite = [0.0; SPRITE * SPRITE];

/// What a clip shows, and where.
#[derive(Clone, Debug)]
pub struct Track {
    /// The two images.
    pub sprites: [Sprite; 2],
    /// Their corners in each frame.
    pub corners: Vec<Corners>,
    /// The squared error of a frame drawn from them.
    pub misfit: f32,
}

/// Each pixel that has ink: its row and its column, and its value.
fn inked(image: &[f32], side: usize) -> impl Iterator<Item = ([f32; 2], f32)> + Clone {
    let pixels = image.iter().enumerate().filter(|(_, ink)| **ink > 0.0);
    pixels.map(move |(at, &ink)| ([(at / side) as f32, (at % side) as f32], ink))
}

/// The mean of a function of the place, weighted by the ink.
fn weighted<const N: usize>(
    pixels: impl Iterator<Item = ([f32; 2], f32)>,
    of: impl Fn([f32; 2]) -> [f32; N],
) -> [f32; N] {
    let (mut sums, mut mass) = ([0.0; N], 1e-6);
    for (place, ink) in pixels {
        sums.iter_mut().zip(of(place)).for_each(|(sum, value)| *sum += ink * value);
        mass += ink;
    }
    sums.map(|sum| sum / mass)
}

/// The ink's centre, the direction of its long axis, and its variance.
fn spread(frame: &[f32]) -> ([f32; 2], [f32; 2], f32) {
    let [y, x, yy, xx, xy] = weighted(inked(frame, FRAME), |[y, x]| [y, x, y * y, x * x, x * y]);
    let (yy, xx, xy) = (yy - y * y, xx - x * x, xy - x * y);
    ([y, x], (0.5 * (2.0 * xy).atan2(xx - yy)).sin_cos().into(), xx + yy)
}

fn crop(frame: &[f32], corner: [i32; 2]) -> Sprite {
    let mut sprite = BLANK;
    overlap(corner).for_each(|(in_sprite, in_frame)| sprite[in_sprite].copy_from_slice(&frame[in_frame]));
    sprite
}

/// The row and the column of an image's centre of mass.
pub(crate) fn find_centroid(image: &[f32], side: usize) -> [f32; 2] {
    weighted(inked(image, side), |position| position)
}

/// The corner that puts the centre of mass of an image in the middle of a sprite.
fn centred(image: &[f32], side: usize) -> [i32; 2] {
    find_centroid(image, side).map(|centre| centre.round() as i32 - SPRITE as i32 / 2)
}

fn halves(frame: &[f32]) -> [Sprite; 2] {
    let (centre, axis, _) = spread(frame);
    let along = |[y, x]: [f32; 2]| (y - centre[0]) * axis[0] + (x - centre[1]) * axis[1];
    // Two means on the axis: the cut goes midway between the centres of its sides.
    let side = |cut: f32, above| {
        weighted(inked(frame, FRAME).filter(|&(at, _)| (along(at) > cut) == above), |at| [along(at)])[0]
    };
    let cut = (0..4).fold(0.0, |cut, _| (side(cut, false) + side(cut, true)) / 2.0);
    [false, true].map(|above| {
        let kept = |at: usize| (along([(at / FRAME) as f32, (at % FRAME) as f32]) > cut) == above;
        let half: Vec<f32> = (0..PIXELS).map(|at| if kept(at) { frame[at] } else { 0.0 }).collect();
        crop(&half, centred(&half, FRAME))
    })
}

impl Track {
    /// Fits a clip of at least one frame. Sprites come apart only if they move differently or stand apart.
    pub fn fit(frames: &[f32]) -> Self {
        let mut track = Self::fit_centred(frames);
        for digit in 0..2 {
            track.shift_sprite(digit, Digits::find_resized_corner(&track.sprites[digit]));
        }
        track
    }

    /// The same, with each sprite centred on its ink.
    fn fit_centred(frames: &[f32]) -> Self {
        let mut starts: Vec<_> =
            frames.as_chunks::<PIXELS>().0.iter().map(|frame| (spread(frame).2, &frame[..])).collect();
        starts.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut best = Self { sprites: [BLANK; 2], corners: vec![[[0; 2]; 2]; starts.len()], misfit: f32::MAX };
        // Neighbouring frames are alike, and would fail alike.
        for (_, frame) in starts.iter().step_by(3).take(STARTS) {
            let mut sprites = halves(frame);
            for _ in 0..ROUNDS {
                let track = Self::following(sprites, frames);
                sprites = track.sprites;
                best = if track.misfit < best.misfit { track } else { best };
                if best.misfit < GOOD {
                    return best;
                }
            }
        }
        best
    }

    /// Moves one sprite's corner by `shift` in every frame, and its image the other way.
    fn shift_sprite(&mut self, digit: usize, shift: [i32; 2]) {
        for corners in &mut self.corners {
            corners[digit] = [0, 1].map(|axis| corners[digit][axis] + shift[axis]);
        }
        self.sprites[digit] = crop(&draw(&[self.sprites[digit], BLANK], [[[0; 2]; 2]].into_iter()), shift);
    }

    /// One round.
    fn following(sprites: [Sprite; 2], frames: &[f32]) -> Self {
        let locator = Locator::new(&sprites);
        let mut track = Self {
            sprites,
            corners: frames.as_chunks::<PIXELS>().0.iter().map(|frame| locator.locate(frame)).collect(),
            misfit: 0.0,
        };
        for digit in 0..2 {
            track.sprites[digit] = track.median_sprite(digit, frames);
            track.shift_sprite(digit, centred(&track.sprites[digit], SPRITE));
        }
        let drawn = draw(&track.sprites, track.corners.iter().copied());
        track.misfit = drawn.iter().zip(frames).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / track.corners.len() as f32;
        track
    }

    fn median_sprite(&self, digit: usize, frames: &[f32]) -> Sprite {
        let others =
            draw(&[self.sprites[1 - digit], BLANK], self.corners.iter().map(|corners| [corners[1 - digit]; 2]));
        let pairs = frames.as_chunks::<PIXELS>().0.iter().zip(others.as_chunks::<PIXELS>().0);
        let crops: Vec<_> = pairs
            .zip(&self.corners)
            .map(|((frame, other), corners)| [frame, other].map(|image| crop(image, corners[digit])))
            .collect();
        let mut values = Vec::with_capacity(crops.len());
        std::array::from_fn(|at| {
            // A clipped pixel only bounds the sprite from below.
            let least = |[seen, other]: &[Sprite; 2]| {
                if seen[at] < 1.0 { seen[at] - other[at] } else { (1.0 - other[at]).max(self.sprites[digit][at]) }
            };
            values.clear();
            values.extend(crops.iter().map(least).filter(|&value| value > 0.0));
            let zeros = crops.len() - values.len();
            (crops.len() / 2)
                .checked_sub(zeros)
                .map_or(0.0, |rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1)
        })
    }
}
