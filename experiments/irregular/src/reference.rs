//! Forecasts with no training: zero, the last value, and two that resample the training series.

use nsf_base::Stream;
use nsf_datasets::irregular::Record;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reference {
    Zero,
    /// The channel's last value, or zero if it has none.
    LastValue,
    /// A random training value of the channel.
    Climatology,
    /// The last value plus a random change between consecutive training values, or climatology if there is none.
    RandomChange,
}

#[derive(Clone, Default)]
struct ChannelPool {
    values: Vec<f32>,
    changes: Vec<f32>,
}

pub struct FittedReference {
    kind: Reference,
    pools: Vec<ChannelPool>,
}

fn iter_values(record: &Record, channel: usize) -> impl Iterator<Item = f32> {
    (0..record.times.len()).map(move |row| record.get_row(row)[channel] as f32).filter(|value| !value.is_nan())
}

impl FittedReference {
    pub fn new(kind: Reference, records: &[&Record]) -> Self {
        let mut pools = vec![ChannelPool::default(); records[0].get_row(0).len()];
        for (channel, pool) in pools.iter_mut().enumerate() {
            for record in records {
                let values: Vec<f32> = iter_values(record, channel).collect();
                pool.changes.extend(values.windows(2).map(|pair| pair[1] - pair[0]));
                pool.values.extend(values);
            }
        }
        Self { kind, pools }
    }

    /// `row_count` independent rows of all channels.
    pub fn sample_rows(&self, context: &Record, row_count: usize, rng: &mut Stream) -> Vec<f32> {
        let last_values: Vec<_> = (0..self.pools.len()).map(|channel| iter_values(context, channel).last()).collect();
        let mut resample = |pool: &[f32]| if pool.is_empty() { 0.0 } else { pool[rng.below(pool.len())] };
        let sample_cell = |(pool, &last): (&ChannelPool, &Option<f32>)| match (self.kind, last) {
            (Reference::Zero, _) => 0.0,
            (Reference::LastValue, _) => last.unwrap_or(0.0),
            (Reference::RandomChange, Some(last)) => last + resample(&pool.changes),
            (Reference::Climatology | Reference::RandomChange, _) => resample(&pool.values),
        };
        self.pools.iter().zip(&last_values).cycle().take(row_count * self.pools.len()).map(sample_cell).collect()
    }
}
