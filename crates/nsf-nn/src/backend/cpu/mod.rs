//! The CPU backend: a program as one candle operation in `f32`, over tiles of rows that stay in cache.

mod executor;
pub(super) mod image;
mod operation;
pub(crate) mod simd;
mod tiling;
pub(crate) mod worker_pool;

use std::convert::Infallible;
use std::sync::Arc;

use pulp::Arch;

use self::executor::layout::{BackwardPlan, BufferLayout};
use super::cache::Memo;
use super::{Backend, Kernel, KernelLaunch};
use crate::ir::Program;
use crate::ir::vjp::RequiresGrad;
use crate::{Result, Tensor};

pub(super) struct CpuBackend {
    pub arch: Arch,
}

impl Backend for CpuBackend {
    fn compile(&self, program: &Arc<Program>) -> Result<Arc<dyn Kernel>> {
        Ok(Arc::new(CpuKernel {
            arch: self.arch,
            program: program.clone(),
            forward_layout: BufferLayout::for_forward_pass(program),
            backward_plans: Memo::default(),
        }))
    }
}

/// A program with its memory layouts.
struct CpuKernel {
    arch: Arch,
    program: Arc<Program>,
    forward_layout: BufferLayout,
    backward_plans: Memo<RequiresGrad, Arc<BackwardPlan>>,
}

impl CpuKernel {
    fn get_backward_plan(&self, requires_grad: &RequiresGrad) -> Arc<BackwardPlan> {
        let build = || Ok::<_, Infallible>(Arc::new(BackwardPlan::new(&self.program, requires_grad)));
        let Ok(plan) = self.backward_plans.get_or_try_insert(requires_grad, build);
        plan
    }
}

impl Kernel for CpuKernel {
    fn launch(self: Arc<Self>, launch: KernelLaunch, weights: &Tensor, inputs: &[Tensor]) -> Result<Tensor> {
        let inputs = inputs.iter().map(Tensor::to_candle).collect::<Result<Vec<_>, _>>()?;
        Ok(operation::apply_kernel(self, launch, &weights.to_candle()?, &inputs)?.into())
    }
}
