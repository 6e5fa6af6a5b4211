//! Tables in memory, as Arrow batches.

mod columns;
mod key_types;
mod source;
mod stream;

use arrow_array::RecordBatch;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use self::columns::{Column, export_columns, import_columns};
pub use self::key_types::KeyTypes;
pub use self::source::Source;

/// At least one batch. All have one schema.
#[pyclass(frozen, module = "nsf._core")]
pub struct Table {
    batches: Vec<RecordBatch>,
}

#[pymethods]
impl Table {
    #[staticmethod]
    fn import_stream(capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        Ok(Self { batches: stream::import_stream(capsule)? })
    }

    #[staticmethod]
    fn import_columns(columns: Vec<Column>) -> PyResult<Self> {
        Ok(Self { batches: vec![import_columns(&columns)?] })
    }

    fn export_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        stream::export_stream(py, self.batches.clone())
    }

    fn export_columns<'py>(&self, py: Python<'py>) -> PyResult<Vec<Column<'py>>> {
        export_columns(py, &self.batches)
    }

    fn count_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }
}
