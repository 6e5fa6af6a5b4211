//! A strided copy that sums over the axes along which its destination is broadcast.
//!
//! ```text
//! destination[i] (+)= factor · Σ_j source[i, j]
//! ```

use candle_core::{Layout, Result, bail};

use super::super::{Binding, Buffer, Gpu, Shader, Word, to_words};

/// The most axes of each kind that the shader takes, after adjacent ones are merged.
const MAX_AXIS_COUNT: usize = 4;

/// A view of a binding.
pub(crate) struct Strided<'a> {
    pub binding: Binding<'a>,
    pub layout: Layout,
}

/// The two views have one shape, and different buffers.
pub(crate) struct CopyOperation<'a> {
    pub source: Strided<'a>,
    pub destination: Strided<'a>,
    pub factor: f64,
    pub is_accumulating: bool,
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    source_stride: usize,
    destination_stride: usize,
}

/// Appends `axis`, or merges it with the last of `axes` where the two are contiguous in both views.
fn push_axis(axes: &mut Vec<Axis>, axis: Axis) {
    match axes.last_mut() {
        Some(last)
            if last.source_stride == axis.size * axis.source_stride
                && last.destination_stride == axis.size * axis.destination_stride =>
        {
            *last = Axis { size: last.size * axis.size, ..axis }
        }
        _ => axes.push(axis),
    }
}

impl<'a> CopyOperation<'a> {
    /// A plain copy.
    pub fn new(source: Strided<'a>, destination: Strided<'a>) -> Self {
        Self { source, destination, factor: 1.0, is_accumulating: false }
    }

    pub fn fill_zeros(gpu: &Gpu, buffer: &Buffer, size: usize) -> Result<()> {
        let source = Strided::repeat_word(&[0], size.into())?;
        let destination = Strided { binding: Binding::Buffer(buffer), layout: Layout::contiguous(size) };
        CopyOperation::new(source, destination).dispatch(gpu)
    }

    pub fn dispatch(&self, gpu: &Gpu) -> Result<()> {
        let source = &self.source.layout;
        let destination = &self.destination.layout;
        if source.shape().elem_count() == 0 {
            return Ok(());
        }
        let mut kept_axes = Vec::new();
        let mut summed_axes = Vec::new();
        for (index, &size) in source.dims().iter().enumerate().filter(|(_, size)| **size != 1) {
            let axis =
                Axis { size, source_stride: source.stride()[index], destination_stride: destination.stride()[index] };
            push_axis(if axis.destination_stride == 0 { &mut summed_axes } else { &mut kept_axes }, axis);
        }
        if kept_axes.len().max(summed_axes.len()) > MAX_AXIS_COUNT {
            bail!("a GPU copies views of at most {MAX_AXIS_COUNT} axes, but one has {source:?}; use --device cpu")
        }
        let [size, term_count] = [&kept_axes, &summed_axes].map(|axes| axes.iter().map(|axis| axis.size).product());
        gpu.check_loop_iterations(term_count)?;

        let mut arguments = Vec::with_capacity(32);
        for axes in [kept_axes, summed_axes] {
            let padding = Axis { size: 1, source_stride: 0, destination_stride: 0 };
            let padded = || std::iter::repeat_n(padding, MAX_AXIS_COUNT - axes.len()).chain(axes.iter().copied());
            arguments.extend(padded().map(|axis| axis.size.to_word()));
            arguments.extend(padded().map(|axis| axis.source_stride.to_word()));
            arguments.extend(padded().map(|axis| axis.destination_stride.to_word()));
        }
        arguments.extend(to_words![
            size,
            term_count,
            source.start_offset(),
            destination.start_offset(),
            self.factor,
            self.is_accumulating
        ]);
        let bindings = [Binding::Host(&arguments), self.source.binding, self.destination.binding];
        gpu.dispatch(&Shader::Copy, Shader::count_workgroups(size), &bindings)
    }
}

impl<'a> Strided<'a> {
    /// One word in every position of `shape`.
    pub fn repeat_word(word: &'a [u32; 1], shape: candle_core::Shape) -> Result<Self> {
        Ok(Self { binding: Binding::Host(word), layout: Layout::contiguous(()).broadcast_as(shape)? })
    }
}
