//! The models of tables: fits, queries, scores and backtests.

use std::path::PathBuf;

use anyhow::{Result, bail};
use nsf_forecast::{Ahead, Backtest, BacktestRequest, Error, Observations, Plan, Request, Settings};
use pyo3::prelude::*;

use crate::arguments::{BacktestArguments, FitArguments, ParseArguments, QueryArguments};
use crate::errors::{IntoException, describe_write_failure};
use crate::execution::Execution;
use crate::figure::RenderedFigure;
use crate::table::{KeyTypes, Source, Table};

/// A fitted model.
#[pyclass(frozen, module = "nsf._core")]
pub struct Model(nsf_forecast::Model);

/// The result of a query.
#[derive(IntoPyObject)]
pub struct Answer<T> {
    value: T,
    warnings: Vec<String>,
}

/// The fields of `nsf.Backtest`.
#[derive(IntoPyObject)]
pub struct BacktestResult {
    model: Model,
    forecasts: Table,
    /// JSON.
    scores: String,
    description: String,
    figure: RenderedFigure,
}

/// What a fit starts from.
struct FitInputs {
    data: Observations,
    key_types: KeyTypes,
    settings: Settings,
}

impl FitInputs {
    fn read(arguments: &FitArguments) -> Result<Self> {
        let settings = arguments.to_settings()?;
        let data = arguments.table.read(&arguments.to_choice()?)?;
        let key_types = arguments.table.find_key_types(data.columns());
        let season = arguments.season.as_deref().map(|text| key_types.parse_span("season", text)).transpose()?;
        Ok(Self { data, key_types, settings: Settings { season, ..settings } })
    }
}

impl Model {
    /// Plans the query, and passes the plan to `evaluate` with the types that its times and series come back in.
    fn answer_query<T>(
        &self,
        query: &QueryArguments,
        evaluate: impl FnOnce(&Plan, &KeyTypes) -> Result<T>,
    ) -> Result<Answer<T>> {
        let history = query.history.read_for(&self.0, "history", query.parsing.to_options()?)?;
        let mut key_types = query.history.find_key_types(history.columns());
        let is_imputation = query.operation == "impute";
        let ahead = match (&query.horizon, &query.every, &query.at) {
            (None, None, None) if is_imputation => Ahead::Missing,
            (None, None, Some(at)) => {
                let future = at.read_future(&history)?;
                key_types.time = at.find_key_types(future.columns()).time;
                Ahead::At(Box::new(future))
            }
            (Some(horizon), every, None) => Ahead::Horizon {
                span: key_types.parse_span("horizon", horizon)?,
                every: every.as_deref().map(|text| key_types.parse_span("every", text)).transpose()?,
            },
            _ => bail!(Error::usage("give either `horizon`, with `every` for a step, or `at`")),
        };
        let request = Request { ahead, samples: query.samples, quantiles: query.quantiles.clone(), seed: query.seed };
        let plan = if is_imputation {
            self.0.plan_imputation(&history, &request)?
        } else {
            self.0.plan(&history, &request)?
        };
        Ok(Answer { value: evaluate(&plan, &key_types)?, warnings: plan.notes().to_vec() })
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn fit(py: Python, arguments: FitArguments, execution: &Execution, progress: Option<Py<PyAny>>) -> PyResult<Self> {
        execution.run(py, progress.as_ref(), |monitor| {
            let FitInputs { data, settings, .. } = FitInputs::read(&arguments)?;
            nsf_forecast::Model::fit_monitored(&data, &settings, monitor).map(Self)
        })
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| nsf_forecast::Model::load(path)).map(Self).map_err(IntoException::into_exception)
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8]) -> PyResult<Self> {
        py.detach(|| nsf_forecast::Model::from_bytes(data)).map(Self).map_err(IntoException::into_exception)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(describe_write_failure)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.to_bytes()).map_err(IntoException::into_exception)
    }

    fn get_warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn get_time_name(&self) -> &str {
        &self.0.summary().columns.time
    }

    fn serialize_summary(&self) -> String {
        serde_json::json!(self.0.summary()).to_string()
    }

    fn describe(&self) -> String {
        let summary = self.0.summary();
        format!("{}{}{summary}", summary.columns, summary.counts)
    }

    fn query(&self, py: Python, query: QueryArguments, execution: &Execution) -> PyResult<Answer<Table>> {
        execution.run(py, None, |monitor| {
            self.answer_query(&query, |plan, key_types| {
                let batches = if query.operation == "sample" {
                    plan.collect_paths(monitor)
                } else {
                    plan.collect_forecasts(monitor)
                };
                key_types.restore(batches?)
            })
        })
    }

    fn plot(&self, py: Python, query: QueryArguments, execution: &Execution) -> PyResult<Answer<RenderedFigure>> {
        execution.run(py, None, |_| {
            self.answer_query(&query, |plan, _| {
                RenderedFigure::new(&if query.operation == "sample" {
                    plan.draw_paths()
                } else {
                    plan.draw_forecasts()
                }?)
            })
        })
    }

    fn plot_dynamics(&self, py: Python, execution: &Execution) -> PyResult<RenderedFigure> {
        execution.run(py, None, |_| RenderedFigure::new(&self.0.draw_dynamics()?))
    }

    fn score(
        &self,
        py: Python,
        table: Source,
        horizon: Option<String>,
        parsing: ParseArguments,
        execution: &Execution,
    ) -> PyResult<String> {
        execution.run(py, None, |monitor| -> Result<_> {
            let data = table.read_for(&self.0, "table", parsing.to_options()?)?;
            let key_types = table.find_key_types(data.columns());
            let horizon = horizon.as_deref().map(|text| key_types.parse_span("horizon", text)).transpose()?;
            Ok(serde_json::to_string(&self.0.score_monitored(&data, horizon, monitor)?)?)
        })
    }
}

/// Fits a model to the rows up to the first origin, and forecasts from all origins.
#[pyfunction]
pub fn run_backtest(
    py: Python,
    arguments: FitArguments,
    request: BacktestArguments,
    execution: &Execution,
    progress: Option<Py<PyAny>>,
) -> PyResult<BacktestResult> {
    execution.run(py, progress.as_ref(), |monitor| -> Result<_> {
        let FitInputs { data, key_types, settings } = FitInputs::read(&arguments)?;
        let BacktestArguments { horizon, origins, samples, quantiles } = request;
        let request =
            BacktestRequest { horizon: key_types.parse_span("horizon", &horizon)?, origins, samples, quantiles };
        let backtest = Backtest::run(&data, &settings, &request, monitor)?;
        Ok(BacktestResult {
            forecasts: key_types.restore(backtest.collect_forecasts()?)?,
            scores: serde_json::to_string(&backtest.scores)?,
            description: backtest.to_string(),
            figure: RenderedFigure::new(&backtest.draw())?,
            model: Model(backtest.model),
        })
    })
}
