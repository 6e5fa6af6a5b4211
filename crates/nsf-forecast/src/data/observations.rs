//! Series with the same variables, each with increasing times.

use std::fmt;
use std::ops::Range;

use anyhow::{Result, ensure};
use nsf_data::{RowLocation, TimeFormat, Zone};
use serde::{Deserialize, Serialize};

use super::columns::{ColumnNames, Columns, MAX_VARIABLES};
use super::covariates::Covariate;

/// One series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Its name.
    pub name: String,
    /// Increasing times. Dates are seconds since 1970.
    pub times: Vec<f64>,
    /// A row of values for each time, end to end, with NaN for a missing one.
    pub values: Vec<f64>,
    /// A row of controls for each time, end to end.
    pub controls: Vec<f64>,
}

impl Record {
    /// A series without controls.
    pub fn new(name: &str, times: Vec<f64>, values: Vec<f64>) -> Self {
        Self { name: name.into(), times, values, controls: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.times.len()
    }

    pub(crate) fn value(&self, row: usize, column: usize) -> f64 {
        self.values[row * (self.values.len() / self.len()) + column]
    }

    pub(crate) fn controls_at(&self, row: usize) -> &[f64] {
        let width = self.controls.len() / self.len();
        &self.controls[row * width..][..width]
    }

    /// The last row up to `row` that has a value in `column`.
    pub(crate) fn find_last_value_row(&self, row: usize, column: usize) -> Option<usize> {
        (0..=row).rfind(|&row| !self.value(row, column).is_nan())
    }
}

/// What a file says of a series' rows besides their cells. Either list may be empty.
#[derive(Clone, Debug, Default)]
pub(super) struct Annotations {
    /// Seconds east of UTC.
    pub offsets: Vec<i32>,
    /// The zone of those offsets, if it is known.
    pub zone: Option<Zone>,
    pub locations: Vec<RowLocation>,
    /// The increasing times that have only rows without a value, which the record leaves out.
    pub empty_times: Vec<f64>,
}

/// The same rows in another order are the same data.
impl PartialEq for Annotations {
    fn eq(&self, other: &Self) -> bool {
        self.offsets == other.offsets
    }
}

/// A series with what its file says of its rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SeriesView<'a> {
    pub record: &'a Record,
    /// Seconds east of UTC. The last one holds for all later rows.
    pub offsets: &'a [i32],
    /// It gives the offset at any time, in place of `offsets`.
    pub zone: Option<&'a Zone>,
    pub locations: &'a [RowLocation],
}

impl SeriesView<'_> {
    pub fn get_offset(&self, row: usize) -> i32 {
        match self.zone {
            Some(zone) => zone.find_offset(self.record.times[row]),
            None => self.offsets.get(row).or(self.offsets.last()).copied().unwrap_or(0),
        }
    }
}

/// What was found in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Series.
    pub series: usize,
    /// Rows, each of another time or series.
    pub rows: usize,
    /// Value cells that are filled.
    pub filled_cells: usize,
    /// Value cells that are missing.
    pub missing_cells: usize,
    /// Rows that repeated a time, and were merged.
    pub repeated_rows: usize,
    /// Rows that had no value, and were left out.
    pub empty_rows: usize,
    /// Series of one row, from which nothing is learned.
    pub single_row_series: usize,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:12}{} rows in {} series, {} filled cells", "data", self.rows, self.series, self.filled_cells)?;
        let others = [
            (self.missing_cells, "missing cells"),
            (self.repeated_rows, "repeated rows merged"),
            (self.empty_rows, "rows with no value skipped"),
            (self.single_row_series, "series of one row skipped"),
        ];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| write!(f, ", {count} {what}"))?;
        writeln!(f)
    }
}

/// Series with the same variables.
#[derive(Clone, Debug, PartialEq)]
pub struct Observations {
    pub(crate) columns: Columns,
    pub(crate) clock: TimeFormat,
    pub(crate) records: Vec<Record>,
    pub(super) annotations: Vec<Annotations>,
    pub(crate) counts: Counts,
}

impl Observations {
    /// Series from memory, with these names for their values and their controls.
    pub fn new(values: &[&str], controls: &[&str], records: Vec<Record>) -> Result<Self> {
        ensure!((1..=MAX_VARIABLES).contains(&values.len()), "there must be 1 to {MAX_VARIABLES} variables");
        for Record { name, times, values: cells, controls: inputs } in &records {
            ensure!(
                !times.is_empty()
                    && [cells.len(), inputs.len()] == [values.len(), controls.len()].map(|width| width * times.len()),
                "the series {name} needs at least one time, and a row of values and of controls for each"
            );
            ensure!(
                times.iter().chain(inputs).all(|x| x.is_finite()) && !cells.iter().any(|x| x.is_infinite()),
                "the series {name} has a number that is not finite; only a value may be NaN"
            );
            ensure!(
                times.is_sorted_by(|a, b| a < b),
                "the times of the series {name} do not increase; sort them and merge repeats"
            );
        }
        let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let columns = Columns {
            time: "time".into(),
            series: Some(ColumnNames::One("series".into())),
            values: owned(values),
            ..Columns::default()
        }
        .with_covariates(controls.iter().copied().map(Covariate::new).collect());
        let series = records.into_iter().map(|record| (record, Annotations::default())).collect();
        Ok(Self::from_series(columns, TimeFormat::Numbers, series, Counts::default()))
    }

    pub(super) fn from_series(
        columns: Columns,
        clock: TimeFormat,
        mut series: Vec<(Record, Annotations)>,
        counts: Counts,
    ) -> Self {
        series.sort_by_cached_key(|(record, _)| (record.name.parse::<i128>().ok(), record.name.clone()));
        let (records, annotations): (Vec<Record>, _) = series.into_iter().unzip();
        let cells = || records.iter().flat_map(|record| &record.values);
        let counts = Counts {
            series: records.len(),
            rows: records.iter().map(Record::len).sum(),
            filled_cells: cells().filter(|value| !value.is_nan()).count(),
            missing_cells: cells().filter(|value| value.is_nan()).count(),
            single_row_series: records.iter().filter(|record| record.len() == 1).count(),
            ..counts
        };
        Self { columns, clock, records, annotations, counts }
    }

    pub(crate) fn list_series(&self) -> Vec<SeriesView<'_>> {
        let pairs = self.records.iter().zip(&self.annotations);
        pairs
            .map(|(record, Annotations { offsets, zone, locations, .. })| SeriesView {
                record,
                offsets,
                zone: zone.as_ref(),
                locations,
            })
            .collect()
    }

    /// The times at which the file has only rows without a value, for the series at `index`.
    pub(crate) fn get_empty_times(&self, index: usize) -> &[f64] {
        &self.annotations[index].empty_times
    }

    /// The rows that `select_rows` gives for each series and its index. A series that keeps fewer than two is dropped.
    pub(crate) fn crop(&self, select_rows: impl Fn(usize, &Record) -> Range<usize>) -> Self {
        let crop_series = |(index, SeriesView { record, offsets, zone, .. }): (usize, SeriesView)| {
            let rows = Some(select_rows(index, record)).filter(|rows| rows.len() > 1)?;
            let slice = |cells: &[f64]| {
                let width = cells.len() / record.len();
                cells[rows.start * width..rows.end * width].to_vec()
            };
            let cropped = Record {
                name: record.name.clone(),
                times: slice(&record.times),
                values: slice(&record.values),
                controls: slice(&record.controls),
            };
            Some((
                cropped,
                Annotations {
                    offsets: offsets.get(rows).unwrap_or_default().to_vec(),
                    zone: zone.cloned(),
                    ..Annotations::default()
                },
            ))
        };
        let series = self.list_series().into_iter().enumerate().filter_map(crop_series).collect();
        Self::from_series(self.columns.clone(), self.clock.clone(), series, Counts::default())
    }

    /// Names a row for a message: its time, its series if there are several, and its location in the file.
    pub(crate) fn describe_row(&self, series: SeriesView, row: usize) -> String {
        let time = series.record.times[row];
        let time = self.clock.write(time).unwrap_or_else(|_| time.to_string());
        let name =
            if self.records.len() > 1 { format!(" of the series {}", series.record.name) } else { String::new() };
        let location = series.locations.get(row).copied().unwrap_or(RowLocation::Row(row as u32 + 1));
        format!("{location} ({time}{name})")
    }

    /// The columns that were taken.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// The form of the times.
    pub fn clock(&self) -> &TimeFormat {
        &self.clock
    }

    /// The series, in the order of their names.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// What was found.
    pub fn counts(&self) -> Counts {
        self.counts
    }
}
