//! The CRPS of a model's paths from rolling origins, as `forecast` would sample them there.

use anyhow::Result;
use nsf_base::statistics::EmpiricalDistribution;
use nsf_core::{SamplingMode, Stream};
use rayon::prelude::*;

use crate::model::predictor::Predictor;
use crate::preprocess::Segment;

/// The most origins, and the most rows ahead of each.
const MAX_ORIGINS: usize = 400;
const MAX_HORIZON_ROWS: usize = 48;
/// The most cells that are forecast from all origins together.
const MAX_CELLS: usize = 24_000;
const SAMPLE_COUNT: usize = 96;

/// The errors of the paths from each origin in one series.
#[derive(Clone, Debug)]
pub(crate) struct PathErrors {
    /// The sum of the CRPS over the rows ahead, `[origins][variables]`.
    pub origins: Vec<Vec<f64>>,
    /// How many of those windows fit in the series without overlap.
    pub window_count: usize,
}

impl Predictor {
    /// The origins are spread evenly over `segments`, and do not depend on the predictor.
    pub fn score_paths(&self, segments: &[Segment], seed: u64) -> Result<Vec<PathErrors>> {
        let Some(first) = segments.first() else { return Ok(Vec::new()) };
        let width = first.series.record.values.len() / first.series.len();
        let row_count: usize = segments.iter().map(|segment| segment.rows.len()).sum();
        let horizon = (row_count / 8).clamp(1, MAX_HORIZON_ROWS);
        let mean_horizon = horizon.min(row_count.div_ceil(segments.len())).max(1);
        let stride = row_count.div_ceil((MAX_CELLS / (mean_horizon * width)).clamp(32, MAX_ORIGINS)).max(1);
        let mut preceding = 0;
        let mut list_origins = |segment: &Segment| -> Vec<usize> {
            let skipped = (stride - preceding % stride) % stride;
            preceding += segment.rows.len();
            segment.rows.clone().skip(skipped).step_by(stride).filter_map(|row| row.checked_sub(1)).collect()
        };
        let jobs: Vec<_> = segments.iter().map(|segment| (segment, list_origins(segment))).collect();
        let score_series = |(segment, origins): &(&Segment, Vec<usize>)| -> Result<PathErrors> {
            let series = segment.series;
            let mut state = self.start(series, origins[origins.len() - 1]);
            let rng = Stream::new(seed).named(&series.record.name);
            let score_origin = |&origin: &usize| -> Result<Vec<f64>> {
                state.advance(origin);
                let rows = origin + 1..segment.rows.end.min(origin + 1 + horizon);
                let targets = series.timeline.list_points(rows.clone());
                let paths =
                    state.sample(&targets, 0..SAMPLE_COUNT, SamplingMode::Recursive, &rng.numbered(origin as u64))?;
                let mut errors = vec![0.0; width];
                let values = &series.record.values[rows.start * width..rows.end * width];
                let last_values = state.list_last_values();
                for (cell, &value) in
                    values.iter().enumerate().filter(|&(cell, value)| !(value + last_values[cell % width]).is_nan())
                {
                    errors[cell % width] +=
                        EmpiricalDistribution::new(paths[cell..].iter().step_by(values.len()).copied()).crps(value);
                }
                Ok(errors)
            };
            Ok(PathErrors {
                window_count: (segment.rows.len() / horizon).max(1),
                origins: origins.iter().map(score_origin).collect::<Result<_>>()?,
            })
        };
        jobs.par_iter()
            .filter(|(_, origins)| !origins.is_empty())
            .map(score_series)
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    }
}
