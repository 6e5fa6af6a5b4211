//! A model's weights on a GPU: resident there during training, and otherwise uploaded once for each set of values.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use candle_core::{Device, Layout, Result, Tensor as HostTensor, Var};

use super::super::queue::lock;
use super::super::{Buffer, Gpu};
use super::array::Storage;
use super::autograd::{Tracking, link_values};
use super::{CopyOperation, DeviceArray};
use crate::Tensor;

/// The sets of host weights whose copies a device keeps.
const MAX_CACHED_WEIGHTS: usize = 8;

struct CachedWeights {
    words: Vec<u32>,
    storage: Arc<Storage>,
}

/// The most recently used uploads. Host weights change in place, so they are identified by their values.
#[derive(Default)]
pub(crate) struct WeightCache(Mutex<VecDeque<CachedWeights>>);

impl DeviceArray {
    /// As [`Self::from_tensor`], for values that many launches read.
    pub fn from_weights(gpu: &Arc<Gpu>, weights: &Tensor) -> Result<Self> {
        Self::from_tensor_with(gpu, weights, |values| {
            let words: &[u32] = bytemuck::cast_slice(values);
            let mut cache = lock(&gpu.weight_cache.0);
            let entry = match cache.iter().position(|entry| entry.words == words).and_then(|index| cache.remove(index))
            {
                Some(entry) => entry,
                None => CachedWeights {
                    storage: Storage::new(Arc::new(gpu.upload(words)?), words.len()),
                    words: words.to_vec(),
                },
            };
            cache.truncate(MAX_CACHED_WEIGHTS - 1);
            Ok(cache.push_front_mut(entry).storage.clone())
        })
    }
}

/// The device array that holds a model's current weights, if they are resident.
#[derive(Default)]
pub(crate) struct Residency(Mutex<Option<Arc<DeviceArray>>>);

impl std::fmt::Debug for Residency {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Residency").field("is_resident", &lock(&self.0).is_some()).finish()
    }
}

impl Residency {
    pub fn get_array(&self, requires_grad: bool) -> Option<Arc<DeviceArray>> {
        lock(&self.0).clone().map(|array| if requires_grad { array } else { Arc::new(array.detach()) })
    }

    /// Overwrites the resident values, if there are any.
    pub fn write_values(&self, values: &[f32]) -> Result<()> {
        let Some(array) = self.get_array(true) else { return Ok(()) };
        array.get_gpu().write(&array.storage.buffer, 0, bytemuck::cast_slice(values))?;
        self.discard_derived_copies();
        Ok(())
    }

    /// To be called when the buffer's values change.
    fn discard_derived_copies(&self) {
        if let Some(array) = lock(&self.0).as_mut().map(Arc::make_mut) {
            array.storage = Storage::new(array.storage.buffer.clone(), array.storage.size);
        }
    }
}

/// Keeps a model's weights and their gradient on a GPU. Dropping it copies the weights back to the host.
pub(crate) struct ResidentWeights {
    variable: Var,
    residency: Arc<Residency>,
    values: Arc<Buffer>,
    /// Zero except between [`Self::accumulate_gradient`] and the update that clears it.
    pub gradient: Arc<Buffer>,
    /// Set by [`Self::accumulate_gradient`], and cleared when its backward pass reaches the weights.
    is_gradient_expected: Arc<AtomicBool>,
}

impl ResidentWeights {
    pub fn new(gpu: &Arc<Gpu>, variable: &Var, residency: &Arc<Residency>) -> Result<Self> {
        let size = variable.elem_count();
        let values = Arc::new(gpu.upload(bytemuck::cast_slice(&variable.to_vec1::<f32>()?))?);
        let gradient = Arc::new(gpu.allocate(size)?);
        CopyOperation::fill_zeros(gpu, &gradient, size)?;
        let is_gradient_expected = Arc::new(AtomicBool::new(false));

        let run_backward = {
            let gpu = gpu.clone();
            let gradient = gradient.clone();
            let is_gradient_expected = is_gradient_expected.clone();
            move |_: &HostTensor| {
                if is_gradient_expected.swap(false, Ordering::Relaxed) {
                    return Ok(None);
                }
                // A backward pass that is not the optimiser's gets its gradient on the host.
                let values = gpu.download(&gradient, 0..size)?;
                CopyOperation::fill_zeros(&gpu, &gradient, size)?;
                HostTensor::from_vec(values, size, &Device::Cpu).map(Some)
            }
        };
        let mut array = DeviceArray::from_storage(gpu, Storage::new(values.clone(), size), Layout::contiguous(size));
        array.tracking = Some(Tracking {
            anchor: link_values(variable, vec![0.0], ().into(), run_backward)?,
            gradient: Arc::new(Mutex::new(Some(gradient.clone()))),
        });
        *lock(&residency.0) = Some(Arc::new(array));
        Ok(Self { variable: variable.clone(), residency: residency.clone(), values, gradient, is_gradient_expected })
    }

    /// Adds the gradient of the scalar with this anchor to [`Self::gradient`]. Returns whether it depends on the weights.
    pub fn accumulate_gradient(&self, anchor: &HostTensor) -> Result<bool> {
        self.is_gradient_expected.store(true, Ordering::Relaxed);
        let outcome = anchor.backward();
        let is_reached = !self.is_gradient_expected.swap(false, Ordering::Relaxed);
        outcome.map(|_| is_reached)
    }

    /// The weights' buffer, for a dispatch that changes them.
    pub fn get_values_mut(&mut self) -> Arc<Buffer> {
        self.residency.discard_derived_copies();
        self.values.clone()
    }

    /// Ends the residency.
    pub fn copy_to_host(&mut self) -> Result<()> {
        let Some(array) = lock(&self.residency.0).take() else { return Ok(()) };
        self.variable.set(&array.detach().download()?)
    }
}

impl Drop for ResidentWeights {
    fn drop(&mut self) {
        // A run that succeeds has called this already, and one that fails reports its first error.
        _ = self.copy_to_host();
    }
}
