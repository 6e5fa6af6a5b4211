//! Ellipses of samples in a plane, and the cone that a forecast's ellipses sweep.
//!
//! ```text
//! the point of the ellipse (x − c)ᵀΣ⁻¹(x − c) = 1 that is furthest in the direction d:      c + Σ·d/√(dᵀΣ·d)
//! ```

use std::f64::consts::TAU;

use nalgebra::{Matrix2, Vector2};
use nsf_base::statistics::select_quantile;

const DIRECTION_COUNT: usize = 48;

#[derive(Clone, Copy, Debug)]
pub(super) struct Ellipse {
    pub centre: Vector2<f64>,
    /// Σ
    pub shape: Matrix2<f64>,
}

impl Ellipse {
    /// That of one standard deviation.
    pub fn fit(samples: &[Vector2<f64>]) -> Self {
        let count = samples.len() as f64;
        let centre = samples.iter().sum::<Vector2<f64>>() / count;
        let shape = samples.iter().map(|x| (x - centre) * (x - centre).transpose()).sum::<Matrix2<f64>>() / count;
        Self { centre, shape }
    }

    /// The one of that shape that holds this `fraction` of the `samples`.
    pub fn enclose(samples: &[Vector2<f64>], fraction: f64) -> Self {
        let Self { centre, shape } = Self::fit(samples);
        let floor = Matrix2::from_diagonal(&shape.diagonal().map(|variance| 1e-9 * variance + 1e-150));
        let precision = (shape + floor).try_inverse().unwrap_or_default();
        let squares = samples.iter().map(|x| (x - centre).dot(&(precision * (x - centre))));
        Self { centre, shape: shape * select_quantile(squares.collect(), fraction) }
    }

    fn find_extreme_point(&self, direction: Vector2<f64>) -> Vector2<f64> {
        let offset = self.shape * direction;
        self.centre + offset / offset.dot(&direction).max(f64::MIN_POSITIVE).sqrt()
    }
}

/// The closed outline of the convex hull of some `ellipses`.
pub(super) fn trace_hull(ellipses: &[Ellipse]) -> Vec<(f64, f64)> {
    let variances = ellipses.iter().map(|ellipse| ellipse.shape.diagonal()).sum::<Vector2<f64>>();
    let find_point = |index: usize| {
        let (sin, cos) = (TAU * index as f64 / DIRECTION_COUNT as f64).sin_cos();
        let direction = Vector2::new(cos, sin).component_div(&variances.map(|variance| variance.sqrt().max(1e-150)));
        let points = ellipses.iter().map(|ellipse| ellipse.find_extreme_point(direction));
        points.max_by(|a, b| a.dot(&direction).total_cmp(&b.dot(&direction))).map(|point| (point.x, point.y))
    };
    (0..=DIRECTION_COUNT).filter_map(find_point).collect()
}
