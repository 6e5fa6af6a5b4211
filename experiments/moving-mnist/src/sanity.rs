//! The reference rows: true continuations of a context, spoiled ones whose faults the distances must notice, and the
//! best forecast.

use nsf_core::Stream;
use nsf_datasets::Digits;
use nsf_datasets::clip::{BOUNCE_NOISE, Clip, Corners, FRAME, PIXELS, Sprite, corners, draw};
use nsf_video::{Track, WINDOW};
use serde::{Deserialize, Serialize};

use crate::bayes::{Corner, filter_track, sample_path};
use crate::data::FRAMES;

const PARTICLES_PER_SAMPLE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sanity {
    /// Other true continuations.
    Floor,
    /// Each frame from a different one of those, as an ideal one-step sampler would give.
    Marginals,
    /// The last frame of the context.
    Frozen,
    /// The floor's frames, shuffled within each block of five.
    Shuffled,
    /// Other digits on true paths.
    OtherDigits,
    /// A Gaussian blur of one pixel.
    Blur1,
    /// Of two.
    Blur2,
    /// Bounces without noise.
    Noiseless,
    /// A particle filter with the true generator, on the tracker's corners in the context.
    Bayes,
}

/// Draws of the frames after a context.
pub struct Futures {
    sprites: [Sprite; 2],
    /// `[samples][horizons]`
    pub paths: Vec<Vec<Corners>>,
    blur: Option<f32>,
}

impl Futures {
    /// `clip` has the context's frames and one more, which all continuations share.
    pub fn new(kind: Sanity, clip: &Clip, digits: &Digits, samples: usize, mut rng: Stream) -> Self {
        if kind == Sanity::Bayes {
            return Self::forecast(&clip.frames()[..FRAMES * PIXELS], samples, &mut rng);
        }
        let noise = if kind == Sanity::Noiseless { 0.0 } else { BOUNCE_NOISE };
        let mut path = |_| clip.continuation(FRAMES, FRAMES, noise, &mut rng).iter().map(corners).collect();
        let mut futures = Self { sprites: clip.sprites, paths: (0..samples).map(&mut path).collect(), blur: None };
        let paths = &mut futures.paths;
        match kind {
            Sanity::Floor | Sanity::Noiseless | Sanity::Bayes => {}
            Sanity::Marginals => {
                *paths = (0..samples)
                    .map(|sample| (0..FRAMES).map(|at| paths[(sample + at) % samples][at]).collect())
                    .collect()
            }
            Sanity::Frozen => paths.fill(vec![corners(&clip.path[FRAMES - 1]); FRAMES]),
            Sanity::Shuffled => {
                for block in paths.iter_mut().flat_map(|path| path.as_chunks_mut::<WINDOW>().0.iter_mut()) {
                    (1..WINDOW).for_each(|last| block.swap(last, rng.below(last + 1)));
                }
            }
            Sanity::OtherDigits => futures.sprites = [(); 2].map(|()| digits.draw(&mut rng).0),
            Sanity::Blur1 => futures.blur = Some(1.0),
            Sanity::Blur2 => futures.blur = Some(2.0),
        }
        futures
    }

    fn forecast(context: &[f32], samples: usize, rng: &mut Stream) -> Self {
        let Track { sprites, corners, .. } = Track::fit(context);
        let [first, second] = [0, 1].map(|slot| {
            let track: Vec<Corner> = corners.iter().map(|corners| corners[slot]).collect();
            let particles = filter_track(&track, PARTICLES_PER_SAMPLE * samples, rng);
            (0..samples).map(|_| sample_path(&particles, FRAMES, rng)).collect::<Vec<_>>()
        });
        let join_paths = |(first, second)| std::iter::zip(first, second).map(Corners::from).collect();
        Self { sprites, paths: first.into_iter().zip(second).map(join_paths).collect(), blur: None }
    }

    /// Every draw's frame at one horizon, counted from 0.
    pub fn frames(&self, at: usize) -> Vec<f32> {
        let frames = draw(&self.sprites, self.paths.iter().map(|path| path[at]));
        self.blur.into_iter().fold(frames, |frames, sd| blurred(&blurred(&frames, sd, [FRAME, 1]), sd, [PIXELS, FRAME]))
    }
}

/// Blurs each stretch of `length` pixels among neighbours that lie `step` apart.
fn blurred(pixels: &[f32], sd: f32, [length, step]: [usize; 2]) -> Vec<f32> {
    let reach = (3.0 * sd) as isize;
    let weight = |offset: isize| (-0.5 * (offset as f32 / sd).powi(2)).exp();
    let total: f32 = (-reach..=reach).map(weight).sum();
    let taps: Vec<_> = (-reach..=reach)
        .map(|offset| ([offset, -offset].map(|side| side.max(0) as usize * step), weight(offset) / total))
        .collect();
    let mut result = vec![0.0; pixels.len()];
    for (to, from) in result.chunks_exact_mut(length).zip(pixels.chunks_exact(length)) {
        for &([ahead, behind], weight) in &taps {
            to[ahead..].iter_mut().zip(&from[behind..]).for_each(|(to, from)| *to += weight * from);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blurred_point_has_the_spread_that_was_asked_for() {
        let point: Vec<f32> = (0..PIXELS).map(|at| f32::from(at == 30 * FRAME + 20)).collect();
        let image = blurred(&blurred(&point, 2.0, [FRAME, 1]), 2.0, [PIXELS, FRAME]);
        let squared_distance = |at: usize| ((at / FRAME).abs_diff(30).pow(2) + (at % FRAME).abs_diff(20).pow(2)) as f32;
        let variance: f32 = image.iter().enumerate().map(|(at, pixel)| pixel * squared_distance(at)).sum();
        assert!((variance - 8.0).abs() < 0.15, "{variance}");
    }
}
