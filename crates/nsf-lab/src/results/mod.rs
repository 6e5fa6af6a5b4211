//! `runs.csv`, `timings.csv`, and the tables made from them.

pub(crate) mod rows;
pub(crate) mod store;
pub(crate) mod sweep;
pub mod table;

use std::path::Path;

use anyhow::Result;
use nsf_base::file::write_atomic;
use nsf_data::encode_csv_field;

/// Writes a CSV file atomically. A cell of `None` is missing, and empty text is quoted.
pub(crate) fn write_csv(
    path: &Path,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<Option<String>>>,
) -> Result<()> {
    let encode_cell = |cell: Option<String>| cell.map_or(String::new(), |text| encode_csv_field(&text, b','));
    let encode_row = |row: Vec<Option<String>>| row.into_iter().map(encode_cell).collect::<Vec<_>>().join(",") + "\n";
    let header = header.iter().map(|&name| Some(name.to_owned())).collect();
    Ok(write_atomic(path, [header].into_iter().chain(rows).map(encode_row).collect::<String>().as_bytes())?)
}
