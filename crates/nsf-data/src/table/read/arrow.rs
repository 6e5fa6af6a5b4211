//! Converts Arrow arrays to columns of numbers, text and times.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, downcast_integer};
use arrow_schema::{DataType, Field, TimeUnit};
use uuid::Uuid;

use super::period::{convert_periods, find_frequency};
use crate::table::column::{Column, TextColumn};
use crate::{DAY, DateFormat};

/// Every integer up to this size is an `f64`.
const MAX_EXACT_INTEGER: u128 = 1 << 53;

/// The `chunks` of one column, end to end.
pub(super) fn convert_field(field: &Field, chunks: &[ArrayRef]) -> Column {
    match (convert_column(field.data_type(), chunks), find_frequency(field)) {
        (Column::Integers(ordinals), Some(frequency)) => {
            convert_periods(&frequency, &ordinals).unwrap_or(Column::Unsupported(ordinals.len()))
        }
        (column, _) => column,
    }
}

fn convert_column(data_type: &DataType, chunks: &[ArrayRef]) -> Column {
    macro_rules! integers {
        ($type:ty) => {
            convert_integers(|| iterate::<$type>(chunks).map(|cell| cell.map(i128::from)))
        };
    }
    macro_rules! text {
        ($array:ident => $cells:expr) => {
            Column::Text(chunks.iter().flat_map(|$array| $cells).collect())
        };
    }
    match data_type {
        DataType::Null => text!(array => std::iter::repeat_n(None::<&str>, array.len())),
        DataType::Utf8 => text!(array => array.as_string::<i32>()),
        DataType::LargeUtf8 => text!(array => array.as_string::<i64>()),
        DataType::Utf8View => text!(array => array.as_string_view()),
        DataType::Binary => text!(array => array.as_binary::<i32>().iter().map(decode_text)),
        DataType::LargeBinary => text!(array => array.as_binary::<i64>().iter().map(decode_text)),
        DataType::BinaryView => text!(array => array.as_binary_view().iter().map(decode_text)),
        DataType::FixedSizeBinary(16) => {
            text!(array => array.as_fixed_size_binary().iter().map(|cell| Uuid::from_slice(cell?).ok()))
        }
        DataType::Boolean => Column::Booleans(to_floats(chunks.iter().flat_map(|array| array.as_boolean()), f64::from)),
        DataType::Float16 => Column::Floats(to_floats(iterate::<Float16Type>(chunks), f64::from)),
        DataType::Float32 => Column::Floats(to_floats(iterate::<Float32Type>(chunks), f64::from)),
        DataType::Float64 => Column::Floats(to_floats(iterate::<Float64Type>(chunks), f64::from)),
        DataType::Decimal32(_, scale) => convert_decimals::<Decimal32Type>(chunks, *scale),
        DataType::Decimal64(_, scale) => convert_decimals::<Decimal64Type>(chunks, *scale),
        DataType::Decimal128(_, scale) => convert_decimals::<Decimal128Type>(chunks, *scale),
        DataType::Decimal256(_, scale) => convert_decimals::<Decimal256Type>(chunks, *scale),
        DataType::Date32 => {
            let seconds = to_floats(iterate::<Date32Type>(chunks), |days| f64::from(days) * DAY);
            Column::Dates(seconds, DateFormat::iso(false, false))
        }
        DataType::Date64 => Column::Dates(to_seconds(chunks, TimeUnit::Millisecond), DateFormat::iso(false, false)),
        DataType::Timestamp(unit, zone) => {
            let seconds = to_seconds(chunks, *unit);
            // Timestamps that are all midnight are dates, as a CSV file has them.
            let has_time = zone.is_some() || seconds.iter().any(|time| (time % DAY).abs() > 0.0);
            let format = DateFormat::iso(has_time, zone.is_some());
            // The instants are right even if the zone's name is unknown.
            let zone = zone.as_deref().and_then(|name| name.trim_start_matches("dateutil/").parse().ok());
            Column::Dates(seconds, zone.into_iter().fold(format, DateFormat::with_time_zone))
        }
        DataType::Duration(unit) => Column::Durations(to_seconds(chunks, *unit)),
        DataType::Time32(unit) | DataType::Time64(unit) => {
            let format = DateFormat::new("", "%T%.f");
            let seconds = to_seconds(chunks, *unit);
            Column::Text(seconds.into_iter().map(|time| format.write(time).ok()).collect())
        }
        DataType::Dictionary(_, value_type) => {
            let decode = |array: &ArrayRef| {
                let dictionary = array.as_any_dictionary();
                arrow_select::take::take(dictionary.values(), dictionary.keys(), None)
            };
            match chunks.iter().map(decode).collect::<Result<Vec<_>, _>>() {
                Ok(values) => convert_column(value_type, &values),
                Err(_) => Column::Unsupported(count_cells(chunks)),
            }
        }
        _ => downcast_integer! {
            data_type => (integers),
            _ => Column::Unsupported(count_cells(chunks)),
        },
    }
}

fn count_cells(chunks: &[ArrayRef]) -> usize {
    chunks.iter().map(|array| array.len()).sum()
}

fn decode_text(cell: Option<&[u8]>) -> Option<std::borrow::Cow<'_, str>> {
    cell.map(String::from_utf8_lossy)
}

fn iterate<T: ArrowPrimitiveType>(chunks: &[ArrayRef]) -> impl Iterator<Item = Option<T::Native>> {
    chunks.iter().flat_map(|array| array.as_primitive::<T>())
}

fn to_floats<T>(cells: impl Iterator<Item = Option<T>>, convert: impl Fn(T) -> f64) -> Vec<f64> {
    cells.map(|cell| cell.map_or(f64::NAN, &convert)).collect()
}

/// The cells of any type that counts `unit`s in a 32-bit or 64-bit integer.
fn to_seconds(chunks: &[ArrayRef], unit: TimeUnit) -> Vec<f64> {
    let per_second = match unit {
        TimeUnit::Second => 1.0,
        TimeUnit::Millisecond => 1e3,
        TimeUnit::Microsecond => 1e6,
        TimeUnit::Nanosecond => 1e9,
    };
    let convert = |array: &ArrayRef| {
        let data = array.to_data();
        let is_wide = data.data_type().primitive_width() == Some(8);
        let count = |row: usize| if is_wide { data.buffer::<i64>(0)[row] } else { data.buffer::<i32>(0)[row].into() };
        let counts = (0..data.len()).map(|row| data.is_valid(row).then(|| count(row)));
        to_floats(counts, |count| count as f64 / per_second)
    };
    chunks.iter().flat_map(convert).collect()
}

/// Integers that an `f64` cannot hold stay text, as they may be identifiers.
fn convert_integers<I: Iterator<Item = Option<i128>>>(cells: impl Fn() -> I) -> Column {
    if cells().flatten().all(|cell| cell.unsigned_abs() <= MAX_EXACT_INTEGER) {
        Column::Integers(to_floats(cells(), |cell| cell as f64))
    } else {
        Column::Text(cells().collect())
    }
}

/// A column of integral decimals stays text, as they may be identifiers with more digits than an `f64` holds.
fn convert_decimals<T: ArrowPrimitiveType<Native: Display>>(chunks: &[ArrayRef], scale: i8) -> Column {
    let digits = || iterate::<T>(chunks).map(|cell| Some(cell?.to_string()));
    let zeros = "0".repeat(scale.unsigned_abs().into());
    let to_integer = |digits: String| match scale {
        _ if digits == "0" => Some(digits),
        ..0 => Some(digits + &zeros),
        _ => digits.strip_suffix(&zeros).map(Into::into),
    };
    match digits()
        .map(|cell| cell.map_or(Some(None), |cell| to_integer(cell).map(Some)))
        .collect::<Option<TextColumn>>()
    {
        Some(integers) => Column::Text(integers),
        None => Column::Floats(to_floats(digits(), |cell| format!("{cell}e-{scale}").parse().unwrap_or(f64::NAN))),
    }
}
