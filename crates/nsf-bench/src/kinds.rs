//! The kinds of work. Each calls what the experiments call, and drawing noise and batches is part of the time.

use anyhow::{Result, bail, ensure};
use baselines::{GenerativeConfig, LatentSde, LatentSdeConfig, PriorConfig, SolverConfig};
use nsf_core::parts::from_rows;
use nsf_core::*;
use nsf_nn::Weights;
use nsf_sde::Solver;

use crate::case::{Case, median_milliseconds};

pub const HELP: &str = "\
Kinds (d: the state's dimension, h: hidden width, n: batch):
  sample:d,h,n                     the paper's flow draws one point for each of n starts and gaps
  fan:d,h,n                        it draws n points from one start, at one gap
  log_prob:d,h,n                   its density at n points
  train_nll:d,h,n                  one clipped Adam step on the likelihood
  train_flow:d,h,n                 the same, with both directions of the flow loss and the bridge's update
  sde_sample:d,h,n,steps           a latent SDE's prior, solved by SRK
  sde_train:d,h,n,steps            one Adam step through an Euler posterior path with its KL, and a small encoder
  latent_forecast:d,h,obs,n,steps  n one-hop draws at each of `steps` gaps, decoded
  latent_train:d,h,obs,n,steps     one Adam step of Latent NSF: GRU, decoder, adjacent and skip KL
  conv_train:c,side,n              one Adam step of two 3 × 3 convolutions of c channels, each with GroupNorm and SiLU
  video_train:c,n,steps            one Adam step of the paper's video model (c = 64), on n new clips of `steps` frames

A kind that starts with shaped_ uses this project's flow instead, and with spline_ that flow with a spline.";

/// Training is timed over this many steps at a time, its set-up included.
const STEPS_PER_CALL: usize = 20;

pub fn time(case: &Case) -> Result<f64> {
    let shaped = |h: usize, spline_bins| NetworkConfig {
        trunk: vec![h; 3],
        coupling: vec![h.div_ceil(2); 2],
        spline_bins,
        ..NetworkConfig::default()
    };
    let (flow, kind): (&dyn Fn(usize) -> FlowConfig, _) = match case.kind.split_once('_') {
        Some(("shaped", kind)) => (&|h| FlowConfig { network: shaped(h, 0), ..FlowConfig::default() }, kind),
        Some(("spline", kind)) => (&|h| FlowConfig { network: shaped(h, 8), ..FlowConfig::default() }, kind),
        _ => (&FlowConfig::paper, case.kind.as_str()),
    };
    let rng = &mut Stream::new(0);
    match kind {
        "sample" | "fan" | "log_prob" | "train_nll" | "train_flow" => {
            let [d, h, n] = case.sizes(["d", "h", "n"])?;
            let data_weight = if kind == "train_flow" { 0.1 } else { 0.0 };
            let flow_loss = FlowLossConfig { data_weight, triples: n, ramp: 0.0, ..FlowLossConfig::off() };
            let nsf = Nsf::new(
                d,
                &NsfConfig { flow: flow(h), flow_loss, pairs: PairsConfig { batch: n, ..PairsConfig::default() } },
                0,
            )?;
            if kind.starts_with("train") {
                return training(&nsf, &random_series(n, 2, d, rng)?);
            }
            if kind == "fan" {
                let start = Series::new(vec![0.0], rng.normals(d), d)?;
                return median_milliseconds(|| nsf.forecast(&start, &Query::new(&[0.5], n), rng));
            }
            let gaps = from_rows((0..n).map(|_| rng.uniform(0.05, 1.0) as f32).collect(), 1)?;
            let (x, y) = (from_rows(rng.normals(n * d), d)?, from_rows(rng.normals(n * d), d)?);
            median_milliseconds(|| {
                if kind == "sample" { nsf.given(&x, &gaps)?.sample(rng) } else { nsf.given(&x, &gaps)?.log_prob(&y) }
            })
        }
        "sde_sample" | "sde_train" => {
            let [d, h, n, steps] = case.sizes(["d", "h", "n", "steps"])?;
            let model = LatentSde::new(d, &latent_sde(d, h, n, steps), 0)?;
            if kind == "sde_train" {
                let path = |_| {
                    Series::new((0..=steps).map(|k| k as f64 / steps as f64).collect(), rng.normals((steps + 1) * d), d)
                };
                return training(&model, &Dataset::new((0..n).map(path).collect::<Result<_, _>>()?)?);
            }
            let (weights, states) = (model.weights().detached(), from_rows(rng.normals(n * d), d)?);
            median_milliseconds(|| model.generative().solve(&weights, &states, 0.0..1.0, rng))
        }
        "latent_forecast" | "latent_train" => {
            let [d, h, obs, n, steps] = case.sizes(["d", "h", "obs", "n", "steps"])?;
            let model = LatentNsf::new(obs, &latent(d, h, FlowConfig { horizon: 2.0, ..flow(h) }, n, steps), 0)?;
            if kind == "latent_train" {
                return training(&model, &random_series(n, steps, obs, rng)?);
            }
            let (states, times): (_, Vec<f64>) =
                (from_rows(rng.normals(n * d), d)?, (1..=steps).map(|k| k as f64 / steps as f64).collect());
            let query = Query { observation_noise: false, ..Query::new(&times, n) };
            median_milliseconds(|| model.forecast_from(&states, TimePoint::at(0.0), &query, rng))
        }
        "conv_train" => crate::images::time_convolutions(case),
        "video_train" => crate::images::time_video_model(case),
        _ => bail!("there is no such kind; see --help"),
    }
}

fn latent_sde(d: usize, h: usize, batch: usize, steps: usize) -> LatentSdeConfig {
    let stepping = |solver| SolverConfig { solver, step: 1.0 / steps as f64 };
    let (prior, defaults) =
        (PriorConfig { drift: vec![h; 2], diffusion: vec![h], ..PriorConfig::default() }, GenerativeConfig::default());
    LatentSdeConfig {
        generative: GenerativeConfig {
            latent: d,
            prior,
            decoder: DecoderConfig { sd: 1.0, ..defaults.decoder },
            sampling: stepping(Solver::Srk),
            interpolate: false,
        },
        encoder: baselines::EncoderConfig::gru(d),
        context: d,
        posterior: vec![h; 2],
        training: stepping(Solver::Euler),
        windows: WindowsConfig { batch, rows: steps + 1, ..WindowsConfig::default() },
        ..LatentSdeConfig::default()
    }
}

fn latent(latent: usize, h: usize, flow: FlowConfig, batch: usize, steps: usize) -> LatentConfig {
    LatentConfig {
        latent,
        flow,
        encoder: EncoderConfig { width: h, missing: false, ..EncoderConfig::default() },
        decoder: DecoderConfig { hidden: vec![h; 2], noise: Noise::Fixed, sd: 1.0, ..DecoderConfig::default() },
        elbo: ElboConfig { beta: 1.0, skip_weight: 1.0, skip_rows: 2, ramp: 0.0, ..ElboConfig::default() },
        flow_loss: FlowLossConfig::off(),
        windows: WindowsConfig { batch, rows: steps, ..WindowsConfig::default() },
        ..LatentConfig::paper()
    }
}

/// Standard normal values, at gaps uniform between 0.05 and 1.
fn random_series(count: usize, rows: usize, width: usize, rng: &mut Stream) -> Result<Dataset> {
    let series = (0..count).map(|_| {
        let mut time = 0.0;
        let times = (0..rows).map(|_| {
            time += rng.uniform(0.05, 1.0);
            time
        });
        Series::new(times.collect(), rng.normals(rows * width), width)
    });
    Ok(Dataset::new(series.collect::<Result<_, _>>()?)?)
}

fn training(model: &dyn Forecaster, data: &Dataset) -> Result<f64> {
    time_steps(model.weights(), STEPS_PER_CALL, |trainer| fit(model, data, trainer, None))
}

/// The time of one step, where each call of `train` takes `step_count` of them from the same `weights`.
pub fn time_steps(
    weights: &Weights,
    step_count: usize,
    train: impl Fn(Trainer) -> nsf_core::Result<Report>,
) -> Result<f64> {
    let config = TrainConfig {
        steps: step_count,
        learning_rate: 1e-4,
        warmup: 0,
        schedule: Schedule::Constant,
        ..TrainConfig::default()
    };
    let (first, mut skipped) = (weights.values()?, 0);
    let milliseconds = median_milliseconds(|| {
        weights.set(&first)?;
        train(Trainer::new(&config, 0)).map(|report| skipped += report.skipped)
    })?;
    ensure!(skipped == 0, "{skipped} steps were not finite, so the time would be too low");
    Ok(milliseconds / step_count as f64)
}
