//! A latent model between two networks of a larger one, such as a video's encoder and decoder.
//!
//! ```text
//! frames → features → q(x_t | features) → decoded x_t → frames
//! ```

use nsf_nn::{LossTerm, Result, Step, Stream, Tensor, require};

use crate::data::rows::to_vec;
use crate::{Forecaster, Series};

/// The widths at the two ends of an embedded model.
#[derive(Clone, Copy, Debug)]
pub struct EmbeddedWidths {
    /// Numbers that its encoder reads.
    pub observed: usize,
    /// Numbers that its decoder returns.
    pub emitted: usize,
}

/// Sequences at common times.
#[derive(Clone, Copy, Debug)]
pub struct FeatureSequences<'a> {
    /// The times.
    pub times: &'a [f64],
    /// `[sequences, times, width]`, which may require a gradient.
    pub values: &'a Tensor,
}

/// What an embedded model infers from [`FeatureSequences`].
#[derive(Clone, Debug)]
pub struct Posterior {
    /// A decoded posterior sample at each row.
    pub decoded: Tensor,
    /// All terms of the loss but the reconstruction, for one row.
    pub terms: Vec<LossTerm>,
}

/// A latent model that reads features with gradients, and leaves the reconstruction loss to its owner.
/// Its [`Forecaster::forecast`] takes a history of features, and gives decoded states.
pub trait Embedded: Forecaster {
    /// Samples the posterior of `features` under `weights`.
    fn infer_posterior(
        &self,
        weights: &Tensor,
        features: FeatureSequences,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Posterior>;

    /// The loss on `features` for the updates of the auxiliary weights alone, if its schedule has any.
    fn compute_auxiliary_loss(
        &self,
        weights: &Tensor,
        features: FeatureSequences,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        nsf_nn::sum_terms(&self.infer_posterior(weights, features, step, rng)?.terms)
    }
}

impl FeatureSequences<'_> {
    /// Each sequence as a series, with no gradient.
    pub fn to_series(self) -> Result<Vec<Series>> {
        let (_, rows, width) = self.values.dims3()?;
        require!(
            rows == self.times.len() && rows > 1,
            "the features have {rows} rows for {} times; they need one for each of at least two",
            self.times.len()
        );
        // A diverged encoder must fail the training step through its loss, not through a series that is refused.
        let to_finite = |&value: &f32| if value.is_finite() { value } else { 0.0 };
        let create_series =
            |values: &[f32]| Series::new(self.times.to_vec(), values.iter().map(to_finite).collect(), width);
        to_vec(self.values)?.chunks(rows * width).map(create_series).collect()
    }
}
