//! Paths of the linear base, by its innovations form. All paths of one filter have its covariance in common.
//!
//! ```text
//! e = √V·Q(n),      z = hᵀx + e·√F,      x += P·h·e/√F,      n correlated across variables by the copula
//! ```
//!
//! Paths also step between the targets, so that volatility clusters and running totals add up as in the data. A flow
//! may replace the marginals: the paths are then Gaussian, and only their normal scores are used.

use std::ops::Range;

use nsf_base::Stream;
use nsf_base::normal::Moments;
use rayon::prelude::*;

use super::dynamics::{CORE_SIZE, CoreVector};
use super::filter::{KalmanFilter, add_scaled, observe_core, vectorize};
use super::marginal::{Decoder, Marginal};
use super::state::VariableState;
use super::tracker::{SeriesTracker, VariableTracker};
use crate::preprocess::Point;

/// The most steps between the targets, all together.
const MAX_EXTRA_STEPS: f64 = 256.0;
/// The most paths that advance together.
const MAX_BLOCK_SIZE: usize = 256;

/// A time that paths step to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step<'a> {
    pub point: Point<'a>,
    pub is_target: bool,
}

/// The `targets`, with steps of about `step` between them.
pub(crate) fn build_steps<'a>(origin: Point<'a>, targets: &[Point<'a>], step: f64) -> Vec<Step<'a>> {
    let step = step.max(targets.last().map_or(0.0, |last| (last.time - origin.time) / MAX_EXTRA_STEPS));
    let mut steps = Vec::with_capacity(targets.len());
    for (before, &point) in [origin].iter().chain(targets).zip(targets) {
        let count = ((point.time - before.time) / step).round();
        for index in 1..count as usize {
            let elapsed = (point.time - before.time) * index as f64 / count;
            let point = Point { time: before.time + elapsed, phase: before.phase + elapsed, ..*before };
            steps.push(Step { point, is_target: false });
        }
        steps.push(Step { point, is_target: true });
    }
    steps
}

/// How one variable's latent paths become values, at each step.
pub(crate) enum Emission {
    /// The variable is constant, or is not forecast.
    Last,
    Base(Vec<Decoder>),
    Flow(Vec<Marginal>),
}

/// A request for paths from one origin.
pub(crate) struct PathSampler<'a> {
    pub tracker: &'a SeriesTracker<'a>,
    pub steps: Vec<Step<'a>>,
    pub emissions: Vec<Emission>,
}

/// One variable in a block of paths.
struct PathBlock<'a> {
    state: &'a VariableState<'a>,
    emission: &'a Emission,
    /// It carries the paths' common mean and covariance.
    filter: KalmanFilter,
    time: f64,
    design: Vec<f64>,
    /// Each path's deviation from the mean.
    core: Vec<CoreVector>,
    /// `[coefficients, paths]`
    coefficients: Vec<f64>,
    volatilities: Vec<f64>,
    /// z, and then the value or the rate.
    values: Vec<f64>,
    /// A running total's values, with the time that they are of.
    totals: Vec<f64>,
    total_time: f64,
}

impl<'a> PathBlock<'a> {
    fn new(tracker: &'a VariableTracker, emission: &'a Emission, block: usize, size: usize, time: f64) -> Option<Self> {
        let state = tracker.get_forecast_state()?;
        let member = &state.members[block % state.members.len()];
        let previous = tracker.get_previous(time).filter(|_| state.fit.observation.support.is_cumulative);
        Some(Self {
            state,
            emission,
            filter: member.filter.clone(),
            time: state.time,
            design: state.design.clone(),
            core: vec![[0.0; CORE_SIZE]; size],
            coefficients: vec![0.0; member.filter.state.coefficients.len() * size],
            volatilities: vec![member.volatility; size],
            values: vec![0.0; size],
            totals: previous.map_or(Vec::new(), |previous| vec![previous.value; size]),
            total_time: time - previous.map_or(0.0, |previous| previous.dt),
        })
    }

    /// Advances the paths to step `index`. `noise` holds a normal score for each, and is overwritten.
    fn advance(&mut self, index: usize, point: Point, noise: &mut [f64], rng: &mut Stream) {
        let fit = &*self.state.fit;
        let dt = point.time - std::mem::replace(&mut self.time, point.time);
        fit.fill_design(point, &mut self.design);
        let Moments { mean, variance } = self.filter.predict(dt, &self.design, fit.get_noise_factor(dt));
        let sd = variance.sqrt();
        if let Emission::Base(_) = self.emission {
            let step = fit.volatility.over(dt);
            for (e, volatility) in noise.iter_mut().zip(&mut self.volatilities) {
                let before = step.predict(*volatility);
                *e = before.sqrt() * fit.shape.transform(*e);
                *volatility = step.update(before, *e * *e);
            }
        }
        vectorize(
            #[inline(always)]
            || {
                let gain = self.filter.state.core_gain.map(|gain| gain / sd);
                for ((core, deviation), &e) in self.core.iter_mut().zip(&mut self.values).zip(&*noise) {
                    *core = self.filter.transition.apply(*core);
                    *deviation = observe_core(core) + sd * e;
                    add_scaled(core, e, &gain);
                }
                let rows = self.coefficients.chunks_exact_mut(noise.len()).zip(&self.filter.state.coefficient_gain);
                for ((coefficients, gain), &x) in rows.zip(&self.design) {
                    add_scaled(&mut self.values, x, coefficients);
                    add_scaled(coefficients, gain / sd, noise);
                }
            },
        );
        self.filter.shrink_covariance(variance.recip());

        match self.emission {
            Emission::Base(decoders) => {
                let extrapolation_sd = self.state.measure_extrapolation_sd(point, &self.filter);
                if extrapolation_sd > 0.0 {
                    self.values.iter_mut().for_each(|deviation| *deviation += extrapolation_sd * rng.normal());
                }
                let location = self.state.get_location(point, &self.design) + fit.scale * mean;
                let decoder = &decoders[index.min(decoders.len() - 1)];
                self.values.iter_mut().for_each(|value| *value = decoder.decode(location + fit.scale * *value));
            }
            Emission::Flow(marginals) => {
                let Marginal { latent, shape, decoder, .. } = &marginals[index];
                for value in &mut self.values {
                    *value = decoder
                        .decode(latent.mean + latent.sd * shape.transform(*value * fit.scale / latent.filter_sd));
                }
            }
            Emission::Last => {}
        }
        add_scaled(&mut self.totals, point.time - std::mem::replace(&mut self.total_time, point.time), &self.values);
    }

    fn iter_values(&self) -> impl Iterator<Item = f64> {
        let values = if self.totals.is_empty() { &self.values } else { &self.totals };
        values.iter().map(|&value| self.state.fit.observation.round(value))
    }
}

impl<'a> PathSampler<'a> {
    /// Paths of the base itself.
    pub fn new(tracker: &'a SeriesTracker<'a>, targets: &[Point<'a>]) -> Self {
        let step = tracker.base.settings.step;
        let steps = build_steps(tracker.series.timeline.get(tracker.origin), targets, step);
        let create_emission = |variable: &VariableTracker| {
            let Some(state) = variable.get_forecast_state() else { return Emission::Last };
            let create_decoder = |one: &Step| {
                Decoder::new(state, || state.look_ahead(one.point, step).next().expect("there is a member"))
            };
            // Only a logarithm's decoder changes from step to step.
            let is_log = state.fit.observation.transform == crate::preprocess::observation::Transform::Log;
            Emission::Base(steps.iter().take(if is_log { usize::MAX } else { 1 }).map(create_decoder).collect())
        };
        Self { emissions: tracker.variables.iter().map(create_emission).collect(), tracker, steps }
    }

    /// The paths with these indices, `[paths, targets, variables]`. A variable that cannot be forecast is NaN.
    pub fn sample(&self, indices: Range<usize>, rng: &Stream) -> Vec<f64> {
        let variables = &self.tracker.variables;
        let path_size = self.steps.iter().filter(|step| step.is_target).count() * variables.len();
        let member_count = variables.iter().flat_map(|one| &one.state).map(|state| state.members.len()).max();
        let block_count = indices.len().div_ceil(MAX_BLOCK_SIZE).next_multiple_of(member_count.unwrap_or(1));
        let block_size = indices.len().div_ceil(block_count);
        let mut paths = self.tracker.list_last_values().repeat(indices.len() * path_size / variables.len());
        paths.par_chunks_mut(block_size * path_size).enumerate().for_each(|(block, paths)| {
            let first = indices.start + block * block_size;
            self.sample_block(first / block_size, path_size, paths, &mut rng.numbered(first as u64));
        });
        paths
    }

    fn sample_block(&self, block: usize, path_size: usize, paths: &mut [f64], rng: &mut Stream) {
        let size = paths.len() / path_size;
        let width = self.emissions.len();
        let time = self.tracker.series.timeline.times[self.tracker.origin];
        let variables = self.tracker.variables.iter().zip(&self.emissions);
        let mut blocks: Vec<_> =
            variables.map(|(one, emission)| PathBlock::new(one, emission, block, size, time)).collect();
        self.tracker.fill_static_values(paths, path_size, rng);
        let mut noise = vec![0.0; width * size];
        let mut target = 0;
        for (index, step) in self.steps.iter().enumerate() {
            noise.fill_with(|| rng.normal());
            self.tracker.base.copula.correlate(&mut noise);
            for (column, (block, noise)) in blocks.iter_mut().zip(noise.chunks_mut(size)).enumerate() {
                let Some(block) = block else { continue };
                block.advance(index, step.point, noise, rng);
                if step.is_target {
                    let cells = paths[target * width + column..].iter_mut().step_by(path_size);
                    cells.zip(block.iter_values()).for_each(|(cell, value)| *cell = value);
                }
            }
            target += usize::from(step.is_target);
        }
    }
}
