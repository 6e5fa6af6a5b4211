//! A [`RecurrentNsf`] that corrects the linear base's marginal distributions, by a bounded amount.
//!
//! ```text
//! z = base mean + base sd · (w·Q_flow + (1 − w)·Q_base)(n),      w = min(1, horizon/Δ) / (1 + novelty of the controls)
//! ```
//!
//! So the correction fades beyond the time steps and the controls of training. The scores n are those of the base's paths.
//! Quantiles that lie far beyond both the training data's spread and the base's own are compressed logarithmically.

pub(crate) mod training;

use std::f64::consts::TAU;
use std::ops::Range;

use anyhow::Result;
use nsf_core::parts::{Anchor, QuantileSpline, RecurrentBatch};
use nsf_core::{RecurrentConfig, RecurrentNsf, Series, TimePoint};
use serde::{Deserialize, Serialize};

use super::linear::marginal::{Marginal, RowForecast};
use super::linear::tracker::SeriesTracker;
use crate::preprocess::Point;

/// Quantiles are compressed from this many standard deviations on: of the training data, or if that is larger, of the
/// base's forecast at its usual volatility.
const KNEE_DEVIATIONS: f64 = 6.0;

/// After a jump in a usually still variable, the base's volatility and the flow's widest shape multiply to quantiles
/// that no training value comes near. They hardly count in training, whose loss is in units of that volatility.
fn compress_tails(shape: QuantileSpline, anchor: Anchor, marginal: &Marginal) -> QuantileSpline {
    let unit = f64::from(anchor.scale).recip().max(marginal.latent.filter_sd / marginal.latent.sd);
    let knee = KNEE_DEVIATIONS * unit;
    let compress = |knot: f64| {
        if knot.abs() > knee { (knee + unit * ((knot.abs() - knee) / unit).ln_1p()).copysign(knot) } else { knot }
    };
    QuantileSpline { knots: shape.knots.map(compress) }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecurrentSpec {
    pub config: RecurrentConfig,
    /// The periods whose phases the networks read, after the controls.
    pub periods: Vec<f64>,
}

#[derive(Debug)]
pub(crate) struct RecurrentFlow {
    pub spec: RecurrentSpec,
    /// One for each fold that was trained. Their quantiles are averaged, which by convexity cannot raise the mean loss.
    pub networks: Vec<RecurrentNsf>,
}

/// Some tracked rows, as the networks read them.
struct History {
    series: Series,
    residuals: Vec<f32>,
}

impl RecurrentFlow {
    pub fn new(spec: RecurrentSpec, width: usize, seed: u64) -> nsf_core::Result<Self> {
        Ok(Self { networks: vec![RecurrentNsf::new(width, &spec.config, seed)?], spec })
    }

    fn list_covariates(&self, point: Point) -> Vec<f32> {
        let controls = point.iter_controls(self.spec.config.known.controls - 2 * self.spec.periods.len());
        let waves = self
            .spec
            .periods
            .iter()
            .flat_map(|period| <[f64; 2]>::from((TAU * (point.phase / period).fract()).sin_cos()));
        controls.chain(waves).map(|value| value as f32).collect()
    }

    fn build_history(&self, tracker: &SeriesTracker, rows: Range<usize>) -> Result<History> {
        let timeline = &tracker.series.timeline;
        let cells = || rows.clone().flat_map(|row| tracker.variables.iter().map(move |variable| variable.rows[row]));
        let covariates = rows.clone().flat_map(|row| self.list_covariates(timeline.get(row))).collect();
        let values = cells().map(|cell| cell.latent).collect();
        let series = Series::new(timeline.times[rows.clone()].to_vec(), values, tracker.variables.len())?;
        Ok(History {
            series: series.with_controls(covariates, self.spec.config.known.controls)?,
            residuals: cells().map(|cell| cell.residual).collect(),
        })
    }

    /// Corrects the cells that have an anchor. The `forecasts` are in the order of their origins, which `tracker` has read.
    pub fn correct(&self, tracker: &SeriesTracker, forecasts: &mut [RowForecast]) -> Result<()> {
        let config = &self.spec.config;
        let Some((first, last)) = forecasts.first().zip(forecasts.last()) else { return Ok(()) };
        let start = first.origin.saturating_sub(config.rows + RecurrentBatch::WARMUP_ROWS);
        let history = self.build_history(tracker, start..last.origin + 1)?;
        let mut batch = self.networks[0].create_batch()?;
        // Origins within half a window share one pass of the GRU.
        let get_block = |forecast: &RowForecast| forecast.origin / config.rows.div_ceil(2);
        for group in forecasts.chunk_by(|a, b| get_block(a) == get_block(b)) {
            let window = config.select_context(group[group.len() - 1].origin - start);
            batch.push_window(&history.series, &history.residuals, window.clone())?;
            for RowForecast { origin, point, cells } in group {
                batch.push_query(
                    origin - start - window.start,
                    TimePoint { time: point.time, controls: &self.list_covariates(*point) },
                );
                cells
                    .iter()
                    .for_each(|cell| cell.anchor.into_iter().for_each(|anchor| batch.push_cell(cell.column, anchor)));
            }
        }
        let mut shapes = self.networks[0].predict(&batch)?;
        for (count, network) in (2u32..).zip(&self.networks[1..]) {
            let pairs = shapes.iter_mut().zip(network.predict(&batch)?);
            pairs.for_each(|(mean, shape)| *mean = shape.blend(mean, f64::from(count).recip()));
        }
        let mut shapes = shapes.into_iter();
        for RowForecast { origin, point, cells } in forecasts {
            let dt = point.time - tracker.series.timeline.times[*origin];
            let weight = (config.horizon / dt).min(1.0) / (1.0 + point.novelty);
            for (cell, shape) in cells.iter_mut().filter(|cell| cell.anchor.is_some()).zip(&mut shapes) {
                for (marginal, &anchor) in cell.marginals.iter_mut().zip(cell.anchor.iter().cycle()) {
                    marginal.shape = compress_tails(shape.blend(&marginal.shape, weight), anchor, marginal);
                }
            }
        }
        Ok(())
    }
}
