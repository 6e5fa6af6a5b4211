//! Runs work without the GIL: on a thread pool of this process, and so that Ctrl-C stops it.

use std::panic::resume_unwind;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use nsf_base::CancellationToken;
use nsf_core::{ExecutionConfig, ExecutionContext, Hardware};
use nsf_forecast::{Monitor, Progress};
use pyo3::prelude::*;

use crate::errors::{IntoException, UsageError};

/// The time between checks for a signal, and between reports of progress.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_THREAD_COUNT: usize = 1024;
/// Work of at most this many passes of a flow ends too soon to be worth a thread that waits for Ctrl-C.
const MAX_INLINE_PASSES: f64 = 2e5;

/// The process that imported the module. A forked child has none of its threads.
static IMPORTING_PROCESS: OnceLock<u32> = OnceLock::new();
/// It is only locked under the GIL, so never during a fork. An entry is never dropped, as it may be a parent's.
static CONTEXTS: Mutex<Vec<CachedContext>> = Mutex::new(Vec::new());

struct CachedContext {
    process_id: u32,
    execution: Execution,
    context: Arc<ExecutionContext>,
}

/// Starts this module's copy of candle's pool. The caller has set `CANDLE_NUM_THREADS` to 1, so it gets no threads:
/// they would spin beside ours, and a forked child would wait for them forever.
#[pyfunction]
pub fn initialize() {
    IMPORTING_PROCESS.get_or_init(std::process::id);
    candle_core::utils::barrier_pool();
}

/// A device and a thread count.
#[pyclass(frozen, module = "nsf._core")]
#[derive(Clone, Copy, PartialEq)]
pub struct Execution {
    hardware: Hardware,
    thread_count: Option<usize>,
}

#[pymethods]
impl Execution {
    #[new]
    fn new(device: &str, threads: Option<usize>) -> PyResult<Self> {
        if let Some(count) = threads.filter(|count| !(1..=MAX_THREAD_COUNT).contains(count)) {
            return Err(UsageError::new_err(format!("`threads` is {count}, but must be from 1 to {MAX_THREAD_COUNT}")));
        }
        Ok(Self { hardware: device.parse().map_err(nsf_core::Error::into_exception)?, thread_count: threads })
    }
}

/// The latest progress of one candidate.
struct ProgressUpdate {
    candidate: String,
    step: usize,
    step_count: usize,
}

/// The updates that the caller has not been given yet.
#[derive(Default)]
struct ProgressQueue(Mutex<Vec<ProgressUpdate>>);

impl ProgressQueue {
    fn push(&self, Progress { candidate, step, steps }: Progress) {
        let mut updates = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match updates.iter_mut().find(|update| update.candidate == candidate) {
            Some(update) => update.step = step.max(update.step),
            None => updates.push(ProgressUpdate { candidate: candidate.into(), step, step_count: steps }),
        }
    }

    fn deliver(&self, py: Python, callback: Option<&Py<PyAny>>) -> PyResult<()> {
        let updates = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        for (callback, update) in callback.into_iter().cycle().zip(updates) {
            callback.call1(py, (update.candidate, update.step, update.step_count))?;
        }
        Ok(())
    }
}

impl Execution {
    fn get_context(self, _: Python) -> PyResult<Arc<ExecutionContext>> {
        let process_id = std::process::id();
        let mut contexts = CONTEXTS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = contexts.iter().find(|cached| cached.process_id == process_id && cached.execution == self)
        {
            return Ok(cached.context.clone());
        }
        let config = ExecutionConfig { hardware: self.hardware, thread_count: self.thread_count, ..Default::default() };
        let context = Arc::new(ExecutionContext::new(config).map_err(IntoException::into_exception)?);
        contexts.push(CachedContext { process_id, execution: self, context: context.clone() });
        Ok(context)
    }

    /// Runs `work` on the pool. This thread meanwhile calls signal handlers and `progress`. If one of them raises, the
    /// work is cancelled, and that exception is the result once the work has ended.
    pub fn run<T: Send, E: IntoException + Send>(
        self,
        py: Python,
        progress: Option<&Py<PyAny>>,
        work: impl FnOnce(&Monitor) -> Result<T, E> + Send,
    ) -> PyResult<T> {
        let context = self.get_context(py)?;
        let queue = ProgressQueue::default();
        let monitor = &Monitor { progress: &|progress| queue.push(progress), ..Monitor::default() };
        let poll = |py: Python| py.check_signals().and_then(|()| queue.deliver(py, progress));
        let result = py.detach(|| {
            std::thread::scope(|scope| -> PyResult<_> {
                // The channel carries nothing, and disconnects when the work ends or panics.
                let (sender, receiver) = channel::<()>();
                let worker = std::thread::Builder::new().spawn_scoped(scope, move || {
                    let _sender = sender;
                    context.install(|| work(monitor))
                })?;
                while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    Python::attach(poll).inspect_err(|_| monitor.cancellation.cancel())?;
                }
                Ok(worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
            })
        })?;
        queue.deliver(py, progress)?;
        result.map_err(IntoException::into_exception)
    }

    /// As [`Self::run`], for kernels that take about `pass_count` passes of a flow.
    ///
    /// Waking a pool takes longer than a small batch does. So with the default settings short work runs on this
    /// thread, which rayon's global pool assists.
    pub fn run_kernels<T: Send>(
        self,
        py: Python,
        pass_count: f64,
        work: impl FnOnce(CancellationToken) -> nsf_core::Result<T> + Send,
    ) -> PyResult<T> {
        let is_default = self.hardware == Hardware::Cpu && self.thread_count.is_none();
        if is_default && pass_count <= MAX_INLINE_PASSES && IMPORTING_PROCESS.get() == Some(&std::process::id()) {
            return py.detach(|| work(CancellationToken::default())).map_err(IntoException::into_exception);
        }
        self.run(py, None, |monitor| work(monitor.cancellation.clone()))
    }
}
