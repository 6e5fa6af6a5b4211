//! Atomic writes: after any failure, a kill included, the old file is as it was.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

/// The longest chain of symbolic links that is followed.
const MAX_LINKS: usize = 40;

/// A file that cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct WriteError {
    /// The file.
    pub path: PathBuf,
    /// The cause.
    pub problem: String,
}

impl WriteError {
    fn from_io(path: &Path, error: &std::io::Error) -> Self {
        Self { path: path.to_owned(), problem: format!("cannot be written: {error}") }
    }
}

/// Replaces the file at `path` with what `write` produces, and creates its directory if necessary.
/// A symbolic link stays, and its target is replaced. On Linux the temporary file has no name until it is complete.
pub fn write_atomic_with<E: From<WriteError>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let mut temporary = open_temporary_file(path)?;
    write(temporary.as_file_mut())?;
    Ok(temporary.commit().map_err(|error| WriteError::from_io(path, &error))?)
}

/// Replaces the file at `path` with `bytes`, as [`write_atomic_with`] does.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), WriteError> {
    write_atomic_with(path, |file| file.write_all(bytes).map_err(|error| WriteError::from_io(path, &error)))
}

/// Fails if [`write_atomic_with`] could not start on `path`. Call it before a long computation.
pub fn check_writable(path: &Path) -> Result<(), WriteError> {
    open_temporary_file(path).map(drop)
}

/// The file that `path` leads to through symbolic links. It need not exist.
fn resolve_links(path: &Path) -> Result<PathBuf, WriteError> {
    let follow_link = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let target =
        std::iter::successors(Some(path.to_owned()), follow_link).take(MAX_LINKS).find(|path| !path.is_symlink());
    target.ok_or_else(|| WriteError { path: path.to_owned(), problem: "is a loop of symbolic links; remove it".into() })
}

fn open_temporary_file(path: &Path) -> Result<AtomicWriteFile, WriteError> {
    let target = resolve_links(path)?;
    let directory = target.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(directory).map_err(|error| WriteError::from_io(path, &error))?;
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        let problem = "is a directory, a pipe or a device; name a file instead".into();
        return Err(WriteError { path: path.to_owned(), problem });
    }
    AtomicWriteFile::open(target).map_err(|error| WriteError::from_io(path, &error))
}
