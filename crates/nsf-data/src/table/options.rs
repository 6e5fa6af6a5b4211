//! What the user says of a file where the file does not show it.

use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{DateOrder, Decimal, Zone};

/// The settings that resolve ambiguous input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ParseOptions {
    /// The order in 01/02/2024.
    pub dates: Option<DateOrder>,
    /// The decimal mark in 1,234.
    pub decimal: Option<Decimal>,
    /// Whether labels that differ only in letter case are the same.
    pub ignore_case: Option<bool>,
    /// Words and numbers that mean a missing value, besides the usual ones.
    pub missing: Vec<String>,
    /// The encoding of text files that are not UTF-8.
    pub encoding: Option<Encoding>,
    /// The zone of local times, and that in which seasons and calendar steps are counted.
    pub timezone: Option<Zone>,
    /// The worksheet, in a workbook that has several.
    pub sheet: Option<String>,
    /// Which of several values at one time of one series is kept. Without it they are an error.
    pub duplicates: Option<Duplicates>,
}

impl ParseOptions {
    /// These options, with `defaults` for those that are not set. The missing words of both apply.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            dates: self.dates.or(defaults.dates),
            decimal: self.decimal.or(defaults.decimal),
            ignore_case: self.ignore_case.or(defaults.ignore_case),
            missing: defaults
                .missing
                .into_iter()
                .filter(|word| !self.missing.contains(word))
                .chain(self.missing.clone())
                .collect(),
            encoding: self.encoding.or(defaults.encoding),
            timezone: self.timezone.or(defaults.timezone),
            sheet: self.sheet.or(defaults.sheet),
            duplicates: self.duplicates.or(defaults.duplicates),
        }
    }
}

/// How different values at one time of one series become one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Duplicates {
    /// The first in the file.
    First,
    /// The last in the file.
    Last,
    /// Their mean. Of a categorical column, the last.
    Mean,
}

impl FromStr for Duplicates {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        serde_yaml::from_str(text).ok().context("the choices are first, last and mean")
    }
}

/// A text encoding of the WHATWG standard.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Encoding(pub(super) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(name.replace("latin-", "latin").as_bytes());
        encoding.map(Self).with_context(|| {
            format!("there is no encoding {name}; some are windows-1252, latin2, shift_jis, gbk, euc-kr and utf-16le")
        })
    }
}

impl TryFrom<String> for Encoding {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> Self {
        encoding.0.name().into()
    }
}
