//! The stable neural SDEs of Oh et al. (2024), as priors of a latent SDE.
//!
//! ```text
//! LSDE   dz = γ(z) dt + σ(t) dW
//! LNSDE  dz = γ(t, z) dt + σ(t)·z dW
//! GSDE   dz = γ(t, z)·z dt + σ(t)·z dW
//! ```
//!
//! Their noise can vanish, so the posterior adds g·u to the drift and nothing is divided by g.

use nsf_nn::{Activation, Builder, Dense, Expr, Mlp, MlpShape};
use nsf_sde::Solver;
use serde::{Deserialize, Serialize};

use crate::components::integrator::{Field, Interval, knowing, solve};
use crate::components::prior::{Efforts, Guide, Prior};

/// σ before training.
const FIRST_NOISE: f64 = 0.5;

/// Which of the three.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stable {
    /// Langevin type, with additive noise.
    Lsde,
    /// With linear noise.
    Lnsde,
    /// Geometric.
    Gsde,
}

impl Stable {
    /// One step, for any γ, σ and control u.
    pub(crate) fn step(
        self,
        solver: Solver,
        [gamma, sigma]: [Field; 2],
        u: Option<Field>,
        z: Expr,
        over: Interval,
    ) -> Expr {
        let sigma = knowing(sigma(over.t, z), over.t, z, sigma);
        let g = |t, z| if self == Self::Lnsde { sigma(t, z) * z } else { sigma(t, z) };
        let drift = |t, z| u.map_or_else(|| gamma(t, z), |u| gamma(t, z) + g(t, z) * u(t, z));
        if self != Self::Gsde {
            return solve(solver, &drift, &g, z, over);
        }
        // A coordinate never crosses zero, so the solver follows the logarithm of its growth.
        let none = Expr::full(z.width(), 0.0);
        let state = |growth: Expr| if growth.is(none) { z } else { z * growth.exp() };
        let log_drift = |t, growth| drift(t, state(growth)) - sigma(t, z).square() * 0.5;
        state(solve(solver, &log_drift, &|t, _| sigma(t, z), none, over))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StablePrior {
    kind: Stable,
    /// The authors' layers: an input map, a network, and for γ a read-out.
    drift: (Dense, Mlp, Dense),
    noise: (Dense, Mlp),
    with_time: Option<Dense>,
}

impl StablePrior {
    pub fn new(builder: &mut Builder, kind: Stable, latent: usize, hidden: &[usize]) -> Self {
        let mut net = |name: &str, gain| {
            Mlp::new(builder, name, MlpShape { inputs: latent, hidden, outputs: latent }, Activation::Silu, gain)
        };
        let (drift, noise) = (net("drift", 1.0), net("noise", 0.01));
        let mut dense = |name: &str, inputs, gain| Dense::new(builder, name, inputs, latent, gain);
        Self {
            kind,
            drift: (dense("drift.in", latent, 1.0), drift, dense("drift.out", latent, 0.01)),
            noise: (dense("noise.in", 1, 1.0), noise),
            with_time: (kind != Stable::Lsde).then(|| dense("drift.time", latent + 1, 1.0)),
        }
    }

    fn gamma(&self, t: Expr, z: Expr) -> Expr {
        let (input, net, output) = &self.drift;
        output
            .apply(net.apply(input.apply(self.with_time.as_ref().map_or(z, |dense| dense.apply(Expr::join(&[t, z]))))))
    }

    fn step_with(&self, solver: Solver, u: Option<Field>, z: Expr, over: Interval) -> Expr {
        let sigma = |t, _| self.noise.1.apply(self.noise.0.apply(t)) + FIRST_NOISE;
        self.kind.step(solver, [&|t, z| self.gamma(t, z), &sigma], u, z, over)
    }
}

impl Prior for StablePrior {
    /// Multiplied noise vanishes at zero.
    fn origin(&self) -> f64 {
        if self.kind == Stable::Lsde { 0.0 } else { 1.0 }
    }

    fn step(&self, solver: Solver, z: Expr, over: Interval) -> Expr {
        self.step_with(solver, None, z, over)
    }

    /// The guide is u itself.
    fn guided_step(&self, solver: Solver, guide: Guide, z: Expr, over: Interval) -> (Expr, Expr) {
        let efforts = Efforts::default();
        (self.step_with(solver, Some(&|_, z| efforts.note(guide.at(z))), z, over), efforts.mean())
    }
}

#[cfg(test)]
mod tests {
    use nsf_core::parts::{to_vec, zeros};
    use nsf_nn::{Stream, fused};

    use super::*;

    /// Eight Euler steps over [0, 1] from 2, with γ and σ constant. Every kind draws the same noise.
    fn path(kind: Stable, gamma: f64, sigma: f64) -> Vec<f64> {
        let (start, weights) = ((zeros(1, 1).unwrap() + 2.0).unwrap(), zeros(1, 1).unwrap().squeeze(0).unwrap());
        let path = fused::scan(&weights, &start, [&zeros(8, 1).unwrap()], Some(&mut Stream::new(0)), |z, [t]| {
            let fields: [Field; 2] = [&|_, _| Expr::full(1, gamma), &|_, _| Expr::full(1, sigma)];
            [kind.step(Solver::Euler, fields, None, z, Interval { t, h: Expr::full(1, 0.125) }); 2].into()
        });
        to_vec(&path.unwrap()).unwrap().into_iter().map(f64::from).collect()
    }

    #[test]
    fn constant_coefficients_give_the_closed_forms() {
        let brownian: Vec<f64> =
            [0.0].into_iter().chain(path(Stable::Lsde, 0.0, 1.0).iter().map(|z| z - 2.0)).collect();
        let product: f64 = brownian.windows(2).map(|w| 1.0 + 0.4 * (w[1] - w[0])).product();
        assert!(brownian[8].abs() > 0.05);
        assert!((path(Stable::Lsde, 0.3, 0.4)[7] - (2.3 + 0.4 * brownian[8])).abs() < 1e-5);
        assert!((path(Stable::Gsde, 0.3, 0.4)[7] - 2.0 * (0.3 - 0.08 + 0.4 * brownian[8]).exp()).abs() < 1e-5);
        assert!((path(Stable::Lnsde, 0.0, 0.4)[7] - 2.0 * product).abs() < 1e-5);
    }
}
