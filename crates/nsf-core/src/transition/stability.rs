//! Makes a flow stable by construction, given a box B that holds its data.
//!
//! ```text
//! x̃ = clamp(x, B),      x′ = flow(x̃) + exp(−Δt / horizon) · (x − x̃),      mean of flow(x̃) ∈ B,   sd ≤ width of B
//! ```
//!
//! Inside the box the flow is unchanged. Outside it, the networks read the nearest point of the box and the excess
//! decays as an Ornstein–Uhlenbeck mean does. A contraction plus a term whose moments are bounded has bounded moments,
//! so no number of transitions can diverge, whatever the weights.

use nsf_nn::{Expr, Result, require};
use serde::{Deserialize, Serialize};

use crate::distribution::{Bijector, Limits, Mapped};

/// The box. Each side has one number for all coordinates, or one for each coordinate.
///
/// Translation-invariant coordinates are never bounded: their increments do not depend on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateBounds {
    /// The least values.
    pub lower: Vec<f64>,
    /// The greatest values.
    pub upper: Vec<f64>,
}

/// Stands for no bound. It is exact in `f32`, and so is clamping with it.
const UNBOUNDED: f64 = 1e30;

impl StateBounds {
    /// The cube from −`radius` to `radius`.
    pub fn cube(radius: f64) -> Self {
        Self { lower: vec![-radius], upper: vec![radius] }
    }

    pub(super) fn check(&self, dim: usize) -> Result<()> {
        let Self { lower, upper } = self;
        require!(
            lower.len() == upper.len() && [1, dim].contains(&lower.len()),
            "state_bounds has {} lower and {} upper values, but needs 1 or {dim} of each",
            lower.len(),
            upper.len()
        );
        require!(
            lower.iter().zip(upper).all(|(lower, upper)| -UNBOUNDED < *lower && lower < upper && *upper < UNBOUNDED),
            "state_bounds is from {lower:?} to {upper:?}, but each lower value must be finite and below its upper one"
        );
        Ok(())
    }

    /// The box of a state of `dim` coordinates, the first `invariant_count` of them unbounded.
    pub(super) fn to_limits(&self, dim: usize, invariant_count: usize) -> Limits {
        let expand = |side: &[f64], unbounded: f64| {
            let value = |k: usize| if k < invariant_count { unbounded } else { side[k % side.len()] };
            Expr::constant(&(0..dim).map(value).collect::<Vec<_>>())
        };
        Limits { lower: expand(&self.lower, -UNBOUNDED), upper: expand(&self.upper, UNBOUNDED) }
    }
}

/// x = z + offset
pub(super) struct Shift(pub Expr);

impl Bijector for Shift {
    fn forward(&self, z: Expr) -> Mapped {
        Mapped { value: z + self.0, log_det: Expr::full(1, 0.0) }
    }

    fn inverse(&self, x: Expr) -> Mapped {
        Mapped { value: x - self.0, log_det: Expr::full(1, 0.0) }
    }
}
