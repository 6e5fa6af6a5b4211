//! A Gaussian distribution of the state, and the two steps of an extended Kalman filter on it.
//!
//! ```text
//! predict   m ← T(m, 0),   P ← F P Fᵀ + L Lᵀ,      where x′ = T(x, ε) is the flow, F = ∂T/∂x and L = ∂T/∂ε
//! update    S = Pᵢᵢ + Rᵢ,  K = Pᵢ/S,   m ← m + K·(oᵢ − mᵢ),   P ← P − S·K Kᵀ,      one variable at a time
//! ```

use nsf_nn::Expr;

use crate::distribution::normal_log_density;
use crate::transition::context::TransitionContext;
use crate::transition::flow::{Flow, Transition};

/// N(m, P), for each row of a kernel.
pub struct GaussianState {
    mean: Expr,
    /// The columns of P. A known state has none.
    columns: Vec<Expr>,
}

/// A sample of a [`GaussianState`].
#[derive(Clone, Copy, Debug)]
pub struct GaussianSample {
    /// The point.
    pub value: Expr,
    /// log det P
    pub log_determinant: Expr,
}

/// Σₖ columns[k] · factor(k)
fn combine(columns: &[Expr], factor: impl Fn(usize) -> Expr) -> Expr {
    columns
        .iter()
        .enumerate()
        .map(|(k, &column)| column * factor(k))
        .reduce(|sum, term| sum + term)
        .expect("a state is not empty")
}

/// A matrix, given by its columns, times a vector.
pub fn product(columns: &[Expr], vector: Expr) -> Expr {
    combine(columns, |k| vector.at(k))
}

/// The columns of ∂y/∂x, where `y` was computed from that very `x`.
pub fn jacobian(y: Expr, x: Expr) -> Vec<Expr> {
    (0..x.width()).map(|k| y.tangent(&[(x, Expr::unit(x.width(), k))])).collect()
}

impl GaussianState {
    pub(super) fn known(x: Expr) -> Self {
        Self { mean: x, columns: Vec::new() }
    }

    /// With a diagonal P.
    pub fn independent(mean: Expr, variances: Expr) -> Self {
        Self { mean, columns: (0..mean.width()).map(|k| variances * Expr::unit(mean.width(), k)).collect() }
    }

    /// From the first `dim · (dim + 1)` numbers of a row: the mean, then the columns.
    pub fn unpack(row: Expr, dim: usize) -> Self {
        Self { mean: row.slice(0..dim), columns: (1..=dim).map(|k| row.slice(k * dim..(k + 1) * dim)).collect() }
    }

    /// The row that [`Self::unpack`] reads.
    pub fn pack(&self) -> Expr {
        Expr::join(&[&[self.mean], &self.columns[..]].concat())
    }

    /// m
    pub fn mean(&self) -> Expr {
        self.mean
    }

    /// The diagonal of P.
    pub fn variances(&self) -> Expr {
        Expr::join(&self.columns.iter().enumerate().map(|(k, column)| column.at(k)).collect::<Vec<_>>())
    }

    /// With these variances added to the diagonal of P.
    pub fn widened(&self, variances: Expr) -> Self {
        let added = Self::independent(self.mean, variances).columns;
        Self {
            mean: self.mean,
            columns: self.columns.iter().zip(added).map(|(&column, added)| column + added).collect(),
        }
    }

    /// N(mean, F·P·Fᵀ), given the columns of F.
    pub fn moved(&self, mean: Expr, f: &[Expr]) -> Self {
        let fp: Vec<Expr> = self.columns.iter().map(|&column| product(f, column)).collect();
        Self { mean, columns: (0..fp.len()).map(|j| combine(&fp, |k| f[k].at(j))).collect() }
    }

    pub(super) fn predict(&self, flow: &Flow, context: TransitionContext) -> Self {
        let noise = Expr::full(flow.dim(), 0.0);
        let mean = flow.distribution(self.mean, context).transform(noise).value;
        let (l, carried) = (jacobian(mean, noise), self.moved(mean, &jacobian(mean, self.mean)).columns);
        let column = |j: usize| carried.get(j).into_iter().fold(combine(&l, |k| l[k].at(j)), |fresh, &old| fresh + old);
        Self { mean, columns: (0..flow.dim()).map(column).collect() }
    }

    /// Takes in the entries of `o` where `mask` is 1, and returns their log-density under the Gaussian state so far.
    pub fn update(&mut self, o: Expr, mask: Expr, noise_variance: Expr) -> Expr {
        let mut log_density = Expr::full(1, 0.0);
        for i in 0..o.width() {
            let (own, mask, r) = (self.columns[i], mask.at(i), noise_variance.at(i));
            let variance = own.at(i).max(Expr::full(1, 0.0)) + r;
            log_density = log_density + mask * normal_log_density(o.at(i), self.mean.at(i), variance.sqrt());
            let gain = own * (mask / variance);
            self.mean = self.mean + gain * (o.at(i) - self.mean.at(i));
            for (j, column) in self.columns.iter_mut().enumerate() {
                // For its own column the subtraction would cancel, so it is a product.
                *column = if j == i { own * (1.0 - mask + mask * r / variance) } else { *column - gain * own.at(j) };
            }
        }
        log_density
    }

    /// A sample and log det P, by Cholesky's factorisation. Directions of no variance get no noise.
    pub fn sample(mut self) -> GaussianSample {
        let mut log_determinant = Expr::full(1, 0.0);
        for k in 0..self.columns.len() {
            let (own, floor) = (self.columns[k], Expr::full(1, 1e-8));
            let factor = own * (floor.less(own.at(k)) / own.at(k).max(floor).sqrt());
            self.mean = self.mean + factor * Expr::noise(1);
            log_determinant = log_determinant + own.at(k).max(floor).log();
            self.columns
                .iter_mut()
                .enumerate()
                .skip(k + 1)
                .for_each(|(j, column)| *column = *column - factor * factor.at(j));
        }
        GaussianSample { value: self.mean, log_determinant }
    }
}
