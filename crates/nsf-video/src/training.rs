//! Trains a model's networks and its latent model together, on new clips at every step.

use nsf_datasets::Digits;
use nsf_datasets::clip::Clip;
use nsf_nn::{AuxiliarySchedule, LossTerm, Objective, Result, Step, Stream, Tensor, Weights, sum_terms};

use crate::VideoModel;

/// An update of the bridge alone needs only some states to start from, so its batch is smaller by this factor.
const AUXILIARY_BATCH_DIVISOR: usize = 16;

/// The objective that a [`Trainer`](nsf_nn::Trainer) minimises for a model with learned networks.
pub struct VideoTraining<'a> {
    /// The model.
    pub model: &'a VideoModel,
    /// The images that clips are made of.
    pub digits: &'a Digits,
    /// Frames in a clip.
    pub frame_count: usize,
}

impl VideoTraining<'_> {
    /// The pixels of new clips. Nothing else of them reaches the model.
    fn sample_pixels(&self, clip_count: usize, rng: &mut Stream) -> Vec<f32> {
        (0..clip_count)
            .map(|_| Clip::new(self.digits, self.frame_count, rng.split()).frames())
            .collect::<Vec<_>>()
            .concat()
    }
}

impl Objective for VideoTraining<'_> {
    fn weights(&self) -> &Weights {
        self.model.latent().weights()
    }

    fn loss(&self, step: Step, rng: &mut Stream) -> Result<Tensor> {
        sum_terms(&self.compute_loss_terms(step, rng)?)
    }

    fn compute_loss_terms(&self, step: Step, rng: &mut Stream) -> Result<Vec<LossTerm>> {
        let clip_count = self.model.config.batch;
        self.model.compute_loss_terms(
            self.weights().tracked(),
            &self.sample_pixels(clip_count, rng),
            clip_count,
            step,
            rng,
        )
    }

    fn get_auxiliary_schedule(&self) -> AuxiliarySchedule {
        self.model.latent().get_auxiliary_schedule()
    }

    fn auxiliary_loss(&self, step: Step, rng: &mut Stream) -> Result<Tensor> {
        let clip_count = self.model.config.batch.div_ceil(AUXILIARY_BATCH_DIVISOR);
        let pixels = self.sample_pixels(clip_count, rng);
        self.model.compute_auxiliary_loss(self.weights().tracked(), &pixels, clip_count, step, rng)
    }
}
