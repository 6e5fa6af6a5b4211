//! Filters noisy or partial observations of a flow's first coordinates: o = x[..observed] + N(0, diag σ²).

use nsf_nn::{Expr, Parameter, Result, Tensor, fused};

use super::gaussian_state::GaussianState;
use crate::data::batch::Batch;
use crate::data::rows::from_rows;
use crate::data::window::Window;
use crate::transition::flow::Flow;

/// σ stays within e^±this of its first value.
const LOG_SD_BOUND: f64 = 6.0;
/// The variance of an exact observation, which only keeps a division finite.
const EXACT: f64 = 1e-8;

/// A Gaussian filter over a flow. It is exact where the flow is linear and Gaussian.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    pub(super) flow: &'a Flow,
    pub(super) observed: usize,
    /// None for exact observations.
    pub(super) noise: Option<ObservationNoise>,
}

/// σ = initial_sd · exp(log_sd)
#[derive(Clone, Copy, Debug)]
pub(super) struct ObservationNoise {
    pub initial_sd: f64,
    pub log_sd: Parameter,
}

impl<'a> Filter<'a> {
    /// The filter of a flow whose whole state is observed exactly, though some values may be missing.
    pub fn exact(flow: &'a Flow) -> Self {
        Self { flow, observed: flow.dim(), noise: None }
    }

    /// The flow.
    pub fn flow(&self) -> &'a Flow {
        self.flow
    }

    /// Whether observations are the state itself.
    pub fn is_exact(&self) -> bool {
        self.noise.is_none()
    }

    fn sd(&self) -> Option<Expr> {
        self.noise.map(|noise| noise.log_sd.value().bounded(LOG_SD_BOUND).exp() * noise.initial_sd)
    }

    fn variance(&self) -> Expr {
        self.sd().map_or_else(|| Expr::full(self.observed, EXACT), Expr::square)
    }

    /// Numbers in a Gaussian state: a mean and a covariance matrix.
    pub fn state_width(&self) -> usize {
        self.flow.dim() * (self.flow.dim() + 1)
    }

    /// Runs over windows, keeping `output` of each row's Gaussian state and log-density.
    pub(super) fn run(
        &self,
        weights: &Tensor,
        windows: &[Window],
        output: impl FnOnce(Expr, Expr) -> Expr,
    ) -> Result<Tensor> {
        let (dim, config) = (self.flow.dim(), self.flow.config());
        let batch = Batch::new(windows, self.observed, &config.known, true)?;
        // Before the first row: a level could be anything, and the rest is on the data's scale.
        let mut first = vec![0.0; self.state_width()];
        (0..dim).for_each(|i| {
            first[dim + i * (dim + 1)] = if i < config.level_free {
                1e4
            } else if i < self.observed {
                10.0
            } else {
                1.0
            }
        });
        let start = from_rows(first, self.state_width())?.broadcast_as((batch.windows, self.state_width()))?;
        fused::scan(
            weights,
            &start,
            [&batch.values, &batch.mask, &batch.contexts],
            None,
            |state, [o, mask, context]| {
                let mut state = GaussianState::unpack(state, dim).predict(self.flow, self.flow.context(context));
                let log_density = state.update(o, mask, self.variance());
                let state = state.pack();
                (state, output(state, log_density))
            },
        )
    }

    /// The Gaussian state after each row, `[windows, rows, state width]`. No time step may exceed the flow's horizon.
    pub fn states(&self, weights: &Tensor, windows: &[Window]) -> Result<Tensor> {
        self.run(weights, windows, |state, _| state)
    }

    /// A sample of the state from a Gaussian state.
    pub fn sample(&self, state: Expr) -> Expr {
        GaussianState::unpack(state, self.flow.dim()).sample().value
    }

    /// What is observed of a state.
    pub fn emit(&self, x: Expr, with_noise: bool) -> Expr {
        let mean = x.slice(0..self.observed);
        self.sd().filter(|_| with_noise).map_or(mean, |sd| mean + sd * Expr::noise(self.observed))
    }

    /// The Gaussian log-density of the `mask` entries of `o`, after carrying `states` (`[rows, state width]`)
    /// through `contexts` (`[rows, contexts, context width]`). `o` and `mask` are `[rows, observed]`.
    pub fn log_predictives(
        &self,
        weights: &Tensor,
        states: &Tensor,
        contexts: &Tensor,
        o: &Tensor,
        mask: &Tensor,
    ) -> Result<Tensor> {
        let unpack = |state| GaussianState::unpack(state, self.flow.dim());
        let carried = fused::fold(weights, states, [contexts], None, |state, [context]| {
            unpack(state).predict(self.flow, self.flow.context(context)).pack()
        })?;
        fused::map(weights, [&carried, o, mask], None, |[state, o, mask]| {
            unpack(state).update(o, mask, self.variance())
        })
    }

    /// The Gaussian log-density of the `mask` entries of `o`, one transition after the state `x`.
    pub fn log_predictive(&self, x: Expr, context: Expr, o: Expr, mask: Expr) -> Expr {
        GaussianState::known(x).predict(self.flow, self.flow.context(context)).update(o, mask, self.variance())
    }
}
