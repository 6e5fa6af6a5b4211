//! Samples pairs of observations from series, as examples of transitions.

use nsf_nn::{Result, Stream, Tensor, require};
use serde::{Deserialize, Serialize};

use crate::data::rows::from_rows;
use crate::data::series::{Dataset, Series};
use crate::is_default;
use crate::transition::flow::FlowConfig;

/// How a step's pairs are sampled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PairsConfig {
    /// Pairs in a step.
    pub batch: usize,
    /// The longest time step of a pair, if less than the flow's horizon. Adjacent rows are a pair at any time step.
    pub longest_gap: Option<f64>,
    /// The fraction of pairs that start at their series' first row, for series that all start alike.
    pub from_start: f64,
    /// The fraction of pairs that are adjacent rows. The others end at any row within the longest time step.
    pub adjacent: f64,
    /// Whether those others favour near rows, so that each doubling of the distance is as likely.
    pub log_uniform: bool,
    /// Whether every pair of evenly spaced rows within the longest time step is equally likely, as published.
    /// Otherwise every first row is. It excludes the three settings above.
    #[serde(skip_serializing_if = "is_default")]
    pub all_pairs: bool,
}

impl Default for PairsConfig {
    fn default() -> Self {
        Self { batch: 256, longest_gap: None, from_start: 0.0, adjacent: 0.0, log_uniform: false, all_pairs: false }
    }
}

/// A batch of transitions.
pub(crate) struct Pairs {
    pub from: Tensor,
    pub contexts: Vec<f32>,
    pub to: Tensor,
}

impl PairsConfig {
    /// The rows that may end a pair from row `i`.
    fn count_later_rows(&self, series: &Series, i: usize, flow: &FlowConfig) -> usize {
        let times = series.times();
        let longest = self.longest_gap.unwrap_or(flow.horizon) * (1.0 + 1e-9);
        times[i + 1..].partition_point(|time| time - times[i] <= longest).max(1)
    }

    /// A series and the first row of a pair in it.
    fn sample_start<'a>(&self, data: &'a Dataset, flow: &FlowConfig, rng: &mut Stream) -> (&'a Series, usize) {
        loop {
            let (series, row) = data.sample_row(rng);
            let count = |row| self.count_later_rows(series, row, flow) as f64;
            if !self.all_pairs || rng.chance((count(row) / count(0)).min(1.0)) {
                return (series, if rng.chance(self.from_start) { 0 } else { row });
            }
        }
    }

    /// The row that ends a pair from row `i`, which must not be the series' last.
    pub(crate) fn later_row(&self, series: &Series, i: usize, flow: &FlowConfig, rng: &mut Stream) -> usize {
        if rng.chance(self.adjacent) {
            return i + 1;
        }
        let choices = self.count_later_rows(series, i, flow);
        let lag = if self.log_uniform {
            (choices as f64 + 1.0).powf(rng.uniform(0.0, 1.0)) as usize
        } else {
            1 + rng.below(choices)
        };
        let j = i + lag.min(choices);
        // A transition knows the controls at its two ends only, so it stops where they change.
        let changed = |&k: &usize| series.time_point(k).controls != series.time_point(i).controls;
        if flow.known.controls > 0 { (i + 1..j).find(changed).unwrap_or(j) } else { j }
    }

    pub(crate) fn sample(&self, data: &Dataset, flow: &FlowConfig, rng: &mut Stream) -> Result<Pairs> {
        require!(self.batch > 0, "batch must be at least 1");
        require!(
            !self.all_pairs || self.from_start == 0.0 && self.adjacent == 0.0 && !self.log_uniform,
            "all_pairs excludes from_start, adjacent and log_uniform; set all_pairs to false to use them"
        );
        require!(
            !data.has_missing(),
            "an NSF needs whole rows, but some values are missing; drop those rows or use a Latent NSF"
        );

        let [mut from, mut to] = [(); 2].map(|()| Vec::with_capacity(self.batch * data.width()));
        let mut contexts = Vec::with_capacity(self.batch * flow.known.context_width());
        for _ in 0..self.batch {
            let (series, i) = self.sample_start(data, flow, rng);
            let j = self.later_row(series, i, flow, rng);
            from.extend(series.row(i));
            to.extend(series.row(j));
            flow.known.push_context(&mut contexts, series.time_point(i), series.time_point(j));
        }
        Ok(Pairs { from: from_rows(from, data.width())?, contexts, to: from_rows(to, data.width())? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::rows::to_vec;

    #[test]
    fn all_pairs_makes_each_pair_equally_likely() {
        let series = Series::new(vec![0.0, 0.25, 0.5, 0.75], vec![0.0, 1.0, 2.0, 3.0], 1).unwrap();
        let config = PairsConfig { batch: 12_000, all_pairs: true, ..PairsConfig::default() };
        let pairs =
            config.sample(&Dataset::new(vec![series]).unwrap(), &FlowConfig::default(), &mut Stream::new(0)).unwrap();
        let mut counts = std::collections::BTreeMap::new();
        for (from, to) in to_vec(&pairs.from).unwrap().into_iter().zip(to_vec(&pairs.to).unwrap()) {
            *counts.entry([from as u8, to as u8]).or_insert(0usize) += 1;
        }
        assert_eq!(counts.len(), 6);
        assert!(counts.values().all(|count| count.abs_diff(2000) < 150), "{counts:?}");
    }
}
