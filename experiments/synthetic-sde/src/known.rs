//! Systems with a known distribution, where the error needs no estimator.
//!
//! ```text
//! excess_nll = E[log p_true(y | x) − log p_model(y | x)] / dim,      over fresh transitions
//! ```
//!
//! Models see standardised states, and times in units of the task's longest time step.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use nsf_base::statistics::mean;
use nsf_core::parts::{from_rows, to_vec};
use nsf_core::{Dataset, Nsf, Series, Stream, TimePoint};
use nsf_lab::metrics::divergence::kl_neighbours;
use nsf_lab::{Measure, Standardizer};
use nsf_sde::systems::{CoxIngersollRoss, DoubleWell, GeometricBrownian, OrnsteinUhlenbeck, System};
use serde::{Deserialize, Serialize};

use crate::paths::{Cache, Paths};
use crate::sampler::{Sampler, condition_at_zero};

/// Rows in a path.
const ROWS: usize = 16;
/// H, the longest time step between rows, as a share of the longest time step asked. The shortest is a tenth of it.
const ROW_GAP: f64 = 0.25;
/// Starting states over which one transition is compared with several.
const STARTS: usize = 8;
/// Where the double well's two peaks are weighed from.
const WELL_STARTS: [f64; 5] = [-1.0, -0.3, 0.0, 0.3, 1.0];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownConfig {
    /// Training paths.
    paths: usize,
    /// Held-out transitions, for validation and again for the test.
    transitions: usize,
    /// Samples from each start.
    points: usize,
}

/// Held-out transitions, with their mean true log-density on the model's scale.
struct Transitions {
    from: Vec<f32>,
    spans: Vec<[f64; 2]>,
    to: Vec<f32>,
    log_density: f64,
}

pub struct KnownDistribution {
    pub train: Dataset,
    system: Box<dyn System>,
    task: String,
    /// The longest time step asked, in the system's own time.
    unit: f64,
    scale: Standardizer,
    points: usize,
    /// By the name of their metric.
    held_out: Vec<(String, Transitions)>,
}

/// Whether a task trains on time steps up to H and asks for 2H and 4H.
pub fn is_short(task: &str) -> bool {
    task.ends_with("-short")
}

fn system(task: &str) -> Result<(Box<dyn System>, f64)> {
    let (ou, well) = (OrnsteinUhlenbeck::default(), DoubleWell::default());
    Ok(match task {
        "ou" => (Box::new(ou), 2.0),
        "ou32" => (Box::new(OrnsteinUhlenbeck { planes: 16, ..ou }), 2.0),
        "ou-seasonal" => (Box::new(OrnsteinUhlenbeck { amplitude: 3.0, ..ou }), 2.0),
        "gbm" => (Box::new(GeometricBrownian::default()), 2.0),
        "cir" => (Box::new(CoxIngersollRoss::default()), 2.0),
        "double-well" => (Box::new(well), 2.0),
        // H is a quarter of the relaxation time.
        "ou-short" => (Box::new(ou.clone()), ou.reversion.recip()),
        "double-well-short" => (Box::new(well.clone()), well.relaxation_time()),
        _ => bail!("there is no system {task}"),
    })
}

impl KnownDistribution {
    pub fn new(task: &str, config: &KnownConfig, cache: Option<&Path>) -> Result<Self> {
        ensure!(
            [config.paths, config.transitions, config.points].iter().all(|size| (16..=1 << 20).contains(size)),
            "paths, transitions and points must be from 16 to 1,048,576"
        );
        let ((system, unit), cache) = (system(task)?, Cache { directory: cache, settings: config });
        let simulate = |part: &str, count| {
            Paths::new(
                &format!("{task}-{part}"),
                &*system,
                [count, ROWS],
                |rng| unit * ROW_GAP * rng.uniform(0.1, 1.0),
                cache,
            )
        };
        let (train, fresh) = (
            simulate("train", config.paths)?,
            [("val_", simulate("validation", config.paths)?), ("", simulate("test", config.paths)?)],
        );
        let scale = Standardizer::standard(&train.values.values, system.dim());
        let series = |path: usize| {
            Series::new(
                train.times.part(path).iter().map(|time| time / unit).collect(),
                scale.apply(train.values.part(path)),
                system.dim(),
            )
        };
        let train = Dataset::new((0..train.count()).map(series).collect::<Result<_, _>>()?)?;

        let mut distribution =
            Self { train, system, task: task.into(), unit, scale, points: config.points, held_out: Vec::new() };
        let asked: &[(&str, [f64; 2])] =
            if is_short(task) { &[("@2H", [0.5; 2]), ("@4H", [1.0; 2])] } else { &[("", [0.1 * ROW_GAP, 1.0])] };
        for ((prefix, paths), (suffix, gaps)) in
            fresh.iter().flat_map(|part| asked.iter().map(move |asked| (part, asked)))
        {
            let metric = format!("{prefix}excess_nll{suffix}");
            let transitions =
                distribution.transitions(paths, *gaps, config.transitions, &mut Stream::new(0).named(&metric));
            distribution.held_out.push((metric, transitions));
        }
        Ok(distribution)
    }

    /// Transitions over uniform time steps, from states in the first half of fresh paths, so within the times of training.
    fn transitions(&self, paths: &Paths, [shortest, longest]: [f64; 2], count: usize, rng: &mut Stream) -> Transitions {
        let mut all =
            Transitions { from: Vec::new(), spans: Vec::new(), to: Vec::new(), log_density: self.scale.log_volume() };
        for _ in 0..count {
            let (path, row) = (rng.below(paths.count()), rng.below(ROWS / 2));
            let (x, from, gap) =
                (paths.state(path, row), paths.times.part(path)[row], self.unit * rng.uniform(shortest, longest));
            let mut y = x.to_vec();
            self.system.advance(&mut y, from, gap, rng);
            all.log_density +=
                self.system.log_density(x, from, gap, &y).expect("these systems know their law") / count as f64;
            all.from.extend(self.scale.apply(x));
            all.to.extend(self.scale.apply(&y));
            all.spans.push([from / self.unit, (from + gap) / self.unit]);
        }
        all
    }

    pub fn score(&self, nsf: &Nsf, rng: &mut Stream) -> Result<Vec<Measure>> {
        let (dim, mut measures) = (self.system.dim(), Vec::new());
        for (metric, Transitions { from, spans, to, log_density }) in &self.held_out {
            let distribution = nsf.given_between(
                &from_rows(from.clone(), dim)?,
                spans.iter().map(|&[from, to]| (TimePoint::at(from), TimePoint::at(to))),
            )?;
            let model = mean(to_vec(&distribution.log_prob(&from_rows(to.clone(), dim)?)?)?.into_iter().map(f64::from));
            measures.push(Measure::new(metric, (log_density - model) / dim as f64));
        }
        if is_short(&self.task) {
            measures.extend([
                Measure::new("hop_kl@2H", self.estimate_consistency_kl(nsf, 0.5, rng)?),
                Measure::new("hop_kl@4H", self.estimate_consistency_kl(nsf, 1.0, rng)?),
            ]);
        }
        if self.task == "double-well" {
            measures.push(Measure::new("peak_weight_error", self.peak_weight_error(nsf, rng)?));
        }
        Ok(measures)
    }

    /// KL(transitions of H ‖ one transition), averaged over some starts.
    fn estimate_consistency_kl(&self, nsf: &Nsf, gap: f64, rng: &mut Stream) -> Result<f64> {
        let dim = self.system.dim();
        let estimate = if dim == 1 { kl_neighbours::<1> } else { kl_neighbours::<2> };
        let from = |start: &[f32]| {
            let [several, one] = [ROW_GAP, gap]
                .map(|horizon| Sampler::Flow { nsf, horizon }.sample(&start.repeat(self.points), dim, &[gap], rng));
            estimate(&several?[0], &one?[0])
        };
        Ok(mean(self.held_out[0].1.from.chunks(dim).take(STARTS).map(from).collect::<Result<Vec<_>>>()?))
    }

    /// The largest error in the probability of being in the right-hand well after the longest time step.
    fn peak_weight_error(&self, nsf: &Nsf, rng: &mut Stream) -> Result<f64> {
        const CELL: f64 = 0.01;
        let (top, mut worst) = (self.scale.apply(&[0.0])[0], 0f64);
        for start in WELL_STARTS {
            let density =
                |cell: u32| self.system.log_density(&[start], 0.0, self.unit, &[(f64::from(cell) + 0.5) * CELL]);
            let exact: f64 = (0..300).filter_map(density).map(|log_p| log_p.exp() * CELL).sum();
            let samples = to_vec(
                &condition_at_zero(nsf, &self.scale.apply(&[start]).repeat(16 * self.points), 1.0)?.sample(rng)?,
            )?;
            worst = worst.max((mean(samples.iter().map(|&draw| f64::from(draw > top))) - exact).abs());
        }
        Ok(worst)
    }
}
