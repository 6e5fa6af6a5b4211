//! Scores a method's samples of some series' targets. All but the energy score are pooled over target values.
//!
//! ```text
//! crps = E|X − y| − ½·E|X − X′|      mse = (mean X − y)²      energy = E‖X − y‖ − ½·E‖X − X′‖, for each series' targets
//! ```

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};
use nsf_base::Stream;
use nsf_base::statistics::{EmpiricalDistribution, mean};
use nsf_data::{Array, Hdf5Writer};
use nsf_datasets::irregular::{Record, Target};
use rayon::prelude::*;

use crate::method::Method;

/// The central intervals whose coverage is measured, in percent.
pub const COVERAGE_LEVELS: [u8; 7] = [10, 30, 50, 70, 80, 90, 98];
/// A channel has a point mass if more than this fraction of its values are one number, or repeat the one before.
const MAX_POINT_MASS: f64 = 0.2;

/// Whether each channel of the `train` series has no point mass.
pub fn find_continuous_channels(train: &[&Record]) -> Vec<bool> {
    let is_continuous = |channel: usize| {
        let mut counts: HashMap<u64, usize> = HashMap::new();
        let mut repeat_count = 0;
        for record in train {
            let mut previous = f64::NAN;
            for value in (0..record.times.len()).map(|row| record.get_row(row)[channel]).filter(|value| !value.is_nan())
            {
                *counts.entry(value.to_bits()).or_default() += 1;
                repeat_count += usize::from(std::mem::replace(&mut previous, value) == value);
            }
        }
        counts.values().copied().fold(repeat_count, usize::max) as f64
            <= MAX_POINT_MASS * counts.values().sum::<usize>() as f64
    };
    (0..train[0].get_row(0).len()).map(is_continuous).collect()
}

/// A copy of the rows of `record` up to `cutoff`.
pub fn extract_context(record: &Record, cutoff: f64) -> Record {
    let row_count = record.find_future_rows(cutoff, 0).start;
    let values = record.values[..row_count * record.get_row(0).len()].into();
    Record { id: record.id, times: record.times[..row_count].into(), values }
}

/// What to forecast of each series.
#[derive(Clone, Copy)]
pub struct Task {
    pub cutoff: f64,
    pub row_count: usize,
    pub sample_count: usize,
}

struct ScoredTarget {
    series: u32,
    time: f64,
    target: Target,
    samples: Vec<f32>,
    crps: f64,
    squared_error: f64,
    /// For each of [`COVERAGE_LEVELS`].
    is_covered: [bool; COVERAGE_LEVELS.len()],
}

/// The scored targets of each series.
pub struct Scores(Vec<Vec<ScoredTarget>>);

fn score_record(method: &Method, record: &Record, task: Task, rng: &mut Stream) -> Result<Vec<ScoredTarget>> {
    let targets = record.list_targets(task.cutoff, task.row_count);
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let times = &record.times[record.find_future_rows(task.cutoff, task.row_count)];
    let all_samples = method.sample(&extract_context(record, task.cutoff), times, task.sample_count, rng)?;
    let width = record.get_row(0).len();
    let score_target = |target: Target| {
        let samples: Vec<f32> =
            all_samples[target.step * width + target.channel..].iter().step_by(times.len() * width).copied().collect();
        ensure!(
            samples.iter().all(|sample| sample.is_finite()),
            "the forecast of channel {} in the series {} is not finite",
            target.channel,
            record.id
        );
        let distribution = EmpiricalDistribution::new(samples.iter().copied());
        let is_covered = COVERAGE_LEVELS.map(|level| {
            let tail = (1.0 - f64::from(level) / 100.0) / 2.0;
            (distribution.quantile(tail)..=distribution.quantile(1.0 - tail)).contains(&target.value)
        });
        let crps = distribution.crps(target.value);
        let squared_error = (distribution.mean() - target.value).powi(2);
        Ok(ScoredTarget {
            series: record.id,
            time: times[target.step],
            target,
            samples,
            crps,
            squared_error,
            is_covered,
        })
    };
    targets.into_iter().map(score_target).collect()
}

/// The unbiased estimate that pairs each sample with the next.
fn compute_energy_score(targets: &[ScoredTarget]) -> f64 {
    let sample_count = targets[0].samples.len();
    let compute_term = |index: usize| {
        let compute_distance = |get_other: &dyn Fn(&ScoredTarget) -> f64| {
            targets.iter().map(|one| (f64::from(one.samples[index]) - get_other(one)).powi(2)).sum::<f64>().sqrt()
        };
        compute_distance(&|one| one.target.value)
            - 0.5 * compute_distance(&|one| one.samples[(index + 1) % sample_count].into())
    };
    mean((0..sample_count).map(compute_term))
}

impl Scores {
    pub fn new(method: &Method, records: &[&Record], task: Task, rng: &Stream) -> Result<Self> {
        let score = |record: &&Record| score_record(method, record, task, &mut rng.numbered(record.id.into()));
        let mut series = records.par_iter().map(score).collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
        series.retain(|targets| !targets.is_empty());
        ensure!(
            !series.is_empty(),
            "no held-out series has rows both up to and after the cut-off at {}; give all series a common time axis",
            task.cutoff
        );
        Ok(Self(series))
    }

    fn iter_targets(&self) -> impl Iterator<Item = &ScoredTarget> {
        self.0.iter().flatten()
    }

    /// Coverage counts only the channels that are marked in `is_continuous`, and is left out if they have no target.
    pub fn list_metrics(&self, is_continuous: &[bool]) -> Vec<(String, f64)> {
        let mut metrics = vec![
            ("crps".into(), mean(self.iter_targets().map(|one| one.crps))),
            ("mse".into(), mean(self.iter_targets().map(|one| one.squared_error))),
            ("energy".into(), mean(self.0.iter().map(|targets| compute_energy_score(targets)))),
        ];
        for (index, level) in COVERAGE_LEVELS.into_iter().enumerate() {
            let continuous = self.iter_targets().filter(|one| is_continuous[one.target.channel]);
            let coverage = mean(continuous.map(|one| f64::from(one.is_covered[index])));
            metrics.extend(coverage.is_finite().then(|| (format!("coverage{level}"), coverage)));
        }
        metrics
    }

    /// The CRPS of the targets in the row `step` after the cut-off, counted from 0, if it has any.
    pub fn compute_row_crps(&self, step: usize) -> Option<f64> {
        Some(mean(self.iter_targets().filter(|one| one.target.step == step).map(|one| one.crps)))
            .filter(|crps| crps.is_finite())
    }

    pub fn save(self, path: &Path) -> Result<()> {
        let count = self.iter_targets().count();
        let mut writer = Hdf5Writer::default();
        writer
            .add_array("series", &Array::new(&[count], self.iter_targets().map(|one| i64::from(one.series)).collect()));
        writer.add_array(
            "channel",
            &Array::new(&[count], self.iter_targets().map(|one| one.target.channel as i64).collect()),
        );
        writer.add_array("time", &Array::new(&[count], self.iter_targets().map(|one| one.time).collect()));
        writer.add_array("truth", &Array::new(&[count], self.iter_targets().map(|one| one.target.value).collect()));
        let shape = [count, self.0[0][0].samples.len()];
        writer.add_array(
            "samples",
            &Array::new(&shape, self.0.into_iter().flatten().flat_map(|one| one.samples).collect()),
        );
        writer.save(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_energy_score_of_one_normal_target_is_its_crps() {
        let target = Target { step: 0, channel: 0, value: 0.0 };
        let samples = Stream::new(0).normals(40_000);
        let scored = ScoredTarget {
            series: 0,
            time: 0.0,
            target,
            samples,
            crps: 0.0,
            squared_error: 0.0,
            is_covered: Default::default(),
        };
        let expected = (2f64.sqrt() - 1.0) / std::f64::consts::PI.sqrt();
        assert!((compute_energy_score(&[scored]) - expected).abs() < 0.01);
    }
}
