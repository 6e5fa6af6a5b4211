//! Whether one candidate clearly beats another on the held-out rows.
//!
//! ```text
//! z = mean gain / its standard error over up to 20 blocks of consecutive rows or origins
//! ```
//!
//! There are two gains: in the log-density of the next row, and in the relative CRPS of paths from rolling origins.
//! A challenger wins if one of them is significant and the other shows no real loss.

use nsf_base::statistics::{Summary, mean, select_quantile};

use crate::evaluate::rolling::PathErrors;
use crate::evaluate::score::{RowScores, ScoreTotals};

const BLOCK_COUNT: usize = 20;
/// One row's gain counts for at most this many nats, so that no single outlier decides.
const MAX_ROW_GAIN: f64 = 5.0;
/// A row costs at most this many nats more than the median one, so that a mistyped cell does not decide a mean.
const MAX_ROW_LOSS: f64 = 100.0;
/// The standard errors that make a gain significant, and a loss.
const SIGNIFICANT_GAIN: f64 = 2.0;
const SIGNIFICANT_LOSS: f64 = 1.0;
/// Losses below these do not matter: in nats a cell, and in relative CRPS.
const NEGLIGIBLE_NATS: f64 = 0.1;
const NEGLIGIBLE_CRPS: f64 = 0.01;
/// A variable is harmed if its CRPS grows by this factor.
const HARMFUL_CRPS_RATIO: f64 = 1.02;
/// A series' errors are measured against its own mean error plus this fraction of all series'.
const POOLED_SCALE_WEIGHT: f64 = 0.1;

/// A candidate's results on the held-out rows of all folds.
#[derive(Clone, Debug, Default)]
pub(super) struct Evaluation {
    pub rows: Vec<RowScores>,
    pub totals: ScoreTotals,
    pub paths: Vec<PathErrors>,
}

pub(super) struct Gain {
    pub mean: f64,
    z: f64,
}

impl Gain {
    /// Neighbours in a series are alike, so the standard error is that of blocks of them.
    pub fn new(gains: &[f64]) -> Self {
        Self::from_blocks(gains, BLOCK_COUNT)
    }

    fn from_blocks(gains: &[f64], block_count: usize) -> Self {
        let blocks: Vec<f64> =
            gains.chunks(gains.len().div_ceil(block_count).max(1)).map(|block| mean(block.iter().copied())).collect();
        let Some(Summary { mean, sd: Some(sd), count }) = Summary::of(&blocks) else {
            return Self { mean: 0.0, z: 0.0 };
        };
        // With few blocks the standard error is itself uncertain, as in Student's t.
        let standard_error = (1.0 + 2.0 / (count - 1) as f64) * sd / (count as f64).sqrt();
        Self { mean, z: mean / standard_error.max(f64::MIN_POSITIVE) }
    }

    pub fn is_significant(&self) -> bool {
        self.z > SIGNIFICANT_GAIN
    }

    fn is_loss(&self, negligible: f64) -> bool {
        self.z < -SIGNIFICANT_LOSS && self.mean < -negligible
    }
}

/// The mean of some rows' losses, each capped. It is NaN if there are none.
pub(super) fn average_losses(losses: Vec<f64>) -> f64 {
    let median = if losses.is_empty() { 0.0 } else { select_quantile(losses.clone(), 0.5).min(1e9) };
    mean(losses.into_iter().map(|loss| loss.min(median + MAX_ROW_LOSS)))
}

fn average_errors<'a>(series: impl Iterator<Item = &'a PathErrors>, variable: usize) -> f64 {
    mean(series.flat_map(|one| &one.origins).map(|errors| errors[variable]))
}

impl Evaluation {
    /// It is NaN without rows.
    pub fn compute_nll(&self) -> f64 {
        average_losses(self.rows.iter().map(|row| row.nll).collect())
    }

    pub fn is_finite(&self) -> bool {
        self.paths.iter().flat_map(|series| &series.origins).flatten().all(|error| error.is_finite())
            && self.rows.iter().flat_map(|row| &row.cells).all(|cell| cell.crps.is_finite())
    }

    fn count_variables(&self) -> usize {
        self.paths.first().map_or(0, |series| series.origins[0].len())
    }

    /// At each origin, how far its CRPS is below that of `other`, relative to the mean of the two.
    fn list_path_gains(&self, other: &Self) -> Vec<f64> {
        let width = self.count_variables();
        let pooled: Vec<f64> =
            (0..width).map(|variable| average_errors(self.paths.iter().chain(&other.paths), variable)).collect();
        let variables: Vec<usize> = (0..width).filter(|&variable| pooled[variable] > 0.0).collect();
        let mut gains = Vec::new();
        for (own, others) in self.paths.iter().zip(&other.paths).filter(|_| !variables.is_empty()) {
            let get_scale = |variable: usize| {
                (average_errors([own, others].into_iter(), variable) + POOLED_SCALE_WEIGHT * pooled[variable])
                    / (1.0 + POOLED_SCALE_WEIGHT)
            };
            let scales: Vec<f64> = (0..width).map(get_scale).collect();
            let origins = own.origins.iter().zip(&others.origins);
            gains
                .extend(origins.map(|(own, others)| mean(variables.iter().map(|&k| (others[k] - own[k]) / scales[k]))));
        }
        gains
    }

    /// The ratio of its paths' CRPS to that of `other`.
    pub fn compute_relative_crps(&self, other: &Self) -> f64 {
        let gain = Gain::new(&self.list_path_gains(other)).mean.clamp(-1.99, 1.99);
        (2.0 - gain) / (2.0 + gain)
    }

    /// Whether the paths of some variable are worse than those of `incumbent`, however the others fare.
    pub fn harms_a_variable(&self, incumbent: &Self) -> bool {
        (0..self.count_variables()).any(|variable| {
            average_errors(self.paths.iter(), variable)
                > HARMFUL_CRPS_RATIO * average_errors(incumbent.paths.iter(), variable)
        })
    }

    /// With `needs_density`, better paths alone do not win.
    pub fn beats(&self, incumbent: &Self, needs_density: bool) -> bool {
        let get_gain = |(own, other): (&RowScores, &RowScores)| {
            ((other.nll - own.nll) / own.cells.len() as f64).clamp(-MAX_ROW_GAIN, MAX_ROW_GAIN)
        };
        let density = Gain::new(&self.rows.iter().zip(&incumbent.rows).map(get_gain).collect::<Vec<_>>());
        let window_count: usize = self.paths.iter().map(|series| series.window_count).sum();
        let paths = Gain::from_blocks(&self.list_path_gains(incumbent), window_count.clamp(1, BLOCK_COUNT));
        density.is_significant() && !paths.is_loss(NEGLIGIBLE_CRPS) && paths.mean > -2.0 * NEGLIGIBLE_CRPS
            || !needs_density && paths.is_significant() && !density.is_loss(NEGLIGIBLE_NATS)
    }
}
