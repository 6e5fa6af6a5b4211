//! A fitted model: its predictor, the references that it is scored against, and its summary.

pub(crate) mod bridge;
pub(crate) mod linear;
pub(crate) mod markov;
pub(crate) mod predictor;
pub(crate) mod recurrent;
pub(crate) mod summary;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nsf_data::{Mention, ParseOptions, Table, TimeFormat, message};

use self::predictor::Predictor;
use crate::evaluate::references::Reference;
use crate::preprocess::support::Constraint;
use crate::{Observations, Summary};

/// The square of a greater value would overflow.
pub(crate) const MAX_MAGNITUDE: f64 = 1e150;

/// A model of some series, which forecasts, samples and scores others like them.
#[derive(Debug)]
pub struct Model {
    pub(crate) summary: Summary,
    pub(crate) predictor: Predictor,
    /// For each variable, or none for one that was constant in training.
    pub(crate) references: Vec<Option<Reference>>,
    pub(crate) warnings: Vec<String>,
}

/// Fails, naming the row, unless every value meets its column's constraint.
pub(crate) fn check_values(data: &Observations, constraints: &[Constraint]) -> Result<()> {
    for series in data.list_series() {
        let cells = series.record.values.iter().zip(constraints.iter().cycle()).enumerate();
        for (index, (&value, constraint)) in cells {
            let problem = match *constraint {
                _ if value.abs() >= MAX_MAGNITUDE => {
                    "is past the limit of 1e150; write the column in larger units".into()
                }
                Constraint::Positive if value <= 0.0 => {
                    message![
                        "must be positive, as it is modelled by its logarithm; correct it, or fit without ",
                        Mention::Parameter("log")
                    ]
                }
                Constraint::Declared { lower, upper }
                    if lower.is_some_and(|end| value < end) || upper.is_some_and(|end| value > end) =>
                {
                    message![
                        "is outside its declared bounds; correct it, or fit with wider ",
                        Mention::Parameter("bounds")
                    ]
                }
                _ => continue,
            };
            let row = data.describe_row(series, index / constraints.len());
            let column = &data.columns.values[index % constraints.len()];
            bail!(message![format!("{row}, column {column}: {value:?} "), problem]);
        }
    }
    Ok(())
}

impl Model {
    /// What was fitted, on what, and why it was chosen.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// What the user should know of the fit, such as ignored rows and dropped candidates. They are not stored.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Reads a file with this model's columns. Ambiguous cells follow `options`, or else those of its own data.
    pub fn read(&self, path: impl AsRef<Path>, options: ParseOptions) -> Result<Observations> {
        let data = Observations::read_like(path.as_ref(), &self.summary.columns, &self.summary.clock, options)?;
        self.check_compatible(&data).map_err(|error| error.context(path.as_ref().display().to_string()))?;
        Ok(data)
    }

    /// As [`Self::read`], from a table in memory, whose options override the model's.
    pub fn read_table(&self, table: Table) -> Result<Observations> {
        let table = table.with_default_options(self.summary.columns.conventions.clone());
        let data = Observations::from_table_like(&table, &self.summary.columns, &self.summary.clock)?;
        self.check_compatible(&data).with_context(|| table.source().to_owned())?;
        Ok(data)
    }

    pub(crate) fn check_compatible(&self, data: &Observations) -> Result<()> {
        let columns = &self.summary.columns;
        ensure!(
            data.columns.values == columns.values && data.columns.controls == columns.controls,
            "the model needs the values {:?} and the controls {:?}, in that order",
            columns.values,
            columns.controls
        );
        let describe_format = |format: &TimeFormat| if format.is_dated() { "dates" } else { "numbers" };
        ensure!(
            data.clock.is_dated() == self.summary.clock.is_dated(),
            "the times are {}, but the model was fitted on {}; write them alike",
            describe_format(&data.clock),
            describe_format(&self.summary.clock)
        );
        match &self.predictor.base {
            Some(base) => check_values(data, &base.settings.constraints),
            None => check_values(data, &Constraint::list(columns, &[])?),
        }
    }
}
