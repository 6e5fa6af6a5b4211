//! The paper's Lorenz protocol: 41 noisy frames on [0, 1], scored by KL(true ‖ model) of the marginal distributions.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use nsf_base::statistics::Summary;
use nsf_base::statistics::mean;
use nsf_core::parts::{from_rows, to_vec};
use nsf_core::{Dataset, Nsf, Query, Series, Stream};
use nsf_data::Array;
use nsf_lab::metrics::divergence::{kl_kernels, kl_neighbours};
use nsf_lab::metrics::paper_divergence;
use nsf_lab::table::{Column, Table};
use nsf_lab::{Measure, Standardizer};
use nsf_plot::{Axis, Figure, Mark, Panel, colour};
use nsf_sde::systems;
use serde::{Deserialize, Serialize};

use crate::paths::{Cache, Paths};
use crate::sampler::{Sampler, condition_at_zero};

/// The times at which the distributions are compared.
pub const TIMES: [f64; 4] = [0.25, 0.5, 0.75, 1.0];
const FRAMES: usize = 41;
/// Frames of each path in the ablation with missing data.
const SEGMENT_FRAMES: usize = 20;
/// Paths in the figure of trajectories, and the times on each.
const TRAJECTORY_COUNT: usize = 48;
const TRAJECTORY_TIME_COUNT: usize = 40;

/// The settings of the protocol.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LorenzConfig {
    /// The SDE and its solver's step.
    pub system: systems::Lorenz,
    /// Training paths.
    pub paths: usize,
    /// True and model points at each time.
    pub points: usize,
    /// The spread of the noise that is added after standardising.
    pub observation_noise: f64,
}

impl Default for LorenzConfig {
    fn default() -> Self {
        Self { system: systems::Lorenz::default(), paths: 1024, points: 4096, observation_noise: 0.01 }
    }
}

/// Observations of fresh paths: the first frames, then those at each of the times.
type Frames = [Vec<f32>; 5];

/// Held-out paths: some for a flow to start from, and others as the truth.
struct HeldOut {
    starts: Frames,
    truth: Frames,
}

/// The data, standardised.
pub struct Lorenz {
    /// The training paths.
    pub train: Dataset,
    /// One random segment of each training path.
    pub segments: Dataset,
    /// Fresh paths at every frame, `[paths, frames, 3]` in the system's own units.
    pub true_trajectories: Array,
    scale: Standardizer,
    validation: HeldOut,
    test: HeldOut,
}

fn at_times(name: &str, values: impl IntoIterator<Item = Result<f64>>) -> Result<Vec<Measure>> {
    TIMES.iter().zip(values).map(|(time, value)| Ok(Measure::new(format!("{name}@{time:?}"), value?))).collect()
}

/// The paper's estimate at each time, and its standard deviation over the estimator's folds.
fn estimate_paper_kl(name: &str, held_out: &HeldOut, samples: &[Vec<f32>]) -> Result<Vec<Measure>> {
    let pairs = held_out.truth[1..].iter().zip(samples);
    let summaries = pairs.map(|(p, q)| paper_divergence::estimate_kl::<3>(p, q)).collect::<Result<Vec<_>>>()?;
    let means = at_times(name, summaries.iter().map(|summary| Ok(summary.mean)))?;
    let deviations = at_times(&format!("{name}_sd"), summaries.iter().map(|summary| Ok(summary.sd.unwrap_or(0.0))))?;
    Ok([means, deviations].concat())
}

impl Lorenz {
    /// Simulates the paths, or reads them from `cache`.
    pub fn new(config: &LorenzConfig, cache: Option<&Path>) -> Result<Self> {
        ensure!(
            (2..=1 << 20).contains(&config.paths) && (64..=1 << 20).contains(&config.points),
            "paths must be from 2, and points from 64, to 1,048,576"
        );
        ensure!((1e-6..=0.01).contains(&config.system.step), "the Lorenz step must be from 0.000001 to 0.01");
        let cache = Cache { directory: cache, settings: config };
        let simulate = |name: &str, count, rows: usize| {
            Paths::new(name, &config.system, [count, rows], |_| 1.0 / (rows - 1) as f64, cache)
        };
        let train = simulate("lorenz-train", config.paths, FRAMES)?;
        let scale = Standardizer::standard(&train.values.values, 3);
        let observe = |rows: &[f64], rng: &mut Stream| -> Vec<f32> {
            scale.apply(rows).iter().map(|x| x + (config.observation_noise * rng.normal()) as f32).collect()
        };

        let frames = |name: String| -> Result<Frames> {
            let (paths, rng) = (simulate(&name, config.points, TIMES.len() + 1)?, &mut Stream::new(1).named(&name));
            Ok(std::array::from_fn(|row| {
                (0..paths.count()).flat_map(|path| observe(paths.state(path, row), rng)).collect()
            }))
        };
        let held_out = |name: &str| -> Result<HeldOut> {
            Ok(HeldOut {
                starts: frames(format!("lorenz-{name}-starts"))?,
                truth: frames(format!("lorenz-{name}-truth"))?,
            })
        };
        let rng = &mut Stream::new(1);
        let series = (0..train.count())
            .map(|path| Series::new(train.times.part(path).to_vec(), observe(train.values.part(path), rng), 3));
        let series: Vec<Series> = series.collect::<Result<_, _>>()?;
        let rng = &mut Stream::new(1).named("segments");
        let cut_segment = |path: &Series| {
            let start = rng.below(FRAMES - SEGMENT_FRAMES + 1);
            path.slice(start..start + SEGMENT_FRAMES)
        };
        let shown = simulate("lorenz-trajectories", TRAJECTORY_COUNT, TRAJECTORY_TIME_COUNT + 1)?.values;
        Ok(Self {
            segments: Dataset::new(series.iter().map(cut_segment).collect())?,
            true_trajectories: Array::new(&shown.shape, shown.values.iter().map(|&value| value as f32).collect()),
            train: Dataset::new(series)?,
            validation: held_out("validation")?,
            test: held_out("test")?,
            scale,
        })
    }

    /// The three estimates of the KL for samples at each time.
    fn divergences(&self, samples: &[Vec<f32>]) -> Result<Vec<Measure>> {
        let pairs = || self.test.truth[1..].iter().zip(samples);
        Ok([
            at_times("kl", pairs().map(|(p, q)| kl_neighbours::<3>(p, q)))?,
            at_times("kl_kde", pairs().map(|(p, q)| kl_kernels::<3>(p, q)))?,
            estimate_paper_kl("kl_paper", &self.test, samples)?,
        ]
        .concat())
    }

    /// Samples as `[times, points, 3]`, in the system's own units.
    fn in_own_units(&self, samples: &[Vec<f32>]) -> Array {
        Array::new(&[TIMES.len(), samples[0].len() / 3, 3], self.scale.undo(&samples.concat()))
    }

    /// The estimators' floor, true points against other true points, and those points.
    pub fn floor(&self) -> Result<(Vec<Measure>, Array)> {
        Ok((self.divergences(&self.test.starts[1..])?, self.in_own_units(&self.test.truth[1..])))
    }

    /// A sampler's divergences on validation and test paths and its cost, with the test samples.
    pub fn score(&self, sampler: &Sampler, rng: &mut Stream) -> Result<(Vec<Measure>, Array)> {
        let samples = sampler.sample(&self.test.starts[0], 3, &TIMES, rng)?;
        let mut measures =
            [self.divergences(&samples)?, at_times("kflops", TIMES.map(|time| sampler.kflops(time)))?].concat();
        // A latent model's samples start from its prior, so the same ones serve.
        let resampled = (!matches!(sampler, Sampler::Latent(_)))
            .then(|| sampler.sample(&self.validation.starts[0], 3, &TIMES, rng))
            .transpose()?;
        let validation_samples = resampled.as_ref().unwrap_or(&samples);
        measures.extend(estimate_paper_kl("val_kl_paper", &self.validation, validation_samples)?);
        let pairs = self.validation.truth[1..].iter().zip(validation_samples);
        measures.extend(at_times("val_kl", pairs.map(|(p, q)| kl_neighbours::<3>(p, q)))?);
        Ok((measures, self.in_own_units(&samples)))
    }

    /// A sampler's paths from frame to frame, `[paths, frames, 3]` in the system's own units.
    pub fn sample_trajectories(&self, sampler: &Sampler, rng: &mut Stream) -> Result<Array> {
        let times: Vec<f64> =
            (0..=TRAJECTORY_TIME_COUNT).map(|index| index as f64 / TRAJECTORY_TIME_COUNT as f64).collect();
        let query = Query { observation_noise: false, ..Query::new(&times, TRAJECTORY_COUNT) };
        let paths = sampler.sample_paths(&self.test.starts[0][..3 * TRAJECTORY_COUNT], 3, query, rng)?;
        Ok(Array::new(paths.dims(), self.scale.undo(&to_vec(&paths)?)))
    }

    /// A flow's exact −log p(x_t | x_0) on validation and test paths, in standardised units.
    pub fn likelihoods(&self, nsf: &Nsf) -> Result<Vec<Measure>> {
        let nll = |[first, later @ ..]: &Frames, name: &str| {
            let at = |(&time, frame): (&f64, &Vec<f32>)| {
                let log_p = condition_at_zero(nsf, first, time)?.log_prob(&from_rows(frame.clone(), 3)?)?;
                Ok(-mean(to_vec(&log_p)?.into_iter().map(f64::from)))
            };
            at_times(name, TIMES.iter().zip(later).map(at))
        };
        Ok([nll(&self.test.starts, "nll")?, nll(&self.validation.starts, "val_nll")?].concat())
    }

    /// The first frames of 100 test paths.
    pub fn hundred_starts(&self) -> Vec<f32> {
        self.test.starts[0].iter().copied().cycle().take(300).collect()
    }

    /// Prints one sampler's KL table, and writes it to `directory` with a figure of its samples.
    pub fn show(&self, label: &str, sampler: &Sampler, rng: &mut Stream, directory: &Path) -> Result<()> {
        let ((floor, truth), (measures, samples)) = (self.floor()?, self.score(sampler, rng)?);
        let cells = |metric: String| {
            [&floor, &measures].map(|all| Summary::of(&[all.iter().find(|measure| measure.metric == metric)?.value]))
        };
        let mut columns: Vec<_> =
            TIMES.iter().map(|time| Column::results(format!("t = {time}"), 2, cells(format!("kl@{time:?}")))).collect();
        columns.push(Column::means("kFLOPs", 0, cells("kflops@1.0".into())));
        let (title, labels) = (
            "Stochastic Lorenz: KL(true ‖ model), by nearest neighbours".into(),
            vec!["Truth (the estimator's floor)".into(), label.into()],
        );
        let table = Table { name: "table", title, subject: "Method", labels, columns, notes: Vec::new() };
        table.write(directory)?;
        let path = directory.join("attractor.png");
        attractor(&[("Truth".into(), truth), (label.into(), samples)]).save(&path)?;
        Ok(writeln!(std::io::stdout(), "{}\nThe figure is {}", table.markdown(), path.display())?)
    }
}

/// Samples shown at each time.
const POINTS_SHOWN: usize = 1500;

/// A panel for each set of samples `[times, points, 3]`, all on the same axes.
pub(crate) fn attractor(samples: &[(String, Array)]) -> Figure {
    let axis = |label: &str, range| Axis { range: Some(range), ..Axis::new(label) };
    let panel = |(title, samples): &(String, Array)| {
        let cloud = |time: usize| {
            samples.part(time).chunks(3).take(POINTS_SHOWN).map(|point| (point[0].into(), point[2].into())).collect()
        };
        Panel {
            title: title.clone(),
            axes: [axis("x", -25.0..25.0), axis("z", -5.0..55.0)],
            marks: (0..TIMES.len()).rev().map(|time| (colour(time), Mark::Cloud(cloud(time)))).collect(),
        }
    };
    Figure {
        title: "Stochastic Lorenz: samples at four times".into(),
        columns: if samples.len() <= 4 { 2 } else { 4 },
        panels: samples.iter().map(panel).collect(),
        legend: TIMES.iter().enumerate().map(|(index, time)| (colour(index), format!("t = {time}"))).collect(),
    }
}
