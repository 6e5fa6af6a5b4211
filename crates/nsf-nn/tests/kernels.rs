//! The CPU backend against the reference backend, and both against finite differences.

#[path = "common/kernels.rs"]
mod common;

use common::{apply_every_operation, assert_evaluations_agree, evaluate, finish, normal, to_vec};
use nsf_nn::{
    Activation, Builder, DType, Device, ExecutionConfig, ExecutionContext, Expr, Gru, InstructionSet, Mlp, MlpShape,
    Result, Stream, Tensor, Weights, fused, gradcheck,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn assert_matches_reference(
    weights: &Weights,
    inputs: &[Tensor],
    body: impl Fn(&Tensor, &[Tensor]) -> Result<Tensor> + Sync,
) {
    let expected = evaluate(DType::F64, weights, inputs, &body);
    for set in InstructionSet::available() {
        let actual = create_context(set).install(|| evaluate(DType::F32, weights, inputs, &body));
        assert_evaluations_agree(weights, &actual, &expected, set.name());
    }
}

fn create_context(set: InstructionSet) -> ExecutionContext {
    ExecutionContext::new(ExecutionConfig { instruction_set: Some(set), ..Default::default() }).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_mlp_matches_the_reference(rows in 1..200usize, inputs in 1..40usize, hidden in 1..90usize, outputs in 1..20usize) {
        let mut builder = Builder::new(0);
        let net = Mlp::new(&mut builder, "net", MlpShape { inputs, hidden: &[hidden, hidden + 1], outputs }, Activation::Silu, 1.0);
        let (weights, x) = (finish(builder), [normal(&[rows, inputs], 2)]);
        assert_matches_reference(&weights, &x, |w, x| fused::map(w, [&x[0]], None, |[x]| net.apply(x)));
        assert_matches_reference(&weights, &x, |w, x| fused::sum(w, [&x[0]], None, |[x]| net.apply(x).square()));
    }

    #[test]
    fn a_few_rows_through_wide_layers_match_the_reference(rows in 1..18usize, steps in 1..4usize, width in 1..330usize) {
        let mut builder = Builder::new(0);
        let net = Mlp::new(&mut builder, "net", MlpShape { inputs: width, hidden: &[width + 1], outputs: width }, Activation::Tanh, 1.0);
        let (weights, x) = (finish(builder), [normal(&[rows, width], 2), normal(&[rows, steps, width], 3)]);
        assert_matches_reference(&weights, &x, |w, x| fused::fold(w, &x[0], [&x[1]], None, |h, [x]| net.apply(h + x)));
    }

    #[test]
    fn every_operation_matches_the_reference_on_broadcast_inputs(a in 1..30usize, b in 1..30usize, width in 1..12usize) {
        let mut builder = Builder::new(0);
        let learned = builder.vector("learned", &vec![0.5; width]);
        assert_matches_reference(&finish(builder), &[normal(&[a, 1, width + 2], 2), normal(&[b, 1], 3)], |w, x| {
            fused::map(w, [&x[0].narrow(2, 1, width)?, &x[1]], Some(&mut Stream::new(4)), |[x, dt]| apply_every_operation(x, dt, learned.value()))
        });
    }

    #[test]
    fn every_operation_matches_the_reference_on_a_few_rows(rows in 1..10usize, width in 1..12usize) {
        let mut builder = Builder::new(0);
        let learned = builder.vector("learned", &vec![0.5; width]);
        assert_matches_reference(&finish(builder), &[normal(&[rows, width], 2), normal(&[rows, 1], 3)], |w, x| {
            fused::map(w, [&x[0], &x[1]], Some(&mut Stream::new(4)), |[x, dt]| apply_every_operation(x, dt, learned.value()))
        });
    }

    #[test]
    fn a_long_gru_on_a_few_rows_matches_the_reference(rows in 1..17usize, inputs in 1..20usize, width in 1..40usize) {
        let mut builder = Builder::new(0);
        let gru = Gru::new(&mut builder, "gru", inputs, width);
        let (weights, x) = (finish(builder), [normal(&[rows, width], 2), normal(&[rows, 300usize.div_ceil(rows).min(140), inputs], 3)]);
        let long = || assert_matches_reference(&weights, &x, |w, x| fused::scan(w, &x[0], [&x[1]], None, |h, [x]| [gru.step(h, x); 2].into()));
        // candle walks the reference's graph by recursion.
        std::thread::scope(|scope| std::thread::Builder::new().stack_size(1 << 26).spawn_scoped(scope, long).map(drop)).unwrap();
    }

    #[test]
    fn a_long_recurrence_through_narrow_and_wide_layers_matches_the_reference(rows in 1..8usize, width in 1..20usize, hidden in 1..150usize) {
        let mut builder = Builder::new(0);
        let net = Mlp::new(&mut builder, "net", MlpShape { inputs: width, hidden: &[hidden], outputs: width }, Activation::Tanh, 0.3);
        let inputs = [normal(&[rows, width], 2), normal(&[rows, 17, width], 3)];
        let run = || assert_matches_reference(&finish(builder), &inputs, |w, x| fused::fold(w, &x[0], [&x[1]], None, |h, [x]| net.apply(h).tangent(&[(h, x)]) + net.apply(h + x)));
        std::thread::scope(|scope| std::thread::Builder::new().stack_size(1 << 26).spawn_scoped(scope, run).map(drop)).unwrap();
    }

    #[test]
    fn repeated_inputs_give_what_their_copies_give(a in 1..40usize, b in 1..40usize, turned: bool) {
        let mut builder = Builder::new(0);
        let net = Mlp::new(&mut builder, "net", MlpShape { inputs: 3, hidden: &[150, 150], outputs: 3 }, Activation::Silu, 1.0);
        let weights = finish(builder).detached();
        let inputs = [normal(&[a, 1, 3], 2), normal(&[1, b, 3], 3)].map(|x| x.broadcast_as((a, b, 3)).unwrap());
        let run = |[x, y]: [Tensor; 2]| {
            let body = |[x, y]: [Expr; 2]| net.apply(net.apply(x).tanh() * Expr::noise(3) + y) + net.apply(x + 1.0).sum();
            to_vec(&fused::map(&weights, if turned { [&y, &x] } else { [&x, &y] }, Some(&mut Stream::new(4)), body).unwrap())
        };
        let copies = run(inputs.clone().map(|x| x.force_contiguous().unwrap()));
        prop_assert!(run(inputs).iter().zip(copies).all(|(shared, copy)| (shared - copy).abs() < 1e-3));
    }

    #[test]
    fn a_gru_matches_the_reference(rows in 1..80usize, steps in 1..9usize, inputs in 1..10usize, width in 1..48usize) {
        let mut builder = Builder::new(0);
        let gru = Gru::new(&mut builder, "gru", inputs, width);
        let (weights, x) = (finish(builder), [normal(&[rows, width], 2), normal(&[rows, steps, inputs], 3)]);
        let step = |h: Expr, x: Expr| gru.step(h, x + Expr::noise(inputs));
        assert_matches_reference(&weights, &x, |w, x| fused::fold(w, &x[0], [&x[1]], Some(&mut Stream::new(4)), |h, [x]| step(h, x)));
        assert_matches_reference(&weights, &x, |w, x| {
            fused::scan(w, &x[0], [&x[1]], Some(&mut Stream::new(4)), |h, [x]| (step(h, x), Expr::join(&[h, x.sum()])))
        });
    }
}

#[test]
fn a_recurrence_too_large_to_keep_its_layers_matches_the_reference() {
    let mut builder = Builder::new(0);
    let net =
        Mlp::new(&mut builder, "net", MlpShape { inputs: 1, hidden: &[32, 2000], outputs: 1 }, Activation::Tanh, 0.3);
    let (weights, x) = (finish(builder), [normal(&[200, 1], 2), normal(&[200, 24, 1], 3)]);
    assert_matches_reference(&weights, &x, |w, x| {
        fused::fold(w, &x[0], [&x[1]], None, |h, [x]| net.apply(h + x) * 0.05 + h * 0.5)
    });
}

#[test]
fn a_recurrence_through_a_large_layer_and_thin_ones_matches_the_reference_on_any_few_rows() {
    let mut builder = Builder::new(0);
    let shape = MlpShape { inputs: 1, hidden: &[333, 341], outputs: 1 };
    let net = Mlp::new(&mut builder, "net", shape, Activation::Softplus, 0.3);
    let weights = finish(builder);
    for row_count in (1..=7).chain([41]) {
        let inputs = [normal(&[row_count, 1], 2), normal(&[row_count, 3, 1], 3)];
        assert_matches_reference(&weights, &inputs, |weights, x| {
            fused::fold(weights, &x[0], [&x[1]], None, |h, [x]| net.apply(h + x) * 0.1 + h * 0.5)
        });
    }
}

#[test]
fn a_layer_that_threads_share_gives_the_same_bytes_on_any_number_of_them() {
    let mut builder = Builder::new(0);
    let net =
        Mlp::new(&mut builder, "net", MlpShape { inputs: 3, hidden: &[437, 401], outputs: 3 }, Activation::Silu, 1.0);
    let weights = finish(builder);
    for rows in [1, 3, 7, 8, 13, 40] {
        let on = |threads: usize| {
            let body = |w: &Tensor, x: &[Tensor]| fused::map(w, [&x[0]], None, |[x]| net.apply(net.apply(x)));
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| evaluate(DType::F32, &weights, &[normal(&[rows, 3], 2)], &body))
        };
        assert!([2, 5].map(on).iter().all(|found| *found == on(1)), "{rows} rows");
    }
}

#[test]
fn gradients_match_finite_differences() {
    let mut builder = Builder::new(0);
    let gru = Gru::new(&mut builder, "gru", 3, 5);
    let net =
        Mlp::new(&mut builder, "net", MlpShape { inputs: 5, hidden: &[7], outputs: 3 }, Activation::Softplus, 1.0);
    let learned = builder.vector("learned", &[0.5; 3]);
    let (start, x) = (normal(&[6, 5], 2), normal(&[6, 4, 3], 3));
    gradcheck::check_gradients(&finish(builder), |w| {
        let states = fused::scan(w, &start, [&x], None, |h, [x]| (gru.step(h, x), h))?;
        // Without the last part, which stops a gradient on purpose.
        fused::sum(w, [&states], Some(&mut Stream::new(4)), |[h]| {
            apply_every_operation(net.apply(h), h.at(0), learned.value()).slice(0..9)
        })
    })
    .unwrap();
}

#[test]
fn the_gradient_check_notices_a_cut_gradient() {
    let mut builder = Builder::new(0);
    let learned = builder.vector("learned", &[0.5]);
    let loss =
        |w: &Tensor| fused::sum(w, [&normal(&[3, 1], 2)], None, |[x]| x * learned.value() * learned.value().detach());
    assert!(gradcheck::check_gradients(&finish(builder), loss).unwrap_err().to_string().contains("differences give"));
}

#[test]
fn a_gru_follows_its_equation() {
    let mut builder = Builder::new(0);
    let gru = Gru::new(&mut builder, "gru", 1, 1);
    let weights = builder.finish().unwrap();
    weights.set(&[0.1, 0.2, 0.3, 0.0, 0.0, 0.0, 0.4, 0.5, 0.6, 0.0, 0.0, 0.7]).unwrap();
    let one = Tensor::ones((1, 1), DType::F32, &Device::Cpu).unwrap();
    let next = fused::map(&weights.detached(), [&one], None, |[x]| gru.step(x * 2.0, x)).unwrap();
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let expected = sigmoid(1.2) * 2.0 + (1.0 - sigmoid(1.2)) * (0.3 + sigmoid(0.9) * 1.9).tanh();
    assert!((to_vec(&next)[0] - expected).abs() < 1e-6);
}

#[test]
fn ten_thousand_steps_need_no_deep_stack() {
    let mut builder = Builder::new(0);
    let rate = builder.vector("rate", &[1.0]);
    let weights = builder.finish().unwrap();
    let (start, time_steps) =
        (Tensor::new(&[[1f32]], &Device::Cpu).unwrap(), Tensor::full(1e-4f32, (10_000, 1), &Device::Cpu).unwrap());
    let end = fused::fold(weights.tracked(), &start, [&time_steps], None, |x, [dt]| x - dt * rate.value() * x).unwrap();
    let slope = to_vec(end.backward().unwrap().get(weights.tracked()).unwrap())[0];
    assert!((slope + (-1f64).exp()).abs() < 1e-3, "d/da of exp(−a) at 1 came out as {slope}");
}

#[test]
fn noise_is_standard_normal_and_never_repeats() {
    let (weights, zeros) = (normal(&[1], 0), Tensor::zeros((300, 50, 1), DType::F32, &Device::Cpu).unwrap());
    let state = zeros.narrow(1, 0, 1).unwrap().squeeze(1).unwrap();
    let mut samples = to_vec(
        &fused::scan(&weights, &state, [&zeros], Some(&mut Stream::new(0)), |h, _| (h, Expr::noise(2))).unwrap(),
    );
    let moment = |power: i32| samples.iter().map(|x| x.powi(power)).sum::<f64>() / samples.len() as f64;
    assert!(moment(1).abs() < 0.02 && (moment(2) - 1.0).abs() < 0.03 && (moment(4) - 3.0).abs() < 0.2);
    samples.sort_by(f64::total_cmp);
    samples.dedup();
    assert!(samples.len() > 29_950);
}

#[test]
fn the_noise_is_the_same_however_the_rows_are_cut_into_tiles() {
    let mut builder = Builder::new(0);
    let nets = [1, 150, 400].map(|h| {
        Mlp::new(
            &mut builder,
            &format!("net{h}"),
            MlpShape { inputs: 2, hidden: &[h, h], outputs: 2 },
            Activation::Tanh,
            1.0,
        )
    });
    let weights = builder.finish().unwrap().detached();
    for rows in 1..=20 {
        let samples = |net: &Mlp| {
            let (start, steps) = (normal(&[rows, 2], 2), normal(&[3, 1], 3));
            to_vec(
                &fused::scan(&weights, &start, [&steps], Some(&mut Stream::new(4)), |h, _| {
                    (net.apply(h), Expr::noise(2))
                })
                .unwrap(),
            )
        };
        for set in InstructionSet::available() {
            assert!(
                nets.iter().all(|net| create_context(set).install(|| samples(net)) == samples(&nets[2])),
                "{rows} rows on {}",
                set.name()
            );
        }
    }
}

#[test]
fn invalid_graphs_are_errors() {
    let (weights, x, y) = (normal(&[1], 0), normal(&[4, 3], 0), normal(&[5, 2], 0));
    let message = |result: Result<Tensor>| result.unwrap_err().to_string();
    assert!(message(fused::map(&weights, [&x, &y], None, |[x, _]| x)).contains("does not match"));
    assert!(message(fused::map(&weights, [&x], None, |[x]| x + x.slice(0..2))).contains("3 and 2"));
    assert!(message(fused::map(&weights, [&x], None, |[x]| x.slice(2..5))).contains("2..5"));
    assert!(message(fused::map(&weights, [&x], None, |[x]| x + Expr::noise(3))).contains("random stream"));
    assert_eq!(fused::map(&weights, [&normal(&[0, 3], 0)], None, |[x]| x.exp()).unwrap().dims(), [0, 3]);
}

#[test]
fn flops_count_what_runs() {
    let net =
        Mlp::new(&mut Builder::new(0), "net", MlpShape { inputs: 3, hidden: &[10], outputs: 2 }, Activation::Silu, 1.0);
    let unused = |x: Expr| (x.exp(), net.apply(x)).1;
    assert_eq!(fused::flops([3], |[x]| unused(x)).unwrap(), 2 * (30 + 20) + 12 + 10);
}

#[test]
fn tangents_match_finite_differences() {
    let mut builder = Builder::new(0);
    let net = Mlp::new(&mut builder, "net", MlpShape { inputs: 3, hidden: &[7], outputs: 3 }, Activation::Silu, 1.0);
    let weights = finish(builder).detached().to_dtype(DType::F64).unwrap();
    let inputs = [&normal(&[20, 3], 2), &normal(&[20, 3], 3)];
    let run = |h: f64, tangent: bool| {
        let body = |[x, rate]: [Expr; 2]| {
            let x = x + rate * h;
            let y = apply_every_operation(net.apply(x), x.at(0), x).slice(0..9);
            if tangent { y.tangent(&[(x, rate)]) } else { y }
        };
        to_vec(&fused::map(&weights, inputs, Some(&mut Stream::new(4)), body).unwrap())
    };
    let differences = run(1e-6, false).into_iter().zip(run(-1e-6, false)).map(|(above, below)| (above - below) / 2e-6);
    assert!(run(0.0, true).into_iter().zip(differences).all(|(exact, measured)| (exact - measured).abs() < 1e-6));
}

#[test]
fn a_network_on_broadcast_rows_runs_once() {
    let mut builder = Builder::new(0);
    let shape = MlpShape { inputs: 3, hidden: &[150, 150], outputs: 3 };
    let net = Mlp::new(&mut builder, "net", shape, Activation::Silu, 1.0);
    let weights = finish(builder).detached();
    let run = |x: Tensor| {
        let context = create_context(InstructionSet::available()[0]);
        let sample = || fused::map(&weights, [&x], Some(&mut Stream::new(4)), |[x]| net.apply(x) + Expr::noise(3));
        (to_vec(&context.install(sample).unwrap()), context.statistics())
    };
    let rows = normal(&[1, 3], 2).broadcast_as((1000, 3)).unwrap();
    let (expected, direct) = run(rows.force_contiguous().unwrap());
    let (actual, hoisted) = run(rows);
    assert_eq!([direct.launches, hoisted.launches], [1, 2]);
    assert!(100 * hoisted.flops < direct.flops, "{hoisted:?} against {direct:?}");
    assert!(actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-4));
}

#[test]
fn scalars_are_arguments_of_one_program() {
    let context = create_context(InstructionSet::available()[0]);
    let weights = normal(&[1], 0);
    let x = Tensor::ones((1, 1), DType::F32, &Device::Cpu).unwrap();
    for scalar in [2.0, 3.0, -0.5] {
        let body = |[x]: [Expr; 1]| x * scalar + Expr::constant(&[scalar, 1.0]);
        let output = context.install(|| fused::map(&weights, [&x], None, body)).unwrap();
        assert_eq!(to_vec(&output), [2.0 * scalar, scalar + 1.0]);
    }
    assert_eq!(context.statistics().compilations, 1);
    context.install(|| fused::map(&weights, [&x], None, |[x]| x.exp())).unwrap();
    assert_eq!(context.statistics().compilations, 2);
}

#[test]
fn a_context_covers_its_own_tasks_and_workers_only() {
    let context = ExecutionContext::new(ExecutionConfig { thread_count: Some(3), ..Default::default() }).unwrap();
    let launch = |_: &usize| drop(fused::map(&normal(&[1], 0), [&normal(&[2, 1], 0)], None, |[x]| x.exp()).unwrap());
    context.install(|| rayon::broadcast(|_| launch(&0)));
    context.install(|| nsf_nn::map_parallel(&[0, 1], 2, launch)).unwrap();
    launch(&0);
    assert_eq!(context.statistics().launches, 5);
}

#[test]
fn a_panic_in_a_nested_trace_leaves_the_outer_one_intact() {
    let weights = normal(&[1], 0);
    let x = Tensor::ones((1, 1), DType::F32, &Device::Cpu).unwrap();
    let output = fused::map(&weights, [&x], None, |[x]| {
        assert!(std::panic::catch_unwind(|| fused::flops([1], |_| panic!("inside a trace"))).is_err());
        x * 2.0
    });
    assert_eq!(to_vec(&output.unwrap()), [2.0]);
    assert!(std::panic::catch_unwind(|| Expr::full(1, 0.0)).is_err());
}

#[test]
fn a_row_gets_the_same_noise_in_a_batch_of_any_size() {
    let sample = |rows: usize| {
        let zeros = Tensor::zeros((rows, 1), DType::F32, &Device::Cpu).unwrap();
        to_vec(&fused::map(&normal(&[1], 0), [&zeros], Some(&mut Stream::new(4)), |_| Expr::noise(3)).unwrap())
    };
    let expected = sample(1000);
    for rows in [1, 5, 16, 17, 130, 260, 999] {
        assert_eq!(sample(rows), expected[..3 * rows], "{rows} rows");
    }
}

#[test]
fn noise_is_uncorrelated_between_elements_nodes_steps_and_rows() {
    let zeros = Tensor::zeros((20_000, 2, 1), DType::F64, &Device::Cpu).unwrap();
    let state = zeros.get_on_dim(1, 0).unwrap();
    let step = |h, _| (h, Expr::join(&[Expr::noise(3), Expr::noise(2)]));
    let samples = fused::scan(&normal(&[1], 0), &state, [&zeros], Some(&mut Stream::new(0)), step).unwrap();
    let pairs = samples.reshape((10_000, 20)).unwrap();
    for values in [pairs.clone(), ((pairs.sqr().unwrap() - 1.0).unwrap() / 2f64.sqrt()).unwrap()] {
        let covariance = to_vec(&(values.t().unwrap().matmul(&values).unwrap() / 10_000.0).unwrap());
        for (index, value) in covariance.into_iter().enumerate().filter(|(index, _)| index % 21 != 0) {
            assert!(value.abs() < 0.045, "the correlation of {} and {} is {value}", index / 20, index % 20);
        }
    }
}
