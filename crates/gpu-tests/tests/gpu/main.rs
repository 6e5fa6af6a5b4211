//! The GPU backend against the CPU backend, on the same noise.
//!
//! With an adapter, which may be a software one, run `cargo test --workspace --release --test gpu -- --ignored`.

/// Defines tests that are ignored unless this crate has the `gpu` feature.
macro_rules! gpu_tests {
    ($($test:item)*) => {$(
        #[test]
        #[cfg_attr(not(feature = "gpu"), ignore = "needs a GPU adapter")]
        $test
    )*};
}

#[path = "../../../baselines/tests/common/mod.rs"]
mod baseline_models;
#[path = "../../../nsf-nn/tests/common/images.rs"]
mod image_cases;
#[path = "../../../nsf-nn/tests/common/kernels.rs"]
mod kernel_cases;
mod models;
mod operations;
mod training;
#[path = "../../../nsf-video/tests/common/mod.rs"]
mod video_models;

use std::sync::LazyLock;

use nsf_nn::{ExecutionContext, Hardware};

fn open_gpu() -> ExecutionContext {
    ExecutionContext::on(Hardware::Gpu).unwrap()
}

/// For the tests that do not count a device's work. They share its compiled shaders.
static GPU: LazyLock<ExecutionContext> = LazyLock::new(open_gpu);

/// ‖actual − expected‖ / ‖expected‖
fn compute_relative_error<T: Copy + Into<f64>>(actual: &[T], expected: &[T]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let squared_error: f64 = actual.iter().zip(expected).map(|(&a, &b)| (a.into() - b.into()).powi(2)).sum();
    (squared_error / expected.iter().map(|&b| b.into().powi(2)).sum::<f64>().max(1e-12)).sqrt()
}
