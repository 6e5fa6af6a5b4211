//! Small pieces that several baselines use.

use nsf_core::parts::{TransformedDistribution, Window};
use nsf_core::{Dataset, Query, Series, TimePoint, WindowsConfig};
use nsf_nn::{Expr, Result, Step, Stream, Tensor, Weights, require};
use serde::{Deserialize, Serialize};

/// A log sd stays within ± this.
const LOG_SD_BOUND: f64 = 9.0;

/// Windows that lengthen as training goes on, as a long periodic target invites a flat solution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LengthCurriculum {
    /// Rows at the first step.
    pub from: usize,
    /// The fraction of training after which windows are whole.
    pub over: f64,
}

impl Default for LengthCurriculum {
    fn default() -> Self {
        Self { from: 30, over: 0.5 }
    }
}

impl LengthCurriculum {
    /// A step's windows.
    pub(crate) fn draw<'a>(
        self,
        windows: &WindowsConfig,
        data: &'a Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Vec<Window<'a>> {
        let rows = self.from + (windows.rows.saturating_sub(self.from) as f64 * step.ramp(self.over)) as usize;
        windows.sample(data, rng).iter().map(|window| window.first_rows(rows)).collect()
    }
}

/// The row of each of `windows` at which a forward encoder of up to `context` rows hands over to the dynamics.
/// It is random, so that a window's remainder is often longer than a full context would leave.
pub(crate) fn sample_handover_row(windows: &[Window], context: usize, rng: &mut Stream) -> usize {
    let shortest = windows.iter().map(|window| window.len).min().unwrap_or(1);
    let last = (context - 1).min(shortest / 2);
    last / 3 + rng.below(last - last / 3 + 1)
}

/// The mean and the sd in a network's output `[mean, log sd]`.
pub(crate) fn moments(output: Expr) -> [Expr; 2] {
    let [mean, log_sd] = output.chunks();
    [mean, log_sd.bounded(LOG_SD_BOUND).exp()]
}

/// The law of a network's output `[mean, log sd]`.
pub(crate) fn normal(output: Expr) -> TransformedDistribution<'static> {
    let [mean, sd] = moments(output);
    TransformedDistribution::normal(mean, sd)
}

/// KL(N(mean, sd²) ‖ N(0, I))
pub(crate) fn standard_kl([mean, sd]: [Expr; 2]) -> Expr {
    ((mean.square() + sd.square() - 1.0) * 0.5 - sd.log()).sum()
}

/// The last `rows` rows of a history, one in `stride`, once the query is known to follow it.
pub(crate) fn select_context<'a>(history: &'a Series, query: &Query, rows: usize, stride: usize) -> Result<Window<'a>> {
    require!(!history.is_empty(), "this model forecasts from observations, but the history is empty");
    query.check(TimePoint::at(history.times()[history.len() - 1]))?;
    Ok(WindowsConfig { rows, stride, ..WindowsConfig::default() }.last(history))
}

/// The flat `values` with `change` applied to the arrays whose names start with `prefix`, which lie together.
pub(crate) fn with_changed(
    weights: &Weights,
    values: &Tensor,
    prefix: &str,
    change: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let range = weights.range(prefix);
    let changed = change(&values.narrow(0, range.start, range.len())?)?.flatten_all()?;
    let mut parts =
        vec![values.narrow(0, 0, range.start)?, changed, values.narrow(0, range.end, weights.count() - range.end)?];
    parts.retain(|part| part.elem_count() > 0);
    Ok(Tensor::cat(&parts, 0)?)
}

/// Writes the methods of `Forecaster` that are the same for every model with `weights`, `observed`, `config` and
/// its own `compute_loss_terms`.
macro_rules! described {
    ($kind:literal) => {
        fn weights(&self) -> &nsf_nn::Weights {
            &self.weights
        }

        fn describe(&self) -> (&'static str, serde_json::Value) {
            ($kind, serde_json::json!([self.observed, self.config]))
        }

        fn loss(&self, weights: &Tensor, data: &Dataset, step: Step, rng: &mut Stream) -> Result<Tensor> {
            nsf_nn::sum_terms(&self.compute_loss_terms(weights, data, step, rng)?)
        }
    };
}
pub(crate) use described;

/// The value of a formula with no inputs and no weights.
#[cfg(test)]
pub(crate) fn evaluate(formula: impl FnOnce() -> Expr) -> Vec<f32> {
    let row = nsf_core::parts::zeros(1, 1).unwrap();
    let value = nsf_nn::fused::map(&row.squeeze(0).unwrap(), [&row], Some(&mut Stream::new(0)), |_| formula());
    nsf_core::parts::to_vec(&value.unwrap()).unwrap()
}

/// A step of length `h` from time 0.
#[cfg(test)]
pub(crate) fn lasting(h: f64) -> crate::components::integrator::Interval {
    crate::components::integrator::Interval::whole(Expr::constant(&[h, 0.0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_shift_costs_half_a_nat_in_each_coordinate() {
        assert!((evaluate(|| standard_kl(moments(Expr::constant(&[1.0, 1.0, 0.0, 0.0]))))[0] - 1.0).abs() < 1e-6);
    }
}
