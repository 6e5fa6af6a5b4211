//! Dates as text, in one order of day and month throughout.

use anyhow::{Result, bail};

use super::TimeColumn;
use crate::table::Table;
use crate::table::column::TextColumn;
use crate::table::numbers::is_missing;
use crate::time::ParsedTime;
use crate::{DAY, DateFormat, DateOrder, Mention, TimeFormat, YEAR, message};

/// A year of two digits that lands after 2049 may as well be of the century before.
const LATEST_SHORT_YEAR: f64 = 80.0 * YEAR;

pub(super) const NO_TIME: &str =
    "is not a time like the others; correct it (2024-01-31 always works), or remove the line";

const EMPTY_COLUMN: &str = "is empty, like the rest of its column";

/// The first row that cannot be parsed, and why.
#[derive(Clone, Copy)]
struct Failure {
    row: usize,
    problem: &'static str,
}

type ParseFn = dyn Fn(&str) -> Option<ParsedTime>;

struct Parser {
    format: DateFormat,
    parse: Box<ParseFn>,
}

/// Parses cells by the formats that their column has shown so far.
struct ColumnParser {
    order: DateOrder,
    is_stated: bool,
    parsers: Vec<Parser>,
}

impl ColumnParser {
    fn parse_cell(&mut self, cell: &str) -> Result<ParsedTime, &'static str> {
        if let Some((parsed, parser)) = self.parsers.iter().find_map(|parser| Some(((parser.parse)(cell)?, parser))) {
            let is_doubtful = parsed.time >= LATEST_SHORT_YEAR && parser.format.has_short_year();
            return if is_doubtful {
                Err("could be of either century; write years with four digits")
            } else {
                Ok(parsed)
            };
        }
        // Some publishers write the end of a day as 24:00.
        if let Some((day, rest)) =
            cell.split_once("24:00").filter(|(day, _)| day.is_empty() || day.ends_with(['T', ' ']))
        {
            return self
                .parse_cell(&format!("{day}00:00{rest}"))
                .map(|start| ParsedTime { time: start.time + DAY, ..start });
        }
        let format = DateFormat::detect(cell, self.order, self.is_stated).ok_or(NO_TIME)?;
        match self.parsers.first().map(|first| &first.format) {
            Some(first) if first.is_zoned() != format.is_zoned() => {
                Err("and the times before it differ in whether they have a time zone; give all of them one")
            }
            Some(first) if first.has_day() != format.has_day() => {
                Err("and the times before it differ in whether they have a date; give all of them one")
            }
            _ => {
                self.parsers.push(Parser { parse: Box::new(format.create_parser()), format });
                self.parse_cell(cell)
            }
        }
    }
}

/// The result has an `order` if another one would read the cells otherwise.
fn parse_dates(cells: &TextColumn, order: DateOrder, is_stated: bool) -> Result<TimeColumn, Failure> {
    let mut parser = ColumnParser { order, is_stated, parsers: Vec::new() };
    let mut times = Vec::with_capacity(cells.len());
    let mut offsets = Vec::with_capacity(cells.len());
    let mut latest = ParsedTime { time: f64::MIN, offset: 0 };
    for (row, cell) in cells.iter().enumerate() {
        let parsed = match is_missing(cell) {
            true => ParsedTime { time: f64::NAN, offset: 0 },
            false => parser.parse_cell(cell).map_err(|problem| Failure { row, problem })?,
        };
        latest = if parsed.time > latest.time { parsed } else { latest };
        times.push(parsed.time);
        offsets.push(parsed.offset);
    }
    let order = parser.parsers.iter().any(|parser| parser.format.depends_on_order()).then_some(order);
    let format = parser.parsers.into_iter().map(|parser| parser.format).reduce(DateFormat::merge);
    let format = format.ok_or(Failure { row: 0, problem: EMPTY_COLUMN })?;
    offsets.retain(|_| format.is_zoned());
    Ok(TimeColumn { offsets, order, ..TimeColumn::new(times, TimeFormat::Dates(format.with_offset(latest.offset))) })
}

impl Table {
    pub(super) fn read_text_dates(&self, column: usize) -> Result<TimeColumn> {
        let cells = self.read_text(column)?;
        if let Some(dates) = self.options.dates.and_then(|order| parse_dates(&cells, order, true).ok()) {
            return Ok(dates);
        }
        let mut readings = Vec::new();
        let mut furthest = Failure { row: 0, problem: NO_TIME };
        for order in DateOrder::ALL {
            match parse_dates(&cells, order, false) {
                Ok(dates) if dates.order.is_none() => return Ok(dates),
                Ok(dates) => readings.push(dates),
                Err(failure) => {
                    furthest =
                        std::cmp::max_by_key(furthest, failure, |failure| (failure.row, failure.problem != NO_TIME));
                }
            }
        }
        let Some(dates) = readings.pop() else {
            let Failure { row, problem } = furthest;
            let problem = format!("{}: {:?} {problem}", self.describe_cell(row, column), cells.get(row));
            bail!(match furthest.problem {
                EMPTY_COLUMN => message![problem, "; name the times with ", Mention::Parameter("time")],
                _ => problem.into(),
            })
        };
        for other in &readings {
            if let Some(row) = (0..cells.len()).find(|&row| other.times[row].to_bits() != dates.times[row].to_bits()) {
                bail!(message![
                    format!(
                        "{}: the day and the month of {} cannot be told apart; give their order with ",
                        self.describe_cell(row, column),
                        cells.get(row)
                    ),
                    Mention::argument("dates", "dmy"),
                    ", mdy or ymd",
                ]);
            }
        }
        Ok(TimeColumn { order: dates.order.filter(|_| readings.is_empty()), ..dates })
    }
}
