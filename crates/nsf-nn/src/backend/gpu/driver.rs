//! What the backend needs from a graphics API.

// Without the feature nothing implements the trait, so nothing reads a submission.
#![cfg_attr(not(feature = "gpu"), allow(dead_code))]

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use candle_core::Result;

/// A driver's buffer or pipeline.
pub(crate) type Handle = Arc<dyn Any + Send + Sync>;

/// Offsets of bindings are multiples of this many words.
pub(super) const BINDING_ALIGNMENT: usize = 64;
/// The most workgroups along one axis of a dispatch.
pub(super) const MAX_GRID_SIZE: usize = 1 << 15;

/// The properties of an adapter that shape its kernels.
#[derive(Clone, Debug)]
pub(crate) struct AdapterProperties {
    pub name: String,
    /// The most 32-bit words in one buffer.
    pub max_buffer_size: usize,
    /// The words of workgroup memory that a fused kernel may use.
    pub workgroup_memory_size: usize,
    /// Threads that run in lockstep. It affects only the speed.
    pub lane_count: usize,
    /// The bounds on such groups of threads in a fused kernel's workgroup.
    pub min_warp_count: usize,
    pub max_warp_count: usize,
    /// Workgroups that occupy the whole device.
    pub min_workgroup_count: usize,
    /// The most iterations of all loops of one thread in one dispatch.
    pub max_loop_iterations: usize,
}

/// Words of a buffer.
#[derive(Clone)]
pub(crate) struct BufferRange {
    pub buffer: Handle,
    pub range: Range<usize>,
}

pub(crate) struct Dispatch {
    pub pipeline: Handle,
    pub bindings: Vec<BufferRange>,
    pub workgroup_count: usize,
}

/// Waits for a submission, and returns the words that it read.
pub(crate) type Completion = Box<dyn FnOnce() -> Result<Vec<f32>> + Send>;

pub(crate) trait Driver: Send + Sync {
    fn get_properties(&self) -> &AdapterProperties;

    /// A buffer of `size` words, or nothing if the device has too little memory.
    fn create_buffer(&self, size: usize) -> Option<Handle>;

    /// Compiles the entry point `main` of a WGSL module.
    fn compile_shader(&self, source: &str) -> Result<Handle>;

    /// Writes `words` to `buffer` from `offset` on, after all earlier submissions and before all later ones.
    fn write_buffer(&self, buffer: &Handle, offset: usize, words: &[u32]);

    /// Runs `dispatches` in order, and then reads `read`.
    fn submit(&self, dispatches: &[Dispatch], read: Option<BufferRange>) -> Completion;
}
