//! How every model sees a panel's times. All of it is estimated from the training series.
//!
//! ```text
//! model time = 0.1 · (t − first time) / median time step,      period = argmax Σ_channels |mean(y·exp(2πi·t/P))|²
//! ```
//!
//! The sum runs over all series at once, so only a season on a common calendar counts.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use nsf_base::statistics::select_quantile;
use nsf_core::Series;
use nsf_datasets::irregular::Record;

/// The median time step in model time.
pub const MEDIAN_STEP: f64 = 0.1;
/// Values are pooled in this many intervals of time, and this many periods are tried for each cycle over their span.
const BIN_COUNT: usize = 1024;
const OVERSAMPLING: usize = 64;
/// A season has at least this many cycles in the data, and this many median steps in a cycle.
const MIN_CYCLES: usize = 3;
const MIN_STEPS_PER_CYCLE: f64 = 4.0;
/// It explains at least this much variance of some channel, whose variance is about 1.
const MIN_EXPLAINED_VARIANCE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct TimeEncoding {
    origin: f64,
    scale: f64,
    /// The panel's season in model time, if it has one.
    pub period: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Bin {
    sum: f64,
    count: f64,
}

impl TimeEncoding {
    pub fn fit(records: &[&Record]) -> Result<Self> {
        let steps: Vec<f64> =
            records.iter().flat_map(|record| record.times.windows(2).map(|pair| pair[1] - pair[0])).collect();
        ensure!(!steps.is_empty(), "no training series has two rows");
        let origin = records.iter().map(|record| record.times[0]).fold(f64::MAX, f64::min);
        let encoding = Self { origin, scale: MEDIAN_STEP / select_quantile(steps, 0.5), period: None };
        Ok(Self { period: encoding.find_period(records), ..encoding })
    }

    pub fn encode_time(self, time: f64) -> f64 {
        (time - self.origin) * self.scale
    }

    fn find_period(self, records: &[&Record]) -> Option<f64> {
        let span =
            records.iter().flat_map(|record| &record.times).map(|&time| self.encode_time(time)).fold(0.0, f64::max);
        let mut channels = vec![[Bin::default(); BIN_COUNT]; records[0].get_row(0).len()];
        for record in records {
            for (row, &time) in record.times.iter().enumerate() {
                let index = ((self.encode_time(time) / span * BIN_COUNT as f64) as usize).min(BIN_COUNT - 1);
                for (bins, value) in channels.iter_mut().zip(record.get_row(row)).filter(|(_, value)| !value.is_nan()) {
                    bins[index] = Bin { sum: bins[index].sum + value, count: bins[index].count + 1.0 };
                }
            }
        }
        // The variance of each channel that a sinusoid of this many cycles explains.
        let list_variances = |cycle_count: f64| {
            let waves: Vec<_> =
                (0..BIN_COUNT).map(|index| (TAU * cycle_count * index as f64 / BIN_COUNT as f64).sin_cos()).collect();
            channels.iter().map(move |bins| {
                let count = bins.iter().map(|bin| bin.count).sum::<f64>().max(1.0);
                let mean = bins.iter().map(|bin| bin.sum).sum::<f64>() / count;
                let mut sums = [0.0; 2];
                for (bin, (sin, cos)) in bins.iter().zip(&waves) {
                    sums = [sums[0] + (bin.sum - mean * bin.count) * sin, sums[1] + (bin.sum - mean * bin.count) * cos];
                }
                // Noise alone explains about 2/count.
                2.0 * (sums[0].hypot(sums[1]) / count).powi(2) - 20.0 / count
            })
        };
        let max_cycles = (span / (MIN_STEPS_PER_CYCLE * MEDIAN_STEP)).min(BIN_COUNT as f64 / 8.0) as usize;
        let trials =
            (MIN_CYCLES * OVERSAMPLING..=max_cycles * OVERSAMPLING).map(|index| index as f64 / OVERSAMPLING as f64);
        let scored = trials.map(|cycle_count| {
            (list_variances(cycle_count).map(|variance| variance.max(0.0)).sum::<f64>(), cycle_count)
        });
        let (_, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
        list_variances(best).any(|variance| variance >= MIN_EXPLAINED_VARIANCE).then_some(span / best)
    }

    /// The first `row_count` rows of `record`. With `append_phase`, the season's sine and cosine follow the channels.
    pub fn to_series(self, record: &Record, row_count: usize, append_phase: bool) -> Result<Series> {
        let times: Vec<f64> = record.times[..row_count].iter().map(|&time| self.encode_time(time)).collect();
        let mut values = Vec::new();
        for (row, time) in times.iter().enumerate() {
            let phase =
                self.period.filter(|_| append_phase).map(|period| <[f64; 2]>::from((TAU * time / period).sin_cos()));
            values.extend(record.get_row(row).iter().chain(phase.iter().flatten()).map(|&value| value as f32));
        }
        let width = values.len() / row_count;
        Ok(Series::new(times, values, width)?)
    }
}

#[cfg(test)]
mod tests {
    use nsf_base::Stream;

    use super::*;

    #[test]
    fn a_common_season_is_found_and_seasons_of_random_phase_are_not() {
        let [common, independent] = [0.0, TAU].map(|phase_range| {
            let simulate_record = |id: u32| {
                let rng = &mut Stream::new(id.into());
                let phase = phase_range * rng.uniform(0.0, 1.0);
                let times: Vec<f64> = (0..100).map(|row| f64::from(row) + rng.uniform(0.0, 0.9)).collect();
                let values = times.iter().map(|time| (TAU * time / 23.0 + phase).sin() + 0.7 * rng.normal()).collect();
                Record { id, times, values }
            };
            let records: Vec<Record> = (0..100).map(simulate_record).collect();
            let encoding = TimeEncoding::fit(&records.iter().collect::<Vec<_>>()).unwrap();
            encoding.period.map(|period| period / encoding.scale)
        });
        assert!((common.unwrap() - 23.0).abs() < 0.2, "{common:?}");
        assert_eq!(independent, None);
    }
}
