//! Gross errors, such as a sentinel of −999 or a mistyped year.
//!
//! ```text
//! outlier: more than 3 ranges outside the range of the values so far, for at most 2 rows in a row
//! ```
//!
//! The test reads no later row, so a fit, a forecast and a score all treat a row alike.

use std::ops::Range;

use serde::{Deserialize, Serialize};

const MAX_DISTANCE_IN_RANGES: f64 = 3.0;
const MAX_RUN_LENGTH: u8 = 2;
/// Fewer rows than this do not show what is usual.
const MIN_ROWS: usize = 10;

/// The range of a variable's accepted values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutlierGate {
    pub min: f64,
    pub max: f64,
    #[serde(skip)]
    run_length: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Classification {
    Regular,
    Outlier,
    /// Too many values in a row are far out for them to be errors.
    Shift,
}

impl OutlierGate {
    /// The gate that accepts everything.
    pub const OPEN: Self = Self { min: 0.0, max: 0.0, run_length: 0 };

    /// A gate under which no value of any of the `series` is a [`Classification::Shift`].
    pub fn fit(series: &[Vec<f64>]) -> Self {
        let mut sorted = series.concat();
        if sorted.len() < MIN_ROWS {
            return Self::OPEN;
        }
        sorted.sort_unstable_by(f64::total_cmp);
        let mut low = (sorted.len() / 20).max(1);
        let mut high = sorted.len() - 1 - low;
        if sorted[low] == sorted[high] {
            return Self::OPEN;
        }
        let is_near = |index: usize, low: usize, high: usize| {
            sorted[index + 1] - sorted[index] <= MAX_DISTANCE_IN_RANGES * (sorted[high] - sorted[low])
        };
        while high + 1 < sorted.len() && is_near(high, low, high) {
            high += 1;
        }
        while low > 0 && is_near(low - 1, low, high) {
            low -= 1;
        }
        let mut gate = Self { min: sorted[low], max: sorted[high], run_length: 0 };
        for values in series {
            values.iter().for_each(|&value| _ = gate.classify(value));
            gate.run_length = 0;
        }
        gate
    }

    /// Classifies a series' next value, and widens the range unless it is an outlier.
    #[inline]
    pub fn classify(&mut self, value: f64) -> Classification {
        if self.min == self.max {
            return Classification::Regular;
        }
        let is_far = (self.min - value).max(value - self.max) > MAX_DISTANCE_IN_RANGES * (self.max - self.min);
        if is_far && self.run_length < MAX_RUN_LENGTH {
            self.run_length += 1;
            return Classification::Outlier;
        }
        *self = Self { min: self.min.min(value), max: self.max.max(value), run_length: 0 };
        if is_far { Classification::Shift } else { Classification::Regular }
    }
}

/// The rows of a series without those at either end that are isolated in time, by the same rule.
pub(crate) fn find_contiguous_rows(times: &[f64]) -> Range<usize> {
    let count = times.len();
    if count < MIN_ROWS {
        return 0..count;
    }
    let runs = 1..=usize::from(MAX_RUN_LENGTH);
    let core_span = times[count - 1 - runs.end()] - times[*runs.end()];
    let is_isolating = |row: usize| times[row] - times[row - 1] > MAX_DISTANCE_IN_RANGES * core_span;
    let start = runs.clone().rfind(|&run| is_isolating(run)).unwrap_or(0);
    start..count - runs.rev().find(|&run| is_isolating(count - run)).unwrap_or(0)
}
