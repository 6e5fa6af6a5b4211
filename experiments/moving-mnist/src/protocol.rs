//! What one job does: train on clips, then sample many futures of each held-out context.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use nsf_base::statistics::{EmpiricalDistribution, mean};
use nsf_core::parts::to_vec;
use nsf_core::{SamplingMode, Stream, Tensor};
use nsf_data::{Array, write_hdf5};
use nsf_datasets::Digits;
use nsf_datasets::clip::{Clip, Corners, FRAME, PIXELS, SPRITE, corners};
use nsf_lab::config::Entry;
use nsf_lab::metrics::median_milliseconds;
use nsf_lab::table::Table;
use nsf_lab::{Experiment, Job, Measure, Model, Results, Workspace};
use nsf_nn::map_parallel;
use nsf_video::{Appearance, FeatureNetwork, Scene, VideoModel, VideoTraining};

use crate::data::{FRAMES, Part, Source, TRACK_FRAMES, load_tracks};
use crate::sanity::{Futures, Sanity};
use crate::score::{Context, Metrics, averaged, distances};
use crate::settings::{MovingMnist, Protocol, SHOWN, SHOWN_CONTEXTS, Settings, TRACKED};
use crate::{figures, tables};

/// Raise it when a change to the generator, the tracker, the video networks or the scoring changes the results.
const VERSION: u32 = 2;

pub struct Data {
    train: Digits,
    scored: Digits,
    /// The tracked training clips end to end, if a task needs them.
    tracks: Vec<Corners>,
    contexts: Vec<Context>,
}

impl Data {
    /// The frames of the first context, and of all that are shown.
    fn list_context_arrays(&self) -> Vec<(String, Array)> {
        let shown: Vec<Vec<f32>> = self.contexts.iter().take(SHOWN_CONTEXTS).map(Context::observed).collect();
        vec![
            ("context".into(), Array::new(&[FRAMES, FRAME, FRAME], shown[0].clone())),
            ("contexts".into(), Array::new(&[shown.len(), FRAMES, FRAME, FRAME], shown.concat())),
        ]
    }
}

/// What one way of sampling leaves.
struct Scores {
    metrics: Metrics,
    /// The frames to show, by their names in `samples.h5`.
    arrays: Vec<(&'static str, Array)>,
}

fn write_samples(path: &Path, arrays: &[(String, Array)]) -> Result<()> {
    write_hdf5(path, &arrays.iter().map(|(name, array)| (name.as_str(), array)).collect::<Vec<_>>())
}

impl MovingMnist {
    pub fn new(protocol: Protocol, source: Source, network: FeatureNetwork) -> Result<Self> {
        let Protocol { tracks, contexts, samples, .. } = protocol;
        ensure!((1..=1_000_000).contains(&tracks), "tracks is {tracks}, but must be from 1 to a million");
        ensure!((1..=256).contains(&contexts), "contexts is {contexts}, but must be from 1 to 256");
        ensure!((SHOWN..=4096).contains(&samples), "samples is {samples}, but must be from {SHOWN} to 4096");
        Ok(Self { protocol, source, network })
    }

    /// Scores one way of sampling on every context. `frames` takes a context's number and a horizon.
    fn score(&self, data: &Data, paths: bool, frames: impl Fn(usize, usize) -> Result<Vec<f32>>) -> Result<Scores> {
        let mut first_context = Vec::new();
        let mut first_samples = Vec::new();
        let score_context = |(number, context): (usize, &Context)| {
            context.score(&self.network, paths, |horizon| {
                let frames = frames(number, horizon)?;
                first_context.extend(frames[..SHOWN * PIXELS].iter().filter(|_| number == 0));
                first_samples.extend(frames[..PIXELS].iter().filter(|_| number < SHOWN_CONTEXTS));
                Ok(frames)
            })
        };
        let metrics = averaged(&data.contexts.iter().enumerate().map(score_context).collect::<Result<Vec<_>>>()?);
        let arrays = vec![
            ("frames", Array::new(&[FRAMES, SHOWN, FRAME, FRAME], first_context)),
            ("clips", Array::new(&[data.contexts.len().min(SHOWN_CONTEXTS), FRAMES, FRAME, FRAME], first_samples)),
        ];
        Ok(Scores { metrics, arrays })
    }

    fn run_sanity(&self, data: &Data, kind: Sanity, path: &Path) -> Result<Vec<Measure>> {
        let Protocol { part, samples, .. } = self.protocol;
        let futures = |(number, context): (usize, &Context)| {
            Futures::new(kind, &context.clip, &data.scored, samples, part.stream(number).named("sanity"))
        };
        let futures: Vec<Futures> = data.contexts.iter().enumerate().map(futures).collect();
        let Scores { mut metrics, arrays } =
            self.score(data, kind != Sanity::Marginals, |number, at| Ok(futures[number].frames(at)))?;
        metrics.extend(
            (kind == Sanity::Floor)
                .then(|| ("locator_miss_rate".into(), mean(data.contexts.iter().map(Context::miss_rate)))),
        );
        let arrays = arrays.into_iter().map(|(name, array)| (name.to_owned(), array));
        write_samples(path, &arrays.chain(data.list_context_arrays()).collect::<Vec<_>>())?;
        Ok(metrics.into_iter().map(|(name, value)| Measure::new(name, value)).collect())
    }

    fn run_model(&self, data: &Data, job: &Job<Settings>, model: &VideoModel, path: &Path) -> Result<Vec<Measure>> {
        let rng = &mut Stream::new(job.seed).named("forecasts");
        let mut arrays = data.list_context_arrays();
        let scenes = data.contexts.iter().map(|context| model.observe(&context.observed(), rng));
        let scenes = scenes.collect::<Result<Vec<_>, _>>()?;
        let mut measures = vec![Measure::new("reconstruction_px", reconstruction_error(&data.contexts, &scenes)?)];
        for (variant, mode) in job.settings.ways() {
            let poses = scenes.iter().map(|scene| scene.forecast(1..FRAMES + 1, self.protocol.samples, mode, rng));
            let poses = Tensor::stack(&poses.collect::<Result<Vec<_>, _>>()?, 0)?;
            let Scores { mut metrics, arrays: mut own_arrays } =
                self.score(data, mode == SamplingMode::Recursive, |number, horizon| {
                    Ok(scenes[number].draw(&poses.get(number)?.get_on_dim(1, horizon)?)?)
                })?;
            let transition_count = if mode == SamplingMode::Recursive { FRAMES } else { 1 };
            metrics.insert(
                "kflops".into(),
                (transition_count * model.count_flops(FRAMES / transition_count)?) as f64 / 1e3,
            );
            if let Some(corners) = scenes[0].list_corners(&poses.flatten_to(2)?)? {
                let is_outside = |coordinate: &i32| !(0..=(FRAME - SPRITE) as i32).contains(coordinate);
                let outside = corners.iter().map(|corners| f64::from(corners.as_flattened().iter().any(is_outside)));
                metrics.insert("outside_percent".into(), 100.0 * mean(outside));
            }
            measures.extend(metrics.into_iter().map(|(name, value)| Measure::new(name, value).of(variant)));
            own_arrays.push(("poses", Array::new(poses.dims(), to_vec(&poses)?)));
            let group = variant.map_or(String::new(), |variant| format!("{variant}/"));
            arrays.extend(own_arrays.into_iter().map(|(name, array)| (format!("{group}{name}"), array)));
        }
        write_samples(path, &arrays)?;
        Ok(measures)
    }
}

/// The median distance of a digit from its true place, in the contexts as the model draws them again.
fn reconstruction_error(contexts: &[Context], scenes: &[Scene]) -> Result<f64> {
    let mut errors = Vec::new();
    for (context, scene) in contexts.iter().zip(scenes) {
        for (frame, flights) in scene.draw(scene.poses())?.as_chunks::<PIXELS>().0.iter().zip(&context.clip.path) {
            errors.extend(distances(&context.locator.locate(frame), &corners(flights)));
        }
    }
    Ok(EmpiricalDistribution::new(errors).quantile(0.5))
}

impl Experiment for MovingMnist {
    type Settings = Settings;
    type Data = Data;

    fn context(&self, entry: &Entry<Settings>) -> Result<serde_json::Value> {
        entry.settings.train.check()?;
        if entry.settings.build(0)?.is_some() {
            ensure!(
                (entry.settings.appearance.kind == Appearance::Tracker) == (entry.task == TRACKED),
                "the tracker belongs to the task video, and learned networks to end-to-end; set `only` or `appearance.kind`"
            );
        }
        let versions = (VERSION, entry.settings.model.as_ref().map(Model::version));
        Ok(
            serde_json::json!({ "protocol": self.protocol, "data": self.source.checksum, "features": self.network.checksum(), "versions": versions }),
        )
    }

    fn load(&self, tasks: &[&str], out: &Path) -> Result<Data> {
        let Protocol { part, contexts, samples, tracks: count, .. } = self.protocol;
        let (train, scored) = (self.source.digits(Part::Train)?, self.source.digits(part)?);
        let context = |&number: &usize| {
            let clip = Clip::new(&scored, FRAMES + 1, part.stream(number));
            let truth = Futures::new(Sanity::Floor, &clip, &scored, samples, part.stream(number).named("truth"));
            Context::new(&self.network, clip, truth)
        };
        let contexts =
            map_parallel(&Vec::from_iter(0..contexts), contexts, context)?.into_iter().collect::<Result<_>>()?;
        let cache = out.join(format!("jobs/data/tracks-{count}-v{VERSION}-{}.h5", &self.source.checksum[..12]));
        let tracks = if tasks.contains(&TRACKED) { load_tracks(&train, count, &cache)? } else { Vec::new() };
        Ok(Data { tracks, train, scored, contexts })
    }

    fn run(&self, data: &Data, job: &Job<Settings>, workspace: &mut Workspace) -> Result<Vec<Measure>> {
        let (Settings { appearance, train, sanity, .. }, path) = (&job.settings, workspace.path("samples.h5"));
        let Some(model) = job.settings.build(job.seed)? else {
            return self.run_sanity(data, sanity.expect("the settings were checked"), &path);
        };
        let trained = match appearance.kind {
            Appearance::Tracker => {
                let tracks = model.convert_tracks(&data.tracks.chunks(TRACK_FRAMES).collect::<Vec<_>>())?;
                workspace.train(model.latent(), &tracks, train, None)?
            }
            _ => workspace.train_by(model.latent(), train, |trainer| {
                trainer.run(&VideoTraining { model: &model, digits: &data.train, frame_count: FRAMES })
            })?,
        };
        Ok([trained, self.run_model(data, job, &model, &path)?].concat())
    }

    fn time(&self, data: &Data, job: &Job<Settings>, out: &Path) -> Result<Vec<Measure>> {
        let Some(model) = job.settings.build(job.seed)? else { return Ok(Vec::new()) };
        job.restore(out, model.latent())?;
        let (rng, budget, mut measures) = (&mut Stream::new(0), Duration::from_millis(200), Vec::new());
        let scene = model.observe(&data.contexts[0].observed(), rng)?;
        for (variant, reach) in job.settings.ways() {
            let horizons = if reach == SamplingMode::Recursive { 1 } else { FRAMES }..FRAMES + 1;
            let mut forecast = || scene.forecast(horizons.clone(), 100, reach, rng);
            let poses = forecast()?.get_on_dim(1, horizons.len() - 1)?;
            measures.push(Measure::new("ms_per_100_samples", median_milliseconds(budget, forecast)?).of(variant));
            measures.push(
                Measure::new("ms_per_100_frames", median_milliseconds(budget, || scene.draw(&poses))?).of(variant),
            );
        }
        Ok(measures)
    }

    fn tables(&self, results: &Results) -> Vec<Table> {
        tables::build_all(self, results)
    }

    fn figures(&self, results: &Results, jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
        figures::draw_all(results, &jobs.iter().copied().filter(|job| job.seed == 0).collect::<Vec<_>>(), out)
    }
}
