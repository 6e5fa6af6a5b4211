//! The keyword arguments of the table functions, as the library's settings. Each struct reads a dataclass of
//! `nsf/_table/arguments.py`.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, bail};
use nsf_forecast::{Choice, Error, Mention, ParseOptions, Settings};
use pyo3::FromPyObject;

use crate::table::Source;

/// Parses the `text` of the parameter `name`.
pub fn parse_argument<T: FromStr<Err: Display>>(name: &'static str, text: &str) -> Result<T> {
    text.parse()
        .map_err(|error| Error::usage(format!("{} cannot be used: {error}", Mention::argument(name, text))).into())
}

/// The same, if there is a `text`.
pub fn parse_optional<T: FromStr<Err: Display>>(name: &'static str, text: &Option<String>) -> Result<Option<T>> {
    text.as_deref().map(|text| parse_argument(name, text)).transpose()
}

/// How cells are parsed.
#[derive(FromPyObject)]
pub struct ParseArguments {
    dates: Option<String>,
    decimal: Option<String>,
    case: Option<String>,
    missing: Vec<String>,
    encoding: Option<String>,
    timezone: Option<String>,
    sheet: Option<String>,
    duplicates: Option<String>,
}

impl ParseArguments {
    /// The library's form of them.
    pub fn to_options(&self) -> Result<ParseOptions> {
        let ignore_case = match self.case.as_deref() {
            None => None,
            Some("ignore") => Some(true),
            Some("keep") => Some(false),
            Some(other) => bail!(Error::usage(format!("`case` is {other:?}, but must be \"ignore\" or \"keep\""))),
        };
        Ok(ParseOptions {
            dates: parse_optional("dates", &self.dates)?,
            decimal: parse_optional("decimal", &self.decimal)?,
            ignore_case,
            missing: self.missing.clone(),
            encoding: parse_optional("encoding", &self.encoding)?,
            timezone: parse_optional("timezone", &self.timezone)?,
            sheet: self.sheet.clone(),
            duplicates: parse_optional("duplicates", &self.duplicates)?,
        })
    }
}

/// What a model is fitted to, and how.
#[derive(FromPyObject)]
pub struct FitArguments {
    pub table: Source,
    time: Option<String>,
    series: Option<String>,
    variable: Option<String>,
    values: Vec<String>,
    controls: Vec<String>,
    statics: Vec<String>,
    log: Vec<String>,
    bounds: Vec<String>,
    pub season: Option<String>,
    config_path: Option<PathBuf>,
    /// A JSON object of settings that replace those of the file.
    settings: String,
    checkpoints: Option<PathBuf>,
    resume: bool,
    parsing: ParseArguments,
}

impl FitArguments {
    /// The role of each column.
    pub fn to_choice(&self) -> Result<Choice> {
        Ok(Choice {
            time: self.time.clone(),
            series: self.series.clone(),
            variable: self.variable.clone(),
            values: self.values.clone(),
            controls: self.controls.clone(),
            statics: self.statics.clone(),
            log: self.log.clone(),
            conventions: self.parsing.to_options()?,
        })
    }

    /// All settings but the season, whose unit depends on the table.
    pub fn to_settings(&self) -> Result<Settings> {
        let base = self.config_path.as_deref().map(Settings::read).transpose()?.unwrap_or_default();
        let mut fields: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(base)?)?;
        fields.append(&mut serde_json::from_str(&self.settings)?);
        let settings = serde_json::from_value(fields.into());
        Ok(Settings {
            bounds: self.bounds.iter().map(|text| parse_argument("bounds", text)).collect::<Result<_>>()?,
            checkpoints: self.checkpoints.clone(),
            resume: self.resume,
            ..settings.map_err(|error| Error::usage(format!("`model` or `config` cannot be used: {error}")))?
        })
    }
}

/// What a model is asked about a history.
#[derive(FromPyObject)]
pub struct QueryArguments {
    /// `forecast`, `sample` or `impute`.
    pub operation: String,
    pub history: Source,
    pub horizon: Option<String>,
    pub every: Option<String>,
    pub at: Option<Source>,
    pub samples: usize,
    pub quantiles: Vec<f64>,
    pub seed: u64,
    pub parsing: ParseArguments,
}

/// What a backtest adds to a fit.
#[derive(FromPyObject)]
pub struct BacktestArguments {
    pub horizon: String,
    pub origins: Option<usize>,
    pub samples: usize,
    pub quantiles: Vec<f64>,
}
