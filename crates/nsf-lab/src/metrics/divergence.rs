//! Estimates of KL(P ‖ Q) from n draws of P and m draws of Q, in `D` dimensions.
//!
//! ```text
//! nearest neighbours   (D/n)·Σ log(νᵢ/ρᵢ) + log(m/(n − 1))        (Wang, Kulkarni and Verdú 2009)
//! kernels              mean of log p̂ − log q̂ at draws of P
//! ```
//!
//! ρᵢ and νᵢ are the distances from a draw of P to its k-th neighbour among the other draws of P, and among Q's.
//! A draw of Q that is not finite counts as mass at infinity.

use std::num::NonZero;

use anyhow::{Context, Result, ensure};
use kiddo::{ImmutableKdTree, SquaredEuclidean};
use nalgebra::{SMatrix, SVector};

use nsf_base::statistics::mean;

/// k
const NEIGHBOURS: usize = 5;
/// The kernel estimate costs this many times the number of draws.
const KERNEL_PROBES: usize = 1024;

fn points<const D: usize>(rows: &[f32]) -> Result<Vec<[f64; D]>> {
    let finite: Vec<_> = rows
        .as_chunks::<D>()
        .0
        .iter()
        .filter(|row| row.iter().all(|x| x.is_finite()))
        .map(|row| row.map(f64::from))
        .collect();
    ensure!(
        finite.len() > NEIGHBOURS.max(D),
        "only {} of {} draws are finite; the model has diverged",
        finite.len(),
        rows.len() / D
    );
    Ok(finite)
}

/// The nearest-neighbour estimate with k = 5. Draws are rows of `D` numbers, end to end.
pub fn kl_neighbours<const D: usize>(p: &[f32], q: &[f32]) -> Result<f64> {
    let probes = points::<D>(p)?;
    let mean_log_distance = |among: &[[f64; D]], rank: usize| -> Result<f64> {
        let tree = ImmutableKdTree::<f64, D>::new_from_slice(among).ok().context("too many draws coincide")?;
        let rank = NonZero::new(rank).expect("k is positive");
        let furthest = |probe| {
            tree.query(probe)
                .nearest_n::<SquaredEuclidean<f64>>(rank)
                .execute()
                .iter()
                .map(|near| near.distance)
                .fold(0.0, f64::max)
        };
        Ok(mean(probes.iter().map(|probe| furthest(probe).ln() / 2.0)))
    };
    // Among P's draws, each finds itself first.
    let log_ratio = mean_log_distance(&points(q)?, NEIGHBOURS)? - mean_log_distance(&probes, NEIGHBOURS + 1)?;
    Ok(D as f64 * log_ratio + ((q.len() / D) as f64 / (probes.len() - 1) as f64).ln())
}

/// The estimate by Gaussian kernels with Scott's bandwidth, at the first 1,024 draws of P.
pub fn kl_kernels<const D: usize>(p: &[f32], q: &[f32]) -> Result<f64> {
    let probes: Vec<SVector<f64, D>> = points::<D>(p)?.into_iter().take(KERNEL_PROBES).map(Into::into).collect();
    let mean_log_density = |rows: &[f32]| -> Result<f64> {
        let draws: Vec<SVector<f64, D>> = points::<D>(rows)?.into_iter().map(Into::into).collect();
        let count = draws.len() as f64;
        let centre = draws.iter().sum::<SVector<f64, D>>() / count;
        let covariance =
            draws.iter().map(|x| (x - centre) * (x - centre).transpose()).sum::<SMatrix<f64, D, D>>() / (count - 1.0);
        let root =
            (covariance * count.powf(-2.0 / (D as f64 + 4.0))).cholesky().context("the draws lie in a plane")?.l();
        let whiten = |x: &SVector<f64, D>| root.solve_lower_triangular_unchecked(x);
        let draws: Vec<_> = draws.iter().map(whiten).collect();
        let log_sum = |probe: SVector<f64, D>| {
            let exponents = || draws.iter().map(|draw| -0.5 * (draw - probe).norm_squared());
            let top = exponents().fold(f64::MIN, f64::max);
            top + exponents()
                .filter(|exponent| exponent - top > -20.0)
                .map(|exponent| (exponent - top).exp())
                .sum::<f64>()
                .ln()
        };
        Ok(mean(probes.iter().map(whiten).map(log_sum))
            - root.diagonal().map(f64::ln).sum()
            - ((rows.len() / D) as f64).ln())
    };
    Ok(mean_log_density(p)? - mean_log_density(q)?)
}

#[cfg(test)]
mod tests {
    use nsf_core::Stream;

    use super::*;

    #[test]
    fn gaussians_give_their_known_divergence() {
        let mut rng = Stream::new(0);
        for (shift, sd) in [(0.0, 1.0f32), (0.5, 1.5), (0.0, 2.0)] {
            let (p, q): (_, Vec<f32>) =
                (rng.normals(3 * 4096), rng.normals(3 * 6000).iter().map(|x| shift + sd * x).collect());
            let exact = f64::from(3.0 * (sd.ln() + (1.0 + shift * shift) / (2.0 * sd * sd) - 0.5));
            let estimates = [kl_neighbours::<3>(&p, &q).unwrap(), kl_kernels::<3>(&p, &q).unwrap()];
            assert!(
                (estimates[0] - exact).abs() < 0.06 && (estimates[1] - exact).abs() < 0.25,
                "{estimates:?} against {exact}"
            );
        }
    }

    #[test]
    fn losing_half_the_draws_to_infinity_costs_log_two() {
        let mut rng = Stream::new(0);
        let q = [rng.normals(4096), vec![f32::NAN; 4096]].concat();
        assert!((kl_neighbours::<1>(&rng.normals(4096), &q).unwrap() - 2f64.ln()).abs() < 0.04);
    }
}
