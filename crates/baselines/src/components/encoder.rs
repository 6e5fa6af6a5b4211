//! Turns each row of a window into features: by a network on a few frames, or by a recurrence in either direction.

use nsf_core::parts::{Batch, Window, check_layers, zeros};
use nsf_core::{Augmentation, CovariateConfig, is_default};
use nsf_nn::{Activation, Builder, Dense, Expr, Gru, Mlp, MlpShape, Result, Stream, Tensor, fused, require};
use serde::{Deserialize, Serialize};

use crate::components::integrator::{Interval, runge_kutta};

/// The hidden width of the ODE that moves a recurrent state between rows.
const ODE_WIDTH: usize = 64;

/// How rows are read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EncoderKind {
    /// A network on the row and those right after it.
    Frames,
    /// h ← tanh(W·[o, h] + b)
    Rnn,
    /// A gated recurrent unit.
    Gru,
    /// The same, with a learned ODE that moves the state between rows.
    OdeGru,
}

/// The settings of a baseline's encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EncoderConfig {
    /// How rows are read.
    pub reading: EncoderKind,
    /// Features of each row.
    pub width: usize,
    /// Rows that `frames` reads at once.
    pub frames: usize,
    /// It reads the later ones as their change from the first, times this; or if none, as they are.
    pub differences: Option<f64>,
    /// The activation of the network on `frames`, if not tanh.
    #[serde(skip_serializing_if = "is_default")]
    pub activation: Option<Activation>,
    /// What training adds to the rows before they are read.
    pub jitter: Augmentation,
}

impl Default for EncoderConfig {
    fn default() -> Self {
        Self {
            reading: EncoderKind::Gru,
            width: 30,
            frames: 3,
            differences: Some(1.0),
            activation: None,
            jitter: Augmentation::default(),
        }
    }
}

impl EncoderConfig {
    /// A network on this many frames.
    pub fn frames(frames: usize) -> Self {
        Self { reading: EncoderKind::Frames, frames, ..Self::default() }
    }

    /// Fails unless it can read a `context` of that many rows.
    pub(crate) fn check_context(&self, context: Option<usize>) -> Result<()> {
        require!(context != Some(0), "context must be at least 1");
        require!(
            context.is_none() || self.reading != EncoderKind::Frames,
            "a context needs a recurrent encoder; set its reading to gru"
        );
        Ok(())
    }

    fn get_activation(&self) -> Activation {
        self.activation.unwrap_or(Activation::Tanh)
    }

    /// A GRU of this width.
    pub fn gru(width: usize) -> Self {
        Self { width, ..Self::default() }
    }
}

#[derive(Debug)]
enum Net {
    Frames(Mlp),
    Rnn(Dense),
    Gru(Gru, Option<Mlp>),
}

/// Which rows a recurrence has read when it gives a row's features.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    Earlier,
    Later,
}

impl Order {
    /// Forwards where a model hands over at the end of a `context`, and otherwise backwards.
    pub fn for_context(context: Option<usize>) -> Self {
        if context.is_some() { Self::Earlier } else { Self::Later }
    }
}

/// Windows with the features of their rows. The last rows are dropped if they lack the frames after them.
pub(crate) struct Read<'a> {
    pub windows: Vec<Window<'a>>,
    pub batch: Batch,
    /// `[windows, steps, width]`
    pub features: Tensor,
}

impl Read<'_> {
    /// The first window's first and last time.
    pub fn span(&self) -> [f64; 2] {
        [0, self.windows[0].len - 1].map(|row| self.windows[0].time_point(row).time)
    }
}

/// Windows as tensors. A hop is `[gap, its start]`.
pub(crate) fn batch(windows: &[Window], observed: usize) -> Result<Batch> {
    windows[0].check_shape(observed, 0)?;
    Batch::new(windows, observed, &CovariateConfig { time: true, ..CovariateConfig::default() }, true)
}

#[derive(Debug)]
pub(crate) struct Encoder {
    config: EncoderConfig,
    observed: usize,
    net: Net,
}

impl Encoder {
    pub fn new(builder: &mut Builder, name: &str, observed: usize, config: &EncoderConfig) -> Result<Self> {
        let EncoderConfig { reading, width, frames, .. } = *config;
        check_layers("the encoder's width", &[width])?;
        require!((1..=64).contains(&frames), "frames is {frames}, but must be from 1 to 64");
        let net = match reading {
            EncoderKind::Frames => {
                let shape = MlpShape { inputs: frames * observed, hidden: &[width], outputs: width };
                Net::Frames(Mlp::new(builder, name, shape, config.get_activation(), 1.0))
            }
            EncoderKind::Rnn => Net::Rnn(Dense::new(builder, name, observed + width, width, 1.0)),
            EncoderKind::Gru | EncoderKind::OdeGru => {
                let shape = MlpShape { inputs: width, hidden: &[ODE_WIDTH], outputs: width };
                let ode = (reading == EncoderKind::OdeGru)
                    .then(|| Mlp::new(builder, &format!("{name}.ode"), shape, Activation::Tanh, 0.1));
                Net::Gru(Gru::new(builder, name, observed, width), ode)
            }
        };
        Ok(Self { config: config.clone(), observed, net })
    }

    /// Training passes `jitter`, the stream that disturbs the rows.
    pub fn read<'a>(
        &self,
        weights: &Tensor,
        windows: &[Window<'a>],
        order: Order,
        jitter: Option<&mut Stream>,
    ) -> Result<Read<'a>> {
        self.read_batch(weights, (windows, batch(windows, self.observed)?), order, jitter)
    }

    /// As [`Self::read`], with the values of `whole` in place of the windows' own.
    pub fn read_batch<'a>(
        &self,
        weights: &Tensor,
        (windows, whole): (&[Window<'a>], Batch),
        order: Order,
        mut jitter: Option<&mut Stream>,
    ) -> Result<Read<'a>> {
        let (mut values, config) = (whole.values.clone(), &self.config);
        if let Some(rng) = jitter.as_mut().filter(|_| config.jitter != Augmentation::default()) {
            let styles = config.jitter.styles(whole.windows, self.observed, rng)?;
            values = fused::map(&weights.detach(), [&values, &whole.mask, &styles], Some(rng), |[o, seen, style]| {
                seen * config.jitter.apply(o, style)
            })?;
        }
        let Net::Frames(net) = &self.net else {
            let features = self.recur(weights, [&values, &whole.mask, &whole.contexts], order)?;
            return Ok(Read { windows: windows.to_vec(), batch: whole, features });
        };
        let windows: Vec<Window> =
            windows.iter().map(|window| window.first_rows((window.len + 1).saturating_sub(config.frames))).collect();
        let batch = if config.frames == 1 { whole.clone() } else { batch(&windows, self.observed)? };
        let rows = (0..batch.steps).flat_map(|row| row..row + config.frames).map(|row| row.min(whole.steps - 1) as u32);
        let stacked = values.contiguous()?.index_select(&Tensor::from_iter(rows, values.device())?, 1)?.reshape((
            batch.windows,
            batch.steps,
            (),
        ))?;
        let features = fused::map(weights, [&stacked], None, |[stacked]| {
            let frame = |index: usize| stacked.slice(index * self.observed..(index + 1) * self.observed);
            let read_later = |index| config.differences.map_or(frame(index), |gain| (frame(index) - frame(0)) * gain);
            let inputs: Vec<Expr> = [frame(0)].into_iter().chain((1..config.frames).map(read_later)).collect();
            config.get_activation().apply(net.apply(Expr::join(&inputs)))
        })?;
        Ok(Read { windows, batch, features })
    }

    fn recur(&self, weights: &Tensor, inputs: [&Tensor; 3], order: Order) -> Result<Tensor> {
        let ordered = |rows: &Tensor| if order == Order::Later { rows.flip(&[1]) } else { Ok(rows.clone()) };
        let ([values, seen, hops], start) = (inputs.map(ordered), zeros(inputs[0].dim(0)?, self.config.width)?);
        let features = fused::scan(weights, &start, [&values?, &seen?, &hops?], None, |h, [o, seen, hop]| {
            let drifted = |h: Expr, when: Order| match &self.net {
                Net::Gru(_, Some(ode)) if when == order => runge_kutta(|h| ode.apply(h), h, Interval::whole(hop)),
                _ => h,
            };
            // A row's gap leads to it from the row before, so reading backwards crosses it afterwards.
            let h = drifted(h, Order::Earlier);
            let updated = match &self.net {
                Net::Gru(gru, _) => gru.step(h, o),
                Net::Rnn(dense) => dense.apply(Expr::join(&[o, h])).tanh(),
                Net::Frames(_) => h,
            };
            let h = h + Expr::full(1, 0.0).less(seen.sum()) * (updated - h);
            (drifted(h, Order::Later), h)
        })?;
        Ok(ordered(&features)?)
    }
}
