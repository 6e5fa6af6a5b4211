//! The linear base with the neural flow that was chosen for it, if any, and their paths from one origin.
//!
//! A direct or latent flow replaces the base only where a series is like those of its training. Elsewhere the base
//! forecasts, so no network extrapolates.

use std::ops::Range;

use anyhow::Result;
use nsf_core::{Forecaster, SamplingMode, Stream};
use nsf_data::TimeFormat;
use nsf_nn::Weights;

use super::linear::paths::{Emission, PathSampler};
use super::linear::tracker::{SeriesTracker, VariableTracker};
use super::linear::{Detail, LinearBase, LinearFit};
use super::markov::MarkovFlow;
use super::markov::frame::MarkovSeries;
use super::recurrent::RecurrentFlow;
use crate::preprocess::observation::ObservationModel;
use crate::preprocess::{Point, PreparedSeries, Preprocessor};
use crate::{Columns, Settings};

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a model has one flow")]
pub(crate) enum NeuralFlow {
    Markov(MarkovFlow),
    Recurrent(RecurrentFlow),
}

impl NeuralFlow {
    /// The weights of each of its networks.
    pub fn list_weights(&self) -> Vec<&Weights> {
        match self {
            Self::Markov(flow) => vec![flow.get_network().weights()],
            Self::Recurrent(flow) => flow.networks.iter().map(Forecaster::weights).collect(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Predictor {
    pub preprocessor: Preprocessor,
    /// A model of format 1 has none.
    pub base: Option<LinearBase>,
    pub flow: Option<NeuralFlow>,
}

/// A predictor's state after some rows of one series.
pub(crate) struct SeriesState<'a> {
    predictor: &'a Predictor,
    series: &'a PreparedSeries<'a>,
    pub tracker: Option<SeriesTracker<'a>>,
    pub markov: Option<MarkovSeries<'a>>,
    origin: usize,
}

impl Predictor {
    pub fn get_markov(&self) -> Option<&MarkovFlow> {
        if let Some(NeuralFlow::Markov(flow)) = &self.flow { Some(flow) } else { None }
    }

    pub fn get_recurrent(&self) -> Option<&RecurrentFlow> {
        if let Some(NeuralFlow::Recurrent(flow)) = &self.flow { Some(flow) } else { None }
    }

    /// The longest time step of one pass, in the data's unit of time.
    pub fn get_reach(&self, settings: &Settings) -> f64 {
        let axis = self.preprocessor.axis;
        axis.get_unit_length() * self.get_markov().map_or(settings.reach * axis.long_step, MarkovFlow::get_max_step)
    }

    /// How each variable of the base is modelled, in words.
    pub fn describe_variables(&self, clock: &TimeFormat, columns: &Columns) -> Vec<String> {
        let groups = self.preprocessor.list_static_groups(columns);
        let describe_fit = |fit: &LinearFit| {
            let seasons = fit.seasons.periods.iter().enumerate().map(|(index, period)| {
                let count = fit.seasons.harmonics.iter().filter(|harmonic| harmonic.period == index).count();
                format!(
                    ", a season of {} in {count} harmonics",
                    clock.describe(period * self.preprocessor.axis.get_unit_length())
                )
            });
            let parts = fit.static_effects.chunks((fit.static_effects.len() / 2).max(1)).zip(["level", "drift"]);
            let effects = parts.flat_map(|(effects, part)| {
                let effective =
                    groups.iter().filter(|group| effects[group.indices.clone()].iter().any(|&effect| effect != 0.0));
                effective.map(move |group| format!(", a {part} that depends on {}", group.covariate.name))
            });
            fit.observation.describe() + &seasons.chain(effects).collect::<String>()
        };
        self.base
            .iter()
            .flat_map(|base| &base.shared)
            .map(|fit| fit.as_ref().map_or("constant".into(), describe_fit))
            .collect()
    }

    /// The state before the first row of `series`. It is most accurate from the row `last_origin` on.
    pub fn start<'a>(&'a self, series: &'a PreparedSeries<'a>, last_origin: usize) -> SeriesState<'a> {
        let detail = match self.flow {
            None => Detail::Ensemble,
            Some(NeuralFlow::Recurrent(_)) => Detail::Mode,
            Some(NeuralFlow::Markov(_)) => Detail::StaticSeasons,
        };
        SeriesState {
            predictor: self,
            series,
            tracker: self.base.as_ref().map(|base| SeriesTracker::new(base, series, last_origin, detail)),
            markov: self.get_markov().map(|flow| flow.frame.encode(series, None)),
            origin: 0,
        }
    }
}

impl SeriesState<'_> {
    /// Reads the rows up to `origin`, which must not decrease from call to call.
    pub fn advance(&mut self, origin: usize) {
        self.tracker.iter_mut().for_each(|tracker| tracker.advance(origin));
        self.origin = origin;
    }

    /// The direct or latent flow, if it is the one to forecast these `targets`.
    pub fn select_markov(&self, targets: &[Point]) -> Option<(&MarkovFlow, &MarkovSeries<'_>)> {
        let flow = self.predictor.get_markov()?;
        let series = self.markov.as_ref()?;
        let is_familiar = |tracker: &SeriesTracker| {
            let origin = self.series.timeline.get(self.origin);
            !tracker.variables.iter().any(VariableTracker::is_refitted)
                && tracker.variables.iter().all(|one| one.state.is_some() || one.last.is_some())
                && tracker.variables.iter().filter(|one| one.state.is_some()).count() == flow.frame.variables.len()
                && targets.iter().chain([&origin]).all(|point| point.novelty == 0.0)
                && flow.covers(series, self.origin)
        };
        self.tracker.as_ref().is_none_or(is_familiar).then_some((flow, series))
    }

    /// The observation model of each variable that the base forecasts.
    pub fn list_observation_models(&self) -> Vec<Option<ObservationModel>> {
        let variables = self.tracker.iter().flat_map(|tracker| &tracker.variables);
        variables.map(|variable| variable.state.as_ref().map(|state| state.fit.observation)).collect()
    }

    /// Each variable's last value up to the origin that is no outlier, or NaN.
    pub fn list_last_values(&self) -> Vec<f64> {
        if let Some(tracker) = &self.tracker {
            return tracker.list_last_values();
        }
        let record = self.series.record;
        let get_last = |column| record.find_last_value_row(self.origin, column).map(|row| record.value(row, column));
        (0..record.values.len() / record.len()).map(|column| get_last(column).unwrap_or(f64::NAN)).collect()
    }

    /// The samples with these indices, `[samples, targets, variables]`. A variable that cannot be forecast is NaN.
    ///
    /// They are paths, except that a flow of format 1 follows `mode`, as it did when it was fitted.
    pub fn sample(
        &self,
        targets: &[Point],
        indices: Range<usize>,
        mode: SamplingMode,
        rng: &Stream,
    ) -> Result<Vec<f64>> {
        let markov = self.select_markov(targets);
        let Some(tracker) = self.tracker.as_ref().filter(|_| markov.is_none()) else {
            let mut values = self.list_last_values().repeat(indices.len() * targets.len());
            if let Some((flow, series)) = markov {
                let mode = if self.tracker.is_some() { SamplingMode::Recursive } else { mode };
                flow.sample(series, self.origin, targets, mode, &mut values, &mut rng.numbered(indices.start as u64))?;
            }
            return Ok(values);
        };
        let mut sampler = PathSampler::new(tracker, targets);
        if let Some(flow) = self.predictor.get_recurrent() {
            let columns = 0..tracker.variables.len();
            let forecast_step = |(index, point)| tracker.forecast_row(point, index + 1, columns.clone());
            let mut rows: Vec<_> = sampler.steps.iter().map(|step| step.point).enumerate().map(forecast_step).collect();
            flow.correct(tracker, &mut rows)?;
            for column in columns.filter(|&column| rows[0].cells[column].anchor.is_some()) {
                sampler.emissions[column] =
                    Emission::Flow(rows.iter().map(|row| row.cells[column].marginals[0]).collect());
            }
        }
        let mut values = sampler.sample(indices, rng);
        if targets[0].time == self.series.timeline.times[self.origin] {
            // What was observed at that very time is known.
            let width = tracker.variables.len();
            for (column, variable) in tracker.variables.iter().enumerate() {
                let Some(last) = variable.last.filter(|last| last.row == self.origin) else { continue };
                values[column..].iter_mut().step_by(width * targets.len()).for_each(|value| *value = last.value);
            }
        }
        Ok(values)
    }
}
