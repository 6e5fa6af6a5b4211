//! What was fitted, on what, and why it was chosen.

use std::fmt;

use nsf_data::TimeFormat;
use serde::{Deserialize, Serialize};

use crate::{Columns, Counts, Scores, Settings};

/// How one candidate did on the held-out rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// What it is.
    pub name: String,
    /// The training step whose weights were best, or 0 for a linear model.
    pub steps: usize,
    /// Its mean negative log-density of the next row.
    pub nll: f64,
    /// The CRPS of its paths from rolling origins, relative to the first candidate's. A model of format 1 has none.
    #[serde(default)]
    pub relative_crps: Option<f64>,
}

/// What was fitted, on what, and why it was chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The candidate that was chosen.
    pub model: String,
    /// The columns that were taken.
    pub columns: Columns,
    /// The form of the times.
    pub clock: TimeFormat,
    /// What the data held.
    pub counts: Counts,
    /// The settings.
    pub settings: Settings,
    /// How each value column is modelled, in words.
    pub scales: Vec<String>,
    /// The longest time step that one pass covers, in the time column's unit, or in seconds for dates.
    pub reach: Option<f64>,
    /// Whether whole series were held out, or the end of each.
    pub held_out_series: bool,
    /// The candidates.
    pub trials: Vec<Trial>,
    /// The chosen one's scores on the held-out rows, each predicted from those before it.
    pub held_out: Option<Scores>,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:12}{}", "model", self.model)?;
        for (name, scale) in self.columns.values.iter().zip(&self.scales) {
            writeln!(f, "{:12}{name}: {scale}", "variable")?;
        }
        let Some(scores) = &self.held_out else { return Ok(()) };
        writeln!(f, "\nCandidates on the held-out rows. An earlier one stands unless it is clearly beaten.")?;
        writeln!(f, "  {:33}{:>14}{:>16}{:>8}", "", "one-step NLL", "relative CRPS", "steps")?;
        for Trial { name, steps, nll, relative_crps } in &self.trials {
            let marker = if *name == self.model { '*' } else { ' ' };
            let crps = relative_crps.map_or(String::new(), |crps| format!("{crps:.3}"));
            writeln!(f, "{marker} {name:33}{nll:14.3}{crps:>16}{steps:8}")?;
        }
        let rows = if self.held_out_series { "held-out series" } else { "the held-out end of each series" };
        writeln!(f, "\nScores on {} rows of {rows}, one row ahead", scores.transitions)?;
        scores.write_table(f, &self.columns)
    }
}
