//! The levels of a categorical covariate, and its controls.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use nsf_data::{Mention, message};

use super::assembly::Slots;
use super::fields::Field;
use crate::Covariate;
use crate::data::columns::MAX_VARIABLES;

/// The level of missing cells, where there is no value to hold. As a label it is always missing.
const MISSING_LEVEL: &str = "NA";

/// The levels of `field` in the order of their first time, so that later rows can only append to them.
/// There are none unless it is categorical.
pub(super) fn fit_levels(slots: &Slots, field: &Field, is_static: bool) -> Result<Vec<String>> {
    if field.labels.is_empty() {
        return Ok(Vec::new());
    }
    let name = &field.name;
    let source = slots.table.source();
    let cells = slots.gather_covariate(field, is_static)?;
    let has_missing_level = slots.series.iter().any(|series| cells[series.slots.start].is_nan());
    ensure!(
        has_missing_level || 2 * cells.iter().filter(|cell| cell.is_nan()).count() <= cells.len(),
        "{source}: most cells of {name} are empty, which could mean no change or no level; fill them in, with a word such as none"
    );
    let mut first_times = HashMap::<&str, f64>::new();
    for (slot, cell) in cells.iter().enumerate().filter(|(_, cell)| has_missing_level || !cell.is_nan()) {
        let level = if cell.is_nan() { MISSING_LEVEL } else { &field.labels[*cell as usize] };
        let time = slots.get_time(slot);
        first_times.entry(level).and_modify(|first| *first = first.min(time)).or_insert(time);
    }
    let mut levels: Vec<&str> = first_times.keys().copied().collect();
    ensure!(
        levels.len() <= MAX_VARIABLES,
        "{source}: {name} has {} levels, but the limit is {MAX_VARIABLES}; merge the rare ones",
        levels.len()
    );
    levels.sort_by(|a, b| first_times[a].total_cmp(&first_times[b]).then(a.cmp(b)));
    let mut spellings = HashMap::new();
    for level in levels.iter().filter(|_| slots.table.options().ignore_case.is_none()) {
        if let Some(other) = spellings.insert(level.to_lowercase(), level) {
            bail!(message![
                format!(
                    "{source}: {name} has the levels {other} and {level}; spell them alike, or say whether they are one with "
                ),
                Mention::argument("case", "ignore"),
                " or ",
                Mention::argument("case", "keep"),
            ]);
        }
    }
    Ok(levels.into_iter().map(String::from).collect())
}

/// For each slot, the covariate's number or the index of its level. A missing cell holds the value before it.
pub(super) fn resolve_cells(slots: &Slots, field: &Field, covariate: &Covariate) -> Result<Vec<f64>> {
    let find_level = |label: &str| covariate.levels.iter().position(|level| level == label).map(|index| index as f64);
    let label_levels: Vec<Option<f64>> = field.labels.iter().map(|label| find_level(label)).collect();
    let missing_level = find_level(MISSING_LEVEL);
    let mut cells = slots.gather_covariate(field, covariate.is_static)?;
    for series in &slots.series {
        let mut held = None;
        for slot in series.slots.clone() {
            let describe_cell = || field.describe_cell(slots.table, slots.first_rows[slot]);
            let cell = cells[slot];
            held = match label_levels.get(cell as usize) {
                _ if cell.is_nan() => missing_level.or(held),
                Some(None) => bail!(
                    "{}: the model was fitted on the levels {:?}, but not on {:?}; use one of them, or fit again",
                    describe_cell(),
                    covariate.levels,
                    field.format_value(cell)
                ),
                Some(&level) => level,
                None => Some(cell),
            };
            cells[slot] = match held {
                Some(value) => value,
                None if covariate.is_static => {
                    bail!("{}: it is missing in all of this series; fill it in, or remove the series", describe_cell())
                }
                None => bail!("{}: the control is missing in its series' first row; fill it in", describe_cell()),
            };
        }
    }
    Ok(cells)
}
