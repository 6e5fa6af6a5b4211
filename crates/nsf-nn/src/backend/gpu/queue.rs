//! A GPU as one ordered queue of dispatches, with pooled buffers and cached pipelines.
//!
//! Dispatches are recorded, and submitted in batches with one upload for all their arguments. They run in the order
//! of recording, so a buffer can be reused as soon as the host drops it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{Result, bail};

use super::driver::{AdapterProperties, BINDING_ALIGNMENT, BufferRange, Completion, Dispatch, Driver, Handle};
use super::shaders::Shader;
use super::tensor::WeightCache;
use crate::backend::cache::Memo;

/// A batch is submitted when it has this many dispatches.
const MAX_BATCH_DISPATCHES: usize = 32;
/// The words of arguments and small inputs that a batch can hold.
const UPLOAD_BUFFER_SIZE: usize = 1 << 21;
/// A larger input gets a buffer of its own.
pub(super) const MAX_INLINE_SIZE: usize = 1 << 17;
/// The host runs at most this many batches ahead of the device.
const MAX_BATCHES_IN_FLIGHT: usize = 4;
/// Idle buffers are freed when they have more words than this, and more than were ever in use at once.
const MIN_POOL_SIZE: usize = 1 << 24;

/// The work that a GPU has been given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceStatistics {
    /// Shaders compiled.
    pub compilations: usize,
    /// Shaders launched, of every kind.
    pub launches: usize,
    /// Numbers sent to the device, arguments included.
    pub uploaded_values: usize,
    /// Times that the host waited for values.
    pub downloads: usize,
    /// Numbers in those downloads.
    pub downloaded_values: usize,
}

/// A number that a shader takes as 32 bits.
pub(crate) trait Word {
    fn to_word(self) -> u32;
}

impl Word for usize {
    fn to_word(self) -> u32 {
        self as u32
    }
}

impl Word for bool {
    fn to_word(self) -> u32 {
        self.into()
    }
}

impl Word for u32 {
    fn to_word(self) -> u32 {
        self
    }
}

impl Word for f64 {
    fn to_word(self) -> u32 {
        (self as f32).to_bits()
    }
}

/// The values as an array of words, in the order of a shader's `Arguments`.
macro_rules! to_words {
    ($($value:expr),* $(,)?) => { [$($crate::backend::gpu::Word::to_word($value)),*] };
}
pub(crate) use to_words;

#[derive(Default)]
struct Pool {
    /// By capacity.
    idle: BTreeMap<usize, Vec<Handle>>,
    idle_size: usize,
    used_size: usize,
    peak_used_size: usize,
}

impl Pool {
    fn free_idle_buffers(&mut self) {
        self.idle.clear();
        self.idle_size = 0;
    }
}

/// Device memory with undefined initial contents. It returns to its pool when dropped.
pub(crate) struct Buffer {
    handle: Handle,
    capacity: usize,
    pool: Arc<Mutex<Pool>>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut pool = lock(&self.pool);
        pool.used_size -= self.capacity;
        pool.idle_size += self.capacity;
        pool.idle.entry(self.capacity).or_default().push(self.handle.clone());
    }
}

/// An operand of a dispatch.
#[derive(Clone, Copy)]
pub(crate) enum Binding<'a> {
    Buffer(&'a Buffer),
    /// Read-only words that are uploaded with the dispatch.
    Host(&'a [u32]),
}

#[derive(Default)]
struct Recorder {
    uploads: Vec<u32>,
    dispatches: Vec<Dispatch>,
    in_flight: VecDeque<Completion>,
    statistics: DeviceStatistics,
}

pub(crate) struct Gpu {
    driver: Box<dyn Driver>,
    pool: Arc<Mutex<Pool>>,
    recorder: Mutex<Recorder>,
    upload_buffer: Handle,
    pipelines: Memo<Shader, Handle>,
    pub(super) weight_cache: WeightCache,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn to_mebibytes(word_count: usize) -> usize {
    word_count.div_ceil(1 << 18)
}

fn create_buffer(driver: &dyn Driver, size: usize) -> Result<Handle> {
    let Some(handle) = driver.create_buffer(size) else {
        bail!(
            "the GPU has too little memory: {} cannot allocate another {} MiB; \
             use a smaller batch or fewer samples, or use --device cpu",
            driver.get_properties().name,
            to_mebibytes(size)
        )
    };
    Ok(handle)
}

impl Gpu {
    pub(super) fn new(driver: Box<dyn Driver>) -> Result<Self> {
        Ok(Self {
            upload_buffer: create_buffer(&*driver, UPLOAD_BUFFER_SIZE)?,
            driver,
            pool: Arc::default(),
            recorder: Mutex::default(),
            pipelines: Memo::default(),
            weight_cache: WeightCache::default(),
        })
    }

    pub fn get_properties(&self) -> &AdapterProperties {
        self.driver.get_properties()
    }

    pub fn get_statistics(&self) -> DeviceStatistics {
        lock(&self.recorder).statistics
    }

    /// Fails if one thread cannot run `count` iterations of loops in one dispatch.
    pub fn check_loop_iterations(&self, count: usize) -> Result<()> {
        let AdapterProperties { name, max_loop_iterations: limit, .. } = self.get_properties();
        if count > *limit {
            bail!(
                "an operation needs {count} loop iterations in one thread, but {name} allows {limit}; use --device cpu"
            )
        }
        Ok(())
    }

    /// A buffer of at least `size` words.
    pub fn allocate(&self, size: usize) -> Result<Buffer> {
        let AdapterProperties { name, max_buffer_size, .. } = self.get_properties();
        if size > *max_buffer_size {
            bail!(
                "the GPU has too little memory: an array needs {} MiB, but {name} allows {} MiB in one buffer; \
                 use a smaller batch or fewer samples, or use --device cpu",
                to_mebibytes(size),
                to_mebibytes(*max_buffer_size)
            )
        }
        // Four capacities in each doubling let similar sizes share buffers.
        let granularity = (size.next_power_of_two() / 8).max(BINDING_ALIGNMENT);
        let capacity = size.max(1).next_multiple_of(granularity).min(*max_buffer_size);
        let mut pool = lock(&self.pool);
        let handle = match pool.idle.get_mut(&capacity).and_then(Vec::pop) {
            Some(handle) => {
                pool.idle_size -= capacity;
                handle
            }
            None => {
                if pool.idle_size > pool.peak_used_size.max(MIN_POOL_SIZE) {
                    pool.free_idle_buffers();
                }
                drop(pool);
                let handle = create_buffer(&*self.driver, capacity).or_else(|_| {
                    // The device releases a buffer only when the dispatches that use it have run.
                    lock(&self.pool).free_idle_buffers();
                    self.synchronize()?;
                    create_buffer(&*self.driver, capacity)
                })?;
                pool = lock(&self.pool);
                handle
            }
        };
        pool.used_size += capacity;
        pool.peak_used_size = pool.peak_used_size.max(pool.used_size);
        Ok(Buffer { handle, capacity, pool: self.pool.clone() })
    }

    /// A new buffer that starts with `words`.
    pub fn upload(&self, words: &[u32]) -> Result<Buffer> {
        let buffer = self.allocate(words.len())?;
        self.write(&buffer, 0, words)?;
        Ok(buffer)
    }

    /// Overwrites `buffer` from `offset` on, after all recorded dispatches.
    pub fn write(&self, buffer: &Buffer, offset: usize, words: &[u32]) -> Result<()> {
        let mut recorder = lock(&self.recorder);
        self.flush(&mut recorder)?;
        recorder.statistics.uploaded_values += words.len();
        self.driver.write_buffer(&buffer.handle, offset, words);
        Ok(())
    }

    /// Waits for all recorded dispatches, and returns `range` of `buffer`.
    pub fn download(&self, buffer: &Buffer, range: Range<usize>) -> Result<Vec<f32>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let mut recorder = lock(&self.recorder);
        recorder.statistics.downloads += 1;
        recorder.statistics.downloaded_values += range.len();
        let completion = self.submit(&mut recorder, Some(BufferRange { buffer: buffer.handle.clone(), range }));
        recorder.in_flight.clear();
        drop(recorder);
        completion()
    }

    /// Waits for all recorded dispatches.
    pub fn synchronize(&self) -> Result<()> {
        let completion = self.submit(&mut lock(&self.recorder), None);
        completion().map(drop)
    }

    /// Records a launch of `workgroup_count` workgroups. `bindings` are in the order of the shader's declarations.
    pub fn dispatch(&self, shader: &Shader, workgroup_count: usize, bindings: &[Binding]) -> Result<()> {
        if workgroup_count == 0 {
            return Ok(());
        }
        let pipeline = self.pipelines.get_or_try_insert(shader, || {
            lock(&self.recorder).statistics.compilations += 1;
            self.driver.compile_shader(&shader.get_source())
        })?;
        let large_inputs = bindings.iter().map(|binding| match binding {
            Binding::Host(words) if words.len() > MAX_INLINE_SIZE => self.upload(words).map(Some),
            _ => Ok(None),
        });
        let large_inputs = large_inputs.collect::<Result<Vec<_>>>()?;

        let mut recorder = lock(&self.recorder);
        let bindings = bindings.iter().zip(&large_inputs).map(|(binding, large_input)| {
            match large_input.as_ref().map_or(*binding, Binding::Buffer) {
                Binding::Buffer(buffer) => BufferRange { buffer: buffer.handle.clone(), range: 0..buffer.capacity },
                Binding::Host(words) => {
                    let start = recorder.uploads.len();
                    let end = start + (words.len() + 1).next_multiple_of(BINDING_ALIGNMENT);
                    recorder.uploads.extend(words);
                    recorder.uploads.resize(end, 0);
                    BufferRange { buffer: self.upload_buffer.clone(), range: start..end }
                }
            }
        });
        let bindings = bindings.collect();
        recorder.dispatches.push(Dispatch { pipeline, bindings, workgroup_count });
        recorder.statistics.launches += 1;
        // No dispatch has enough inline inputs to fill the other half of the buffer.
        if recorder.dispatches.len() >= MAX_BATCH_DISPATCHES || recorder.uploads.len() > UPLOAD_BUFFER_SIZE / 2 {
            self.flush(&mut recorder)?;
        }
        Ok(())
    }

    fn flush(&self, recorder: &mut Recorder) -> Result<()> {
        if !recorder.dispatches.is_empty() {
            let completion = self.submit(recorder, None);
            recorder.in_flight.push_back(completion);
        }
        let excess = recorder.in_flight.len().saturating_sub(MAX_BATCHES_IN_FLIGHT);
        recorder.in_flight.drain(..excess).try_for_each(|completion| completion().map(drop))
    }

    fn submit(&self, recorder: &mut Recorder, read: Option<BufferRange>) -> Completion {
        if !recorder.uploads.is_empty() {
            self.driver.write_buffer(&self.upload_buffer, 0, &recorder.uploads);
        }
        recorder.statistics.uploaded_values += recorder.uploads.len();
        recorder.uploads.clear();
        self.driver.submit(&std::mem::take(&mut recorder.dispatches), read)
    }
}
