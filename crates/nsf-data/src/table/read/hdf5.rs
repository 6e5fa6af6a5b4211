//! Reads an HDF5 file as a table: the arrays `values` and `times`, or else an array for each column.
//!
//! A compressed array can be far larger than its file, so all shapes are checked before any array is read.

use anyhow::{Result, bail, ensure};

use crate::Hdf5File;
use crate::table::column::Column;
use crate::table::{Table, check_size};

pub(super) fn parse(bytes: Vec<u8>) -> Result<Table> {
    let file = Hdf5File::parse(bytes)?;
    let names = file.list_names()?;
    if names.iter().any(|name| name == "values") { read_block(&file) } else { read_columns(&file, &names) }
}

fn read_columns(file: &Hdf5File, names: &[String]) -> Result<Table> {
    let count_elements = |name: &String| Ok(file.read_shape(name)?.into_iter().fold(1, usize::saturating_mul));
    let lengths = names.iter().map(count_elements).collect::<Result<Vec<_>>>()?;
    check_size(lengths.iter().copied().max().unwrap_or(0), names.len())?;
    ensure!(
        !names.is_empty() && lengths.iter().all(|&length| length == lengths[0]),
        "it needs the arrays `values` [series, time, variable] and `times`, or arrays of one length, but has {names:?}"
    );
    let read_column = |name: &String| {
        let column = match file.read_text(name) {
            Ok(text) => Column::Text(text.into_iter().map(Some).collect()),
            Err(_) => Column::Floats(file.read_decoded_numbers(name)?),
        };
        ensure!(column.len() == lengths[0], "the array {name} does not fill its shape; copy the file again");
        Ok((name.clone(), column))
    };
    Ok(Table::from_columns(names.iter().map(read_column).collect::<Result<Vec<_>>>()?))
}

fn read_block(file: &Hdf5File) -> Result<Table> {
    let shape = file.read_shape("values")?;
    let [series_count, length, width] = shape[..] else {
        bail!("`values` has shape {shape:?}, but must be [series, time, variable]")
    };
    let row_count = series_count.saturating_mul(length);
    check_size(series_count.max(1).saturating_mul(length.max(1)), width.saturating_add(2))?;
    let time_shape = file.read_shape("times")?;
    ensure!(
        time_shape == [length] || time_shape == [series_count, length],
        "`times` has shape {time_shape:?}, but must be [{length}] or [{series_count}, {length}]"
    );
    let values = file.read_decoded_numbers("values")?;
    let times = file.read_decoded_numbers("times")?;
    let collect_cells = |cell: &dyn Fn(usize) -> f64| (0..row_count).map(cell).collect();
    let keys = [
        ("series".into(), Column::Integers(collect_cells(&|row| (row / length) as f64))),
        ("time".into(), Column::Floats(collect_cells(&|row| times[row % times.len()]))),
    ];
    let variable = |k: usize| (format!("x{k}"), Column::Floats(collect_cells(&|row| values[row * width + k])));
    Ok(Table::from_columns(keys.into_iter().chain((0..width).map(variable))))
}
