//! Acclaim motion files (AMC): for each numbered frame, a line of angles for each bone.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

/// One trial.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Motion {
    /// Each bone's name and its place in a frame, in the order of the first frame.
    pub bones: Vec<(String, Range<usize>)>,
    /// The frames. The root has its position, then its angles; all angles are in degrees.
    pub frames: Vec<Vec<f64>>,
}

/// The numbered lines of an Acclaim file that are neither empty nor comments, as words.
pub(crate) fn words(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().split_whitespace().collect::<Vec<_>>());
    (1..).zip(lines).filter(|(_, words)| !words.is_empty())
}

pub(crate) fn finite_numbers(words: &[&str]) -> Result<Vec<f64>> {
    words
        .iter()
        .map(|word| {
            word.parse()
                .ok()
                .filter(|number: &f64| number.abs() < 1e30)
                .with_context(|| format!("{word} is not a finite number; correct it"))
        })
        .collect()
}

impl Motion {
    /// Reads the text of an AMC file.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut motion, mut number) = (Self::default(), None);
        for (line, words) in words(text) {
            motion.take(&words, &mut number).with_context(|| format!("line {line}"))?;
        }
        ensure!(!motion.bones.is_empty(), "it has no frames, so it is no AMC file");
        motion.check_last().context("at its end")?;
        Ok(motion)
    }

    fn width(&self) -> usize {
        self.bones.last().map_or(0, |(_, place)| place.end)
    }

    fn check_last(&self) -> Result<()> {
        match self.frames.last().and_then(|frame| self.bones.iter().find(|(_, place)| frame[place.start].is_nan())) {
            Some((name, _)) => {
                bail!("frame {} lacks {name}; if the file was cut short, copy it again", self.frames.len())
            }
            None => Ok(()),
        }
    }

    fn take(&mut self, words: &[&str], number: &mut Option<u32>) -> Result<()> {
        let name = words[0].to_lowercase();
        ensure!(name != ":radians", "its angles are in radians; export it in degrees");
        if name.starts_with(':') {
            return Ok(());
        }
        if let (Ok(next), 1) = (name.parse::<u32>(), words.len()) {
            ensure!(
                number.replace(next).is_none_or(|before| next.checked_sub(before) == Some(1)),
                "frame {next} does not follow the one before; export all frames"
            );
            self.check_last()?;
            self.frames.push(vec![f64::NAN; self.width()]);
            return Ok(());
        }
        let (values, width, first) = (finite_numbers(&words[1..])?, self.width(), self.frames.len() == 1);
        let frame = self.frames.last_mut().context("a bone comes before any frame's number, so this is no AMC file")?;
        match self.bones.iter().find(|(known, _)| *known == name) {
            Some((_, place)) if place.len() == values.len() && frame[place.start].is_nan() => {
                frame[place.clone()].copy_from_slice(&values)
            }
            None if first && !values.is_empty() => {
                self.bones.push((name, width..width + values.len()));
                frame.extend(values);
            }
            _ => bail!("{name} is not as in the first frame; if the file was cut short, copy it again"),
        }
        Ok(())
    }
}
