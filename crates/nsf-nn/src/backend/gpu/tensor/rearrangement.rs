//! Differentiable copies of device arrays: made contiguous, concatenated, or indexed along an axis.

use std::sync::Arc;

use candle_core::{Layout, Result, Shape, bail};

use super::super::{Binding, Buffer, Gpu, Shader, to_words};
use super::{CopyOperation, DeviceArray, Strided};

impl DeviceArray {
    pub fn to_contiguous(&self) -> Result<Self> {
        if self.layout.is_contiguous() { Ok(self.clone()) } else { self.copy_into_parts(vec![self.clone()], 0) }
    }

    pub fn reshape(&self, shape: Shape) -> Result<Self> {
        if shape.elem_count() != self.count_values() {
            bail!("cannot reshape {:?} to {shape:?}", self.layout.shape())
        }
        let array = self.to_contiguous()?;
        Ok(array.with_layout(Layout::contiguous_with_offset(shape, array.get_offset())))
    }

    /// One or more `parts` on one device, end to end along `axis`.
    pub fn concatenate(parts: Vec<Self>, axis: usize) -> Result<Self> {
        let first = parts[0].clone();
        let get_other_sizes = |part: &Self| {
            let sizes = part.layout.dims().iter().enumerate();
            sizes.map(|(index, &size)| if index == axis { 0 } else { size }).collect::<Vec<_>>()
        };
        if let Some(part) = parts.iter().find(|part| get_other_sizes(part) != get_other_sizes(&first)) {
            bail!("cannot concatenate {:?} and {:?} along axis {axis}", first.layout.shape(), part.layout.shape())
        }
        first.copy_into_parts(parts, axis)
    }

    /// A new array of `parts`, which have the shape of `self` on all axes but `axis`.
    fn copy_into_parts(&self, parts: Vec<Self>, axis: usize) -> Result<Self> {
        let mut sizes = self.layout.dims().to_vec();
        sizes[axis] = parts.iter().map(|part| part.layout.dims()[axis]).sum();
        let result = Self::new(self.get_gpu(), self.get_gpu().allocate(sizes.iter().product())?, sizes);
        let mut layouts = Vec::new();
        let mut start = 0;
        for part in &parts {
            let layout = result.layout.narrow(axis, start, part.layout.dims()[axis])?;
            start += part.layout.dims()[axis];
            let destination = Strided { binding: result.get_binding(), layout: layout.clone() };
            CopyOperation::new(part.as_strided(), destination).dispatch(self.get_gpu())?;
            layouts.push(layout);
        }
        result.with_backward(&parts.clone(), move |gradient| {
            parts.iter().zip(&layouts).try_for_each(|(part, layout)| {
                part.add_gradient(Strided { binding: Binding::Buffer(gradient), layout: layout.clone() }, 1.0)
            })
        })
    }

    /// The entries of `axis` at `indices`.
    pub fn select_indices(&self, indices: Vec<u32>, axis: usize) -> Result<Self> {
        let source = self.to_contiguous()?;
        let mut sizes = source.layout.dims().to_vec();
        let source_count = std::mem::replace(&mut sizes[axis], indices.len());
        if let Some(index) = indices.iter().find(|&&index| index as usize >= source_count) {
            bail!("the index {index} is outside axis {axis} of {:?}", source.layout.shape())
        }
        let gather = Gather {
            outer_count: sizes[..axis].iter().product(),
            inner_count: sizes[axis + 1..].iter().product(),
            gpu: self.get_gpu().clone(),
        };
        let result = Self::new(self.get_gpu(), self.get_gpu().allocate(sizes.iter().product())?, sizes);
        let pairs = (0..).zip(indices.iter().copied()).map(|(destination, source)| IndexPair { destination, source });
        let pairs: Vec<IndexPair> = pairs.collect();
        let input = GatherOperand { buffer: &source.storage.buffer, offset: source.get_offset(), count: source_count };
        let output = GatherOperand { buffer: &result.storage.buffer, offset: 0, count: indices.len() };
        gather.dispatch(input, output, &pairs, false)?;
        result.with_backward([&source.clone()], move |gradient| {
            let Some(target) = source.get_gradient_target()? else { return Ok(()) };
            let reverse = |pair: &IndexPair| IndexPair { destination: pair.source, source: pair.destination };
            let mut pairs: Vec<IndexPair> = pairs.iter().map(reverse).collect();
            pairs.sort_by_key(|pair| pair.destination);
            let input = GatherOperand { buffer: gradient, offset: 0, count: pairs.len() };
            let output = GatherOperand { buffer: &target.buffer, offset: source.get_offset(), count: source_count };
            gather.dispatch(input, output, &pairs, target.is_accumulating)
        })
    }
}

/// Sums entries of the middle axis of `[outer_count, count, inner_count]` arrays.
struct Gather {
    gpu: Arc<Gpu>,
    outer_count: usize,
    inner_count: usize,
}

struct GatherOperand<'a> {
    buffer: &'a Buffer,
    offset: usize,
    count: usize,
}

struct IndexPair {
    destination: u32,
    source: u32,
}

impl Gather {
    /// `pairs` is sorted by destination.
    fn dispatch(
        &self,
        input: GatherOperand,
        output: GatherOperand,
        pairs: &[IndexPair],
        is_accumulating: bool,
    ) -> Result<()> {
        let mut bounds = vec![0; output.count + 1];
        pairs.iter().for_each(|pair| bounds[pair.destination as usize + 1] += 1);
        self.gpu.check_loop_iterations(bounds.iter().copied().max().unwrap_or(0) as usize)?;
        bounds[0] = bounds.len() as u32;
        (0..output.count).for_each(|index| bounds[index + 1] += bounds[index]);
        let size = self.outer_count * output.count * self.inner_count;
        let header =
            to_words![size, self.inner_count, input.offset, input.count, output.offset, output.count, is_accumulating];
        let arguments: Vec<u32> =
            header.into_iter().chain(bounds).chain(pairs.iter().map(|pair| pair.source)).collect();
        let bindings = [Binding::Host(&arguments), Binding::Buffer(input.buffer), Binding::Buffer(output.buffer)];
        self.gpu.dispatch(&Shader::Gather, Shader::count_workgroups(size), &bindings)
    }
}
