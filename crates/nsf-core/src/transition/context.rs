//! What a transition knows besides its starting state: the time step, the clock and the controls.
//!
//! A transition is a row `[dt, clocks…, controls at its start…, controls at its end…]`.

use std::f64::consts::TAU;

use nsf_nn::{Expr, Result, require};
use serde::{Deserialize, Serialize};

/// The most transitions to one time.
const MAX_TRANSITIONS: usize = 1_000_000;

/// Transitions that cover `dt`, at least one. Rounding in the time step never adds a sliver of a transition.
pub fn count_transitions(dt: f64, horizon: f64) -> Result<usize> {
    require!(horizon > 0.0, "the horizon is {horizon}, but must be positive");
    let count = (dt / horizon - 1e-6).ceil().max(1.0);
    require!(
        count <= MAX_TRANSITIONS as f64,
        "a time step of {dt} takes more than {MAX_TRANSITIONS} transitions of {horizon}; ask for a nearer time"
    );
    Ok(count as usize)
}

/// What the distribution depends on besides the state and the time step. The default, nothing, is an autonomous system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CovariateConfig {
    /// The time at which a transition starts.
    pub time: bool,
    /// The phases of cycles with these periods.
    pub periods: Vec<f64>,
    /// This many known inputs. Each holds its value until the next observation.
    pub controls: usize,
}

/// An instant, with the controls that hold from it on.
#[derive(Clone, Copy, Debug)]
pub struct TimePoint<'a> {
    /// The time.
    pub time: f64,
    /// The controls; none for most models.
    pub controls: &'a [f32],
}

impl TimePoint<'_> {
    /// A time without controls.
    pub fn at(time: f64) -> Self {
        Self { time, controls: &[] }
    }
}

impl CovariateConfig {
    pub(crate) fn check(&self) -> Result<()> {
        require!(
            self.periods.iter().all(|period| period.is_normal() && *period > 0.0),
            "periods must be positive numbers"
        );
        require!(
            self.periods.len() <= 64 && self.controls <= 4096,
            "a flow takes at most 64 periods and 4096 controls"
        );
        Ok(())
    }

    fn clocks(&self) -> usize {
        usize::from(self.time) + self.periods.len()
    }

    /// Numbers in a transition's row.
    pub fn context_width(&self) -> usize {
        1 + self.clocks() + 2 * self.controls
    }

    /// Appends the row of the transition `from → to`. Times are subtracted and reduced to phases in `f64`.
    pub fn push_context(&self, rows: &mut Vec<f32>, from: TimePoint, to: TimePoint) {
        rows.push((to.time - from.time) as f32);
        rows.extend(self.time.then_some(from.time as f32));
        rows.extend(self.periods.iter().map(|period| from.time.rem_euclid(*period) as f32));
        rows.extend(from.controls.iter().chain(to.controls));
    }

    pub(crate) fn context(&self, row: Expr) -> TransitionContext {
        let [dt, clocks, from_controls, to_controls] = row.split([1, self.clocks(), self.controls, self.controls]);
        TransitionContext { dt, clocks, from_controls, to_controls }
    }

    pub(crate) fn feature_count(&self) -> usize {
        usize::from(self.time) + 4 * self.periods.len() + 2 * self.controls
    }

    /// What the networks read: the time over `time_unit`, each phase at both ends of the transition, and the controls.
    pub(crate) fn features(&self, context: TransitionContext, time_unit: f64) -> Expr {
        let [time, phases] = context.clocks.split([self.time.into(), self.periods.len()]);
        let rates: Vec<f64> =
            self.periods.iter().map(|period| TAU / period).cycle().take(2 * self.periods.len()).collect();
        let angles = Expr::join(&[phases, phases + context.dt]) * Expr::constant(&rates);
        Expr::join(&[time / time_unit, angles.sin(), angles.cos(), context.from_controls, context.to_controls])
    }
}

/// A transition inside a kernel.
#[derive(Clone, Copy, Debug)]
pub struct TransitionContext {
    /// Δt
    pub dt: Expr,
    clocks: Expr,
    from_controls: Expr,
    to_controls: Expr,
}

impl TransitionContext {
    /// A transition of an autonomous system.
    pub fn autonomous(dt: Expr) -> Self {
        CovariateConfig::default().context(dt)
    }

    /// The part that starts `from` into the transition and lasts at most `longest`. Past the transition's end it lasts 0.
    pub(crate) fn piece(self, from: Expr, longest: Expr) -> Self {
        let left = (self.dt - from).max(Expr::full(1, 0.0));
        let to_controls = self.to_controls + longest.less(left) * (self.from_controls - self.to_controls);
        Self { dt: -(-left).max(-longest), clocks: self.clocks + from, to_controls, ..self }
    }

    /// The parts before and after the fraction `u` of the way.
    pub fn split(self, u: Expr) -> (Self, Self) {
        let first = Self { dt: u * self.dt, to_controls: self.from_controls, ..self };
        (first, Self { dt: (1.0 - u) * self.dt, clocks: self.clocks + first.dt, ..self })
    }
}
