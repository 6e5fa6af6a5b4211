//! Users' tables. Cells stay as they were written until a column is read as numbers, labels or times.

mod column;
mod labels;
mod numbers;
mod options;
mod output;
mod read;
mod text;
mod times;
mod unpivot;

use std::borrow::Cow;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};

use self::column::{Column, TextColumn};
pub use self::labels::Labels;
pub use self::numbers::Decimal;
pub use self::options::{Duplicates, Encoding, ParseOptions};
pub use self::output::{Cells, Destination, Rows, collect_record_batches, encode_csv_field, format_number};
pub use self::read::is_decoding_parquet;
pub use self::text::{same_name, split_words};
pub use self::times::{TimeColumn, is_calendar_name};

/// The most rows times columns.
const MAX_CELLS: usize = 100_000_000;

/// Where a row is in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowLocation {
    /// In a text file.
    Line(u32),
    /// In a binary file.
    Row(u32),
}

impl std::fmt::Display for RowLocation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

/// Named columns of one length, with the options by which their cells are parsed.
#[derive(Debug, Default)]
pub struct Table {
    source: String,
    options: ParseOptions,
    names: Vec<String>,
    columns: Vec<Column>,
    /// Empty if the rows are simply numbered.
    locations: Vec<RowLocation>,
    /// That of a delimited file.
    separator: Option<u8>,
    /// The decimal mark that the columns show.
    evident_mark: OnceLock<Option<Decimal>>,
}

fn check_size(row_count: usize, column_count: usize) -> Result<()> {
    ensure!(
        row_count.saturating_mul(column_count) <= MAX_CELLS,
        "it has {row_count} rows of {column_count} columns, but the limit is {MAX_CELLS} cells; thin it or split it"
    );
    Ok(())
}

impl Table {
    fn from_columns(columns: impl IntoIterator<Item = (String, Column)>) -> Self {
        let (names, columns) = columns.into_iter().map(|(name, column)| (name.trim().into(), column)).unzip();
        Self { names, columns, ..Self::default() }
    }

    /// The name of its file, for messages.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The options by which its cells are parsed.
    pub fn options(&self) -> &ParseOptions {
        &self.options
    }

    /// This table, with `defaults` for the options that it does not set.
    pub fn with_default_options(self, defaults: ParseOptions) -> Self {
        Self { options: self.options.or(defaults), ..self }
    }

    /// The columns' names. Some may be empty.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether a column has no name, or only one that pandas made up for it.
    pub fn is_unnamed(&self, column: usize) -> bool {
        let name = &self.names[column];
        name.is_empty() || name.starts_with("Unnamed: ") || name.starts_with("__index_level_")
    }

    /// The number of rows.
    pub fn count_rows(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// The column of this name, in any letter case where that is unambiguous.
    pub fn find_column(&self, name: &str) -> Result<Option<usize>> {
        let list_matches = |is_match: &dyn Fn(&str) -> bool| {
            (0..self.names.len()).filter(|&index| is_match(&self.names[index])).collect::<Vec<_>>()
        };
        let exact = list_matches(&|own| own == name.trim());
        match (if exact.is_empty() { list_matches(&|own| same_name(own, name)) } else { exact })[..] {
            [first, second, ..] => {
                bail!("{}: columns {} and {} are both named {name}; rename one", self.source, first + 1, second + 1)
            }
            ref found => Ok(found.first().copied()),
        }
    }

    /// The column of this name, which must exist.
    pub fn require_column(&self, name: &str) -> Result<usize> {
        self.find_column(name)?
            .with_context(|| format!("{} has no column {name}; its columns are {:?}", self.source, self.names))
    }

    /// Where a row is in the file.
    pub fn locate_row(&self, row: usize) -> RowLocation {
        self.locations.get(row).copied().unwrap_or(RowLocation::Row(row as u32 + 1))
    }

    /// The file, the line and the column of a cell, for a message.
    pub fn describe_cell(&self, row: usize, column: usize) -> String {
        format!("{}, {}, column {}", self.source, self.locate_row(row), self.names[column])
    }

    fn read_text(&self, column: usize) -> Result<Cow<'_, TextColumn>> {
        self.columns[column].to_text().with_context(|| {
            format!("{}: the column {} holds neither text nor numbers", self.source, self.names[column])
        })
    }

    /// A column's cells as labels.
    pub fn read_labels(&self, column: usize) -> Result<Labels> {
        let cells = self.read_text(column)?;
        let Labels { levels, codes } = cells.iter().collect();
        Ok(Labels { levels: levels.into_iter().map(String::from).collect(), codes })
    }

    /// The distinct combinations of the labels in `columns`. With no column, all rows have the same, empty one.
    pub fn read_key(&self, columns: &[usize]) -> Result<Labels<Vec<String>>> {
        let mut key = Labels { levels: vec![Vec::new()], codes: vec![0; self.count_rows()] };
        for &column in columns {
            let labels = self.read_labels(column)?;
            key = key.pair_with(&labels.codes).map_levels(|&[before, own]| {
                [&key.levels[before as usize][..], &labels.levels[own as usize..][..1]].concat()
            });
        }
        Ok(key)
    }

    /// A table of some `rows` of one column, under `name`. They keep their locations and their decimal mark.
    pub fn select_cells(&self, rows: &[usize], column: usize, name: &str) -> Self {
        let table = self.derive_table(rows, vec![(name.into(), self.columns[column].select_rows(rows))]);
        Self { evident_mark: self.get_evident_mark().into(), ..table }
    }

    /// A table of `columns` whose rows come from these `rows`.
    fn derive_table(&self, rows: &[usize], columns: Vec<(String, Column)>) -> Self {
        Self {
            source: self.source.clone(),
            options: self.options.clone(),
            locations: rows.iter().map(|&row| self.locate_row(row)).collect(),
            separator: self.separator,
            ..Self::from_columns(columns)
        }
    }
}
