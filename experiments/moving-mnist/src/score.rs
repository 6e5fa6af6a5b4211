//! Compares draws of a context's future with true continuations of it, by features and by located digits.
//! Every metric is taken for one context at a time, and then averaged.

use std::collections::BTreeMap;

use anyhow::Result;
use nsf_base::statistics::{EmpiricalDistribution, mean};
use nsf_datasets::clip::{Clip, Corners, PIXELS, draw};
use nsf_lab::metrics::frechet::{Moments, Target};
use nsf_lab::metrics::{energy_distance, mse};
use nsf_video::{FEATURES, FeatureNetwork, Locator, WINDOW};

use crate::data::FRAMES;
use crate::sanity::Futures;

/// Where digits are located in every draw.
pub const HORIZONS: [usize; 4] = [1, 5, 10, 25];
/// The paper has this many contexts.
pub const FEW: usize = 5;
/// Draws whose digits are located in every frame, for their speed.
const FOLLOWED: usize = 16;
const WINDOW_METRICS: [&str; 3] = ["static_fd", "dynamics_fd", "late_dynamics_fd"];

pub type Metrics = BTreeMap<String, f64>;

/// One context, with what its true continuations look like.
pub struct Context {
    pub clip: Clip,
    pub locator: Locator,
    truth: Futures,
    frames: Vec<Target>,
    windows: [Target; 3],
}

fn window_moments(network: &FeatureNetwork, features: &[Vec<f32>]) -> Result<[Moments; 3]> {
    let (first, last) = (features[..WINDOW].try_into()?, features[FRAMES - WINDOW..].try_into()?);
    let dynamics = |window| Moments::of_mixture(&network.dynamics(window)?, FEATURES[2]);
    Ok([Moments::of(&network.content(last)?, FEATURES[1])?, dynamics(first)?, dynamics(last)?])
}

fn position([[a, b], [c, d]]: Corners) -> [f32; 4] {
    [a, b, c, d].map(|place| place as f32)
}

/// How far apart the two placings have each digit.
pub fn distances(a: &Corners, b: &Corners) -> [f64; 2] {
    [0, 1].map(|digit| f64::from(a[digit][0] - b[digit][0]).hypot(f64::from(a[digit][1] - b[digit][1])))
}

fn speed(paths: &[Vec<Corners>]) -> f64 {
    mean(paths.iter().flat_map(|path| path.windows(2)).flat_map(|pair| distances(&pair[0], &pair[1])))
}

fn mean_frame(frames: &[f32]) -> Vec<f32> {
    let (mut sum, share) = (vec![0.0; PIXELS], PIXELS as f32 / frames.len() as f32);
    frames
        .as_chunks::<PIXELS>()
        .0
        .iter()
        .for_each(|frame| sum.iter_mut().zip(frame).for_each(|(sum, pixel)| *sum += share * pixel));
    sum
}

impl Context {
    pub fn new(network: &FeatureNetwork, clip: Clip, truth: Futures) -> Result<Self> {
        let features = (0..FRAMES).map(|at| network.of_frames(&truth.frames(at))).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            frames: features.iter().map(|e| Ok(Moments::of(e, FEATURES[0])?.into())).collect::<Result<_>>()?,
            windows: window_moments(network, &features)?.map(Target::from),
            locator: Locator::new(&clip.sprites),
            clip,
            truth,
        })
    }

    /// The frames that a model may see.
    pub fn observed(&self) -> Vec<f32> {
        let mut frames = self.clip.frames();
        frames.truncate(FRAMES * PIXELS);
        frames
    }

    /// `frames` gives all draws at a horizon, counted from 0. Unless they form `paths`, nothing about motion is scored.
    pub fn score(
        &self,
        network: &FeatureNetwork,
        paths: bool,
        mut frames: impl FnMut(usize) -> Result<Vec<f32>>,
    ) -> Result<Metrics> {
        let (mut metrics, mut features, mut followed) = (Metrics::new(), Vec::new(), vec![Vec::new(); FOLLOWED]);
        for (at, target) in self.frames.iter().enumerate() {
            let (frames, horizon) = (frames(at)?, at + 1);
            features.push(network.of_frames(&frames)?);
            metrics.insert(format!("frame_fd@{horizon}"), target.distance(&Moments::of(&features[at], FEATURES[0])?));
            if HORIZONS.contains(&horizon) {
                metrics
                    .extend(self.feature_free(at, &frames).map(|(name, value)| (format!("{name}@{horizon}"), value)));
            }
            for (path, frame) in followed.iter_mut().zip(frames.as_chunks::<PIXELS>().0.iter()).filter(|_| paths) {
                path.push(self.locator.locate(frame));
            }
        }
        let windows = WINDOW_METRICS.iter().zip(&self.windows).zip(window_moments(network, &features)?);
        metrics.extend(
            windows
                .take(if paths { 3 } else { 1 })
                .map(|((name, target), own)| (name.to_string(), target.distance(&own))),
        );
        metrics.extend(paths.then(|| ("speed_error".into(), (speed(&followed) - speed(&self.truth.paths)).abs())));
        Ok(metrics)
    }

    fn feature_free(&self, at: usize, frames: &[f32]) -> [(&'static str, f64); 6] {
        let found: Vec<Corners> =
            frames.as_chunks::<PIXELS>().0.iter().map(|frame| self.locator.locate(frame)).collect();
        let positions: [Vec<_>; 2] = [
            found.iter().copied().map(position).collect(),
            self.truth.paths.iter().map(|path| position(path[at])).collect(),
        ];
        let [own, truth] = positions.each_ref().map(|draws| {
            [0, 1, 2, 3].map(|axis| compute_moments(&EmpiricalDistribution::new(draws.iter().map(|draw| draw[axis]))))
        });
        [
            ("energy_distance", energy_distance(&positions[0], &positions[1])),
            ("mean_error", own.iter().zip(&truth).map(|(a, b)| (a[0] - b[0]).powi(2)).sum::<f64>().sqrt()),
            ("variance", own.iter().map(|moments| moments[1]).sum()),
            ("true_variance", truth.iter().map(|moments| moments[1]).sum()),
            ("fit_residual", mse(&draw(&self.clip.sprites, found.into_iter()), frames)),
            ("mean_frame_mse", mse(&mean_frame(frames), &mean_frame(&self.truth.frames(at)))),
        ]
    }

    /// The share of true frames at the last horizon in which the search does not find the generator's corners.
    pub fn miss_rate(&self) -> f64 {
        let frames = self.truth.frames(FRAMES - 1);
        mean(
            frames
                .as_chunks::<PIXELS>()
                .0
                .iter()
                .zip(&self.truth.paths)
                .map(|(frame, path)| f64::from(self.locator.locate(frame) != path[FRAMES - 1])),
        )
    }
}

/// The mean and the variance.
fn compute_moments(distribution: &EmpiricalDistribution) -> [f64; 2] {
    [distribution.mean(), distribution.variance()]
}

/// The means over contexts. The first five also get the paper's ±: over contexts, or for frames over horizons.
pub fn averaged(contexts: &[Metrics]) -> Metrics {
    let over = |contexts: &[Metrics], name: &str| {
        compute_moments(&EmpiricalDistribution::new(contexts.iter().map(|metrics| metrics[name])))
    };
    let curve = |contexts| {
        compute_moments(&EmpiricalDistribution::new(
            (1..=FRAMES).map(|horizon| over(contexts, &format!("frame_fd@{horizon}"))[0]),
        ))
    };
    let few = &contexts[..FEW.min(contexts.len())];
    let mut all: Metrics = contexts[0].keys().map(|name| (name.clone(), over(contexts, name)[0])).collect();
    all.insert("frame_fd".into(), curve(contexts)[0]);
    let windows =
        WINDOW_METRICS[..2].iter().filter(|name| few[0].contains_key(**name)).map(|name| (*name, over(few, name)));
    for (name, [mean, variance]) in windows.chain([("frame_fd", curve(few))]) {
        all.extend([(format!("{name}_of_five"), mean), (format!("{name}_of_five_sd"), variance.sqrt())]);
    }
    for horizon in HORIZONS {
        let [own, truth] =
            ["variance", "true_variance"].map(|name| all.remove(&format!("{name}@{horizon}")).unwrap_or(0.0));
        // Earlier than this, most true continuations have not bounced yet.
        all.extend((horizon >= 10 && truth > 0.0).then(|| (format!("spread_ratio@{horizon}"), (own / truth).sqrt())));
    }
    all
}
