//! A particle smoother for a flow's states on a grid of times, some of which have an observation o.
//!
//! ```text
//! xⱼ ~ p(· | xⱼ₋₁),      weight *= hⱼ(xⱼ)/hⱼ₋₁(xⱼ₋₁),      hⱼ(x) = p(next o | x)^β,   β = 1 in the step before o
//! ```
//!
//! The flow gives h in one pass for any time step, so particles are led to an observation from afar, even over a
//! barrier. The last h before each observation is its likelihood, so the earlier ones change only the variance.

use anyhow::Result;
use nsf_core::parts::{GaussianState, Transition, from_rows, gather_rows, jacobian, take_missing, to_vec, zeros};
use nsf_core::{Stream, Tensor, TimePoint};
use nsf_nn::{Expr, fused};

use super::MarkovFlow;
use crate::preprocess::Point;

/// β
const TEMPERING: f64 = 0.8;
/// Particles are resampled when their effective number falls below this fraction of them.
const MIN_EFFECTIVE_FRACTION: f64 = 0.5;
/// With fewer distinct states at the first time after the origin, the particles describe no distribution.
const MIN_DISTINCT_STATES: usize = 32;
/// The variance of an exact observation, which only keeps a division finite.
const MIN_NOISE_VARIANCE: f64 = 1e-8;

/// A time of the grid.
#[derive(Clone, Debug)]
pub(super) struct Node<'a> {
    pub point: Point<'a>,
    /// The observed part of the state, with NaN for a missing variable. There is none if all are missing.
    pub observation: Option<Vec<f32>>,
}

/// The particles at one node.
struct Generation {
    /// `[particles, dim]`
    states: Vec<f32>,
    /// Which of them each particle of the next node comes from, if they were resampled.
    survivors: Option<Vec<u32>>,
}

/// The weights relative to the greatest. A NaN counts as 0.
fn exponentiate(log_weights: &[f64]) -> Vec<f64> {
    let max = log_weights.iter().copied().fold(f64::MIN, f64::max);
    log_weights.iter().map(|log| (log - max).exp().max(0.0)).collect()
}

/// Systematic resampling. The indices increase.
fn resample(weights: &[f64], rng: &mut Stream) -> Vec<u32> {
    let spacing = weights.iter().sum::<f64>() / weights.len() as f64;
    let offset = rng.uniform(0.0, 1.0);
    let mut index = 0;
    let mut total = weights[0];
    let select = |rank: usize| {
        while total <= (rank as f64 + offset) * spacing && index + 1 < weights.len() {
            index += 1;
            total += weights[index];
        }
        index as u32
    };
    (0..weights.len()).map(select).collect()
}

/// An observation's values and its mask, each as one row.
fn split_observation(observation: &[f32]) -> Result<[Tensor; 2]> {
    let mut values = observation.to_vec();
    let mask = from_rows(take_missing(&mut values), observation.len())?;
    Ok([from_rows(values, observation.len())?, mask])
}

impl MarkovFlow {
    /// The transition from one point to another, cut to the reach.
    fn create_context(&self, from: Point, to: Point) -> Result<Tensor> {
        let known = &self.get_flow().config().known;
        let start = self.frame.convert_time(from.time);
        let mut row = Vec::new();
        known.push_context(
            &mut row,
            TimePoint { time: start, controls: &self.frame.list_controls(from) },
            TimePoint {
                time: self.frame.convert_time(to.time).min(start + 1.0),
                controls: &self.frame.list_controls(to),
            },
        );
        Ok(from_rows(row, known.context_width())?)
    }

    /// log p(`observation` | x) for each of the `states`.
    fn compute_log_likelihoods(&self, states: &Tensor, context: &Tensor, observation: &[f32]) -> Result<Vec<f32>> {
        let is_complete = !observation.iter().any(|x| x.is_nan());
        let [values, mask] = split_observation(observation)?;
        let logs = fused::map(&self.get_weights(), [states, context, &values, &mask], None, |[x, context, o, mask]| {
            self.compute_log_predictive(x, context, o, mask, is_complete)
        });
        Ok(to_vec(&logs?)?)
    }

    /// Samples the next `states`. Given an observation, the transition is linearised in its noise, as in the filter.
    fn move_particles(
        &self,
        states: &Tensor,
        context: &Tensor,
        observation: Option<&[f32]>,
        noise_variances: &[f64],
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let flow = self.get_flow();
        let weights = &self.get_weights();
        let Some(observation) = observation else {
            return Ok(fused::map(weights, [states, context], Some(rng), |[x, context]| flow.sample(x, context))?);
        };
        let [values, mask] = split_observation(observation)?;
        if self.get_filter().is_exact() && !observation.iter().any(|x| x.is_nan()) {
            return Ok(values.broadcast_as(states.shape())?.contiguous()?);
        }
        Ok(fused::map(weights, [states, context, &values, &mask], Some(rng), |[x, context, o, mask]| {
            let noise = Expr::full(flow.dim(), 0.0);
            let mean = flow.distribution(x, flow.context(context)).transform(noise).value;
            let standard = GaussianState::independent(noise, Expr::full(flow.dim(), 1.0));
            let mut state = standard.moved(mean, &jacobian(mean, noise));
            state.update(o, mask, Expr::constant(noise_variances) + MIN_NOISE_VARIANCE);
            state.sample().value
        })?)
    }

    /// The variance of each variable's observation noise, from samples of it.
    pub(super) fn estimate_noise_variances(&self) -> Result<Vec<f64>> {
        const SAMPLE_COUNT: usize = 1 << 14;
        let inputs = [&zeros(SAMPLE_COUNT, self.get_flow().dim())?];
        let squares = fused::map(&self.get_weights(), inputs, Some(&mut Stream::new(0)), |[x]| {
            self.get_filter().emit(x, true).square()
        });
        Ok(to_vec(&squares?.mean(0)?)?.into_iter().map(f64::from).collect())
    }

    /// Paths of the observed coordinates without their noise, `[paths, nodes, variables]`, from the particles `states`
    /// at the first node. There are none if the observations are too unlikely for the particles to reach them.
    pub(super) fn smooth_particles(
        &self,
        mut states: Tensor,
        nodes: &[Node],
        noise_variances: &[f64],
        path_count: usize,
        rng: &mut Stream,
    ) -> Result<Option<Vec<f32>>> {
        let particle_count = states.dim(0)?;
        let mut log_weights = vec![0.0; particle_count];
        let mut guides = vec![0.0; particle_count];
        let mut generations = Vec::with_capacity(nodes.len());
        for (index, node) in nodes.iter().enumerate() {
            let later = &nodes[index + 1..];
            if node.observation.is_some() {
                guides.fill(0.0);
            }
            let mut observations =
                later.iter().enumerate().filter_map(|(distance, node)| Some((distance, node.observation.as_ref()?)));
            if let Some((distance, observation)) = observations.next() {
                let context = self.create_context(node.point, later[distance].point)?;
                let logs = self.compute_log_likelihoods(&states, &context, observation)?;
                for ((log_weight, guide), log) in log_weights.iter_mut().zip(&mut guides).zip(logs) {
                    let next_guide = f64::from(log) * if distance == 0 { 1.0 } else { TEMPERING };
                    *log_weight += next_guide - std::mem::replace(guide, next_guide);
                }
            }
            let weights = exponentiate(&log_weights);
            let effective_count = weights.iter().sum::<f64>().powi(2) / weights.iter().map(|w| w * w).sum::<f64>();
            if effective_count.is_nan() {
                return Ok(None);
            }
            let is_degenerate = effective_count < MIN_EFFECTIVE_FRACTION * particle_count as f64;
            let survivors = (is_degenerate || later.is_empty()).then(|| resample(&weights, rng));
            generations.push(Generation { states: to_vec(&states)?, survivors: survivors.clone() });
            if let Some(survivors) = survivors {
                guides = survivors.iter().map(|&particle| guides[particle as usize]).collect();
                log_weights.fill(0.0);
                states = gather_rows(&states, survivors)?;
            }
            if let Some(next) = later.first() {
                let context = self.create_context(node.point, next.point)?;
                states = self.move_particles(&states, &context, next.observation.as_deref(), noise_variances, rng)?;
            }
        }
        Ok(self.trace_paths(&generations, particle_count, path_count, rng))
    }

    /// The ancestral paths of evenly spaced particles, in random order.
    fn trace_paths(
        &self,
        generations: &[Generation],
        particle_count: usize,
        path_count: usize,
        rng: &mut Stream,
    ) -> Option<Vec<f32>> {
        let width = self.frame.variables.len();
        let offset = rng.below(particle_count);
        let mut chosen: Vec<usize> =
            (0..path_count).map(|path| (path * particle_count + offset) / path_count).collect();
        (1..path_count).for_each(|path| chosen.swap(path, rng.below(path + 1)));
        let mut ancestors: Vec<usize> = (0..particle_count).collect();
        let mut paths = vec![0.0; path_count * generations.len() * width];
        for (node, Generation { states, survivors }) in generations.iter().enumerate().rev() {
            if let Some(survivors) = survivors {
                ancestors.iter_mut().for_each(|ancestor| *ancestor = survivors[*ancestor] as usize);
            }
            if node == 1 && ancestors.chunk_by(usize::eq).count() < MIN_DISTINCT_STATES {
                return None;
            }
            for (path, &particle) in paths.chunks_mut(generations.len() * width).zip(&chosen) {
                let state = &states[ancestors[particle] * self.get_flow().dim()..][..width];
                path[node * width..][..width].copy_from_slice(state);
            }
        }
        paths.iter().all(|x| x.is_finite()).then_some(paths)
    }
}
