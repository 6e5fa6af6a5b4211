//! Times that are written as numbers: compact dates such as 202401, epochs, and plain numbers.

use std::ops::Range;

use anyhow::{Context, Result};

use super::TimeColumn;
use super::text::NO_TIME;
use crate::table::{Table, split_words};
use crate::time::Epoch;
use crate::{DateFormat, TimeFormat, YEAR};

/// Unix times from 1979 to 2103, in seconds.
const UNIX_RANGE: Range<f64> = 3e8..4.2e9;
/// Serial numbers of spreadsheets from 1954 to 2091.
const SERIAL_RANGE: Range<f64> = 2e4..7e4;
/// Compact dates from 1800 to 2099, in seconds.
const COMPACT_RANGE: Range<f64> = -170.01 * YEAR..130.0 * YEAR;
/// A column is compact dates if this fraction of its numbers are. The others are then errors.
const MIN_COMPACT_FRACTION: f64 = 0.9;
const MAX_SAMPLE_SIZE: usize = 1000;

#[derive(Clone, Copy)]
struct Compact {
    digit_count: usize,
    day: &'static str,
    time: &'static str,
}

const fn define_compact(digit_count: usize, day: &'static str, time: &'static str) -> Compact {
    Compact { digit_count, day, time }
}

const WEEKS: Compact = define_compact(6, "%G%V", "");
const SHORT_DAYS: Compact = define_compact(6, "%y%m%d", "");
/// In order of preference.
const COMPACT_FORMATS: [Compact; 8] = [
    define_compact(5, "%Y%q", ""),
    define_compact(6, "%Y%m", ""),
    WEEKS,
    define_compact(7, "%Y%j", ""),
    define_compact(8, "%Y%m%d", ""),
    define_compact(10, "%Y%m%d", "%H"),
    define_compact(12, "%Y%m%d", "%H%M"),
    define_compact(14, "%Y%m%d", "%H%M%S"),
];

impl Compact {
    fn to_format(self) -> DateFormat {
        DateFormat::new(self.day, self.time)
    }

    fn create_parser(self) -> impl Fn(f64) -> Option<f64> {
        let parse = self.to_format().create_parser();
        move |number| {
            let text = Some(number.to_string()).filter(|text| text.len() == self.digit_count)?;
            Some(parse(&text)?.time).filter(|time| COMPACT_RANGE.contains(time))
        }
    }
}

fn is_date_heading(heading: &str) -> bool {
    split_words(heading).iter().any(|word| ["date", "ds", "datetime"].contains(&word.as_str()))
}

fn find_compact(numbers: &[f64], heading: &str, known: Option<&DateFormat>) -> Option<Compact> {
    let filled = numbers.iter().copied().filter(|number| !number.is_nan());
    let sample: Vec<f64> = filled.step_by(numbers.len().div_ceil(MAX_SAMPLE_SIZE).max(1)).collect();
    let has_week_heading = split_words(heading).iter().any(|word| word.contains("week") || word == "kw");
    let mut candidates: Vec<Compact> = has_week_heading.then_some(WEEKS).into_iter().chain(COMPACT_FORMATS).collect();
    candidates.extend(is_date_heading(heading).then_some(SHORT_DAYS));
    candidates.sort_by_key(|compact| Some(&compact.to_format()) != known);
    candidates.into_iter().find(|compact| {
        let parse = compact.create_parser();
        let count = sample.iter().filter_map(|&number| parse(number)).count();
        count > 0 && count as f64 >= MIN_COMPACT_FRACTION * sample.len() as f64
    })
}

fn find_epoch(numbers: &[f64], heading: &str) -> Option<Epoch> {
    let [min, max] = [f64::min, f64::max].map(|select| numbers.iter().copied().fold(f64::NAN, select));
    let is_date = is_date_heading(heading);
    if is_date && SERIAL_RANGE.contains(&min) && SERIAL_RANGE.contains(&max) {
        return Some(Epoch::SerialDays);
    }
    // Only dates may reach back to 1970. Other times that start near 0 count from something else.
    let ends = if is_date { [max.max(-min); 2] } else { [min, max] };
    let per_second =
        [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| ends.iter().all(|end| UNIX_RANGE.contains(&(end / unit))))?;
    Some(Epoch::Unix { per_second })
}

impl Table {
    pub(super) fn read_numeric_times(&self, column: usize, known: Option<&TimeFormat>) -> Result<TimeColumn> {
        let numbers = self.read_time_numbers(column)?;
        let known = match known {
            Some(TimeFormat::Numbers) => return Ok(TimeColumn::new(numbers, TimeFormat::Numbers)),
            Some(TimeFormat::Dates(format)) => Some(format),
            None => None,
        };
        let heading = &self.names[column];
        if let Some(compact) = find_compact(&numbers, heading, known) {
            let parse = compact.create_parser();
            let parse_row = |(row, &number): (usize, &f64)| {
                let time = if number.is_nan() { Some(number) } else { parse(number) };
                time.with_context(|| format!("{}: {number} {NO_TIME}", self.describe_cell(row, column)))
            };
            let times = numbers.iter().enumerate().map(parse_row).collect::<Result<_>>()?;
            return Ok(TimeColumn::new(times, TimeFormat::Dates(compact.to_format())));
        }
        Ok(match find_epoch(&numbers, heading).or(known.and_then(|format| format.epoch)) {
            Some(epoch) => {
                let times = numbers.into_iter().map(|count| epoch.convert_to_seconds(count)).collect();
                TimeColumn::new(times, TimeFormat::Dates(DateFormat::from_epoch(epoch)))
            }
            None => TimeColumn::new(numbers, TimeFormat::Numbers),
        })
    }

    /// Whether a column's numbers are compact dates, or an epoch under a heading that suggests a time.
    pub(super) fn holds_numeric_dates(&self, column: usize) -> bool {
        const TIME_WORDS: [&str; 11] =
            ["time", "timestamp", "datetime", "date", "ts", "ds", "dt", "epoch", "unix", "unixtime", "utc"];
        let heading = &self.names[column];
        let is_suggestive = split_words(heading).iter().any(|word| TIME_WORDS.contains(&word.as_str()));
        self.is_numeric(column)
            && self.read_time_numbers(column).is_ok_and(|numbers| {
                find_compact(&numbers, heading, None).is_some()
                    || is_suggestive && find_epoch(&numbers, heading).is_some()
            })
    }
}
