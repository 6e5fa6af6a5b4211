//! A whole fit: the checks, the tournament of candidates on held-out rows, and the winner's summary.

mod candidates;
mod checkpoints;
mod comparison;
mod split;
mod step_length;
mod tournament;
mod training;

use anyhow::{Result, ensure};
use nsf_data::{Mention, message};
use rayon::prelude::*;

use self::checkpoints::CheckpointDirectory;
use self::split::{Split, check_size, select_subset};
use self::tournament::{Outcome, Tournament, list_periods};
use self::training::FlowTrainer;
use crate::data::univariate::Univariate;
use crate::evaluate::references::Reference;
use crate::model::check_values;
use crate::model::linear::{LinearBase, LinearSettings};
use crate::model::predictor::Predictor;
use crate::predict::plan::convert_span;
use crate::predict::warnings::{describe_coverage, describe_isolated_times, describe_outliers};
use crate::preprocess::outliers::find_contiguous_rows;
use crate::preprocess::support::Constraint;
use crate::preprocess::{Prefix, Preprocessor};
use crate::{Model, Monitor, Observations, Settings, Summary, demand};

fn create_linear_settings(
    data: &Observations,
    preprocessor: &Preprocessor,
    settings: &Settings,
) -> Result<LinearSettings> {
    let constraints = Constraint::list(&data.columns, &settings.bounds)?;
    check_values(data, &constraints)?;
    let period = settings
        .season
        .map(|span| convert_span(span, data))
        .transpose()?
        .map(|span| preprocessor.axis.convert_span(span));
    demand!(
        period.is_none_or(|period| (1.0..1e15).contains(&period)),
        "the season must be longer than the usual time step of {}, and at most 1e15 of them",
        data.clock.describe(preprocessor.axis.get_unit_length())
    );
    Ok(LinearSettings::new(preprocessor, &data.columns, constraints, period, settings.seed))
}

impl Model {
    /// Fits a model to the series.
    pub fn fit(data: &Observations, settings: &Settings) -> Result<Self> {
        Self::fit_monitored(data, settings, &Monitor::default())
    }

    /// The same, with progress and cancellation.
    pub fn fit_monitored(data: &Observations, settings: &Settings, monitor: &Monitor) -> Result<Self> {
        settings.check()?;
        check_size(data)?;
        let contiguous = data.crop(|_, record| find_contiguous_rows(&record.times));
        let preprocessor = Preprocessor::fit(&contiguous.list_series(), data.clock.is_dated(), &data.columns);
        let linear_settings = create_linear_settings(data, &preprocessor, settings)?;
        let prepared = preprocessor.prepare_all(&contiguous);
        let all: Vec<Prefix> = prepared.iter().map(Prefix::complete).collect();
        for (column, name) in data.columns.values.iter().enumerate() {
            ensure!(
                Univariate::from_column(&all, column).has_pair(),
                message![
                    format!(
                        "the column {name} has no two values in any one series, so nothing can be learned of it; leave it out with "
                    ),
                    Mention::Parameter("values"),
                ]
            );
        }
        let columns = 0..data.columns.values.len();
        let mut references: Vec<_> =
            columns.clone().into_par_iter().map(|column| Reference::fit(&all, column, &[])).collect();
        let mut warnings: Vec<String> = describe_isolated_times(data, "is left out of the fit").into_iter().collect();
        let mut summary = Summary {
            model: "constant".into(),
            columns: data.columns.clone(),
            clock: data.clock.clone(),
            counts: data.counts,
            settings: settings.clone(),
            scales: Vec::new(),
            reach: None,
            held_out_series: false,
            trials: Vec::new(),
            held_out: None,
        };

        let predictor = if references.iter().all(Option::is_none) {
            Predictor { base: Some(LinearBase::fit_shared(&all, &linear_settings, monitor)?), preprocessor, flow: None }
        } else {
            let subset = select_subset(&contiguous);
            let subset = preprocessor.prepare_all(&subset);
            let split = Split::new(&subset, settings.held_out);
            let checkpoints = CheckpointDirectory::open(data, settings, &mut warnings)?;
            let tournament = Tournament {
                preprocessor: &preprocessor,
                linear_settings: &linear_settings,
                settings,
                split: &split,
                references: &references,
                trainer: FlowTrainer { seed: settings.seed, checkpoints: checkpoints.as_ref(), monitor },
            };
            let Outcome { winner, trials } = tournament.run(&mut warnings)?;
            summary.model = winner.name.clone();
            summary.held_out_series = split.is_by_series;
            summary.trials = trials;
            summary.held_out = winner.evaluation.totals.average(&data.columns);
            let predictor =
                tournament.finish(winner, &all, subset.iter().map(Prefix::complete).collect(), &mut warnings)?;
            checkpoints.iter().try_for_each(CheckpointDirectory::clear)?;
            predictor
        };
        if let Some(base) = &predictor.base {
            references = columns
                .into_par_iter()
                .map(|column| Reference::fit(&all, column, &list_periods(base, column)))
                .collect();
        }
        summary.scales = predictor.describe_variables(&summary.clock, &data.columns);
        summary.reach = references.iter().any(Option::is_some).then(|| predictor.get_reach(settings));
        warnings.extend(describe_outliers(&predictor, data).into_iter().chain(describe_coverage(&summary)));
        Ok(Self { summary, predictor, references, warnings })
    }
}
