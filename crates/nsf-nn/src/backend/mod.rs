//! Backends compile a [`Program`] into a [`Kernel`], and launch it on tensors.
//!
//! | Backend | Runs a program as |
//! |---|---|
//! | `cpu` | one fused `f32` operation over tiles of rows, in SIMD |
//! | `reference` | one tensor operation for each node, in any precision: the tests' oracle |
//! | `gpu` | one generated shader, on arrays that stay on the device |

pub(crate) mod cache;
pub(crate) mod context;
pub(crate) mod cpu;
pub(crate) mod gpu;
pub(crate) mod gradient;
pub(crate) mod host;
mod launch;
mod reference;
mod reference_image;

use std::sync::Arc;

pub(crate) use launch::{Grid, KernelLaunch, OutputMode};

use self::context::Runtime;
use crate::ir::Program;
use crate::{DType, ImageNetwork, Result, Tensor};

/// A compiler of programs.
pub(crate) trait Backend: Send + Sync {
    /// Prepares everything that depends on the structure alone. An execution context calls it once for each structure.
    fn compile(&self, program: &Arc<Program>) -> Result<Arc<dyn Kernel>>;
}

/// A compiled program.
pub(crate) trait Kernel: Send + Sync {
    /// Runs it as a differentiable operation. `inputs` have three axes; in a recurrence the first input is the state.
    fn launch(self: Arc<Self>, launch: KernelLaunch, weights: &Tensor, inputs: &[Tensor]) -> Result<Tensor>;
}

/// Runs `network` on the calling thread's backend. `images` is contiguous, and has the type of the `weights`.
pub(crate) fn apply_image_network(network: &ImageNetwork, weights: &Tensor, images: &Tensor) -> Result<Tensor> {
    let runtime = Runtime::current();
    if let Some(gpu) = runtime.gpu.as_ref().filter(|_| weights.dtype() == DType::F32) {
        return Ok(gpu::image::apply_layers(gpu, network, weights, images)?);
    }
    let weights = &weights.to_candle()?;
    let images = &images.to_candle()?;
    Ok(Tensor::from(match weights.dtype() {
        DType::F32 => cpu::image::apply_layers(runtime.arch, network, weights, images)?,
        _ => reference_image::apply_layers(network, weights, images)?,
    }))
}
