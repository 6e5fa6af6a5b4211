//! The filtering posterior q(x_i | o_≤i): a diagonal Gaussian read from a GRU, or from the last few rows alone.
//!
//! ```text
//! h_i = GRU(h_{i−1}, [o_i, Δt_i]),   h_{−1} = 0,   (mean, r) = head(h_i),   sd = softplus(r)
//! with `frames` = n:   h_i = [o_{i−n+1}, …, o_i]
//! ```

use nsf_nn::{Activation, Builder, Dense, Expr, Gru, Mlp, MlpShape, Result, Stream, Tensor, fused, require};
use serde::{Deserialize, Serialize};

use crate::data::augmentation::Augmentation;
use crate::data::batch::Batch;
use crate::data::rows::{from_rows, zeros};
use crate::data::window::Window;
use crate::distribution::check_layers;
use crate::is_default;
use crate::transition::flow::FlowConfig;

/// Keeps log sd finite.
pub(super) const SD_FLOOR: f64 = 1e-4;

/// The settings of the encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncoderConfig {
    /// The GRU's width.
    pub width: usize,
    /// Widths of a network that each row passes before the GRU; none for no such network. A narrow last
    /// width keeps the GRU from recognising single series.
    pub embedding: Vec<usize>,
    /// If given, there is no GRU: the head reads this many consecutive rows, as published for MoCap's Setup 1.
    #[serde(skip_serializing_if = "is_default")]
    pub frames: Option<usize>,
    /// If given, the GRU reads the error of the flow's own prediction in this unit, and gives a gain to correct it
    /// with. It suits observations with little noise, of dynamics that the flow can match closely.
    #[serde(skip_serializing_if = "is_default")]
    pub innovation_sd: Option<f64>,
    /// Widths of the head's hidden softplus layers; none for a linear head.
    #[serde(skip_serializing_if = "is_default")]
    pub head: Vec<usize>,
    /// If given, it reads values squeezed into ± this, which limits the effect of an outlier.
    #[serde(skip_serializing_if = "is_default")]
    pub input_bound: Option<f64>,
    /// Whether it reads which values are missing. Without that, it refuses series that have any.
    pub missing: bool,
    /// If not 0, it also reads each row's change from the row before, times this.
    pub differences: f64,
    /// What training adds to the rows before they are read.
    pub jitter: Augmentation,
    /// In training, the changes that it reads get normal noise of this standard deviation.
    pub difference_noise: f64,
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self {
            width: 64,
            embedding: Vec::new(),
            frames: None,
            innovation_sd: None,
            head: Vec::new(),
            input_bound: None,
            missing: true,
            differences: 0.0,
            jitter: Augmentation::default(),
            difference_noise: 0.0,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Encoder {
    config: EncoderConfig,
    flow: FlowConfig,
    observed: usize,
    embedding: Option<Mlp>,
    gru: Option<Gru>,
    hidden: Vec<Dense>,
    head: Dense,
}

impl Encoder {
    pub fn new(
        builder: &mut Builder,
        observed: usize,
        latent: usize,
        config: &EncoderConfig,
        flow: &FlowConfig,
    ) -> Result<Self> {
        check_layers("the encoder's width", &[config.width])?;
        check_layers("the encoder's embedding", &config.embedding)?;
        check_layers("the encoder's head", &config.head)?;
        require!(config.input_bound.is_none_or(|bound| bound > 0.0), "the encoder's input_bound must be positive");
        if let Some(frames) = config.frames {
            require!((1..=64).contains(&frames), "the encoder's frames is {frames}, but must be from 1 to 64");
            require!(
                !config.missing && config.embedding.is_empty() && config.differences == 0.0,
                "an encoder with frames reads complete rows as they are; set missing to false, embedding to [] and differences to 0"
            );
        }
        let copies = 1 + usize::from(config.missing) + usize::from(config.differences != 0.0);
        // The time step between rows is short, and the waves are made for long ones.
        let flow = FlowConfig { gap_waves: 0, ..flow.clone() };
        let embedding = config.embedding.split_last().map(|(&outputs, hidden)| {
            let shape = MlpShape { inputs: copies * observed, hidden, outputs };
            Mlp::new(builder, "encoder.embedding", shape, Activation::Silu, 1.0)
        });
        let gru_inputs = config.embedding.last().copied().unwrap_or(copies * observed) + flow.context_feature_count();
        let gru = config.frames.is_none().then(|| Gru::new(builder, "encoder", gru_inputs, config.width));
        let mut width = config.frames.map_or(config.width, |frames| frames * observed);
        let build_layer = |(index, &outputs): (usize, &usize)| {
            Dense::new(
                builder,
                &format!("encoder.hidden.{index}"),
                std::mem::replace(&mut width, outputs),
                outputs,
                1.0,
            )
        };
        let hidden = config.head.iter().enumerate().map(build_layer).collect();
        let head = Dense::new(builder, "encoder.head", width, 2 * latent, 1.0);
        Ok(Self { config: config.clone(), flow, observed, embedding, gru, hidden, head })
    }

    fn limit_input(&self, o: Expr) -> Expr {
        self.config.input_bound.map_or(o, |bound| o.bounded(bound))
    }

    /// `[mean, sd, ε]` from h.
    fn apply_head(&self, h: Expr) -> Expr {
        let [mean, r] = self.head.apply(self.hidden.iter().fold(h, |h, layer| layer.apply(h).softplus())).chunks();
        Expr::join(&[mean, r.softplus() + SD_FLOOR, Expr::noise(mean.width())])
    }

    /// The rows that an encoder with `frames` reads at each row, `[windows, steps, frames · observed]`.
    fn stack_frames(&self, windows: &[Window], steps: usize) -> Result<Tensor> {
        let frames = self.config.frames.unwrap_or(1);
        let width = frames * self.observed;
        let mut values = Vec::with_capacity(windows.len() * steps * width);
        for (index, window) in windows.iter().enumerate() {
            (0..window.len).for_each(|row| window.push_recent_rows(row, frames, &mut values));
            values.resize((index + 1) * steps * width, 0.0);
        }
        require!(
            !values.iter().any(|value| value.is_nan()),
            "some values are missing, but an encoder with frames needs complete rows; remove frames and set missing to true"
        );
        Ok(from_rows(values, width)?.reshape((windows.len(), steps, width))?)
    }

    /// `[mean, sd, ε]` of q at each row, as `[windows, steps, 3 · latent]`. mean + sd·ε is a sample.
    pub fn run(
        &self,
        weights: &Tensor,
        windows: &[Window],
        batch: &Batch,
        training: bool,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let (config, observed) = (&self.config, self.observed);
        let (jitter, difference_noise) =
            if training { (config.jitter, config.difference_noise) } else { Default::default() };
        let styles = jitter.styles(batch.windows, observed, rng)?;
        let Some(gru) = &self.gru else {
            let stacked = self.stack_frames(windows, batch.steps)?;
            return fused::map(weights, [&stacked, &styles], Some(rng), |[stacked, style]| {
                let read_frame = |start| self.limit_input(jitter.apply(stacked.slice(start..start + observed), style));
                self.apply_head(Expr::join(&(0..stacked.width()).step_by(observed).map(read_frame).collect::<Vec<_>>()))
            });
        };
        // Beside h, the state holds each variable's last value and whether it has had one.
        let memory = if config.differences == 0.0 { 0 } else { observed };
        let start = zeros(batch.windows, config.width + 2 * memory)?;
        let inputs = [&batch.values, &batch.mask, &batch.contexts, &styles];
        fused::scan(weights, &start, inputs, Some(rng), |state, [o, mask, context, style]| {
            let [h, mut last, mut begun] = state.split([config.width, memory, memory]);
            let o = mask * jitter.apply(o, style);
            let mut inputs = vec![self.limit_input(o)];
            inputs.extend(config.missing.then_some(mask));
            if memory > 0 {
                let noisy = Augmentation { noise: difference_noise, ..Augmentation::default() };
                let change = noisy.apply((o - last) * config.differences, Expr::full(0, 0.0));
                inputs.push(mask * begun * self.limit_input(change));
                (last, begun) = (last + mask * (o - last), begun.max(mask));
            }
            // Unless the rows want a gradient, this spares the backward pass its widest product.
            let row = if batch.values.track_op() { Expr::join(&inputs) } else { Expr::join(&inputs).detach() };
            let row = self.embedding.as_ref().map_or(row, |embedding| embedding.apply(row));
            let h = gru.step(h, Expr::join(&[row, self.flow.context_features(self.flow.known.context(context))]));
            let q = self.apply_head(h);
            (Expr::join(&[h, last.detach(), begun.detach()]), q)
        })
    }
}
