//! One step of the linearised moment equations ṁ = f(m), Ṗ = F·P + P·Fᵀ + Q, in a form that keeps P positive.
//!
//! ```text
//! m by RK4,      A = Σⱼ₌₀..₄ (hF)ʲ/j!,      P ← A·(P + hQ/2)·Aᵀ + hQ/2
//! ```

use nsf_core::parts::{GaussianState, product};
use nsf_nn::Expr;

use crate::components::integrator::{Interval, runge_kutta};

/// `f_columns` are those of F, frozen at the step's start, and `q` is the diagonal of Q.
pub(crate) fn moment_step(
    belief: GaussianState,
    drift: impl Fn(Expr) -> Expr,
    (f_columns, q): (&[Expr], Expr),
    over: Interval,
) -> GaussianState {
    let dim = f_columns.len();
    let exponential = |k: usize| {
        let unit = Expr::unit(dim, k);
        [3.0, 2.0, 1.0]
            .into_iter()
            .fold(unit + f_columns[k] * (over.h / 4.0), |column, j| unit + product(f_columns, column) * (over.h / j))
    };
    let (mean, half) = (runge_kutta(drift, belief.mean(), over), q * over.h * 0.5);
    belief.widened(half).moved(mean, &(0..dim).map(exponential).collect::<Vec<_>>()).widened(half)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::components::shared::{evaluate, lasting};

    fn decay(belief: GaussianState, h: f64) -> GaussianState {
        moment_step(belief, |z| -z, (&[Expr::full(1, -1.0)], Expr::full(1, 1.0)), lasting(h))
    }

    #[test]
    fn ornstein_uhlenbeck_moments_follow_their_closed_form() {
        let found = evaluate(|| {
            (0..10).fold(GaussianState::unpack(Expr::constant(&[1.0, 0.0]), 1), |belief, _| decay(belief, 0.1)).pack()
        });
        assert!(
            (found[0] - (-1f32).exp()).abs() < 1e-5 && (found[1] - (1.0 - (-2f32).exp()) / 2.0).abs() < 5e-3,
            "{found:?}"
        );
    }

    #[test]
    fn with_updates_it_is_the_kalman_filter() {
        let found = evaluate(|| {
            let (mut belief, one) = (GaussianState::unpack(Expr::constant(&[0.0, 1.0]), 1), Expr::full(1, 1.0));
            let first = belief.update(one, one, one);
            let mut belief = decay(decay(belief, 0.05), 0.05);
            let second = belief.update(Expr::full(1, 0.5), one, one);
            Expr::join(&[belief.pack(), first + second])
        });
        assert!(
            found.iter().zip([0.46828, 0.33333, -2.63794]).all(|(found, exact)| (found - exact).abs() < 1e-3),
            "{found:?}"
        );
    }
}
