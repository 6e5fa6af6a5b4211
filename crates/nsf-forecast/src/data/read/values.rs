//! Which columns are forecast. One that identifies rows or series, or repeats the time, is not.

use anyhow::{Result, ensure};
use nsf_base::statistics::{mean, variance};
use nsf_data::{Labels, Mention, Table, is_calendar_name, message, same_name};

use super::fields::{Field, FieldSource};
use super::headings::{has_time_word, is_counter_name, is_key_name, is_label_name};
use super::keys::{Keys, has_repeated_labels};
use super::layout::Layout;
use super::list_names;
use crate::data::columns::MAX_VARIABLES;
use crate::{Choice, LongForm};

/// A column that has a heading of a time repeats the time if their correlation is above this.
const MIN_TIME_CORRELATION: f64 = 0.9999;

pub(super) struct Selection {
    pub long_form: Option<LongForm>,
    /// In long form, none stands for every variable of numbers that is no covariate.
    names: Vec<String>,
    covariates: Vec<String>,
    source: String,
}

fn compute_correlation(a: &[f64], b: &[f64]) -> f64 {
    let pairs = a.iter().copied().zip(b.iter().copied()).filter(|(a, b)| !a.is_nan() && !b.is_nan());
    let a = pairs.clone().map(|pair| pair.0);
    let b = pairs.clone().map(|pair| pair.1);
    let [mean_a, mean_b] = [mean(a.clone()), mean(b.clone())];
    mean(pairs.map(|(a, b)| (a - mean_a) * (b - mean_b))) / (variance(a) * variance(b)).sqrt()
}

/// Whether the filled cells are 0, 1, 2 and so on, or 1, 2, 3, in any order.
fn is_numbering(cells: &[f64]) -> bool {
    let mut sorted: Vec<f64> = cells.iter().copied().filter(|cell| !cell.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    matches!(sorted[..], [0.0 | 1.0, _, ..]) && sorted.windows(2).all(|pair| pair[1] - pair[0] == 1.0)
}

/// How sure it is that a column of numbers is no measurement.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    None,
    /// Its cells look like labels.
    ByCells,
    /// Its heading and its cells both say so.
    ByHeading,
}

fn assess_column(table: &Table, column: usize, keys: &Keys) -> Suspicion {
    // A column that cannot be read is reported when it is read as a value.
    let Ok(cells) = table.read_numbers(column) else { return Suspicion::None };
    let heading = &table.names()[column];
    let has_integers = cells.iter().all(|cell| cell.is_nan() || cell.fract() == 0.0);
    if has_integers && (is_label_name(heading) || keys.time.format.is_dated() && is_calendar_name(heading))
        || is_counter_name(heading) && is_numbering(&cells)
    {
        Suspicion::ByHeading
    } else if has_integers
        && (column == 0 && is_numbering(&cells)
            || keys.is_one_for_each_series(&cells)
            || is_key_name(heading)
                && has_repeated_labels(&cells.iter().map(|cell| cell.to_bits()).collect::<Labels<u64>>()))
        || has_time_word(heading) && compute_correlation(&cells, &keys.time.times) > MIN_TIME_CORRELATION
    {
        Suspicion::ByCells
    } else {
        Suspicion::None
    }
}

/// The columns of numbers that have no other role. Those that only look like labels count if there is no other.
fn find_value_columns(table: &Table, layout: &Layout, keys: &Keys, covariates: &[String]) -> Result<Vec<usize>> {
    let mut taken = layout.list_columns();
    taken.extend(covariates.iter().filter_map(|name| table.find_column(name).ok()?));
    let free = (0..table.names().len()).filter(|&column| !taken.contains(&column) && !table.is_unnamed(column));
    let is_measure = |&column: &usize| layout.variable.is_some() && same_name(&table.names()[column], "value");
    if let Some(measure) = layout.measure.or(free.clone().find(is_measure)) {
        return Ok(vec![measure]);
    }
    let numeric: Vec<usize> = free.filter(|&column| table.is_numeric(column)).collect();
    let suspicions: Vec<Suspicion> = numeric.iter().map(|&column| assess_column(table, column, keys)).collect();
    let least = suspicions.iter().min().filter(|&&least| least < Suspicion::ByHeading);
    ensure!(
        least.is_some(),
        message![
            format!(
                "{} has no column of numbers to forecast among {:?}; name one with ",
                table.source(),
                table.names()
            ),
            Mention::Parameter("values"),
            " to see what is wrong with it",
        ]
    );
    Ok(numeric.into_iter().zip(&suspicions).filter(|&(_, own)| Some(own) == least).map(|(column, _)| column).collect())
}

/// The values that `choice` names, or else those that the table shows.
pub(super) fn select_values(table: &Table, choice: &Choice, layout: &Layout, keys: &Keys) -> Result<Selection> {
    let covariates = [&choice.controls[..], &choice.statics].concat();
    let is_column = |name: &String| layout.variable.is_none() || !matches!(table.find_column(name), Ok(None));
    let (mut columns, variables): (Vec<String>, _) = choice.values.iter().cloned().partition(is_column);
    if columns.is_empty() {
        columns = list_names(table, &find_value_columns(table, layout, keys, &covariates)?);
    }
    let selection = Selection { long_form: None, names: columns, covariates, source: table.source().into() };
    Ok(match layout.variable {
        Some(column) => {
            let long_form = LongForm { variable: table.names()[column].clone(), measures: selection.names };
            Selection { long_form: Some(long_form), names: variables, ..selection }
        }
        None => selection,
    })
}

impl Selection {
    pub fn read_fields(&self, source: &FieldSource) -> Result<Vec<Field>> {
        let mut names: Vec<&String> = self.names.iter().collect();
        if names.is_empty() {
            let is_value = |name: &&String| !self.covariates.iter().any(|covariate| same_name(covariate, name));
            names.extend(source.list_numeric_variables().filter(is_value));
        }
        ensure!(
            !names.is_empty(),
            message![
                format!("{} has no variable of numbers; name one with ", self.source),
                Mention::Parameter("values"),
                " to see what is wrong with it",
            ]
        );
        ensure!(
            names.len() <= MAX_VARIABLES,
            message![
                format!(
                    "{} has {} variables, but the limit is {MAX_VARIABLES}; choose some with ",
                    self.source,
                    names.len()
                ),
                Mention::Parameter("values"),
            ]
        );
        names.into_iter().map(|name| source.read_value(name)).collect()
    }
}
