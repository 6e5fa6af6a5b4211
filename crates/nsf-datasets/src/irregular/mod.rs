//! The standard benchmark for irregular series with missing values: USHCN and PhysioNet 2012, as GraFITi prepares them.
//!
//! A model reads a series up to a cut-off, and predicts the values of the next three rows.

pub mod physionet;
pub mod ushcn;

use std::ops::Range;

use anyhow::{Result, ensure};
use nsf_base::statistics::{mean, variance};

/// Rows after the cut-off whose values are the targets.
pub const TARGET_ROW_COUNT: usize = 3;

/// One series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Its id in the data set.
    pub id: u32,
    /// Increasing times.
    pub times: Vec<f64>,
    /// A row of values for each time, end to end, with NaN for a missing one.
    pub values: Vec<f64>,
}

/// One observed value after the cut-off.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// Its row, counted from the first after the cut-off.
    pub step: usize,
    /// Its channel.
    pub channel: usize,
    /// The value.
    pub value: f64,
}

impl Record {
    /// The values of one row.
    pub fn get_row(&self, row: usize) -> &[f64] {
        let width = self.values.len() / self.times.len();
        &self.values[row * width..][..width]
    }

    /// The indices of up to `count` rows after `cutoff`. Its start is the length of the context.
    pub fn find_future_rows(&self, cutoff: f64, count: usize) -> Range<usize> {
        let start = self.times.partition_point(|&time| time <= cutoff);
        start..self.times.len().min(start + count)
    }

    /// The values in up to `row_count` rows after `cutoff`. A series with no context has none.
    pub fn list_targets(&self, cutoff: f64, row_count: usize) -> Vec<Target> {
        let rows = self.find_future_rows(cutoff, row_count);
        let list_row = |(step, row)| {
            self.get_row(row).iter().enumerate().map(move |(channel, &value)| Target { step, channel, value })
        };
        let has_context = rows.start > 0;
        rows.enumerate().flat_map(list_row).filter(|target| has_context && !target.value.is_nan()).collect()
    }
}

/// The role of a series in one split.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// Models train on all its rows.
    Train,
    /// Its targets choose settings.
    Validation,
    /// Its targets are the reported score.
    Test,
}

/// Series of the same channels, with their splits.
#[derive(Clone, Debug)]
pub struct Panel {
    /// The channels' names.
    pub channels: Vec<String>,
    /// The series, in the order of their ids.
    pub records: Vec<Record>,
    /// The last time of a context.
    pub cutoff: f64,
    /// For each split, the part of each record.
    pub splits: Vec<Vec<Part>>,
}

impl Panel {
    /// The records of one part of a split.
    pub fn select_records(&self, split: usize, part: Part) -> Vec<&Record> {
        self.records
            .iter()
            .zip(&self.splits[split])
            .filter(|(_, own)| **own == part)
            .map(|(record, _)| record)
            .collect()
    }
}

/// Gives each channel a mean of 0 and a standard deviation of 1 over all `records`. A constant one becomes 0.
pub fn standardise(records: &mut [Record], channel_count: usize) {
    for channel in 0..channel_count {
        let cells = records.iter().flat_map(|record| record.values.iter().skip(channel).step_by(channel_count));
        let values: Vec<f64> = cells.copied().filter(|value| !value.is_nan()).collect();
        let location = mean(values.iter().copied());
        let scale = variance(values.iter().copied()).sqrt() + 1e-7;
        let cells = records.iter_mut().flat_map(|record| record.values.iter_mut().skip(channel).step_by(channel_count));
        cells.for_each(|value| *value = (*value - location) / scale);
    }
}

/// Reads a file of `splits/`: a paragraph for each split, with `.`, `v` or `t` for each record in the order of ids.
fn parse_splits(text: &str, record_count: usize) -> Result<Vec<Vec<Part>>> {
    let parse_part = |letter| match letter {
        '.' => Some(Part::Train),
        'v' => Some(Part::Validation),
        't' => Some(Part::Test),
        _ => None,
    };
    let lines: Vec<&str> = text.lines().collect();
    let parse_paragraph = |lines: &[&str]| lines.concat().chars().filter_map(parse_part).collect();
    let splits: Vec<Vec<Part>> = lines.split(|line| line.is_empty()).map(parse_paragraph).collect();
    ensure!(
        splits[0].len() == record_count,
        "it has {record_count} series, but the benchmark's splits have {}; pass other data as one table",
        splits[0].len()
    );
    Ok(splits)
}
