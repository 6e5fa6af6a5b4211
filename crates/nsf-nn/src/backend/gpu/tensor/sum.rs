//! A scalar whose terms are on a GPU. Losses are added and scaled in this form, with no launch and no wait.
//!
//! ```text
//! value = constant + Σ_k factor_k · Σ_i array_k[i]
//! ```
//!
//! Its anchor goes through the same linear operations, so the anchor's gradient is the scalar's own.

use candle_core::{DType, Device, Layout, Result, Tensor as HostTensor};

use super::super::Word;
use super::autograd::{create_anchor, link_values};
use super::{DeviceArray, Strided};
use crate::Tensor;

#[derive(Clone)]
pub(crate) struct SumTerm {
    pub factor: f64,
    /// Contiguous.
    pub array: DeviceArray,
}

#[derive(Clone)]
pub(crate) struct DeviceSum {
    pub terms: Vec<SumTerm>,
    pub constant: f64,
    anchor: Option<HostTensor>,
    /// That of a scalar.
    pub layout: Layout,
}

impl DeviceSum {
    /// The sum of a contiguous `array`, whose gradient is that of `anchor`.
    pub fn new(array: DeviceArray, anchor: Option<HostTensor>) -> Self {
        let terms = vec![SumTerm { factor: 1.0, array: array.detach() }];
        Self { terms, constant: 0.0, anchor, layout: Layout::contiguous(()) }
    }

    pub fn from_array(array: &DeviceArray) -> Result<Self> {
        let operand = array.clone();
        let anchor = create_anchor(array.get_anchor(), move |factor| {
            operand.add_gradient(Strided::repeat_word(&[1.0.to_word()], operand.layout.shape().clone())?, factor)
        })?;
        Ok(Self::new(array.detach().to_contiguous()?, anchor))
    }

    /// Any `f32` scalar in this form. One that is no such sum is read.
    pub fn from_scalar(scalar: &Tensor) -> Result<Self> {
        if let Some(sum) = scalar.get_device_sum() {
            return Ok(sum.clone());
        }
        let host = scalar.to_candle()?;
        let constant = host.to_scalar::<f32>()?.into();
        Ok(Self {
            terms: Vec::new(),
            constant,
            anchor: host.track_op().then_some(host),
            layout: Layout::contiguous(()),
        })
    }

    /// `first + factor · second`, if both are `f32` scalars and either is on a GPU.
    pub fn add_scalars(first: &Tensor, second: &Tensor, factor: f64) -> Result<Option<Self>> {
        let operands = [first, second];
        if operands.iter().all(|operand| operand.get_device_sum().is_none())
            || operands.iter().any(|operand| operand.rank() > 0 || operand.dtype() != DType::F32)
        {
            return Ok(None);
        }
        let mut sum = Self::from_scalar(first)?;
        let second = Self::from_scalar(second)?.affine(factor, 0.0)?;
        sum.terms.extend(second.terms);
        sum.constant += second.constant;
        sum.anchor = match (sum.anchor, second.anchor) {
            (Some(first), Some(second)) => Some((first + second)?),
            (first, second) => first.or(second),
        };
        Ok(Some(sum))
    }

    pub fn affine(&self, scale: f64, shift: f64) -> Result<Self> {
        let mut sum = self.clone();
        sum.terms.iter_mut().for_each(|term| term.factor *= scale);
        sum.constant = scale * sum.constant + shift;
        if scale != 1.0 {
            sum.anchor = sum.anchor.map(|anchor| anchor * scale).transpose()?;
        }
        Ok(sum)
    }

    pub fn get_anchor(&self) -> Option<&HostTensor> {
        self.anchor.as_ref()
    }

    pub fn detach(&self) -> Self {
        Self { anchor: None, ..self.clone() }
    }

    /// The value on the host, through which gradients flow back.
    pub fn download(&self) -> Result<HostTensor> {
        let mut value = self.constant;
        for SumTerm { factor, array } in &self.terms {
            value += factor * array.read_values()?.into_iter().map(f64::from).sum::<f64>();
        }
        match &self.anchor {
            Some(anchor) => link_values(anchor, vec![value as f32], ().into(), |gradient| Ok(Some(gradient.clone()))),
            None => HostTensor::new(value as f32, &Device::Cpu),
        }
    }
}
