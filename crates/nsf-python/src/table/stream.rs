//! The Arrow C stream interface, through Python's capsules.

use std::ffi::CStr;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::DataError;

const CAPSULE_NAME: &CStr = c"arrow_array_stream";

/// Reads the stream in `capsule` to its end. A stream without a batch gives an empty one.
#[expect(unsafe_code, reason = "the capsule holds a C struct")]
pub fn import_stream(capsule: &Bound<PyCapsule>) -> PyResult<Vec<RecordBatch>> {
    let pointer = capsule.pointer_checked(Some(CAPSULE_NAME))?;
    // SAFETY: by the Arrow PyCapsule protocol, a capsule of this name points to an `ArrowArrayStream`. `from_raw`
    // leaves a released one in its place, so the capsule's destructor does not release it again.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
    let batches = capsule.py().detach(|| {
        let reader = RecordBatchStreamReader::try_new(stream)?;
        let empty = RecordBatch::new_empty(reader.schema());
        reader.collect::<Result<Vec<_>, _>>().map(|batches| if batches.is_empty() { vec![empty] } else { batches })
    });
    batches.map_err(|error| {
        DataError::new_err(format!(
            "the Arrow stream cannot be read as a table ({error}); pass named columns of standard types"
        ))
    })
}

/// A capsule with a stream of the `batches`, of which there is at least one.
pub fn export_stream(py: Python<'_>, batches: Vec<RecordBatch>) -> PyResult<Bound<'_, PyCapsule>> {
    let schema = batches[0].schema();
    let reader = RecordBatchIterator::new(batches.into_iter().map(Ok), schema);
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), CAPSULE_NAME)
}
