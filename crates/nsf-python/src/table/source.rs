//! A table argument: batches in memory, or a file.

use std::path::PathBuf;

use anyhow::Result;
use nsf_forecast::{Choice, Columns, Model, Observations, ParseOptions};
use pyo3::prelude::*;

use super::{KeyTypes, Table};

/// Where a table comes from.
#[derive(FromPyObject)]
pub enum Source {
    /// Arrow batches.
    Memory(Py<Table>),
    /// A file of any format that the command reads.
    File(PathBuf),
}

/// `name` is the parameter that gave `table`, for messages.
fn convert_table(table: &Py<Table>, name: &str, options: ParseOptions) -> Result<nsf_forecast::Table> {
    nsf_forecast::Table::from_batches(name, &table.get().batches, options)
}

impl Source {
    /// The series to fit.
    pub fn read(&self, choice: &Choice) -> Result<Observations> {
        match self {
            Self::Memory(table) => {
                Observations::from_table(&convert_table(table, "table", choice.conventions.clone())?, choice)
            }
            Self::File(path) => Observations::read(path, choice),
        }
    }

    /// Series with the columns of `model`. `name` is the parameter that gave them.
    pub fn read_for(&self, model: &Model, name: &str, options: ParseOptions) -> Result<Observations> {
        match self {
            Self::Memory(table) => model.read_table(convert_table(table, name, options)?),
            Self::File(path) => model.read(path, options),
        }
    }

    /// Other times for the series of `history`.
    pub fn read_future(&self, history: &Observations) -> Result<Observations> {
        match self {
            Self::Memory(table) => history.read_future_table(convert_table(table, "at", ParseOptions::default())?),
            Self::File(path) => history.read_future(path),
        }
    }

    /// The types of the `columns` that were taken as its time and its series.
    pub fn find_key_types(&self, columns: &Columns) -> KeyTypes {
        match self {
            Self::Memory(table) => KeyTypes::find(table.get().batches[0].schema_ref(), columns),
            Self::File(_) => KeyTypes::default(),
        }
    }
}
