//! Gathers the inputs of a launch in one buffer, so that every fused shader has the same bindings.

use std::sync::Arc;

use candle_core::{Layout, Result, Tensor as HostTensor};

use super::super::queue::MAX_INLINE_SIZE;
use super::super::tensor::{CopyOperation, Strided};
use super::super::{Binding, Buffer, DeviceArray, Gpu, to_words};
use crate::Tensor;
use crate::backend::KernelLaunch;
use crate::backend::host::{append_values, with_storage, with_values};

/// The offset of an array in its buffer, and its strides along the outer axis, the inner axis and the steps.
#[derive(Clone, Copy)]
pub(super) struct Port(pub [u32; 4]);

impl Port {
    /// `layout` has three axes, the last of them contiguous. With one step, that step serves for all.
    pub fn new(launch: &KernelLaunch, layout: &Layout) -> Self {
        let inner_stride = if layout.dims()[1] == 1 { 0 } else { layout.stride()[1] };
        let [row_stride, step_stride] =
            if launch.program.is_recurrence() { [0, inner_stride] } else { [inner_stride, 0] };
        Self(to_words![layout.start_offset(), layout.stride()[0], row_stride, step_stride])
    }
}

enum Values {
    Host(Vec<f32>),
    Device(Buffer),
}

pub(super) struct Inputs {
    values: Values,
    pub ports: Vec<Port>,
    /// By input, if it requires a gradient.
    pub tracked: Vec<Option<DeviceArray>>,
}

/// `input` with one index of each axis along which it is broadcast.
fn remove_repeats(input: &Tensor) -> Result<Tensor> {
    let mut axes = (0..2).filter(|&axis| input.stride()[axis] == 0 && input.dims()[axis] > 1);
    axes.try_fold(input.detach(), |tensor, axis| tensor.narrow(axis, 0, 1))
}

fn concatenate_values(tensors: &[HostTensor]) -> Result<Vec<f32>> {
    let mut values = Vec::with_capacity(tensors.iter().map(HostTensor::elem_count).sum());
    for tensor in tensors {
        with_storage(tensor, |storage| append_values(&mut values, storage, tensor.layout()))?;
    }
    Ok(values)
}

/// Writes `inputs` end to end from the start of `buffer`. Small ones go with a dispatch, which submits nothing.
fn write_host_inputs(gpu: &Gpu, inputs: &[HostTensor], buffer: &Buffer) -> Result<()> {
    let size: usize = inputs.iter().map(HostTensor::elem_count).sum();
    if size <= MAX_INLINE_SIZE {
        let values = concatenate_values(inputs)?;
        let [source, destination] = [Binding::Host(bytemuck::cast_slice(&values)), Binding::Buffer(buffer)]
            .map(|binding| Strided { binding, layout: Layout::contiguous(size) });
        return CopyOperation::new(source, destination).dispatch(gpu);
    }
    let mut offset = 0;
    for input in inputs.iter().filter(|input| input.elem_count() > 0) {
        with_values(input, |values| gpu.write(buffer, offset, bytemuck::cast_slice(values)))??;
        offset += input.elem_count();
    }
    Ok(())
}

impl Inputs {
    pub fn new(gpu: &Arc<Gpu>, launch: &KernelLaunch, inputs: &[Tensor]) -> Result<Self> {
        let mut layouts = vec![Layout::contiguous(()); inputs.len()];
        let mut tracked = vec![None; inputs.len()];
        let mut host_inputs = Vec::new();
        let mut host_size = 0;
        let mut device_inputs = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            if input.track_op() {
                tracked[index] = Some(DeviceArray::from_tensor(gpu, input)?);
            }
            let distinct = remove_repeats(&tracked[index].clone().map_or_else(|| input.clone(), Tensor::from))?;
            if let Some(array) = distinct.get_device_array().filter(|array| array.is_on(gpu)) {
                device_inputs.push((index, array));
                continue;
            }
            layouts[index] = Layout::contiguous_with_offset(distinct.shape(), host_size);
            host_size += distinct.elem_count();
            host_inputs.push(distinct.to_candle()?);
        }

        let mut size = host_size;
        for (index, array) in &device_inputs {
            layouts[*index] = Layout::contiguous_with_offset(array.layout.shape(), size);
            size += array.count_values();
        }
        let values = if device_inputs.is_empty() && host_size <= MAX_INLINE_SIZE {
            Values::Host(concatenate_values(&host_inputs)?)
        } else {
            let buffer = gpu.allocate(size)?;
            write_host_inputs(gpu, &host_inputs, &buffer)?;
            for (index, array) in &device_inputs {
                let destination = Strided { binding: Binding::Buffer(&buffer), layout: layouts[*index].clone() };
                CopyOperation::new(array.as_strided(), destination).dispatch(gpu)?;
            }
            Values::Device(buffer)
        };
        let create_port =
            |(layout, input): (&Layout, &Tensor)| Ok(Port::new(launch, &layout.broadcast_as(input.shape())?));
        Ok(Self { values, ports: layouts.iter().zip(inputs).map(create_port).collect::<Result<_>>()?, tracked })
    }

    pub fn get_binding(&self) -> Binding<'_> {
        match &self.values {
            Values::Host(values) => Binding::Host(bytemuck::cast_slice(values)),
            Values::Device(buffer) => Binding::Buffer(buffer),
        }
    }
}
