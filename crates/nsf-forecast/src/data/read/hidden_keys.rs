//! Finds an unused column that tells series or variables apart, so that they are not merged.
//!
//! Series that share times show themselves by their conflicts. These checks are for those that do not.

use std::collections::HashMap;

use anyhow::{Result, bail};
use nsf_data::{Labels, Mention, Table, message};

use super::conflicts::suggest_key;
use super::fields::Field;
use super::headings::{has_calendar_word, is_key_name};
use super::keys::{Keys, has_repeated_labels};
use super::layout::Layout;

/// Labels alternate if they change in this fraction of the steps in time.
const MIN_SWITCH_FRACTION: f64 = 0.25;
/// Values jump between labels if their steps within a label are below this fraction of the steps between labels.
const MAX_STEP_RATIO: f64 = 0.2;

/// A row whose label is not that of its sequence's first row.
fn find_varying_row(labels: &Labels, keys: &Keys) -> Option<usize> {
    let mut first_codes = vec![None; keys.sequences.levels.len()];
    let mut rows = keys.series.iter().flat_map(|group| &group.rows).copied();
    rows.find(|&row| {
        let code = labels.codes[row];
        !labels.levels[code as usize].is_empty()
            && *first_codes[keys.sequences.codes[row] as usize].get_or_insert(code) != code
    })
}

/// The absolute steps of a field from one time to the next.
#[derive(Default)]
struct Steps {
    count: usize,
    /// The steps at which the label changes.
    switch_count: usize,
    switch_sum: f64,
    /// The steps to the next value with the same label.
    within_count: usize,
    within_sum: f64,
}

impl Steps {
    fn measure(field: &Field, labels: &Labels, keys: &Keys) -> Self {
        let mut values = vec![f64::NAN; labels.codes.len()];
        field.iter_filled().for_each(|(row, value)| values[row] = value);
        let mut steps = Self::default();
        for group in &keys.series {
            let mut last_values = HashMap::new();
            let mut previous: Option<usize> = None;
            for &row in group.rows.iter().filter(|&&row| !values[row].is_nan()) {
                if let Some(before) = last_values.insert(labels.codes[row], values[row]) {
                    steps.within_count += 1;
                    steps.within_sum += (values[row] - before).abs();
                }
                if let Some(before) = previous.replace(row) {
                    steps.count += 1;
                    if labels.codes[before] != labels.codes[row] {
                        steps.switch_count += 1;
                        steps.switch_sum += (values[row] - values[before]).abs();
                    }
                }
            }
        }
        steps
    }

    fn has_alternating_labels(&self) -> bool {
        self.switch_count > 0 && self.switch_count as f64 >= MIN_SWITCH_FRACTION * self.count as f64
    }

    fn has_jumps(&self) -> bool {
        self.within_sum > 0.0
            && self.within_sum / (self.within_count as f64)
                < MAX_STEP_RATIO * self.switch_sum / self.switch_count as f64
    }
}

/// Whether the labels alternate in time, and have a further sign of series: the heading of a key, a block of the
/// file for each, or values that jump with them.
fn has_interleaved_series(heading: &str, labels: &Labels, keys: &Keys, values: &[Field]) -> bool {
    let has_sign = is_key_name(heading) || labels.codes.chunk_by(|a, b| a == b).count() == labels.levels.len();
    let mut steps = values.iter().map(|field| Steps::measure(field, labels, keys));
    steps.any(|steps| steps.has_alternating_labels() && (has_sign || steps.has_jumps()))
}

/// Fails if one of the `unused` columns seems to tell series apart. Returns the names of those that are named like
/// a series column, and have one label in each series.
pub(super) fn check_unused_columns(
    table: &Table,
    layout: &Layout,
    keys: &Keys,
    unused: &[usize],
    values: &[Field],
) -> Result<Vec<String>> {
    let mut implied_keys = Vec::new();
    if layout.is_series_stated && layout.series.is_empty() {
        return Ok(implied_keys);
    }
    // Labels of text make better names of series than numbers do.
    let (numeric, others): (Vec<usize>, Vec<usize>) = unused.iter().partition(|&&column| table.is_numeric(column));
    for &column in others.iter().chain(&numeric) {
        let name = &table.names()[column];
        let is_category = !numeric.contains(&column) && !table.is_boolean(column) && !has_calendar_word(name);
        let labels = (is_key_name(name) || is_category).then(|| table.read_labels(column).ok()).flatten();
        let Some(labels) = labels.filter(has_repeated_labels) else { continue };
        let Some(row) = find_varying_row(&labels, keys) else {
            implied_keys.extend(is_key_name(name).then(|| name.clone()));
            continue;
        };
        let is_interleaved = has_interleaved_series(name, &labels, keys, values);
        if is_interleaved || is_key_name(name) && !layout.is_series_stated {
            let merge = match layout.series[..] {
                [] => message!["with ", Mention::argument("series", "none")],
                [series] if !is_interleaved => message!["with ", Mention::argument("series", &table.names()[series])],
                _ => message!["by removing the column, or with ", Mention::argument("controls", name)],
            };
            let problem = format!(
                "{}: {:?} seems to start another series; ",
                table.describe_cell(row, column),
                labels.levels[labels.codes[row] as usize],
            );
            bail!(message![problem, suggest_key(table, layout, &[column]), ", or keep the rows together ", merge]);
        }
    }
    Ok(implied_keys)
}

/// Fails if a column that had one label in each series of the training data has several in one of `table`.
pub(super) fn check_implied_keys(table: &Table, keys: &Keys, names: &[String]) -> Result<()> {
    for column in names.iter().filter_map(|name| table.find_column(name).ok()?) {
        if let Some(row) = find_varying_row(&table.read_labels(column)?, keys) {
            bail!(message![
                format!(
                    "{}: the label changes within a series, as it never did in the fit; fit again with that column in ",
                    table.describe_cell(row, column)
                ),
                Mention::Parameter("series"),
                ", or remove it",
            ]);
        }
    }
    Ok(())
}
