//! Everything that training needs to resume exactly where it stopped.
//!
//! No random state is among it: each step's stream follows from the seed and the step's number.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::store::{self, Array, Arrays};
use crate::{Error, Result, TrainConfig, Weights};

const KIND: &str = "checkpoint";

/// One point of the loss curve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    /// Steps done.
    pub step: usize,
    /// The mean training loss since the point before, if any step was finite.
    pub loss: Option<f64>,
    /// The mean of each of its terms, if it has several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub terms: BTreeMap<String, f64>,
    /// The validation loss, if it was found at this step and is finite.
    pub validation: Option<f64>,
}

/// The validation with the lowest loss. A checkpoint stores it as `[step, loss]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "(usize, f64)")]
pub struct BestValidation {
    /// Steps done.
    pub step: usize,
    /// The validation loss.
    pub loss: f64,
}

impl From<BestValidation> for (usize, f64) {
    fn from(best: BestValidation) -> Self {
        (best.step, best.loss)
    }
}

/// How training went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Steps done, skipped ones included.
    pub steps: usize,
    /// Steps skipped because their loss or gradient was not finite.
    pub skipped: usize,
    /// The best validation.
    pub best: Option<BestValidation>,
    /// The loss curve.
    pub curve: Vec<CurvePoint>,
    /// Time spent, over all resumed parts.
    pub seconds: f64,
}

/// What a checkpoint belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub config: TrainConfig,
    pub seed: u64,
    pub label: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    pub report: Report,
    /// Updates of the main and of the auxiliary weights.
    pub updates: [usize; 2],
    pub failures_in_a_row: usize,
    /// The sum and the count of the losses since the curve's last point.
    pub recent: (f64, usize),
    /// The sum of each term over the same steps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub recent_terms: BTreeMap<String, f64>,
}

/// All of it but the weights themselves, which the model holds.
#[derive(Debug)]
pub(crate) struct State {
    pub counters: Counters,
    pub first_moment: Vec<f32>,
    pub second_moment: Vec<f32>,
    pub average: Vec<f32>,
    pub best: Vec<f32>,
}

pub(crate) fn read_label(path: &Path) -> Result<String> {
    let ((identity, _), _): ((Identity, Counters), _) = store::load(path, KIND)?;
    Ok(identity.label)
}

impl State {
    pub fn new(weights: Vec<f32>) -> Self {
        let [first_moment, second_moment] = [(); 2].map(|()| vec![0.0; weights.len()]);
        Self { counters: Counters::default(), first_moment, second_moment, average: weights.clone(), best: weights }
    }

    fn vectors<'a>(&'a mut self, weights: &'a mut Vec<f32>) -> [(&'static str, &'a mut Vec<f32>); 5] {
        [
            ("weights", weights),
            ("first_moment", &mut self.first_moment),
            ("second_moment", &mut self.second_moment),
            ("average", &mut self.average),
            ("best", &mut self.best),
        ]
    }

    pub fn save(&mut self, weights: &Weights, path: &Path, identity: &Identity) -> Result<()> {
        let array = |(name, values): (&str, &mut Vec<f32>)| {
            (name.to_owned(), Array { shape: vec![values.len()], values: values.clone() })
        };
        let arrays: Arrays = self.vectors(&mut weights.values()?).map(array).into();
        store::save(path, KIND, &(identity, &self.counters), &arrays)
    }

    pub fn restore(&mut self, weights: &Weights, path: &Path, identity: &Identity) -> Result<()> {
        let ((found, counters), mut arrays): ((Identity, Counters), _) = store::load(path, KIND)?;
        let foreign =
            || Error::file(path, "is the checkpoint of other data, settings or seed; delete it to start afresh");
        if found != *identity {
            return Err(foreign());
        }
        let mut saved = weights.values()?;
        for (name, values) in self.vectors(&mut saved) {
            *values =
                arrays.remove(name).filter(|array| array.values.len() == values.len()).ok_or_else(foreign)?.values;
        }
        self.counters = counters;
        weights.set(&saved)
    }
}
