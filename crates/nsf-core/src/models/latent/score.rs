//! The energy score of the model's own forecasts, which the paper does not have.
//!
//! ```text
//! ½·(‖ô − o‖ + ‖ô′ − o‖ − ‖ô − ô′‖),      ô and ô′ independent forecasts of a later row o from o_≤i
//! ```
//!
//! The ELBO asks the flow to predict latent states, however little of their error shows in the
//! observations. This proper score trains the encoder, the flow and the decoder on the task itself.
//! The forecasts are single transitions, and where asked for also paths that transition from row to row.

use nsf_nn::{Expr, Result, Step, Stream, Tensor, fused, require};
use serde::{Deserialize, Serialize};

use super::LatentNsf;
use super::loss::Encoded;
use crate::data::batch::take_missing;
use crate::data::rows::{from_rows, gather_rows};
use crate::data::window::Window;
use crate::transition::context::CovariateConfig;

/// The settings of the forecast score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScoreConfig {
    /// Its weight beside the loss for one row; 0 turns it off.
    pub weight: f64,
    /// Forecasts for each window. They reach past its end, up to the flow's horizon.
    pub targets: usize,
    /// The fewest rows that a forecast has read, where the window has as many.
    pub least_context: usize,
    /// The fraction of training over which the furthest target moves out to the horizon.
    pub ramp: f64,
    /// If given, each window also forecasts this many rows as a path, and that score has the same weight.
    /// The ELBO widens a transition to cover the posterior's noise, which a path would add up transition by transition.
    /// It needs the flow's `input_bound`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_rows: Option<usize>,
}

impl Default for ScoreConfig {
    fn default() -> Self {
        Self { weight: 300.0, targets: 16, least_context: 1, ramp: 0.2, path_rows: None }
    }
}

impl ScoreConfig {
    pub(super) fn check(&self) -> Result<()> {
        require!(self.weight >= 0.0 && self.ramp >= 0.0, "the score's weight and ramp must be at least 0");
        require!(self.targets > 0 && self.least_context > 0, "targets and least_context must be at least 1");
        require!(self.path_rows.is_none_or(|rows| (1..=1024).contains(&rows)), "path_rows must be from 1 to 1024");
        Ok(())
    }
}

/// The forecasts to score: each one's starting row of the posterior, and its transitions with the rows that they reach.
#[derive(Default)]
struct Forecasts {
    starts: Vec<u32>,
    contexts: Vec<f32>,
    targets: Vec<f32>,
}

impl Forecasts {
    fn push_transition(&mut self, known: &CovariateConfig, window: &Window, i: usize, j: usize) {
        known.push_context(&mut self.contexts, window.time_point(i), window.time_point(j));
        window.push_row(j, &mut self.targets);
    }
}

/// [`Forecasts`] as a kernel reads them.
struct ScoreInputs {
    /// The weight of one transition's score.
    weight: f64,
    q: Tensor,
    contexts: Tensor,
    targets: Tensor,
    mask: Tensor,
}

impl LatentNsf {
    pub(super) fn forecast_score(
        &self,
        weights: &Tensor,
        encoded: &Encoded,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Option<Tensor>> {
        let (config, flow) = (&self.config.score, &self.config.flow);
        if config.weight == 0.0 {
            return Ok(None);
        }
        let (reach, mut single) = (flow.horizon * step.ramp(config.ramp), Forecasts::default());
        for (index, window) in encoded.windows.iter().enumerate() {
            for _ in 0..config.targets {
                let i = self.sample_context(window, 1, rng);
                let j = i + 1 + rng.below(window.rows_within(i, window.available, reach).max(1));
                single.starts.push(encoded.position(index, i));
                single.push_transition(&flow.known, window, i, j);
            }
        }
        let ScoreInputs { weight, q, contexts, targets, mask } = self.build_score_inputs(encoded, single)?;
        let score = fused::sum(weights, [&q, &contexts, &targets, &mask], Some(rng), |[q, context, o, mask]| {
            let samples = [(); 2].map(|()| {
                self.decoder.emit(self.flow.sample(self.read_posterior(q).distribution.sample().value, context), true)
            });
            energy(samples, o, mask) * weight
        })?;
        let Some(rows) = config.path_rows else { return Ok(Some(score)) };
        let rows = ((rows as f64 * step.ramp(config.ramp)) as usize).max(1);
        Ok(Some((score + self.path_score(weights, encoded, rows, rng)?)?))
    }

    fn path_score(&self, weights: &Tensor, encoded: &Encoded, rows: usize, rng: &mut Stream) -> Result<Tensor> {
        let mut paths = Forecasts::default();
        for (index, window) in encoded.windows.iter().enumerate() {
            let i = self.sample_context(window, rows, rng);
            paths.starts.push(encoded.position(index, i));
            for row in i..i + rows {
                // A path that runs out of rows stays at the last.
                let last = window.available - 1;
                paths.push_transition(&self.config.flow.known, window, row.min(last), last.min(row + 1));
            }
        }
        let ScoreInputs { weight, q, contexts, targets, mask } = self.build_score_inputs(encoded, paths)?;
        let [contexts, targets, mask] =
            [contexts, targets, mask].map(|input| input.reshape((encoded.windows.len(), rows, ())));
        let start = fused::map(weights, [&q], Some(rng), |[q]| {
            Expr::join(&[(); 2].map(|()| self.read_posterior(q).distribution.sample().value))
        })?;
        let scores =
            fused::scan(weights, &start, [&contexts?, &targets?, &mask?], Some(rng), |pair, [context, o, mask]| {
                let pair = pair.chunks().map(|x| self.flow.sample(x, context));
                (Expr::join(&pair), energy(pair.map(|x| self.decoder.emit(x, true)), o, mask) * weight)
            })?;
        Ok(scores.sum_all()?)
    }

    /// The last row that a forecast reads. It leaves `ahead` rows to forecast, where the window has as many.
    fn sample_context(&self, window: &Window, ahead: usize, rng: &mut Stream) -> usize {
        let choices = window.len.min(window.available.saturating_sub(ahead)).max(1);
        let least = self.config.score.least_context.min(choices) - 1;
        least + rng.below(choices - least)
    }

    fn build_score_inputs(&self, encoded: &Encoded, forecasts: Forecasts) -> Result<ScoreInputs> {
        let Forecasts { starts, contexts, mut targets } = forecasts;
        let mask = from_rows(take_missing(&mut targets), self.observed)?;
        let contexts = from_rows(contexts, self.config.flow.known.context_width())?;
        let weight = 0.5 * self.config.score.weight / contexts.dim(0)? as f64;
        Ok(ScoreInputs {
            weight,
            q: gather_rows(&encoded.q, starts)?,
            contexts,
            targets: from_rows(targets, self.observed)?,
            mask,
        })
    }
}

/// Twice the score.
fn energy([first, second]: [Expr; 2], o: Expr, mask: Expr) -> Expr {
    // The small constant keeps the gradient finite where a whole row is missing.
    let distance = |a: Expr, b: Expr| ((mask * (a - b).square()).sum() + 1e-8).sqrt();
    distance(first, o) + distance(second, o) - distance(first, second)
}
