//! The columns that say what a row is of: its time, its series and, in long form, its variable.

use std::collections::HashSet;

use anyhow::{Result, bail};
use nsf_data::{Table, same_name};

use super::conflicts::find_separating_columns;
use super::headings::{SERIES_NAMES, is_variable_name};
use super::list_names;
use crate::{Choice, ColumnNames, Columns, Error};

#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// The largest part first.
    pub time: Vec<usize>,
    pub series: Vec<usize>,
    pub variable: Option<usize>,
    /// Whether the user named the series columns, or said that there are none.
    pub is_series_stated: bool,
    /// A column that is named like a series column, but numbers the rows.
    pub row_numbers: Option<usize>,
    /// The only column that can hold values, in a table whose headings were times.
    pub measure: Option<usize>,
}

/// Fails if one of the `names` of columns with a role is there twice.
pub(super) fn check_roles<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => bail!(Error::usage(format!("the column {name} is given two roles; give it one"))),
        None => Ok(()),
    }
}

/// The table with a row for each time, if its times are its headings and it has no column of them.
pub(super) fn unpivot_if_needed(table: &Table, time: Option<&str>) -> Result<Option<Table>> {
    let is_time = |(column, name): (usize, &String)| {
        time.is_some_and(|time| same_name(name, time)) || Table::is_time_name(name) || table.holds_dates(column)
    };
    if table.names().iter().enumerate().any(is_time) { Ok(None) } else { table.unpivot() }
}

/// The `parts` of a list that was split at its commas, with those joined again that make up one of the `known` names.
fn join_name_parts(mut parts: &[String], known: &[String]) -> Vec<String> {
    let is_known = |part: &String| known.iter().any(|name| same_name(name, part));
    let split_names = known.iter().filter(|name| name.contains(',')).map(|name| (name, name.split(',').count()));
    let split_names: Vec<(&String, usize)> = split_names.collect();
    let mut names = Vec::new();
    while let [first, ..] = parts {
        let matches = split_names.iter().copied().filter(|&(name, part_count)| {
            parts.get(..part_count).is_some_and(|parts| {
                name.split(',').zip(parts).all(|(own, part)| same_name(own, part)) && !parts.iter().all(is_known)
            })
        });
        let (name, part_count) = matches.max_by_key(|&(_, part_count)| part_count).unwrap_or((first, 1));
        names.push(name.clone());
        parts = &parts[part_count..];
    }
    names
}

/// `choice` with the headings and variables that contain commas restored in its lists.
pub(super) fn restore_split_names(table: &Table, choice: &Choice) -> Result<Choice> {
    let mut choice = choice.clone();
    let stated_variable = choice.variable.as_deref().map(|name| table.require_column(name)).transpose()?;
    let mut lists = [&mut choice.values, &mut choice.controls, &mut choice.statics, &mut choice.log];
    if lists.iter().any(|list| list.len() > 1) {
        let mut known = table.names().to_vec();
        if let Some(column) = stated_variable.or_else(|| find_variable_by_name(table, &[])) {
            known.extend_from_slice(&table.read_labels(column)?.levels);
        }
        lists.iter_mut().for_each(|list| **list = join_name_parts(list, &known));
    }
    Ok(choice)
}

/// The column that `list` names, or else the columns between its commas.
fn require_columns(table: &Table, list: &str) -> Result<Vec<usize>> {
    if let Some(column) = table.find_column(list)? {
        return Ok(vec![column]);
    }
    let parts: Vec<String> = list.split(',').map(String::from).collect();
    join_name_parts(&parts, table.names()).iter().map(|name| table.require_column(name)).collect()
}

/// The columns of those `names` that the table has.
fn find_columns<'a>(table: &Table, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<usize>> {
    names.into_iter().filter_map(|name| table.find_column(name).transpose()).collect()
}

fn find_series_by_name(table: &Table, excluded: &[usize]) -> Result<Option<usize>> {
    let column = SERIES_NAMES.iter().find_map(|name| table.find_column(name).transpose()).transpose()?;
    Ok(column.filter(|column| !excluded.contains(column)))
}

fn find_variable_by_name(table: &Table, excluded: &[usize]) -> Option<usize> {
    (0..table.names().len()).find(|&column| {
        !excluded.contains(&column)
            && is_variable_name(&table.names()[column])
            && !table.is_numeric(column)
            && table.read_labels(column).is_ok_and(|labels| labels.levels.len() > 1)
    })
}

impl Layout {
    /// The layout that `choice` states, completed from the table. An unpivoted table ends in its time and its value.
    pub fn choose(table: &Table, choice: &Choice, is_unpivoted: bool) -> Result<Self> {
        let mut layout = Self { is_series_stated: choice.series.is_some(), ..Self::default() };
        layout.time = choice.time.as_deref().map_or(Ok(Vec::new()), |list| require_columns(table, list))?;
        if is_unpivoted {
            layout.time = vec![table.names().len() - 2];
            layout.measure = Some(table.names().len() - 1);
        }
        layout.variable = choice.variable.as_deref().map(|name| table.require_column(name)).transpose()?;
        let mut taken = find_columns(table, choice.values.iter().chain(&choice.controls).chain(&choice.statics))?;
        taken.extend(layout.time.iter().chain(&layout.variable));
        match choice.series.as_deref() {
            None => match find_series_by_name(table, &taken)? {
                Some(column) if !is_unpivoted && table.read_labels(column)?.levels.len() == table.count_rows() => {
                    layout.row_numbers = Some(column)
                }
                column => layout.series.extend(column),
            },
            Some("none") => layout.row_numbers = find_series_by_name(table, &taken)?,
            Some(list) => layout.series = require_columns(table, list)?,
        }
        if layout.variable.is_none() {
            layout.variable = find_variable_by_name(table, &[&taken[..], &layout.series].concat());
        }
        if !is_unpivoted {
            layout.complete_time(table, &find_columns(table, &choice.values)?)?;
        } else if layout.series.is_empty() && !layout.is_series_stated {
            let key = table.read_key(&layout.list_columns())?;
            layout.series = find_separating_columns(table, &key, &[&taken[..], layout.measure.as_slice()].concat());
        }
        Ok(layout)
    }

    /// The layout of a further table, by the names that are `known` as far as it has them.
    pub fn find_known(table: &Table, known: &Columns) -> Result<Self> {
        let mut layout = Self { is_series_stated: true, ..Self::default() };
        let time_names = known.list_time_names();
        let mut taken = find_columns(table, known.values.iter().chain(&known.row_numbers))?;
        let values = taken.clone();
        taken.extend(find_columns(table, known.covariates.iter().map(|covariate| &covariate.name))?);
        layout.variable = find_columns(table, known.long_form.iter().map(|form| &form.variable))?.pop();
        layout.series = find_columns(table, known.get_series_names())?;
        if layout.series.len() < known.get_series_names().len().max(1) {
            let is_partial = list_names(table, &layout.series).iter().any(|name| !time_names.contains(name));
            layout.series = find_series_by_name(table, &[taken, layout.series].concat())?.into_iter().collect();
            if is_partial && layout.series.is_empty() {
                layout.series =
                    known.get_series_names().iter().map(|name| table.require_column(name)).collect::<Result<_>>()?;
            }
        }
        layout.time = find_columns(table, &time_names)?;
        // A year alone is a plain number.
        if layout.time.len() < time_names.len() {
            layout.time =
                table.find_column(&known.time)?.filter(|&column| table.holds_dates(column)).into_iter().collect();
        }
        if layout.time.is_empty() || table.holds_dates(layout.time[0]) {
            layout.complete_time(table, &values)?;
        }
        Ok(layout)
    }

    /// Finds the time if it is not set, and the columns of its smaller parts if it is one. None is among `values`.
    fn complete_time(&mut self, table: &Table, values: &[usize]) -> Result<()> {
        let sequences = table.read_key(&[&self.series[..], self.variable.as_slice()].concat())?;
        let first = match self.time[..] {
            [] => table.find_time_column(values, &sequences)?,
            [first] => first,
            _ => return Ok(()),
        };
        self.time = table.list_time_columns(first, values, &sequences);
        Ok(())
    }

    /// Its columns. A part of the time that is also in the series' key is there once.
    pub fn list_columns(&self) -> Vec<usize> {
        let series = self.series.iter().filter(|column| self.time.len() == 1 || !self.time.contains(column));
        self.time.iter().chain(series).chain(&self.variable).chain(&self.row_numbers).copied().collect()
    }

    /// The names of its time and series columns, with the table's options.
    pub fn describe(&self, table: &Table) -> Columns {
        Columns {
            time: table.names()[self.time[0]].clone(),
            time_parts: ColumnNames::new(list_names(table, &self.time[1..])),
            series: ColumnNames::new(list_names(table, &self.series)),
            row_numbers: self.row_numbers.map(|column| table.names()[column].clone()),
            conventions: table.options().clone(),
            ..Columns::default()
        }
    }
}
