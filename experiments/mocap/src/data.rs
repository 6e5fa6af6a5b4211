//! The walks, the two setups, and the scale on which models see them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nsf_base::sha256;
use nsf_core::{Dataset, Series};
use nsf_data::Array;
use nsf_datasets::{ArrayFile, Manifest, Skeleton};
use nsf_lab::Standardizer;

use crate::trials::{FRAMES, Split, Trial, Trials};

const PUBLIC_FILE: &str = "mocap/mocap35.mat";
/// The time between frames, by convention.
const FRAME_GAP: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub task: &'static str,
    pub title: &'static str,
    /// Training sees this many frames of each walk.
    pub trained: usize,
    /// A forecast sees this many, and is scored on the rest.
    pub observed: usize,
}

pub const SETUPS: [Setup; 2] = [
    Setup { task: "setup1", title: "Setup 1", trained: 300, observed: 3 },
    Setup { task: "setup2", title: "Setup 2", trained: 200, observed: 100 },
];

impl Setup {
    pub fn named(task: &str) -> Self {
        *SETUPS.iter().find(|setup| setup.task == task).expect("jobs are only made for these tasks")
    }

    pub fn scored_times(self) -> Vec<f64> {
        (self.observed..FRAMES).map(time).collect()
    }
}

fn time(frame: usize) -> f64 {
    frame as f64 * FRAME_GAP
}

/// The channels of the public file, by bone.
const PUBLIC_CHANNELS: [(&str, &str); 21] = [
    ("root", "vx vy vz rx ry rz"),
    ("lowerback", "rx ry rz"),
    ("upperback", "rx ry rz"),
    ("thorax", "rx ry rz"),
    ("lowerneck", "rx ry rz"),
    ("upperneck", "rx ry rz"),
    ("head", "rx ry rz"),
    ("rclavicle", "ry rz"),
    ("rhumerus", "rx ry rz"),
    ("rradius", "rx"),
    ("rwrist", "ry"),
    ("lclavicle", "ry rz"),
    ("lhumerus", "rx ry rz"),
    ("lradius", "rx"),
    ("lwrist", "ry"),
    ("rfemur", "rx ry rz"),
    ("rtibia", "rx"),
    ("rfoot", "rx rz"),
    ("lfemur", "rx ry rz"),
    ("ltibia", "rx"),
    ("lfoot", "rx rz"),
];

/// The skeleton and the first test trial of the public file.
const PUBLIC_WALKER: [&str; 2] = ["mocap/raw/35.asf", "mocap/raw/35_31.amc"];

enum Origin {
    Public,
    File(PathBuf, Vec<u8>),
    Directory(Trials),
    /// The manifest's trials under this prefix, all of them for training.
    PublicTrials(String),
}

/// Where the walks come from.
pub struct Source {
    manifest: Manifest,
    origin: Origin,
    pub checksum: String,
}

impl Source {
    pub fn new(own: Option<&Path>, split: &Split) -> Result<Self> {
        let manifest = Manifest::public()?;
        let (checksum, origin) = match own {
            None => (manifest.entry(PUBLIC_FILE)?.sha256.clone(), Origin::Public),
            Some(directory) if directory.is_dir() => {
                let trials = Trials::read(directory, split)?;
                let channels =
                    trials.parts.each_ref().map(|part| part.iter().map(|trial| &trial.channels).collect::<Vec<_>>());
                (sha256(&serde_json::to_vec(&channels)?), Origin::Directory(trials))
            }
            Some(path) => {
                let bytes = std::fs::read(path).with_context(|| {
                    format!(
                        "{} cannot be read; --data takes a MAT or HDF5 file, or a directory of AMC files",
                        path.display()
                    )
                })?;
                (sha256(&bytes), Origin::File(path.to_owned(), bytes))
            }
        };
        Ok(Self { manifest, origin, checksum })
    }

    /// Another CMU subject of the manifest, which only serves cross-validation.
    pub fn for_subject(subject: &str) -> Result<Self> {
        let manifest = Manifest::public()?;
        let prefix = format!("mocap/subject-{subject}/");
        let checksums = manifest.list_files(&prefix).into_iter().map(|name| Ok(manifest.entry(name)?.sha256.as_str()));
        let checksum = sha256(checksums.collect::<Result<String>>()?.as_bytes());
        Ok(Self { manifest, origin: Origin::PublicTrials(prefix), checksum })
    }

    /// The joint and the axis of each channel, where the data says.
    pub fn list_channel_names(&self) -> Vec<String> {
        let name_axes =
            |(bone, axes): (&'static str, &'static str)| axes.split(' ').map(move |axis| format!("{bone} {axis}"));
        match &self.origin {
            _ if self.public_credit().is_some() => PUBLIC_CHANNELS.into_iter().flat_map(name_axes).collect(),
            Origin::Directory(trials) => trials.parts[0][0].list_channel_names(),
            _ => Vec::new(),
        }
    }

    /// The skeleton and the first test trial, where the data comes with them.
    pub fn walker(&self) -> Result<Option<(Skeleton, Trial)>> {
        let (skeleton, trial) = match &self.origin {
            Origin::File(..) | Origin::PublicTrials(_) => return Ok(None),
            Origin::Public => (
                self.manifest.fetch_file(PUBLIC_WALKER[0])?,
                Trial::parse(&self.manifest.fetch_file(PUBLIC_WALKER[1])?.1)?,
            ),
            Origin::Directory(Trials { directory, parts }) => {
                let paths = directory.read_dir()?.flatten().map(|entry| entry.path());
                let Some(path) =
                    paths.filter(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("asf"))).min()
                else {
                    return Ok(None);
                };
                ((path.clone(), std::fs::read(path)?), parts[2][0].clone())
            }
        };
        Ok(Some((
            Skeleton::parse(&String::from_utf8_lossy(&skeleton.1)).with_context(|| skeleton.0.display().to_string())?,
            trial,
        )))
    }

    /// The credit for the data, if it is the file that the published figures are about.
    pub fn public_credit(&self) -> Option<&str> {
        self.manifest
            .entry(PUBLIC_FILE)
            .ok()
            .filter(|entry| entry.sha256 == self.checksum)
            .map(|entry| entry.credit.as_str())
    }

    /// The walks, at most `most` of each kind.
    pub fn load(&self, most: Option<usize>) -> Result<Walks> {
        let (path, bytes) = match &self.origin {
            Origin::Public => self.manifest.fetch_file(PUBLIC_FILE)?,
            Origin::File(path, bytes) => (path.clone(), bytes.clone()),
            Origin::Directory(trials) => {
                let [train, validation, test] = trials.parts.each_ref().map(|part| walks(&stack_trials(part), most));
                return Ok(Walks { train: train?, validation: validation?, test: test? });
            }
            Origin::PublicTrials(prefix) => {
                let names = self.manifest.list_files(prefix).into_iter();
                let trials =
                    names.map(|name| Trial::parse(&self.manifest.fetch_file(name)?.1)).collect::<Result<Vec<_>>>()?;
                return Ok(Walks {
                    train: walks(&stack_trials(&trials), most)?,
                    validation: Vec::new(),
                    test: Vec::new(),
                });
            }
        };
        let file = ArrayFile::from_bytes(&path, bytes)?;
        let read = |name: &str| {
            walks(&file.read(name)?, most)
                .with_context(|| format!("{}: the array {name} cannot be used", path.display()))
        };
        let (train, validation, test) = (read("Xtr")?, read("Xval")?, read("Xtest")?);
        let widths = [&train, &validation, &test].map(|walks| walks[0].width());
        ensure!(
            widths == [widths[0]; 3],
            "{}: Xtr, Xval and Xtest have {widths:?} channels, but must have the same number",
            path.display()
        );
        Ok(Walks { train, validation, test })
    }
}

fn stack_trials(trials: &[Trial]) -> Array<f64> {
    let shape = [trials.len(), FRAMES, trials[0].channels.len() / FRAMES];
    Array::new(&shape, trials.iter().flat_map(|trial| trial.channels.clone()).collect())
}

fn walks(array: &Array<f64>, most: Option<usize>) -> Result<Vec<Series>> {
    let [count @ (1..), (FRAMES..), channels @ (1..)] = array.shape[..] else {
        bail!("its shape is {:?}, but must be [sequences, at least {FRAMES} frames, channels]", array.shape);
    };
    let walk = |index: usize| {
        let values: Vec<f32> = array.part(index)[..FRAMES * channels].iter().map(|&value| value as f32).collect();
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            bail!(
                "sequence {index}, frame {}, channel {} is {}; the protocol scores every value, so fill it in",
                at / channels,
                at % channels,
                values[at]
            );
        }
        Ok(Series::new((0..FRAMES).map(time).collect(), values, channels)?)
    };
    (0..count.min(most.unwrap_or(count))).map(walk).collect()
}

/// Walks in the file's units.
pub struct Walks {
    pub train: Vec<Series>,
    pub validation: Vec<Series>,
    pub test: Vec<Series>,
}

/// The frames that a setup trains on.
pub struct TrainingData {
    pub scale: Standardizer,
    /// The frames, on that scale.
    pub dataset: Dataset,
}

/// With `raw_units` the frames stay in the file's units. Otherwise they are divided by one common scale.
pub fn prepare_training_data(walks: &[Series], setup: Setup, raw_units: bool) -> Result<TrainingData> {
    let walks: Vec<Series> = walks.iter().map(|walk| walk.slice(0..setup.trained)).collect();
    let rows: Vec<f64> = walks.iter().flat_map(Series::values).map(|&value| value.into()).collect();
    let common = Standardizer::common(&rows, walks[0].width())?;
    let scale = if raw_units { Standardizer::identity(walks[0].width()) } else { common };
    let scaled = walks.iter().map(|walk| on_scale(&scale, walk)).collect::<Result<_>>()?;
    Ok(TrainingData { scale, dataset: Dataset::new(scaled)? })
}

pub fn on_scale(scale: &Standardizer, walk: &Series) -> Result<Series> {
    Ok(Series::new(walk.times().to_vec(), scale.apply(walk.values()), walk.width())?)
}
