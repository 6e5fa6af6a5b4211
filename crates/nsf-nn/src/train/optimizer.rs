//! Turns losses into Adam updates of a model's weights, on the host or on a GPU.

use candle_core::DType;
use pulp::Arch;

use super::adam::{self, Update, Vectors};
use super::checkpoint::State;
use crate::backend::gradient::accumulate_gradient;
use crate::{LossTerm, Result, Tensor, TrainConfig, Weights, sum_terms};

/// One update of the weights.
pub(super) struct UpdateRequest<'a> {
    pub terms: &'a [LossTerm],
    /// Whether the main and the auxiliary weights change.
    pub is_group_updated: [bool; 2],
    pub rate: f64,
    /// The running average then moves this fraction of the way to the weights.
    pub average_fraction: f32,
    /// Whether it ends a step, and so has a [`StepLoss`].
    pub is_step: bool,
}

/// The loss of a step whose update was applied.
pub(super) struct StepLoss {
    pub total: f64,
    pub terms: Vec<(&'static str, f64)>,
}

pub(super) trait Optimizer {
    /// Starts an update. It is skipped if the loss or the gradient is not finite.
    fn apply_update(&mut self, state: &mut State, request: UpdateRequest) -> Result<()>;

    /// Whether [`Self::take_losses`] is due. Until then steps need not wait for each other.
    fn is_log_due(&self) -> bool;

    /// The loss of each step since the last call, or nothing for a skipped one. It waits for those steps.
    fn take_losses(&mut self, state: &mut State) -> Result<Vec<Option<StepLoss>>>;

    /// Brings the running average of `state` up to date, and the moments too if `with_moments`.
    fn store_state(&self, _state: &mut State, _with_moments: bool) -> Result<()> {
        Ok(())
    }

    /// Leaves the weights on the host.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Updates the vectors of the [`State`] in place.
pub(super) struct HostOptimizer<'a> {
    config: &'a TrainConfig,
    weights: &'a Weights,
    arch: Arch,
    /// Zero between updates.
    gradient: Vec<f32>,
    losses: Vec<Option<StepLoss>>,
}

impl<'a> HostOptimizer<'a> {
    pub fn new(config: &'a TrainConfig, weights: &'a Weights, arch: Arch) -> Self {
        Self { config, weights, arch, gradient: vec![0.0; weights.count()], losses: Vec::new() }
    }
}

fn read_scalar(scalar: &Tensor) -> Result<f64> {
    Ok(scalar.to_dtype(DType::F64)?.to_scalar()?)
}

impl Optimizer for HostOptimizer<'_> {
    fn apply_update(&mut self, state: &mut State, request: UpdateRequest) -> Result<()> {
        let Self { config, weights, arch, .. } = *self;
        let loss = sum_terms(request.terms)?;
        let total = read_scalar(&loss)?;
        self.gradient = accumulate_gradient(std::mem::take(&mut self.gradient), &loss, weights.tracked())?;
        let norms = weights.groups().map(|range| adam::compute_norm(arch, &self.gradient[range]));
        let is_finite = (total + norms[0] + norms[1]).is_finite();
        for (group, range) in weights.groups().into_iter().enumerate() {
            if !(is_finite && request.is_group_updated[group]) {
                self.gradient[range].fill(0.0);
                continue;
            }
            state.counters.updates[group] += 1;
            let count = state.counters.updates[group];
            let update =
                Update { rate: request.rate, clip: config.clip, decay: config.weight_decay, count, norm: norms[group] };
            weights.update_in_place(|values| {
                for range in weights.split_at_buffers(range.clone()) {
                    let vectors = Vectors {
                        gradient: &mut self.gradient[range.clone()],
                        weights: &mut values[range.clone()],
                        first_moment: &mut state.first_moment[range.clone()],
                        second_moment: &mut state.second_moment[range.clone()],
                    };
                    adam::apply_update(arch, update, vectors);
                }
            })?;
        }
        let fraction = request.average_fraction;
        if fraction > 0.0 {
            weights.update_in_place(|values| {
                state.average.iter_mut().zip(values).for_each(|(average, w)| *average += fraction * (*w - *average));
            })?;
        }
        if request.is_step {
            let terms = request.terms.iter().map(|term| Ok((term.name, read_scalar(&term.value)?)));
            self.losses.push(is_finite.then_some(StepLoss { total, terms: terms.collect::<Result<_>>()? }));
        }
        Ok(())
    }

    fn is_log_due(&self) -> bool {
        true
    }

    fn take_losses(&mut self, _: &mut State) -> Result<Vec<Option<StepLoss>>> {
        Ok(std::mem::take(&mut self.losses))
    }
}
