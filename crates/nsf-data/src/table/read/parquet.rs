//! Reads a Parquet file, one column at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use scoped_tls::scoped_thread_local;

use super::arrow::convert_field;
use crate::table::column::Column;
use crate::table::{Table, check_size};

const CORRUPT: &str = "it is no complete Parquet file that can be read; copy it again, or save it as CSV";
const BATCH_ROWS: usize = 1 << 16;

pub(super) fn parse(bytes: Vec<u8>) -> Result<Table> {
    let bytes = Bytes::from(bytes);
    let metadata = run_decoder(|| Ok(ArrowReaderMetadata::load(&bytes, Default::default())?))?;
    let row_count = usize::try_from(metadata.metadata().file_metadata().num_rows()).context(CORRUPT)?;
    let fields = metadata.schema().fields();
    check_size(row_count, fields.len())?;
    let read_column = |index: usize| {
        if fields[index].data_type().is_nested() {
            return Ok(Column::Unsupported(row_count));
        }
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [index]))
            .with_batch_size(BATCH_ROWS)
            .build()?;
        let chunks = reader.take(row_count.div_ceil(BATCH_ROWS) + 1).map(|batch| Ok(batch?.column(0).clone()));
        let column = convert_field(&fields[index], &chunks.collect::<Result<Vec<_>>>()?);
        ensure!(
            column.len() == row_count,
            "the column {} has {} of {row_count} rows",
            fields[index].name(),
            column.len()
        );
        Ok(column)
    };
    let columns =
        (0..fields.len()).map(|index| Ok((fields[index].name().clone(), run_decoder(|| read_column(index))?)));
    Ok(Table::from_columns(columns.collect::<Result<Vec<_>>>()?))
}

scoped_thread_local!(static IS_DECODING: ());

/// Whether this thread is inside the Parquet decoder, whose panics become errors. A program's panic hook can use it
/// to stay silent.
pub fn is_decoding_parquet() -> bool {
    IS_DECODING.is_set()
}

/// The decoder panics on some corrupt files.
fn run_decoder<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(|| IS_DECODING.set(&(), decode))).ok().context(CORRUPT)?.context(CORRUPT)
}
