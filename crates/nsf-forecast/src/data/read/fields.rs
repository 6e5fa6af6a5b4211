//! The cells of one value or covariate: a column, or in long form the rows of one variable.

use anyhow::{Result, bail};
use nsf_data::{Table, same_name};
use unicode_normalization::UnicodeNormalization;

use super::keys::Keys;
use super::layout::Layout;
use crate::LongForm;

#[derive(Default)]
pub(super) struct Field {
    pub name: String,
    /// The table's row for each cell, unless there is a cell for every row.
    rows: Option<Vec<usize>>,
    /// Numbers, or indices into `labels`. A missing cell is NaN.
    cells: Vec<f64>,
    /// Empty unless it is categorical.
    pub labels: Vec<String>,
}

impl Field {
    /// The row and the value of each filled cell, in the file's order.
    pub fn iter_filled(&self) -> impl Iterator<Item = (usize, f64)> {
        let cells = self.cells.iter().enumerate().filter(|(_, cell)| !cell.is_nan());
        cells.map(|(index, &cell)| (self.rows.as_ref().map_or(index, |rows| rows[index]), cell))
    }

    pub fn describe_cell(&self, table: &Table, row: usize) -> String {
        let kind = if self.rows.is_some() { "variable" } else { "column" };
        format!("{}, {}, {kind} {}", table.source(), table.locate_row(row), self.name)
    }

    pub fn format_value(&self, value: f64) -> String {
        self.labels.get(value as usize).cloned().unwrap_or_else(|| value.to_string())
    }
}

/// The fields of a table's values and of its covariates.
pub(super) struct Fields {
    pub values: Vec<Field>,
    pub covariates: Vec<Field>,
}

/// Where a field's cells are.
#[derive(Clone, Copy)]
struct Location<'a> {
    table: &'a Table,
    column: usize,
    rows: Option<&'a [usize]>,
}

impl Location<'_> {
    fn get_name(self) -> String {
        self.table.names()[self.column].clone()
    }

    fn read_field(self, is_categorical: bool) -> Result<Field> {
        let Self { table, column, rows } = self;
        let field = Field { name: self.get_name(), rows: rows.map(<[usize]>::to_vec), ..Field::default() };
        if !is_categorical {
            return Ok(Field { cells: table.read_numbers(column)?, ..field });
        }
        let labels = table.read_labels(column)?.map_levels(|label| {
            let label: String = label.nfkc().filter(|_| !table.is_missing_label(label)).collect();
            if table.options().ignore_case == Some(true) { label.to_lowercase() } else { label }
        });
        let convert_code = |&code: &u32| if labels.levels[code as usize].is_empty() { f64::NAN } else { code.into() };
        Ok(Field { cells: labels.codes.iter().map(convert_code).collect(), labels: labels.levels, ..field })
    }
}

/// One variable of a table in long form.
struct Variable {
    /// Its one column has the variable's name.
    table: Table,
    rows: Vec<usize>,
}

/// Finds fields by name, among a table's variables and then among its columns.
pub(super) struct FieldSource<'a> {
    table: &'a Table,
    /// In the order of their names.
    variables: Vec<Variable>,
    measures: Vec<usize>,
}

impl<'a> FieldSource<'a> {
    pub fn new(table: &'a Table, keys: &Keys, long_form: Option<&LongForm>) -> Result<Self> {
        let mut source = Self { table, variables: Vec::new(), measures: Vec::new() };
        let Some((labels, form)) = keys.variables.as_ref().zip(long_form) else { return Ok(source) };
        source.measures = form.measures.iter().map(|name| table.require_column(name)).collect::<Result<_>>()?;
        for (label, rows) in labels.levels.iter().zip(labels.group_rows()) {
            for (&column, measure) in source.measures.iter().zip(&form.measures) {
                let name = if form.measures.len() > 1 { format!("{label} {measure}") } else { label.clone() };
                let cells = table.select_cells(&rows, column, &name);
                if !label.is_empty() {
                    source.variables.push(Variable { table: cells, rows: rows.clone() });
                } else if cells.is_numeric(0) {
                    let cell = table.describe_cell(rows[0], table.require_column(&form.variable)?);
                    bail!("{cell}: the variable is missing; fill it in, or remove the line");
                }
            }
        }
        source.variables.sort_by(|a, b| a.table.names().cmp(b.table.names()));
        Ok(source)
    }

    pub fn list_variables(&self) -> impl Iterator<Item = &String> {
        self.variables.iter().map(|variable| &variable.table.names()[0])
    }

    pub fn list_numeric_variables(&self) -> impl Iterator<Item = &String> {
        self.variables.iter().filter(|variable| variable.table.is_numeric(0)).map(|variable| &variable.table.names()[0])
    }

    /// The named columns that are neither in `layout` nor measures, and whose names are not `used`.
    pub fn list_unused_columns(&self, layout: &Layout, used: &[&String]) -> Vec<usize> {
        let taken = [layout.list_columns(), self.measures.clone()].concat();
        let is_free = |column: &usize| !taken.contains(column) && !self.table.is_unnamed(*column);
        (0..self.table.names().len())
            .filter(|column| is_free(column) && !used.contains(&&self.table.names()[*column]))
            .collect()
    }

    fn locate(&self, name: &str) -> Result<Option<Location<'_>>> {
        let exact = self.list_variables().position(|own| own == name);
        if let Some(index) = exact.or_else(|| self.list_variables().position(|own| same_name(own, name))) {
            let Variable { table, rows } = &self.variables[index];
            return Ok(Some(Location { table, column: 0, rows: Some(rows) }));
        }
        Ok(self.table.find_column(name)?.map(|column| Location { table: self.table, column, rows: None }))
    }

    fn require(&self, name: &str) -> Result<Location<'_>> {
        match self.locate(name)? {
            Some(location) => Ok(location),
            None if self.variables.is_empty() => {
                Ok(Location { table: self.table, column: self.table.require_column(name)?, rows: None })
            }
            None => bail!(
                "{} has no variable or column {name}; its variables are {:?}",
                self.table.source(),
                self.list_variables().collect::<Vec<_>>()
            ),
        }
    }

    /// The table's own spelling of `name`.
    pub fn find_name(&self, name: &str) -> Result<Option<String>> {
        Ok(self.locate(name)?.map(Location::get_name))
    }

    pub fn read_value(&self, name: &str) -> Result<Field> {
        self.require(name)?.read_field(false)
    }

    /// A covariate, which is categorical unless it is numbers or booleans.
    pub fn read_covariate(&self, name: &str) -> Result<Field> {
        let location @ Location { table, column, .. } = self.require(name)?;
        location.read_field(!table.is_numeric(column) && !table.is_boolean(column))
    }

    /// A field that an earlier table had. In long form it may have no rows.
    pub fn read_known(&self, name: &str, is_categorical: bool) -> Result<Field> {
        let is_absent = !self.variables.is_empty() && self.locate(name)?.is_none();
        let field = if is_absent { Field::default() } else { self.require(name)?.read_field(is_categorical)? };
        Ok(Field { name: name.into(), ..field })
    }
}
