//! Covariates, and their encoding as numeric controls.
//!
//! A numeric or boolean covariate is one control. A categorical one has an indicator for each level but its first.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::columns::Columns;

/// A column that is known in advance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Covariate {
    /// The column's name.
    pub name: String,
    /// Whether it is constant in each series.
    pub is_static: bool,
    /// Its levels in the order of their first time, of which the first is the reference. Empty unless it is categorical.
    pub levels: Vec<String>,
}

/// The controls that encode one covariate.
#[derive(Clone, Debug)]
pub struct ControlGroup<'a> {
    /// The covariate.
    pub covariate: &'a Covariate,
    /// Indices into [`Columns::controls`], and into each row of a record's controls. It is never empty.
    pub indices: Range<usize>,
}

impl Covariate {
    /// A numeric covariate that may change in time.
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn list_control_names(&self) -> Vec<String> {
        match self.levels.split_first() {
            None => vec![self.name.clone()],
            Some((_, others)) => others.iter().map(|level| format!("{}={level}", self.name)).collect(),
        }
    }

    /// Appends the controls for a `cell`: a number, or the index of a level.
    pub(super) fn encode(&self, cell: f64, controls: &mut Vec<f64>) {
        match self.levels.len() {
            0 => controls.push(cell),
            level_count => controls.extend((1..level_count).map(|index| f64::from(index == cell as usize))),
        }
    }
}

impl Columns {
    /// These columns with `covariates`, and the controls that encode them.
    pub(crate) fn with_covariates(self, covariates: Vec<Covariate>) -> Self {
        Self { controls: covariates.iter().flat_map(Covariate::list_control_names).collect(), covariates, ..self }
    }

    /// The controls, grouped by the covariate that they encode. The static ones come last.
    pub fn list_control_groups(&self) -> Vec<ControlGroup<'_>> {
        let groups = self.covariates.iter().scan(0, |end, covariate| {
            let start = *end;
            *end += covariate.list_control_names().len();
            Some(ControlGroup { covariate, indices: start..*end })
        });
        groups.filter(|group| !group.indices.is_empty()).collect()
    }

    /// The number of controls that change in time. They come before the static ones.
    pub fn count_dynamic_controls(&self) -> usize {
        let groups = self.list_control_groups();
        groups.iter().filter(|group| !group.covariate.is_static).map(|group| group.indices.len()).sum()
    }
}
