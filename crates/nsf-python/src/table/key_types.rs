//! Returns a result's times and series in the types that they came in, so that it joins with its input.

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, make_array};
use arrow_schema::{DataType, Schema, TimeUnit};
use nsf_data::{DAY, Span};
use nsf_forecast::{ColumnNames, Columns};

use super::Table;
use crate::arguments::parse_argument;

/// The types of an input's key columns, where each is one column of a table in memory.
#[derive(Default)]
pub struct KeyTypes {
    pub time: Option<DataType>,
    series: Option<DataType>,
}

/// The 64-bit `integers` under another type of that width.
pub(super) fn reinterpret_integers(integers: Int64Array, data_type: DataType) -> Result<ArrayRef> {
    Ok(make_array(integers.into_data().into_builder().data_type(data_type).build()?))
}

/// The number of `unit`s in a time of `microseconds`, if it is an integer that fits.
fn count_units(microseconds: i64, unit: TimeUnit) -> Option<i64> {
    let divide = |divisor: i64| (microseconds % divisor == 0).then_some(microseconds / divisor);
    match unit {
        TimeUnit::Second => divide(1_000_000),
        TimeUnit::Millisecond => divide(1000),
        TimeUnit::Microsecond => Some(microseconds),
        TimeUnit::Nanosecond => microseconds.checked_mul(1000),
    }
}

/// `array` in the `source` column's type, with integers in 64 bits. There is none unless it holds every cell.
fn convert_array(array: &ArrayRef, source: &DataType) -> Option<ArrayRef> {
    let floats = || array.as_primitive::<Float64Type>().values().iter();
    let (integers, data_type): (Option<Vec<i64>>, _) = match (array.data_type(), source) {
        (DataType::Utf8, _) if source.is_integer() => {
            (array.as_string::<i32>().iter().map(|label| label?.parse().ok()).collect(), DataType::Int64)
        }
        (DataType::Float64, _) if source.is_integer() => {
            let convert = |&time: &f64| (time as i64 as f64 == time).then_some(time as i64);
            (floats().map(convert).collect(), DataType::Int64)
        }
        (DataType::Float64, &DataType::Duration(unit)) => {
            (floats().map(|seconds| count_units((seconds * 1e6).round() as i64, unit)).collect(), source.clone())
        }
        (DataType::Date32, &DataType::Timestamp(unit, None)) => {
            let days = array.as_primitive::<Date32Type>().values().iter();
            (days.map(|&day| count_units(i64::from(day) * DAY as i64 * 1_000_000, unit)).collect(), source.clone())
        }
        (DataType::Timestamp(_, zone), &DataType::Timestamp(unit, _)) => {
            let times = array.as_primitive::<TimestampMicrosecondType>().values().iter();
            (times.map(|&time| count_units(time, unit)).collect(), DataType::Timestamp(unit, zone.clone()))
        }
        _ => return None,
    };
    reinterpret_integers(integers?.into(), data_type).ok()
}

impl KeyTypes {
    /// Those of the time and the series of `columns` in `schema`.
    pub fn find(schema: &Schema, columns: &Columns) -> Self {
        let find_type = |name: &String| {
            let field = schema.fields().iter().find(|field| field.name().trim() == name)?;
            match field.data_type() {
                _ if field.extension_type_name().is_some() => None,
                DataType::Dictionary(_, value_type) => Some((**value_type).clone()),
                data_type => Some(data_type.clone()),
            }
        };
        Self {
            time: find_type(&columns.time).filter(|_| columns.time_parts.is_none()),
            series: if let Some(ColumnNames::One(name)) = &columns.series { find_type(name) } else { None },
        }
    }

    /// The span of the parameter `name`. A time column of durations is read as plain seconds, and so is its span.
    pub fn parse_span(&self, name: &'static str, text: &str) -> Result<Span> {
        let span: Span = parse_argument(name, text)?;
        Ok(if matches!(self.time, Some(DataType::Duration(_))) { Span::Number(span.length()) } else { span })
    }

    /// The table of a result's `batches`, with each key column converted if all of its cells can be.
    pub fn restore(&self, batches: Vec<RecordBatch>) -> Result<Table> {
        let schema = batches[0].schema();
        let restore_column = |(index, name): (usize, &String)| -> Vec<ArrayRef> {
            let chunks = batches.iter().map(|batch| batch.column(index));
            let source = match name.as_str() {
                "series" => self.series.as_ref(),
                "time" => self.time.as_ref(),
                "origin" if index == 0 => self.time.as_ref(),
                _ => None,
            };
            let converted =
                source.and_then(|source| chunks.clone().map(|chunk| convert_array(chunk, source)).collect());
            converted.unwrap_or_else(|| chunks.cloned().collect())
        };
        let names = || schema.fields().iter().map(|field| field.name());
        let columns: Vec<_> = names().enumerate().map(restore_column).collect();
        let build_batch = |index: usize| {
            RecordBatch::try_from_iter_with_nullable(
                names().zip(&columns).map(|(name, chunks)| (name, chunks[index].clone(), true)),
            )
        };
        Ok(Table { batches: (0..batches.len()).map(build_batch).collect::<Result<_, _>>()? })
    }
}
