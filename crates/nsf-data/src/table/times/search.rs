//! Finds the columns that hold a table's times, by their headings and by their cells.

use anyhow::{Result, bail};

use super::parts::Part;
use crate::table::column::Column;
use crate::table::numbers::is_missing;
use crate::table::text::is_any_name;
use crate::table::{Labels, Table};
use crate::{DAY, DateFormat, Mention, message};

const TIME_NAMES: [&str; 5] = ["date", "ds", "timestamp", "datetime", "time"];
/// Beside one of [`TIME_NAMES`], a `T` or a `year` is more likely something else.
const WEAK_TIME_NAMES: [&str; 2] = ["t", "year"];
/// A column's kind is judged by this many of its filled cells.
const SAMPLE_SIZE: usize = 25;

pub(in crate::table) fn list_time_names<'a>() -> impl Iterator<Item = &'a str> {
    TIME_NAMES.into_iter().chain(WEAK_TIME_NAMES)
}

impl Table {
    /// Whether `name` is a usual heading of a time column.
    pub fn is_time_name(name: &str) -> bool {
        is_any_name(name, &TIME_NAMES) || is_any_name(name, &WEAK_TIME_NAMES)
    }

    /// Whether `is_match` holds for most of a sample of a column's filled cells.
    pub(super) fn is_mostly(&self, column: usize, is_match: impl Fn(&str) -> bool) -> bool {
        let source = &self.columns[column];
        let is_filled = |&row: &usize| source.as_text().is_none_or(|cells| !is_missing(cells.get(row)));
        let step = source.len().div_ceil(SAMPLE_SIZE).max(1);
        let strata = (0..source.len()).step_by(step).map(|start| start..source.len().min(start + step));
        let rows: Vec<usize> = strata.filter_map(|mut stratum| stratum.find(is_filled)).collect();
        source.select_rows(&rows).to_text().is_some_and(|cells| {
            let filled = cells.iter().filter(|cell| !cell.is_empty());
            2 * filled.clone().filter(|cell| is_match(cell)).count() > filled.count()
        })
    }

    /// Whether a column holds dates, other than as numbers.
    pub fn holds_dates(&self, column: usize) -> bool {
        match self.columns[column] {
            Column::Text(_) => self.is_mostly(column, DateFormat::is_date),
            ref other => matches!(other, Column::Dates(..)),
        }
    }

    /// Whether a column holds times of day, such as 14:30.
    pub fn holds_times_of_day(&self, column: usize) -> bool {
        self.columns[column].as_text().is_some()
            && self.is_mostly(column, |cell| {
                cell.contains(':') && DateFormat::detect_any(cell).is_some_and(|format| !format.has_day())
            })
    }

    /// The number of distinct pairs of a row's label in `groups` and its cell in `column`.
    fn count_distinct<T>(&self, groups: &Labels<T>, column: usize) -> usize {
        self.read_labels(column).map_or(0, |labels| groups.pair_with(&labels.codes).levels.len())
    }

    /// The column that has the time, or its largest part. It is none of `excluded`. `series` labels the rows.
    pub fn find_time_column<T>(&self, excluded: &[usize], series: &Labels<T>) -> Result<usize> {
        let list_columns = |is_match: &dyn Fn(usize) -> bool| -> Vec<usize> {
            (0..self.names.len()).filter(|column| !excluded.contains(column) && is_match(*column)).collect()
        };
        let mut named = list_columns(&|column| is_any_name(&self.names[column], &TIME_NAMES));
        if let [first, second] = named[..] {
            // One may be the time of day, or a measurement beside the date.
            let rank = |column| {
                (self.holds_dates(column) || self.holds_numeric_dates(column), !self.holds_times_of_day(column))
            };
            let best = rank(first).max(rank(second));
            named.retain(|&column| rank(column) == best);
        }
        if named.len() > 1 || named.iter().any(|&column| self.holds_dates(column)) {
            return self.require_one_time(&named);
        }
        if named.is_empty() {
            named = list_columns(&|column| is_any_name(&self.names[column], &WEAK_TIME_NAMES));
        }
        // A date of birth or of export tells fewer rows apart than the time does.
        let mut dates = list_columns(&|column| self.holds_dates(column));
        if dates.len() + named.len() > 1 && !dates.is_empty() {
            let rivals = named.iter().filter(|&&column| !self.holds_times_of_day(column));
            let min_count = rivals.map(|&column| self.count_distinct(series, column)).max().unwrap_or(0);
            dates.retain(|&column| self.count_distinct(series, column) >= min_count.max(series.levels.len() + 1));
        }
        let unnamed = dates.iter().copied().find(|&column| self.is_unnamed(column));
        let searches: [&dyn Fn() -> Vec<usize>; 7] = [
            &|| unnamed.into_iter().collect(),
            &|| if dates.len() == 1 { dates.clone() } else { Vec::new() },
            &|| named.clone(),
            &|| dates.clone(),
            &|| list_columns(&|column| Part::Year.has_name(&self.names[column]) && self.holds_part(column, Part::Year)),
            &|| list_columns(&|column| self.holds_numeric_dates(column)),
            &|| list_columns(&|column| self.holds_times_of_day(column)),
        ];
        self.require_one_time(
            &searches.iter().map(|search| search()).find(|found| !found.is_empty()).unwrap_or_default(),
        )
    }

    fn require_one_time(&self, candidates: &[usize]) -> Result<usize> {
        match *candidates {
            [column] => Ok(column),
            [first, second, ..] if self.names[first] == self.names[second] => self.require_column(&self.names[first]),
            [first, second, ..] => bail!(message![
                format!(
                    "{}: both {} and {} could be the time; choose one, as in ",
                    self.source, self.names[first], self.names[second]
                ),
                Mention::argument("time", &self.names[first]),
            ]),
            [] => bail!(message![
                format!(
                    "{} has no column of dates, and none named time, t or year, among {:?}; name the time with ",
                    self.source, self.names
                ),
                Mention::Parameter("time"),
            ]),
        }
    }

    /// `first`, and the columns with the smaller parts of its times, such as a month or an hour.
    pub fn list_time_columns<T>(&self, first: usize, excluded: &[usize], series: &Labels<T>) -> Vec<usize> {
        let is_year = Part::Year.has_name(&self.names[first]) && !self.holds_dates(first);
        let mut columns = vec![first];
        let mut previous = if is_year { Part::Year } else { Part::Day };
        while let Some((part, column)) = previous.list_successors().iter().find_map(|&part| {
            let is_part = |column: usize| {
                part.has_name(&self.names[column]) && self.holds_part(column, part)
                    || part == Part::TimeOfDay && self.holds_times_of_day(column)
            };
            let free = (0..self.names.len()).filter(|column| !excluded.contains(column) && !columns.contains(column));
            let best = free.filter(|&column| is_part(column)).min_by_key(|&column| !part.has_name(&self.names[column]));
            Some((part, best?))
        }) {
            columns.push(column);
            previous = part;
        }
        let Some(&second) = columns.get(1) else { return columns };
        // Otherwise a column such as `hour` or `sunrise` is a measurement of the day.
        let is_needed = is_any_name(&self.names[second], &TIME_NAMES) && self.holds_times_of_day(second)
            || self.read_labels(first).is_ok_and(|labels| {
                let days = series.pair_with(&labels.codes);
                columns[1..].iter().any(|&column| self.count_distinct(&days, column) > days.levels.len())
            });
        if is_needed && (is_year || self.holds_only_days(first)) { columns } else { vec![first] }
    }

    /// Whether a column's dates have no time of day. A column with an error counts, so that it is reported.
    fn holds_only_days(&self, column: usize) -> bool {
        self.read_time_column(column, None)
            .ok()
            .is_none_or(|dates| dates.format.is_dated() && !dates.times.iter().any(|time| (time % DAY).abs() > 0.0))
    }
}
