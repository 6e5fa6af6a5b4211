//! From a table's columns to observations.
//!
//! ```text
//! Table → Layout (the key columns) → Keys (each row's series, variable and time) → Fields → Slots → Observations
//! ```

mod assembly;
mod conflicts;
mod fields;
mod future;
mod headings;
mod hidden_keys;
mod keys;
mod layout;
mod levels;
mod names;
mod values;

use std::path::Path;

use anyhow::{Result, ensure};
use nsf_data::{Mention, ParseOptions, Table, TimeFormat, message};

use self::assembly::Slots;
use self::fields::{FieldSource, Fields};
use self::keys::Keys;
use self::layout::Layout;
use super::columns::{Choice, Columns, MAX_VARIABLES};
use super::covariates::Covariate;
use super::observations::Observations;
use crate::Error;

/// The names of `columns`.
fn list_names(table: &Table, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&column| table.names()[column].clone()).collect()
}

impl Observations {
    /// Reads a CSV, TSV, xlsx, JSON Lines, Parquet or HDF5 file, which may be gzipped. `-` is standard input.
    pub fn read(path: impl AsRef<Path>, choice: &Choice) -> Result<Self> {
        let time_names: Vec<&str> =
            choice.time.iter().flat_map(|time| time.split(',').chain([time.as_str()])).collect();
        Self::from_table(&Table::read(path.as_ref(), &time_names, choice.conventions.clone())?, choice)
    }

    /// The series in `table`, whose own options say how cells are parsed.
    pub fn from_table(table: &Table, choice: &Choice) -> Result<Self> {
        let unpivoted = layout::unpivot_if_needed(table, choice.time.as_deref())?;
        let table = unpivoted.as_ref().unwrap_or(table);
        let choice = &layout::restore_split_names(table, choice)?;
        let layout = Layout::choose(table, choice, unpivoted.is_some())?;
        let keys = Keys::read(table, &layout, None)?;
        let selection = values::select_values(table, choice, &layout, &keys)?;
        let source = FieldSource::new(table, &keys, selection.long_form.as_ref())?;
        let mut covariates = Vec::new();
        let mut fields = Fields { values: selection.read_fields(&source)?, covariates: Vec::new() };
        for (index, name) in choice.controls.iter().chain(&choice.statics).enumerate() {
            let field = source.read_covariate(name)?;
            covariates.push(Covariate { is_static: index >= choice.controls.len(), ..Covariate::new(&field.name) });
            fields.covariates.push(field);
        }
        let values: Vec<String> = fields.values.iter().map(|field| field.name.clone()).collect();
        let used: Vec<&String> = values.iter().chain(covariates.iter().map(|covariate| &covariate.name)).collect();
        // A smaller part of the time, such as the hour, may be a covariate too.
        let key_columns: Vec<usize> =
            layout.list_columns().into_iter().filter(|column| !layout.time[1..].contains(column)).collect();
        layout::check_roles(list_names(table, &key_columns).iter().chain(used.iter().copied()))?;
        let find_logged = |name: &String| {
            let found = source.find_name(name)?.filter(|name| values.contains(name));
            let problem = message![Mention::Parameter("log"), format!(" names {name}, which is not a value column")];
            found.ok_or_else(|| Error::Usage(problem).into())
        };
        let log = choice.log.iter().map(find_logged).collect::<Result<Vec<_>>>()?;
        let unused = source.list_unused_columns(&layout, &used);
        let implied_keys = hidden_keys::check_unused_columns(table, &layout, &keys, &unused, &fields.values)?;
        let mut ignored = list_names(table, &unused);
        ignored.extend(source.list_variables().filter(|name| !used.contains(name)).cloned());

        let slots = Slots::new(table, &layout, &keys, &fields, &covariates)?;
        for (covariate, field) in covariates.iter_mut().zip(&fields.covariates) {
            covariate.levels = levels::fit_levels(&slots, field, covariate.is_static)?;
        }
        let columns =
            Columns { values, log, ignored, implied_keys, long_form: selection.long_form, ..layout.describe(table) };
        let columns = columns.with_covariates(covariates);
        ensure!(
            columns.controls.len() <= MAX_VARIABLES,
            "{}: the covariates need {} controls, but the limit is {MAX_VARIABLES}; name fewer, or merge rare levels",
            table.source(),
            columns.controls.len()
        );
        slots.assemble(&fields, columns)
    }

    /// Reads a further file with the `known` values and covariates. `options` override the known ones.
    pub(crate) fn read_like(path: &Path, known: &Columns, format: &TimeFormat, options: ParseOptions) -> Result<Self> {
        Self::from_table_like(&Table::read(path, &[&known.time], options.or(known.conventions.clone()))?, known, format)
    }

    /// The series in a further table. Its time and its series may have other usual names, and it may be wide where
    /// the `known` table was long.
    pub(crate) fn from_table_like(table: &Table, known: &Columns, format: &TimeFormat) -> Result<Self> {
        let unpivoted = layout::unpivot_if_needed(table, Some(&known.time))?;
        let table = unpivoted.as_ref().unwrap_or(table);
        let layout = Layout::find_known(table, known)?;
        let keys = Keys::read(table, &layout, Some(format))?;
        hidden_keys::check_implied_keys(table, &keys, &known.implied_keys)?;
        let source = FieldSource::new(table, &keys, known.long_form.as_ref().filter(|_| layout.variable.is_some()))?;
        let fields = Fields {
            values: known.values.iter().map(|name| source.read_known(name, false)).collect::<Result<_>>()?,
            covariates: (known.covariates.iter().map(|one| source.read_known(&one.name, !one.levels.is_empty())))
                .collect::<Result<_>>()?,
        };
        let Columns { time, time_parts, series, conventions, .. } = layout.describe(table);
        let columns = Columns { time, time_parts, series, conventions, ..known.clone() };
        Slots::new(table, &layout, &keys, &fields, &known.covariates)?.assemble(&fields, columns)
    }
}
