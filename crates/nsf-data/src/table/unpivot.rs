//! Tables that have a column for each time, as statistical offices publish them.

use anyhow::{Context, Result};

use super::column::{Column, TextColumn};
use super::{Table, check_size};
use crate::DateFormat;

const MIN_TIME_HEADINGS: usize = 3;

/// The year of a heading such as `1980`, `X1980` or `1980 [YR1980]`.
fn parse_year_heading(heading: &str) -> Option<&str> {
    let year = heading.split(" [").next()?.trim_start_matches(['X', 'Y', 'R']);
    (year.len() == 4 && (1500..2200).contains(&year.parse::<u32>().ok()?)).then_some(year)
}

/// The columns whose headings are times.
pub(super) struct TimeHeadings<'a> {
    /// What the times are called as a column.
    name: &'static str,
    columns: Vec<usize>,
    times: Vec<&'a str>,
}

impl<'a> TimeHeadings<'a> {
    /// Those of `headings` that are years in order, or else dates, if there are enough.
    pub fn find(headings: impl Iterator<Item = &'a str> + Clone) -> Option<Self> {
        let collect = |name, parse: fn(&str) -> Option<&str>| {
            let (columns, times) =
                headings.clone().enumerate().filter_map(|(column, heading)| Some((column, parse(heading)?))).unzip();
            Some(Self { name, columns, times }).filter(|found| found.times.len() >= MIN_TIME_HEADINGS)
        };
        collect("year", parse_year_heading)
            .filter(|Self { times, .. }| times.is_sorted_by(|a, b| a < b) || times.is_sorted_by(|a, b| a > b))
            .or_else(|| collect("date", |heading| DateFormat::is_date(heading).then_some(heading)))
    }
}

impl Table {
    /// If the headings are times, the table with a row for each filled cell under them. Its last two columns are
    /// `year` or `date`, and `value`.
    pub fn unpivot(&self) -> Result<Option<Self>> {
        let Some(TimeHeadings { name, columns, times }) = TimeHeadings::find(self.names.iter().map(String::as_str))
        else {
            return Ok(None);
        };
        let cells = columns.iter().map(|&column| self.read_text(column)).collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::new();
        let mut time_cells = TextColumn::default();
        let mut value_cells = TextColumn::default();
        for row in 0..self.count_rows() {
            for (time, column) in times.iter().zip(&cells).filter(|(_, column)| !column.get(row).is_empty()) {
                rows.push(row);
                time_cells.push(time);
                value_cells.push(column.get(row));
            }
        }
        let others: Vec<usize> =
            (0..self.names.len()).filter(|column| columns.binary_search(column).is_err()).collect();
        check_size(rows.len(), others.len() + 2).context(self.source.clone())?;
        let labels = others.iter().map(|&column| (self.names[column].clone(), self.columns[column].select_rows(&rows)));
        let added = [(name.into(), Column::Text(time_cells)), ("value".into(), Column::Text(value_cells))];
        Ok(Some(self.derive_table(&rows, labels.chain(added).collect())))
    }
}
