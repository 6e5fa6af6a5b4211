//! The observation model: o ~ N(reflect(net(x)), diag σ²).
//!
//! `reflect` is the triangle wave that equals its argument between two bounds, for outputs that have them.

use nsf_nn::{Activation, Builder, Expr, Mlp, MlpShape, Parameter, Result, require};
use serde::{Deserialize, Serialize};

use crate::distribution::{check_layers, normal_log_density};
use crate::is_default;

/// A learned σ stays within e^±this of its first value, so a constant channel cannot drive it to zero.
const LOG_SD_BOUND: f64 = 5.0;
/// Reflection is exact within 2 to this power times the distance between the bounds, and constant beyond.
const REFLECTION_DEPTH: i32 = 6;

/// Where σ comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Noise {
    /// It stays at `sd`.
    Fixed,
    /// One for each variable, learned with the rest.
    Learned,
    /// The networks train as if it were fixed, so that all variables' errors weigh alike. One σ for each
    /// variable is fitted to the errors that remain, and used in forecasts.
    FittedApart,
    /// The network gives it, beside the mean.
    Predicted,
}

/// The settings of a [`Decoder`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DecoderConfig {
    /// Hidden widths; none makes it linear.
    pub hidden: Vec<usize>,
    /// Whether it has no network: the mean is then the state's leading coordinates.
    #[serde(skip_serializing_if = "is_default")]
    pub identity: bool,
    /// For each of the leading outputs, a bound b: its mean is reflected at ±b, so it stays between them.
    #[serde(skip_serializing_if = "is_default")]
    pub reflect_at: Vec<f64>,
    /// The function between its layers.
    pub activation: Activation,
    /// Where σ comes from.
    pub noise: Noise,
    /// σ, or its first value.
    pub sd: f64,
    /// If given, forecasts add noise of this standard deviation instead of σ. It suits a known observation noise
    /// that is too small to train with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast_sd: Option<f64>,
}

impl Default for DecoderConfig {
    fn default() -> Self {
        Self {
            hidden: vec![64; 2],
            identity: false,
            reflect_at: Vec::new(),
            activation: Activation::Silu,
            noise: Noise::Learned,
            sd: 0.3,
            forecast_sd: None,
        }
    }
}

/// N(mean, diag sd²)
#[derive(Clone, Copy, Debug)]
pub struct Normal {
    /// The mean.
    pub mean: Expr,
    /// The standard deviations, or one for all.
    pub sd: Expr,
}

/// From a latent state to the distribution of an observation.
#[derive(Clone, Debug)]
pub struct Decoder {
    config: DecoderConfig,
    output_count: usize,
    net: Option<Mlp>,
    log_sd: Option<Parameter>,
}

impl Decoder {
    /// Adds a decoder from `latent` numbers to `observed` to a model.
    pub fn new(builder: &mut Builder, latent: usize, observed: usize, config: &DecoderConfig) -> Result<Self> {
        check_layers("the decoder's hidden", &config.hidden)?;
        require!(
            config.sd > 0.0 && config.sd.is_finite(),
            "the decoder's sd is {}, but must be a positive number",
            config.sd
        );
        require!(config.forecast_sd.is_none_or(|sd| sd >= 0.0), "the decoder's forecast_sd must be at least 0");
        require!((1..=1 << 16).contains(&observed), "there are {observed} variables, but a decoder takes 1 to 65,536");
        require!(
            config.reflect_at.len() <= observed
                && config.reflect_at.iter().all(|&bound| bound > 0.0 && bound.is_finite()),
            "the decoder's reflect_at is {:?}, but must be at most {observed} positive numbers",
            config.reflect_at
        );
        let outputs = if config.noise == Noise::Predicted { 2 * observed } else { observed };
        require!(
            !config.identity || outputs <= latent,
            "an identity decoder has {outputs} outputs, but the latent state has only {latent} numbers"
        );
        let shape = MlpShape { inputs: latent, hidden: &config.hidden, outputs };
        let learned = matches!(config.noise, Noise::Learned | Noise::FittedApart);
        Ok(Self {
            config: config.clone(),
            output_count: outputs,
            net: (!config.identity).then(|| Mlp::new(builder, "decoder", shape, config.activation, 1.0)),
            log_sd: learned.then(|| builder.vector("decoder.log_sd", &vec![0.0; observed])),
        })
    }

    /// The mean and σ of the observation. A fixed σ has width 1.
    pub fn distribution(&self, x: Expr) -> Normal {
        let sd = |raw: Expr| raw.bounded(LOG_SD_BOUND).exp() * self.config.sd;
        let output = self.net.as_ref().map_or_else(|| x.slice(0..self.output_count), |net| net.apply(x));
        if self.config.noise == Noise::Predicted {
            let [mean, raw] = output.chunks();
            return Normal { mean: self.reflect(mean), sd: sd(raw) };
        }
        Normal {
            mean: self.reflect(output),
            sd: self.log_sd.map_or_else(|| Expr::full(1, self.config.sd), |raw| sd(raw.value())),
        }
    }

    fn reflect(&self, mean: Expr) -> Expr {
        let count = self.config.reflect_at.len();
        if count == 0 {
            return mean;
        }
        let [leading, rest] = mean.split([count, mean.width() - count]);
        let bounds = Expr::constant(&self.config.reflect_at);
        // In these units every integer is a mirror, and each reflection halves the range.
        let distance = (leading / bounds * 0.5 + 0.5).abs();
        let mirrors = (0..REFLECTION_DEPTH).rev().map(|power| 2f64.powi(power));
        let fraction = mirrors.fold(distance, |distance, mirror| mirror - (distance - mirror).abs());
        let reflected = (fraction.max(Expr::full(1, 0.0)) * 2.0 - 1.0) * bounds;
        Expr::join(&[reflected, rest])
    }

    /// The decoded mean, or a sample around it.
    pub fn emit(&self, x: Expr, with_noise: bool) -> Expr {
        let Normal { mean, sd } = self.distribution(x);
        let sd = self.config.forecast_sd.map_or(sd, |sd| Expr::full(1, sd));
        if with_noise { mean + sd * Expr::noise(mean.width()) } else { mean }
    }

    /// log p(o | x), over the entries where `mask` is 1.
    pub fn log_prob(&self, x: Expr, o: Expr, mask: Expr) -> Expr {
        let Normal { mean, sd } = self.distribution(x);
        (mask * normal_log_density(o, mean, sd)).sum()
    }

    /// The training loss: −log p(o | x), unless σ is fitted apart.
    pub fn loss(&self, x: Expr, o: Expr, mask: Expr) -> Expr {
        if self.config.noise != Noise::FittedApart {
            return -self.log_prob(x, o, mask);
        }
        let Normal { mean, sd } = self.distribution(x);
        let common = normal_log_density(o, mean, Expr::full(1, self.config.sd));
        -(mask * (common + normal_log_density(o, mean.detach(), sd))).sum()
    }
}
