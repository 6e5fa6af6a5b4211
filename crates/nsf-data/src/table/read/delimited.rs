//! Reads text whose cells are separated by commas, semicolons, tabs, bars or spaces.

use anyhow::{Context, Result, ensure};
use csv_core::{ReadFieldResult, Terminator};

use super::header::Header;
use super::records::{Dialect, Record, RecordReader};
use crate::Table;

/// Of two that fit equally well, the later one is the less likely to be part of a cell.
const DIALECTS: [Dialect; 5] = [
    Dialect::Whitespace,
    Dialect::Separator(b','),
    Dialect::Separator(b'|'),
    Dialect::Separator(b';'),
    Dialect::Separator(b'\t'),
];

struct TextReader<'a> {
    /// The unread text. It ends in a line feed.
    rest: &'a str,
    line_number: u32,
    dialect: Dialect,
    parser: csv_core::Reader,
    buffer: Vec<u8>,
}

impl<'a> TextReader<'a> {
    fn new(text: &'a str, dialect: Dialect) -> Self {
        let delimiter = if let Dialect::Separator(separator) = dialect { separator } else { b' ' };
        let parser = csv_core::ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        Self { rest: text, line_number: 1, dialect, parser, buffer: vec![0; 256] }
    }

    /// Appends the cells of the record that starts `text`, and returns its length. There is none if a quote is open.
    fn split_record(&mut self, text: &str, record: &mut Record) -> Option<usize> {
        let mut offset = 0;
        let mut length = 0;
        loop {
            // The parser would take a quote after a space as text.
            if length == 0 {
                offset += text.bytes().skip(offset).take_while(|&byte| byte == b' ').count();
            }
            let input = Some(&text.as_bytes()[offset..]).filter(|input| !input.is_empty())?;
            let (result, read, written) = self.parser.read_field(input, &mut self.buffer[length..]);
            offset += read;
            length += written;
            match result {
                ReadFieldResult::OutputFull => self.buffer.resize(2 * self.buffer.len(), 0),
                ReadFieldResult::InputEmpty | ReadFieldResult::End => return None,
                ReadFieldResult::Field { record_end } => {
                    let cell = String::from_utf8_lossy(&self.buffer[..std::mem::take(&mut length)]);
                    if !(record_end && self.dialect == Dialect::Whitespace && cell.trim().is_empty()) {
                        record.cells.push(&cell);
                    }
                    if record_end {
                        return Some(offset);
                    }
                }
            }
        }
    }
}

impl RecordReader for TextReader<'_> {
    fn read_record(&mut self, record: &mut Record) -> Result<bool> {
        while let Some(line) = self.rest.split_inclusive('\n').next() {
            record.cells.resize(0);
            record.number = self.line_number;
            let mut length = line.len();
            if !line.trim().is_empty() {
                // A quote in a comment ends with its line.
                let is_comment = line.trim_start().starts_with('#');
                match self.split_record(if is_comment { line } else { self.rest }, record) {
                    Some(record_length) => length = record_length,
                    None => {
                        ensure!(is_comment, "line {} opens a quote that is never closed; close it", record.number);
                        self.parser.reset();
                    }
                }
            }
            self.line_number += 1 + self.rest[line.len()..length].matches('\n').count() as u32;
            self.rest = &self.rest[length..];
            if record.measure_extent() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// `text` must end in a line feed. `time_names` mark the header.
pub(super) fn parse(text: &str, time_names: &[&str]) -> Result<Table> {
    let spaced = text.contains('\t').then(|| text.replace('\t', " "));
    let open_reader = |dialect| {
        TextReader::new(spaced.as_deref().filter(|_| dialect == Dialect::Whitespace).unwrap_or(text), dialect)
    };
    let find_header = |dialect| Header::find(&open_reader(dialect).read_sample(), time_names, dialect);
    // A file of one column fits every separator, and is read with commas.
    let header = DIALECTS
        .into_iter()
        .filter_map(find_header)
        .max_by_key(|header| (header.rank, header.names.len() == 1 && header.dialect == Dialect::Separator(b',')));
    if header.is_none() {
        open_reader(Dialect::Separator(b',')).read_record(&mut Record::default())?;
    }
    let header = header.context("it is empty; a table needs a header and rows")?;
    open_reader(header.dialect).read_table(header)
}
