//! The records of a text file or a worksheet, and the rows of the table among them.

use anyhow::{Result, ensure};

use super::header::Header;
use crate::table::column::{Column, TextColumn};
use crate::table::numbers::has_digit;
use crate::table::{RowLocation, Table, check_size};
use crate::time::{DateFormat, parse_month_name};

/// The header is among this many first records, or cells.
const MAX_SAMPLE_RECORDS: usize = 1000;
const MAX_SAMPLE_CELLS: usize = 200_000;

/// How a record is divided into cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Separator(u8),
    /// Runs of spaces and tabs.
    Whitespace,
    Worksheet,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub cells: TextColumn,
    /// Its first line, or its row in a worksheet.
    pub number: u32,
}

/// Whether a cell looks like a number or a time, and so unlike a heading.
pub(super) fn is_value(cell: &str) -> bool {
    const TIME_WORDS: [&str; 10] = ["e", "t", "z", "q", "w", "m", "am", "pm", "utc", "gmt"];
    let mut words = cell.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    has_digit(cell)
        && (words.clone().any(|word| parse_month_name(word).is_some()) && DateFormat::is_date(cell)
            || !cell.starts_with(char::is_alphabetic)
                && words.all(|word| TIME_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word))))
}

impl Record {
    /// The number of cells up to the last filled one.
    pub fn measure_extent(&self) -> usize {
        (0..self.cells.len()).rfind(|&index| !self.cells.get(index).is_empty()).map_or(0, |index| index + 1)
    }

    pub fn count_filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn has_value(&self) -> bool {
        self.cells.iter().any(is_value)
    }

    /// Whether it starts with `#`, other than as a name such as `#1 Main St` before some values.
    pub fn is_comment(&self) -> bool {
        self.cells.get(0).strip_prefix('#').is_some_and(|rest| {
            let is_prose =
                rest.is_empty() || rest.strip_prefix(' ').is_some_and(|rest| !rest.starts_with(char::is_numeric));
            is_prose || DateFormat::is_date(rest.trim()) || !self.cells.iter().skip(1).any(is_value)
        })
    }
}

/// A source of records that have a filled cell.
pub(super) trait RecordReader {
    /// Overwrites `record` with the next one, and returns whether there was one.
    fn read_record(&mut self, record: &mut Record) -> Result<bool>;

    /// The first records, up to any error.
    fn read_sample(&mut self) -> Vec<Record> {
        let mut sample = Vec::new();
        let mut record = Record::default();
        let mut cell_count = 0;
        while sample.len() < MAX_SAMPLE_RECORDS
            && (cell_count < MAX_SAMPLE_CELLS || sample.len() < 20)
            && self.read_record(&mut record).unwrap_or(false)
        {
            cell_count += record.cells.len();
            sample.push(record.clone());
        }
        sample
    }

    /// The rows below `header`, without comments, repeats of the header and notes at the end.
    fn read_table(&mut self, header: Header) -> Result<Table> {
        let width = header.names.len();
        let mut columns = vec![TextColumn::default(); width];
        let mut locations = Vec::new();
        let mut row_count = 0;
        let mut record = Record::default();
        while self.read_record(&mut record)? {
            if record.number < header.first_row_number || header.is_comment_or_repeat(&record) {
                continue;
            }
            let is_note = width > 1 && record.count_filled() == 1 && !record.has_value();
            check_width(&record, &header)?;
            columns.iter_mut().enumerate().for_each(|(index, column)| column.push(record.cells.get(index)));
            locations.push(match header.dialect {
                Dialect::Worksheet => RowLocation::Row(record.number),
                _ => RowLocation::Line(record.number),
            });
            check_size(locations.len(), width)?;
            row_count = if is_note { row_count } else { locations.len() };
        }
        columns.iter_mut().for_each(|column| column.resize(row_count));
        locations.truncate(row_count);
        let separator = if let Dialect::Separator(separator) = header.dialect { Some(separator) } else { None };
        let columns = header.names.into_iter().zip(columns.into_iter().map(Column::Text));
        Ok(Table { locations, separator, ..Table::from_columns(columns) })
    }
}

fn check_width(record: &Record, header: &Header) -> Result<()> {
    let extent = record.measure_extent();
    let width = header.names.len();
    let describe_mismatch = || format!("line {} has {extent} cells, but the header has {width}", record.number);
    match header.dialect {
        Dialect::Separator(separator) => ensure!(
            extent <= width,
            "{}; put quotes around any cell that holds {:?}",
            describe_mismatch(),
            char::from(separator)
        ),
        // Which cell a short row lacks is unknown.
        Dialect::Whitespace => ensure!(
            extent == width || extent == 1,
            "{}; write NA for a missing cell, and put quotes around any cell that holds a space",
            describe_mismatch()
        ),
        Dialect::Worksheet => {}
    }
    Ok(())
}
