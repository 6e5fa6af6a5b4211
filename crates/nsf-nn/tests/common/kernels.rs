//! Evaluates kernels with their gradients, for comparisons between backends.

use nsf_nn::{Builder, DType, Device, Expr, Result, Stream, Tensor, Weights, gradcheck};

pub fn normal(shape: &[usize], seed: u64) -> Tensor {
    Tensor::from_vec(Stream::new(seed).normals(shape.iter().product()), shape, &Device::Cpu).unwrap()
}

pub fn to_vec(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

/// The output, then the gradients of the weights and of each input.
pub fn evaluate(
    dtype: DType,
    weights: &Weights,
    inputs: &[Tensor],
    body: &impl Fn(&Tensor, &[Tensor]) -> Result<Tensor>,
) -> Vec<Vec<f64>> {
    let variable = |tensor: &Tensor| tensor.to_dtype(dtype).unwrap().to_variable().unwrap();
    let (weights, inputs) = (variable(&weights.detached()), inputs.iter().map(variable).collect::<Vec<_>>());
    let output = body(&weights, &inputs).unwrap();
    let mixed = (&output * normal(output.dims(), 99).to_dtype(dtype).unwrap()).unwrap();
    let gradients = mixed.sum_all().unwrap().backward().unwrap();
    let gradient = |of: &Tensor| to_vec(gradients.get(of).unwrap_or(&of.zeros_like().unwrap()));
    [to_vec(&output), gradient(&weights)].into_iter().chain(inputs.iter().map(gradient)).collect()
}

/// Each parameter array is compared on its own scale, so that a large gradient hides no error in a small one.
pub fn assert_evaluations_agree(weights: &Weights, actual: &[Vec<f64>], expected: &[Vec<f64>], backend: &str) {
    let assert_close = |name: &str, actual: &[f64], expected: &[f64]| {
        let scale = expected.iter().fold(1f64, |max, value| max.max(value.abs()));
        let error = actual.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap_or(0.0);
        assert_eq!(actual.len(), expected.len());
        assert!(error < 2e-4 * scale, "{name} is off by {error} on a scale of {scale}, with {backend}");
    };
    assert_close("the output", &actual[0], &expected[0]);
    for (name, range) in weights.names() {
        assert_close(name, &actual[1][range.clone()], &expected[1][range]);
    }
    for (index, (actual, expected)) in actual.iter().zip(expected).skip(2).enumerate() {
        assert_close(&format!("input {index}"), actual, expected);
    }
}

pub fn finish(builder: Builder) -> Weights {
    let weights = builder.finish().unwrap();
    gradcheck::perturb_weights(&weights, 0.1, &mut Stream::new(1)).unwrap();
    weights
}

/// Uses every operation.
pub fn apply_every_operation(x: Expr, dt: Expr, learned: Expr) -> Expr {
    let (head, tail) = (x.slice(0..1), x.slice(1..x.width()));
    let positive = x.softplus() + dt.abs() + 0.1;
    let mixed = positive.log() * x.sigmoid() - positive.sqrt() / (2.0 + dt.sin()) + (-x.square()).exp() * learned;
    let chosen =
        x.less(dt) * x.cos() + x.max(dt) + dt.max(x * 0.5) + 1.0 / positive + Expr::noise(x.width()) * head.tanh();
    Expr::join(&[
        mixed.silu(),
        tail,
        chosen.sum(),
        dt - head,
        Expr::constant(&[1.0, 2.0]) * dt,
        x.bounded(2.0) * x.detach(),
    ])
}
