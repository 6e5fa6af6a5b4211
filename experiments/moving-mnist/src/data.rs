//! Where digits come from, and the clips and tracks made of them. A clip follows from its part and its number.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use nsf_base::sha256;
use nsf_core::Stream;
use nsf_data::{Array, write_hdf5};
use nsf_datasets::clip::{Clip, Corners, FRAME, corners};
use nsf_datasets::{ArrayFile, Digits, Manifest};
use nsf_video::Track;
use serde::{Deserialize, Serialize};

/// Frames in a training clip, in a context, and in a forecast.
pub const FRAMES: usize = 25;
/// Frames in a tracked training clip: a context and a whole forecast.
pub const TRACK_FRAMES: usize = 2 * FRAMES;
const FILES: [&str; 4] = [
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// The training clips
    Train,
    /// Other clips of the training digits
    Validation,
    /// Clips of the test digits
    Test,
}

impl Part {
    pub fn stream(self, number: usize) -> Stream {
        Stream::new(0).named(&format!("{self:?}")).numbered(number as u64)
    }
}

enum Origin {
    Public,
    Workspace(Vec<(PathBuf, Vec<u8>)>),
    StandIns,
}

pub struct Source {
    manifest: Manifest,
    origin: Origin,
    pub checksum: String,
    /// The credit for the digits, if they are MNIST's.
    pub credit: Option<String>,
}

impl Source {
    pub fn new(own: Option<&Path>, stand_ins: bool) -> Result<Self> {
        let manifest = Manifest::public()?;
        let entries = FILES.iter().map(|name| manifest.entry(&format!("mnist/{name}"))).collect::<Result<Vec<_>>>()?;
        let public: String = entries.iter().map(|entry| entry.sha256.as_str()).collect();
        let (checksums, origin) = match own {
            Some(directory) => {
                let read = |path: PathBuf| {
                    let bytes = std::fs::read(&path).with_context(|| {
                        format!("{} cannot be read; --data takes a folder with {}", path.display(), FILES.join(", "))
                    })?;
                    Ok((path, bytes))
                };
                let files = FILES.iter().map(|name| read(directory.join(name))).collect::<Result<Vec<_>>>()?;
                (files.iter().map(|(_, bytes)| sha256(bytes)).collect(), Origin::Workspace(files))
            }
            None if stand_ins => (String::new(), Origin::StandIns),
            None => (public.clone(), Origin::Public),
        };
        let credit = (checksums == public).then(|| entries[0].credit.clone());
        Ok(Self { manifest, origin, checksum: sha256(checksums.as_bytes()), credit })
    }

    pub fn digits(&self, part: Part) -> Result<Digits> {
        let first = if part == Part::Test { 2 } else { 0 };
        let [images, labels] = match &self.origin {
            Origin::StandIns => return Ok(Digits::stand_ins(100, &mut Stream::new(first as u64))),
            Origin::Workspace(files) => [first, first + 1].map(|index| Ok(files[index].clone())),
            Origin::Public => {
                [first, first + 1].map(|index| self.manifest.fetch_file(&format!("mnist/{}", FILES[index])))
            }
        };
        let (images, labels) = (images?, labels?);
        Digits::from_idx((&images.0, &images.1), (&labels.0, &labels.1))
    }

    /// Writes `frames` [clips, 50, 64, 64], `corners` [clips, 50, 2 digits, 2] and `classes` [clips, 2], all as bytes.
    pub fn export(&self, part: Part, count: usize, path: &Path) -> Result<()> {
        let digits = self.digits(part)?;
        let clips: Vec<Clip> = (0..count).map(|number| Clip::new(&digits, 2 * FRAMES, part.stream(number))).collect();
        let frames = clips.iter().flat_map(Clip::frames).map(|pixel| (255.0 * pixel).round() as u8).collect();
        let places =
            clips.iter().flat_map(|clip| &clip.path).flat_map(corners).flatten().map(|place| place as u8).collect();
        write_hdf5(
            path,
            &[
                ("frames", &Array::new(&[count, 2 * FRAMES, FRAME, FRAME], frames)),
                ("corners", &Array::new(&[count, 2 * FRAMES, 2, 2], places)),
                ("classes", &Array::new(&[count, 2], clips.iter().flat_map(|clip| clip.classes).collect())),
            ],
        )
    }
}

/// What the tracker finds in the first `count` training clips, cached at `path` as `corners` [clips, 50, 2, 2].
pub fn load_tracks(digits: &Digits, count: usize, path: &Path) -> Result<Vec<Corners>> {
    let coordinates: Vec<i32> = match ArrayFile::open(path).and_then(|file| file.read("corners")) {
        Ok(cached) => cached.values.into_iter().map(|coordinate| coordinate as i32).collect(),
        // A cache that cannot be read is simply made again.
        Err(_) => {
            let track_clip = |&number: &usize| {
                Track::fit(&Clip::new(digits, TRACK_FRAMES, Part::Train.stream(number)).frames()).corners
            };
            let found = nsf_nn::map_parallel(&Vec::from_iter(0..count), count, track_clip)?.concat().concat().concat();
            let found = Array::new(&[count, TRACK_FRAMES, 2, 2], found);
            write_hdf5(path, &[("corners", &found)])?;
            found.values
        }
    };
    Ok(coordinates.as_chunks().0.as_chunks().0.to_vec())
}
