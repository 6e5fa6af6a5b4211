//! The networks of a [`RecurrentNsf`](super::RecurrentNsf), and its loss.
//!
//! ```text
//! h = GRU(rows so far)      code_c = trunk(h, query)      (g, m, s) = head(code_c, lag features of channel c)
//! q_middle = m + Σ gₗ·lagₗ,      qₖ₊₁ − qₖ = ½·slope(s₀ + sₖ),      loss = Σₖ wₖ · pinballₖ(target − qₖ)
//! ```
//!
//! g, m, the lags and the slopes are bounded, and with zero outputs the knots are a standard normal's.

use nsf_base::normal;
use nsf_nn::{Activation, Builder, Expr, Gru, Mlp, MlpShape, Result, Tensor, fused};

use super::RecurrentConfig;
use super::batch::RecurrentBatch;
use crate::data::rows::{from_rows, gather_rows, zeros};
use crate::distribution::quantile_spline::{KNOT_COUNT, KNOT_SPACING, QuantileSpline};

/// The bound on m, in units of the anchor's scale.
const MAX_SHIFT: f64 = 8.0;
/// The bound on each lag's weight.
const MAX_LAG_WEIGHT: f64 = 2.0;
/// The range of the spline's slopes.
const MIN_SLOPE: f64 = 1e-3;
const MAX_SLOPE: f64 = 20.0;
/// With each knot's probability mass as its weight, the loss approximates the CRPS. This much more on every knot
/// trains the tails.
const EXTRA_KNOT_WEIGHT: f64 = 0.02;

#[derive(Clone, Debug)]
pub(super) struct RecurrentNetwork {
    gru: Gru,
    trunk: Mlp,
    head: Mlp,
    code: usize,
    lag_count: usize,
    cell_feature_count: usize,
}

/// A batch as tensors.
pub(super) struct NetworkInputs {
    /// `[windows, steps, row features]`
    rows: Tensor,
    /// For each query, its position among all windows' steps.
    origins: Vec<u32>,
    queries: Tensor,
    code_indices: Vec<u32>,
    cells: Tensor,
}

impl NetworkInputs {
    pub fn new(batch: &RecurrentBatch, config: &RecurrentConfig) -> Result<Self> {
        let rows = batch.stack_windows()?;
        let step_count = rows.dim(1)?;
        Ok(Self {
            rows,
            origins: batch.origins.iter().map(|origin| (origin.window * step_count + origin.step) as u32).collect(),
            queries: from_rows(batch.query_features.clone(), config.count_query_features())?,
            code_indices: batch.code_indices.clone(),
            cells: from_rows(batch.cell_features.clone(), config.count_cell_features())?,
        })
    }
}

impl RecurrentNetwork {
    /// The network with this `index` in its ensemble.
    pub fn new(builder: &mut Builder, index: usize, channels: usize, config: &RecurrentConfig) -> Self {
        let format_name = |part: &str| if index == 0 { part.into() } else { format!("member{index}.{part}") };
        let trunk = MlpShape {
            inputs: config.width + config.count_query_features(),
            hidden: &[config.width],
            outputs: channels * config.code,
        };
        let head = MlpShape {
            inputs: config.code + config.count_cell_features(),
            hidden: &config.head,
            outputs: config.count_lags() + 1 + KNOT_COUNT,
        };
        Self {
            gru: Gru::new(builder, &format_name("encoder"), config.count_row_features(channels), config.width),
            trunk: Mlp::new(builder, &format_name("trunk"), trunk, Activation::Silu, 1.0),
            head: Mlp::new(builder, &format_name("head"), head, Activation::Silu, 0.0),
            code: config.code,
            lag_count: config.count_lags(),
            cell_feature_count: config.count_cell_features(),
        }
    }

    /// The inputs of the head for each cell: its code and its features.
    fn encode_cells(&self, weights: &Tensor, inputs: &NetworkInputs) -> Result<[Tensor; 2]> {
        let start = zeros(inputs.rows.dim(0)?, self.gru.width())?;
        let states = fused::scan(weights, &start, [&inputs.rows], None, |h, [row]| [self.gru.step(h, row); 2].into())?;
        let states = gather_rows(&states.flatten_to(1)?, inputs.origins.clone())?;
        let codes =
            fused::map(weights, [&states, &inputs.queries], None, |parts| self.trunk.apply(Expr::join(&parts)))?;
        Ok([gather_rows(&codes.reshape(((), self.code))?, inputs.code_indices.clone())?, inputs.cells.clone()])
    }

    fn compute_knots(&self, code: Expr, features: Expr) -> Expr {
        let outputs = self.head.apply(Expr::join(&[code, features]));
        let [lag_weights, shift, log_scale, log_slopes] = outputs.split([self.lag_count, 1, 1, KNOT_COUNT - 1]);
        let middle =
            shift.bounded(MAX_SHIFT) + (lag_weights.bounded(MAX_LAG_WEIGHT) * features.slice(0..self.lag_count)).sum();
        let offset = ((1.0 - MIN_SLOPE) / (MAX_SLOPE - 1.0)).ln();
        let steps = ((log_scale + log_slopes + offset).sigmoid() * (MAX_SLOPE - MIN_SLOPE) + MIN_SLOPE) * KNOT_SPACING;
        let mut knots = vec![middle; KNOT_COUNT];
        for k in KNOT_COUNT / 2..KNOT_COUNT - 1 {
            knots[k + 1] = knots[k] + steps.at(k);
        }
        for k in (0..KNOT_COUNT / 2).rev() {
            knots[k] = knots[k + 1] - steps.at(k);
        }
        Expr::join(&knots)
    }

    /// `[cells, KNOT_COUNT]`
    pub fn predict_knots(&self, weights: &Tensor, inputs: &NetworkInputs) -> Result<Tensor> {
        let inputs = self.encode_cells(weights, inputs)?;
        fused::map(weights, inputs.each_ref(), None, |[code, features]| self.compute_knots(code, features))
    }

    /// The mean over cells. A knot inside a target's interval costs nothing, as clipping a sample at a bound does.
    pub fn compute_loss(&self, weights: &Tensor, inputs: &NetworkInputs, targets: &Tensor) -> Result<Tensor> {
        let [codes, features] = self.encode_cells(weights, inputs)?;
        let cell_count = codes.dim(0)? as f64;
        let weigh_knots = |probability: fn(f64) -> f64| {
            let weigh = |score: f64| (normal::log_density(score).exp() * KNOT_SPACING + EXTRA_KNOT_WEIGHT) * 2.0;
            let scores = (0..KNOT_COUNT).map(QuantileSpline::get_knot_score);
            Expr::constant(&scores.map(|score| weigh(score) * probability(score) / cell_count).collect::<Vec<_>>())
        };
        fused::sum(weights, [&codes, &features, targets], None, |[code, features, target]| {
            let knots = self.compute_knots(code, features);
            let zero = Expr::full(1, 0.0);
            (target.at(0) - knots).max(zero) * weigh_knots(normal::cdf)
                + (knots - target.at(1)).max(zero) * weigh_knots(|score| normal::cdf(-score))
        })
    }

    /// Operations for one query of every channel.
    pub fn count_flops(&self, channels: usize, config: &RecurrentConfig) -> Result<usize> {
        let trunk = fused::flops([config.width + config.count_query_features()], |[x]| self.trunk.apply(x))?;
        let head =
            fused::flops([self.code, self.cell_feature_count], |[code, features]| self.compute_knots(code, features))?;
        Ok(trunk + channels * head)
    }
}
