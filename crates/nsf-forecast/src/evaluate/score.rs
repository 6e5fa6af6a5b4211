//! Scores of a model's predictions, beside those of the references, in the data's units.
//!
//! A value outside the model's support, such as a first negative price, has no density. It takes the random walk's.

use std::collections::BTreeMap;
use std::f64::consts::PI;
use std::fmt;

use anyhow::{Context, Result, ensure};
use nsf_base::normal::{self, Moments};
use nsf_base::statistics::EmpiricalDistribution;
use nsf_data::{Span, encode_csv_field, rounded};
use serde::{Deserialize, Serialize};

use super::cases::{Case, Prediction, list_cases};
use super::references::Reference;
use crate::model::predictor::Predictor;
use crate::predict::plan::convert_span;
use crate::preprocess::Segment;
use crate::{Columns, Model, Monitor, Observations};

/// The samples for all predictions together, within limits for each. The scores are unbiased for any number.
const TOTAL_SAMPLES: usize = 5_000_000;
const MIN_SAMPLES: usize = 59;
const MAX_SAMPLES: usize = 999;
/// The standard normal's 95th percentile.
const Z_95: f64 = 1.644_853_626_951_472_2;

/// How good some predictions were.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    /// The mean negative log-density of a row, in nats.
    pub nll: f64,
    /// The mean continuous ranked probability score of a cell.
    pub crps: f64,
    /// The mean squared error of a cell's mean.
    pub mse: f64,
    /// The fraction of cells within their central 90% interval.
    pub coverage90: f64,
}

impl Measures {
    const NAMES: [&str; 4] = ["nll", "crps", "mse", "coverage90"];

    fn to_array(self) -> [f64; 4] {
        [self.nll, self.crps, self.mse, self.coverage90]
    }

    fn add(&mut self, other: Self) {
        self.nll += other.nll;
        self.crps += other.crps;
        self.mse += other.mse;
        self.coverage90 += other.coverage90;
    }

    fn from_gaussian(Moments { mean, variance }: Moments, value: f64) -> Self {
        let sd = variance.sqrt();
        let z = (value - mean) / sd;
        Self {
            nll: sd.ln() - normal::log_density(z),
            crps: sd * (z * (2.0 * normal::cdf(z) - 1.0) + 2.0 * normal::log_density(z).exp() - PI.sqrt().recip()),
            mse: (value - mean).powi(2),
            coverage90: f64::from(z.abs() <= Z_95),
        }
    }

    /// With no NLL.
    pub(crate) fn from_distribution(distribution: &EmpiricalDistribution, sample_count: usize, value: f64) -> Self {
        Self {
            nll: 0.0,
            crps: distribution.crps(value),
            // The mean of the samples is itself off, by their variance over their number.
            mse: (distribution.mean() - value).powi(2) - distribution.variance() / sample_count as f64,
            coverage90: (distribution.quantile(0.05)..=distribution.quantile(0.95)).contains(&value).into(),
        }
    }
}

/// A model's measures and the references', on the same rows. Constant columns are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Rows predicted.
    pub transitions: usize,
    /// The model's.
    #[serde(flatten)]
    pub model: Measures,
    /// The random walk's.
    pub random_walk: Measures,
    /// Those of the seasonal naive forecast, which is the random walk where there is no season. Format 1 has none.
    #[serde(default)]
    pub seasonal_naive: Option<Measures>,
    /// The same for each variable alone, by its name. These have none of their own, nor has an older model file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub by_variable: BTreeMap<String, Scores>,
}

/// As CSV, with a line for each measure. With several variables, each has lines of its own, such as `crps:NAME`.
impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "measure,model,random_walk")?;
        let variables = self.by_variable.iter().filter(|_| self.by_variable.len() > 1);
        let parts = variables.map(|(name, scores)| (format!(":{name}"), scores));
        for (suffix, scores) in [(String::new(), self)].into_iter().chain(parts) {
            let label = |measure: &str| encode_csv_field(&format!("{measure}{suffix}"), b',');
            write!(f, "\n{},{1},{1}", label("transitions"), scores.transitions)?;
            let lines = Measures::NAMES.into_iter().zip(scores.model.to_array()).zip(scores.random_walk.to_array());
            for ((name, model), walk) in lines {
                write!(f, "\n{},{},{}", label(name), rounded(model), rounded(walk))?;
            }
        }
        Ok(())
    }
}

impl Scores {
    /// Writes the measures for people to read, under each variable's name if there are several.
    pub(crate) fn write_table(&self, f: &mut fmt::Formatter, columns: &Columns) -> fmt::Result {
        writeln!(f, "  {:18}{}", "", Measures::NAMES.map(|name| format!("{name:>14}")).concat())?;
        if self.by_variable.len() < 2 {
            return self.write_lines(f, "");
        }
        for (name, scores) in columns.values.iter().filter_map(|name| self.by_variable.get_key_value(name)) {
            writeln!(f, "  {name}")?;
            scores.write_lines(f, "  ")?;
        }
        Ok(())
    }

    fn write_lines(&self, f: &mut fmt::Formatter, indent: &str) -> fmt::Result {
        let lines = [
            ("model", Some(self.model)),
            ("random walk", Some(self.random_walk)),
            ("seasonal naive", self.seasonal_naive),
        ];
        for (name, measures) in lines {
            let Some(measures) = measures else { continue };
            let cells = measures.to_array().map(|value| format!("{:>14}", rounded(value))).concat();
            writeln!(f, "  {:18}{cells}", format!("{indent}{name}"))?;
        }
        Ok(())
    }
}

/// A model's measures of one row.
#[derive(Clone, Debug)]
pub(crate) struct RowScores {
    /// Of all its cells together.
    pub nll: f64,
    /// For each of its case's columns.
    pub cells: Vec<Measures>,
}

/// The sums of the measures over some cells.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    row_count: usize,
    cell_count: usize,
    model: Measures,
    random_walk: Measures,
    seasonal_naive: Measures,
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.row_count += other.row_count;
        self.cell_count += other.cell_count;
        self.model.add(other.model);
        self.random_walk.add(other.random_walk);
        self.seasonal_naive.add(other.seasonal_naive);
    }

    /// The means. There are none without rows, or where one is not finite.
    fn average(&self) -> Option<Scores> {
        let cell_count = self.cell_count as f64;
        let average = |sum: Measures| {
            let means = Measures {
                nll: sum.nll / self.row_count as f64,
                crps: sum.crps / cell_count,
                mse: (sum.mse / cell_count).max(0.0),
                coverage90: sum.coverage90 / cell_count,
            };
            means.to_array().iter().all(|measure| measure.is_finite()).then_some(means)
        };
        Some(Scores {
            transitions: self.row_count,
            model: average(self.model)?,
            random_walk: average(self.random_walk)?,
            seasonal_naive: average(self.seasonal_naive),
            by_variable: BTreeMap::new(),
        })
    }
}

/// The sums of a model's measures and the references', over all variables and for each.
#[derive(Clone, Debug, Default)]
pub(crate) struct ScoreTotals {
    all: Sums,
    variables: Vec<Sums>,
}

fn get_reference(references: &[Option<Reference>], column: usize) -> &Reference {
    references[column].as_ref().expect("a scored column has a reference")
}

fn score_random_walk(references: &[Option<Reference>], case: &Case, column: usize) -> Measures {
    Measures::from_gaussian(get_reference(references, column).predict_random_walk(case, column), case.get_value(column))
}

impl ScoreTotals {
    /// `rows` are the model's measures of the `cases`.
    pub fn add_rows(&mut self, cases: &[Case], rows: &[RowScores], references: &[Option<Reference>]) {
        self.variables.resize(references.len(), Sums::default());
        for (case, row) in cases.iter().zip(rows) {
            self.all.row_count += 1;
            self.all.model.nll += row.nll;
            for (column, &model) in case.iter_columns().zip(&row.cells) {
                let random_walk = score_random_walk(references, case, column);
                let seasonal = get_reference(references, column).predict_seasonal_naive(case, column);
                let seasonal_naive =
                    seasonal.map_or(random_walk, |moments| Measures::from_gaussian(moments, case.get_value(column)));
                let cell = Sums { row_count: 1, cell_count: 1, model, random_walk, seasonal_naive };
                self.variables[column].add(cell);
                self.all.add(Sums { row_count: 0, model: Measures { nll: 0.0, ..model }, ..cell });
            }
        }
    }

    /// The means. There are none without rows, or where one is not finite.
    pub fn average(&self, columns: &Columns) -> Option<Scores> {
        let variables = columns.values.iter().zip(&self.variables);
        let by_variable = variables.filter_map(|(name, sums)| Some((name.clone(), sums.average()?))).collect();
        Some(Scores { by_variable, ..self.all.average()? })
    }
}

/// The columns that have a reference, which are those that changed in training.
pub(crate) fn list_scored_columns(references: &[Option<Reference>]) -> Vec<usize> {
    (0..references.len()).filter(|&column| references[column].is_some()).collect()
}

impl Predictor {
    pub fn score_cases(
        &self,
        cases: &[Case],
        references: &[Option<Reference>],
        total_samples: usize,
        monitor: &Monitor,
    ) -> Result<Vec<RowScores>> {
        let sample_count = (total_samples / cases.len().max(1)).clamp(MIN_SAMPLES, MAX_SAMPLES);
        let score_row = |case: &Case, prediction: Prediction| {
            let mut nll = -prediction.log_density;
            let predictions = prediction.samples.chunks(sample_count).zip(&prediction.cell_log_densities);
            let score_cell = |(column, (samples, log_density)): (usize, (&[f64], &f64))| {
                let walk = score_random_walk(references, case, column);
                nll += if prediction.columns_without_density >> column & 1 == 1 { walk.nll } else { 0.0 };
                // If all earlier values were outliers, the model has no forecast of its own.
                if samples[0].is_nan() {
                    return walk;
                }
                let distribution = EmpiricalDistribution::new(samples.iter().copied());
                Measures {
                    nll: if log_density.is_finite() { -log_density } else { walk.nll },
                    ..Measures::from_distribution(&distribution, sample_count, case.get_value(column))
                }
            };
            let cells = case.iter_columns().zip(predictions).map(score_cell).collect();
            RowScores { nll, cells }
        };
        self.predict_cases(cases, sample_count, monitor, score_row)
    }
}

impl Model {
    /// Predicts each row from those before it, or from those at least `horizon` before it.
    pub fn score(&self, data: &Observations, horizon: Option<Span>) -> Result<Scores> {
        self.score_monitored(data, horizon, &Monitor::default())
    }

    /// The same, with cancellation.
    pub fn score_monitored(&self, data: &Observations, horizon: Option<Span>, monitor: &Monitor) -> Result<Scores> {
        self.check_compatible(data)?;
        let columns = list_scored_columns(&self.references);
        ensure!(!columns.is_empty(), "every column of this model is constant, so there is nothing to score");
        let horizon = horizon.map(|span| convert_span(span, data)).transpose()?;
        // Rounding must not exclude a row at exactly that distance.
        let get_latest = |time: f64| {
            horizon
                .map_or(time, |span| data.clock.after(time, span, -1, false).unwrap_or(f64::MIN) + 1e-9 * span.length())
        };
        let prepared = self.predictor.preprocessor.prepare_all(data);
        let mut cases = Vec::new();
        for series in &prepared {
            let times = &series.record.times;
            let find_origin = |row: usize| {
                let latest = get_latest(times[row]);
                times[..row].partition_point(|&time| time <= latest).checked_sub(1)
            };
            cases.extend(list_cases(&Segment { series, rows: 0..series.len() }, &columns, find_origin));
        }
        ensure!(
            !cases.is_empty(),
            "no row has an earlier one in its series that is far enough back to predict it from; shorten the horizon, or add rows"
        );
        let mut totals = ScoreTotals::default();
        let rows = self.predictor.score_cases(&cases, &self.references, TOTAL_SAMPLES, monitor)?;
        totals.add_rows(&cases, &rows, &self.references);
        totals.average(&self.summary.columns).context(
            "the scores are not finite, as the data is far from any that the model was fitted on; check its units",
        )
    }
}
