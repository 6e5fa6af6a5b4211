//! Between NumPy's columns and Arrow's, for the tables that have no Arrow stream of their own.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, LargeStringArray, RecordBatch, StructArray,
};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::key_types::reinterpret_integers;
use crate::errors::{DataError, IntoException};

/// NumPy's missing time.
const NOT_A_TIME: i64 = i64::MIN;
const TIME_UNITS: [(&str, TimeUnit); 4] = [
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
];

/// The `Column` of `nsf/_table/columns.py`, which describes its fields.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Column<'py> {
    name: String,
    kind: String,
    values: Bound<'py, PyAny>,
    unit: Option<String>,
    zone: Option<String>,
    codes: Option<Bound<'py, PyAny>>,
}

fn read_array<T: Element + Copy>(array: &Bound<PyAny>) -> PyResult<Vec<T>> {
    Ok(array.extract::<PyReadonlyArray1<T>>()?.as_array().to_vec())
}

fn describe_failure(error: impl std::fmt::Display) -> PyErr {
    DataError::new_err(format!("the columns form no table: {error}"))
}

impl Column<'_> {
    fn read_ticks(&self) -> PyResult<impl Iterator<Item = Option<i64>>> {
        Ok(read_array(&self.values)?.into_iter().map(|tick: i64| (tick != NOT_A_TIME).then_some(tick)))
    }

    fn convert_values(&self) -> PyResult<ArrayRef> {
        let unit = TIME_UNITS.into_iter().find(|&(name, _)| self.unit.as_deref() == Some(name)).map(|(_, unit)| unit);
        let convert_ticks = |data_type| {
            reinterpret_integers(self.read_ticks()?.collect(), data_type).map_err(IntoException::into_exception)
        };
        Ok(match (self.kind.as_str(), unit) {
            ("float", _) => Arc::new(Float64Array::from(read_array::<f64>(&self.values)?)),
            ("integer", _) => Arc::new(Int64Array::from(read_array::<i64>(&self.values)?)),
            ("boolean", _) => Arc::new(BooleanArray::from(read_array::<bool>(&self.values)?)),
            ("text", _) => Arc::new(LargeStringArray::from(self.values.extract::<Vec<String>>()?)),
            ("date", _) => Arc::new(Date32Array::from_iter(self.read_ticks()?.map(|days| i32::try_from(days?).ok()))),
            ("period", _) => convert_ticks(DataType::Int64)?,
            ("timestamp", Some(unit)) => convert_ticks(DataType::Timestamp(unit, self.zone.as_deref().map(Arc::from)))?,
            ("duration", Some(unit)) => convert_ticks(DataType::Duration(unit))?,
            _ => Arc::new(StructArray::new_empty_fields(self.values.len()?, None)),
        })
    }

    fn to_array(&self) -> PyResult<ArrayRef> {
        let values = self.convert_values()?;
        let Some(codes) = &self.codes else { return Ok(values) };
        let indices: Int64Array = read_array(codes)?.into_iter().map(|code: i64| (code >= 0).then_some(code)).collect();
        arrow_select::take::take(&values, &indices, None).map_err(describe_failure)
    }

    /// Periods have the metadata that pandas gives them in Arrow.
    fn to_field(&self, array: &ArrayRef) -> Field {
        let field = Field::new(&self.name, array.data_type().clone(), true);
        if self.kind != "period" {
            return field;
        }
        field.with_metadata(HashMap::from([
            ("ARROW:extension:name".to_owned(), "pandas.period".to_owned()),
            ("ARROW:extension:metadata".to_owned(), serde_json::json!({ "freq": self.unit }).to_string()),
        ]))
    }
}

/// The `columns`, which have one length, as a batch.
pub fn import_columns(columns: &[Column]) -> PyResult<RecordBatch> {
    let arrays = columns.iter().map(Column::to_array).collect::<PyResult<Vec<_>>>()?;
    let fields: Vec<_> = columns.iter().zip(&arrays).map(|(column, array)| column.to_field(array)).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(describe_failure)
}

fn collect_array<'py, T: Element>(py: Python<'py>, values: impl Iterator<Item = T>) -> Bound<'py, PyAny> {
    values.collect::<Vec<_>>().into_pyarray(py).into_any()
}

/// Equal labels share one string.
fn export_labels<'py, 'a>(py: Python<'py>, labels: impl Iterator<Item = &'a str>) -> Bound<'py, PyAny> {
    let mut strings = HashMap::new();
    let objects = labels
        .map(|label| strings.entry(label).or_insert_with(|| PyString::new(py, label)).clone().into_any().unbind());
    PyArray1::from_vec(py, objects.collect()).into_any()
}

fn export_column<'py>(py: Python<'py>, field: &Field, chunks: &[&ArrayRef]) -> PyResult<Column<'py>> {
    let export_ticks = || {
        let list_ticks = |chunk: &&ArrayRef| chunk.to_data().buffer::<i64>(0)[..chunk.len()].to_vec();
        collect_array(py, chunks.iter().flat_map(list_ticks))
    };
    let (kind, values) = match field.data_type() {
        DataType::Float64 => {
            let cells = chunks.iter().flat_map(|chunk| chunk.as_primitive::<Float64Type>());
            ("float", collect_array(py, cells.map(|cell| cell.unwrap_or(f64::NAN))))
        }
        DataType::UInt32 => {
            let cells = chunks.iter().flat_map(|chunk| chunk.as_primitive::<UInt32Type>().values());
            ("integer", collect_array(py, cells.map(|&cell| i64::from(cell))))
        }
        DataType::Date32 => {
            let cells = chunks.iter().flat_map(|chunk| chunk.as_primitive::<Date32Type>().values());
            ("date", collect_array(py, cells.map(|&cell| i64::from(cell))))
        }
        DataType::Utf8 => {
            ("text", export_labels(py, chunks.iter().flat_map(|chunk| chunk.as_string::<i32>()).flatten()))
        }
        DataType::LargeUtf8 => {
            ("text", export_labels(py, chunks.iter().flat_map(|chunk| chunk.as_string::<i64>()).flatten()))
        }
        DataType::Int64 => ("integer", export_ticks()),
        DataType::Timestamp(..) => ("timestamp", export_ticks()),
        DataType::Duration(_) => ("duration", export_ticks()),
        other => return Err(describe_failure(format!("no result has the type {other}"))),
    };
    let mut column =
        Column { name: field.name().clone(), kind: kind.into(), values, unit: None, zone: None, codes: None };
    if let DataType::Timestamp(unit, _) | DataType::Duration(unit) = field.data_type() {
        column.unit = TIME_UNITS.into_iter().find(|(_, known)| known == unit).map(|(name, _)| name.into());
    }
    if let DataType::Timestamp(_, zone) = field.data_type() {
        column.zone = zone.as_deref().map(String::from);
    }
    Ok(column)
}

/// The columns of a result's `batches`, of which there is at least one.
pub fn export_columns<'py>(py: Python<'py>, batches: &[RecordBatch]) -> PyResult<Vec<Column<'py>>> {
    let fields = batches[0].schema_ref().fields().iter().enumerate();
    fields
        .map(|(index, field)| {
            export_column(py, field, &Vec::from_iter(batches.iter().map(|batch| batch.column(index))))
        })
        .collect()
}
