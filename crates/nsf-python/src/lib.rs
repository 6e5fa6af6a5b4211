//! `nsf._core`, the extension module of the Python package. It converts arguments, results and errors.
//!
//! The public interface, with its defaults and docstrings, is in `python/nsf`.

mod arguments;
mod errors;
mod execution;
mod figure;
mod flow;
mod model;
mod table;

#[pyo3::pymodule(name = "_core")]
mod extension {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::execution::{Execution, initialize};
    #[pymodule_export]
    use crate::figure::write_atomic;
    #[pymodule_export]
    use crate::flow::{ArrayModel, is_array_model_file};
    #[pymodule_export]
    use crate::model::{Model, run_backtest};
    #[pymodule_export]
    use crate::table::Table;

    #[pymodule_init]
    fn add_version(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
