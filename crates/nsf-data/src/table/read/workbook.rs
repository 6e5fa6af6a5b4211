//! Reads the worksheet of an xlsx workbook that holds a table.

use std::borrow::Cow;
use std::io::Cursor;

use anyhow::{Context, Result, bail};
use calamine::{Cell, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::header::Header;
use super::records::{Dialect, Record, RecordReader};
use crate::table::numbers::format_unambiguous;
use crate::{DAY, Mention, Table, message, same_name};

const UNREADABLE: &str = "it is no complete xlsx workbook; unpack it if it is an archive, or save it as .xlsx or CSV";
/// A sheet with fewer records holds notes, if another has more.
const MIN_TABLE_RECORDS: usize = 8;
const MAX_COLUMNS: u32 = 1 << 14;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

fn format_date(date: &ExcelDateTime) -> String {
    if date.is_duration() {
        return format_unambiguous((date.as_f64() * DAY * 1e3).round() / 1e3);
    }
    let (year, month, day, hour, minute, second, millisecond) = date.to_ymd_hms_milli();
    let fraction = if millisecond > 0 { format!(".{millisecond:03}") } else { String::new() };
    match format!("{hour:02}:{minute:02}:{second:02}{fraction}") {
        time if date.as_f64() < 1.0 => time,
        time if time == "00:00:00" => format!("{year:04}-{month:02}-{day:02}"),
        time => format!("{year:04}-{month:02}-{day:02} {time}"),
    }
}

fn format_cell<'a>(value: &'a DataRef) -> Cow<'a, str> {
    match value {
        DataRef::Empty => "".into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.into(),
        DataRef::Int(number) => number.to_string().into(),
        DataRef::Float(number) => format_unambiguous(*number).into(),
        DataRef::Bool(value) => value.to_string().into(),
        DataRef::DateTime(date) => format_date(date).into(),
        DataRef::Error(error) => error.to_string().into(),
    }
}

/// The cells of a sheet, row by row.
struct SheetReader<'a, I: Iterator<Item = Result<Cell<DataRef<'a>>, XlsxError>>>(std::iter::Peekable<I>);

impl<'a, I: Iterator<Item = Result<Cell<DataRef<'a>>, XlsxError>>> RecordReader for SheetReader<'a, I> {
    fn read_record(&mut self, record: &mut Record) -> Result<bool> {
        record.cells.resize(0);
        while let Some(cell) = self.0.next_if(|cell| {
            record.cells.len() == 0 || !cell.as_ref().is_ok_and(|cell| cell.get_position().0 >= record.number)
        }) {
            let cell = cell.context(UNREADABLE)?;
            let (row, column) = cell.get_position();
            let text = format_cell(cell.get_value());
            if !text.trim().is_empty() {
                record.number = row.saturating_add(1);
                (record.cells.len()..column.min(MAX_COLUMNS) as usize).for_each(|_| record.cells.push(""));
                record.cells.push(&text);
            }
        }
        Ok(record.cells.len() > 0)
    }
}

fn open_sheet(workbook: &mut Workbook, name: &str) -> Result<impl RecordReader> {
    let mut cells = workbook.worksheet_cells_reader(name).context(UNREADABLE)?;
    Ok(SheetReader(std::iter::from_fn(move || cells.next_cell().transpose()).peekable()))
}

/// The sheets to search: the `requested` one, or the visible ones. A workbook of one sheet needs no name.
fn list_sheets(workbook: &Workbook, requested: Option<&str>) -> Result<Vec<String>> {
    let sheets = workbook.sheets_metadata();
    let Some(requested) = requested.filter(|_| sheets.len() > 1) else {
        let visible =
            sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
        return Ok(visible.map(|sheet| sheet.name.clone()).collect());
    };
    match sheets.iter().find(|sheet| same_name(&sheet.name, requested)) {
        Some(sheet) => Ok(vec![sheet.name.clone()]),
        None => bail!(message![
            format!("it has no sheet {requested}, but {:?}; name one with ", workbook.sheet_names()),
            Mention::Parameter("sheet"),
        ]),
    }
}

struct Candidate {
    name: String,
    header: Header,
    /// Greater for a table of times than for notes.
    score: [bool; 3],
}

pub(super) fn parse(bytes: &[u8], time_names: &[&str], sheet: Option<&str>) -> Result<Table> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).context(UNREADABLE)?;
    let mut candidates = Vec::new();
    for name in list_sheets(&workbook, sheet)? {
        let sample = open_sheet(&mut workbook, &name)?.read_sample();
        if let Some(header) = Header::find(&sample, time_names, Dialect::Worksheet) {
            let is_long = sample.iter().filter(|record| record.has_value()).count() >= MIN_TABLE_RECORDS;
            let score = [is_long, header.rank.is_plausible, header.rank.has_time_name];
            candidates.push(Candidate { name, header, score });
        }
    }
    let best = candidates.iter().map(|candidate| candidate.score).max();
    candidates.retain(|candidate| Some(candidate.score) == best);
    if let [first, _, ..] = &candidates[..] {
        let names: Vec<&String> = candidates.iter().map(|candidate| &candidate.name).collect();
        bail!(message![
            format!("each of the sheets {names:?} has a table; choose one, as in "),
            Mention::argument("sheet", &first.name),
        ]);
    }
    let Candidate { name, header, .. } = candidates.pop().context("it is empty; a table needs a header and rows")?;
    open_sheet(&mut workbook, &name)?.read_table(header)
}
