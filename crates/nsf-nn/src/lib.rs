//! Small networks made fast on [candle](candle_core).
//!
//! With networks this small, a tensor library spends its time on allocation and memory traffic, not on
//! arithmetic. So a model writes what happens to one row as arithmetic on [`Expr`]s, and [`fused`] runs the
//! whole expression graph, layers included, as a single differentiable operation, on the CPU or on a GPU.
//!
//! ```
//! use nsf_nn::{Activation, Builder, Device, Mlp, MlpShape, Tensor, fused};
//!
//! let mut builder = Builder::new(0);
//! let shape = MlpShape { inputs: 2, hidden: &[16], outputs: 1 };
//! let net = Mlp::new(&mut builder, "net", shape, Activation::Silu, 1.0);
//! let weights = builder.finish()?;
//!
//! let x = Tensor::new(&[[0f32, 1.], [2., 3.]], &Device::Cpu)?;
//! let loss = fused::sum(weights.tracked(), [&x], None, |[x]| (net.apply(x) - x.sum()).square())?;
//! let gradients = loss.backward()?;
//! assert_eq!(gradients.get(weights.tracked()).unwrap().dims(), [weights.count()]);
//! # Ok::<(), nsf_nn::Error>(())
//! ```

mod backend;
mod error;
pub mod fused;
mod ir;
mod nn;
pub mod store;
mod tensor;
mod train;

pub use backend::cache::Statistics;
pub use backend::context::{
    ExecutionConfig, ExecutionContext, Hardware, map_parallel, run_vectorized, synchronize_device,
};
pub use backend::cpu::simd::InstructionSet;
pub use backend::gpu::DeviceStatistics;
pub use candle_core::{D, DType, Device};
pub use error::{Error, Result};
pub use ir::Expr;
pub use nn::image::{ConvolutionConfig, ImageNetwork, ImageShape};
pub use nn::layers::{Activation, Dense, Gru, Mlp, MlpShape};
pub use nn::weights::{Builder, Parameter, Weights};
pub use nsf_base::{CancellationToken, Stream};
pub use tensor::{Gradients, Tensor};
pub use train::checkpoint::{BestValidation, CurvePoint, Report};
pub use train::config::{Schedule, TrainConfig};
pub use train::gradcheck;
pub use train::objective::{AuxiliarySchedule, LossTerm, Objective, Step, sum_terms};
pub use train::trainer::{Checkpoints, Trainer};
