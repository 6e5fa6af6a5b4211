//! Times in several columns: a date or a year, and then smaller parts.

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{Date, ISOWeekDate, Weekday};

use super::TimeColumn;
use crate::table::Table;
use crate::table::numbers::is_missing;
use crate::table::split_words;
use crate::time::{convert_to_seconds, parse_month_name};
use crate::{DateFormat, Mention, TimeFormat, message};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Year,
    Quarter,
    Month,
    Week,
    DayOfYear,
    Day,
    Hour,
    Minute,
    Second,
    /// Such as 14:30, or 1430.
    TimeOfDay,
}

impl Part {
    const ALL: [Self; 9] = [
        Self::Year,
        Self::Quarter,
        Self::Month,
        Self::Week,
        Self::DayOfYear,
        Self::Day,
        Self::Hour,
        Self::Minute,
        Self::Second,
    ];

    /// Whether `heading` is one of its usual names.
    pub fn has_name(self, heading: &str) -> bool {
        let names: &[&str] = match self {
            Self::Year => &["year", "yr", "yyyy", "yy", "jahr"],
            Self::Quarter => &["quarter", "qtr"],
            Self::Month => &["month", "mon", "mo", "mnth", "mm", "monat"],
            Self::Week => &["week", "wk", "isoweek", "weekofyear"],
            Self::DayOfYear => &["doy", "dayofyear", "yday"],
            Self::Day => &["day", "dy", "dd", "dayofmonth", "tag"],
            Self::Hour => &["hour", "hr", "hh", "hourending", "hourofday", "stunde"],
            Self::Minute => &["minute", "min", "mn", "mm"],
            Self::Second => &["second", "sec", "ss"],
            Self::TimeOfDay => &["time", "hhmm", "timeofday"],
        };
        names.contains(&split_words(heading).concat().as_str())
    }

    /// The parts that may follow it, the likeliest first. A date counts as a day.
    pub fn list_successors(self) -> &'static [Self] {
        match self {
            Self::Year => &[Self::Month, Self::DayOfYear, Self::Week, Self::Quarter],
            Self::Month => &[Self::Day],
            Self::DayOfYear | Self::Day => &[Self::Hour, Self::TimeOfDay],
            Self::Hour => &[Self::Minute],
            Self::Minute => &[Self::Second],
            Self::Quarter | Self::Week | Self::Second | Self::TimeOfDay => &[],
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Year => "year of four digits",
            Self::Quarter => "quarter",
            Self::Month => "month",
            Self::Week => "ISO week of that year",
            Self::DayOfYear => "day of that year",
            Self::Day => "day of that month",
            Self::Hour => "hour",
            Self::Minute => "minute",
            Self::Second => "second",
            Self::TimeOfDay => "time of day",
        }
    }

    /// The number in a cell such as `3`, `Q3`, `M03` or `March`, if it is in this part's range.
    fn parse_cell(self, cell: &str) -> Option<f64> {
        let month = parse_month_name(cell).filter(|_| self == Self::Month).map(f64::from);
        let number = month.or_else(|| cell.trim_start_matches(['Q', 'M', 'W']).parse().ok())?;
        let is_valid = match self {
            Self::Year => (1000.0..=9999.0).contains(&number),
            Self::Quarter => (1.0..=4.0).contains(&number),
            Self::Month => (1.0..=12.0).contains(&number),
            Self::Week => (1.0..=53.0).contains(&number),
            Self::DayOfYear => (1.0..=366.0).contains(&number),
            Self::Day => (1.0..=31.0).contains(&number),
            Self::Hour => (0.0..=24.0).contains(&number),
            Self::Minute | Self::Second => (0.0..60.0).contains(&number),
            Self::TimeOfDay => (0.0..=2400.0).contains(&number) && number % 100.0 < 60.0,
        };
        (is_valid && (number.fract() == 0.0 || matches!(self, Self::Hour | Self::Second))).then_some(number)
    }

    /// `date` with this part set to `number`.
    fn set_in_date(self, date: Date, number: i16) -> Option<Date> {
        match self {
            Self::Year => date.with().year(number).build(),
            Self::Quarter => date.with().month(3 * number as i8 - 2).build(),
            Self::Month => date.with().month(number as i8).build(),
            Self::Week => ISOWeekDate::new(date.year(), number as i8, Weekday::Monday).map(ISOWeekDate::date),
            Self::DayOfYear => date.with().day_of_year(number).build(),
            _ => date.with().day(number as i8).build(),
        }
        .ok()
    }

    /// The seconds that `number` of this part add to a day, unless it is part of a date.
    fn convert_to_seconds(self, number: f64) -> Option<f64> {
        match self {
            Self::Hour => Some(number * 3600.0),
            Self::Minute => Some(number * 60.0),
            Self::Second => Some(number),
            Self::TimeOfDay => Some((number / 100.0).floor() * 3600.0 + number % 100.0 * 60.0),
            _ => None,
        }
    }
}

/// Whether a heading names a part of a date, such as `month` or `weekday`. Abbreviations that also name
/// measurements, such as `hr` and `min`, do not count.
pub fn is_calendar_name(heading: &str) -> bool {
    const AMBIGUOUS: [&str; 9] = ["mo", "mm", "dy", "dd", "hr", "min", "mn", "sec", "ss"];
    let name = split_words(heading).concat();
    ["weekday", "dayofweek", "dow"].contains(&name.as_str())
        || !AMBIGUOUS.contains(&name.as_str()) && Part::ALL.iter().any(|part| part.has_name(heading))
}

#[derive(Clone, Copy)]
struct PartColumn {
    part: Part,
    column: usize,
}

impl Table {
    /// Whether most filled cells of a column are valid as `part`.
    pub(super) fn holds_part(&self, column: usize, part: Part) -> bool {
        self.is_mostly(column, |cell| part.parse_cell(cell).is_some())
    }

    /// The part that a column after `previous` holds: by its heading, by its cells, or else the likeliest.
    fn identify_part(&self, column: usize, previous: Part) -> Result<Part> {
        let mut successors = previous.list_successors().iter().copied();
        let is_time_of_day = self.holds_times_of_day(column) || !self.holds_part(column, Part::Hour);
        let part = match previous {
            Part::Day | Part::DayOfYear if is_time_of_day => Some(Part::TimeOfDay),
            Part::Day | Part::DayOfYear => Some(Part::Hour),
            _ => successors.clone().find(|part| part.has_name(&self.names[column])).or(successors.next()),
        };
        part.ok_or_else(|| {
            let problem = format!("{}: the column {} adds nothing to the time", self.source, self.names[column]);
            message![problem, "; leave it out of ", Mention::Parameter("time")].into()
        })
    }

    fn read_part(&self, PartColumn { part, column }: PartColumn) -> Result<Vec<f64>> {
        let parse_row = |(row, cell)| {
            let number = if is_missing(cell) { Some(f64::NAN) } else { part.parse_cell(cell) };
            number.with_context(|| self.describe_bad_part(row, PartColumn { part, column }, cell))
        };
        self.read_text(column)?.iter().enumerate().map(parse_row).collect()
    }

    fn describe_bad_part(&self, row: usize, PartColumn { part, column }: PartColumn, cell: &str) -> String {
        format!(
            "{}: {cell:?} is no {}; correct it, or remove the line",
            self.describe_cell(row, column),
            part.describe()
        )
    }

    /// The dates of a year and its smaller `parts`, down to the day.
    fn compose_dates(&self, parts: &[PartColumn]) -> Result<TimeColumn> {
        let mut dates = vec![Some(jiff::civil::date(1970, 1, 1)); self.count_rows()];
        for &source in parts {
            for (row, (date, number)) in dates.iter_mut().zip(self.read_part(source)?).enumerate() {
                let set_part = |date| {
                    let date = source.part.set_in_date(date, number as i16);
                    date.with_context(|| self.describe_bad_part(row, source, &number.to_string()))
                };
                *date = date.filter(|_| !number.is_nan()).map(set_part).transpose()?;
            }
        }
        let times = dates.into_iter().map(|date| date.map_or(f64::NAN, |date| convert_to_seconds(date.into())));
        let format = match parts.last().map(|source| source.part) {
            Some(Part::Month) => DateFormat::new("%Y-%m", ""),
            Some(Part::Quarter) => DateFormat::new("%YQ%q", ""),
            _ => DateFormat::iso(false, false),
        };
        Ok(TimeColumn::new(times.collect(), TimeFormat::Dates(format)))
    }

    /// The seconds since midnight that one column gives.
    fn read_day_part(&self, source: PartColumn) -> Result<TimeColumn> {
        if self.holds_times_of_day(source.column) {
            return self.read_text_dates(source.column);
        }
        let seconds = self.read_part(source)?.into_iter().filter_map(|number| source.part.convert_to_seconds(number));
        Ok(TimeColumn::new(seconds.collect(), TimeFormat::Dates(DateFormat::new("", "%H:%M:%S%.f"))))
    }

    pub(super) fn read_time_parts(&self, columns: &[usize]) -> Result<TimeColumn> {
        let has_year = self.holds_part(columns[0], Part::Year) || Part::Year.has_name(&self.names[columns[0]]);
        let mut parts = vec![PartColumn { part: if has_year { Part::Year } else { Part::Day }, column: columns[0] }];
        for &column in &columns[1..] {
            parts.push(PartColumn { part: self.identify_part(column, parts[parts.len() - 1].part)?, column });
        }
        let (date_parts, day_parts) =
            parts.split_at(parts.partition_point(|source| source.part.convert_to_seconds(0.0).is_none()));
        let mut dates =
            if has_year { self.compose_dates(date_parts)? } else { self.read_time_column(columns[0], None)? };
        for &source in day_parts {
            let TimeColumn { times, offsets, format, .. } = self.read_day_part(source)?;
            let (TimeFormat::Dates(date_format), TimeFormat::Dates(time_format)) = (dates.format, format) else {
                bail!(message![
                    format!(
                        "{}: the column {} has no dates; name one column with ",
                        self.source, self.names[columns[0]]
                    ),
                    Mention::Parameter("time"),
                ])
            };
            ensure!(
                !time_format.has_day(),
                message![
                    format!(
                        "{}: the column {} has dates of its own; give it alone as ",
                        self.source, self.names[source.column]
                    ),
                    Mention::Parameter("time"),
                ]
            );
            dates.format = TimeFormat::Dates(date_format.with_time_of_day(time_format));
            dates.times.iter_mut().zip(times).for_each(|(time, seconds)| *time += seconds);
            dates.offsets = if offsets.is_empty() { dates.offsets } else { offsets };
        }
        Ok(dates)
    }
}
