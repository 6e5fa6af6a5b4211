//! Ties device operations into candle's graph, which orders the backward pass of host and device operations alike.
//!
//! Each device value that requires a gradient has an *anchor*: a scalar on the host that depends on the anchors of
//! its operands. When candle reaches an anchor, its closure launches the operation's backward kernels. An array's
//! gradient is in a [`GradientSlot`] on the device, and its anchor's gradient is unused.

use std::sync::{Arc, Mutex};

use candle_core::{CpuStorage, CustomOp1, DType, Device, Layout, Result, Shape, Tensor};

use super::super::queue::{Buffer, lock};

/// The gradient of all of a buffer's values, from its first term until its producer takes it.
pub(super) type GradientSlot = Mutex<Option<Arc<Buffer>>>;

#[derive(Clone)]
pub(super) struct Tracking {
    pub anchor: Tensor,
    pub gradient: Arc<GradientSlot>,
}

impl Tracking {
    /// `create` makes the anchor from a function that takes the gradient.
    pub fn new(create: impl FnOnce(TakeGradient) -> Result<Option<Tensor>>) -> Result<Option<Self>> {
        let gradient = Arc::<GradientSlot>::default();
        let slot = gradient.clone();
        Ok(create(Box::new(move || lock(&slot).take()))?.map(|anchor| Self { anchor, gradient }))
    }
}

pub(super) type TakeGradient = Box<dyn Fn() -> Option<Arc<Buffer>> + Send + Sync>;

/// An operation with a given result, whose `backward` maps the result's gradient to the operand's.
struct Link<F> {
    values: Mutex<Vec<f32>>,
    shape: Shape,
    backward: F,
}

impl<F: Fn(&Tensor) -> Result<Option<Tensor>> + Send + Sync> CustomOp1 for Link<F> {
    fn name(&self) -> &'static str {
        "gpu-link"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok((CpuStorage::F32(std::mem::take(&mut lock(&self.values))), self.shape.clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        (self.backward)(gradient)
    }
}

/// A tensor of `values` that depends on `operand`. Only for a variable may `backward` return nothing.
pub(super) fn link_values(
    operand: &Tensor,
    values: Vec<f32>,
    shape: Shape,
    backward: impl Fn(&Tensor) -> Result<Option<Tensor>> + Send + Sync + 'static,
) -> Result<Tensor> {
    operand.apply_op1(Link { values: Mutex::new(values), shape, backward })
}

pub(super) fn create_zero() -> Result<Tensor> {
    Tensor::zeros((), DType::F32, &Device::Cpu)
}

/// The anchor of an operation on arrays with these anchors, if there are any. `backward` gets the anchor's gradient.
pub(in crate::backend::gpu) fn create_anchor<'a>(
    operand_anchors: impl IntoIterator<Item = &'a Tensor>,
    backward: impl Fn(f64) -> Result<()> + Send + Sync + 'static,
) -> Result<Option<Tensor>> {
    let mut anchors = operand_anchors.into_iter();
    let Some(first) = anchors.next() else { return Ok(None) };
    let operands = anchors.try_fold(first.clone(), |sum, anchor| sum + anchor)?;
    let run_backward = move |gradient: &Tensor| {
        backward(gradient.to_scalar::<f32>()?.into())?;
        create_zero().map(Some)
    };
    link_values(&operands, vec![0.0], ().into(), run_backward).map(Some)
}
