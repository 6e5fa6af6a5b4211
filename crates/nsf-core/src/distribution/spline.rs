//! A monotone rational-quadratic spline on each coordinate (Durkan et al. 2019).
//!
//! In a bin of slope s, with derivatives d₀ and d₁ at its ends and ξ the position across it,
//!
//! ```text
//! y = y₀ + height · (sξ² + d₀ξ(1 − ξ)) / (s + (d₀ + d₁ − 2s)·ξ(1 − ξ))
//! ```
//!
//! It is the identity outside ±`RANGE`, and everywhere when its parameters are zero.

use nsf_nn::Expr;

use super::{Bijector, Mapped};

/// The spline shapes standard noise, of which this covers all but 6 in 100,000.
const RANGE: f64 = 4.0;
/// The bound on each logarithm of a width, height or derivative.
const LOG_BOUND: f64 = 4.0;

pub(crate) struct Spline {
    /// `[x, y, derivative]` at each knot.
    knots: Vec<[Expr; 3]>,
}

/// The bin that each coordinate lies in.
struct Bin {
    x: Expr,
    y: Expr,
    width: Expr,
    height: Expr,
    slope: Expr,
    d0: Expr,
    /// d₀ + d₁ − 2s
    bend: Expr,
}

impl Spline {
    pub fn parameter_count(dim: usize, bins: usize) -> usize {
        dim * (3 * bins - 1)
    }

    pub fn new(parameters: Expr, dim: usize, bins: usize) -> Self {
        let positive = parameters.bounded(LOG_BOUND).exp();
        let part = |index: usize| positive.slice(index * dim..(index + 1) * dim);
        let edges = |first: usize| {
            let mut sums = vec![part(first)];
            (1..bins).for_each(|bin| sums.push(sums[bin - 1] + part(first + bin)));
            let unit = 2.0 * RANGE / sums[bins - 1];
            sums.into_iter().map(move |sum| sum * unit - RANGE)
        };
        let end = |at: f64| [at, at, 1.0].map(|value| Expr::full(dim, value));
        let inner = edges(0).zip(edges(bins)).zip(2 * bins..3 * bins - 1).map(|((x, y), index)| [x, y, part(index)]);
        Self { knots: [end(-RANGE)].into_iter().chain(inner).chain([end(RANGE)]).collect() }
    }

    /// `side` is 0 to search among the x, and 1 among the y.
    fn bin(&self, point: Expr, side: usize) -> Bin {
        let mut ends = [self.knots[0], self.knots[1]];
        for pair in self.knots[1..].windows(2) {
            let beyond = pair[0][side].less(point);
            ends = [0, 1].map(|end| [0, 1, 2].map(|i| ends[end][i] + beyond * (pair[end][i] - ends[end][i])));
        }
        let [[x, y, d0], [x1, y1, d1]] = ends;
        let (width, height) = (x1 - x, y1 - y);
        let slope = height / width;
        Bin { x, y, width, height, slope, d0, bend: d0 + d1 - slope * 2.0 }
    }
}

impl Bin {
    /// How far up the bin ξ lands, as a fraction, and log dy/dx there.
    fn rise(&self, xi: Expr) -> (Expr, Expr) {
        let Self { slope, d0, bend, .. } = *self;
        let middle = xi * (1.0 - xi);
        let below = slope + bend * middle;
        let derivative = (slope / below).square() * (d0 + (slope - d0) * xi * 2.0 + bend * xi.square());
        ((slope * xi.square() + d0 * middle) / below, derivative.log().sum())
    }
}

fn clamp_to_range(x: Expr) -> Expr {
    let floor = Expr::full(1, -RANGE);
    -(-x.max(floor)).max(floor)
}

impl Bijector for Spline {
    fn forward(&self, z: Expr) -> Mapped {
        let inside = clamp_to_range(z);
        let bin = self.bin(inside, 0);
        let (rise, log_det) = bin.rise((inside - bin.x) / bin.width);
        Mapped { value: bin.y + bin.height * rise + (z - inside), log_det }
    }

    fn inverse(&self, x: Expr) -> Mapped {
        let inside = clamp_to_range(x);
        let bin = self.bin(inside, 1);
        let rise = (inside - bin.y) / bin.height;
        // ξ solves aξ² + bξ − c = 0, in the form that does not cancel.
        let (b, c) = (bin.d0 - rise * bin.bend, bin.slope * rise);
        let a = bin.slope - b;
        let xi = c * 2.0 / (b + (b.square() + a * c * 4.0).max(Expr::full(1, 1e-12)).sqrt());
        Mapped { value: bin.x + bin.width * xi + (x - inside), log_det: bin.rise(xi).1 }
    }
}
