//! Forecasts with no training: zero, the nearest training walk, and a template of the gait cycle.
//!
//! ```text
//! template    o(t) = Σₖ aₖ·cos kφ + bₖ·sin kφ,      φ = φ₀ + 2πt/P
//! ```
//!
//! Each training walk gets its own φ₀ and P, and the coefficients are the least-squares fit to all of them, which is
//! their phase-aligned mean. A forecast takes the mean P of the training walks, and the φ₀ that fits its context best.

use std::f64::consts::TAU;

use anyhow::{Context, Result};
use nalgebra::DMatrix;
use nsf_base::statistics::mean;
use nsf_core::{Dataset, Series};
use nsf_lab::metrics::mse;
use serde::{Deserialize, Serialize};

use crate::data::Setup;
use crate::trials::FRAMES;

/// Raise it when a change to the references' code changes their results.
pub const REFERENCE_VERSION: u32 = 1;
/// A matched stretch is followed by at least this many frames.
const MIN_CONTINUATION: usize = 20;
const HARMONIC_COUNT: usize = 8;
/// The template is tabulated at this many phases.
const PHASE_COUNT: usize = 512;
/// A training walk's period is sought within a factor of exp(± this many times `LOG_PERIOD_STEP`) of the common one.
const PERIOD_STEP_COUNT: i32 = 50;
const LOG_PERIOD_STEP: f64 = 0.005;
const ALIGNMENT_ROUNDS: usize = 3;
/// The template follows at most this many of the context's last frames, so that its phase is current.
const MATCHED_FRAMES: usize = 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reference {
    /// Zero in every channel.
    Zero,
    /// What follows the stretch of training frames that is closest to the context. Where that walk runs out, the
    /// frames so far are matched again.
    Nearest,
    /// The mean gait cycle at the mean period.
    Template,
}

/// A reference with what it takes from the training walks.
pub enum FittedReference<'a> {
    Zero,
    Nearest(&'a [Series]),
    Template(Template),
}

impl Reference {
    pub fn fit(self, walks: &[Series], setup: Setup) -> Result<FittedReference<'_>> {
        Ok(match self {
            Self::Zero => FittedReference::Zero,
            Self::Nearest => FittedReference::Nearest(walks),
            Self::Template => FittedReference::Template(Template::fit(
                walks.iter().map(|walk| walk.slice(0..setup.trained)).collect(),
            )?),
        })
    }
}

impl FittedReference<'_> {
    /// The frames after `context`, end to end.
    pub fn forecast(&self, context: &Series, setup: Setup) -> Vec<f32> {
        match self {
            Self::Zero => vec![0.0; (FRAMES - context.len()) * context.width()],
            Self::Nearest(walks) => continue_nearest(walks, context, setup),
            Self::Template(template) => template.forecast(context),
        }
    }
}

fn continue_nearest(walks: &[Series], context: &Series, setup: Setup) -> Vec<f32> {
    let (width, matched, mut frames) = (context.width(), context.values().len(), context.values().to_vec());
    while frames.len() < FRAMES * width {
        let starts = 0..=setup.trained - context.len() - MIN_CONTINUATION;
        let stretches = walks
            .iter()
            .flat_map(|walk| starts.clone().map(|start| &walk.values()[start * width..setup.trained * width]));
        let distances = stretches.map(|stretch| (mse(&frames[frames.len() - matched..], stretch), stretch));
        let (_, closest) = distances.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a training walk");
        frames.extend(&closest[matched..]);
    }
    frames[matched..FRAMES * width].to_vec()
}

/// The phase of each frame of a walk, in cycles.
#[derive(Clone, Copy)]
struct Alignment {
    first_phase: f64,
    /// In frames.
    period: f64,
}

impl Alignment {
    fn get_phase(self, frame: usize) -> f64 {
        self.first_phase + frame as f64 / self.period
    }

    fn get_phase_index(self, frame: usize) -> usize {
        (self.get_phase(frame) * PHASE_COUNT as f64).round() as usize % PHASE_COUNT
    }
}

fn build_basis(phases: &[f64]) -> DMatrix<f64> {
    DMatrix::from_fn(phases.len(), 2 * HARMONIC_COUNT + 1, |row, column| {
        let angle = TAU * column.div_ceil(2) as f64 * phases[row];
        if column % 2 == 0 { angle.cos() } else { angle.sin() }
    })
}

pub struct Template {
    /// The frame at each phase.
    poses: Vec<Vec<f32>>,
    /// In frames.
    period: f64,
}

impl Template {
    fn fit(walks: Vec<Series>) -> Result<Self> {
        let time_step = walks[0].times()[1] - walks[0].times()[0];
        let dataset = Dataset::new(walks)?;
        let period = dataset.find_period() / time_step;
        let walks = dataset.series();
        let periods: Vec<f64> = (-PERIOD_STEP_COUNT..=PERIOD_STEP_COUNT)
            .map(|step| period * (f64::from(step) * LOG_PERIOD_STEP).exp())
            .collect();
        let mut template = Self::average(&walks[..1], &[Alignment { first_phase: 0.0, period }])?;
        for _ in 0..ALIGNMENT_ROUNDS {
            template =
                Self::average(walks, &walks.iter().map(|walk| template.align(walk, &periods)).collect::<Vec<_>>())?;
        }
        Ok(template)
    }

    fn average(walks: &[Series], alignments: &[Alignment]) -> Result<Self> {
        let phases: Vec<f64> = (walks.iter().zip(alignments))
            .flat_map(|(walk, alignment)| (0..walk.len()).map(|frame| alignment.get_phase(frame)))
            .collect();
        let values = walks.iter().flat_map(Series::values).map(|&value| f64::from(value));
        let frames = DMatrix::from_row_iterator(phases.len(), walks[0].width(), values);
        let basis = build_basis(&phases);
        // The ridge keeps a walk that covers less than a cycle solvable.
        let gram = basis.tr_mul(&basis) + DMatrix::identity(basis.ncols(), basis.ncols()) * 1e-3;
        let coefficients = gram.cholesky().context("the template cannot be fitted")?.solve(&basis.tr_mul(&frames));
        let grid: Vec<f64> = (0..PHASE_COUNT).map(|index| index as f64 / PHASE_COUNT as f64).collect();
        let poses = (build_basis(&grid) * coefficients)
            .row_iter()
            .map(|pose| pose.iter().map(|&x| x as f32).collect())
            .collect();
        Ok(Self { poses, period: mean(alignments.iter().map(|alignment| alignment.period)) })
    }

    /// The alignment with the least squared error, among `periods` and all first phases.
    fn align(&self, walk: &Series, periods: &[f64]) -> Alignment {
        let errors: Vec<Vec<f64>> =
            (0..walk.len()).map(|frame| self.poses.iter().map(|pose| mse(pose, walk.row(frame))).collect()).collect();
        let score_period = |&period: &f64| {
            let alignment = Alignment { first_phase: 0.0, period };
            let mut totals = vec![0.0; PHASE_COUNT];
            for (frame, errors) in errors.iter().enumerate() {
                let (front, back) = errors.split_at(alignment.get_phase_index(frame));
                totals.iter_mut().zip(back.iter().chain(front)).for_each(|(total, error)| *total += error);
            }
            let first_phases = (0..PHASE_COUNT).map(|index| index as f64 / PHASE_COUNT as f64);
            totals.into_iter().zip(first_phases.map(move |first_phase| Alignment { first_phase, period }))
        };
        periods.iter().flat_map(score_period).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a period").1
    }

    fn forecast(&self, context: &Series) -> Vec<f32> {
        let start = context.len().saturating_sub(MATCHED_FRAMES);
        let alignment = self.align(&context.slice(start..context.len()), &[self.period]);
        (context.len()..FRAMES).flat_map(|frame| self.poses[alignment.get_phase_index(frame - start)].clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::SETUPS;

    fn build_walk(first_phase: f64, period: f64) -> Series {
        let build_frame = |frame: usize| {
            let angle = first_phase + TAU * frame as f64 / period;
            [angle.cos(), angle.sin() + 0.5 * (2.0 * angle).cos()].map(|value| value as f32)
        };
        Series::new((0..FRAMES).map(|frame| frame as f64).collect(), (0..FRAMES).flat_map(build_frame).collect(), 2)
            .unwrap()
    }

    #[test]
    fn the_template_continues_a_cycle_at_the_mean_period() {
        let walks = [build_walk(0.0, 110.0), build_walk(2.0, 120.0), build_walk(4.0, 130.0)];
        let expected = build_walk(1.0, 120.0);
        for setup in SETUPS {
            let reference = Reference::Template.fit(&walks, setup).unwrap();
            let forecast = reference.forecast(&expected.slice(0..setup.observed), setup);
            assert!(mse(&forecast, &expected.values()[2 * setup.observed..]) < 2e-3);
        }
    }
}
