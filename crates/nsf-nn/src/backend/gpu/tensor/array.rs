//! A strided view of a buffer on a GPU, with its gradient.

use std::sync::{Arc, OnceLock};

use candle_core::{Device, Layout, Result, Shape, Tensor as HostTensor};

use super::super::queue::lock;
use super::super::{Binding, Buffer, Gpu};
use super::autograd::{Tracking, create_anchor, create_zero, link_values};
use super::copy::{CopyOperation, Strided};
use crate::Tensor;
use crate::backend::cache::Memo;
use crate::backend::host::{append_values, with_values};

/// Values that do not change, with what has been derived from them.
pub(super) struct Storage {
    pub buffer: Arc<Buffer>,
    pub size: usize,
    /// All the values, once the host has read a part of them.
    host_copy: OnceLock<Vec<f32>>,
    /// Rearranged copies, by the identifier of the arrangement and the offset of the view.
    packed_copies: Memo<[usize; 2], Arc<Buffer>>,
}

impl Storage {
    pub fn new(buffer: Arc<Buffer>, size: usize) -> Arc<Self> {
        Arc::new(Self { buffer, size, host_copy: OnceLock::new(), packed_copies: Memo::default() })
    }
}

#[derive(Clone)]
pub(crate) struct DeviceArray {
    gpu: Arc<Gpu>,
    pub(super) storage: Arc<Storage>,
    pub layout: Layout,
    pub(super) tracking: Option<Tracking>,
}

/// Where a kernel writes an array's gradient, at the array's own offset and strides.
pub(crate) struct GradientTarget {
    pub buffer: Arc<Buffer>,
    /// Whether the kernel must add to the buffer's values. Otherwise they are undefined, and it overwrites them.
    pub is_accumulating: bool,
}

impl DeviceArray {
    /// A contiguous array at the start of `buffer`, which requires no gradient.
    pub fn new(gpu: &Arc<Gpu>, buffer: Buffer, shape: impl Into<Shape>) -> Self {
        let layout = Layout::contiguous(shape);
        Self::from_storage(gpu, Storage::new(Arc::new(buffer), layout.shape().elem_count()), layout)
    }

    pub(super) fn from_storage(gpu: &Arc<Gpu>, storage: Arc<Storage>, layout: Layout) -> Self {
        Self { gpu: gpu.clone(), storage, layout, tracking: None }
    }

    /// An `f32` tensor on `gpu`, where it is uploaded unless it is there already.
    pub fn from_tensor(gpu: &Arc<Gpu>, tensor: &Tensor) -> Result<Self> {
        Self::from_tensor_with(gpu, tensor, |values| {
            Ok(Storage::new(Arc::new(gpu.upload(bytemuck::cast_slice(values))?), values.len()))
        })
    }

    /// As [`Self::from_tensor`], with another way to `upload` values.
    pub(super) fn from_tensor_with(
        gpu: &Arc<Gpu>,
        tensor: &Tensor,
        upload: impl FnOnce(&[f32]) -> Result<Arc<Storage>>,
    ) -> Result<Self> {
        if let Some(array) = tensor.get_device_array().filter(|array| array.is_on(gpu)) {
            return Ok((*array).clone());
        }
        let host = tensor.to_candle()?;
        let array = Self::from_storage(gpu, with_values(&host, upload)??, Layout::contiguous(host.shape()));
        let gpu = gpu.clone();
        let shape = host.shape().clone();
        let tracking = Tracking::new(|take_gradient| {
            let download_gradient = move |_: &HostTensor| {
                let size = shape.elem_count();
                let values = take_gradient().map_or(Ok(vec![0.0; size]), |buffer| gpu.download(&buffer, 0..size))?;
                HostTensor::from_vec(values, &shape, &Device::Cpu).map(Some)
            };
            host.track_op().then(|| link_values(&host, vec![0.0], ().into(), download_gradient)).transpose()
        })?;
        Ok(Self { tracking, ..array })
    }

    pub fn get_gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    pub fn is_on(&self, gpu: &Arc<Gpu>) -> bool {
        Arc::ptr_eq(&self.gpu, gpu)
    }

    pub fn get_binding(&self) -> Binding<'_> {
        Binding::Buffer(&self.storage.buffer)
    }

    pub fn get_offset(&self) -> usize {
        self.layout.start_offset()
    }

    pub fn count_values(&self) -> usize {
        self.layout.shape().elem_count()
    }

    pub fn requires_grad(&self) -> bool {
        self.tracking.is_some()
    }

    pub fn get_anchor(&self) -> Option<&HostTensor> {
        self.tracking.as_ref().map(|tracking| &tracking.anchor)
    }

    pub fn detach(&self) -> Self {
        Self { tracking: None, ..self.clone() }
    }

    /// Another view of the same storage and gradient.
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { gpu: self.gpu.clone(), storage: self.storage.clone(), layout, tracking: self.tracking.clone() }
    }

    /// The result of `pack` for these values, which is computed once for each `identifier`.
    pub fn get_packed_copy(&self, identifier: usize, pack: impl FnOnce() -> Result<Buffer>) -> Result<Arc<Buffer>> {
        self.storage.packed_copies.get_or_try_insert(&[identifier, self.get_offset()], || pack().map(Arc::new))
    }

    /// Makes a new array the result of an operation on `operands`. `backward` gets its gradient, which is contiguous.
    pub fn with_backward<'a>(
        self,
        operands: impl IntoIterator<Item = &'a Self>,
        backward: impl Fn(&Buffer) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let tracking = Tracking::new(|take_gradient| {
            let anchors = operands.into_iter().filter_map(Self::get_anchor);
            create_anchor(anchors, move |_| take_gradient().map_or(Ok(()), |gradient| backward(&gradient)))
        })?;
        Ok(Self { tracking, ..self })
    }

    /// The gradient's buffer, if it requires one. The caller writes every value of the view.
    pub fn get_gradient_target(&self) -> Result<Option<GradientTarget>> {
        self.get_gradient_buffer(self.layout.is_contiguous() && self.count_values() == self.storage.size)
    }

    /// The gradient's buffer, if it requires one. The caller adds to any values of it.
    pub fn get_gradient_accumulator(&self) -> Result<Option<Arc<Buffer>>> {
        Ok(self.get_gradient_buffer(false)?.map(|target| target.buffer))
    }

    fn get_gradient_buffer(&self, may_overwrite: bool) -> Result<Option<GradientTarget>> {
        let Some(tracking) = &self.tracking else { return Ok(None) };
        let mut slot = lock(&tracking.gradient);
        if let Some(buffer) = slot.clone() {
            return Ok(Some(GradientTarget { buffer, is_accumulating: true }));
        }
        let buffer = Arc::new(self.gpu.allocate(self.storage.size)?);
        if !may_overwrite {
            CopyOperation::fill_zeros(&self.gpu, &buffer, self.storage.size)?;
        }
        Ok(Some(GradientTarget { buffer: slot.insert(buffer).clone(), is_accumulating: !may_overwrite }))
    }

    /// Adds `factor · term`, which has the shape of the view, to the gradient if it requires one.
    pub fn add_gradient(&self, term: Strided, factor: f64) -> Result<()> {
        let Some(GradientTarget { buffer, is_accumulating }) = self.get_gradient_target()? else { return Ok(()) };
        let destination = Strided { binding: Binding::Buffer(&buffer), layout: self.layout.clone() };
        CopyOperation { source: term, destination, factor, is_accumulating }.dispatch(&self.gpu)
    }

    pub fn as_strided(&self) -> Strided<'_> {
        Strided { binding: self.get_binding(), layout: self.layout.clone() }
    }

    /// The values of the view, last axis fastest. All partial views of a storage share one download.
    pub fn read_values(&self) -> Result<Vec<f32>> {
        let storage = &self.storage;
        if self.count_values() == storage.size && self.layout.is_contiguous() && storage.host_copy.get().is_none() {
            return self.gpu.download(&storage.buffer, 0..storage.size);
        }
        if storage.host_copy.get().is_none() {
            _ = storage.host_copy.set(self.gpu.download(&storage.buffer, 0..storage.size)?);
        }
        let mut values = Vec::with_capacity(self.count_values());
        append_values(&mut values, storage.host_copy.wait(), &self.layout);
        Ok(values)
    }

    /// The values on the host, through which gradients flow back.
    pub fn download(&self) -> Result<HostTensor> {
        let shape = self.layout.shape().clone();
        let Some(anchor) = self.get_anchor() else {
            return HostTensor::from_vec(self.read_values()?, shape, &Device::Cpu);
        };
        let array = self.clone();
        link_values(anchor, self.read_values()?, shape, move |gradient| {
            with_values(gradient, |values| {
                let binding = Binding::Host(bytemuck::cast_slice(values));
                array.add_gradient(Strided { binding, layout: Layout::contiguous(gradient.shape()) }, 1.0)
            })??;
            create_zero().map(Some)
        })
    }
}
