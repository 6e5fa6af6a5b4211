//! What the trainer minimises: loss = Σ terms, as a function of the weights, the step and a random stream.

use crate::{Result, Stream, Tensor, Weights, require};

/// Where training stands, for losses whose terms ramp up.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Steps done before this one.
    pub index: usize,
    /// Steps planned.
    pub total: usize,
}

impl Step {
    /// The end of training, where every ramp is complete.
    pub const LAST: Self = Self { index: 0, total: 1 };

    /// Rises from near 0 to 1 over the first `fraction` of training.
    pub fn ramp(self, fraction: f64) -> f64 {
        ((self.index + 1) as f64 / (fraction * self.total as f64)).min(1.0)
    }
}

/// One summand of a loss.
#[derive(Clone, Debug)]
pub struct LossTerm {
    /// The label of its curve.
    pub name: &'static str,
    /// A scalar, with its weight in the loss applied.
    pub value: Tensor,
}

impl LossTerm {
    /// A term with this name and scalar value.
    pub fn new(name: &'static str, value: Tensor) -> Self {
        Self { name, value }
    }
}

/// The loss that `terms` add up to.
pub fn sum_terms(terms: &[LossTerm]) -> Result<Tensor> {
    require!(!terms.is_empty(), "a loss needs at least one term");
    Ok(terms[1..].iter().try_fold(terms[0].value.clone(), |total, term| total + &term.value)?)
}

/// When the auxiliary weights are updated. The default is with the main weights only.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AuxiliarySchedule {
    /// Updates of the auxiliary weights alone before each step.
    pub separate_updates: usize,
    /// Whether the step itself updates them too.
    pub is_joint: bool,
}

impl Default for AuxiliarySchedule {
    fn default() -> Self {
        Self { separate_updates: 0, is_joint: true }
    }
}

/// Something to minimise.
pub trait Objective {
    /// The weights that training changes.
    fn weights(&self) -> &Weights;

    /// A scalar loss on a batch drawn with `rng`.
    fn loss(&self, step: Step, rng: &mut Stream) -> Result<Tensor>;

    /// The same loss as named terms, each of which gets a curve in the [`Report`](crate::Report).
    fn compute_loss_terms(&self, step: Step, rng: &mut Stream) -> Result<Vec<LossTerm>> {
        Ok(vec![LossTerm::new("loss", self.loss(step, rng)?)])
    }

    /// When the auxiliary weights are updated.
    fn get_auxiliary_schedule(&self) -> AuxiliarySchedule {
        AuxiliarySchedule::default()
    }

    /// The loss for the updates of the auxiliary weights alone.
    fn auxiliary_loss(&self, step: Step, rng: &mut Stream) -> Result<Tensor> {
        self.loss(step, rng)
    }

    /// The loss on held-out data, if there is any. `rng` is the same at each call.
    fn validation(&self, _rng: &mut Stream) -> Result<Option<f64>> {
        Ok(None)
    }
}
