//! The settings of each preset, adapted to the training paths.

use nsf_core::{
    FlowConfig, FlowLossConfig, LatentConfig, NsfConfig, PairsConfig, Result, Schedule, StateBounds, TrainConfig,
};
use nsf_nn::require;

use super::statistics::DataStatistics;
use crate::model::NetworkConfig;
use crate::spec::apply_overrides;
use crate::{ModelSpec, Preset};

/// The box of a stable flow extends the training range by this fraction of it on each side.
const BOX_MARGIN: f64 = 0.5;
/// Couplings cannot give one variable two peaks, so a flow on at most this many has a spline.
const MAX_SPLINE_DIM: usize = 2;
const SPLINE_BINS: usize = 8;
/// The networks read a latent state squeezed into ± this.
const LATENT_INPUT_BOUND: f64 = 6.0;
/// Only a pair from a path's first row can span the whole path. So this fraction of the pairs start there, or with
/// fewer paths than this a smaller fraction, in proportion.
const FROM_START_FRACTION: f64 = 0.15;
const FROM_START_PATHS: f64 = 500.0;
const FLOW_LOSS_WEIGHT: f64 = 0.03;
const PAPER_STEPS: usize = 4000;

fn adapt_flow(flow: FlowConfig, statistics: Option<&DataStatistics>) -> FlowConfig {
    let Some(statistics) = statistics else { return flow };
    FlowConfig {
        time_scale: statistics.relaxation_time,
        shortest_gap: Some(statistics.short_step),
        log_gap: true,
        ..flow
    }
}

fn configure_direct(dim: usize, statistics: Option<&DataStatistics>) -> NsfConfig {
    let mut flow = adapt_flow(FlowConfig { gap_waves: 0, ..FlowConfig::default() }, statistics);
    flow.network.spline_bins = if dim <= MAX_SPLINE_DIM { SPLINE_BINS } else { 0 };
    flow.network.couplings = if dim == 1 { 0 } else { flow.network.couplings };
    if let Some(DataStatistics { minima, maxima, .. }) = statistics {
        let widen = |ends: &[f64], others: &[f64]| -> Vec<f64> {
            ends.iter().zip(others).map(|(end, other)| end + BOX_MARGIN * (end - other)).collect()
        };
        flow.state_bounds = Some(StateBounds { lower: widen(minima, maxima), upper: widen(maxima, minima) });
        flow.input_bound = Some(2.0 * minima.iter().chain(maxima).fold(1.0, |bound, end| end.abs().max(bound)));
    }
    let path_count = statistics.map_or(0.0, |statistics| statistics.path_count as f64);
    let from_start = FROM_START_FRACTION * (path_count / FROM_START_PATHS).min(1.0);
    NsfConfig {
        flow,
        flow_loss: FlowLossConfig { uniform_weight: FLOW_LOSS_WEIGHT, ..FlowLossConfig::default() },
        pairs: PairsConfig { log_uniform: true, from_start, ..PairsConfig::default() },
    }
}

/// Without `statistics`, the configuration of a model that has no data yet.
pub(crate) fn configure_network(spec: &ModelSpec, statistics: Option<&DataStatistics>) -> Result<NetworkConfig> {
    let Some(latent) = spec.latent_dim else {
        let mut config = match spec.preset {
            Preset::Default => configure_direct(spec.dim, statistics),
            Preset::Paper => NsfConfig::paper(),
        };
        config.flow.known.time = spec.time_dependent;
        return Ok(NetworkConfig::Direct(apply_overrides("config", &config, &spec.overrides)?.into()));
    };
    let mut config = match spec.preset {
        Preset::Default => {
            let flow = FlowConfig { input_bound: Some(LATENT_INPUT_BOUND), ..FlowConfig::default() };
            LatentConfig { latent, flow: adapt_flow(flow, statistics), ..LatentConfig::default() }
        }
        Preset::Paper => LatentConfig { latent, ..LatentConfig::paper() },
    };
    config.flow.known.time = spec.time_dependent;
    let config: LatentConfig = apply_overrides("config", &config, &spec.overrides)?;
    require!(config.latent == latent, "`config` sets latent to {}; give that as `latent_dim`", config.latent);
    Ok(NetworkConfig::Latent(config.into()))
}

pub(super) fn configure_training(spec: &ModelSpec, statistics: &DataStatistics, steps: Option<usize>) -> TrainConfig {
    if spec.preset == Preset::Paper {
        return TrainConfig {
            steps: steps.unwrap_or(PAPER_STEPS),
            learning_rate: 1e-3,
            warmup: 0,
            schedule: Schedule::Constant,
            weight_decay: 1e-5,
            ..TrainConfig::default()
        };
    }
    let root = statistics.transition_count.isqrt();
    let usual_steps =
        if spec.latent_dim.is_some() { (10 * root).clamp(500, 3000) } else { (30 * root).clamp(1000, 10_000) };
    let steps = steps.unwrap_or(usual_steps);
    TrainConfig {
        steps,
        learning_rate: 5e-3,
        warmup: steps / 20,
        weight_decay: (1000.0 / statistics.transition_count as f64).min(2.0),
        average_over: steps / 20 + 1,
        validate_every: steps.div_ceil(20),
        ..TrainConfig::default()
    }
}
