//! Scores of samples against the truth.

pub mod divergence;
pub mod frechet;
pub mod interval;
pub mod paper_divergence;

use std::time::{Duration, Instant};

use anyhow::Result;
use nsf_base::statistics::mean;

/// The mean squared difference.
pub fn mse(forecast: &[f32], truth: &[f32]) -> f64 {
    mean(forecast.iter().zip(truth).map(|(a, b)| f64::from(a - b).powi(2)))
}

/// The unbiased estimate of 2·E‖X − Y‖ − E‖X − X′‖ − E‖Y − Y′‖, from at least two draws of each.
pub fn energy_distance<const D: usize>(x: &[[f32; D]], y: &[[f32; D]]) -> f64 {
    let total = |left: &[[f32; D]], right: &[[f32; D]]| -> f64 {
        let distance = |a: &[f32; D], b: &[f32; D]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
        left.iter().map(|a| right.iter().map(|b| f64::from(distance(a, b))).sum::<f64>()).sum()
    };
    let within = |draws: &[[f32; D]]| total(draws, draws) / (draws.len() * (draws.len() - 1)) as f64;
    2.0 * total(x, y) / (x.len() * y.len()) as f64 - within(x) - within(y)
}

/// The median time of a call in milliseconds, over at least three calls and `budget`, after a warm-up.
/// On a GPU it includes the kernels, and leaves their result on the device.
pub fn median_milliseconds<T, E: Into<anyhow::Error>>(
    budget: Duration,
    mut call: impl FnMut() -> Result<T, E>,
) -> Result<f64> {
    let mut call_and_wait = || -> Result<()> {
        std::hint::black_box(call().map_err(Into::into)?);
        Ok(nsf_nn::synchronize_device()?)
    };
    call_and_wait()?;
    let (mut times, deadline) = (Vec::new(), Instant::now() + budget);
    while times.len() < 3 || Instant::now() < deadline {
        let start = Instant::now();
        call_and_wait()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() * 1e3)
}

#[cfg(test)]
mod tests {
    use nsf_core::Stream;

    use super::*;

    #[test]
    fn the_energy_distance_of_a_normal_distribution_from_its_mean_is_twice_its_crps() {
        let draws = Stream::new(0).normals(4000);
        let exact = 2.0 * (2f64.sqrt() - 1.0) / std::f64::consts::PI.sqrt();
        assert!((energy_distance(draws.as_chunks().0, &[[0.0]; 2]) - exact).abs() < 0.02);
    }
}
