//! Where kernels run: a thread pool, a backend and its program cache.
//!
//! A thread gets its context when it starts and keeps it, so there is nothing to restore after a panic, and contexts
//! never affect each other. A thread outside any context uses the CPU backend and rayon's current pool.

use std::cell::OnceCell;
use std::str::FromStr;
use std::sync::{Arc, Weak};

use pulp::Arch;
use rayon::ThreadPool;

use super::Backend;
use super::cache::{ProgramCache, Statistics};
use super::cpu::CpuBackend;
use super::cpu::simd::{InstructionSet, vectorized};
use super::gpu::{DeviceStatistics, Gpu, GpuBackend, open_gpu};
use crate::{Error, Result};

/// What runs kernels and convolutions. A GPU's results differ from the CPU's by rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Hardware {
    /// The CPU.
    #[default]
    Cpu,
    /// The most powerful GPU that Vulkan, Metal or Direct3D 12 reaches. It needs the `gpu` feature.
    Gpu,
}

impl FromStr for Hardware {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            _ => Err(Error::Invalid(format!("there is no device {name}; the devices are cpu and gpu"))),
        }
    }
}

/// The settings of an [`ExecutionContext`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ExecutionConfig {
    /// The backend.
    pub hardware: Hardware,
    /// The CPU's instruction set. The default is the widest available.
    pub instruction_set: Option<InstructionSet>,
    /// The pool's size. The default is `RAYON_NUM_THREADS`, or else the number of cores.
    pub thread_count: Option<usize>,
}

/// What the threads of one context share.
pub(crate) struct Runtime {
    pub cache: ProgramCache,
    pub arch: Arch,
    pub gpu: Option<Arc<Gpu>>,
}

// A pool's threads outlive its context for a moment. They must not own a GPU then, or they could close it while the
// process exits and unloads its driver.
thread_local!(static CONTEXT_RUNTIME: OnceCell<Weak<Runtime>> = const { OnceCell::new() });
thread_local!(static DEFAULT_RUNTIME: OnceCell<Arc<Runtime>> = const { OnceCell::new() });

impl Runtime {
    /// The calling thread's runtime.
    pub fn current() -> Arc<Self> {
        let build_default = || {
            let arch = Arch::default();
            Arc::new(Self { cache: ProgramCache::new(Box::new(CpuBackend { arch })), arch, gpu: None })
        };
        let of_context = CONTEXT_RUNTIME.with(|runtime| runtime.get().and_then(Weak::upgrade));
        of_context.unwrap_or_else(|| DEFAULT_RUNTIME.with(|runtime| runtime.get_or_init(build_default).clone()))
    }

    /// A function that binds a new thread to this runtime.
    fn create_start_handler(self: &Arc<Self>) -> impl Fn() + Clone + Send + Sync + use<> {
        let weak = Arc::downgrade(self);
        move || CONTEXT_RUNTIME.with(|runtime| _ = runtime.set(weak.clone()))
    }
}

/// A thread pool, a backend and the programs that the backend has compiled.
///
/// ```
/// use nsf_nn::{Device, ExecutionConfig, ExecutionContext, Tensor, fused};
///
/// let context = ExecutionContext::new(ExecutionConfig { thread_count: Some(1), ..Default::default() })?;
/// let x = Tensor::new(&[[1f32], [2.]], &Device::Cpu)?;
/// for factor in [2.0, 3.0, 4.0] {
///     context.install(|| fused::map(&x.flatten_all()?, [&x], None, |[x]| x * factor))?;
/// }
/// // The factor is an argument of one program.
/// assert_eq!(context.statistics().compilations, 1);
/// # Ok::<(), nsf_nn::Error>(())
/// ```
pub struct ExecutionContext {
    runtime: Arc<Runtime>,
    pool: ThreadPool,
}

impl ExecutionContext {
    /// Starts the threads. It fails if the hardware is not available.
    pub fn new(config: ExecutionConfig) -> Result<Self> {
        let arch = config.instruction_set.map_or_else(Arch::default, InstructionSet::arch);
        let gpu = (config.hardware == Hardware::Gpu).then(open_gpu).transpose()?;
        let backend: Box<dyn Backend> = match &gpu {
            Some(gpu) => Box::new(GpuBackend(gpu.clone())),
            None => Box::new(CpuBackend { arch }),
        };
        let runtime = Arc::new(Runtime { cache: ProgramCache::new(backend), arch, gpu });
        let pool = nsf_base::build_thread_pool(config.thread_count.unwrap_or(0), runtime.create_start_handler());
        Ok(Self { runtime, pool: pool.map_err(describe_pool_error)? })
    }

    /// A context with the default threads on this hardware.
    pub fn on(hardware: Hardware) -> Result<Self> {
        Self::new(ExecutionConfig { hardware, ..ExecutionConfig::default() })
    }

    /// Runs `work` on the context's pool. Every kernel that it launches, from rayon tasks too, uses the backend.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// The work done so far.
    pub fn statistics(&self) -> Statistics {
        self.runtime.cache.statistics()
    }

    /// The work that its GPU has been given, if it has one.
    pub fn get_device_statistics(&self) -> Option<DeviceStatistics> {
        self.runtime.gpu.as_ref().map(|gpu| gpu.get_statistics())
    }

    /// The name of its GPU, if it has one.
    pub fn get_adapter_name(&self) -> Option<&str> {
        self.runtime.gpu.as_ref().map(|gpu| gpu.get_properties().name.as_str())
    }
}

fn describe_pool_error(error: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("threads cannot be started ({error}); set RAYON_NUM_THREADS to a smaller number"))
}

/// [`nsf_base::map_parallel`], on workers that use the calling thread's backend.
pub fn map_parallel<I: Sync, T: Send>(
    items: &[I],
    max_workers: usize,
    work: impl Fn(&I) -> T + Sync,
) -> Result<Vec<T>> {
    nsf_base::map_parallel(items, max_workers, Runtime::current().create_start_handler(), work)
        .map_err(describe_pool_error)
}

/// Waits for all kernels that have been launched on the calling thread's backend. A timing needs it, as a GPU runs
/// kernels after their calls return.
pub fn synchronize_device() -> Result<()> {
    Ok(Runtime::current().gpu.as_ref().map_or(Ok(()), |gpu| gpu.synchronize())?)
}

/// Runs `work`, an `#[inline(always)]` closure, compiled for the calling thread's instruction set.
#[inline(always)]
pub fn run_vectorized<T>(work: impl FnOnce() -> T) -> T {
    vectorized(Runtime::current().arch, work)
}
