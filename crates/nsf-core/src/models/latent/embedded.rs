//! Latent NSF on the features of a larger model: the same losses, less the reconstruction.

use nsf_nn::{LossTerm, Result, Step, Stream, Tensor, fused, require};

use super::LatentNsf;
use super::loss::{Encoded, Reconstruction};
use crate::data::batch::Batch;
use crate::data::series::Series;
use crate::data::window::Window;
use crate::models::embedded::{Embedded, FeatureSequences, Posterior};
use crate::transition::flow_loss::Trained;

impl LatentNsf {
    /// The posterior of `series`, through which gradients reach their `values`.
    fn encode_features<'a>(
        &self,
        weights: &Tensor,
        series: &'a [Series],
        values: &Tensor,
        rng: &mut Stream,
    ) -> Result<Encoded<'a>> {
        require!(self.config.encoder.frames.is_none(), "an embedded model needs a GRU; remove the encoder's frames");
        series.iter().try_for_each(|series| series.check_shape(self.observed, self.config.flow.known.controls))?;
        let windows: Vec<Window> = series.iter().map(Window::complete).collect();
        let batch = Batch { values: values.clone(), ..self.create_batch(&windows)? };
        Ok(Encoded { q: self.run_encoder(weights, &windows, &batch, true, rng)?.flatten_to(1)?, windows, batch })
    }
}

impl Embedded for LatentNsf {
    fn infer_posterior(
        &self,
        weights: &Tensor,
        features: FeatureSequences,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Posterior> {
        let series = features.to_series()?;
        let encoded = self.encode_features(weights, &series, features.values, rng)?;
        let mut terms = self.collect_loss_terms(weights, &encoded, Reconstruction::Omitted, step, rng)?;
        if self.config.elbo.sum_rows {
            for LossTerm { value, .. } in &mut terms {
                *value = (&*value / features.times.len() as f64)?;
            }
        }
        let q = encoded.q.reshape((series.len(), features.times.len(), ()))?;
        let decoded =
            fused::map(weights, [&q], None, |[q]| self.decoder.emit(self.read_posterior(q).sample.value, false))?;
        Ok(Posterior { decoded, terms })
    }

    fn compute_auxiliary_loss(
        &self,
        weights: &Tensor,
        features: FeatureSequences,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let series = features.to_series()?;
        let encoded = self.encode_features(&weights.detach(), &series, &features.values.detach(), rng)?;
        let flow_loss = self.compute_flow_loss(weights, &encoded, Trained::Bridge, step, rng)?;
        flow_loss.ok_or_else(|| nsf_nn::Error::Invalid("a model with no flow loss has no auxiliary weights".into()))
    }
}
