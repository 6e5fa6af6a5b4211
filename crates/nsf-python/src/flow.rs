//! Flows on NumPy arrays. Arrays cross flat, in row-major order, and `nsf/_array/shapes.py` checks and restores their shapes.

use std::ffi::CString;
use std::path::PathBuf;

use nsf_arrays::{FittedModel, LatentSampling, Starts, Training, Trajectory, Transition};
use nsf_forecast::Progress;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

use crate::errors::{IntoException, NsfWarning, UsageError, describe_write_failure};
use crate::execution::Execution;

/// The cost of one row in passes of the flow, roughly, at each time of a bridge and for its moments.
const BRIDGE_PASSES: f64 = 100.0;
const MOMENT_PASSES: f64 = 1000.0;

type Input<'py> = PyReadonlyArrayDyn<'py, f64>;
type Output<'py> = PyResult<Bound<'py, PyArray1<f64>>>;

/// The `Batch` of `nsf/_array/shapes.py`.
#[derive(FromPyObject)]
struct Batch<'py> {
    x: Input<'py>,
    t: Option<Input<'py>>,
    row_count: usize,
}

/// The `Paths` of `nsf/_array/shapes.py`.
#[derive(FromPyObject)]
struct Paths<'py> {
    times: Vec<Input<'py>>,
    values: Vec<Input<'py>>,
}

impl Paths<'_> {
    fn to_trajectories(&self) -> PyResult<Vec<Trajectory>> {
        let convert = |(times, values): (&Input, &Input)| {
            Ok(Trajectory { times: times.as_slice()?.to_vec(), values: values.as_slice()?.to_vec() })
        };
        self.times.iter().zip(&self.values).map(convert).collect()
    }
}

/// The `TrainingArguments` of `nsf/_array/base.py`.
#[derive(FromPyObject)]
struct TrainingArguments {
    steps: Option<usize>,
    seed: u64,
    /// JSON.
    overrides: String,
}

/// The `Sampling` of `nsf/_array/latent.py`.
#[derive(Clone, Copy, FromPyObject)]
struct Sampling {
    sample_count: usize,
    seed: u64,
}

#[derive(IntoPyObject)]
struct FitResult {
    model: ArrayModel,
    /// JSON.
    report: String,
}

fn parse_json<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|error| UsageError::new_err(format!("the settings cannot be used: {error}")))
}

/// Whether `data` is the contents of a flow's file.
#[pyfunction]
pub fn is_array_model_file(data: &[u8]) -> bool {
    nsf_arrays::is_array_model_file(data)
}

/// A flow or a latent flow. It never changes: a fit gives a new one.
#[pyclass(frozen, module = "nsf._core")]
pub struct ArrayModel {
    model: nsf_arrays::ArrayModel,
    execution: Execution,
}

impl ArrayModel {
    fn wrap(model: nsf_core::Result<nsf_arrays::ArrayModel>, execution: &Execution) -> PyResult<Self> {
        Ok(Self { model: model.map_err(IntoException::into_exception)?, execution: *execution })
    }

    /// The passes that the longest of `time_steps` takes.
    fn estimate_passes(&self, time_steps: &[f64]) -> f64 {
        let max_dt = self.get_max_dt();
        time_steps.iter().copied().filter(|&dt| dt > max_dt).fold(max_dt, f64::max) / max_dt
    }

    fn run_transition<'py>(
        &self,
        batch: &Batch<'py>,
        passes_per_row: f64,
        work: impl FnOnce(Transition, Starts) -> nsf_core::Result<Vec<f64>> + Send,
    ) -> Output<'py> {
        let py = batch.x.py();
        let times = batch.t.as_ref().map(|times| times.as_slice()).transpose()?;
        let starts = Starts { states: batch.x.as_slice()?, times, row_count: batch.row_count };
        let values = self.execution.run_kernels(py, passes_per_row * batch.row_count as f64, |cancellation| {
            work(self.model.get_transition().with_cancellation(cancellation), starts)
        })?;
        Ok(values.into_pyarray(py))
    }

    fn run_on_histories<'py>(
        &self,
        py: Python<'py>,
        histories: Paths,
        Sampling { sample_count, seed }: Sampling,
        work: impl FnOnce(&[Trajectory], &LatentSampling) -> nsf_core::Result<Vec<f64>> + Send,
    ) -> Output<'py> {
        let histories = histories.to_trajectories()?;
        let values = self.execution.run(py, None, |monitor| {
            work(&histories, &LatentSampling { sample_count, seed, cancellation: monitor.cancellation.clone() })
        })?;
        Ok(values.into_pyarray(py))
    }
}

#[pymethods]
impl ArrayModel {
    #[new]
    fn new(spec: &str, execution: &Execution) -> PyResult<Self> {
        Self::wrap(nsf_arrays::ArrayModel::new(&parse_json(spec)?), execution)
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, execution: &Execution) -> PyResult<Self> {
        Self::wrap(py.detach(|| nsf_arrays::ArrayModel::load(&path)), execution)
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8], execution: &Execution) -> PyResult<Self> {
        Self::wrap(py.detach(|| nsf_arrays::ArrayModel::from_bytes(data)), execution)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.model.save(&path)).map_err(describe_write_failure)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        py.detach(|| self.model.to_bytes()).map_err(IntoException::into_exception)
    }

    fn serialize_config(&self) -> String {
        self.model.describe_config().to_string()
    }

    fn get_dim(&self) -> usize {
        self.model.get_spec().dim
    }

    fn get_latent_dim(&self) -> Option<usize> {
        self.model.get_spec().latent_dim
    }

    fn get_max_dt(&self) -> f64 {
        self.model.get_transition().get_max_dt()
    }

    fn is_fitted(&self) -> bool {
        self.model.is_fitted()
    }

    fn fit(
        &self,
        py: Python,
        paths: Paths,
        training: TrainingArguments,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<FitResult> {
        let paths = paths.to_trajectories()?;
        let overrides = parse_json(&training.overrides)?;
        let FittedModel { model, report } = self.execution.run(py, progress.as_ref(), |monitor| {
            let training = Training {
                steps: training.steps,
                seed: training.seed,
                overrides,
                progress: &|step| {
                    (monitor.progress)(Progress { candidate: "flow", step: step.index, steps: step.total })
                },
                cancellation: monitor.cancellation.clone(),
            };
            nsf_arrays::ArrayModel::fit(self.model.get_spec(), &paths, &training)
        })?;
        Ok(FitResult {
            model: Self { model, execution: self.execution },
            report: serde_json::json!(report).to_string(),
        })
    }

    fn sample<'py>(&self, batch: Batch<'py>, dt: Input, seed: u64) -> Output<'py> {
        let dt = dt.as_slice()?;
        self.run_transition(&batch, self.estimate_passes(dt), |transition, starts| transition.sample(starts, dt, seed))
    }

    fn compute_log_prob<'py>(&self, batch: Batch<'py>, dt: Input, y: Input) -> Output<'py> {
        let py = dt.py();
        let dt = dt.as_slice()?;
        let y = y.as_slice()?;
        let is_exact = self.model.get_transition().covers(dt);
        let passes = if is_exact { 1.0 } else { f64::MAX };
        let values =
            self.run_transition(&batch, passes, |transition, starts| transition.compute_log_prob(starts, dt, y))?;
        if !is_exact {
            let message =
                format!("log_prob is only an estimate where `dt` exceeds the flow's `max_dt` of {}", self.get_max_dt());
            PyErr::warn(py, &py.get_type::<NsfWarning>(), &CString::new(message)?, 2)?;
        }
        Ok(values)
    }

    fn sample_paths<'py>(&self, batch: Batch<'py>, times: Input, seed: u64) -> Output<'py> {
        let times = times.as_slice()?;
        let passes = times.len() as f64 + self.estimate_passes(times);
        self.run_transition(&batch, passes, |transition, starts| transition.sample_paths(starts, times, seed))
    }

    fn sample_bridges<'py>(&self, batch: Batch<'py>, y: Input, dt: f64, times: Input, seed: u64) -> Output<'py> {
        let y = y.as_slice()?;
        let times = times.as_slice()?;
        let passes = BRIDGE_PASSES * times.len() as f64;
        self.run_transition(&batch, passes, |transition, starts| transition.sample_bridges(starts, y, dt, times, seed))
    }

    fn estimate_drift<'py>(&self, batch: Batch<'py>, dt: Option<f64>) -> Output<'py> {
        self.run_transition(&batch, MOMENT_PASSES, |transition, starts| transition.estimate_drift(starts, dt))
    }

    fn estimate_diffusion<'py>(&self, batch: Batch<'py>, dt: Option<f64>) -> Output<'py> {
        self.run_transition(&batch, MOMENT_PASSES, |transition, starts| transition.estimate_diffusion(starts, dt))
    }

    fn estimate_diffusion_matrix<'py>(&self, batch: Batch<'py>, dt: Option<f64>) -> Output<'py> {
        self.run_transition(&batch, MOMENT_PASSES, |transition, starts| {
            transition.estimate_diffusion_matrix(starts, dt)
        })
    }

    fn encode<'py>(&self, py: Python<'py>, histories: Paths, sampling: Sampling) -> Output<'py> {
        self.run_on_histories(py, histories, sampling, |histories, sampling| self.model.encode(histories, sampling))
    }

    fn decode<'py>(&self, batch: Batch<'py>, noise_seed: Option<u64>) -> Output<'py> {
        self.run_transition(&batch, 1.0, |_, starts| self.model.decode(starts.states, noise_seed))
    }

    fn forecast<'py>(
        &self,
        py: Python<'py>,
        histories: Paths,
        at: Input,
        has_noise: bool,
        sampling: Sampling,
    ) -> Output<'py> {
        let times = at.as_slice()?;
        self.run_on_histories(py, histories, sampling, |histories, sampling| {
            self.model.forecast(histories, times, has_noise, sampling)
        })
    }

    fn estimate_elbo<'py>(&self, py: Python<'py>, paths: Paths, sampling: Sampling) -> Output<'py> {
        self.run_on_histories(py, paths, sampling, |paths, sampling| self.model.estimate_elbo(paths, sampling))
    }
}
