//! Columns as categories.

use std::collections::HashMap;
use std::hash::Hash;

/// Distinct labels in the order of their first row, and the index of each row's label.
#[derive(Clone, Debug)]
pub struct Labels<T = String> {
    /// The distinct labels.
    pub levels: Vec<T>,
    /// For each row, an index into `levels`.
    pub codes: Vec<u32>,
}

impl<T: Clone + Eq + Hash> FromIterator<T> for Labels<T> {
    fn from_iter<I: IntoIterator<Item = T>>(cells: I) -> Self {
        let mut known = HashMap::new();
        let mut levels = Vec::new();
        let encode_cell = |cell| {
            *known.entry(cell).or_insert_with_key(|cell: &T| {
                levels.push(cell.clone());
                levels.len() as u32 - 1
            })
        };
        let codes = cells.into_iter().map(encode_cell).collect();
        Self { levels, codes }
    }
}

impl<T> Labels<T> {
    /// The distinct pairs of a row's code here and in `other_codes`.
    pub fn pair_with(&self, other_codes: &[u32]) -> Labels<[u32; 2]> {
        self.codes.iter().zip(other_codes).map(|(&own, &other)| [own, other]).collect()
    }

    /// The labels after `convert`. Levels that it makes equal are merged.
    pub fn map_levels<U: Clone + Eq + Hash>(&self, convert: impl FnMut(&T) -> U) -> Labels<U> {
        let merged: Labels<U> = self.levels.iter().map(convert).collect();
        Labels { codes: self.codes.iter().map(|&code| merged.codes[code as usize]).collect(), levels: merged.levels }
    }

    /// The rows of each level.
    pub fn group_rows(&self) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.levels.len()];
        self.codes.iter().enumerate().for_each(|(row, &code)| groups[code as usize].push(row));
        groups
    }
}
