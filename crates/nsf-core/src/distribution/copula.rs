//! The Gaussian copula: dependence between variables whose marginal distributions are given.
//!
//! ```text
//! n = L·ε,   L Lᵀ = R,      log c(n) = −½ nᵀ(R⁻¹ − I) n − ½ log det R
//! ```

use serde::{Deserialize, Serialize};

/// A correlation counts for nothing unless it exceeds this many standard errors.
const MIN_STANDARD_ERRORS: f64 = 2.0;
/// The least variance of a normal score given the earlier ones.
const MIN_CONDITIONAL_VARIANCE: f64 = 1e-4;

/// The standard normal score of one variable's observed value.
#[derive(Clone, Copy, Debug)]
pub struct NormalScore {
    /// The variable's index.
    pub variable: usize,
    /// The score.
    pub score: f64,
}

/// A correlation matrix of normal scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GaussianCopula {
    /// The rows of L, each up to the diagonal.
    factor: Vec<Vec<f64>>,
}

/// The rows of the Cholesky factor of the `size` × `size` matrix `entry`, if it is safely positive definite.
fn factorise(size: usize, entry: impl Fn(usize, usize) -> f64) -> Option<Vec<Vec<f64>>> {
    let mut factor: Vec<Vec<f64>> = Vec::with_capacity(size);
    for i in 0..size {
        let mut row = Vec::with_capacity(i + 1);
        for (j, earlier) in factor.iter().enumerate() {
            row.push((entry(i, j) - dot(&row, earlier)) / earlier[j]);
        }
        row.push(Some(entry(i, i) - dot(&row, &row)).filter(|&rest| rest >= MIN_CONDITIONAL_VARIANCE)?.sqrt());
        factor.push(row);
    }
    Some(factor)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl GaussianCopula {
    /// The copula of `dim` independent variables.
    pub fn independent(dim: usize) -> Self {
        Self::from_correlations(dim, |_, _| 0.0)
    }

    /// `correlation(i, j)` is read for i > j. All are shrunk together until the matrix is positive definite.
    pub fn from_correlations(dim: usize, correlation: impl Fn(usize, usize) -> f64) -> Self {
        let weights = (0..=100).map(|step| 1.0 - (f64::from(step) / 100.0).powi(2));
        let mut factors =
            weights.filter_map(|weight| factorise(dim, |i, j| if i == j { 1.0 } else { weight * correlation(i, j) }));
        Self { factor: factors.next().unwrap_or_else(|| Self::independent(dim).factor) }
    }

    /// Whether it is a copula of `dim` variables.
    pub fn is_valid(&self, dim: usize) -> bool {
        let is_valid_row = |(i, row): (usize, &Vec<f64>)| row.len() == i + 1 && (dot(row, row) - 1.0).abs() < 1e-6;
        self.factor.len() == dim && self.factor.iter().enumerate().all(is_valid_row)
    }

    /// Rᵢⱼ
    pub fn get_correlation(&self, i: usize, j: usize) -> f64 {
        dot(&self.factor[i], &self.factor[j])
    }

    /// Turns independent standard normal `samples`, `[variables, count]`, into correlated ones.
    pub fn correlate(&self, samples: &mut [f64]) {
        let count = samples.len() / self.factor.len();
        for (i, row) in self.factor.iter().enumerate().skip(1).rev() {
            let (earlier, own) = samples[..(i + 1) * count].split_at_mut(i * count);
            own.iter_mut().for_each(|sample| *sample *= row[i]);
            for (&weight, other) in row.iter().zip(earlier.chunks(count)).filter(|(weight, _)| **weight != 0.0) {
                own.iter_mut().zip(other).for_each(|(sample, other)| *sample += weight * other);
            }
        }
    }

    /// What the joint log-density of these variables exceeds the sum of their marginal ones by.
    pub fn log_density(&self, scores: &[NormalScore]) -> f64 {
        if scores.len() < 2 {
            return 0.0;
        }
        let factor = factorise(scores.len(), |i, j| self.get_correlation(scores[i].variable, scores[j].variable));
        let mut whitened = Vec::with_capacity(scores.len());
        let terms = factor.iter().flatten().zip(scores).map(|(row, &NormalScore { score, .. })| {
            let sd = row[whitened.len()];
            let residual = (score - dot(&whitened, row)) / sd;
            whitened.push(residual);
            0.5 * (score * score - residual * residual) - sd.ln()
        });
        terms.sum()
    }
}

#[derive(Clone, Copy, Default)]
struct PairSums {
    count: f64,
    products: f64,
    squares: [f64; 2],
}

/// Estimates a [`GaussianCopula`] from rows in which any variables may be missing.
pub struct CopulaEstimator {
    dim: usize,
    pairs: Vec<PairSums>,
}

impl CopulaEstimator {
    /// An estimator for `dim` variables that has seen no row.
    pub fn new(dim: usize) -> Self {
        Self { dim, pairs: vec![PairSums::default(); dim * dim] }
    }

    /// Adds one row, whose `scores` are in the order of their variables.
    pub fn add_row(&mut self, scores: &[NormalScore]) {
        for (index, a) in scores.iter().enumerate() {
            for b in &scores[..index] {
                let [x, y] = [a.score, b.score].map(|score| score.clamp(-4.0, 4.0));
                let sums = &mut self.pairs[a.variable * self.dim + b.variable];
                sums.count += 1.0;
                sums.products += x * y;
                sums.squares = [sums.squares[0] + x * x, sums.squares[1] + y * y];
            }
        }
    }

    /// Each correlation is shrunk by its standard error on Fisher's scale.
    pub fn estimate(&self) -> GaussianCopula {
        GaussianCopula::from_correlations(self.dim, |i, j| {
            let PairSums { count, products, squares } = self.pairs[i * self.dim + j];
            let z = (products / (squares[0] * squares[1]).sqrt()).clamp(-0.9999, 0.9999).atanh();
            let weight = 1.0 - MIN_STANDARD_ERRORS.powi(2) / ((count - 3.0).max(0.0) * z * z);
            if weight > 0.0 { (weight * z).tanh() } else { 0.0 }
        })
    }
}

#[cfg(test)]
mod tests {
    use nsf_base::Stream;

    use super::*;

    fn build_copula() -> GaussianCopula {
        GaussianCopula::from_correlations(3, |i, j| [0.8, 0.0, -0.5][i + j - 1])
    }

    #[test]
    fn the_estimate_recovers_the_correlations_from_incomplete_rows() {
        let rng = &mut Stream::new(0);
        let mut estimator = CopulaEstimator::new(3);
        for _ in 0..20_000 {
            let mut samples = [(); 3].map(|()| rng.normal());
            build_copula().correlate(&mut samples);
            let scores = samples.into_iter().enumerate().map(|(variable, score)| NormalScore { variable, score });
            estimator.add_row(&scores.filter(|_| rng.chance(0.7)).collect::<Vec<_>>());
        }
        for (i, j, expected) in [(1, 0, 0.8), (2, 0, 0.0), (2, 1, -0.5)] {
            assert!((estimator.estimate().get_correlation(i, j) - expected).abs() < 0.02);
        }
    }

    #[test]
    fn the_density_of_a_pair_is_the_bivariate_formula() {
        let scores = [NormalScore { variable: 1, score: 0.3 }, NormalScore { variable: 2, score: -1.2 }];
        let expected = -0.5 * 0.75f64.ln() - (0.25 * (0.09 + 1.44) - 0.36) / 1.5;
        assert!((build_copula().log_density(&scores) - expected).abs() < 1e-12);
    }
}
