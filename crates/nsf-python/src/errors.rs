//! The libraries' errors as Python's exceptions.

use nsf_forecast::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
use pyo3::{PyErr, import_exception};

import_exception!(nsf._errors, DataError);
import_exception!(nsf._errors, NsfWarning);
import_exception!(nsf._errors, TrainingError);
import_exception!(nsf._errors, UsageError);

/// A library's error that has an exception.
pub trait IntoException {
    /// The exception, with the same message.
    fn into_exception(self) -> PyErr;
}

impl IntoException for anyhow::Error {
    fn into_exception(self) -> PyErr {
        let error = Error::from(self);
        let message = error.to_string();
        match error {
            Error::Usage(_) => UsageError::new_err(message),
            Error::Data(_) => DataError::new_err(message),
            // `OSError` chooses its subclass by the code.
            Error::Io { code: Some(code), .. } => PyOSError::new_err((code, message)),
            Error::Io { code: None, .. } => PyOSError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        }
    }
}

impl IntoException for nsf_core::Error {
    fn into_exception(self) -> PyErr {
        let message = self.to_string();
        match self {
            Self::Invalid(_) => UsageError::new_err(message),
            Self::File { .. } => DataError::new_err(message),
            Self::Cancelled => PyKeyboardInterrupt::new_err(message),
            _ => TrainingError::new_err(message),
        }
    }
}

/// The exception for a model that cannot be saved.
pub fn describe_write_failure(error: impl ToString) -> PyErr {
    PyOSError::new_err(error.to_string())
}
