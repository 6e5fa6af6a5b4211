//! Writes a table a batch of rows at a time: as CSV, Parquet or HDF5, atomically, or as Arrow batches in memory.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, UInt32Type};
use arrow_array::{
    ArrayRef, Date32Array, Float64Array, RecordBatch, StringArray, TimestampMicrosecondArray, UInt32Array,
};
use arrow_schema::DataType;
use nsf_base::file::write_atomic_with;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;

use super::text::is_formula;
use crate::{DAY, TimeFormat};

/// An HDF5 file is put together in memory, so it has a limit.
const MAX_HDF5_CELLS: usize = 20_000_000;
/// Rows of CSV that one task encodes.
const CSV_CHUNK_ROWS: usize = 8192;

/// One column of a batch.
#[derive(Clone, Debug)]
pub enum Cells {
    /// Distinct texts, and which of them each row has.
    Labels(Vec<String>, Vec<u32>),
    /// Distinct times, and which of them each row has.
    Times(TimeFormat, Vec<f64>, Vec<u32>),
    /// Integers.
    Counts(Vec<u32>),
    /// Numbers. A NaN is written as an empty cell.
    Numbers(Vec<f64>),
}

impl Cells {
    fn len(&self) -> usize {
        match self {
            Self::Labels(_, cells) | Self::Times(_, _, cells) | Self::Counts(cells) => cells.len(),
            Self::Numbers(cells) => cells.len(),
        }
    }
}

/// A batch of rows, as named columns.
pub type Rows = Vec<(String, Cells)>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Text(u8),
    Parquet,
    Hdf5,
}

/// Where a table goes.
#[derive(Clone, Debug)]
pub struct Destination {
    path: Option<PathBuf>,
    format: Format,
}

impl Destination {
    /// A file, in the format of its extension; or if none, standard output as CSV.
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let extension = path.map(|path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase());
        let format = match extension.as_deref() {
            None | Some("csv") => Format::Text(b','),
            Some("tsv") => Format::Text(b'\t'),
            Some("parquet" | "pq") => Format::Parquet,
            Some("h5" | "hdf5") => Format::Hdf5,
            Some(_) => bail!("a table's file must end in .csv, .tsv, .parquet or .h5"),
        };
        Ok(Self { path: path.map(Path::to_owned), format })
    }

    /// Fails if its format cannot hold so many cells.
    pub fn check_room(&self, cells: usize) -> Result<()> {
        ensure!(
            self.format != Format::Hdf5 || cells <= MAX_HDF5_CELLS,
            "the table has {cells} cells, but the limit for HDF5 is {MAX_HDF5_CELLS}; write .parquet or .csv"
        );
        Ok(())
    }

    /// Writes the batches, which all have the same columns.
    pub fn write(&self, batches: impl Iterator<Item = Result<Rows>>) -> Result<()> {
        match &self.path {
            Some(path) => write_atomic_with(path, |file| self.write_to(file, batches)),
            None => self.write_to(&mut std::io::stdout(), batches),
        }
    }

    fn write_to(&self, sink: &mut (impl Write + Send), mut batches: impl Iterator<Item = Result<Rows>>) -> Result<()> {
        let describe_failure =
            || format!("{} cannot be written", self.path.as_deref().unwrap_or(Path::new("the output")).display());
        let first = batches.next().context("there are no rows to write")??;
        let names = make_unique_names(&first, self.format);
        let mut batches = [Ok(first)].into_iter().chain(batches);
        match self.format {
            Format::Text(separator) => {
                let header: Vec<String> = names.iter().map(|name| encode_csv_field(name, separator)).collect();
                writeln!(sink, "{}", header.join(&char::from(separator).to_string())).with_context(describe_failure)?;
                batches.try_for_each(|rows| {
                    let chunks = encode_csv(&rows?, separator)?;
                    chunks.iter().try_for_each(|chunk| sink.write_all(chunk)).with_context(describe_failure)
                })
            }
            Format::Parquet => {
                let mut batches = batches.map(|rows| to_record_batch(&names, rows?, self.format));
                let first = batches.next().expect("it was put back")?;
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                let mut writer =
                    ArrowWriter::try_new(sink, first.schema(), Some(properties)).with_context(describe_failure)?;
                for batch in [Ok(first)].into_iter().chain(batches) {
                    writer.write(&batch?).with_context(describe_failure)?;
                }
                writer.close().map(drop).with_context(describe_failure)
            }
            Format::Hdf5 => {
                let batches = batches.map(|rows| to_record_batch(&names, rows?, self.format));
                sink.write_all(&encode_hdf5(&batches.collect::<Result<Vec<_>>>()?)?).with_context(describe_failure)
            }
        }
    }
}

/// The `batches` in memory, with the column types of Parquet output.
pub fn collect_record_batches(batches: impl Iterator<Item = Result<Rows>>) -> Result<Vec<RecordBatch>> {
    let convert = |rows: Rows| to_record_batch(&make_unique_names(&rows, Format::Parquet), rows, Format::Parquet);
    batches.map(|rows| convert(rows?)).collect()
}

fn make_unique_names(rows: &Rows, format: Format) -> Vec<String> {
    let mut names = Vec::new();
    for (name, _) in rows {
        let mut name = if matches!(format, Format::Text(_)) { escape_formula(name) } else { name.clone() };
        while names.contains(&name) {
            name.push('_');
        }
        names.push(name);
    }
    names
}

/// Text that a spreadsheet would evaluate gets the apostrophe that keeps it text.
fn escape_formula(text: &str) -> String {
    if is_formula(text) { format!("'{text}") } else { text.to_owned() }
}

/// `text` as one field of a CSV record: quoted if it is empty or has a special character.
pub fn encode_csv_field(text: &str, separator: u8) -> String {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).buffer_capacity(64).from_writer(Vec::new());
    writer.write_record([text]).expect("a vector takes any record");
    let mut field = String::from_utf8(writer.into_inner().expect("a vector takes any record")).expect("it was text");
    field.pop();
    field
}

/// The shortest text that parses back to `number`.
pub fn format_number(number: f64) -> String {
    zmij::Buffer::new().format(number).into()
}

/// The lines of a batch, in chunks. Each distinct label and time is encoded once.
fn encode_csv(rows: &Rows, separator: u8) -> Result<Vec<Vec<u8>>> {
    let encode_dictionary = |(_, cells): &(String, Cells)| match cells {
        Cells::Labels(labels, _) => {
            Ok(labels.iter().map(|label| encode_csv_field(&escape_formula(label), separator)).collect())
        }
        Cells::Times(format, times, _) => {
            times.par_iter().map(|&time| Ok(encode_csv_field(&format.write(time)?, separator))).collect()
        }
        _ => Ok(Vec::new()),
    };
    let dictionaries: Vec<Vec<String>> = rows.iter().map(encode_dictionary).collect::<Result<_>>()?;
    let row_count = rows[0].1.len();
    let encode_chunk = |chunk: usize| {
        let mut text = Vec::new();
        let mut float = zmij::Buffer::new();
        let mut integer = itoa::Buffer::new();
        for row in chunk * CSV_CHUNK_ROWS..row_count.min((chunk + 1) * CSV_CHUNK_ROWS) {
            for ((_, cells), dictionary) in rows.iter().zip(&dictionaries) {
                let field = match cells {
                    Cells::Labels(_, codes) | Cells::Times(_, _, codes) => &dictionary[codes[row] as usize],
                    Cells::Counts(counts) => integer.format(counts[row]),
                    Cells::Numbers(numbers) if numbers[row].is_nan() => "",
                    Cells::Numbers(numbers) => float.format(numbers[row]),
                };
                text.extend_from_slice(field.as_bytes());
                text.push(separator);
            }
            text.pop();
            text.push(b'\n');
        }
        text
    };
    Ok((0..row_count.div_ceil(CSV_CHUNK_ROWS)).into_par_iter().map(encode_chunk).collect())
}

fn to_record_batch(names: &[String], rows: Rows, format: Format) -> Result<RecordBatch> {
    let columns = names.iter().zip(rows).map(|(name, (_, cells))| Ok((name, to_array(cells, format)?, true)));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
}

fn to_array(cells: Cells, format: Format) -> Result<ArrayRef> {
    let decode_text = |labels: &[String], codes: &[u32]| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(codes.iter().map(|&code| &labels[code as usize])))
    };
    Ok(match cells {
        Cells::Labels(labels, codes) => decode_text(&labels, &codes),
        Cells::Counts(counts) => Arc::new(UInt32Array::from(counts)),
        Cells::Numbers(numbers) => {
            Arc::new(Float64Array::from_iter(numbers.into_iter().map(|number| (!number.is_nan()).then_some(number))))
        }
        Cells::Times(time_format, times, codes) => {
            let each = codes.iter().map(|&code| times[code as usize]);
            match (&time_format, format) {
                (TimeFormat::Numbers, _) => Arc::new(Float64Array::from_iter_values(each)),
                (TimeFormat::Dates(date_format), _) if date_format.epoch.is_some() => {
                    Arc::new(Float64Array::from_iter(each.map(|time| date_format.convert_to_count(time))))
                }
                (TimeFormat::Dates(date_format), Format::Parquet) if !date_format.has_time() => {
                    let zone = date_format.get_zone();
                    let days = each.map(|time| ((time + f64::from(zone.find_offset(time))) / DAY).round() as i32);
                    Arc::new(Date32Array::from_iter_values(days))
                }
                (TimeFormat::Dates(date_format), Format::Parquet) => {
                    let has_zone = date_format.is_zoned() || date_format.time_zone.is_some();
                    let array =
                        TimestampMicrosecondArray::from_iter_values(each.map(|time| (time * 1e6).round() as i64));
                    Arc::new(array.with_timezone_opt(has_zone.then(|| date_format.get_zone().to_string())))
                }
                _ => {
                    decode_text(&times.iter().map(|&time| time_format.write(time)).collect::<Result<Vec<_>>>()?, &codes)
                }
            }
        }
    })
}

/// An array for each column.
fn encode_hdf5(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut file = hdf5::FileBuilder::new();
    for (index, field) in batches[0].schema().fields().iter().enumerate() {
        // A slash would start a group.
        let array = file.create_dataset(&field.name().replace('/', "∕"));
        let chunks = batches.iter().map(|batch| batch.column(index));
        match field.data_type() {
            DataType::Utf8 => array
                .with_vlen_strings(&chunks.flat_map(|chunk| chunk.as_string::<i32>()).flatten().collect::<Vec<_>>()),
            DataType::UInt32 => array
                .with_data(&chunks.flat_map(|chunk| chunk.as_primitive::<UInt32Type>()).flatten().collect::<Vec<_>>()),
            _ => {
                let numbers = chunks.flat_map(|chunk| chunk.as_primitive::<Float64Type>());
                array.with_data(&numbers.map(|number| number.unwrap_or(f64::NAN)).collect::<Vec<_>>())
            }
        };
    }
    Ok(file.finish()?)
}
