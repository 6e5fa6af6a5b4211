//! The SDE behind a model, from its moments over a short time step Δ of the data.
//!
//! ```text
//! drift = E[v′ − v]/Δ,      diffusion = sd(v′)/√Δ
//! ```
//!
//! Two variables are drawn as fields. Otherwise one variable is varied at a time, and the others rest at their centres.

use anyhow::{Result, ensure};
use nsf_base::statistics::{mean, variance};
use nsf_data::DAY;
use nsf_plot::{Axis, Figure, INK, Mark, Panel, colour};

use super::field::draw_fields;
use super::transition::{Coordinate, ShortTransition};
use super::{MAX_PANELS, shorten_name};
use crate::Model;

const LEVEL_COUNT: usize = 41;
const SAMPLE_COUNT: usize = 20_000;

/// The drift and the diffusion of the coordinate `index` against its level, for a unit of time that is Δ/`dt` long.
fn draw_curves(transition: &ShortTransition, index: usize, axis: &Axis, dt: f64) -> Result<[Panel; 2]> {
    let coordinate = &transition.coordinates[index];
    let mut state = vec![0.0; transition.coordinates.len()];
    let mut drifts = Vec::new();
    let mut diffusions = Vec::new();
    for level in 0..LEVEL_COUNT {
        state[index] = coordinate.interpolate(level as f64 / (LEVEL_COUNT - 1) as f64);
        let value = coordinate.decode(state[index]);
        let samples = transition.sample(&state, SAMPLE_COUNT)?;
        let changes = samples[index..].iter().step_by(state.len()).map(|&x| coordinate.decode(x) - value);
        drifts.push((value, mean(changes.clone()) / dt));
        diffusions.push((value, (variance(changes) / dt).sqrt()));
    }
    Ok([("drift", drifts), ("diffusion", diffusions)].map(|(label, points)| {
        let zero = Mark::Thread([0, LEVEL_COUNT - 1].map(|end| (points[end].0, 0.0)).into());
        let marks = vec![(INK, zero), (colour(0), Mark::Line(points))];
        Panel { title: String::new(), axes: [axis.clone(), Axis::new(label)], marks }
    }))
}

impl Model {
    /// The learned drift and diffusion: as fields for two variables, and otherwise each against its own level.
    pub fn draw_dynamics(&self) -> Result<Figure> {
        let transition = ShortTransition::new(&self.predictor);
        let create_axis = |Coordinate { column, observation, .. }: &Coordinate| {
            let name = shorten_name(&self.summary.columns.values[*column]);
            Axis::new(if observation.support.is_cumulative { format!("increase of {name} in one step") } else { name })
        };
        let axes: Vec<Axis> = transition.coordinates.iter().map(create_axis).collect();
        ensure!(!axes.is_empty(), "every column of this model is constant, so there is nothing to draw");
        let clock = &self.summary.clock;
        let step = self.predictor.preprocessor.axis.get_unit_length() * transition.step;
        if let Some(axes) = axes.as_array() {
            let title = format!("Learned drift and diffusion, from time steps of {}", clock.describe(step));
            return draw_fields(&transition, axes, title);
        }
        let dt = if clock.is_dated() { step / DAY } else { step };
        let mut panels = Vec::new();
        for (index, axis) in axes.iter().enumerate().take(MAX_PANELS / 2) {
            panels.extend(draw_curves(&transition, index, axis, dt)?);
        }
        let unit = if clock.is_dated() { "a day" } else { "a unit of time" };
        let title = format!("Learned drift and diffusion for {unit}, from time steps of {}", clock.describe(step));
        Ok(Figure { title, columns: 2, panels, legend: Vec::new() })
    }
}
