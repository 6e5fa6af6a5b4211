//! A filtering posterior that corrects the flow's own prediction, with a gain that a GRU chooses.
//!
//! ```text
//! x̂ = flow(m_{i−1}, Δt_i) at zero noise        e = Jᵀ·(o_i − decoder(x̂)),   J = ∂decoder/∂x at x̂
//! h_i = GRU(h_{i−1}, [e, x̂, Δt_i])             (K, s, r, N) = head(h_i)
//! m_i = x̂ + K·e + s                          x_i = m_i + (I + N)·(softplus(r)·ε),   N strictly lower-triangular
//! ```
//!
//! The mean is linear in the observations, as a Kalman filter's is. So it reaches a precision that a GRU's own output
//! does not, and it follows the state however far the flow carries it.

use nsf_nn::{Builder, Dense, Expr, Gru, Result, Stream, Tensor, fused, require};

use super::encoder::{EncoderConfig, SD_FLOOR};
use crate::data::batch::Batch;
use crate::data::rows::zeros;
use crate::distribution::{Affine, check_layers};
use crate::models::decoder::Decoder;
use crate::models::filtered::{jacobian, product};
use crate::transition::flow::{Flow, Transition};

/// K starts near this times the identity, with which the recurrence is stable.
const INITIAL_GAIN: f64 = 0.5;
/// The unit of s, in that of e.
const SHIFT_SCALE: f64 = 0.1;
/// The GRU reads e within ± this, after scaling.
const INPUT_BOUND: f64 = 4.0;

#[derive(Clone, Debug)]
pub(super) struct Corrector {
    innovation_sd: f64,
    gru: Gru,
    head: Dense,
}

impl Corrector {
    pub fn new(builder: &mut Builder, flow: &Flow, config: &EncoderConfig, innovation_sd: f64) -> Result<Self> {
        check_layers("the encoder's width", &[config.width])?;
        require!(
            innovation_sd > 0.0 && innovation_sd.is_finite(),
            "innovation_sd is {innovation_sd}, but must be positive"
        );
        let EncoderConfig { width, missing, .. } = *config;
        require!(
            *config == EncoderConfig { width, missing, innovation_sd: Some(innovation_sd), ..EncoderConfig::default() },
            "an encoder with innovation_sd takes no other settings but width and missing"
        );
        let dim = flow.dim();
        let inputs = dim + flow.config().count_visible(dim) + flow.config().context_feature_count();
        Ok(Self {
            innovation_sd,
            gru: Gru::new(builder, "encoder", inputs, width),
            head: Dense::new(builder, "encoder.head", width, dim * (dim + 2) + Affine::lower_size(dim), 0.1),
        })
    }

    /// `[mean, sd, ε, N]` of q at each row, as `[windows, steps, width]`.
    pub fn run(
        &self,
        weights: &Tensor,
        flow: &Flow,
        decoder: &Decoder,
        batch: &Batch,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let dim = flow.dim();
        let start = zeros(batch.windows, self.gru.width() + dim)?;
        let inputs = [&batch.values, &batch.mask, &batch.contexts];
        fused::scan(weights, &start, inputs, Some(rng), |state, [o, mask, context]| {
            let [h, mean] = state.split([self.gru.width(), dim]);
            let context = flow.context(context);
            let predicted = flow.distribution(mean, context).transform(Expr::full(dim, 0.0)).value;
            let decoded = decoder.emit(predicted, false);
            let residual = mask * (o - decoded);
            let projections = jacobian(decoded, predicted).into_iter().map(|column| (column * residual).sum());
            let innovation = Expr::join(&projections.collect::<Vec<_>>());

            let scaled = (innovation / self.innovation_sd).bounded(INPUT_BOUND);
            let features = [scaled, flow.config().visible(predicted), flow.config().context_features(context)];
            // Through these inputs the gain would feed back on itself, and its gradient would explode.
            let h = self.gru.step(h, Expr::join(&features).detach());
            let [gain, shift, r, lower] = self.head.apply(h).split([dim * dim, dim, dim, Affine::lower_size(dim)]);
            let columns: Vec<Expr> = (0..dim).map(|column| gain.slice(column * dim..(column + 1) * dim)).collect();
            let mean = predicted
                + innovation * INITIAL_GAIN
                + product(&columns, innovation)
                + shift * (SHIFT_SCALE * self.innovation_sd);
            let sd = r.softplus() * self.innovation_sd + SD_FLOOR;
            (Expr::join(&[h, mean]), Expr::join(&[mean, sd, Expr::noise(dim), lower]))
        })
    }
}
