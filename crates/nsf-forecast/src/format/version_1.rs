//! The stored structs of format 1, which must never change, and their migration.
//!
//! A model of format 1 is a direct or latent flow on a transform and static seasons. It becomes the same flow, with no
//! linear base, confined to a box around its training range.

use serde::Deserialize;

use super::StoredFlow;
use crate::Summary;
use crate::evaluate::references::{RandomWalk, Reference};
use crate::model::markov::{MarkovConfig, frame};
use crate::preprocess::observation::{ObservationModel, Transform};
use crate::preprocess::outliers::OutlierGate;
use crate::preprocess::seasons::{Harmonic, Seasons};
use crate::preprocess::support::Support;
use crate::preprocess::time_axis::TimeAxis;
use crate::preprocess::{ControlScale, Preprocessor};

/// These flows were trained with no box, so theirs is wide enough to leave forecasts from within the range as they were.
const BOX_MARGIN: f64 = 0.5;

#[derive(Deserialize)]
pub(super) struct StoredModel {
    summary: Summary,
    law: Option<(Frame, MarkovConfig)>,
    /// For each of the frame's variables, knots `[ln time step, ln variance]`.
    walks: Vec<Vec<[f64; 2]>>,
}

#[derive(Deserialize)]
struct Frame {
    variables: Vec<Variable>,
    /// Each control's mean and standard deviation.
    controls: Vec<[f64; 2]>,
    origin: f64,
    reach: f64,
    gap: f64,
    short_gap: f64,
    time_scale: f64,
}

#[derive(Deserialize)]
struct Variable {
    column: usize,
    warp: Warp,
    seasons: Vec<Season>,
    centre: f64,
    scale: f64,
    range: [f64; 2],
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Warp {
    Linear,
    Log,
    SoftLog { origin: f64, knee: f64 },
}

#[derive(Deserialize)]
struct Season {
    period: f64,
    /// Of the sine and the cosine of each harmonic.
    coefficients: Vec<f64>,
}

impl Variable {
    fn migrate(self) -> frame::Variable {
        let mut seasons = Seasons::default();
        let mut season_coefficients = Vec::new();
        for (period, season) in self.seasons.iter().enumerate() {
            seasons.periods.push(season.period);
            for (order, &[sin, cos]) in (1..).zip(season.coefficients.as_chunks().0) {
                seasons.harmonics.push(Harmonic { period, order });
                season_coefficients.extend([cos, sin]);
            }
        }
        let observation = match self.warp {
            Warp::Linear => ObservationModel::new(Support::default(), Transform::Identity),
            Warp::Log => ObservationModel::new(Support { lower: Some(0.0), ..Support::default() }, Transform::Log),
            Warp::SoftLog { origin, knee } => {
                ObservationModel::new(Support::default(), Transform::SoftLog { origin, knee })
            }
        };
        let Self { column, centre, scale, range, .. } = self;
        frame::Variable {
            column,
            observation,
            is_cumulative: false,
            gate: OutlierGate::OPEN,
            seasons,
            season_coefficients,
            centre,
            scale,
            range,
        }
    }
}

impl StoredModel {
    pub fn migrate(self) -> super::StoredModel {
        let Self { summary, law, walks } = self;
        let unknown_control = ControlScale { mean: 0.0, sd: 0.0, range: None, is_static: false };
        let mut preprocessor =
            Preprocessor { axis: TimeAxis::IDENTITY, controls: vec![unknown_control; summary.columns.controls.len()] };
        let mut references = vec![None; summary.columns.values.len()];
        let flow = law.map(|(old, config)| {
            preprocessor.controls = old
                .controls
                .iter()
                .map(|&[mean, sd]| ControlScale { mean, sd, range: None, is_static: false })
                .collect();
            for (variable, knots) in old.variables.iter().zip(walks) {
                let reference = Reference { random_walk: RandomWalk(knots), seasonal_naive: None };
                references.get_mut(variable.column).map(|slot| slot.insert(reference));
            }
            let frame = frame::Frame {
                variables: old.variables.into_iter().map(Variable::migrate).collect(),
                control_count: old.controls.len(),
                origin: old.origin,
                reach: old.reach,
                median_step: old.gap,
                short_step: old.short_gap,
                time_scale: old.time_scale,
            };
            StoredFlow::Markov { config: Box::new(config.with_box(&frame, BOX_MARGIN)), frame }
        });
        super::StoredModel { summary, preprocessor, base: None, flow, references }
    }
}
