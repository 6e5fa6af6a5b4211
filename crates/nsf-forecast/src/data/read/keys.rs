//! Each row's time, series and variable.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use nsf_data::{Labels, Table, TimeColumn, TimeFormat};
use unicode_normalization::UnicodeNormalization;

use super::layout::Layout;
use super::names::{Group, unify_names};
use crate::data::columns::KEY_SEPARATOR;

/// The name of the one series of a table that has no series column.
const ONLY_SERIES: &str = "0";

pub(super) struct Keys {
    pub time: TimeColumn,
    /// The rows that have a time and a series. Those of one time are in the file's order.
    pub series: Vec<Group>,
    /// In long form.
    pub variables: Option<Labels>,
    /// The rows of one variable of one series have one label.
    pub sequences: Labels<[u32; 2]>,
}

/// Whether there are at least two rows for each label, as there are for a key.
pub(super) fn has_repeated_labels<T>(labels: &Labels<T>) -> bool {
    2 * labels.levels.len() <= labels.codes.len()
}

fn read_series_names(table: &Table, columns: &[usize]) -> Result<Labels> {
    let key = table.read_key(columns)?;
    let names = key.map_levels(|labels| match &labels[..] {
        [] => ONLY_SERIES.into(),
        _ if labels.iter().all(String::is_empty) => String::new(),
        _ => labels.join(KEY_SEPARATOR),
    });
    ensure!(
        names.levels.len() == key.levels.len(),
        "{}: two series get the same name when their labels are joined by {KEY_SEPARATOR}; remove it from the labels",
        table.source()
    );
    Ok(names)
}

impl Keys {
    /// `known` is the time format of earlier data.
    pub fn read(table: &Table, layout: &Layout, known: Option<&TimeFormat>) -> Result<Self> {
        let names = read_series_names(table, &layout.series)?;
        let variables = layout.variable.map(|column| table.read_labels(column)).transpose()?;
        let variables = variables.map(|labels| labels.map_levels(|label| label.nfc().collect::<String>()));
        let sequences = names.pair_with(&variables.as_ref().unwrap_or(&names).codes);
        let time = table.read_times(&layout.time, &sequences, known)?;
        let mut groups: Vec<Group> =
            names.group_rows().into_iter().zip(names.levels).map(|(rows, name)| Group { name, rows }).collect();
        groups.iter_mut().for_each(|group| group.rows.retain(|&row| !time.times[row].is_nan()));
        groups.retain(|group| !group.name.is_empty() && !group.rows.is_empty());
        let column = layout.series.first().unwrap_or(&layout.time[0]);
        let mut series = unify_names(groups, table, *column, &time.times)?;
        for group in &mut series {
            group.rows.sort_by(|&a, &b| time.times[a].total_cmp(&time.times[b]).then(a.cmp(&b)));
        }
        Ok(Self { time, series, variables, sequences })
    }

    /// Whether `cells`, one for each row, are the same throughout each series, and another in each of several.
    pub fn is_one_for_each_series(&self, cells: &[f64]) -> bool {
        let mut seen = HashSet::new();
        self.series.len() > 1
            && self.series.iter().all(|Group { rows, .. }| {
                rows.iter().all(|&row| cells[row] == cells[rows[0]]) && seen.insert(cells[rows[0]].to_bits())
            })
    }
}
