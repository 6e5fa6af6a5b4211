//! The best calibrated forecast from tracked corners: a particle filter with the true generator.
//!
//! ```text
//! state = (corner, velocity)        observation = ⌊corner⌋
//! ```
//!
//! A particle that misses the observation keeps a tiny weight, so that a tracking error cannot remove them all.

use nsf_core::Stream;
use nsf_datasets::clip::{BOUNCE_NOISE, FRAME, Flight, SPRITE};

/// A row and a column, in whole pixels.
pub type Corner = [i32; 2];

/// Only about one velocity in 75 explains the second frame, so the first population is larger by this factor.
const FIRST_POPULATION_FACTOR: usize = 16;
/// The likelihood of a miss by one pixel. Each further pixel multiplies by it again.
const MISS_LIKELIHOOD: f64 = 1e-6;
/// Between bounces the generator has no noise, so resampling would leave copies of a few particles. Before each move
/// a corner gets uniform noise of up to this many pixels over the cube root of the particle count, which vanishes
/// as the count grows.
const JITTER: f64 = 1.3;
/// A velocity's noise, over a corner's.
const VELOCITY_JITTER: f64 = 0.1;

fn observe(flight: &Flight) -> Corner {
    flight.corner.map(|coordinate| coordinate as i32)
}

/// Systematic resampling to about `count` particles, under the likelihood of `corner`.
fn resample(particles: &[Flight], corner: Corner, count: usize, rng: &mut Stream) -> Vec<Flight> {
    let count_misses = |flight| observe(flight).iter().zip(corner).map(|(own, seen)| (own - seen).abs()).sum::<i32>();
    let fewest = particles.iter().map(count_misses).min().unwrap_or(0);
    let weights: Vec<f64> =
        particles.iter().map(|flight| MISS_LIKELIHOOD.powi(count_misses(flight) - fewest)).collect();
    let scale = count as f64 / weights.iter().sum::<f64>();
    let mut cumulative = rng.uniform(0.0, 1.0);
    let mut resampled = Vec::with_capacity(count);
    for (flight, weight) in particles.iter().zip(weights) {
        cumulative += scale * weight;
        resampled.resize(cumulative as usize, *flight);
    }
    resampled
}

/// About `particle_count` samples of the state at the last frame of `track`, which starts a clip.
pub fn filter_track(track: &[Corner], particle_count: usize, rng: &mut Stream) -> Vec<Flight> {
    // A clip starts at a whole pixel.
    let sample_first = |_| Flight { corner: track[0].map(f64::from), ..Flight::sample(rng) };
    let mut particles: Vec<Flight> = (0..FIRST_POPULATION_FACTOR * particle_count).map(sample_first).collect();
    let jitter = JITTER / (particle_count as f64).cbrt();
    for &corner in &track[1..] {
        for flight in &mut particles {
            for axis in 0..2 {
                let moved = flight.corner[axis] + rng.uniform(-jitter, jitter);
                flight.corner[axis] = moved.clamp(0.0, (FRAME - SPRITE) as f64);
                flight.velocity[axis] += VELOCITY_JITTER * rng.uniform(-jitter, jitter);
            }
            flight.advance(BOUNCE_NOISE, rng);
        }
        particles = resample(&particles, corner, particle_count, rng);
    }
    particles
}

/// The next `frame_count` corners of one of the `particles`.
pub fn sample_path(particles: &[Flight], frame_count: usize, rng: &mut Stream) -> Vec<Corner> {
    let mut flight = particles[rng.below(particles.len())];
    let advance = |_| {
        flight.advance(BOUNCE_NOISE, rng);
        observe(&flight)
    };
    (0..frame_count).map(advance).collect()
}

#[cfg(test)]
mod tests {
    use nsf_datasets::Digits;
    use nsf_datasets::clip::Clip;

    use super::*;

    /// Under the true posterior the truth is one more sample, so two samples are as far apart as one is from the truth.
    #[test]
    fn forecasts_are_calibrated_and_the_next_corner_is_nearly_certain() {
        let rng = &mut Stream::new(0);
        let digits = Digits::stand_ins(1, rng);
        let measure_distance = |a: Corner, b: Corner| f64::from(a[0] - b[0]).hypot(f64::from(a[1] - b[1]));
        let mut to_truth = [0.0; 2];
        let mut to_sample = [0.0; 2];
        for _ in 0..200 {
            let track: Vec<_> =
                Clip::new(&digits, 30, rng.split()).path.iter().map(|flights| observe(&flights[0])).collect();
            let particles = filter_track(&track[..15], 2048, rng);
            for _ in 0..10 {
                let [first, second] = [(); 2].map(|()| sample_path(&particles, 15, rng));
                for (index, horizon) in [0, 14].into_iter().enumerate() {
                    to_truth[index] += measure_distance(first[horizon], track[15 + horizon]) / 2000.0;
                    to_sample[index] += measure_distance(first[horizon], second[horizon]) / 2000.0;
                }
            }
        }
        assert!(to_truth[0] < 0.6, "{to_truth:?}");
        assert!((to_truth[1] / to_sample[1] - 1.0).abs() < 0.15, "{to_truth:?} against {to_sample:?}");
    }
}
