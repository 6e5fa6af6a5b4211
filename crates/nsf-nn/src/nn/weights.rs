//! A model's weights: one flat tensor, so that a kernel takes them all at once and Adam is one pass.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use candle_core::{CpuStorage, DType, Device, InplaceOp1, Layout, Var};

use crate::backend::gpu::{Gpu, Residency, ResidentWeights};
use crate::ir::Op;
use crate::store::{Array, Arrays};
use crate::{Expr, Result, Stream, Tensor, require};

/// A named array inside the flat tensor.
#[derive(Clone, Debug)]
struct Entry {
    name: String,
    shape: Vec<usize>,
    range: Range<usize>,
    is_trainable: bool,
}

/// Allocates arrays in the flat tensor while a model is built.
#[derive(Debug)]
pub struct Builder {
    values: Vec<f32>,
    entries: Vec<Entry>,
    auxiliary_offset: Option<usize>,
    rng: Stream,
}

impl Builder {
    /// An empty model, whose first weights are sampled from `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            values: Vec::new(),
            entries: Vec::new(),
            auxiliary_offset: None,
            rng: Stream::new(seed).named("weights"),
        }
    }

    /// A learned vector that starts at `values`.
    pub fn vector(&mut self, name: &str, values: &[f64]) -> Parameter {
        let offset = self.add(name, &[values.len()], values.iter().map(|&value| value as f32));
        Parameter { offset, width: values.len(), is_trainable: true }
    }

    /// A constant vector of zeros, which the model sets from its data. It is saved with the weights, gets no gradient,
    /// and no optimiser changes it.
    pub fn buffer(&mut self, name: &str, width: usize) -> Parameter {
        let offset = self.add(name, &[width], std::iter::repeat_n(0.0, width));
        self.entries.last_mut().expect("it was just added").is_trainable = false;
        Parameter { offset, width, is_trainable: false }
    }

    /// A learned array that starts as independent uniform samples with this standard deviation.
    pub fn random(&mut self, name: &str, shape: &[usize], sd: f64) -> Parameter {
        // A stream for each name, so that adding a part leaves the others' first weights as they were.
        let mut rng = self.rng.named(name);
        let limit = sd * 3f64.sqrt();
        let width = shape.iter().product();
        Parameter {
            offset: self.add(name, shape, (0..width).map(|_| rng.uniform(-limit, limit) as f32)),
            width,
            is_trainable: true,
        }
    }

    fn add(&mut self, name: &str, shape: &[usize], values: impl Iterator<Item = f32>) -> usize {
        assert!(self.entries.iter().all(|entry| entry.name != name), "two weights are named {name}");
        let offset = self.values.len();
        self.values.extend(values);
        self.entries.push(Entry {
            name: name.to_owned(),
            shape: shape.to_vec(),
            range: offset..self.values.len(),
            is_trainable: true,
        });
        offset
    }

    /// Marks all later weights as auxiliary: their gradient is clipped apart, and they may get extra updates.
    pub fn begin_auxiliary(&mut self) {
        self.auxiliary_offset = Some(self.values.len());
    }

    /// The weights, in `f32` on the CPU.
    pub fn finish(self) -> Result<Weights> {
        let count = self.values.len();
        let variable = Var::from_vec(self.values, count, &Device::Cpu)?;
        let residency = Arc::<Residency>::default();
        Ok(Weights {
            tracked: Tensor::from_weights(&variable, residency.clone()),
            variable,
            residency,
            entries: self.entries,
            auxiliary_offset: self.auxiliary_offset.unwrap_or(count),
        })
    }
}

/// A learned vector, or a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(crate) offset: usize,
    width: usize,
    is_trainable: bool,
}

impl Parameter {
    /// Its value, inside a kernel.
    pub fn value(self) -> Expr {
        let value = Expr::push(Op::Weights { offset: self.offset }, self.width);
        if self.is_trainable { value } else { value.detach() }
    }

    pub(crate) fn get_range(self) -> Range<usize> {
        self.offset..self.offset + self.width
    }

    /// Its part of the flat `weights`, for tensor operations.
    pub fn within(self, weights: &Tensor) -> Result<Tensor> {
        let values = weights.narrow(0, self.offset, self.width)?;
        Ok(if self.is_trainable { values } else { values.detach() })
    }
}

/// All the weights of one model.
#[derive(Debug)]
pub struct Weights {
    variable: Var,
    residency: Arc<Residency>,
    /// The variable, or the array on a GPU that stands for it.
    tracked: Tensor,
    entries: Vec<Entry>,
    auxiliary_offset: usize,
}

impl Weights {
    /// The flat tensor, for a loss: gradients are taken with respect to it.
    pub fn tracked(&self) -> &Tensor {
        &self.tracked
    }

    /// The flat tensor, for sampling: no graph is kept.
    pub fn detached(&self) -> Tensor {
        self.tracked.detach()
    }

    /// How many weights there are.
    pub fn count(&self) -> usize {
        self.variable.elem_count()
    }

    /// The main weights and the auxiliary ones.
    pub(crate) fn groups(&self) -> [Range<usize>; 2] {
        [0..self.auxiliary_offset, self.auxiliary_offset..self.count()]
    }

    /// The name and the range of each array that is no buffer.
    pub(crate) fn trainable_arrays(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.names().zip(&self.entries).filter(|(_, entry)| entry.is_trainable).map(|(array, _)| array)
    }

    /// The parts of `group` between its buffers.
    pub(crate) fn split_at_buffers(&self, group: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let buffers = self.entries.iter().filter(|entry| !entry.is_trainable).map(|entry| entry.range.clone());
        let end = group.end;
        let buffers = buffers.filter(move |buffer| group.start <= buffer.start && buffer.end <= end);
        let buffers = buffers.chain(std::iter::once(end..end));
        buffers.scan(group.start, |start, buffer| Some(std::mem::replace(start, buffer.end)..buffer.start))
    }

    /// Each array's name and its range in the flat tensor.
    pub fn names(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.entries.iter().map(|entry| (entry.name.as_str(), entry.range.clone()))
    }

    /// The range of the flat tensor from the first to the last array whose name starts with `prefix`.
    pub fn range(&self, prefix: &str) -> Range<usize> {
        let ranges = self.names().filter(|(name, _)| name.starts_with(prefix)).map(|(_, range)| range);
        ranges.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// A copy of the values.
    pub fn values(&self) -> Result<Vec<f32>> {
        Ok(self.detached().to_dtype(DType::F32)?.to_vec1()?)
    }

    /// Replaces the values.
    pub fn set(&self, values: &[f32]) -> Result<()> {
        let tensor = candle_core::Tensor::from_slice(values, values.len(), self.variable.device())?;
        self.variable.set(&tensor.to_dtype(self.variable.dtype())?)?;
        Ok(self.residency.write_values(values)?)
    }

    /// Moves `f32` values to `gpu`, until the result is dropped. Every tensor of these weights follows them.
    pub(crate) fn make_resident(&self, gpu: &Arc<Gpu>) -> Result<ResidentWeights> {
        Ok(ResidentWeights::new(gpu, &self.variable, &self.residency)?)
    }

    /// Lets `change` work on the values on the host, in place if they are `f32`.
    pub(crate) fn update_in_place(&self, mut change: impl FnMut(&mut [f32])) -> Result<()> {
        if self.variable.dtype() == DType::F32 {
            return Ok(self.variable.inplace_op1(&InPlace(RefCell::new(change)))?);
        }
        let mut values = self.values()?;
        change(&mut values);
        self.set(&values)
    }

    /// Changes the precision. Kernels on anything but `f32` run on the reference backend.
    pub fn convert(&mut self, dtype: DType) -> Result<()> {
        self.variable = Var::from_tensor(&self.detached().to_dtype(dtype)?.to_candle()?)?;
        self.tracked = Tensor::from_weights(&self.variable, self.residency.clone());
        Ok(())
    }

    /// The weights as named arrays, for a file.
    pub fn to_arrays(&self) -> Result<Arrays> {
        let values = self.values()?;
        let array = |entry: &Entry| {
            (entry.name.clone(), Array { shape: entry.shape.clone(), values: values[entry.range.clone()].to_vec() })
        };
        Ok(self.entries.iter().map(array).collect())
    }

    /// Takes the values of named arrays, which must be this model's exactly.
    pub fn set_arrays(&self, arrays: &Arrays) -> Result<()> {
        require!(
            arrays.len() == self.entries.len(),
            "found {} arrays, but the model has {}",
            arrays.len(),
            self.entries.len()
        );
        let mut values = Vec::with_capacity(self.count());
        for Entry { name, shape, .. } in &self.entries {
            let found = arrays.get(name).filter(|array| array.shape == *shape);
            require!(found.is_some(), "found no array {name} of shape {shape:?}");
            values.extend(found.into_iter().flat_map(|array| &array.values));
        }
        require!(values.iter().all(|value: &f32| value.is_finite()), "some weights are not finite");
        self.set(&values)
    }
}

struct InPlace<F>(RefCell<F>);

impl<F: FnMut(&mut [f32])> InplaceOp1 for InPlace<F> {
    fn name(&self) -> &'static str {
        "change"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> candle_core::Result<()> {
        let CpuStorage::F32(values) = storage else { candle_core::bail!("only f32 weights change in place") };
        self.0.borrow_mut()(values);
        Ok(())
    }
}
