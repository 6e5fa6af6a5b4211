//! The GPU backend: compute shaders in WGSL, on arrays that stay on the device.
//!
//! Only `wgpu_driver.rs` depends on the `gpu` feature. No shader uses an atomic operation, and every sum has a fixed
//! order, so one device gives the same bytes at each run.

mod driver;
mod fused;
pub(super) mod image;
mod queue;
mod shaders;
mod tensor;
#[cfg(feature = "gpu")]
mod wgpu_driver;

use std::sync::Arc;

pub use queue::DeviceStatistics;
pub(crate) use queue::{Binding, Buffer, Gpu, Word, to_words};
pub(crate) use shaders::Shader;
pub(crate) use tensor::{DeviceArray, DeviceSum, Residency, ResidentWeights};

use super::{Backend, Kernel};
use crate::Result;
use crate::ir::Program;

pub(super) struct GpuBackend(pub Arc<Gpu>);

impl Backend for GpuBackend {
    fn compile(&self, program: &Arc<Program>) -> Result<Arc<dyn Kernel>> {
        Ok(Arc::new(fused::GpuKernel::new(self.0.clone(), program.clone())))
    }
}

/// Opens the most powerful adapter.
pub(super) fn open_gpu() -> Result<Arc<Gpu>> {
    let driver: Result<Box<dyn driver::Driver>, String> = cfg_select! {
        feature = "gpu" => wgpu_driver::open_driver(),
        _ => Err("this build has no GPU backend; build it with --features gpu".into()),
    };
    let describe = |problem| crate::Error::Invalid(format!("{problem}, or use --device cpu"));
    Ok(Arc::new(Gpu::new(driver.map_err(describe)?)?))
}
