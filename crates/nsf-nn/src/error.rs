//! The errors of this crate and of the models built on it.

use std::path::{Path, PathBuf};

use nsf_base::file::WriteError;

/// What went wrong, with the remedy where there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or a setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// Training met a run of steps whose loss or gradient was not finite.
    #[error(
        "training diverged: the {run} steps up to step {step} had no finite loss or gradient; \
         lower the learning rate (now {learning_rate}) or rescale the data to a spread near 1"
    )]
    Diverged {
        /// The last step tried.
        step: usize,
        /// How many steps in a row failed.
        run: usize,
        /// The configured peak learning rate.
        learning_rate: f64,
    },
    /// Training reached its deadline. Its checkpoint, if it keeps one, holds all steps so far.
    #[error("training stopped at its deadline, after {step_count} steps")]
    Deadline {
        /// The steps done.
        step_count: usize,
    },
    /// The caller cancelled the work. A training run's checkpoint, if it keeps one, holds all steps so far.
    #[error("the work was cancelled")]
    Cancelled,
    /// A file could not be read, written or understood.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
}

impl Error {
    /// An error about the file at `path`.
    pub fn file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }
}

impl From<WriteError> for Error {
    fn from(WriteError { path, problem }: WriteError) -> Self {
        Self::File { path, problem }
    }
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns [`Error::Invalid`] with the formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)).into());
        }
    };
}
