//! The operations that leave a tensor on its GPU: views, copies, and linear arithmetic on sums.

use candle_core::shape::{Dim, Dims, ShapeWithOneHole};
use candle_core::{DType, Layout, Result, Shape};

use super::Tensor;
use crate::backend::gpu::{DeviceArray, DeviceSum};

impl Tensor {
    /// A view: `change_layout` of an array on a GPU, or else `on_host`.
    fn create_view(
        &self,
        change_layout: impl FnOnce(&Layout) -> Result<Layout>,
        on_host: impl FnOnce(&candle_core::Tensor) -> Result<candle_core::Tensor>,
    ) -> Result<Self> {
        match self.get_device_array() {
            Some(array) => Ok(array.with_layout(change_layout(&array.layout)?).into()),
            None => self.map_on_host(on_host),
        }
    }

    /// `length` indices of `axis`, from `start`.
    pub fn narrow(&self, axis: impl Dim, start: usize, length: usize) -> Result<Self> {
        let axis = axis.to_index(self.shape(), "narrow")?;
        self.create_view(|layout| layout.narrow(axis, start, length), |host| host.narrow(axis, start, length))
    }

    /// Views of `count` consecutive parts of `axis`. The first parts are longer if they cannot be equal.
    pub fn chunk(&self, count: usize, axis: impl Dim) -> Result<Vec<Self>> {
        Ok(self.to_candle()?.chunk(count, axis)?.into_iter().map(Self::from).collect())
    }

    /// The values with `axis` removed, if its size is 1.
    pub fn squeeze(&self, axis: impl Dim) -> Result<Self> {
        let axis = axis.to_index(self.shape(), "squeeze")?;
        let change_layout = |layout: &Layout| {
            let remove = |values: &[usize]| [&values[..axis], &values[axis + 1..]].concat();
            Ok(match layout.dims()[axis] {
                1 => Layout::new(remove(layout.dims()).into(), remove(layout.stride()), layout.start_offset()),
                _ => layout.clone(),
            })
        };
        self.create_view(change_layout, |host| host.squeeze(axis))
    }

    /// The values with a new `axis` of size 1.
    pub fn unsqueeze(&self, axis: impl Dim) -> Result<Self> {
        let axis = axis.to_index_plus_one(self.shape(), "unsqueeze")?;
        let change_layout = |layout: &Layout| {
            let insert = |values: &[usize]| [&values[..axis], &[1], &values[axis..]].concat();
            Ok(Layout::new(insert(layout.dims()).into(), insert(layout.stride()), layout.start_offset()))
        };
        self.create_view(change_layout, |host| host.unsqueeze(axis))
    }

    /// One `index` of the first axis, without that axis.
    pub fn get(&self, index: usize) -> Result<Self> {
        self.get_on_dim(0, index)
    }

    /// One `index` of `axis`, without that axis.
    pub fn get_on_dim(&self, axis: impl Dim, index: usize) -> Result<Self> {
        let axis = axis.to_index(self.shape(), "get_on_dim")?;
        self.narrow(axis, index, 1)?.squeeze(axis)
    }

    /// The values repeated to fill `shape`.
    pub fn broadcast_as(&self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = &shape.into();
        self.create_view(|layout| layout.broadcast_as(shape), |host| host.broadcast_as(shape))
    }

    /// The values repeated along new first axes of these sizes.
    pub fn broadcast_left(&self, sizes: impl Into<Shape>) -> Result<Self> {
        self.broadcast_as([sizes.into().dims(), self.dims()].concat())
    }

    /// The axes in this order.
    pub fn permute(&self, axes: impl Dims) -> Result<Self> {
        let axes = &axes.to_indexes(self.shape(), "permute")?[..];
        self.create_view(|layout| layout.permute(axes), |host| host.permute(axes))
    }

    /// Two axes exchanged.
    pub fn transpose(&self, first: impl Dim, second: impl Dim) -> Result<Self> {
        let first = first.to_index(self.shape(), "transpose")?;
        let second = second.to_index(self.shape(), "transpose")?;
        self.create_view(|layout| layout.transpose(first, second), |host| host.transpose(first, second))
    }

    /// The last two axes exchanged.
    pub fn t(&self) -> Result<Self> {
        self.transpose(candle_core::D::Minus2, candle_core::D::Minus1)
    }

    /// The same values, adjacent in memory with the last axis fastest.
    pub fn contiguous(&self) -> Result<Self> {
        match self.get_device_array() {
            _ if self.is_contiguous() => Ok(self.clone()),
            Some(array) => Ok(array.to_contiguous()?.into()),
            None => self.map_on_host(candle_core::Tensor::contiguous),
        }
    }

    /// The same values in another shape, one size of which may be `()`.
    pub fn reshape(&self, shape: impl ShapeWithOneHole) -> Result<Self> {
        let shape = shape.into_shape(self.elem_count())?;
        match self.get_device_array() {
            Some(array) => Ok(array.reshape(shape)?.into()),
            None => self.map_on_host(|host| host.reshape(shape)),
        }
    }

    /// The axes from `first` to `last`, both included, merged into one.
    pub fn flatten(&self, first: impl Dim, last: impl Dim) -> Result<Self> {
        let first = first.to_index(self.shape(), "flatten")?;
        let last = last.to_index(self.shape(), "flatten")?;
        if first >= last {
            return Ok(self.clone());
        }
        let sizes = self.dims();
        self.reshape([&sizes[..first], &[sizes[first..=last].iter().product()], &sizes[last + 1..]].concat())
    }

    /// The axes up to `last` merged into one.
    pub fn flatten_to(&self, last: impl Dim) -> Result<Self> {
        self.flatten(0, last)
    }

    /// The axes from `first` on merged into one.
    pub fn flatten_from(&self, first: impl Dim) -> Result<Self> {
        self.flatten(first, candle_core::D::Minus1)
    }

    /// All axes merged into one.
    pub fn flatten_all(&self) -> Result<Self> {
        if self.rank() == 1 { Ok(self.clone()) } else { self.reshape(self.elem_count()) }
    }

    /// The `parts`, end to end along `axis`.
    pub fn cat(parts: &[impl AsRef<Self>], axis: impl Dim) -> Result<Self> {
        let parts: Vec<&Self> = parts.iter().map(AsRef::as_ref).collect();
        match (&parts[..], parts.iter().find_map(|part| part.get_device_array())) {
            ([only], _) => Ok((*only).clone()),
            (_, Some(array)) if parts.iter().all(|part| part.dtype() == DType::F32) => {
                let axis = axis.to_index(array.layout.shape(), "cat")?;
                let arrays = parts.iter().map(|part| DeviceArray::from_tensor(array.get_gpu(), part));
                Ok(DeviceArray::concatenate(arrays.collect::<Result<_>>()?, axis)?.into())
            }
            _ => {
                let parts = parts.into_iter().map(Self::to_candle).collect::<Result<Vec<_>>>()?;
                candle_core::Tensor::cat(&parts, axis).map(Self::from)
            }
        }
    }

    /// The `parts`, along a new `axis`.
    pub fn stack(parts: &[impl AsRef<Self>], axis: impl Dim) -> Result<Self> {
        let Some(first) = parts.first() else { candle_core::bail!("stack needs at least one tensor") };
        let axis = axis.to_index_plus_one(first.as_ref().shape(), "stack")?;
        Self::cat(&parts.iter().map(|part| part.as_ref().unsqueeze(axis)).collect::<Result<Vec<_>>>()?, axis)
    }

    /// The entries of `axis` at `indices`, which has one axis.
    pub fn index_select(&self, indices: &Self, axis: impl Dim) -> Result<Self> {
        let axis = axis.to_index(self.shape(), "index_select")?;
        match self.get_device_array().filter(|_| indices.dtype() == DType::U32) {
            Some(array) => Ok(array.select_indices(indices.to_vec1()?, axis)?.into()),
            None => self.map_on_host(|host| host.index_select(&indices.to_candle()?, axis)),
        }
    }

    /// Each of `axes` in reverse order.
    pub fn flip(&self, axes: &[usize]) -> Result<Self> {
        axes.iter().try_fold(self.clone(), |tensor, &axis| {
            tensor.index_select(&Self::from_iter((0..tensor.dim(axis)? as u32).rev(), tensor.device())?, axis)
        })
    }

    /// The sum of all values, as a scalar.
    pub fn sum_all(&self) -> Result<Self> {
        match self.get_device_array() {
            Some(array) => Ok(DeviceSum::from_array(&array)?.into()),
            None => self.map_on_host(candle_core::Tensor::sum_all),
        }
    }

    /// The mean of all values, as a scalar.
    pub fn mean_all(&self) -> Result<Self> {
        self.sum_all()? / self.elem_count() as f64
    }

    /// `scale · self + shift`
    pub fn affine(&self, scale: f64, shift: f64) -> Result<Self> {
        match self.get_device_sum() {
            Some(sum) => Ok(sum.affine(scale, shift)?.into()),
            None => self.map_on_host(|host| host.affine(scale, shift)),
        }
    }

    /// The elementwise sum of two tensors of one shape.
    pub fn add(&self, other: &Self) -> Result<Self> {
        match DeviceSum::add_scalars(self, other, 1.0)? {
            Some(sum) => Ok(sum.into()),
            None => self.map_on_host(|host| host.add(&other.to_candle()?)),
        }
    }

    /// The elementwise difference of two tensors of one shape.
    pub fn sub(&self, other: &Self) -> Result<Self> {
        match DeviceSum::add_scalars(self, other, -1.0)? {
            Some(difference) => Ok(difference.into()),
            None => self.map_on_host(|host| host.sub(&other.to_candle()?)),
        }
    }

    fn map_on_host(&self, action: impl FnOnce(&candle_core::Tensor) -> Result<candle_core::Tensor>) -> Result<Self> {
        match &self.0 {
            super::Storage::Host(host) => action(host),
            _ => action(&self.to_candle()?),
        }
        .map(Self::from)
    }
}
