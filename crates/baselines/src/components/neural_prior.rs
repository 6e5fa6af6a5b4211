//! The prior of Li et al. (2020): a free drift, and a small network for each coordinate's noise.
//!
//! ```text
//! dz = f(z) dt + g(z) dW,      gᵢ = sigmoid(netᵢ(zᵢ)), or a learned constant
//! ```
//!
//! A posterior z = m(t) + s(t)·ε with that diffusion has the drift f_q = ṁ + ṡ·ε − ½g²·ε/s + g·g′.

use nsf_core::is_default;
use nsf_core::parts::check_layers;
use nsf_nn::{Activation, Builder, Expr, Mlp, MlpShape, Parameter, Result, require};
use nsf_sde::Solver;
use serde::{Deserialize, Serialize};

use crate::components::integrator::{Interval, knowing, solve};
use crate::components::prior::{Efforts, Guide, Prior};
use crate::components::stable_prior::Stable;

/// The path KL divides by g.
const MIN_DIFFUSION: f64 = 1e-7;

/// The prior's SDE.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PriorConfig {
    /// One of the stable SDEs, or if none, a free drift with a noise network for each coordinate.
    pub stable: Option<Stable>,
    /// Hidden widths of the drift, and of a stable SDE's σ(t).
    pub drift: Vec<usize>,
    /// Hidden widths of each coordinate's noise network.
    pub diffusion: Vec<usize>,
    /// If given, each coordinate's noise is a learned constant instead, which starts here.
    pub constant_noise: Option<f64>,
    /// The function between the layers of a free prior's networks.
    pub activation: Activation,
    /// Whether they, and a Latent SDE's posterior drift, also read the time.
    #[serde(skip_serializing_if = "is_default")]
    pub time: bool,
    /// The size of their first outputs.
    pub gain: f64,
}

impl Default for PriorConfig {
    fn default() -> Self {
        Self {
            stable: None,
            drift: vec![128; 2],
            diffusion: vec![128],
            constant_noise: None,
            activation: Activation::Softplus,
            time: false,
            gain: 0.5,
        }
    }
}

impl PriorConfig {
    /// The networks of the published MoCap models: one hidden layer of 30.
    pub fn narrow() -> Self {
        Self { drift: vec![30], diffusion: vec![30], ..Self::default() }
    }
}

#[derive(Clone, Debug)]
enum Diffusion {
    Networks(Vec<Mlp>),
    Constant(Parameter),
}

#[derive(Clone, Debug)]
pub(crate) struct NeuralPrior {
    drift: Mlp,
    diffusion: Diffusion,
    reads_time: bool,
}

/// f_q − f at z = m + s·ε, over g. `marginal` is (m, log s).
fn drift_gap([marginal, rate]: [Expr; 2], drift: impl Fn(Expr) -> Expr, diffusion: impl Fn(Expr) -> Expr) -> Expr {
    let ([m, log_s], [m_rate, log_s_rate]) = (marginal.chunks(), rate.chunks());
    let (s, noise) = (log_s.exp(), Expr::noise(m.width()));
    let z = m + s * noise;
    let g = diffusion(z);
    // Each gᵢ depends on zᵢ alone, so one tangent gives every slope.
    let slope = g.tangent(&[(z, Expr::full(z.width(), 1.0))]);
    (m_rate + (s * log_s_rate - g.square() / s * 0.5) * noise - drift(z)) / g + slope
}

impl NeuralPrior {
    pub fn new(builder: &mut Builder, latent: usize, config: &PriorConfig) -> Result<Self> {
        require!(config.stable.is_none(), "only a Latent SDE can train a stable prior, whose noise may vanish");
        require!(config.constant_noise.is_none_or(|noise| noise > 0.0), "constant_noise must be positive");
        check_layers("drift", &config.drift)?;
        check_layers("diffusion", &config.diffusion)?;
        let mut net = |name: &str, size: usize, hidden| {
            let inputs = usize::from(config.time) + size;
            Mlp::new(builder, name, MlpShape { inputs, hidden, outputs: size }, config.activation, config.gain)
        };
        let drift = net("drift", latent, &config.drift);
        let diffusion = match config.constant_noise {
            None => {
                Diffusion::Networks((0..latent).map(|i| net(&format!("diffusion{i}"), 1, &config.diffusion)).collect())
            }
            Some(noise) => Diffusion::Constant(builder.vector("log_noise", &vec![noise.ln(); latent])),
        };
        Ok(Self { drift, diffusion, reads_time: config.time })
    }

    /// A prior that does not read the time, for the models that only call [`Self::drift`] and [`Self::diffusion`].
    pub fn autonomous(builder: &mut Builder, latent: usize, config: &PriorConfig) -> Result<Self> {
        require!(!config.time, "only a Latent SDE's prior can read the time; set time to false");
        Self::new(builder, latent, config)
    }

    fn join_time(&self, t: Expr, z: Expr) -> Expr {
        if self.reads_time { Expr::join(&[t, z]) } else { z }
    }

    fn drift_at(&self, t: Expr, z: Expr) -> Expr {
        self.drift.apply(self.join_time(t, z))
    }

    pub fn drift(&self, z: Expr) -> Expr {
        self.drift_at(Expr::full(1, 0.0), z)
    }

    pub fn diffusion(&self, z: Expr) -> Expr {
        self.diffusion_at(Expr::full(1, 0.0), z)
    }

    fn diffusion_at(&self, t: Expr, z: Expr) -> Expr {
        MIN_DIFFUSION
            + match &self.diffusion {
                Diffusion::Networks(nets) => {
                    let apply_net = |(i, net): (usize, &Mlp)| net.apply(self.join_time(t, z.at(i)));
                    Expr::join(&nets.iter().enumerate().map(apply_net).collect::<Vec<_>>()).sigmoid()
                }
                Diffusion::Constant(log) => log.value().exp(),
            }
    }

    /// ½‖(f_q − f)/g‖² at one draw of the state, from the marginal (m, log s) and its rate.
    pub fn mismatch(&self, marginal: [Expr; 2]) -> Expr {
        drift_gap(marginal, |z| self.drift(z), |z| self.diffusion(z)).square().sum() * 0.5
    }
}

impl Prior for NeuralPrior {
    fn step(&self, solver: Solver, z: Expr, over: Interval) -> Expr {
        solve(solver, &|t, z| self.drift_at(t, z), &|t, z| self.diffusion_at(t, z), z, over)
    }

    /// The guide is the posterior's whole drift.
    fn guided_step(&self, solver: Solver, guide: Guide, z: Expr, over: Interval) -> (Expr, Expr) {
        let efforts = Efforts::default();
        let diffusion = knowing(self.diffusion_at(over.t, z), over.t, z, |t, z| self.diffusion_at(t, z));
        let drift = |t, z| {
            let f = guide.at(self.join_time(t, z));
            efforts.note((f - self.drift_at(t, z)) / diffusion(t, z));
            f
        };
        (solve(solver, &drift, &diffusion, z, over), efforts.mean())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::components::shared::evaluate;

    #[test]
    fn ornstein_uhlenbeck_marginals_give_back_its_drift_and_no_other() {
        let largest_gap = |reversion: f64| {
            let gaps = evaluate(|| {
                let t = Expr::constant(&(0..50).map(|i| f64::from(i) / 20.0).collect::<Vec<_>>());
                let marginal = Expr::join(&[(-t).exp() * 1.5, ((t * -2.0).exp() * (0.09 - 1.0) + 1.0).log() * 0.5]);
                drift_gap(
                    [marginal, marginal.tangent(&[(t, Expr::full(50, 1.0))])],
                    |z| z * -reversion,
                    |_| Expr::full(50, 2f64.sqrt()),
                )
            });
            gaps.iter().fold(0f32, |largest, gap| largest.max(gap.abs()))
        };
        assert!(largest_gap(1.0) < 1e-4 && largest_gap(1.1) > 0.05);
    }
}
