//! The driver on wgpu, which reaches Vulkan, Metal and Direct3D 12.

use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, mpsc};

use candle_core::{Error, Result};
use wgpu::{BufferUsages, ErrorFilter};

use super::driver::{AdapterProperties, BufferRange, Completion, Dispatch, Driver, Handle, MAX_GRID_SIZE};

const WORD_BYTES: u64 = 4;
/// Mesa's software driver silently leaves all loops of a thread after 65,535 iterations in total.
const MAX_SOFTWARE_LOOP_ITERATIONS: usize = 50_000;
/// Buffers for downloads that are kept for reuse.
const MAX_STAGING_BUFFERS: usize = 4;

struct WgpuDriver {
    device: wgpu::Device,
    queue: wgpu::Queue,
    properties: AdapterProperties,
    staging_buffers: Arc<Mutex<Vec<wgpu::Buffer>>>,
    /// The first error outside an error scope. After it no result can be trusted.
    failure: Arc<OnceLock<String>>,
}

struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

/// Returns a description of the problem and its remedy if no adapter can be used.
pub(super) fn open_driver() -> std::result::Result<Box<dyn Driver>, String> {
    // Dropping an instance unloads the driver's library, whose thread destructors may still have to run.
    static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
        wgpu::Instance::new(wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        })
    });
    let options =
        wgpu::RequestAdapterOptions { power_preference: wgpu::PowerPreference::HighPerformance, ..Default::default() };
    let adapter = pollster::block_on(INSTANCE.request_adapter(&options))
        .map_err(|_| "no GPU adapter was found; install the GPU's Vulkan driver and the Vulkan loader")?;
    let info = adapter.get_info();
    let limits = adapter.limits();
    let descriptor = wgpu::DeviceDescriptor { required_limits: limits.clone(), ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
        .map_err(|error| format!("the GPU {} cannot be opened ({error}); update its driver", info.name))?;

    let failure = Arc::new(OnceLock::new());
    let uncaptured_failure = failure.clone();
    device.on_uncaptured_error(Arc::new(move |error| _ = uncaptured_failure.set(error.to_string())));
    let loss_failure = failure.clone();
    device.set_device_lost_callback(move |_, message| _ = loss_failure.set(format!("device lost: {message}")));

    let is_software = info.device_type == wgpu::DeviceType::Cpu;
    let max_thread_count = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let properties = AdapterProperties {
        name: info.name,
        max_buffer_size: (limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) / WORD_BYTES).min(1 << 30)
            as usize,
        workgroup_memory_size: limits.max_compute_workgroup_storage_size.min(48 << 10) as usize / WORD_BYTES as usize,
        lane_count: if is_software { 8 } else { 32 },
        min_warp_count: if is_software { 2 } else { 4 },
        max_warp_count: if is_software { 2 } else { max_thread_count.min(512) as usize / 32 },
        min_workgroup_count: if is_software { 1 } else { 256 },
        max_loop_iterations: if is_software { MAX_SOFTWARE_LOOP_ITERATIONS } else { u32::MAX as usize },
    };
    Ok(Box::new(WgpuDriver { device, queue, properties, staging_buffers: Arc::default(), failure }))
}

fn downcast<T: 'static>(handle: &Handle) -> &T {
    handle.downcast_ref().expect("handles come from this driver")
}

fn describe_failure(problem: impl std::fmt::Display) -> Error {
    Error::Msg(format!("the GPU failed ({problem}); if its memory is full use a smaller batch, or use --device cpu"))
}

impl WgpuDriver {
    fn create_bind_group(&self, dispatch: &Dispatch) -> wgpu::BindGroup {
        let entries = (0..).zip(&dispatch.bindings).map(|(binding, BufferRange { buffer, range })| {
            let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: downcast(buffer),
                offset: range.start as u64 * WORD_BYTES,
                size: wgpu::BufferSize::new(range.len() as u64 * WORD_BYTES),
            });
            wgpu::BindGroupEntry { binding, resource }
        });
        let layout = &downcast::<Pipeline>(&dispatch.pipeline).layout;
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries.collect::<Vec<_>>(),
        })
    }

    fn take_staging_buffer(&self, size: u64) -> wgpu::Buffer {
        let mut buffers = self.staging_buffers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = buffers.iter().position(|buffer| buffer.size() >= size) {
            return buffers.remove(index);
        }
        let excess = (buffers.len() + 1).saturating_sub(MAX_STAGING_BUFFERS);
        buffers.drain(..excess);
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }
}

impl Driver for WgpuDriver {
    fn get_properties(&self) -> &AdapterProperties {
        &self.properties
    }

    fn create_buffer(&self, size: usize) -> Option<Handle> {
        let scope = self.device.push_error_scope(ErrorFilter::OutOfMemory);
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: size as u64 * WORD_BYTES,
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        pollster::block_on(scope.pop()).is_none().then(|| Arc::new(buffer) as Handle)
    }

    #[expect(unsafe_code, reason = "an iteration counter in every loop keeps the compiler from unrolling it")]
    fn compile_shader(&self, source: &str) -> Result<Handle> {
        let scope = self.device.push_error_scope(ErrorFilter::Validation);
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop of this crate's shaders counts up to a bound, in positive steps. Indices stay checked.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        let layout = pipeline.get_bind_group_layout(0);
        match pollster::block_on(scope.pop()) {
            Some(error) => Err(describe_failure(error)),
            None => Ok(Arc::new(Pipeline { pipeline, layout })),
        }
    }

    fn write_buffer(&self, buffer: &Handle, offset: usize, words: &[u32]) {
        self.queue.write_buffer(downcast(buffer), offset as u64 * WORD_BYTES, bytemuck::cast_slice(words));
    }

    fn submit(&self, dispatches: &[Dispatch], read: Option<BufferRange>) -> Completion {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        if !dispatches.is_empty() {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for dispatch in dispatches {
                let count = dispatch.workgroup_count;
                pass.set_pipeline(&downcast::<Pipeline>(&dispatch.pipeline).pipeline);
                pass.set_bind_group(0, &self.create_bind_group(dispatch), &[]);
                pass.dispatch_workgroups(count.min(MAX_GRID_SIZE) as u32, count.div_ceil(MAX_GRID_SIZE) as u32, 1);
            }
        }
        let (sender, receiver) = mpsc::channel();
        let staging = read.map(|BufferRange { buffer, range }| {
            let size = range.len() as u64 * WORD_BYTES;
            let staging = self.take_staging_buffer(size);
            encoder.copy_buffer_to_buffer(downcast(&buffer), range.start as u64 * WORD_BYTES, &staging, 0, size);
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, ..size, move |result| _ = sender.send(result));
            (staging, size)
        });
        let submission_index = self.queue.submit([encoder.finish()]);

        let device = self.device.clone();
        let failure = self.failure.clone();
        let staging_buffers = self.staging_buffers.clone();
        Box::new(move || {
            let check_failure = || failure.get().map_or(Ok(()), |problem| Err(describe_failure(problem)));
            check_failure()?;
            device.poll(wgpu::PollType::Wait { submission_index, timeout: None }).map_err(describe_failure)?;
            check_failure()?;
            let Some((staging, size)) = staging else { return Ok(Vec::new()) };
            receiver.recv().map_err(describe_failure)?.map_err(describe_failure)?;
            let values = bytemuck::cast_slice(&staging.get_mapped_range(..size).map_err(describe_failure)?).to_vec();
            staging.unmap();
            staging_buffers.lock().unwrap_or_else(PoisonError::into_inner).push(staging);
            Ok(values)
        })
    }
}
