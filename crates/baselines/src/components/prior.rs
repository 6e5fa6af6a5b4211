//! What a latent SDE asks of its prior.

use std::cell::RefCell;

use nsf_nn::{Expr, Mlp};
use nsf_sde::Solver;

use crate::components::integrator::Interval;

/// How the posterior departs from the prior, given the context that its encoder read.
#[derive(Clone, Copy)]
pub(crate) struct Guide<'a> {
    pub net: &'a Mlp,
    pub context: Expr,
}

impl Guide<'_> {
    /// `z` is the state, after the time if the prior reads that.
    pub fn at(self, z: Expr) -> Expr {
        self.net.apply(Expr::join(&[z, self.context]))
    }
}

/// The SDE that the latent state follows.
pub(crate) trait Prior: Send + Sync + std::fmt::Debug {
    /// Where its first state is centred before training.
    fn origin(&self) -> f64 {
        0.0
    }

    /// One step of the prior.
    fn step(&self, solver: Solver, z: Expr, over: Interval) -> Expr;

    /// One step of the posterior, and ½‖u‖² over it, where u is the two drifts' difference over the diffusion.
    fn guided_step(&self, solver: Solver, guide: Guide, z: Expr, over: Interval) -> (Expr, Expr);
}

/// u at each point where a step takes the drift. Charged at its start alone, a posterior could steer freely between.
#[derive(Default)]
pub(crate) struct Efforts(RefCell<Vec<Expr>>);

impl Efforts {
    pub fn note(&self, u: Expr) -> Expr {
        self.0.borrow_mut().push(u);
        u
    }

    /// The mean of ½‖u‖².
    pub fn mean(self) -> Expr {
        let all = self.0.into_inner();
        Expr::join(&all).square().sum() * (0.5 / all.len() as f64)
    }
}
