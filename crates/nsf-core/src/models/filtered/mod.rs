//! A Latent NSF whose posterior is a Gaussian filter, for noisy or partial observations of a small state.
//!
//! ```text
//! x_i ~ p(· | x_{i−1}; Δt_i),      o_i = x_i[..observed] + σ·ε,      loss = −Σ log p(o_i | o_<i)
//! ```
//!
//! The published posterior samples each state on its own. On a noisy linear system its variance collapses and
//! the process noise comes out several times too large. The filter has no such bias, and needs no encoder.

mod filter;
mod gaussian_state;

use std::path::Path;

use nsf_nn::{Builder, Parameter, Result, Step, Stream, Tensor, Weights, fused, require};
use serde::{Deserialize, Serialize};

pub use self::filter::Filter;
use self::filter::ObservationNoise;
pub use self::gaussian_state::{GaussianSample, GaussianState, jacobian, product};
use crate::data::pairs::PairsConfig;
use crate::data::rows::zeros;
use crate::data::series::{Dataset, Series};
use crate::data::window::Window;
use crate::distribution::NetworkConfig;
use crate::models::forecaster::{Forecaster, Query, load};
use crate::transition::flow::{Flow, FlowConfig};

const KIND: &str = "filtered-nsf";
/// The filter's cost grows as the cube of the state's size.
const MAX_DIMENSIONS: usize = 40;

/// The settings of a [`FilteredNsf`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FilteredConfig {
    /// Coordinates of the state that are never observed.
    pub hidden: usize,
    /// The transition flow. Training sees only its first two moments, so it needs no couplings or spline.
    pub flow: FlowConfig,
    /// σ before training.
    pub noise: f64,
    /// Rows in a training window.
    pub rows: usize,
    /// How many windows a step has, and how each of their rows follows the one before.
    pub pairs: PairsConfig,
}

impl Default for FilteredConfig {
    fn default() -> Self {
        let network = NetworkConfig { trunk: vec![32; 2], couplings: 0, ..NetworkConfig::default() };
        let pairs = PairsConfig { batch: 32, adjacent: 0.7, log_uniform: true, ..PairsConfig::default() };
        Self {
            hidden: 1,
            flow: FlowConfig { network, gap_waves: 0, ..FlowConfig::default() },
            noise: 0.1,
            rows: 24,
            pairs,
        }
    }
}

/// A flow on a state that is seen through noise, or only in part.
#[derive(Debug)]
pub struct FilteredNsf {
    observed: usize,
    config: FilteredConfig,
    flow: Flow,
    log_sd: Parameter,
    weights: Weights,
}

impl FilteredNsf {
    /// Rows at the end of a history that a forecast reads. The filter has long forgotten earlier ones.
    pub const MEMORY: usize = 256;

    /// An untrained model of `observed` variables. [`fit`](crate::fit) trains it.
    pub fn new(observed: usize, config: &FilteredConfig, seed: u64) -> Result<Self> {
        let dim = observed.saturating_add(config.hidden);
        require!(
            observed > 0 && dim <= MAX_DIMENSIONS,
            "the state has {dim} dimensions, but a filter takes 1 to {MAX_DIMENSIONS}"
        );
        require!(
            config.noise > 0.0 && config.rows > 1 && config.pairs.batch > 0,
            "noise and batch must be positive, and rows at least 2"
        );
        let mut builder = Builder::new(seed);
        let (flow, log_sd) =
            (Flow::new(&mut builder, dim, &config.flow)?, builder.vector("log_sd", &vec![0.0; observed]));
        Ok(Self { observed, config: config.clone(), flow, log_sd, weights: builder.finish()? })
    }

    /// Reads what [`Forecaster::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), KIND, Self::new)
    }

    /// Its filter, for use in kernels of one's own.
    pub fn filter(&self) -> Filter<'_> {
        Filter {
            flow: &self.flow,
            observed: self.observed,
            noise: Some(ObservationNoise { initial_sd: self.config.noise, log_sd: self.log_sd }),
        }
    }

    /// Some rows of a series, thinned at random so that the flow meets long time steps too.
    fn sample_window(&self, data: &Dataset, rng: &mut Stream) -> Series {
        let (series, row) = data.sample_row(rng);
        // A short series is read from its start.
        let mut rows = vec![row.min(series.len().saturating_sub(self.config.rows))];
        while let Some(&last) = rows.last().filter(|&&last| last + 1 < series.len() && rows.len() < self.config.rows) {
            rows.push(self.config.pairs.later_row(series, last, &self.config.flow, rng));
        }
        series.rows(&rows)
    }
}

impl Filter<'_> {
    /// Samples of what follows `history`, as [`Forecaster::forecast`] gives them.
    pub fn forecast(&self, weights: &Tensor, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        history.check_shape(self.observed, self.flow.config().known.controls)?;
        require!(!history.is_empty(), "a filter forecasts from observations, but the history is empty");
        let recent = history.slice(history.len().saturating_sub(FilteredNsf::MEMORY)..history.len());
        let recent = recent.limit_time_steps(self.flow.config().horizon)?.0;
        let state = self.states(weights, &[Window::complete(&recent)])?.get_on_dim(1, recent.len() - 1)?;
        let states =
            fused::map(weights, [&state, &zeros(query.samples, 0)?], Some(rng), |[state, _]| self.sample(state))?;
        self.flow.propagate(weights, &states, recent.time_point(recent.len() - 1), query, rng, |x| {
            self.emit(x, query.observation_noise)
        })
    }
}

impl Forecaster for FilteredNsf {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn describe(&self) -> (&'static str, serde_json::Value) {
        (KIND, serde_json::json!([self.observed, self.config]))
    }

    fn loss(&self, weights: &Tensor, data: &Dataset, _: Step, rng: &mut Stream) -> Result<Tensor> {
        data.series()[0].check_shape(self.observed, self.config.flow.known.controls)?;
        let series: Vec<Series> = (0..self.config.pairs.batch).map(|_| self.sample_window(data, rng)).collect();
        let rows = series.iter().map(Series::len).sum::<usize>() as f64;
        let windows: Vec<Window> = series.iter().map(Window::complete).collect();
        Ok(self.filter().run(weights, &windows, |_, log_density| log_density / -rows)?.sum_all()?)
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        self.filter().forecast(&self.weights.detached(), history, query, rng)
    }

    fn flops(&self, dt: f64) -> Result<usize> {
        self.flow.flops(dt, self.config.flow.get_max_step())
    }
}
