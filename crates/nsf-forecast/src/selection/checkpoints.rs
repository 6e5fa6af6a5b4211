//! The directory in which a fit keeps a checkpoint for each flow in training.
//!
//! A lock gives it to one fit at a time. Another fit to the same output runs without checkpoints.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use nsf_core::Checkpoints;

use crate::{Observations, Settings};

const SUFFIX: &str = ".checkpoint";
const LOCK_NAME: &str = "lock";
const INTERVAL: Duration = Duration::from_millis(500);
/// It starts the label of every checkpoint that this model format can resume from.
const LABEL_PREFIX: &str = "format 2: ";

pub(super) struct CheckpointDirectory<'a> {
    path: &'a Path,
    /// Names the data and the settings, so that a checkpoint of others is refused.
    label: String,
    _lock: File,
}

/// Creates the directory at `path` and locks it. The lock ends with the file, or with the process.
fn lock_directory(path: &Path) -> std::io::Result<File> {
    std::fs::create_dir_all(path)?;
    let lock = File::create(path.join(LOCK_NAME))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Err(std::io::Error::other("another fit is using it")),
        // Some file systems have no locks.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(lock),
    }
}

impl Drop for CheckpointDirectory<'_> {
    /// Removes the directory, unless it has checkpoints or other files.
    fn drop(&mut self) {
        _ = std::fs::remove_file(self.path.join(LOCK_NAME));
        _ = std::fs::remove_dir(self.path);
    }
}

impl<'a> CheckpointDirectory<'a> {
    /// The directory that `settings` name, emptied unless the fit resumes from it.
    pub fn open(data: &Observations, settings: &'a Settings, warnings: &mut Vec<String>) -> Result<Option<Self>> {
        let Some(path) = settings.checkpoints.as_deref() else { return Ok(None) };
        let lock = match lock_directory(path) {
            Ok(lock) => lock,
            Err(error) => {
                warnings.push(format!("the fit kept no checkpoints in {}: {error}", path.display()));
                return Ok(None);
            }
        };
        let numbers =
            data.records.iter().flat_map(|record| record.times.iter().chain(&record.values).chain(&record.controls));
        let options = format!(
            "{} {:?} {:?} {:?}",
            serde_json::to_string(&(settings, &data.clock, &data.columns.covariates))?,
            settings.season,
            settings.bounds,
            data.columns.log
        );
        let bytes: Vec<u8> = options.bytes().chain(numbers.flat_map(|number| number.to_le_bytes())).collect();
        let directory = Self { path, label: format!("{LABEL_PREFIX}{}", nsf_base::sha256(&bytes)), _lock: lock };
        let is_outdated =
            |file: PathBuf| Checkpoints::read_label(&file).is_ok_and(|label| !label.starts_with(LABEL_PREFIX));
        let must_restart = settings.resume && directory.list_files().any(is_outdated);
        if must_restart {
            warnings.push(format!(
                "the checkpoints in {} were of the models of format 1, so the fit restarted",
                path.display()
            ));
        }
        if must_restart || !settings.resume {
            directory.clear()?;
        }
        Ok(Some(directory))
    }

    fn list_files(&self) -> impl Iterator<Item = PathBuf> {
        // Where a temporary file needs a name, that is .NAME.XXXXXX
        let is_own = |name: &str| name.ends_with(SUFFIX) || name.starts_with('.') && name.contains(SUFFIX);
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        entries.filter(move |entry| is_own(&entry.file_name().to_string_lossy())).map(|entry| entry.path())
    }

    /// Removes the checkpoints.
    pub fn clear(&self) -> Result<()> {
        Ok(self.list_files().try_for_each(std::fs::remove_file)?)
    }

    pub fn get_checkpoints(&self, name: &str) -> Checkpoints {
        let path = self.path.join(name.replace(", ", "-").replace(' ', "-") + SUFFIX);
        Checkpoints { path, label: self.label.clone(), every: INTERVAL }
    }
}
