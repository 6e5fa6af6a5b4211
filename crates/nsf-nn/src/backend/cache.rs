//! Compiles each structure once. A graph's hash finds its program, its kernel and its hoisted forms.

use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use super::reference::ReferenceKernel;
use super::{Backend, Grid, Kernel, KernelLaunch, OutputMode};
use crate::ir::hoisting::{Hoisted, hoist_invariants};
use crate::ir::{Graph, Program};
use crate::{DType, Result, Tensor};

/// The cache is emptied when its graphs have more nodes than this in total.
const MAX_CACHED_NODES: usize = 1 << 19;
/// The fewest operations saved that pay for a second launch.
const MIN_HOISTED_FLOPS: usize = 1_000_000;
/// Passing one number from an invariant kernel to the remainder takes as long as this many operations.
const TRANSFER_FLOPS: usize = 32;
/// The most numbers that are held between the two.
const MAX_INVARIANT_SIZE: usize = 1 << 22;

/// A memoised function.
pub(crate) struct Memo<K, V>(RwLock<foldhash::HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    /// `compute` runs with no lock held.
    pub fn get_or_try_insert<E>(&self, key: &K, compute: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        if let Some(value) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(key) {
            return Ok(value.clone());
        }
        let value = compute()?;
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(key.clone(), value.clone());
        Ok(value)
    }
}

/// How much work an [`ExecutionContext`](crate::ExecutionContext) has done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statistics {
    /// Programs compiled.
    pub compilations: usize,
    /// Kernels launched.
    pub launches: usize,
    /// Arithmetic operations of those launches' forward passes.
    pub flops: usize,
}

/// A backend with the programs that it has compiled.
pub(crate) struct ProgramCache {
    backend: Box<dyn Backend>,
    programs: Memo<Graph, Arc<CompiledProgram>>,
    node_count: AtomicUsize,
    compilations: AtomicUsize,
    launches: AtomicUsize,
    flops: AtomicUsize,
}

pub(crate) struct CompiledProgram {
    pub program: Arc<Program>,
    kernel: Arc<dyn Kernel>,
    /// By which inputs are broadcast.
    hoisted: Memo<Vec<bool>, Option<Arc<Hoisted<CompiledProgram>>>>,
}

impl ProgramCache {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            backend,
            programs: Memo::default(),
            node_count: AtomicUsize::new(0),
            compilations: AtomicUsize::new(0),
            launches: AtomicUsize::new(0),
            flops: AtomicUsize::new(0),
        }
    }

    pub fn statistics(&self) -> Statistics {
        Statistics {
            compilations: self.compilations.load(Ordering::Relaxed),
            launches: self.launches.load(Ordering::Relaxed),
            flops: self.flops.load(Ordering::Relaxed),
        }
    }

    pub fn get_or_compile(&self, graph: &Graph) -> Result<Arc<CompiledProgram>> {
        self.programs.get_or_try_insert(graph, || {
            if self.node_count.fetch_add(graph.nodes.len(), Ordering::Relaxed) > MAX_CACHED_NODES {
                self.programs.0.write().unwrap_or_else(PoisonError::into_inner).clear();
                self.node_count.store(graph.nodes.len(), Ordering::Relaxed);
            }
            self.compile(graph.clone()).map(Arc::new)
        })
    }

    fn compile(&self, graph: Graph) -> Result<CompiledProgram> {
        self.compilations.fetch_add(1, Ordering::Relaxed);
        let program = Arc::new(Program::new(graph));
        Ok(CompiledProgram { kernel: self.backend.compile(&program)?, program, hoisted: Memo::default() })
    }

    /// Runs a program. Without a gradient, the part that broadcast rows have in common runs once.
    pub fn run(
        &self,
        compiled: &CompiledProgram,
        launch: KernelLaunch,
        weights: &Tensor,
        mut inputs: Vec<Tensor>,
    ) -> Result<Tensor> {
        let Grid { outer, inner } = launch.grid;
        let total_flops = compiled.program.flops * launch.row_count();
        let may_hoist = total_flops >= MIN_HOISTED_FLOPS
            && !compiled.program.is_recurrence()
            && !inputs.iter().chain([weights]).any(Tensor::track_op);
        for (axis, grid) in [Grid { outer: 1, inner }, Grid { outer, inner: 1 }].into_iter().enumerate() {
            let distinct_rows = grid.outer * grid.inner;
            if !may_hoist || distinct_rows == launch.row_count() {
                continue;
            }
            let Some(hoisted) = self.get_hoisted(compiled, &inputs, axis)? else { continue };
            let Hoisted { invariant, remainder } = &*hoisted;
            let width = invariant.program.width(invariant.program.output);
            let hoisted_flops = invariant.program.flops * distinct_rows
                + (remainder.program.flops + TRANSFER_FLOPS * width) * launch.row_count();
            if hoisted_flops + MIN_HOISTED_FLOPS > total_flops || width * distinct_rows > MAX_INVARIANT_SIZE {
                continue;
            }
            let first_rows = inputs.iter().map(|input| input.narrow(axis, 0, 1)).collect::<Result<Vec<_>, _>>()?;
            let invariant_launch = KernelLaunch {
                program: invariant.program.clone(),
                scalars: launch.scalars.clone(),
                output_mode: OutputMode::EachStep,
                grid,
                noise: launch.noise,
            };
            let values = self.launch(invariant, invariant_launch, weights, &first_rows)?;
            inputs.push(values.broadcast_as((outer, inner, width))?);
            let remainder_launch = KernelLaunch { program: remainder.program.clone(), ..launch };
            return self.launch(remainder, remainder_launch, weights, &inputs);
        }
        self.launch(compiled, launch, weights, &inputs)
    }

    fn get_hoisted(
        &self,
        compiled: &CompiledProgram,
        inputs: &[Tensor],
        axis: usize,
    ) -> Result<Option<Arc<Hoisted<CompiledProgram>>>> {
        let is_broadcast: Vec<bool> =
            inputs.iter().map(|input| input.stride()[axis] == 0 || input.elem_count() == 0).collect();
        compiled.hoisted.get_or_try_insert(&is_broadcast, || {
            let Some(Hoisted { invariant, remainder }) = hoist_invariants(&compiled.program, &is_broadcast) else {
                return Ok(None);
            };
            Ok(Some(Arc::new(Hoisted { invariant: self.compile(invariant)?, remainder: self.compile(remainder)? })))
        })
    }

    /// Only the reference backend computes in another precision than `f32`, or on tensors outside the CPU's memory.
    fn launch(
        &self,
        compiled: &CompiledProgram,
        launch: KernelLaunch,
        weights: &Tensor,
        inputs: &[Tensor],
    ) -> Result<Tensor> {
        self.launches.fetch_add(1, Ordering::Relaxed);
        self.flops.fetch_add(launch.program.flops * launch.row_count() * launch.step_count(), Ordering::Relaxed);
        let is_native = weights.dtype() == DType::F32 && weights.device().is_cpu();
        let kernel = if is_native { compiled.kernel.clone() } else { Arc::new(ReferenceKernel) };
        kernel.launch(launch, weights, inputs)
    }
}
