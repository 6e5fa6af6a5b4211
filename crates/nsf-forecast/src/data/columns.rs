//! Which columns of a table are the time, the series, the values and the covariates.

use std::fmt;

use nsf_data::ParseOptions;
use serde::{Deserialize, Serialize};

use super::covariates::Covariate;

/// The most value columns, and the most controls.
pub(crate) const MAX_VARIABLES: usize = 64;

/// What the user says of the columns. Whatever is left out is found from the table.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// The time column, or the columns of its parts with commas between them, the largest first.
    pub time: Option<String>,
    /// The series column, several with commas between them, or `none` if the table is one series.
    pub series: Option<String>,
    /// In long form, the column that names each row's variable.
    pub variable: Option<String>,
    /// The value columns. In long form, these and the covariates may be variables too.
    pub values: Vec<String>,
    /// Known inputs.
    pub controls: Vec<String>,
    /// Covariates that are constant in a series.
    pub statics: Vec<String>,
    /// Value columns that are positive, and are modelled by their logarithms.
    pub log: Vec<String>,
    /// What resolves ambiguous cells.
    pub conventions: ParseOptions,
}

/// The names of one or more columns. One is stored as a string, and several as a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ColumnNames {
    /// One column.
    One(String),
    /// Several columns.
    Several(Vec<String>),
}

impl ColumnNames {
    pub(crate) fn new(mut names: Vec<String>) -> Option<Self> {
        if names.len() > 1 { Some(Self::Several(names)) } else { names.pop().map(Self::One) }
    }

    /// The names.
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

/// What separates the labels of a series whose key has several columns.
pub(super) const KEY_SEPARATOR: &str = "/";

impl fmt::Display for ColumnNames {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.as_slice().join(KEY_SEPARATOR))
    }
}

/// The columns of a table that has a row for each variable at each time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LongForm {
    /// The column that names the variable.
    pub variable: String,
    /// The columns of its values. With several, a variable is named `LABEL COLUMN`.
    pub measures: Vec<String>,
}

/// The columns that a model was fitted on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    /// The time column, or that of its largest part.
    pub time: String,
    /// The columns of the time's smaller parts, such as a month or a time of day.
    #[serde(rename = "time_of_day")]
    pub time_parts: Option<ColumnNames>,
    /// The columns that together name a series.
    pub series: Option<ColumnNames>,
    /// A column that is named like a series column, but numbers the rows.
    pub row_numbers: Option<String>,
    /// Columns that are named like a series column, and had one label in each series.
    #[serde(default)]
    pub implied_keys: Vec<String>,
    /// The layout, if the table was in long form.
    pub long_form: Option<LongForm>,
    /// The variables.
    pub values: Vec<String>,
    /// The numeric controls that encode the covariates. An indicator is named `COLUMN=LEVEL`.
    pub controls: Vec<String>,
    /// The columns that are known in advance. The static ones come last.
    #[serde(default)]
    pub covariates: Vec<Covariate>,
    /// The value columns that must be positive.
    pub log: Vec<String>,
    /// Named columns that were not used.
    pub ignored: Vec<String>,
    /// What resolves ambiguous cells.
    pub conventions: ParseOptions,
}

impl Columns {
    pub(super) fn list_time_names(&self) -> Vec<String> {
        [std::slice::from_ref(&self.time), self.time_parts.as_ref().map_or_default(ColumnNames::as_slice)].concat()
    }

    pub(super) fn get_series_names(&self) -> &[String] {
        self.series.as_ref().map_or_default(ColumnNames::as_slice)
    }
}

/// What was taken from a file, in a few lines.
impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list_covariates = |is_static: bool| -> Vec<String> {
            self.covariates.iter().filter(|one| one.is_static == is_static).map(|one| one.name.clone()).collect()
        };
        let roles = [
            ("time", &self.list_time_names()[..]),
            ("series", self.get_series_names()),
            ("variable", self.long_form.as_ref().map_or_default(|form| std::slice::from_ref(&form.variable))),
            ("values", &self.values),
            ("controls", &list_covariates(false)),
            ("static", &list_covariates(true)),
            ("not used", &self.ignored),
        ];
        roles
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .try_for_each(|(role, names)| writeln!(f, "{role:12}{}", names.join(", ")))
    }
}
