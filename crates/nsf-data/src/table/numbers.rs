//! Columns of numbers, with either decimal mark, grouped digits, a shared unit and words for a missing value.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::Table;
use super::column::{Column, TextColumn};
use crate::{DateFormat, Mention, message};

const MISSING: [&str; 10] = ["", "na", "n/a", "n.a.", "nan", "nat", "null", "#n/a", "<na>", "\\n"];
/// These mean a missing number too, but may be a level of a category.
const PLACEHOLDERS: [&str; 8] = ["none", ".", "..", "...", "-", "--", "–", "—"];
/// A unit is a column's if this fraction of its numbers have it. The others are then errors.
const MIN_UNIT_FRACTION: f64 = 0.9;
const MAX_UNIT_LENGTH: usize = 16;
/// The most words that a message suggests for `missing`.
const MAX_SUGGESTED_WORDS: usize = 5;

/// What separates a number from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl FromStr for Decimal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => bail!("the decimal mark is point or comma"),
        }
    }
}

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().chain(&PLACEHOLDERS).any(|word| cell.eq_ignore_ascii_case(word))
}

pub(super) fn has_digit(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
}

/// The cell's number, with whichever decimal mark gives one.
fn parse_number(cell: &str) -> Option<f64> {
    Decimal::Point.parse(cell).or_else(|| Decimal::Comma.parse(cell))
}

fn parse_boolean(cell: &str) -> Option<f64> {
    let is_any = |words: [&str; 3]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    match cell {
        "" => Some(f64::NAN),
        _ if is_any(["true", "yes", "on"]) => Some(1.0),
        _ => is_any(["false", "no", "off"]).then_some(0.0),
    }
}

/// A typed number as a cell of text that only a decimal point can parse: 1.234 becomes 1.2340.
pub(super) fn format_unambiguous(number: f64) -> String {
    let text = number.to_string();
    if text.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 3) { text + "0" } else { text }
}

impl Decimal {
    /// The cell's number, NaN if it is empty, or nothing if it is no number with this mark.
    fn parse(self, cell: &str) -> Option<f64> {
        let (mark, group) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        if let Some(number) = cell.parse().ok().filter(|_| !cell.contains(group)) {
            return Some(number);
        }
        if !has_digit(cell) {
            return cell.is_empty().then_some(f64::NAN);
        }
        // Accountants put losses in brackets, or the minus sign last.
        let loss = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or(cell.strip_suffix('-'));
        let cell = loss.map_or_else(|| cell.replace('−', "-"), |loss| format!("-{loss}"));
        let bare = cell.replace(['$', '€', '£', '¥', '%'], "");
        let (sign, bare) = bare.trim().strip_prefix('-').map_or((1.0, bare.trim()), |rest| (-1.0, rest.trim()));
        let (integer, fraction) = bare.split_once(mark).unwrap_or((bare, ""));
        let groups: Vec<&str> = integer.split([group, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
        let is_grouped = (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|digits| digits.len() == 3);
        let number = if fraction.is_empty() { groups.concat() } else { format!("{}.{fraction}", groups.concat()) };
        number.parse::<f64>().ok().filter(|_| groups.len() == 1 || is_grouped).map(|number| sign * number)
    }
}

/// The unit after the number in a cell such as `21.5 °C`.
fn find_unit(cell: &str) -> Option<&str> {
    if parse_number(cell).is_some() || DateFormat::is_date(cell) {
        return None;
    }
    let mut splits = cell.char_indices().rev().take(MAX_UNIT_LENGTH).map(|(index, _)| cell.split_at(index));
    let (_, unit) =
        splits.find(|(number, _)| number.ends_with(|c: char| c.is_ascii_digit()) && parse_number(number).is_some())?;
    Some(unit.trim()).filter(|unit| {
        unit.starts_with(|c: char| !c.is_ascii() || c.is_ascii_alphabetic()) && !unit.contains(char::is_whitespace)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    Time,
}

const REMOVE_LINE: &str = "correct it, or remove the line";

/// A column of text that is read as numbers.
struct NumberCells<'a> {
    cells: &'a TextColumn,
    missing: &'a [String],
    /// The unit that its numbers share, or the empty string.
    unit: &'a str,
}

impl<'a> NumberCells<'a> {
    fn new(cells: &'a TextColumn, missing: &'a [String]) -> Self {
        let plain = Self { cells, missing, unit: "" };
        let numbers = plain.iter().filter(|cell| has_digit(cell));
        let unit = numbers.clone().next().and_then(find_unit).filter(|unit| {
            let count = numbers.clone().filter(|cell| cell.ends_with(unit)).count();
            count as f64 >= MIN_UNIT_FRACTION * numbers.clone().count() as f64
        });
        Self { unit: unit.unwrap_or_default(), ..plain }
    }

    /// The cells, with the empty string for a missing one.
    fn iter(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let missing = self.missing;
        let is_missing = move |cell| is_missing(cell) || missing.iter().any(|word| word.eq_ignore_ascii_case(cell));
        self.cells.iter().map(move |cell| if is_missing(cell) { "" } else { cell })
    }

    fn parse_cell(&self, cell: &str, mark: Decimal) -> Option<f64> {
        mark.parse(if cell.is_empty() { cell } else { cell.strip_suffix(self.unit)?.trim_end() })
    }

    fn is_number(&self, cell: &str) -> bool {
        [Decimal::Point, Decimal::Comma].into_iter().any(|mark| self.parse_cell(cell, mark).is_some())
    }

    /// The numbers, or the first row that has none.
    fn parse_all(&self, mark: Decimal) -> Result<Vec<f64>, usize> {
        self.iter().enumerate().map(|(row, cell)| self.parse_cell(cell, mark).ok_or(row)).collect()
    }

    /// The mark that the cells show, if they all suit only one.
    fn find_mark(&self) -> Option<Decimal> {
        let suits = |mark| self.iter().all(|cell| self.parse_cell(cell, mark).is_some());
        match [Decimal::Point, Decimal::Comma].map(suits) {
            [true, false] => Some(Decimal::Point),
            [false, true] => Some(Decimal::Comma),
            _ => None,
        }
    }
}

impl Table {
    /// Whether a label stands for a missing value.
    pub fn is_missing_label(&self, label: &str) -> bool {
        let mut words = MISSING.into_iter().chain(self.options.missing.iter().map(String::as_str));
        words.any(|word| label.eq_ignore_ascii_case(word))
    }

    /// Whether a column holds something, and at least half of that is numbers.
    pub fn is_numeric(&self, column: usize) -> bool {
        match &self.columns[column] {
            Column::Text(cells) => {
                let cells = NumberCells::new(cells, &self.options.missing);
                let filled = cells.iter().filter(|cell| !cell.is_empty());
                let Some(first) = filled.clone().next() else { return false };
                // One quantity in every row, such as the interval `5min`, is a label.
                let is_label = !cells.unit.is_empty() && filled.clone().all(|cell| cell == first);
                let majority = filled.clone().count().div_ceil(2);
                !is_label && filled.filter(|cell| cells.is_number(cell)).nth(majority - 1).is_some()
            }
            Column::Floats(numbers) | Column::Integers(numbers) => numbers.iter().any(|number| !number.is_nan()),
            _ => false,
        }
    }

    /// Whether a column holds only `true` and `false`, `yes` and `no`, or `on` and `off`, or nothing.
    pub fn is_boolean(&self, column: usize) -> bool {
        match &self.columns[column] {
            Column::Text(cells) => {
                NumberCells::new(cells, &self.options.missing).iter().all(|cell| parse_boolean(cell).is_some())
            }
            other => matches!(other, Column::Booleans(_)),
        }
    }

    /// The decimal mark on which all columns that show one agree.
    pub(super) fn get_evident_mark(&self) -> Option<Decimal> {
        *self.evident_mark.get_or_init(|| {
            let columns = self.columns.iter().filter_map(Column::as_text);
            let mut marks = columns.filter_map(|cells| NumberCells::new(cells, &self.options.missing).find_mark());
            marks.next().filter(|&first| marks.all(|mark| mark == first))
        })
    }

    /// A column's values, with NaN for a missing one. Booleans are 0 and 1.
    pub fn read_numbers(&self, column: usize) -> Result<Vec<f64>> {
        self.read_numbers_as(column, Role::Value)
    }

    /// A column's times as numbers. The missing words of the options are for values, and do not apply.
    pub(super) fn read_time_numbers(&self, column: usize) -> Result<Vec<f64>> {
        self.read_numbers_as(column, Role::Time)
    }

    fn read_numbers_as(&self, column: usize, role: Role) -> Result<Vec<f64>> {
        let missing = if role == Role::Value { &self.options.missing[..] } else { &[] };
        let mut numbers = match &self.columns[column] {
            Column::Floats(numbers) | Column::Integers(numbers) | Column::Booleans(numbers) => numbers.clone(),
            _ => self.parse_numbers(column, &NumberCells::new(&*self.read_text(column)?, missing), role)?,
        };
        for sentinel in missing.iter().filter_map(|word| word.parse::<f64>().ok()) {
            // The column may have been stored in single precision.
            let forms = [sentinel, f64::from(sentinel as f32)];
            numbers.iter_mut().filter(|number| forms.contains(number)).for_each(|number| *number = f64::NAN);
        }
        let Some(row) = numbers.iter().position(|number| number.abs() > 1e100) else { return Ok(numbers) };
        let number = numbers[row];
        let remedy = match role {
            Role::Value => {
                message!["correct it, or read it as missing with ", Mention::argument("missing", format!("{number:e}"))]
            }
            Role::Time => REMOVE_LINE.into(),
        };
        bail!(message![format!("{}: {number:e} is not a usable number; ", self.describe_cell(row, column)), remedy])
    }

    fn parse_numbers(&self, column: usize, cells: &NumberCells, role: Role) -> Result<Vec<f64>> {
        if let Some(booleans) = cells.iter().map(parse_boolean).collect() {
            return Ok(booleans);
        }
        let (point, comma) = match (cells.parse_all(Decimal::Point), cells.parse_all(Decimal::Comma)) {
            (Ok(point), Ok(comma)) => (point, comma),
            (Ok(numbers), _) | (_, Ok(numbers)) => return Ok(numbers),
            (Err(point), Err(comma)) => return Err(self.explain_bad_number(point.max(comma), column, cells, role)),
        };
        let Some(row) = (0..point.len()).find(|&row| point[row].to_bits() != comma[row].to_bits()) else {
            return Ok(point);
        };
        let cell = cells.cells.get(row);
        // Semicolons go with decimal commas, and other separators with points.
        let (usual, symbol) = if self.separator == Some(b';') { (Decimal::Comma, ',') } else { (Decimal::Point, '.') };
        // Beside 990, the cell 1.002 is as likely a thousand and two.
        let has_hundreds = point.iter().zip(&comma).any(|(a, b)| a == b && a.abs() >= 100.0);
        let usual = (cell.contains(symbol) && !has_hundreds).then_some(usual);
        match self.options.decimal.or_else(|| self.get_evident_mark()).or(usual) {
            Some(mark) => Ok(if mark == Decimal::Point { point } else { comma }),
            None => bail!(message![
                format!("{}: {cell} could be {} or {}", self.describe_cell(row, column), point[row], comma[row]),
                "; say which with ",
                Mention::argument("decimal", "point"),
                " or ",
                Mention::argument("decimal", "comma")
            ]),
        }
    }

    fn explain_bad_number(&self, row: usize, column: usize, cells: &NumberCells, role: Role) -> anyhow::Error {
        let cell = cells.cells.get(row);
        let words: BTreeSet<&str> = cells.iter().filter(|cell| !cells.is_number(cell)).collect();
        let remedy = if !words.contains(cell) {
            "write the whole column with one decimal mark".into()
        } else if parse_number(cell).is_some() || find_unit(cell).is_some() {
            "give all cells the same unit, or none".into()
        } else if role == Role::Time {
            REMOVE_LINE.into()
        } else if words.len() <= MAX_SUGGESTED_WORDS && !words.iter().any(|word| word.contains(',')) {
            let list = cells.missing.iter().cloned().chain(words.into_iter().map(String::from)).collect();
            message!["correct it, or read it as missing with ", Mention::ListArgument("missing", list)]
        } else {
            message![
                "correct it, empty the cell if it is missing, or choose other columns with ",
                Mention::Parameter("values")
            ]
        };
        message![format!("{}: {cell:?} is not a number like the others; ", self.describe_cell(row, column)), remedy]
            .into()
    }
}
