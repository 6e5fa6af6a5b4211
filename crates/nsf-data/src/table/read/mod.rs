//! From bytes to columns. A file's format is known by its content, whatever its name.

mod arrow;
mod delimited;
mod hdf5;
mod header;
mod json;
mod parquet;
mod period;
mod records;
mod workbook;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;
use flate2::read::MultiGzDecoder;

pub use self::parquet::is_decoding_parquet;
use super::times::list_time_names;
use super::{Encoding, ParseOptions, Table, check_size};
use crate::{Hdf5File, Mention, message};

/// The largest file, after decompression.
const MAX_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "it is larger than the limit of 1 GiB; thin it or split it";
/// The signatures of zstd, xz, 7z and bzip2.
const OTHER_ARCHIVES: [&[u8]; 4] = [b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"7z\xbc\xaf", b"BZh9"];

fn read_limited(reader: impl Read, expected_size: u64) -> Result<Vec<u8>> {
    ensure!(expected_size <= MAX_BYTES, TOO_LARGE);
    let mut bytes = Vec::with_capacity(expected_size as usize + 1);
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, TOO_LARGE);
    Ok(bytes)
}

/// The text, in which every line ends in a line feed.
fn decode_text(bytes: Vec<u8>, encoding: Option<Encoding>) -> Result<String> {
    // A model's encoding also meets the UTF-8 tables that `nsf` writes.
    let encoding = encoding.filter(|encoding| !encoding.0.is_ascii_compatible() || str::from_utf8(&bytes).is_err());
    let (text, encoding, is_malformed) = encoding.map_or(encoding_rs::UTF_8, |encoding| encoding.0).decode(&bytes);
    // UTF-16 without a byte-order mark is valid UTF-8, with a NUL in each character.
    let (index, example) = match text.find('\0').filter(|&index| index < 2) {
        Some(index) => (Some(index), if index == 0 { "utf-16be" } else { "utf-16le" }),
        None => (is_malformed.then(|| text.find('\u{fffd}')).flatten(), "windows-1252"),
    };
    if let Some(index) = index {
        bail!(message![
            format!(
                "line {} is not {} text; name its encoding, as in ",
                1 + text[..index].matches('\n').count(),
                encoding.name()
            ),
            Mention::argument("encoding", example),
            ", or save it as \"CSV UTF-8\"",
        ]);
    }
    Ok(if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") } + "\n")
}

fn parse_bytes(mut bytes: Vec<u8>, time_names: &[&str], options: &ParseOptions) -> Result<Table> {
    if bytes.starts_with(b"\x1f\x8b") {
        bytes =
            read_limited(MultiGzDecoder::new(&bytes[..]), 0).map_err(|error| match error.is::<std::io::Error>() {
                true => error.context("it is no complete gzip file; copy it again"),
                false => error,
            })?;
    }
    match &bytes[..] {
        [b'P', b'A', b'R', b'1', ..] => parquet::parse(bytes),
        [b'P', b'K', 3, 4, ..] => workbook::parse(&bytes, time_names, options.sheet.as_deref()),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => bail!("it is an .xls or an encrypted workbook; save it as plain .xlsx or CSV"),
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] => bail!("it is a Feather file; save it as Parquet"),
        _ if OTHER_ARCHIVES.iter().any(|start| bytes.starts_with(start)) => {
            bail!("it is compressed, but not with gzip; unpack it")
        }
        _ if Hdf5File::has_signature(&bytes) => hdf5::parse(bytes),
        _ => match decode_text(bytes, options.encoding)? {
            text if json::is_json(&text) => json::parse(&text),
            text => delimited::parse(&text, time_names),
        },
    }
}

impl Table {
    /// Reads a file, or standard input if `path` is `-`.
    ///
    /// A line that has one of the `time_names`, or a usual name of a time column, is preferred as the header.
    pub fn read(path: &Path, time_names: &[&str], options: ParseOptions) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let source = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let read_table = || {
            let bytes = match is_stdin {
                true => read_limited(std::io::stdin().lock(), 0)?,
                false => read_limited(std::fs::File::open(path)?, path.metadata()?.len())?,
            };
            parse_bytes(bytes, &time_names.iter().copied().chain(list_time_names()).collect::<Vec<_>>(), &options)
        };
        Self::finish(read_table(), source, options)
    }

    /// A table of Arrow `batches` with one schema. `source` names it in messages.
    pub fn from_batches(source: &str, batches: &[RecordBatch], options: ParseOptions) -> Result<Self> {
        let convert_batches = || {
            let schema = batches.first().context("it has no rows")?.schema();
            ensure!(
                batches.iter().all(|batch| batch.schema().fields() == schema.fields()),
                "its batches differ in schema"
            );
            check_size(batches.iter().map(RecordBatch::num_rows).sum(), schema.fields().len())?;
            Ok(Self::from_columns(schema.fields().iter().enumerate().map(|(index, field)| {
                let chunks: Vec<_> = batches.iter().map(|batch| batch.column(index).clone()).collect();
                (field.name().clone(), arrow::convert_field(field, &chunks))
            })))
        };
        Self::finish(convert_batches(), source.into(), options)
    }

    fn finish(parsed: Result<Self>, source: String, options: ParseOptions) -> Result<Self> {
        let table = parsed.with_context(|| source.clone())?;
        ensure!(table.count_rows() > 0, "{source}: it has the columns {:?}, but no rows", table.names);
        Ok(Self { source, options, ..table })
    }
}
