//! The linear base: an exact linear flow for each variable, whose innovations a copula joins.
//!
//! A linear SDE has a closed-form transition, satisfies Chapman–Kolmogorov exactly, and is stable. Either each series
//! has its own fit, with its own scale, trend and seasons, or all series share one.

pub(crate) mod bridge;
mod dynamics;
mod filter;
mod fit;
mod innovations;
pub(crate) mod marginal;
pub(crate) mod paths;
mod state;
pub(crate) mod tracker;
mod variable;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use nsf_core::parts::{CopulaEstimator, GaussianCopula, NormalScore};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::fit::FitOptions;
pub(crate) use self::state::Detail;
use self::tracker::SeriesTracker;
pub(crate) use self::variable::LinearFit;

use crate::preprocess::outliers::OutlierGate;
use crate::preprocess::support::Constraint;
use crate::preprocess::{Prefix, Preprocessor};
use crate::{Columns, Monitor, Progress};

/// A series needs this many values of a variable for a fit of its own.
const MIN_OWN_FIT_VALUES: usize = 8;
/// The operations that the Metropolis chains of one variable may take, over all series.
const CHAIN_FLOPS: f64 = 5e9;
/// The most own fits that a model stores, and the most values in them. Further series are fitted when they are forecast.
const MAX_STORED_FITS: usize = 4000;
const MAX_STORED_VALUES: usize = 300_000;
/// The copula is estimated from about this many values.
const COPULA_VALUES: usize = 40_000;
const MAX_STATIC_VALUES: usize = 100;

/// A fit for each variable, or none for one that does not change.
pub(crate) type Fits = Vec<Option<LinearFit>>;

/// The settings that every fit has in common, those made later for new series included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinearSettings {
    pub constraints: Vec<Constraint>,
    pub required_period: Option<f64>,
    pub calendar_periods: Vec<f64>,
    /// The controls that are not static.
    pub control_count: usize,
    /// The static controls of each covariate. Only training needs them, as a fit made later is of one series.
    #[serde(skip)]
    pub static_groups: Vec<Range<usize>>,
    /// Paths take steps of about this length.
    pub step: f64,
    pub seed: u64,
    /// A preliminary fit, which only serves to compare candidates, takes fewer iterations and samples no hyperparameters.
    #[serde(skip)]
    pub is_preliminary: bool,
}

impl LinearSettings {
    pub fn new(
        preprocessor: &Preprocessor,
        columns: &Columns,
        constraints: Vec<Constraint>,
        required_period: Option<f64>,
        seed: u64,
    ) -> Self {
        Self {
            constraints,
            required_period,
            calendar_periods: preprocessor.axis.list_calendar_periods(),
            control_count: preprocessor.count_dynamic_controls(),
            static_groups: preprocessor.list_static_groups(columns).into_iter().map(|group| group.indices).collect(),
            step: preprocessor.axis.long_step,
            seed,
            is_preliminary: false,
        }
    }

    /// Whether `period` is the calendar's or the user's, and not one that was searched for.
    pub fn is_external(&self, period: f64) -> bool {
        self.calendar_periods.contains(&period) || self.required_period == Some(period)
    }

    fn create_options(&self, column: usize, series_count: usize) -> FitOptions<'_> {
        FitOptions {
            column,
            constraint: self.constraints[column],
            panel_support: None,
            required_period: self.required_period,
            calendar_periods: &self.calendar_periods,
            control_count: self.control_count,
            static_groups: &self.static_groups,
            chain_flops: CHAIN_FLOPS / series_count.max(1) as f64,
            is_preliminary: self.is_preliminary,
            seed: self.seed,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinearBase {
    pub settings: LinearSettings,
    /// The fit to all training series together.
    pub shared: Fits,
    /// By series. It is none if all series use the shared fit. A variable with no fit here is fitted on demand.
    pub own: Option<BTreeMap<String, Fits>>,
    /// The number of training series, which sets the budget of each own fit.
    pub series_count: usize,
    pub copula: GaussianCopula,
    /// For each variable that changes within no series, some of its values in the training series, evenly spaced
    /// in rank. A series that has never shown it gets one of them. The other variables have none.
    #[serde(default)]
    pub static_values: Vec<Vec<f64>>,
}

fn list_static_values(series: &[Prefix], column: usize) -> Vec<f64> {
    let mut values: Vec<f64> = series.iter().filter_map(|prefix| Some(prefix.iter_values(column).next()?.1)).collect();
    values.sort_unstable_by(f64::total_cmp);
    let count = values.len().min(MAX_STATIC_VALUES);
    (0..count).map(|index| values[(2 * index + 1) * values.len() / (2 * count)]).collect()
}

impl LinearBase {
    /// The base whose fit all `series` share. If there is only one, the fit is its own, and other series get theirs.
    pub fn fit_shared(series: &[Prefix], settings: &LinearSettings, monitor: &Monitor) -> Result<Self> {
        let width = settings.constraints.len();
        let fit_column = |column: usize| {
            monitor.check_cancellation()?;
            Ok(LinearFit::fit(series, settings.create_options(column, 1)))
        };
        let shared: Fits = (0..width).into_par_iter().map(fit_column).collect::<Result<_>>()?;
        let own = match series {
            [only] => Some(BTreeMap::from([(only.series.record.name.clone(), shared.clone())])),
            _ => None,
        };
        let copula = GaussianCopula::independent(width);
        let list_if_static =
            |column: usize| if shared[column].is_none() { list_static_values(series, column) } else { Vec::new() };
        let static_values = (0..width).map(list_if_static).collect();
        let base = Self { settings: settings.clone(), shared, own, series_count: series.len(), copula, static_values };
        Ok(base.with_copula(series))
    }

    /// This base, with each series on a fit of its own. Those of `series` are stored, as far as the limits allow.
    /// Progress is reported under `name`.
    pub fn fit_separately(&self, series: &[Prefix], name: &str, monitor: &Monitor) -> Result<Self> {
        let width = self.shared.len();
        let mut value_count = 0;
        let stored: Vec<Prefix> = (series.iter().copied().filter(|prefix| prefix.row_count >= MIN_OWN_FIT_VALUES))
            .take_while(|prefix| {
                let has_room = value_count < MAX_STORED_VALUES;
                value_count += prefix.row_count * width;
                has_room
            })
            .take(MAX_STORED_FITS.div_ceil(width))
            .collect();
        let finished_count = AtomicUsize::new(0);
        let fit_series = |&prefix: &Prefix| {
            monitor.check_cancellation()?;
            let fit_column = |column: usize| {
                let has_enough = prefix.iter_values(column).count() >= MIN_OWN_FIT_VALUES;
                has_enough.then(|| self.fit_own(prefix, column)).flatten()
            };
            let fits = (0..width).into_par_iter().map(fit_column).collect();
            let step = finished_count.fetch_add(1, Ordering::Relaxed) + 1;
            (monitor.progress)(Progress { candidate: name, step, steps: stored.len() });
            Ok((prefix.series.record.name.clone(), fits))
        };
        let own = stored.par_iter().map(fit_series).collect::<Result<_>>()?;
        Ok(Self { own: Some(own), ..self.clone() }.with_copula(&stored))
    }

    fn fit_own(&self, prefix: Prefix, column: usize) -> Option<LinearFit> {
        let panel_support = self.shared[column].as_ref().map(|fit| &fit.observation.support);
        LinearFit::fit(
            &[prefix],
            FitOptions { panel_support, ..self.settings.create_options(column, self.series_count) },
        )
    }

    fn find_own(&self, name: &str, column: usize) -> Option<&LinearFit> {
        self.own.as_ref()?.get(name)?[column].as_ref()
    }

    /// This base, with every series on the shared fit.
    pub fn to_shared(&self) -> Self {
        Self {
            settings: self.settings.clone(),
            shared: self.shared.clone(),
            own: None,
            series_count: self.series_count,
            copula: self.copula.clone(),
            static_values: self.static_values.clone(),
        }
    }

    /// See [`Self::static_values`]. A model that was saved without them has none.
    pub fn get_static_values(&self, column: usize) -> &[f64] {
        self.static_values.get(column).map_or(&[], Vec::as_slice)
    }

    /// Whether a series with no value of `column` gets a forecast of it.
    pub fn forecasts_unseen(&self, column: usize) -> bool {
        self.shared[column].as_ref().map_or(!self.get_static_values(column).is_empty(), LinearFit::forecasts_unseen)
    }

    /// The gate that decides which values of the series `name` are outliers.
    pub fn select_gate(&self, name: &str, column: usize, list_values: impl FnOnce() -> Vec<f64>) -> OutlierGate {
        if let Some(fit) = self.find_own(name, column) {
            return fit.gate;
        }
        match self.own.as_ref().map(|_| list_values()).filter(|values| values.len() >= MIN_OWN_FIT_VALUES) {
            Some(values) => OutlierGate::fit(&[values]),
            None => self.shared[column].as_ref().map_or(OutlierGate::OPEN, |fit| fit.gate),
        }
    }

    /// Estimates the copula from the innovations of some of the `series`.
    fn with_copula(self, series: &[Prefix]) -> Self {
        let width = self.shared.len();
        if width == 1 || series.is_empty() {
            return self;
        }
        let value_count: usize =
            series.iter().flat_map(|one| (0..width).map(|column| one.iter_values(column).count())).sum();
        let list_scores = |&prefix: &Prefix| {
            let last = prefix.row_count.min(COPULA_VALUES) - 1;
            let mut tracker = SeriesTracker::new(&self, prefix.series, last, Detail::Mode);
            tracker.advance(last);
            let list_row = |row: usize| {
                let scores = tracker
                    .variables
                    .iter()
                    .enumerate()
                    .map(|(variable, one)| NormalScore { variable, score: one.get_normal_score(row) });
                scores.filter(|one| !one.score.is_nan()).collect::<Vec<_>>()
            };
            (1..=last).map(list_row).filter(|scores| scores.len() > 1).collect::<Vec<_>>()
        };
        let stride = value_count.div_ceil(COPULA_VALUES * width.isqrt()).max(1);
        let rows: Vec<Vec<NormalScore>> = series.par_iter().step_by(stride).flat_map_iter(list_scores).collect();
        let mut estimator = CopulaEstimator::new(width);
        rows.iter().for_each(|scores| estimator.add_row(scores));
        Self { copula: estimator.estimate(), ..self }
    }

    /// Whether its lengths agree with these numbers of variables and regressors.
    pub fn is_valid(&self, width: usize, regressor_count: usize) -> bool {
        let is_valid =
            |fits: &Fits| fits.len() == width && fits.iter().flatten().all(|fit| fit.is_valid(regressor_count));
        let LinearSettings { constraints, required_period, calendar_periods, control_count, step, .. } = &self.settings;
        self.own.iter().flat_map(BTreeMap::values).chain([&self.shared]).all(is_valid)
            && self.copula.is_valid(width)
            && constraints.len() == width
            && *control_count <= regressor_count
            && calendar_periods.iter().chain(required_period).chain([step]).all(|&length| (1.0..1e15).contains(&length))
    }
}
