//! The published losses of Latent NSF, for each observed row.
//!
//! ```text
//! −Σ log p(o_i | x_i) + β·[KL(q_0 ‖ p_0) + Σ KL(q_i ‖ p(·|x_{i−1}))] + β_skip·Σ KL(q_j ‖ p(·|x_i)) + λ·L_flow
//! ```
//!
//! j is uniform in i+2 ..= i+τ. Each KL is log q − log p at one sample, through the whole flow: taken against
//! the flow's Gaussian base, it would leave the couplings untrained.

use nsf_nn::{Expr, LossTerm, Result, Step, Stream, Tensor, fused, require, sum_terms};
use serde::{Deserialize, Serialize};

use super::LatentNsf;
use crate::data::batch::Batch;
use crate::data::rows::{from_rows, gather_rows};
use crate::data::series::Dataset;
use crate::data::window::Window;
use crate::distribution::Sample;
use crate::is_default;
use crate::transition::flow::Transition;
use crate::transition::flow_loss::{Trained, TripleStarts};

/// The weights of the KL terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ElboConfig {
    /// β
    pub beta: f64,
    /// β_skip
    pub skip_weight: f64,
    /// τ: the furthest skip, in rows. Skips also stay within the flow's horizon.
    pub skip_rows: usize,
    /// The skips from each row whose KLs are averaged, if more than one.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_samples: Option<usize>,
    /// The fraction of training over which both weights rise from 0.
    pub ramp: f64,
    /// Whether the terms are summed over the rows that a window spans, as published, instead of averaged.
    /// That sets their size beside the flow loss.
    #[serde(skip_serializing_if = "is_default")]
    pub sum_rows: bool,
}

impl Default for ElboConfig {
    fn default() -> Self {
        Self { beta: 1.0, skip_weight: 0.1, skip_rows: 32, skip_samples: None, ramp: 0.1, sum_rows: false }
    }
}

impl ElboConfig {
    pub(super) fn check(&self) -> Result<()> {
        require!(
            self.beta >= 0.0 && self.skip_weight >= 0.0 && self.ramp >= 0.0,
            "beta, skip_weight and ramp must be at least 0"
        );
        require!(self.skip_rows >= 2, "skip_rows must be at least 2; to drop the skip-ahead KL, set skip_weight to 0");
        require!(
            self.skip_samples.is_none_or(|count| (1..=1024).contains(&count)),
            "skip_samples must be from 1 to 1024"
        );
        Ok(())
    }
}

struct TermWeights {
    beta: f64,
    skip_weight: f64,
    /// The factor on all the terms of a row.
    per_row: f64,
}

/// Pairs of rows whose KL term is in the loss.
#[derive(Default)]
struct RowPairs {
    /// The positions of both rows of each pair.
    positions: Vec<u32>,
    /// For each pair, its weight and its context.
    contexts: Vec<f32>,
}

/// The reconstruction term.
#[derive(Clone, Copy)]
pub(super) enum Reconstruction {
    /// The loss that the decoder trains on.
    Loss,
    /// Its density.
    Density,
    /// A larger model has its own.
    Omitted,
}

/// A step's windows, with the posterior at each of their rows.
pub(super) struct Encoded<'a> {
    pub windows: Vec<Window<'a>>,
    pub batch: Batch,
    /// `[windows · steps, width]`
    pub q: Tensor,
}

impl Encoded<'_> {
    /// Where a window's row lies in `q`.
    pub fn position(&self, window: usize, row: usize) -> u32 {
        (window * self.batch.steps + row) as u32
    }
}

impl LatentNsf {
    /// A one-sample estimate of the plain ELBO of a whole series, which bounds its log-likelihood from below.
    pub fn elbo(&self, series: &crate::Series, rng: &mut Stream) -> Result<f64> {
        series.check_shape(self.observed, self.config.flow.known.controls)?;
        require!(series.len() > 1, "the ELBO needs a series of at least two rows");
        let weights = self.weights.detached();
        let encoded = self.encode(&weights, vec![Window::complete(series)], false, rng)?;
        let terms = self.weighted_terms(
            &weights,
            &encoded,
            TermWeights { beta: 1.0, skip_weight: 0.0, per_row: 1.0 },
            Reconstruction::Density,
            rng,
        )?;
        Ok(-f64::from(sum_terms(&terms)?.to_scalar::<f32>()?))
    }

    pub(super) fn encode_windows<'a>(
        &self,
        weights: &Tensor,
        data: &'a Dataset,
        rng: &mut Stream,
    ) -> Result<Encoded<'a>> {
        data.series()[0].check_shape(self.observed, self.config.flow.known.controls)?;
        self.encode(weights, self.config.windows.sample(data, rng), true, rng)
    }

    fn encode<'a>(
        &self,
        weights: &Tensor,
        windows: Vec<Window<'a>>,
        training: bool,
        rng: &mut Stream,
    ) -> Result<Encoded<'a>> {
        let batch = self.create_batch(&windows)?;
        Ok(Encoded { q: self.run_encoder(weights, &windows, &batch, training, rng)?.flatten_to(1)?, windows, batch })
    }

    /// The β-NELBO with the skip-ahead KL.
    pub(super) fn compute_elbo_terms(
        &self,
        weights: &Tensor,
        encoded: &Encoded,
        reconstruction: Reconstruction,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let ElboConfig { beta, skip_weight, ramp, sum_rows, .. } = self.config.elbo;
        let per_row = match sum_rows {
            true => self.config.windows.stride as f64 / encoded.windows.len() as f64,
            false => 1.0 / encoded.windows.iter().map(|window| window.len).sum::<usize>() as f64,
        };
        let term_weights =
            TermWeights { beta: beta * step.ramp(ramp), skip_weight: skip_weight * step.ramp(ramp), per_row };
        self.weighted_terms(weights, encoded, term_weights, reconstruction, rng)
    }

    fn weighted_terms(
        &self,
        weights: &Tensor,
        encoded: &Encoded,
        TermWeights { beta, skip_weight, per_row }: TermWeights,
        reconstruction: Reconstruction,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let (flow, batch) = (&self.config.flow, &encoded.batch);
        let skip_samples = self.config.elbo.skip_samples.unwrap_or(1);
        let mut adjacent = RowPairs::default();
        let mut skips = RowPairs::default();
        for (index, window) in encoded.windows.iter().enumerate() {
            for i in 0..window.len - 1 {
                let push_pair = |pairs: &mut RowPairs, j: usize, weight: f64| {
                    pairs.positions.extend([i, j].map(|row| encoded.position(index, row)));
                    pairs.contexts.push((weight * per_row) as f32);
                    flow.known.push_context(&mut pairs.contexts, window.time_point(i), window.time_point(j));
                };
                push_pair(&mut adjacent, i + 1, beta);
                let end = window.len.min((i + 1).saturating_add(self.config.elbo.skip_rows));
                let choices =
                    if skip_weight > 0.0 { window.rows_within(i, end, flow.horizon).saturating_sub(1) } else { 0 };
                // With as many samples as choices, the mean over all choices is exact and no more work.
                let count = skip_samples.min(choices);
                for sample in 0..count {
                    let offset = if count == choices { sample } else { rng.below(choices) };
                    push_pair(&mut skips, i + 2 + offset, skip_weight / count as f64);
                }
            }
        }
        let mut terms = Vec::new();
        if beta > 0.0 {
            terms.push(LossTerm::new("transition_kl", self.sum_pair_kl(weights, encoded, adjacent)?));
        }
        if !skips.positions.is_empty() {
            terms.push(LossTerm::new("skip_kl", self.sum_pair_kl(weights, encoded, skips)?));
        }

        let q = encoded.q.reshape((batch.windows, batch.steps, ()))?;
        let is_first = from_rows((0..batch.steps).map(|row| f32::from(row == 0)).collect(), 1)?;
        let rows = fused::sum(
            weights,
            [&q, &batch.values.detach(), &batch.mask, &is_first],
            None,
            |[q, o, mask, is_first]| {
                let Sample { value: x, log_prob: log_q } = self.read_posterior(q).sample;
                let reconstruction = match reconstruction {
                    Reconstruction::Loss => self.decoder.loss(x, o, mask),
                    Reconstruction::Density => -self.decoder.log_prob(x, o, mask),
                    Reconstruction::Omitted => Expr::full(1, 0.0),
                };
                (reconstruction + is_first * (log_q - self.prior().log_prob(x)) * beta) * per_row
            },
        )?;
        terms.push(LossTerm::new("reconstruction_and_initial_kl", rows));
        Ok(terms)
    }

    /// Σ weight · KL(q_j ‖ p(·|x_i)), each at one sample.
    fn sum_pair_kl(&self, weights: &Tensor, encoded: &Encoded, pairs: RowPairs) -> Result<Tensor> {
        let context_width = self.config.flow.known.context_width();
        let contexts = from_rows(pairs.contexts, 1 + context_width)?;
        let ends = gather_rows(&encoded.q, pairs.positions)?.reshape((1, contexts.dim(0)?, 2 * encoded.q.dim(1)?))?;
        fused::sum(weights, [&ends, &contexts], None, |[ends, row]| {
            let [q_i, q_j] = ends.chunks();
            let [weight, context] = row.split([1, context_width]);
            let x_i = self.read_posterior(q_i).sample.value;
            let Sample { value: x_j, log_prob: log_q } = self.read_posterior(q_j).sample;
            weight * (log_q - self.flow.distribution(x_i, self.flow.context(context)).log_prob(x_j))
        })
    }

    /// The flow loss, on triples that start at posterior samples.
    pub(super) fn compute_flow_loss(
        &self,
        weights: &Tensor,
        encoded: &Encoded,
        trained: Trained,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Option<Tensor>> {
        let Some(flow_loss) = &self.flow_loss else { return Ok(None) };
        let (mut starts, mut contexts) = (Vec::new(), Vec::new());
        for _ in 0..self.config.flow_loss.triples {
            let index = rng.below(encoded.windows.len());
            let window = &encoded.windows[index];
            let i = rng.below(window.len - 1);
            let j = i + 1 + rng.below((window.len - 1 - i).min(self.config.elbo.skip_rows));
            starts.push(encoded.position(index, i));
            self.config.flow.known.push_context(&mut contexts, window.time_point(i), window.time_point(j));
        }
        let states = fused::map(&weights.detach(), [&gather_rows(&encoded.q.detach(), starts)?], None, |[q]| {
            self.read_posterior(q).sample.value
        })?;
        let starts = TripleStarts { states: &states, contexts: &contexts };
        flow_loss.loss(&self.flow, weights, starts, trained, step, rng).map(Some)
    }
}
