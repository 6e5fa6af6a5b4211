//! The gradient of a loss in a model's flat weights, accumulated in place.
//!
//! candle would allocate and add a tensor of all the weights for each kernel in the loss. With a small batch those
//! passes cost more than the kernels, so here each kernel adds its term to one buffer. candle's backward pass takes no
//! context argument, so the buffer is scoped to that call: it is removed when the call returns or unwinds.

use std::cell::RefCell;

use candle_core::{DType, Tensor, TensorId};
use scoped_tls::scoped_thread_local;

use crate::{Error, Result};

struct GradientSink {
    weights: TensorId,
    buffer: Vec<f32>,
    is_written: bool,
}

scoped_thread_local!(static SINK: RefCell<GradientSink>);

pub(crate) fn describe_missing_gradient() -> Error {
    Error::Invalid("the loss does not depend on the tracked weights".into())
}

/// Returns `buffer` plus the gradient of `loss` in `weights`.
pub(crate) fn accumulate_gradient(buffer: Vec<f32>, loss: &crate::Tensor, weights: &crate::Tensor) -> Result<Vec<f32>> {
    let loss = loss.to_candle()?;
    let weights = &weights.to_candle()?;
    let sink = RefCell::new(GradientSink { weights: weights.id(), buffer, is_written: false });
    let mut gradients = SINK.set(&sink, || loss.backward())?;
    let GradientSink { mut buffer, is_written, .. } = sink.into_inner();
    match gradients.remove(weights) {
        Some(other_terms) => {
            let other_terms: Vec<f32> = other_terms.to_dtype(DType::F32)?.to_vec1()?;
            buffer.iter_mut().zip(other_terms).for_each(|(sum, term)| *sum += term);
        }
        None if is_written => {}
        None => return Err(describe_missing_gradient()),
    }
    Ok(buffer)
}

/// Lets `add` add a kernel's term to the buffer of [`accumulate_gradient`]. Outside that call, returns it for candle.
pub(crate) fn add_gradient_term(weights: &Tensor, add: impl FnOnce(&mut [f32])) -> candle_core::Result<Option<Tensor>> {
    if SINK.is_set() && SINK.with(|sink| sink.borrow().weights == weights.id()) {
        SINK.with(|sink| {
            let mut sink = sink.borrow_mut();
            sink.is_written = true;
            add(&mut sink.buffer);
        });
        return Ok(None);
    }
    let mut buffer = vec![0.0; weights.elem_count()];
    add(&mut buffer);
    Tensor::from_vec(buffer, weights.shape(), weights.device()).map(Some)
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use candle_core::{CpuStorage, CustomOp1, Layout, Shape, Tensor as HostTensor};

    use super::*;
    use crate::{Activation, Builder, Device, Mlp, MlpShape, Stream, Tensor, fused};

    #[test]
    fn kernels_and_tensor_operations_add_up_to_the_reference_gradient() -> Result<()> {
        let mut builder = Builder::new(0);
        let net =
            Mlp::new(&mut builder, "net", MlpShape { inputs: 2, hidden: &[20], outputs: 2 }, Activation::Tanh, 1.0);
        let mut weights = builder.finish()?;
        let x = Tensor::from_vec(Stream::new(0).normals(200), (100, 2), &Device::Cpu)?;
        let loss = |weights: &Tensor| -> Result<Tensor> {
            let hidden = fused::map(weights, [&x], None, |[x]| net.apply(x))?;
            let scaled = (fused::sum(weights, [&hidden], None, |[h]| net.apply(h).square())? * 0.3)?;
            let halved = fused::sum(&(weights * 0.5)?, [&x], None, |[x]| net.apply(x))?;
            Ok(((scaled + halved)? + weights.sqr()?.sum_all()?)?)
        };
        let actual = accumulate_gradient(vec![0.0; weights.count()], &loss(weights.tracked())?, weights.tracked())?;
        weights.convert(DType::F64)?;
        let expected: Vec<f64> = loss(weights.tracked())?.backward()?.remove(weights.tracked()).unwrap().to_vec1()?;
        assert!(actual.iter().zip(expected).all(|(&actual, expected)| (f64::from(actual) - expected).abs() < 1e-3));
        Ok(())
    }

    struct PanicInBackward;

    impl CustomOp1 for PanicInBackward {
        fn name(&self) -> &'static str {
            "panic-in-backward"
        }

        fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
            Ok((storage.clone(), layout.shape().clone()))
        }

        fn bwd(&self, _: &HostTensor, _: &HostTensor, _: &HostTensor) -> candle_core::Result<Option<HostTensor>> {
            panic!("in the backward pass")
        }
    }

    #[test]
    fn a_caught_panic_does_not_divert_later_gradients() -> Result<()> {
        let mut builder = Builder::new(0);
        let slope = builder.vector("slope", &[1.0]);
        let weights = builder.finish()?;
        let x = Tensor::new(&[[3f32]], &Device::Cpu)?;
        let loss = fused::sum(weights.tracked(), [&x], None, |[x]| x * slope.value())?;
        let failing = loss.to_candle()?.apply_op1(PanicInBackward)?.into();
        let outcome = catch_unwind(AssertUnwindSafe(|| accumulate_gradient(vec![0.0], &failing, weights.tracked())));
        assert!(outcome.is_err());
        assert_eq!(loss.backward()?.get(weights.tracked()).unwrap().to_vec1::<f32>()?, [3.0]);
        Ok(())
    }
}
