//! A model's transition over a short time step Δ of the data, from any state, as its figures sample it.
//!
//! Any hidden state and the controls rest at their means, and seasons and observation noise are left out. Without a
//! direct or latent flow, it is the transition of the base's shared fit.

use anyhow::Result;
use nsf_core::parts::{from_rows, to_vec};
use nsf_core::{Query, Stream, TimePoint};

use crate::model::linear::LinearFit;
use crate::model::markov::MarkovFlow;
use crate::model::predictor::Predictor;
use crate::preprocess::observation::ObservationModel;

/// The base is drawn over this many standard deviations of z on each side of its mean.
const LINEAR_DEVIATIONS: f64 = 2.0;
/// The long run is this many median time steps.
const LONG_RUN_STEPS: usize = 256;

/// One coordinate x of the state, where z = `centre` + `scale`·x.
pub(super) struct Coordinate {
    pub column: usize,
    pub range: [f64; 2],
    pub observation: ObservationModel,
    centre: f64,
    scale: f64,
}

impl Coordinate {
    /// The value, or a running total's increase.
    pub fn decode(&self, x: f64) -> f64 {
        self.observation.invert_transform(self.centre + self.scale * x)
    }

    /// x at this fraction of the range.
    pub fn interpolate(&self, fraction: f64) -> f64 {
        self.range[0] + fraction * (self.range[1] - self.range[0])
    }
}

pub(super) struct ShortTransition<'a> {
    pub coordinates: Vec<Coordinate>,
    /// Δ, in the unit of the timeline.
    pub step: f64,
    flow: Option<&'a MarkovFlow>,
    fits: Vec<&'a LinearFit>,
}

/// The observed coordinates of `states`, `[samples, variables]`, after one time `step`.
fn propagate(flow: &MarkovFlow, states: &[f64], step: f64, rng: &mut Stream) -> Result<Vec<f64>> {
    let width = flow.frame.variables.len();
    let dim = flow.get_flow().dim();
    let get_offset = |x: f64| if flow.is_translation_invariant() { x } else { 0.0 };
    let rows =
        states.chunks(width).flat_map(|x| (0..dim).map(|k| x.get(k).map_or(0.0, |&x| (x - get_offset(x)) as f32)));
    let controls = vec![0.0; flow.frame.control_count];
    let times = [step / flow.frame.reach];
    let query = Query { controls: &controls, ..Query::new(&times, states.len() / width) };
    let start = TimePoint { time: 0.0, controls: &controls };
    let rows = from_rows(rows.collect(), dim)?;
    let samples = flow.get_flow().propagate(&flow.get_weights(), &rows, start, &query, rng, |x| x.slice(0..width))?;
    Ok(to_vec(&samples)?.into_iter().zip(states).map(|(next, &x)| f64::from(next) + get_offset(x)).collect())
}

impl<'a> ShortTransition<'a> {
    pub fn new(predictor: &'a Predictor) -> Self {
        if let Some(flow) = predictor.get_markov() {
            let coordinates = flow.frame.variables.iter().map(|variable| Coordinate {
                column: variable.column,
                range: variable.range,
                observation: variable.observation,
                centre: variable.centre,
                scale: variable.scale,
            });
            return Self {
                coordinates: coordinates.collect(),
                step: flow.frame.short_step,
                flow: Some(flow),
                fits: Vec::new(),
            };
        }
        let shared = predictor.base.iter().flat_map(|base| base.shared.iter().enumerate());
        let fits = shared.filter_map(|(column, fit)| Some((column, fit.as_ref()?)));
        let coordinates = fits.clone().map(|(column, fit)| Coordinate {
            column,
            range: [-LINEAR_DEVIATIONS, LINEAR_DEVIATIONS],
            observation: fit.observation,
            centre: fit.latent.mean,
            scale: fit.get_latent_sd(),
        });
        Self { coordinates: coordinates.collect(), step: 1.0, flow: None, fits: fits.map(|(_, fit)| fit).collect() }
    }

    /// The states Δ after `state`, `[samples, coordinates]`. Every state gets the same noise, which keeps curves smooth.
    pub fn sample(&self, state: &[f64], sample_count: usize) -> Result<Vec<f64>> {
        if let Some(flow) = self.flow {
            return propagate(flow, &state.repeat(sample_count), self.step, &mut Stream::new(0));
        }
        let parts = self.fits.iter().zip(&self.coordinates).zip(state);
        let moments: Vec<[f64; 2]> = parts
            .map(|((fit, Coordinate { centre, scale, .. }), x)| {
                let moments = fit.predict_from_level(centre + scale * x, self.step);
                [(moments.mean - centre) / scale, moments.variance.sqrt() / scale]
            })
            .collect();
        let noise = Stream::new(0).normals(sample_count / 2 * state.len());
        let scores = noise.iter().copied().chain(noise.iter().map(|score| -score));
        Ok(scores.zip(moments.iter().cycle()).map(|(score, [mean, sd])| mean + sd * f64::from(score)).collect())
    }

    /// Where a flow that depends on the level takes these `states` in the long run. Other models have no such states.
    pub fn sample_long_run(&self, states: &[f64]) -> Result<Vec<f64>> {
        let Some(flow) = self.flow.filter(|flow| !flow.is_translation_invariant()) else { return Ok(Vec::new()) };
        let rng = &mut Stream::new(0);
        let advance = |states: Vec<f64>, _| propagate(flow, &states, flow.frame.median_step, rng);
        (0..LONG_RUN_STEPS).try_fold(states.to_vec(), advance)
    }
}
