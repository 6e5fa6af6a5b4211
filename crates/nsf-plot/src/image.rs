//! An encoded figure in memory, and its way to a file.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use nsf_base::file::write_atomic_with;

/// How a figure is encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImageFormat {
    /// Pixels, with text in the embedded font.
    Png,
    /// Vectors, with text as text.
    Svg,
}

impl ImageFormat {
    /// SVG if the name ends so, and otherwise PNG.
    pub fn from_path(path: &Path) -> Self {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")) {
            Self::Svg
        } else {
            Self::Png
        }
    }
}

/// An encoded figure.
#[derive(Clone, Debug)]
pub struct Image {
    /// The contents of its file.
    pub bytes: Vec<u8>,
    /// What its numbered labels stand for, if the font lacks some of its text.
    pub warning: Option<String>,
}

impl Image {
    /// Writes it atomically, together with another output. `write_other` runs once the image is on disk under a
    /// temporary name, and `path` is replaced only if it succeeds. So a failure of either leaves both as they were.
    pub fn save_with(&self, path: &Path, write_other: impl FnOnce() -> Result<()>) -> Result<()> {
        write_atomic_with(path, |file| {
            let written = file.write_all(&self.bytes).and_then(|()| file.sync_all());
            written.with_context(|| format!("{} cannot be written", path.display()))?;
            write_other()
        })
    }
}
