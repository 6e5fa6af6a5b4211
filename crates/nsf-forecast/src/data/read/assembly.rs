//! Gives each time of each series a slot, and moves the fields' cells into the slots.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use nsf_data::{Duplicates, Mention, Table, message};

use super::conflicts::suggest_remedy;
use super::fields::{Field, Fields};
use super::keys::Keys;
use super::layout::Layout;
use super::levels::resolve_cells;
use crate::data::observations::Annotations;
use crate::{Columns, Counts, Covariate, Observations, Record};

pub(super) struct SeriesSlots {
    /// An index into the series of the keys.
    group: usize,
    pub slots: Range<usize>,
}

/// The rows of the observations: series after series, each in the order of time.
pub(super) struct Slots<'a> {
    pub table: &'a Table,
    layout: &'a Layout,
    keys: &'a Keys,
    pub series: Vec<SeriesSlots>,
    /// For each slot, the first of its rows in the table.
    pub first_rows: Vec<usize>,
    /// For each row of the table, its slot unless it is empty.
    row_slots: Vec<Option<u32>>,
    counts: Counts,
}

fn check_logarithms(table: &Table, values: &[Field], log: &[String]) -> Result<()> {
    for field in values.iter().filter(|field| log.contains(&field.name)) {
        if let Some((row, value)) = field.iter_filled().find(|&(_, value)| value <= 0.0) {
            bail!(message![
                format!("{}: {value} has no logarithm; correct it, or fit without ", field.describe_cell(table, row)),
                Mention::Parameter("log"),
            ]);
        }
    }
    Ok(())
}

impl<'a> Slots<'a> {
    /// A row with no value and no dynamic covariate gets no slot, unless there are no values at all.
    pub fn new(
        table: &'a Table,
        layout: &'a Layout,
        keys: &'a Keys,
        fields: &Fields,
        covariates: &[Covariate],
    ) -> Result<Self> {
        let times = &keys.time.times;
        let mut is_used: Vec<bool> = times.iter().map(|time| fields.values.is_empty() && !time.is_nan()).collect();
        let dynamic = fields.covariates.iter().zip(covariates).filter(|(_, covariate)| !covariate.is_static);
        for field in fields.values.iter().chain(dynamic.map(|(field, _)| field)) {
            field.iter_filled().for_each(|(row, _)| is_used[row] = true);
        }
        let mut series = Vec::new();
        let mut first_rows = Vec::<usize>::new();
        let mut row_slots = vec![None; times.len()];
        for (group, members) in keys.series.iter().enumerate() {
            let start = first_rows.len();
            for &row in members.rows.iter().filter(|&&row| is_used[row]) {
                if first_rows[start..].last().is_none_or(|&before| times[before] != times[row]) {
                    first_rows.push(row);
                }
                row_slots[row] = Some(first_rows.len() as u32 - 1);
            }
            series.extend((first_rows.len() > start).then_some(SeriesSlots { group, slots: start..first_rows.len() }));
        }
        if let Some(row) = (0..times.len()).find(|&row| is_used[row] && row_slots[row].is_none()) {
            if times[row].is_nan() {
                bail!(
                    "{}: the time is missing; fill it in, or remove the line",
                    table.describe_cell(row, layout.time[0])
                );
            }
            let alternative = if keys.series.is_empty() {
                message!["give ", Mention::argument("series", "none")]
            } else {
                "remove the line".into()
            };
            let cell = table.describe_cell(row, layout.series[0]);
            bail!(message![format!("{cell}: the series is missing; fill it in, or "), alternative]);
        }
        ensure!(!series.is_empty(), "{} has no row with a value", table.source());
        let used_count = row_slots.iter().flatten().count();
        // In long form, a slot has a row for each variable.
        let counts = match layout.variable {
            None => Counts {
                empty_rows: times.len() - used_count,
                repeated_rows: used_count - first_rows.len(),
                ..Counts::default()
            },
            Some(_) => Counts::default(),
        };
        Ok(Self { table, layout, keys, series, first_rows, row_slots, counts })
    }

    pub fn get_time(&self, slot: usize) -> f64 {
        self.keys.time.times[self.first_rows[slot]]
    }

    /// The field's cell in each slot, or NaN. Different ones in a slot follow the table's rule for duplicates.
    fn gather_cells(&self, field: &Field) -> Result<Vec<f64>> {
        let mut cells = vec![f64::NAN; self.first_rows.len()];
        let mut counts = vec![0u32; cells.len()];
        for (row, value) in field.iter_filled() {
            let Some(slot) = self.row_slots[row].map(|slot| slot as usize) else { continue };
            let before = cells[slot];
            counts[slot] += 1;
            cells[slot] = match self.table.options().duplicates {
                _ if before.is_nan() || before == value => value,
                Some(Duplicates::First) => before,
                Some(Duplicates::Mean) if field.labels.is_empty() => {
                    before + (value - before) / f64::from(counts[slot])
                }
                Some(_) => value,
                None => {
                    let first = field.iter_filled().find(|&(other, _)| self.row_slots[other] == self.row_slots[row]);
                    let problem = format!(
                        "{}: {} differs from {} in {}, at the same time in the same series; ",
                        field.describe_cell(self.table, row),
                        field.format_value(value),
                        field.format_value(before),
                        self.table.locate_row(first.map_or(row, |(first, _)| first)),
                    );
                    bail!(message![problem, suggest_remedy(self.table, self.layout, self.keys, row, &field.name)])
                }
            };
        }
        Ok(cells)
    }

    /// The covariate's cell in each slot, or NaN. A static one may be in any row of its series.
    pub fn gather_covariate(&self, field: &Field, is_static: bool) -> Result<Vec<f64>> {
        if !is_static {
            return self.gather_cells(field);
        }
        let mut by_row = vec![f64::NAN; self.row_slots.len()];
        field.iter_filled().for_each(|(row, value)| by_row[row] = value);
        let mut cells = vec![f64::NAN; self.first_rows.len()];
        for SeriesSlots { group, slots } in &self.series {
            let mut rows = self.keys.series[*group].rows.iter().copied().filter(|&row| !by_row[row].is_nan());
            let Some(first) = rows.next() else { continue };
            if let Some(row) = rows.find(|&row| by_row[row] != by_row[first]) {
                bail!(message![
                    format!(
                        "{}: {} differs from {} in {}, but a static covariate is constant in a series; correct it, or give it with ",
                        field.describe_cell(self.table, row),
                        field.format_value(by_row[row]),
                        field.format_value(by_row[first]),
                        self.table.locate_row(first)
                    ),
                    Mention::Parameter("controls"),
                ]);
            }
            cells[slots.clone()].fill(by_row[first]);
        }
        Ok(cells)
    }

    /// The observations of `fields`, which have the names and the covariates in `columns`.
    pub fn assemble(&self, fields: &Fields, mut columns: Columns) -> Result<Observations> {
        check_logarithms(self.table, &fields.values, &columns.log)?;
        let values = fields.values.iter().map(|field| self.gather_cells(field)).collect::<Result<Vec<_>>>()?;
        let covariates = fields.covariates.iter().zip(&columns.covariates);
        let covariates =
            covariates.map(|(field, covariate)| resolve_cells(self, field, covariate)).collect::<Result<Vec<_>>>()?;
        let time = &self.keys.time;
        let build_series = |SeriesSlots { group, slots }: &SeriesSlots| {
            let mut record = Record { name: self.keys.series[*group].name.clone(), ..Record::default() };
            let mut annotations = Annotations { zone: time.zone.clone(), ..Annotations::default() };
            for slot in slots.clone() {
                let row = self.first_rows[slot];
                record.times.push(time.times[row]);
                record.values.extend(values.iter().map(|cells| cells[slot]));
                for (covariate, cells) in columns.covariates.iter().zip(&covariates) {
                    covariate.encode(cells[slot], &mut record.controls);
                }
                annotations.offsets.extend(time.offsets.get(row));
                annotations.locations.push(self.table.locate_row(row));
            }
            annotations.empty_times.extend(self.keys.series[*group].rows.iter().map(|&row| time.times[row]));
            annotations.empty_times.dedup();
            annotations
                .empty_times
                .retain(|time| record.times.binary_search_by(|other| other.total_cmp(time)).is_err());
            annotations.empty_times.shrink_to_fit();
            (record, annotations)
        };
        let series = self.series.iter().map(build_series).collect();
        columns.conventions.dates = time.order.or(columns.conventions.dates);
        Ok(Observations::from_series(columns, time.format.clone(), series, self.counts))
    }
}
