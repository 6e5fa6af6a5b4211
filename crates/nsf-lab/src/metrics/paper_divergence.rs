//! The paper's estimate of KL(P ‖ Q): Gaussian kernel densities on ten folds, with a trimmed mean.
//!
//! ```text
//! fold's value = trimmed meanᵢ [log p̂₋ᵢ(xᵢ) − log q̂(xᵢ)],      xᵢ ~ P,      bandwidths by 3-fold cross-validated likelihood
//! ```
//!
//! The paper leaves four things open. We take this direction, up to 4,096 samples in all, isotropic
//! bandwidths from 0.001 to 10, and trim points rather than folds. That and p̂₋ᵢ, which leaves xᵢ out, make equal
//! distributions give about 0, as the least published value of 0.2 requires.

use anyhow::{Context, Result, ensure};
use nsf_base::statistics::{Summary, mean};

const SAMPLE_COUNT: usize = 4096;
const FOLD_COUNT: usize = 10;
/// The fraction of log ratios that is dropped at each end.
const TRIMMED_FRACTION: f64 = 0.05;
/// Folds of the search for a bandwidth, each of at least two points.
const BANDWIDTH_FOLD_COUNT: usize = 3;
const BANDWIDTHS_PER_DECADE: i32 = 5;
/// A kernel below exp of this, relative to the nearest point's, counts as zero.
const MIN_EXPONENT: f32 = -12.0;

/// For each of `probes`, its squared distances to the `points` whose indices `is_used(probe, point)` accepts.
fn list_squared_distances<const D: usize>(
    probes: &[[f32; D]],
    points: &[[f32; D]],
    is_used: impl Fn(usize, usize) -> bool,
) -> Vec<Vec<f32>> {
    let list_for_probe = |(probe_index, probe): (usize, &[f32; D])| {
        let used = points.iter().enumerate().filter(|(index, _)| is_used(probe_index, *index));
        used.map(|(_, point)| probe.iter().zip(point).map(|(a, b)| (a - b).powi(2)).sum()).collect()
    };
    probes.iter().enumerate().map(list_for_probe).collect()
}

/// Each probe's log kernel density, up to a constant.
fn compute_log_densities<const D: usize>(squared_distances: &[Vec<f32>], bandwidth: f32) -> Vec<f64> {
    let rate = -0.5 / (bandwidth * bandwidth);
    let compute_log_density = |distances: &Vec<f32>| {
        let nearest = distances.iter().copied().fold(f32::MAX, f32::min);
        let exponents = distances.iter().map(|distance| rate * (distance - nearest));
        let sum: f32 = exponents.filter(|&exponent| exponent > MIN_EXPONENT).map(f32::exp).sum();
        f64::from(rate * nearest + (sum / distances.len() as f32).ln() - D as f32 * bandwidth.ln())
    };
    squared_distances.iter().map(compute_log_density).collect()
}

/// The first local maximum of the cross-validated likelihood on the grid, from the smallest bandwidth up.
fn choose_bandwidth<const D: usize>(points: &[[f32; D]]) -> f32 {
    let finite: Vec<[f32; D]> = points.iter().copied().filter(|point| point.iter().all(|x| x.is_finite())).collect();
    let distances =
        list_squared_distances(&finite, &finite, |a, b| a % BANDWIDTH_FOLD_COUNT != b % BANDWIDTH_FOLD_COUNT);
    let get_bandwidth = |index: i32| 10f32.powf(index as f32 / BANDWIDTHS_PER_DECADE as f32);
    let mut best_score = f64::NEG_INFINITY;
    let is_improvement = |&index: &i32| {
        let score = mean(compute_log_densities::<D>(&distances, get_bandwidth(index)));
        score > std::mem::replace(&mut best_score, score)
    };
    let best = (-3 * BANDWIDTHS_PER_DECADE..=BANDWIDTHS_PER_DECADE).take_while(is_improvement).last();
    get_bandwidth(best.unwrap_or(BANDWIDTHS_PER_DECADE))
}

/// The mean and the standard deviation of the folds' values.
/// Samples are rows of `D` standardised numbers. One of Q that is not finite counts as mass at infinity.
pub fn estimate_kl<const D: usize>(p: &[f32], q: &[f32]) -> Result<Summary> {
    let count = SAMPLE_COUNT.min(p.len() / D).min(q.len() / D);
    let min_fold_size = 2 * BANDWIDTH_FOLD_COUNT;
    ensure!(
        count >= FOLD_COUNT * min_fold_size,
        "the paper's KL needs {} points, but has {count}",
        FOLD_COUNT * min_fold_size
    );
    let [p_folds, q_folds] =
        [p, q].map(|rows| rows.as_chunks::<D>().0.chunks_exact(count / FOLD_COUNT).take(FOLD_COUNT));
    let estimate_fold = |(p, q): (&[[f32; D]], &[[f32; D]])| {
        let log_p = compute_log_densities::<D>(&list_squared_distances(p, p, |a, b| a != b), choose_bandwidth(p));
        let log_q = compute_log_densities::<D>(&list_squared_distances(p, q, |_, _| true), choose_bandwidth(q));
        let mut log_ratios: Vec<f64> = log_p.iter().zip(log_q).map(|(log_p, log_q)| log_p - log_q).collect();
        log_ratios.sort_by(f64::total_cmp);
        let trimmed_count = (TRIMMED_FRACTION * p.len() as f64).ceil() as usize;
        mean(log_ratios[trimmed_count..p.len() - trimmed_count].iter().copied())
    };
    Summary::of(&p_folds.zip(q_folds).map(estimate_fold).collect::<Vec<_>>()).context("there are no folds")
}

#[cfg(test)]
mod tests {
    use nsf_core::Stream;

    use super::*;

    #[test]
    fn shifted_gaussians_give_their_divergence_after_smoothing() {
        let mut rng = Stream::new(0);
        for shift in [0.0, 1.0f32] {
            let p = rng.normals(SAMPLE_COUNT);
            let q: Vec<f32> = rng.normals(SAMPLE_COUNT).iter().map(|x| x + shift).collect();
            // A kernel of bandwidth near 0.33 adds its variance to both densities.
            let expected = f64::from(shift * shift) / (2.0 * (1.0 + 0.33 * 0.33));
            let estimate = estimate_kl::<1>(&p, &q).unwrap().mean;
            assert!((estimate - expected).abs() < 0.06, "{estimate} against {expected}");
        }
    }

    #[test]
    fn a_few_points_far_from_the_other_distribution_are_trimmed() {
        let mut rng = Stream::new(1);
        let mut p = rng.normals(SAMPLE_COUNT);
        let q = rng.normals(SAMPLE_COUNT);
        p.iter_mut().step_by(50).for_each(|x| *x += 100.0);
        assert!(estimate_kl::<1>(&p, &q).unwrap().mean.abs() < 0.05);
    }
}
