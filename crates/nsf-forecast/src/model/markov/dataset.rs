//! The training data of a direct or latent flow.
//!
//! The box bounds a flow, but within it the data may fill only a thin set, such as an attractor. Off that set a network
//! would be arbitrary, and a path that left it might never return. So a direct flow is also trained on recovery pairs:
//!
//! ```text
//! (xᵢ + noise, xⱼ),      only where xᵢ + noise is far from every training state
//! ```
//!
//! They teach it to return to the data, and leave its distribution near the data as it is.

use anyhow::Result;
use nsf_base::statistics::select_quantile;
use nsf_core::{Dataset, Series, Stream};

use super::{BOX_MARGIN, MarkovFlow};
use crate::preprocess::Prefix;

/// A series is trained on in pieces of at most this many rows, each measured from its own first level.
const MAX_PIECE_ROWS: usize = 8192;
/// A recovery pair is tried for this fraction of the transitions.
const RECOVERY_FRACTION: f64 = 0.15;
/// The noise's standard deviation is log-uniform between these fractions of each variable's range.
const MIN_NOISE: f64 = 0.03;
const MAX_NOISE: f64 = 0.4;
/// Distances are measured to this many training states.
const REFERENCE_STATES: usize = 2000;
/// A state is far if it is further from them than this fraction of other training states are.
const NEAR_FRACTION: f64 = 0.999;

impl MarkovFlow {
    /// The series, cut where a time step exceeds the reach. A direct flow takes complete rows only.
    pub fn build_dataset(&self, training: &[Prefix], rng: &mut Stream) -> Result<Dataset> {
        let is_direct = self.get_filter().is_exact();
        let mut pieces = Vec::new();
        for &Prefix { series, row_count } in training {
            let encoded = self.frame.encode(series, Some(rng));
            let times = &series.timeline.times;
            let rows: Vec<usize> = (0..row_count).filter(|&row| !is_direct || encoded.is_complete(row)).collect();
            let is_one_transition = |&a: &usize, &b: &usize| {
                times[b] - times[a] <= self.frame.reach * (1.0 + 1e-9)
                    && (a + 1..b).all(|row| series.record.controls_at(row) == series.record.controls_at(a))
            };
            for rows in rows
                .chunk_by(is_one_transition)
                .flat_map(|run| run.chunks(MAX_PIECE_ROWS))
                .filter(|rows| rows.len() > 1)
            {
                pieces.push(self.frame.extract_rows(&encoded, rows, self.is_translation_invariant())?.series);
            }
        }
        if is_direct && !self.is_translation_invariant() && !pieces.is_empty() {
            pieces.extend(self.sample_recovery_pairs(&pieces, rng)?);
        }
        Ok(Dataset::new(pieces)?)
    }

    fn sample_recovery_pairs(&self, pieces: &[Series], rng: &mut Stream) -> Result<Vec<Series>> {
        let variables = &self.frame.variables;
        let ranges: Vec<f32> =
            variables.iter().map(|variable| (variable.range[1] - variable.range[0]).max(1e-3) as f32).collect();
        let origins: Vec<(&Series, usize)> =
            pieces.iter().flat_map(|piece| (0..piece.len() - 1).map(move |row| (piece, row))).collect();
        let stride = origins.len().div_ceil(REFERENCE_STATES).max(2);
        let list_states = |first: usize| origins.iter().skip(first).step_by(stride).map(|&(piece, row)| piece.row(row));
        let measure_distance = |state: &[f32]| {
            let to_reference = |other: &[f32]| {
                state.iter().zip(other).zip(&ranges).map(|((a, b), range)| ((a - b) / range).powi(2)).sum()
            };
            f64::from(list_states(0).map(to_reference).fold(f32::MAX, f32::min))
        };
        let max_near =
            select_quantile(list_states(stride / 2).map(measure_distance).chain([0.0]).collect(), NEAR_FRACTION);
        let mut pairs = Vec::new();
        for _ in 0..(RECOVERY_FRACTION * origins.len() as f64) as usize {
            let (piece, row) = origins[rng.below(origins.len())];
            let noise = MIN_NOISE * (MAX_NOISE / MIN_NOISE).powf(rng.uniform(0.0, 1.0));
            let perturb = |index: usize| {
                let [min, max] = variables[index].widen_range(BOX_MARGIN);
                (f64::from(piece.row(row)[index]) + noise * f64::from(ranges[index]) * rng.normal()).clamp(min, max)
                    as f32
            };
            let state: Vec<f32> = (0..variables.len()).map(perturb).collect();
            let from = piece.time_point(row);
            let is_reachable = |&later: &usize| {
                piece.times()[later] - from.time <= 1.0 && piece.time_point(later - 1).controls == from.controls
            };
            let max_lag = (row + 2..piece.len()).take_while(is_reachable).count() + 1;
            let target = row + 1 + rng.below(max_lag);
            if measure_distance(&state) > max_near {
                let to = piece.time_point(target);
                let pair =
                    Series::new(vec![from.time, to.time], [&state, piece.row(target)].concat(), variables.len())?;
                pairs.push(pair.with_controls([from.controls, to.controls].concat(), self.frame.control_count)?);
            }
        }
        Ok(pairs)
    }
}
