//! Kernels, tensor operations and image layers, with their gradients.

use nsf_nn::{Activation, Builder, DType, Device, Expr, Gru, Mlp, MlpShape, Result, Stream, Tensor, Weights, fused};

use crate::image_cases::Case;
use crate::kernel_cases::{apply_every_operation, assert_evaluations_agree, evaluate, finish, normal, to_vec};
use crate::{GPU, compute_relative_error, open_gpu};

/// Also compares the kernel that has no backward pass, which is fused differently.
fn assert_matches_cpu(
    weights: &Weights,
    inputs: &[Tensor],
    body: impl Fn(&Tensor, &[Tensor]) -> Result<Tensor> + Sync,
) {
    let expected = evaluate(DType::F32, weights, inputs, &body);
    let mut actual = GPU.install(|| evaluate(DType::F32, weights, inputs, &body));
    assert_evaluations_agree(weights, &actual, &expected, "the GPU");
    actual[0] = GPU.install(|| to_vec(&body(&weights.detached(), inputs).unwrap()));
    assert_evaluations_agree(weights, &actual, &expected, "the GPU and no gradient");
}

fn build_mlp(inputs: usize, hidden: &[usize], outputs: usize) -> (Mlp, Weights) {
    let mut builder = Builder::new(0);
    let net = Mlp::new(&mut builder, "net", MlpShape { inputs, hidden, outputs }, Activation::Tanh, 1.0);
    (net, finish(builder))
}

/// An elementwise expression of `length` random operations on slices, joins and sums of `x`.
fn sample_expression(x: Expr, length: usize, rng: &mut Stream) -> Expr {
    let mut values = vec![x, x.at(0), Expr::full(1, 0.7)];
    for _ in 0..length {
        let a = values[values.len() - 1 - rng.below(3)];
        let b = values[rng.below(values.len())];
        let b =
            if b.width() >= a.width() && rng.chance(0.7) { b.slice(b.width() - a.width()..b.width()) } else { b.at(0) };
        let start = rng.below(a.width());
        values.push(match rng.below(10) {
            0 => a.slice(start..start + 1 + rng.below(a.width() - start)),
            1 => Expr::join(&[a, b, x]),
            2 => a.sum() * 0.3,
            3 => a.tanh(),
            4 => b * a,
            5 => a * a * 0.2,
            6 => b - a,
            7 => a.max(b + 0.1),
            8 => a * 0.5 + 0.2,
            _ => a + b,
        });
    }
    Expr::join(&values[values.len() - 3..])
}

gpu_tests! {
    fn every_operation_matches_the_cpu_on_broadcast_inputs() {
        for [outer, inner, width] in [[1, 1, 2], [3, 5, 7], [29, 11, 40]] {
            let mut builder = Builder::new(0);
            let learned = builder.vector("learned", &vec![0.5; width]);
            let inputs = [normal(&[outer, 1, width + 2], 2), normal(&[inner, 1], 3)];
            assert_matches_cpu(&finish(builder), &inputs, |weights, x| {
                let inputs = [&x[0].narrow(2, 1, width)?, &x[1]];
                fused::map(weights, inputs, Some(&mut Stream::new(4)), |[x, dt]| {
                    apply_every_operation(x, dt, learned.value())
                })
            });
        }
    }

    fn elementary_functions_are_accurate_and_keep_a_nan() {
        type Pair = (fn(Expr) -> Expr, fn(f64) -> f64);
        let pairs: [Pair; 8] = [
            (Expr::exp, f64::exp),
            (Expr::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
            (Expr::tanh, f64::tanh),
            (Expr::softplus, |x| x.exp().ln_1p()),
            (|x| x.abs().log(), |x| x.abs().ln()),
            (Expr::sin, f64::sin),
            (Expr::cos, f64::cos),
            (|x| x.max(Expr::full(1, 0.0)), |x| x.max(0.0)),
        ];
        let points: Vec<f32> = (-3000..3000).map(|index| index as f32 * 0.01 + 0.005).chain([f32::NAN]).collect();
        let x = Tensor::from_slice(&points, (points.len(), 1), &Device::Cpu).unwrap();
        let body = |[x]: [Expr; 1]| Expr::join(&pairs.map(|(function, _)| function(x)));
        let values = GPU.install(|| to_vec(&fused::map(&normal(&[1], 0), [&x], None, body).unwrap()));
        for (&x, row) in points.iter().zip(values.chunks(pairs.len())) {
            for (index, (&actual, (_, exact))) in row.iter().zip(pairs).enumerate() {
                let expected = exact(x.into());
                // An argument of 30 has a rounding error of 10⁻⁶ itself.
                let is_close = (actual - expected).abs() < 2e-6 + 4e-6 * expected.abs();
                assert!(if x.is_nan() { actual.is_nan() } else { is_close }, "function {index} at {x} is {actual}");
            }
        }
    }

    fn a_masked_infinite_slope_gives_a_finite_gradient() {
        assert_matches_cpu(&build_mlp(1, &[], 1).1, &[normal(&[20, 3], 2)], |weights, x| {
            fused::map(weights, [&x[0]], None, |[x]| x.max(Expr::full(1, 0.0)).sqrt())
        });
    }

    fn random_expressions_match_the_cpu() {
        let weights = build_mlp(1, &[], 1).1;
        for seed in 0..12 {
            assert_matches_cpu(&weights, &[normal(&[9, 5], seed)], |weights, x| {
                fused::map(weights, [&x[0]], None, |[x]| sample_expression(x, 30, &mut Stream::new(seed)))
            });
        }
    }

    fn networks_of_any_shape_match_the_cpu() {
        let rng = &mut Stream::new(0);
        // The last three need many tiles, more than workgroup memory, and several dispatches of tiles.
        let fixed_shapes = [[9000, 3, 20, 2], [5, 3500, 30, 3300], [2600, 1, 3400, 1]];
        let random_shapes: Vec<_> = (0..10).map(|_| [200, 40, 150, 20].map(|limit| 1 + rng.below(limit))).collect();
        for [row_count, inputs, hidden, outputs] in random_shapes.into_iter().chain(fixed_shapes) {
            let (net, weights) = build_mlp(inputs, &[hidden], outputs);
            let x = [normal(&[row_count, inputs], 2)];
            assert_matches_cpu(&weights, &x, |weights, x| fused::map(weights, [&x[0]], None, |[x]| net.apply(x)));
            if row_count * hidden < 100_000 {
                assert_matches_cpu(&weights, &x, |weights, x| {
                    fused::sum(weights, [&x[0]], None, |[x]| net.apply(x).tangent(&[(x, x)]).square())
                });
            }
        }
    }

    fn recurrences_match_the_cpu() {
        // The longest takes several dispatches on a software device.
        for [row_count, step_count, inputs, width] in [[1, 1, 1, 1], [7, 5, 3, 10], [70, 4, 9, 47], [2, 400, 2, 12]] {
            let mut builder = Builder::new(0);
            let gru = Gru::new(&mut builder, "gru", inputs, width);
            let weights = finish(builder);
            let x = [normal(&[row_count, width], 2), normal(&[row_count, step_count, inputs], 3)];
            let step = |h: Expr, x: Expr| gru.step(h, x + Expr::noise(inputs));
            assert_matches_cpu(&weights, &x, |weights, x| {
                fused::fold(weights, &x[0], [&x[1]], Some(&mut Stream::new(4)), |h, [x]| step(h, x))
            });
            assert_matches_cpu(&weights, &x, |weights, x| {
                fused::scan(weights, &x[0], [&x[1]], Some(&mut Stream::new(4)), |h, [x]| {
                    let rotated = Expr::join(&[h.slice(1..width), h.at(0)]);
                    (step(rotated, x), Expr::join(&[h, x.sum()]))
                })
            });
        }
    }

    fn operations_between_kernels_match_the_cpu() {
        let (net, weights) = build_mlp(4, &[], 4);
        let indices = Tensor::new(&[4u32, 0, 0, 2, 4, 4], &Device::Cpu).unwrap();
        assert_matches_cpu(&weights, &[normal(&[3, 5, 4], 2)], |weights, x| {
            let y = fused::map(weights, [&x[0]], None, |[x]| net.apply(x))?;
            let parts = [
                y.index_select(&indices, 1)?,
                y.flip(&[0, 2])?.narrow(1, 1, 3)?,
                y.get_on_dim(1, 2)?.unsqueeze(1)?.broadcast_as((3, 2, 4))?,
                y.permute((2, 0, 1))?.reshape((3, 5, 4))?,
                y.narrow(1, 0, 0)?,
                x[0].clone(),
                y.sin()?,
                Tensor::stack(&[y.get(0)?.get(1)?, y.get(2)?.get(4)?], 0)?.broadcast_left(3)?,
            ];
            let joined = Tensor::cat(&parts, 1)?;
            let sum = fused::sum(weights, [&joined.narrow(1, 1, 20)?, &joined.narrow(1, 0, 20)?], None, |[a, b]| a * b)?;
            let scalar = (((sum * 0.1)? - y.t()?.mean_all()?)? + (x[0].sum_all()? + 2.0)?)?;
            Ok(joined.broadcast_mul(&scalar.sin()?)?)
        });
    }

    fn large_host_inputs_match_the_cpu_alone_and_beside_a_device_input() {
        let (net, weights) = build_mlp(3, &[], 2);
        let strided = normal(&[50_000, 4], 2).narrow(1, 1, 2).unwrap();
        let column = normal(&[50_001, 1], 3).narrow(0, 1, 50_000).unwrap();
        let run = || {
            let first = fused::map(&weights.detached(), [&strided, &column], None, |[x, y]| net.apply(Expr::join(&[x, y])));
            let second = fused::map(&weights.detached(), [&strided, &first.unwrap(), &column], None, |[x, y, z]| x * z + y);
            to_vec(&second.unwrap())
        };
        assert!(compute_relative_error(&GPU.install(run), &run()) < 1e-5);
    }

    fn no_rows_give_an_empty_result() {
        let (net, weights) = build_mlp(2, &[], 3);
        let result = GPU.install(|| fused::map(weights.tracked(), [&normal(&[0, 2], 0)], None, |[x]| net.apply(x)));
        assert_eq!(result.unwrap().dims(), [0, 3]);
    }

    fn changed_weights_are_uploaded_again_and_unchanged_ones_are_not() {
        let (net, weights) = build_mlp(30, &[100], 2);
        let gpu = open_gpu();
        let run = || to_vec(&fused::map(&weights.detached(), [&normal(&[1, 30], 0)], None, |[x]| net.apply(x)).unwrap());
        let first = gpu.install(run);
        let uploaded_values = gpu.get_device_statistics().unwrap().uploaded_values;
        assert_eq!(gpu.install(run), first);
        assert!(gpu.get_device_statistics().unwrap().uploaded_values - uploaded_values < weights.count() / 4);
        weights.set(&vec![0.0; weights.count()]).unwrap();
        assert_eq!(gpu.install(run), [0.0; 2]);
    }

    fn an_array_too_large_for_the_device_names_the_cpu() {
        let inputs = [&normal(&[100_000, 1, 1], 0), &normal(&[1, 100_000, 1], 0)];
        let error = GPU.install(|| fused::map(&normal(&[1], 0), inputs, None, |[a, b]| a + b)).unwrap_err().to_string();
        assert!(error.contains("too little memory"), "{error}");
        assert!(error.contains("--device cpu"), "{error}");
    }

    fn image_networks_match_the_cpu() {
        let cases = (0..40).map(Case::sample).chain([3, 40].map(Case::with_every_layer));
        for (index, case) in cases.map(Result::unwrap).enumerate() {
            let expected = case.run(DType::F32).unwrap();
            for (actual, expected) in GPU.install(|| case.run(DType::F32)).unwrap().iter().zip(expected) {
                let error = compute_relative_error(actual, &expected);
                assert!(error < 1e-4, "case {index} has a relative error of {error}: {:?}", case.network);
            }
        }
    }
}
