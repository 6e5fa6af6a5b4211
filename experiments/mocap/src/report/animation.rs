//! The true and the forecast skeleton, walking side by side on the spot.

use std::path::Path;

use anyhow::Result;
use nsf_datasets::Skeleton;
use nsf_plot::{Axis, Figure, INK, Mark, Panel, colour};

use crate::data::Setup;
use crate::trials::Trial;

/// One frame in this many is shown, at half the true speed.
const STRIDE: usize = 4;
const MILLISECONDS_EACH: u32 = 70;
/// A panel's width over its height.
const ASPECT: f64 = 1.58;

/// `walks` are the titles and the scored frames `[frames, channels]` of the truth and the forecast.
pub fn save(skeleton: &Skeleton, trial: &Trial, setup: Setup, walks: [(&str, &[f64]); 2], path: &Path) -> Result<()> {
    let width = trial.channels.len() / crate::trials::FRAMES;
    let pose = |channels: &[f64]| skeleton.pose(&trial.motion, &trial.frame(channels));
    let reach = 1.15 * pose(&walks[0].1[..width]).iter().flatten().map(|end| end[1].abs()).fold(0.0, f64::max);
    let axes = [ASPECT * reach, reach].map(|half| Axis { range: Some(-half..half), hidden: true, ..Axis::default() });
    // Seen from a little in front of the side, so that left and right do not overlap.
    let seen = |[x, y, z]: [f64; 3]| (0.94 * z + 0.34 * x, y);
    let figure = |frame: usize| {
        let panel = |((title, walk), ink): (&(&str, &[f64]), _)| {
            let bones =
                pose(&walk[frame * width..][..width]).into_iter().map(|ends| (ink, Mark::Line(ends.map(seen).into())));
            Panel { title: (*title).into(), axes: axes.clone(), marks: bones.collect() }
        };
        let title =
            format!("{}, first test walk: {} frames past the {} observed", setup.title, frame + 1, setup.observed);
        Figure {
            title,
            columns: 2,
            panels: walks.iter().zip([INK, colour(0)]).map(panel).collect(),
            legend: Vec::new(),
        }
    };
    Figure::animate(
        &(0..walks[0].1.len() / width).step_by(STRIDE).map(figure).collect::<Vec<_>>(),
        MILLISECONDS_EACH,
        path,
    )
}
