//! The Fréchet distance between Gaussians fitted to two sets of points, without the final root.
//!
//! ```text
//! FD = ‖m₁ − m₂‖² + tr C₁ + tr C₂ − 2·tr (C₁^½ C₂ C₁^½)^½
//! ```

use anyhow::{Result, ensure};
use nalgebra::{DMatrix, DVector};

/// A mean and a covariance.
#[derive(Clone, Debug)]
pub struct Moments {
    mean: DVector<f64>,
    covariance: DMatrix<f64>,
}

impl Moments {
    /// Of points of `width` numbers, given end to end. The covariance is the unbiased one.
    pub fn of(points: &[f32], width: usize) -> Result<Self> {
        let count = points.len() / width;
        ensure!(count > 1, "a covariance needs at least two points");
        ensure!(points.iter().all(|x| x.is_finite()), "some features are not finite; the model has diverged");
        let mut points = DMatrix::from_iterator(width, count, points.iter().map(|&x| f64::from(x)));
        let mean = points.column_mean();
        points.column_iter_mut().for_each(|mut point| point -= &mean);
        Ok(Self { mean, covariance: &points * points.transpose() / (count - 1) as f64 })
    }

    /// Of an even mixture of diagonal Gaussians, each a row of `width` means and then as many sds.
    pub fn of_mixture(rows: &[f32], width: usize) -> Result<Self> {
        let Self { mean, covariance } = Self::of(rows, 2 * width)?;
        let share = (2 * width) as f64 / rows.len() as f64;
        let variance = |at| rows.chunks(2 * width).map(|row| f64::from(row[width + at]).powi(2) * share).sum();
        let within = DMatrix::from_diagonal(&DVector::from_fn(width, |at, _| variance(at)));
        Ok(Self { mean: mean.rows(0, width).into(), covariance: covariance.view((0, 0), (width, width)) + within })
    }
}

/// The side that others are compared with.
#[derive(Clone, Debug)]
pub struct Target {
    mean: DVector<f64>,
    /// R with R·Rᵀ = C₁, and a column only for each direction that has spread.
    root: DMatrix<f64>,
}

impl From<Moments> for Target {
    fn from(Moments { mean, covariance }: Moments) -> Self {
        let eigen = covariance.symmetric_eigen();
        let (values, least) = (&eigen.eigenvalues, 1e-14 * eigen.eigenvalues.max());
        let kept: Vec<usize> = (0..values.len()).filter(|&at| values[at] > least.max(0.0)).collect();
        let root = DMatrix::from_fn(mean.len(), kept.len(), |row, column| {
            eigen.eigenvectors[(row, kept[column])] * values[kept[column]].sqrt()
        });
        Self { mean, root }
    }
}

impl Target {
    /// The distance to `other`. Either covariance may be singular.
    pub fn distance(&self, other: &Moments) -> f64 {
        // Rᵀ C₂ R has the eigenvalues of C₁^½ C₂ C₁^½.
        let inner = self.root.transpose() * (&other.covariance * &self.root);
        let shared =
            if inner.is_empty() { 0.0 } else { inner.symmetric_eigenvalues().map(|value| value.max(0.0).sqrt()).sum() };
        ((&self.mean - &other.mean).norm_squared() + self.root.norm_squared() + other.covariance.trace() - 2.0 * shared)
            .max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use nsf_core::Stream;

    use super::*;

    fn distance(first: &[f32], second: &[f32], width: usize) -> f64 {
        Target::from(Moments::of(first, width).unwrap()).distance(&Moments::of(second, width).unwrap())
    }

    #[test]
    fn a_scaled_and_shifted_copy_is_as_far_as_the_closed_form_says() {
        // 10 points in 40 dimensions have a singular covariance.
        for count in [10, 200] {
            let points = Stream::new(0).normals(count * 40);
            let Moments { mean, covariance } = Moments::of(&points, 40).unwrap();
            let exact = mean.map(|m| 2.0 * m + 1.0).norm_squared() + 4.0 * covariance.trace();
            let copy: Vec<f32> = points.iter().map(|x| 3.0 * x + 1.0).collect();
            assert!(
                (distance(&points, &copy, 40) - exact).abs() < 1e-4
                    && (distance(&copy, &points, 40) - exact).abs() < 1e-4
            );
            assert!(distance(&points, &points, 40) < 1e-6);
        }
    }

    #[test]
    fn covariances_that_do_not_commute_match_the_formula_for_two_dimensions() {
        let [a, b] = [0, 1].map(|seed| Stream::new(seed).normals(10));
        let [p, q] = [&a, &b].map(|points| Moments::of(points, 2).unwrap());
        let product = &p.covariance * &q.covariance;
        let shared = (product.trace() + 2.0 * product.determinant().sqrt()).sqrt();
        let exact = (p.mean - q.mean).norm_squared() + p.covariance.trace() + q.covariance.trace() - 2.0 * shared;
        assert!((distance(&a, &b, 2) - exact).abs() < 1e-9);
    }

    #[test]
    fn lines_and_points_give_their_distances() {
        let (along, diagonal, still) = ([1.0, 0.0, -1.0, 0.0], [1.0, 1.0, -1.0, -1.0], [3.0, 4.0, 3.0, 4.0]);
        for (first, second, exact) in
            [(along, diagonal, 2.0), (along, still, 27.0), (still, along, 27.0), (still, still, 0.0)]
        {
            assert!((distance(&first, &second, 2) - exact).abs() < 1e-7);
        }
        assert!(Moments::of(&[0.0, f32::NAN], 1).is_err());
    }

    #[test]
    fn a_mixture_adds_its_members_variance() {
        let mixture = Moments::of_mixture(&[1.0, 1.0, -1.0, 3.0], 1).unwrap();
        assert_eq!((mixture.mean[0], mixture.covariance[0]), (0.0, 2.0 + 5.0));
    }
}
