//! Strips and an animation of forecasts, and the frame-wise distance against the horizon.

use std::path::Path;

use anyhow::Result;
use nsf_datasets::ArrayFile;
use nsf_datasets::clip::{FRAME, PIXELS};
use nsf_lab::{Job, Results};
use nsf_plot::{Axis, Figure, ImageGrid, Mark};

use crate::data::FRAMES;
use crate::settings::{END_TO_END, SHOWN, Settings, TRACKED};
use crate::tables::{get_label, list_scored};

const TRUTH: &str = "reference/floor";
const OURS: &str = "latent-nsf/recursive";
/// A strip's frames, counted from the last of the context.
const STRIP: [isize; 16] = [-8, -4, 0, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25];

/// One method's forecasts.
struct Forecasts {
    method: String,
    /// `[horizons, samples, pixels]` from the first context.
    first_context: Vec<f32>,
    /// `[contexts, horizons, pixels]`: the first sample from each.
    first_samples: Vec<f32>,
}

impl Forecasts {
    fn get_label(&self) -> String {
        if self.method == TRUTH { "Truth".into() } else { get_label(&self.method) }
    }
}

/// The truth and each model's forecasts on one task, with the contexts that they start from.
struct Gallery {
    /// `[contexts, frames, pixels]`
    contexts: Vec<f32>,
    forecasts: Vec<Forecasts>,
    is_complete: bool,
}

fn label_strip_columns() -> Vec<String> {
    STRIP.iter().map(|horizon| if *horizon > 0 { format!("+{horizon}") } else { format!("seen {horizon}") }).collect()
}

impl Gallery {
    fn read(jobs: &[&Job<Settings>], task: &str, out: &Path) -> Result<Self> {
        let mut gallery = Self { contexts: Vec::new(), forecasts: Vec::new(), is_complete: true };
        let is_shown = |id: &str| id == TRUTH || !id.starts_with("reference/") && !id.contains('+');
        for job in jobs.iter().filter(|job| job.task == task && is_shown(&job.method)) {
            let Some(path) = job.samples(out) else {
                gallery.is_complete = false;
                continue;
            };
            let file = ArrayFile::open(&path)?;
            let read_pixels = |name: &str| -> Result<Vec<f32>> {
                Ok(file.read(name)?.values.into_iter().map(|pixel| pixel as f32).collect())
            };
            gallery.contexts = read_pixels("contexts")?;
            for (variant, _) in job.settings.ways() {
                let group = variant.map_or(String::new(), |variant| format!("{variant}/"));
                gallery.forecasts.push(Forecasts {
                    method: variant.map_or(job.method.clone(), |variant| format!("{}/{variant}", job.method)),
                    first_context: read_pixels(&format!("{group}frames"))?,
                    first_samples: read_pixels(&format!("{group}clips"))?,
                });
            }
        }
        gallery.forecasts.sort_by_key(|forecasts| forecasts.method != TRUTH);
        Ok(gallery)
    }

    /// Any sample of the first context, or the first sample of any. A `horizon` below 1 is a frame of the context.
    fn get_frame<'a>(&'a self, forecasts: &'a Forecasts, context: usize, sample: usize, horizon: isize) -> &'a [f32] {
        let (frames, index) = match usize::try_from(horizon - 1) {
            Ok(index) if context == 0 => (&forecasts.first_context, index * SHOWN + sample),
            Ok(index) => (&forecasts.first_samples, context * FRAMES + index),
            Err(_) => (&self.contexts, (context + 1) * FRAMES - 1 - horizon.unsigned_abs()),
        };
        &frames[index * PIXELS..][..PIXELS]
    }

    fn list_strip_frames<'a>(&'a self, forecasts: &'a Forecasts, context: usize, sample: usize) -> Vec<&'a [f32]> {
        STRIP.iter().map(|&horizon| self.get_frame(forecasts, context, sample, horizon)).collect()
    }

    fn build_strip(&self, title: &str) -> ImageGrid<'_> {
        let rows = self.forecasts.iter().flat_map(|forecasts| {
            [(0, forecasts.get_label()), (1, "    another sample".into())]
                .map(|(sample, label)| (label, self.list_strip_frames(forecasts, 0, sample)))
        });
        ImageGrid { title: title.into(), side: FRAME, columns: label_strip_columns(), rows: rows.collect() }
    }

    fn build_clip_strip(&self) -> ImageGrid<'_> {
        let count = self.contexts.len() / (FRAMES * PIXELS);
        let rows = self.forecasts.iter().filter(|forecasts| forecasts.method == OURS).flat_map(|forecasts| {
            (0..count).map(|context| (format!("Clip {}", context + 1), self.list_strip_frames(forecasts, context, 0)))
        });
        let title = format!("The first {count} clips: three true frames, then the first sample of {}", get_label(OURS));
        ImageGrid { title, side: FRAME, columns: label_strip_columns(), rows: rows.collect() }
    }

    fn build_animation_frame(&self, horizon: isize) -> ImageGrid<'_> {
        let shown =
            self.forecasts.iter().filter(|forecasts| [TRUTH, "latent-sde", OURS].contains(&forecasts.method.as_str()));
        let build_row = |forecasts| {
            let frames = (0..SHOWN).map(|sample| self.get_frame(forecasts, 0, sample, horizon));
            (forecasts.get_label(), frames.collect())
        };
        ImageGrid {
            title: if horizon > 0 {
                format!("Futures of one context: {horizon} frames ahead")
            } else {
                "The context".into()
            },
            side: FRAME,
            columns: (1..=SHOWN).map(|sample| format!("no. {sample}")).collect(),
            rows: shown.map(build_row).collect(),
        }
    }
}

fn draw_horizon_curves(results: &Results, task: &str, title: &str, path: &Path) -> Result<()> {
    let is_shown = |method: &&str| match method.strip_prefix("reference/") {
        Some(reference) => ["floor", "frozen", "bayes"].contains(&reference),
        None => !method.contains('+') && *method != "latent-nsf-convolutional/one-step",
    };
    let build_curve = |method: &str| {
        let get_point =
            |horizon| Some((horizon as f64, results.summary(task, method, &format!("frame_fd@{horizon}"))?.mean));
        (get_label(method), (1..=FRAMES).map(get_point).collect::<Option<_>>().map(|points| vec![Mark::Line(points)]))
    };
    let axes = [Axis::new("frames ahead"), Axis::new("frame-wise Fréchet distance")];
    Figure::comparing(title, axes, list_scored(results, task).into_iter().filter(is_shown).map(build_curve))
        .save_or_keep(path, true)
}

/// `jobs` are those of the first seed.
pub fn draw_all(results: &Results, jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
    draw_horizon_curves(results, END_TO_END, "Learned from pixels", &out.join("horizon.png"))?;
    draw_horizon_curves(results, TRACKED, "Transition models on tracked positions", &out.join("tracked-horizon.png"))?;

    let tracked = Gallery::read(jobs, TRACKED, out)?;
    tracked
        .build_strip("Tracked positions: the first context, and two samples from each method")
        .save_or_keep(&out.join("tracked-strip.png"), tracked.is_complete)?;
    let gallery = Gallery::read(jobs, END_TO_END, out)?;
    gallery
        .build_strip("Learned from pixels: the first context, and two samples from each method")
        .save_or_keep(&out.join("strip.png"), gallery.is_complete)?;
    gallery.build_clip_strip().save_or_keep(&out.join("clips.png"), true)?;
    let path = out.join("futures.gif");
    if !gallery.forecasts.is_empty() && (gallery.is_complete || !path.exists()) {
        let frames: Vec<_> = (-7..=FRAMES as isize).map(|horizon| gallery.build_animation_frame(horizon)).collect();
        ImageGrid::animate(&frames, 150, &path)?;
    }
    Ok(())
}
