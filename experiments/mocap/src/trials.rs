//! Raw CMU trials, prepared as the public file was (Gan et al. 2015).
//!
//! Hands and toes are dropped, the root's position becomes its forward difference, and each trial's first 300
//! frames have their own mean subtracted.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nsf_base::statistics::mean;
use nsf_datasets::Motion;
use serde::Deserialize;

/// Frames of each walk that the protocol uses.
pub const FRAMES: usize = 300;

/// The ends of the names of the bones that are dropped, as their markers are noisy.
const DROPPED: [&str; 4] = ["hand", "fingers", "thumb", "toes"];

/// The names of a directory's trials, with or without `.amc`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    train: Vec<String>,
    validation: Vec<String>,
    test: Vec<String>,
}

/// One trial, with what is needed to turn its channels back into frames.
#[derive(Clone)]
pub struct Trial {
    pub motion: Motion,
    /// Where each channel lies in a frame.
    kept: Vec<usize>,
    /// The mean frame.
    centre: Vec<f64>,
    /// `[FRAMES, channels]`
    pub channels: Vec<f64>,
}

impl Trial {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut motion = Motion::parse(&String::from_utf8_lossy(bytes))?;
        ensure!(
            motion.frames.len() > FRAMES,
            "it has {} frames, but the protocol needs {}; take it out of the split",
            motion.frames.len(),
            FRAMES + 1
        );
        ensure!(motion.bones[0] == ("root".into(), 0..6), "its frames must start with the root's position and angles");
        for frame in 0..FRAMES {
            let [now, next] = motion.frames.get_disjoint_mut([frame, frame + 1])?;
            (0..3).for_each(|axis| now[axis] = next[axis] - now[axis]);
            // An angle that passes ±180° goes on, and does not jump.
            (3..now.len()).for_each(|angle| next[angle] -= 360.0 * ((next[angle] - now[angle]) / 360.0).round());
        }
        let frames = &motion.frames[..FRAMES];
        let centre: Vec<f64> =
            (0..frames[0].len()).map(|place| mean(frames.iter().map(|frame| frame[place]))).collect();
        let kept: Vec<usize> = motion
            .bones
            .iter()
            .filter(|(name, _)| !DROPPED.iter().any(|end| name.ends_with(end)))
            .flat_map(|(_, place)| place.clone())
            .collect();
        let channels = frames.iter().flat_map(|frame| kept.iter().map(|&place| frame[place] - centre[place])).collect();
        Ok(Self { motion, kept, centre, channels })
    }

    /// Each channel's bone, with its position among that bone's numbers.
    pub fn list_channel_names(&self) -> Vec<String> {
        let find_name = |index: &usize| {
            let (bone, range) = self.motion.bones.iter().find(|(_, range)| range.contains(index))?;
            Some(format!("{bone} {}", index - range.start))
        };
        self.kept.iter().filter_map(find_name).collect()
    }

    /// The frame with these channels, and the dropped bones at their means.
    pub fn frame(&self, channels: &[f64]) -> Vec<f64> {
        let mut frame = self.centre.clone();
        self.kept.iter().zip(channels).for_each(|(&place, value)| frame[place] += value);
        frame
    }
}

/// A directory's training, validation and test trials.
pub struct Trials {
    pub directory: PathBuf,
    pub parts: [Vec<Trial>; 3],
}

impl Trials {
    pub fn read(directory: &Path, split: &Split) -> Result<Self> {
        let parts = [&split.train, &split.validation, &split.test];
        let path = |name: &String| directory.join(format!("{}.amc", name.trim_end_matches(".amc")));
        let paths: Vec<PathBuf> = parts.into_iter().flatten().map(path).collect();
        ensure!(
            parts.iter().all(|part| !part.is_empty()),
            "the config's protocol.trials needs a trial for each of train, validation and test"
        );
        let repeated = (0..paths.len()).find(|&index| paths[..index].contains(&paths[index]));
        ensure!(
            repeated.is_none(),
            "{} is in the split twice; list each trial once",
            paths[repeated.unwrap_or(0)].display()
        );
        let read = |name: &String| {
            let path = path(name);
            let bytes = std::fs::read(&path).with_context(|| {
                format!(
                    "{} cannot be read; list the directory's trials under protocol.trials in --config",
                    path.display()
                )
            })?;
            Trial::parse(&bytes).with_context(|| path.display().to_string())
        };
        let [train, validation, test] = parts.map(|part| part.iter().map(read).collect::<Result<Vec<_>>>());
        let parts = [train?, validation?, test?];
        let odd = parts.iter().flatten().position(|trial| trial.motion.bones != parts[0][0].motion.bones);
        ensure!(
            odd.is_none(),
            "{} has other bones than {}; use trials of one skeleton",
            paths[odd.unwrap_or(0)].display(),
            paths[0].display()
        );
        Ok(Self { directory: directory.to_owned(), parts })
    }
}
