//! Reads the values of `f32` tensors in the host's memory.

use candle_core::{Layout, Result, Storage, Tensor, bail};

/// Lends all the values of the storage that `tensor` is a view of.
pub(crate) fn with_storage<T>(tensor: &Tensor, action: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let (storage, _) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else {
        bail!("expected a tensor on the CPU, found one on {:?}", tensor.device())
    };
    Ok(action(storage.as_slice()?))
}

/// Lends the values of `tensor`, last axis fastest. They are copied only if they are not contiguous.
pub(crate) fn with_values<T>(tensor: &Tensor, action: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let tensor = tensor.detach().contiguous()?;
    with_storage(&tensor, |storage| action(&storage[tensor.layout().start_offset()..][..tensor.elem_count()]))
}

/// Appends the view `layout` of `storage`, last axis fastest.
pub(crate) fn append_values(values: &mut Vec<f32>, storage: &[f32], layout: &Layout) {
    fn append_axes(values: &mut Vec<f32>, storage: &[f32], sizes: &[usize], strides: &[usize]) {
        match (sizes, strides) {
            ([], _) => values.push(storage[0]),
            (&[size], [1]) => values.extend(&storage[..size]),
            _ => (0..sizes[0])
                .for_each(|index| append_axes(values, &storage[index * strides[0]..], &sizes[1..], &strides[1..])),
        }
    }
    match layout.contiguous_offsets() {
        _ if layout.shape().elem_count() == 0 => {}
        Some((start, end)) => values.extend(&storage[start..end]),
        None => append_axes(values, &storage[layout.start_offset()..], layout.dims(), layout.stride()),
    }
}
