//! Columns of times: plain numbers, or dates as text, as numbers or in several columns.

mod local;
mod numeric;
mod parts;
mod search;
mod text;

use anyhow::Result;

pub use self::parts::is_calendar_name;
pub(super) use self::search::list_time_names;
use super::column::Column;
use super::{Labels, Table};
use crate::{DateOrder, TimeFormat, Zone};

/// The times of a table's rows.
#[derive(Clone, Debug)]
pub struct TimeColumn {
    /// Dates are seconds since 1970. A missing time is NaN.
    pub times: Vec<f64>,
    /// Each row's seconds east of UTC, for seasons. It is empty if the times have no zone.
    pub offsets: Vec<i32>,
    /// The zone that gives those offsets and later ones, if it is known.
    pub zone: Option<Zone>,
    /// How the times are written.
    pub format: TimeFormat,
    /// The order of day and month, if the cells show it.
    pub order: Option<DateOrder>,
}

impl TimeColumn {
    fn new(times: Vec<f64>, format: TimeFormat) -> Self {
        Self { times, offsets: Vec::new(), zone: None, format, order: None }
    }
}

impl Table {
    /// The times that `columns` give together: one column of times, or a date or a year and then smaller parts.
    ///
    /// `sequences` labels the rows that follow each other in time, such as those of a series; their order resolves a
    /// repeated local hour. `known` is the format of earlier data, whose zone and kind of number are kept.
    pub fn read_times<T>(
        &self,
        columns: &[usize],
        sequences: &Labels<T>,
        known: Option<&TimeFormat>,
    ) -> Result<TimeColumn> {
        let parsed = match *columns {
            [column] => self.read_time_column(column, known)?,
            _ => self.read_time_parts(columns)?,
        };
        self.localize_times(parsed, columns[0], sequences, known)
    }

    /// The times of one column, with local times read as UTC.
    fn read_time_column(&self, column: usize, known: Option<&TimeFormat>) -> Result<TimeColumn> {
        match &self.columns[column] {
            Column::Dates(times, format) => Ok(TimeColumn::new(times.clone(), TimeFormat::Dates(format.clone()))),
            Column::Durations(seconds) => Ok(TimeColumn::new(seconds.clone(), TimeFormat::Numbers)),
            _ if !self.holds_dates(column) && self.is_numeric(column) => self.read_numeric_times(column, known),
            _ => self.read_text_dates(column),
        }
    }
}
