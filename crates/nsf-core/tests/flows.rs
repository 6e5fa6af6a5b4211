//! One battery for every kind of flow.

use nsf_core::parts::{Transition, from_rows, to_vec};
use nsf_core::*;
use nsf_nn::{DType, Expr, Step, fused, gradcheck};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Small versions of every flow that a state of `dim` numbers allows.
fn flows(dim: usize) -> Vec<(&'static str, FlowConfig)> {
    let network = NetworkConfig { trunk: vec![12, 12], coupling: vec![8], code: 4, ..NetworkConfig::default() };
    let (paper, shaped) = (FlowConfig::paper(10), FlowConfig { network: network.clone(), ..FlowConfig::default() });
    let known = CovariateConfig { time: true, periods: vec![0.7], controls: 0 };
    let spline = NetworkConfig { spline_bins: 5, ..network };
    let mut all = vec![
        ("paper, with time", FlowConfig { known: known.clone(), ..paper.clone() }),
        ("paper, stable", FlowConfig { state_bounds: Some(StateBounds::cube(1.0)), ..paper.clone() }),
        ("paper", paper),
        ("shaped, stable", FlowConfig { state_bounds: Some(StateBounds::cube(1.0)), ..shaped.clone() }),
        ("shaped, with time", FlowConfig { known, ..shaped.clone() }),
        ("spline", FlowConfig { network: spline.clone(), ..shaped.clone() }),
        (
            "not diffusive",
            FlowConfig { network: NetworkConfig { diffusive: false, ..spline.clone() }, ..shaped.clone() },
        ),
        ("shortest gap", FlowConfig { network: spline, shortest_gap: Some(0.25), ..shaped.clone() }),
        ("controls", FlowConfig { known: CovariateConfig { controls: 2, ..Default::default() }, ..shaped.clone() }),
        ("level-free", FlowConfig { level_free: dim, log_gap: true, ..shaped.clone() }),
        ("shaped", shaped.clone()),
    ];
    all.extend((dim >= 3).then(|| ("turning", FlowConfig { turning: vec![3.0], ..shaped })));
    all
}

/// Runs `test` on each flow, moved well away from the identity that it starts as.
fn for_each_flow(dim: usize, seed: u64, test: impl Fn(&str, &Nsf)) {
    for (name, flow) in flows(dim) {
        let config = NsfConfig {
            flow,
            flow_loss: FlowLossConfig { triples: 4, ..FlowLossConfig::paper() },
            pairs: PairsConfig { batch: 8, ..Default::default() },
        };
        let nsf = Nsf::new(dim, &config, seed).unwrap();
        gradcheck::perturb_weights(nsf.weights(), 0.15, &mut Stream::new(seed)).unwrap();
        test(name, &nsf);
    }
}

fn normal(rows: usize, width: usize, seed: u64) -> Tensor {
    from_rows(Stream::new(seed).named("test").normals(rows * width), width).unwrap()
}

/// A time with as many controls as the flow takes.
fn at(nsf: &Nsf, time: f64) -> TimePoint<'static> {
    TimePoint { time, controls: &[0.7, -0.4][..nsf.flow().config().known.controls] }
}

fn given<'a>(nsf: &'a Nsf, x: &Tensor, from: f64, dt: f64) -> ConditionalDistribution<'a> {
    nsf.given_between(x, [(at(nsf, from), at(nsf, from + dt))]).unwrap()
}

/// A kernel of the distribution from one fixed start, in `f64`, at each row of `points`.
fn in_f64(
    nsf: &Nsf,
    dt: f64,
    points: &[Vec<f64>],
    formula: impl Fn(parts::TransformedDistribution, Expr) -> Expr,
) -> Vec<Vec<f64>> {
    let (flow, mut context) = (nsf.flow(), Vec::new());
    flow.config().known.push_context(&mut context, at(nsf, 0.3), at(nsf, 0.3 + dt));
    let inputs = [
        &normal(1, flow.dim(), 5),
        &from_rows(context.clone(), context.len()).unwrap(),
        &Tensor::new(points.to_vec(), &Device::Cpu).unwrap(),
    ];
    let weights = nsf.weights().detached().to_dtype(DType::F64).unwrap();
    fused::map(&weights, inputs, None, |[x, context, point]| {
        formula(flow.distribution(x, flow.context(context)), point)
    })
    .unwrap()
    .to_vec2()
    .unwrap()
}

fn paths(dim: usize, controls: usize) -> Dataset {
    let path = |seed| {
        let rng = &mut Stream::new(seed);
        let series = Series::new(vec![0.0, 0.2, 0.3, 0.9], rng.normals(4 * dim), dim).unwrap();
        series.with_controls(rng.normals(4 * controls), controls).unwrap()
    };
    Dataset::new((0..3).map(path).collect()).unwrap()
}

#[test]
fn only_a_flow_with_controls_changes_with_them() {
    for_each_flow(2, 5, |name, nsf| {
        let x = normal(5, 2, 0);
        let compute_log_prob = |value: f32| {
            let controls = &vec![value; nsf.flow().config().known.controls];
            let span = (TimePoint { time: 0.0, controls }, TimePoint { time: 0.5, controls });
            to_vec(&nsf.given_between(&x, [span]).unwrap().log_prob(&x).unwrap()).unwrap()
        };
        assert_eq!(compute_log_prob(0.0) != compute_log_prob(1.0), name == "controls", "{name}");
    });
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_zero_gap_is_the_identity_with_finite_gradients_and_no_density(dim in 1..7usize, seed in 0..1000u64) {
        for_each_flow(dim, seed, |name, nsf| {
            let (x, flow) = (normal(20, dim, seed), nsf.flow());
            let distribution = given(nsf, &x, 0.4, 0.0);
            assert_eq!(to_vec(&distribution.sample(&mut Stream::new(1)).unwrap()).unwrap(), to_vec(&x).unwrap(), "{name}");
            assert!(distribution.log_prob(&x).unwrap_err().to_string().contains("point mass"));

            let contexts = parts::zeros(1, flow.config().known.context_width()).unwrap();
            let total = fused::sum(nsf.weights().tracked(), [&x, &contexts], Some(&mut Stream::new(1)), |[x, context]| flow.distribution(x, flow.context(context)).sample().value);
            let gradient = total.unwrap().backward().unwrap().remove(nsf.weights().tracked()).unwrap();
            assert!(to_vec(&gradient).unwrap().iter().all(|g| g.is_finite()), "{name}");
        });
    }

    #[test]
    fn the_inverse_undoes_the_flow_and_the_log_determinant_is_the_jacobians(dim in 1..7usize, seed in 0..1000u64, dt in 0.01..1.0) {
        for_each_flow(dim, seed, |name, nsf| {
            const H: f64 = 1e-6;
            let noise: Vec<f64> = Stream::new(seed).normals(dim).into_iter().map(|e| 2.0 * f64::from(e)).collect();
            let moved = |axis: usize| noise.iter().enumerate().map(|(i, e)| if i == axis { e + H } else { *e }).collect();
            let rows = in_f64(nsf, dt, &(0..=dim).map(moved).collect::<Vec<_>>(), |distribution, noise| {
                let parts::Sample { value: x, log_prob: log_p } = distribution.transform(noise);
                let parts::Sample { value: back, log_prob: log_p_back } = distribution.invert(x);
                Expr::join(&[x, back, log_p, log_p_back])
            });
            let centre = &rows[dim];
            assert!(centre[dim..].iter().zip(&noise).all(|(back, e)| (back - e).abs() < 1e-8), "{name}");
            let jacobian = nalgebra::DMatrix::from_fn(dim, dim, |i, j| (rows[j][i] - centre[i]) / H);
            let base: f64 = noise.iter().map(|e| -0.5 * (e * e + std::f64::consts::TAU.ln())).sum();
            assert!(centre[2 * dim..].iter().all(|log_p| (log_p - base + jacobian.determinant().abs().ln()).abs() < 1e-4), "{name}");
        });
    }
}

#[test]
fn the_density_integrates_to_one_and_is_the_law_of_the_draws() {
    for (dim, cells) in [(1, 2000usize), (2, 400), (3, 110)] {
        for_each_flow(dim, 1, |name, nsf| {
            let distribution =
                |rows: usize| given(nsf, &normal(1, dim, 2).broadcast_as((rows, dim)).unwrap(), 0.3, 0.4);
            let samples = to_vec(&distribution(40_000).sample(&mut Stream::new(3)).unwrap()).unwrap();
            let column = |axis: usize| samples[axis..].iter().step_by(dim).copied();
            let spans: Vec<_> = (0..dim)
                .map(|axis| (column(axis).fold(f32::MAX, f32::min) - 0.3, column(axis).fold(f32::MIN, f32::max) + 0.3))
                .collect();
            let place = |cell: usize, axis: usize| {
                spans[axis].0
                    + ((cell / cells.pow(axis as u32) % cells) as f32 + 0.5) * (spans[axis].1 - spans[axis].0)
                        / cells as f32
            };
            let grid: Vec<f32> =
                (0..cells.pow(dim as u32)).flat_map(|cell| (0..dim).map(move |axis| place(cell, axis))).collect();
            let volume: f64 = spans.iter().map(|(low, high)| f64::from(high - low) / cells as f64).product();
            let log_p = to_vec(&distribution(1).log_prob(&from_rows(grid.clone(), dim).unwrap()).unwrap()).unwrap();
            let mass = || log_p.iter().map(|&log_p| f64::from(log_p).exp() * volume);
            assert!(
                (mass().sum::<f64>() - 1.0).abs() < 5e-3,
                "{name} in {dim} dimensions has mass {}",
                mass().sum::<f64>()
            );
            let mean: f64 = mass().zip(grid.iter().step_by(dim)).map(|(mass, &y)| mass * f64::from(y)).sum();
            assert!((mean - column(0).map(f64::from).sum::<f64>() / 40_000.0).abs() < 0.03, "{name}");
        });
    }
}

#[test]
fn gradients_of_the_likelihood_and_the_flow_loss_match_finite_differences() {
    for dim in [1, 3] {
        for_each_flow(dim, 2, |name, nsf| {
            gradcheck::check_gradients(nsf.weights(), |weights| {
                nsf.loss(weights, &paths(dim, nsf.flow().config().known.controls), Step::LAST, &mut Stream::new(0))
            })
            .expect(name);
        });
    }
}

#[test]
fn a_saved_flow_loads_with_the_same_draws() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("flow.safetensors");
    for_each_flow(3, 3, |name, nsf| {
        nsf.save(&path).unwrap();
        let samples =
            |nsf: &Nsf| to_vec(&given(nsf, &normal(9, 3, 0), 0.1, 0.5).sample(&mut Stream::new(0)).unwrap()).unwrap();
        assert_eq!(samples(&Nsf::load(&path).unwrap()), samples(nsf), "{name}");
    });
    assert!(LatentNsf::load(&path).unwrap_err().to_string().contains("kind latent-nsf is needed"));

    let complete = std::fs::read(&path).unwrap();
    let at = complete.windows(17).position(|bytes| bytes == br#"format_version\":"#).unwrap() + 17;
    for (bytes, named) in [
        (complete[..complete.len() - 1].to_vec(), "damaged"),
        ([&complete[..at], b"9", &complete[at + 1..]].concat(), "upgrade"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert!(Nsf::load(&path).unwrap_err().to_string().contains(named));
    }
}

#[test]
fn only_a_flow_that_knows_the_time_changes_with_it_and_only_a_level_free_one_shifts() {
    for_each_flow(3, 4, |name, nsf| {
        let (x, y) = (normal(5, 3, 0), normal(5, 3, 1));
        let log_p = |from: f64, level: f64| {
            to_vec(&given(nsf, &(&x + level).unwrap(), from, 0.5).log_prob(&(&y + level).unwrap()).unwrap()).unwrap()
        };
        let same = |a: Vec<f32>, b: Vec<f32>| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-4 * (1.0 + b.abs()));
        assert_eq!(same(log_p(0.0, 0.0), log_p(0.25, 0.0)), !name.contains("time"), "{name}");
        assert_eq!(same(log_p(0.0, 0.0), log_p(0.0, 2.0)), name == "level-free", "{name}");
    });
}

#[test]
fn every_way_of_hopping_adds_up_a_drifting_brownian_motion() {
    // With all weights zero but the trunk's last bias, the paper's flow is dx = dt + log 2 · dW.
    let nsf =
        Nsf::new(1, &NsfConfig { flow: FlowConfig { horizon: 0.4, ..FlowConfig::paper(4) }, ..NsfConfig::paper() }, 0)
            .unwrap();
    let mut weights = vec![0.0; nsf.weights().count()];
    weights[nsf.weights().names().find(|(name, _)| *name == "flow.trunk.2.bias").unwrap().1.start] = 1.0;
    nsf.weights().set(&weights).unwrap();
    let (rng, times, rows) = (&mut Stream::new(0), [5.0, 5.1, 5.4, 5.5, 7.0], 20_000);
    let assert_law = |samples: Tensor, dt: f64| {
        let samples = samples.flatten_all().unwrap();
        let [mean, variance] = [samples.mean(0), samples.var(0)]
            .map(|time_point| f64::from(time_point.unwrap().to_scalar::<f32>().unwrap()));
        assert!(
            (mean - 2.0 - dt).abs() < 0.03 && (variance - dt * 2f64.ln().powi(2)).abs() < 0.03,
            "{mean} and {variance} after {dt}"
        );
    };
    for reach in [SamplingMode::OneStep, SamplingMode::Recursive] {
        let samples = nsf
            .forecast(&Series::new(vec![5.0], vec![2.0], 1).unwrap(), &Query { reach, ..Query::new(&times, rows) }, rng)
            .unwrap();
        times
            .iter()
            .enumerate()
            .for_each(|(index, time)| assert_law(samples.get_on_dim(1, index).unwrap(), time - 5.0));
        if reach == SamplingMode::Recursive {
            assert_law(
                ((samples.get_on_dim(1, 4).unwrap() - samples.get_on_dim(1, 2).unwrap()).unwrap() + 2.0).unwrap(),
                1.6,
            );
        }
    }
    let time_steps = from_rows([0.3, 1.0].repeat(rows), 1).unwrap();
    let samples = nsf
        .given(&from_rows(vec![2.0], 1).unwrap(), &time_steps)
        .unwrap()
        .sample_recursively(0.25, rng)
        .unwrap()
        .reshape((rows, 2))
        .unwrap();
    [0.3, 1.0].into_iter().enumerate().for_each(|(index, dt)| assert_law(samples.get_on_dim(1, index).unwrap(), dt));
    assert_eq!(nsf.flops(0.1 + 0.7 + 0.4).unwrap(), 3 * nsf.flops(0.4).unwrap());
}

#[test]
fn the_papers_flow_costs_what_the_paper_says_within_a_tenth() {
    let kflops = |config: &NsfConfig| Nsf::new(3, config, 0).unwrap().flops(1.0).unwrap() as f64 / 1e3;
    assert!((kflops(&NsfConfig::paper()) / 53.0 - 1.0).abs() < 0.1, "{}", kflops(&NsfConfig::paper()));
    assert!(kflops(&NsfConfig::default()) <= 53.0);
}

#[test]
fn bad_input_is_named() {
    let nsf = Nsf::new(3, &NsfConfig::default(), 0).unwrap();
    let (x, time_steps) = (normal(2, 3, 0), |time_steps: &[f32]| Tensor::new(time_steps, &Device::Cpu).unwrap());
    let history = Series::new(vec![1.0], vec![0.0; 3], 3).unwrap();
    let forecast = |times: &[f64]| nsf.forecast(&history, &Query::new(times, 4), &mut Stream::new(0)).map(drop);
    for (result, named) in [
        (nsf.given(&x, &time_steps(&[0.1, -0.5])).map(drop), "the gap is -0.5 in row 1"),
        (nsf.given(&x, &time_steps(&[f32::NAN])).map(drop), "the gap is NaN"),
        (nsf.given(&x, &time_steps(&[0.1; 3])).map(drop), "2 starts but 3 gaps"),
        (nsf.given(&normal(2, 4, 0), &time_steps(&[0.1])).map(drop), "[2, 4], but must be [rows, 3]"),
        (nsf.given(&x.log().unwrap(), &time_steps(&[0.1])).map(drop), "x is not finite"),
        (nsf.given(&x, &time_steps(&[0.1])).unwrap().log_prob(&normal(3, 3, 0)).map(drop), "y has 3 rows"),
        (forecast(&[0.5]), "is -0.5, but gaps must be at least 0"),
        (forecast(&[2.0, 1.5]), "times must increase"),
        (forecast(&[1e12]), "ask for a nearer time"),
        (Series::new(vec![0.0, 1.0], vec![0.0; 5], 3).map(drop), "found 5 values"),
        (nsf.loss(nsf.weights().tracked(), &paths(2, 0), Step::LAST, &mut Stream::new(0)).map(drop), "2 variables"),
        (Nsf::new(0, &NsfConfig::default(), 0).map(drop), "0 dimensions"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(named), "{message}");
    }
}

#[test]
fn recursive_sampling_applies_the_short_step_correction() {
    let network = NetworkConfig { trunk: vec![8], spline_bins: 5, diffusive: false, ..NetworkConfig::default() };
    let flow = FlowConfig { network, shortest_gap: Some(0.5), ..FlowConfig::default() };
    let nsf = Nsf::new(1, &NsfConfig { flow, ..NsfConfig::default() }, 0).unwrap();
    gradcheck::perturb_weights(nsf.weights(), 0.3, &mut Stream::new(0)).unwrap();
    let compute_mean = |samples: Tensor| samples.mean_all().unwrap().to_scalar::<f32>().unwrap();
    let starts = parts::zeros(400_000, 1).unwrap();
    let rng = &mut Stream::new(1);
    // Below shortest_gap the mean change is proportional to the time step.
    let expected = compute_mean(given(&nsf, &starts, 0.0, 0.5).sample(rng).unwrap()) / 25.0;
    let short = given(&nsf, &starts, 0.0, 0.02);
    for actual in [short.sample(rng), short.sample_recursively(1.0, rng)].map(|samples| compute_mean(samples.unwrap()))
    {
        assert!((actual - expected).abs() < 2e-3, "{actual} against {expected}");
    }
}

#[test]
fn a_stable_flow_stays_near_its_box_whatever_its_weights() {
    let find_largest_state = |flow: FlowConfig, seed: u64| {
        let nsf = Nsf::new(3, &NsfConfig { flow, ..NsfConfig::default() }, seed).unwrap();
        gradcheck::perturb_weights(nsf.weights(), 0.2, &mut Stream::new(seed)).unwrap();
        let starts = (normal(64, 3, seed) * 1000.0).unwrap();
        let ends = given(&nsf, &starts, 0.0, 1000.0).sample_recursively(0.5, &mut Stream::new(seed)).unwrap();
        to_vec(&ends).unwrap().into_iter().map(f32::abs).max_by(f32::total_cmp).unwrap()
    };
    let flows = || flows(3).into_iter().filter(|(name, _)| name.ends_with("stable"));
    for ((name, flow), seed) in flows().flat_map(|flow| (0..8).map(move |seed| (flow.clone(), seed))) {
        let largest = find_largest_state(flow, seed);
        assert!(largest < 200.0, "{name} reached {largest} with seed {seed}");
    }
    assert!(flows().all(|(_, flow)| {
        (0..8).any(|seed| {
            find_largest_state(FlowConfig { state_bounds: None, ..flow.clone() }, seed).total_cmp(&1e3).is_gt()
        })
    }));
}
