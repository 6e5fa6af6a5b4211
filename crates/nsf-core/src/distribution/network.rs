//! The networks that turn a condition c into a distribution. The transition and the bridge share this form.
//!
//! ```text
//! paper    x = couplings(centre + gate·m + √variance · softplus(r) · ε | c)      (m, r) = trunk(c)
//! shaped   x = centre + gate·m + √variance · L · couplings(spline(ε) | h)        (m, L, h) = trunk(c)
//! ```
//!
//! The paper's couplings see raw coordinates, so when a distribution is far narrower than the data's range each of
//! them must learn the mean again. In the shaped form they see standard noise.

use nsf_nn::{Activation, Builder, Dense, Expr, Mlp, MlpShape, Result, require};
use serde::{Deserialize, Serialize};

use super::coupling::Coupling;
use super::spline::Spline;
use super::{Affine, TransformedDistribution};
use crate::is_default;

/// The flow loss feeds the networks their own wild early samples; without a bound on log L they overflow.
const LOG_SD_BOUND: f64 = 8.0;
/// The largest layer. It keeps a mistyped or corrupt setting from exhausting memory.
pub(crate) const MAX_LAYER_WIDTH: usize = 4096;

/// Where the couplings act.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    /// As published: on the state, after a diagonal Gaussian.
    Paper,
    /// On the noise, before the mean and a triangular scale are applied.
    Shaped,
}

/// The sizes of a flow's networks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkConfig {
    /// Where the couplings act.
    pub form: Form,
    /// Hidden widths of the network that reads the condition.
    pub trunk: Vec<usize>,
    /// How many couplings there are.
    pub couplings: usize,
    /// Hidden widths of each coupling's network.
    pub coupling: Vec<usize>,
    /// Whether a coupling's log-scale has a learned factor for each coordinate, as published.
    #[serde(skip_serializing_if = "is_default")]
    pub learned_scale: bool,
    /// Shaped form: the width of the code h that the trunk hands to the couplings.
    pub code: usize,
    /// Shaped form: whether L is triangular, or only diagonal.
    pub correlated: bool,
    /// Shaped form: bins of the spline, or 0 for none. In one dimension only a spline can make two peaks.
    pub spline_bins: usize,
    /// Shaped form: whether m has the terms p·x + q·(A x), with p and q from the trunk. They make linear
    /// and bilinear dynamics easy.
    pub linear_terms: bool,
    /// Shaped form: whether the distribution tends to a Gaussian as the time step shrinks, as a diffusion's does. Series with
    /// jumps keep their heavy tails at any time step.
    pub diffusive: bool,
    /// Shaped form: if given, the diagonal of L is this times a sigmoid, in place of an exponential. A decoder that
    /// reflects needs it: noise far wider than its bounds gives gradients that are large and carry no signal.
    #[serde(skip_serializing_if = "is_default")]
    pub max_scale: Option<f64>,
}

impl Default for NetworkConfig {
    fn default() -> Self {
        Self {
            form: Form::Shaped,
            trunk: vec![72; 3],
            couplings: 2,
            coupling: vec![32; 2],
            learned_scale: false,
            code: 24,
            correlated: true,
            spline_bins: 0,
            linear_terms: true,
            diffusive: true,
            max_scale: None,
        }
    }
}

impl NetworkConfig {
    /// The published flow: four couplings, and two hidden layers of `width` (64 in the paper) in each network.
    pub fn paper(width: usize) -> Self {
        Self {
            form: Form::Paper,
            trunk: vec![width; 2],
            couplings: 4,
            coupling: vec![width; 2],
            learned_scale: true,
            ..Self::default()
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_layers("trunk", &self.trunk)?;
        check_layers("coupling", &self.coupling)?;
        require!(self.couplings <= 64 && self.spline_bins <= 64, "couplings and spline_bins must be at most 64");
        require!(
            self.max_scale.is_none_or(|bound| bound > 0.0 && bound.is_finite()),
            "max_scale must be a positive number"
        );
        require!(self.code <= MAX_LAYER_WIDTH, "code is {}, but must be at most {MAX_LAYER_WIDTH}", self.code);
        Ok(())
    }
}

/// Fails unless these hidden widths are of a usable size.
pub fn check_layers(name: &str, widths: &[usize]) -> Result<()> {
    require!(
        widths.len() <= 16 && widths.iter().all(|width| (1..=MAX_LAYER_WIDTH).contains(width)),
        "{name} is {widths:?}, but must be at most 16 widths from 1 to {MAX_LAYER_WIDTH}"
    );
    Ok(())
}

/// What a distribution collapses to as its gate and its variance go to zero, and how fast.
pub(crate) struct Anchor {
    pub centre: Expr,
    pub gate: Expr,
    pub variance: Expr,
    /// If given, the mean stays within them, and the scales below their distance.
    pub limits: Option<Limits>,
}

/// The corners of a box.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub lower: Expr,
    pub upper: Expr,
}

impl Limits {
    pub fn clamp(self, x: Expr) -> Expr {
        x.max(self.lower).min(self.upper)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Network {
    form: Form,
    diffusive: bool,
    max_scale: Option<f64>,
    spline_bins: usize,
    trunk: Mlp,
    /// Widths of the trunk's outputs: m, r, N, the spline's parameters, h, and p with q.
    parts: [usize; 6],
    linear: Option<Dense>,
    couplings: Vec<Coupling>,
}

/// The sizes that a [`Network`] takes from its user.
pub(crate) struct NetworkShape {
    /// Numbers in a state.
    pub dim: usize,
    /// Leading coordinates of the state that the network must not read.
    pub invariant_count: usize,
    /// Numbers in a condition.
    pub inputs: usize,
}

impl Network {
    pub fn new(builder: &mut Builder, name: &str, shape: NetworkShape, config: &NetworkConfig) -> Self {
        let NetworkShape { dim, invariant_count, inputs } = shape;
        let shaped = |is_enabled: bool, size: &dyn Fn() -> usize| {
            if is_enabled && config.form == Form::Shaped { size() } else { 0 }
        };
        let lower = shaped(config.correlated, &|| Affine::lower_size(dim));
        let spline = shaped(config.spline_bins > 0, &|| Spline::parameter_count(dim, config.spline_bins));
        let (code, linear) = (
            shaped(config.couplings > 0, &|| config.code),
            shaped(config.linear_terms && invariant_count < dim, &|| 2 * dim - invariant_count),
        );
        let parts = [dim, dim, lower, spline, code, linear];
        let coupling_inputs = if config.form == Form::Paper { inputs } else { code };
        Self {
            form: config.form,
            diffusive: config.diffusive,
            max_scale: config.max_scale,
            spline_bins: config.spline_bins,
            trunk: Mlp::new(
                builder,
                &format!("{name}.trunk"),
                MlpShape { inputs, hidden: &config.trunk, outputs: parts.iter().sum() },
                Activation::Silu,
                0.1,
            ),
            parts,
            linear: (linear > 0)
                .then(|| Dense::new(builder, &format!("{name}.linear"), dim - invariant_count, dim, 1.0)),
            couplings: (0..config.couplings)
                .map(|index| Coupling::new(builder, name, index, dim, coupling_inputs, config))
                .collect(),
        }
    }

    pub fn distribution(
        &self,
        condition: Expr,
        Anchor { centre, gate, variance, limits }: Anchor,
    ) -> TransformedDistribution<'_> {
        let [mut m, r, lower, spline, code, factors] = self.trunk.apply(condition).split(self.parts);
        if let Some(linear) = &self.linear {
            let [p, q] = factors.split([factors.width() - m.width(), m.width()]);
            let [level, x] = centre.split([m.width() - p.width(), p.width()]);
            m = m + Expr::join(&[Expr::full(level.width(), 0.0), p * x]) + q * linear.apply(x);
        }
        let mean = centre + gate * m;
        let mean = limits.map_or(mean, |limits| limits.clamp(mean));
        let root = variance.sqrt();
        let dim = centre.width();
        let limit_scale = |sd: Expr| limits.map_or(sd, |limits| sd.min(limits.upper - limits.lower));
        match self.form {
            Form::Paper => {
                self.couple(TransformedDistribution::normal(mean, limit_scale(root * r.softplus())), condition, gate)
            }
            Form::Shaped => {
                // An SDE's skew grows as the root of the time step, so that is what gates the shape.
                let (mut distribution, shape) =
                    (TransformedDistribution::standard(dim), if self.diffusive { root } else { Expr::full(1, 1.0) });
                if spline.width() > 0 {
                    distribution = distribution.then(Spline::new(shape * spline, dim, self.spline_bins));
                }
                let r = r.bounded(LOG_SD_BOUND);
                let sd =
                    limit_scale(root * self.max_scale.map_or_else(|| r.exp(), |bound| (r - 1.0).sigmoid() * bound));
                let lower = Some(lower).filter(|lower| lower.width() > 0);
                self.couple(distribution, code, shape).then(Affine { mean, sd, lower })
            }
        }
    }

    fn couple<'a>(
        &'a self,
        distribution: TransformedDistribution<'a>,
        code: Expr,
        gate: Expr,
    ) -> TransformedDistribution<'a> {
        self.couplings.iter().fold(distribution, |distribution, coupling| distribution.then(coupling.given(code, gate)))
    }
}
