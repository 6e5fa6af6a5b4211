//! Conditions sampled innovations e on the observations of all variables, by Matheron's rule.
//!
//! ```text
//! e += R·Wᵀ·λ,      (W·R·Wᵀ)·λ = ν − W·e,      R the copula's correlations at each row
//! ```
//!
//! Conjugate gradients solve for λ. As W·Wᵀ = I, the condition number is at most that of R, whatever the number of
//! rows, and a last step with R = I meets the observations exactly.

use nsf_core::parts::GaussianCopula;

use super::operator::InnovationMap;
use crate::model::linear::filter::{add_scaled, dot, vectorize};

/// The correlations are multiplied by this, which bounds the condition number.
const SHRINKAGE: f64 = 0.99;
/// The iteration ends at this relative residual, or after this many steps.
const TOLERANCE: f64 = 0.02;
const MAX_ITERATIONS: usize = 30;

/// Its vectors are `[variables, rows, lanes]`.
pub(super) struct Solver<'a> {
    pub maps: Vec<&'a InnovationMap>,
    pub copula: &'a GaussianCopula,
}

impl Solver<'_> {
    fn map_variables(&self, vector: &[f64], transform: fn(&InnovationMap, &mut [f64])) -> Vec<f64> {
        let mut result = vector.to_vec();
        let parts = result.chunks_mut(vector.len() / self.maps.len());
        self.maps.iter().zip(parts).for_each(|(map, part)| transform(map, part));
        result
    }

    /// The entries of R that are off its diagonal and not zero.
    fn list_correlations(&self) -> Vec<([usize; 2], f64)> {
        let pairs = (0..self.maps.len()).flat_map(|i| (0..self.maps.len()).map(move |j| [i, j]));
        let entries = pairs.map(|[i, j]| ([i, j], SHRINKAGE * self.copula.get_correlation(i, j)));
        entries.filter(|&([i, j], correlation)| i != j && correlation.abs() > 1e-9).collect()
    }

    /// Changes `innovations` so that W maps them to `observed`.
    pub fn condition(&self, innovations: &mut [f64], observed: &[f64]) {
        let size = innovations.len() / self.maps.len();
        let correlations = self.list_correlations();
        let mut residual = observed.to_vec();
        add_scaled(&mut residual, -1.0, &self.map_variables(innovations, InnovationMap::apply));
        if !correlations.is_empty() {
            let mut direction = residual.clone();
            let mut square = dot(&residual, &residual);
            let max_square = TOLERANCE.powi(2) * square;
            for _ in 0..MAX_ITERATIONS {
                if square <= max_square {
                    break;
                }
                let independent = self.map_variables(&direction, InnovationMap::apply_transposed);
                let mut change = independent.clone();
                for &([i, j], correlation) in &correlations {
                    vectorize(
                        #[inline(always)]
                        || add_scaled(&mut change[i * size..][..size], correlation, &independent[j * size..]),
                    );
                }
                let image = self.map_variables(&change, InnovationMap::apply);
                let step = square / dot(&direction, &image);
                add_scaled(innovations, step, &change);
                add_scaled(&mut residual, -step, &image);
                let previous = std::mem::replace(&mut square, dot(&residual, &residual));
                let ratio = square / previous;
                direction.iter_mut().zip(&residual).for_each(|(p, r)| *p = r + ratio * *p);
            }
        }
        add_scaled(innovations, 1.0, &self.map_variables(&residual, InnovationMap::apply_transposed));
    }
}
