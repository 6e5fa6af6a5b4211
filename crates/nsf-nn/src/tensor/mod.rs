//! A differentiable array, in the host's memory or in a GPU's.
//!
//! A tensor on the host is candle's. A kernel on a GPU leaves its result there, and so do the operations of
//! `movement.rs`, so the host does not wait between kernels. Any other operation downloads its operands, which is
//! differentiable too.

mod host;
mod movement;
mod operators;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use candle_core::shape::Dim;
use candle_core::{DType, Device, Layout, Result, Shape, TensorId, Var};

use crate::backend::gpu::{DeviceArray, DeviceSum, Residency};

/// A differentiable array with the methods of [`candle_core::Tensor`], which documents them.
///
/// A kernel's result stays on the device that computed it until its values are read.
/// [`Tensor::to_candle`] and [`From`] convert between the two types.
#[derive(Clone)]
pub struct Tensor(Storage);

#[derive(Clone)]
enum Storage {
    Host(candle_core::Tensor),
    /// A model's flat weights. While they are resident on a GPU, the values of `host` are out of date.
    Weights {
        host: candle_core::Tensor,
        residency: Arc<Residency>,
    },
    Array(Arc<DeviceArray>),
    Sum(Arc<DeviceSum>),
}

impl From<candle_core::Tensor> for Tensor {
    fn from(tensor: candle_core::Tensor) -> Self {
        Self(Storage::Host(tensor))
    }
}

impl From<DeviceArray> for Tensor {
    fn from(array: DeviceArray) -> Self {
        Self(Storage::Array(Arc::new(array)))
    }
}

impl From<DeviceSum> for Tensor {
    fn from(sum: DeviceSum) -> Self {
        Self(Storage::Sum(Arc::new(sum)))
    }
}

impl AsRef<Tensor> for Tensor {
    fn as_ref(&self) -> &Tensor {
        self
    }
}

impl Tensor {
    pub(crate) fn from_weights(variable: &Var, residency: Arc<Residency>) -> Self {
        Self(Storage::Weights { host: variable.as_tensor().clone(), residency })
    }

    /// The array on a GPU that holds the values, if any does.
    pub(crate) fn get_device_array(&self) -> Option<Arc<DeviceArray>> {
        match &self.0 {
            Storage::Host(_) | Storage::Sum(_) => None,
            Storage::Weights { host, residency } => residency.get_array(host.track_op()),
            Storage::Array(array) => Some(array.clone()),
        }
    }

    /// The sum on a GPU that this scalar stands for, if it is one.
    pub(crate) fn get_device_sum(&self) -> Option<&DeviceSum> {
        if let Storage::Sum(sum) = &self.0 { Some(sum) } else { None }
    }

    /// The same values as a candle tensor on the host, through which gradients flow. It waits for a GPU that holds them.
    pub fn to_candle(&self) -> Result<candle_core::Tensor> {
        match &self.0 {
            Storage::Host(host) => Ok(host.clone()),
            Storage::Weights { host, .. } => self.get_device_array().map_or(Ok(host.clone()), |array| array.download()),
            Storage::Array(array) => array.download(),
            Storage::Sum(sum) => sum.download(),
        }
    }

    /// A copy that gradients are taken with respect to.
    pub fn to_variable(&self) -> Result<Self> {
        Ok(Var::from_tensor(&self.detach().to_candle()?.force_contiguous()?)?.into_inner().into())
    }

    /// The same values, through which no gradient flows.
    pub fn detach(&self) -> Self {
        match &self.0 {
            Storage::Host(host) => host.detach().into(),
            Storage::Weights { host, residency } => {
                Self(Storage::Weights { host: host.detach(), residency: residency.clone() })
            }
            Storage::Array(array) => array.detach().into(),
            Storage::Sum(sum) => sum.detach().into(),
        }
    }

    /// Whether it depends on a variable.
    pub fn track_op(&self) -> bool {
        match &self.0 {
            Storage::Host(host) | Storage::Weights { host, .. } => host.track_op(),
            Storage::Array(array) => array.requires_grad(),
            Storage::Sum(sum) => sum.get_anchor().is_some(),
        }
    }

    /// The gradient of the sum of its values in each variable that it depends on.
    pub fn backward(&self) -> Result<Gradients> {
        let store = self.to_candle()?.backward()?;
        Ok(Gradients(store.get_ids().filter_map(|&id| Some((id, store.get_id(id)?.clone().into()))).collect()))
    }

    fn get_variable_id(&self) -> Option<TensorId> {
        match &self.0 {
            Storage::Host(host) | Storage::Weights { host, .. } => Some(host.id()),
            Storage::Array(_) | Storage::Sum(_) => None,
        }
    }

    /// Its shape, strides and offset.
    pub fn layout(&self) -> &Layout {
        match &self.0 {
            Storage::Host(host) | Storage::Weights { host, .. } => host.layout(),
            Storage::Array(array) => &array.layout,
            Storage::Sum(sum) => &sum.layout,
        }
    }

    /// The type of its values. On a GPU it is always `f32`.
    pub fn dtype(&self) -> DType {
        match &self.0 {
            Storage::Host(host) | Storage::Weights { host, .. } => host.dtype(),
            Storage::Array(_) | Storage::Sum(_) => DType::F32,
        }
    }

    /// The device for tensors that are combined with this one. Kernels upload their own inputs.
    pub fn device(&self) -> &Device {
        match &self.0 {
            Storage::Host(host) | Storage::Weights { host, .. } => host.device(),
            Storage::Array(_) | Storage::Sum(_) => &Device::Cpu,
        }
    }

    /// Its shape.
    pub fn shape(&self) -> &Shape {
        self.layout().shape()
    }

    /// The size of each axis.
    pub fn dims(&self) -> &[usize] {
        self.layout().dims()
    }

    /// The size of one axis.
    pub fn dim(&self, axis: impl Dim) -> Result<usize> {
        self.layout().dim(axis)
    }

    /// The size of its only axis.
    pub fn dims1(&self) -> Result<usize> {
        self.shape().dims1()
    }

    /// The sizes of its two axes.
    pub fn dims2(&self) -> Result<(usize, usize)> {
        self.shape().dims2()
    }

    /// The sizes of its three axes.
    pub fn dims3(&self) -> Result<(usize, usize, usize)> {
        self.shape().dims3()
    }

    /// The sizes of its four axes.
    pub fn dims4(&self) -> Result<(usize, usize, usize, usize)> {
        self.shape().dims4()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.dims().len()
    }

    /// The number of values.
    pub fn elem_count(&self) -> usize {
        self.shape().elem_count()
    }

    /// The stride of each axis.
    pub fn stride(&self) -> &[usize] {
        self.layout().stride()
    }

    /// Whether its values are adjacent, last axis fastest.
    pub fn is_contiguous(&self) -> bool {
        self.layout().is_contiguous()
    }
}

macro_rules! implement_format {
    ($($trait:ident),*) => {$(
        impl fmt::$trait for Tensor {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                match self.detach().to_candle() {
                    Ok(host) => fmt::$trait::fmt(&host, formatter),
                    Err(error) => write!(formatter, "Tensor[{:?}; {error}]", self.dims()),
                }
            }
        }
    )*};
}

implement_format!(Debug, Display);

/// The result of [`Tensor::backward`].
#[derive(Debug)]
pub struct Gradients(HashMap<TensorId, Tensor>);

impl Gradients {
    /// The gradient in `variable`, if the result depends on it.
    pub fn get(&self, variable: &Tensor) -> Option<&Tensor> {
        self.0.get(&variable.get_variable_id()?)
    }

    /// Takes the gradient in `variable`, if the result depends on it.
    pub fn remove(&mut self, variable: &Tensor) -> Option<Tensor> {
        self.0.remove(&variable.get_variable_id()?)
    }
}
