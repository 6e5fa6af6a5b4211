//! Which rows the candidates are trained on, and which they are compared on.
//!
//! The end of each series is held out, as that is what a forecast meets. Many short series are held out whole instead.

use std::ops::Range;

use anyhow::{Result, ensure};
use nsf_base::statistics::select_quantile;
use nsf_data::{Mention, Message, message};

use crate::preprocess::{Prefix, PreparedSeries, Segment};
use crate::{Observations, Record};

/// The fewest steps from one row to the next that a fit needs.
const MIN_TRANSITIONS: usize = 8;
/// Whole series are held out if there are this many, and their median length is below this.
const MIN_HELD_OUT_SERIES: usize = 8;
const SHORT_SERIES_ROWS: f64 = 30.0;
/// Below this many rows, whole series are held out in several folds.
const MAX_FOLDED_ROWS: usize = 5000;
const FOLD_COUNT: usize = 3;
/// Candidates are trained and compared on about this many values at most, from the last rows of evenly spaced series.
const MAX_VALUES: usize = 200_000;
const MIN_KEPT_ROWS: usize = 4000;

pub(super) struct Fold<'a> {
    pub training: Vec<Prefix<'a>>,
    pub held_out: Vec<Segment<'a>>,
}

pub(super) struct Split<'a> {
    pub folds: Vec<Fold<'a>>,
    pub is_by_series: bool,
    pub median_length: f64,
}

pub(super) fn check_size(data: &Observations) -> Result<()> {
    let transition_count = data.counts.rows - data.counts.series;
    let hint = match data.counts.single_row_series {
        count @ 2.. => {
            message![
                format!("; {count} series have one row each, so if that column only numbers the rows, pass "),
                Mention::argument("series", "none")
            ]
        }
        _ => Message::default(),
    };
    let problem = format!(
        "there are too few rows: a fit needs a minimum of {MIN_TRANSITIONS} steps from one row to the next ({} rows of one series), but there are {transition_count}",
        MIN_TRANSITIONS + 1
    );
    ensure!(transition_count >= MIN_TRANSITIONS, message![problem, hint]);
    Ok(())
}

/// The part of `data` that the candidates see.
pub(super) fn select_subset(data: &Observations) -> Observations {
    let max_rows = (MAX_VALUES * data.counts.rows / data.counts.filled_cells.max(1)).min(MAX_VALUES);
    let max_length = (max_rows / data.counts.series).max(MIN_KEPT_ROWS);
    let stride = data
        .records
        .iter()
        .map(|record| record.len().min(max_length))
        .sum::<usize>()
        .div_ceil(max_rows + data.counts.series);
    let select_rows = |index: usize, record: &Record| -> Range<usize> {
        if index.is_multiple_of(stride.max(1)) { record.len().saturating_sub(max_length)..record.len() } else { 0..0 }
    };
    data.crop(select_rows)
}

impl<'a> Split<'a> {
    /// Each series has two rows or more. `fraction` of the rows are held out in each fold.
    pub fn new(series: &'a [PreparedSeries<'a>], fraction: f64) -> Self {
        let row_count: usize = series.iter().map(PreparedSeries::len).sum();
        let median_length = select_quantile(series.iter().map(|one| one.len() as f64).collect(), 0.5);
        let is_by_series = series.len() >= MIN_HELD_OUT_SERIES && median_length < SHORT_SERIES_ROWS
            || series.len() >= 4 && row_count < 5 * series.len();
        let fold_count =
            if is_by_series && row_count < MAX_FOLDED_ROWS { FOLD_COUNT.min(fraction.recip() as usize) } else { 1 };
        let create_fold = |fold: usize| {
            let mut rows = Fold { training: Vec::new(), held_out: Vec::new() };
            for (index, one) in series.iter().enumerate() {
                let position = (index + series.len() - fold) % series.len();
                let row_count = match is_by_series {
                    true if (position as f64 * fraction).ceil() < ((position + 1) as f64 * fraction).ceil() => 0,
                    true => one.len(),
                    false => (one.len() - ((one.len() - 1) as f64 * fraction).ceil() as usize).max(2),
                };
                rows.training.extend((row_count > 0).then_some(Prefix { series: one, row_count }));
                rows.held_out.extend(
                    (row_count < one.len()).then(|| Segment { series: one, rows: row_count.max(1)..one.len() }),
                );
            }
            rows
        };
        Self { folds: (0..fold_count).map(create_fold).collect(), is_by_series, median_length }
    }
}

pub(super) fn count_rows(series: &[Prefix]) -> usize {
    series.iter().map(|prefix| prefix.row_count).sum()
}
