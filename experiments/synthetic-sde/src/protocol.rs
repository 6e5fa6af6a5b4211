//! What one job does: train on a system's paths, then score each way of sampling the model.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use baselines::StableSde;
use nsf_core::{Forecaster, Nsf, Stream};
use nsf_data::write_hdf5;
use nsf_lab::config::Entry;
use nsf_lab::metrics::median_milliseconds;
use nsf_lab::table::Table;
use nsf_lab::{Experiment, Job, Measure, Model, Results, Workspace};
use serde::Deserialize;

use crate::known::{KnownConfig, KnownDistribution};
use crate::lorenz::{Lorenz, LorenzConfig, TIMES};
use crate::paths::VERSION;
use crate::report::{figures, tables};
use crate::sampler::Sampler;
use crate::settings::{FLOOR, LORENZ, LORENZ_SEGMENTS, Settings, is_lorenz};

/// The experiment's own settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Synthetic {
    lorenz: LorenzConfig,
    known: KnownConfig,
    /// How the published method's budget is cut, by task.
    #[serde(skip)]
    pub budget_notes: BTreeMap<String, String>,
}

/// The data of the systems that the jobs need.
#[derive(Default)]
pub struct Data {
    lorenz: Option<Lorenz>,
    known: BTreeMap<String, KnownDistribution>,
}

/// A model, with its type where that is needed.
enum Built {
    Flow(Box<Nsf>),
    Stable(Box<StableSde>),
    Latent(Box<dyn Forecaster>),
}

impl Built {
    fn new(model: &Model, dim: usize, seed: u64) -> Result<Self> {
        Ok(match model {
            Model::Nsf(config) => Self::Flow(Box::new(Nsf::new(dim, config, seed)?)),
            Model::StableSde(config) => Self::Stable(Box::new(StableSde::new(dim, config, seed)?)),
            _ => Self::Latent(model.build(dim, seed)?),
        })
    }

    fn model(&self) -> &dyn Forecaster {
        match self {
            Self::Flow(nsf) => &**nsf,
            Self::Stable(model) => &**model,
            Self::Latent(model) => &**model,
        }
    }

    /// The model's own way of sampling.
    fn to_sampler(&self) -> Sampler<'_> {
        match self {
            Self::Flow(nsf) => Sampler::Flow { nsf, horizon: nsf.flow().config().get_max_step() },
            Self::Stable(model) => Sampler::Stable(model),
            Self::Latent(model) => Sampler::Latent(&**model),
        }
    }

    /// Calls `action` with each way of sampling: first the model's own, which has no name.
    fn for_each_sampler(
        &self,
        settings: &Settings,
        mut action: impl FnMut(Option<&str>, &Sampler) -> Result<()>,
    ) -> Result<()> {
        action(None, &self.to_sampler())?;
        if let Self::Flow(nsf) = self {
            ensure!(settings.solvers.is_empty(), "a flow has no solver, so it takes no `solvers`");
            return settings
                .horizons
                .iter()
                .try_for_each(|&horizon| action(Some(&format!("h={horizon}")), &Sampler::Flow { nsf, horizon }));
        }
        ensure!(settings.horizons.is_empty(), "only an NSF takes `horizons`");
        for (name, &solver) in &settings.solvers {
            let config = settings.model.as_ref().context("a solver needs a model")?.with_solver(solver, false)?;
            let variant = Self::new(&config, 3, 0)?;
            variant.model().weights().set(&self.model().weights().values()?)?;
            action(Some(name), &variant.to_sampler())?;
        }
        Ok(())
    }
}

impl Experiment for Synthetic {
    type Settings = Settings;
    type Data = Data;

    fn context(&self, Entry { method, task, settings, .. }: &Entry<Settings>) -> Result<serde_json::Value> {
        settings.train.check()?;
        match &settings.model {
            Some(model) if is_lorenz(task) || matches!(model, Model::Nsf(_)) => {
                Built::new(model, 3, 0)?.for_each_sampler(settings, |_, sampler| sampler.kflops(1.0).map(drop))?
            }
            Some(_) => {
                bail!("a known distribution is scored by a density, which only an NSF has; add `only: [lorenz]`")
            }
            None => ensure!(method == FLOOR && task == LORENZ, "a method needs a `model`"),
        }
        let protocol = if is_lorenz(task) { serde_json::json!(self.lorenz) } else { serde_json::json!(self.known) };
        Ok(
            serde_json::json!({ "protocol": protocol, "versions": (VERSION, settings.model.as_ref().map(Model::version)) }),
        )
    }

    fn load(&self, tasks: &[&str], out: &Path) -> Result<Data> {
        let (mut data, cache) = (Data::default(), out.join("jobs/data"));
        for &task in tasks {
            match task {
                LORENZ | LORENZ_SEGMENTS if data.lorenz.is_some() => {}
                LORENZ | LORENZ_SEGMENTS => data.lorenz = Some(Lorenz::new(&self.lorenz, Some(&cache))?),
                _ => _ = data.known.insert(task.into(), KnownDistribution::new(task, &self.known, Some(&cache))?),
            }
        }
        Ok(data)
    }

    fn run(&self, data: &Data, job: &Job<Settings>, workspace: &mut Workspace) -> Result<Vec<Measure>> {
        let (known, rng) = (data.known.get(&job.task), &mut Stream::new(job.seed).named("scores"));
        let lorenz = || data.lorenz.as_ref().expect("the data of every job's task is loaded");
        let Some(model) = &job.settings.model else {
            let (measures, truth) = lorenz().floor()?;
            write_hdf5(
                &workspace.path("samples.h5"),
                &[("samples", &truth), ("trajectories", &lorenz().true_trajectories)],
            )?;
            return Ok(measures);
        };
        let train = match known {
            Some(known) => &known.train,
            None if job.task == LORENZ_SEGMENTS => &lorenz().segments,
            None => &lorenz().train,
        };
        // A shorter run has no weights for the later steps.
        let snapshot_steps: Vec<usize> = job
            .settings
            .score_at_steps
            .iter()
            .copied()
            .filter(|step| (1..=job.settings.train.steps).contains(step))
            .collect();
        workspace.request_snapshots(&snapshot_steps);
        let built = Built::new(model, train.width(), job.seed)?;
        let mut measures = workspace.train(built.model(), train, &job.settings.train, None)?;
        if let (Built::Flow(nsf), Model::Nsf(config)) = (&built, model) {
            measures.push(Measure::new("lambda", config.flow_loss.data_weight + config.flow_loss.uniform_weight));
            measures.extend(known.map_or_else(|| lorenz().likelihoods(nsf), |known| known.score(nsf, rng))?);
        }
        if known.is_none() {
            let trajectories =
                lorenz().sample_trajectories(&built.to_sampler(), &mut Stream::new(job.seed).named("trajectories"))?;
            let mut arrays = vec![("trajectories".to_owned(), trajectories)];
            built.for_each_sampler(&job.settings, |name, sampler| {
                let (scores, samples) = lorenz().score(sampler, rng)?;
                measures.extend(scores.into_iter().map(|measure| measure.of(name)));
                arrays.push((name.map_or("samples".into(), |name| format!("{name}/samples")), samples));
                Ok(())
            })?;
            write_hdf5(
                &workspace.path("samples.h5"),
                &arrays.iter().map(|(name, array)| (name.as_str(), array)).collect::<Vec<_>>(),
            )?;
            for step in snapshot_steps {
                workspace.load_snapshot(step, built.model())?;
                let scores = lorenz().score(&built.to_sampler(), rng)?.0;
                measures.extend(scores.into_iter().map(|measure| measure.of(Some(&format!("step={step}")))));
            }
        }
        Ok(measures)
    }

    fn time(&self, data: &Data, job: &Job<Settings>, out: &Path) -> Result<Vec<Measure>> {
        // An ablation's id has a plus, and its table shows no time.
        let (Some(lorenz), Some(model), LORENZ, false) =
            (&data.lorenz, &job.settings.model, job.task.as_str(), job.method.contains('+'))
        else {
            return Ok(Vec::new());
        };
        let (built, starts, rng, mut measures) =
            (Built::new(model, 3, job.seed)?, lorenz.hundred_starts(), &mut Stream::new(0), Vec::new());
        job.restore(out, built.model())?;
        built.for_each_sampler(&job.settings, |name, sampler| {
            for time in TIMES {
                let milliseconds =
                    median_milliseconds(Duration::from_millis(100), || sampler.sample(&starts, 3, &[time], rng))?;
                measures.push(Measure::new(tables::time_metric(time), milliseconds).of(name));
            }
            Ok(())
        })?;
        Ok(measures)
    }

    fn tables(&self, results: &Results) -> Vec<Table> {
        tables::build_all(results, &self.budget_notes)
    }

    fn figures(&self, results: &Results, jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
        figures::draw(results, jobs, out)
    }
}
