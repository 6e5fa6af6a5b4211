//! The flow loss on dx = −x dt + √2 dW, whose transition and bridge are known.

use nsf_core::parts::{
    Interpolation, TransformedDistribution, Transition, TransitionContext, estimate_flow_bounds, from_rows, to_vec,
};
use nsf_core::*;
use nsf_nn::{Builder, Expr, fused};

/// The exact distribution, with its variance multiplied by a factor that grows with the time step at this rate.
struct Exact(f64);

fn variance(dt: Expr) -> Expr {
    1.0 - (dt * -2.0).exp()
}

impl Transition for Exact {
    fn distribution(&self, x: Expr, context: TransitionContext) -> TransformedDistribution<'_> {
        TransformedDistribution::normal(
            x * (-context.dt).exp(),
            (variance(context.dt) * (context.dt * self.0).exp()).sqrt(),
        )
    }
}

/// The exact bridge, this many times too wide.
struct ExactBridge(f64);

impl Interpolation for ExactBridge {
    fn distribution(&self, x_i: Expr, x_k: Expr, context: TransitionContext, u: Expr) -> TransformedDistribution<'_> {
        let (first, second) = context.split(u);
        let precision = 1.0 / variance(first.dt) + (second.dt * -2.0).exp() / variance(second.dt);
        let mean =
            (x_i * (-first.dt).exp() / variance(first.dt) + x_k * (-second.dt).exp() / variance(second.dt)) / precision;
        TransformedDistribution::normal(mean, self.0 / precision.sqrt())
    }
}

/// Each bound, for many triples with a whole time step of 1 split at 0.3.
fn bounds(flow: &Exact, bridge: &ExactBridge) -> [Vec<f32>; 2] {
    let (rng, weights) = (&mut Stream::new(0), Builder::new(0).finish().unwrap().detached());
    let formula = |[x]: [Expr; 1]| {
        let context = TransitionContext::autonomous(Expr::full(1, 1.0));
        let bounds = estimate_flow_bounds(flow, bridge, x, context, Expr::full(1, 0.3));
        Expr::join(&[bounds.forward, bounds.reverse])
    };
    let both = fused::map(&weights, [&from_rows(rng.normals(200_000), 1).unwrap()], Some(rng), formula).unwrap();
    [0, 1].map(|column| to_vec(&both.get_on_dim(1, column).unwrap()).unwrap())
}

fn mean(values: Vec<f32>) -> f64 {
    values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64
}

/// KL(N(0, ratio) ‖ N(0, 1))
fn kl(ratio: f64) -> f64 {
    0.5 * (ratio - 1.0 - ratio.ln())
}

#[test]
fn it_is_zero_for_every_draw_of_the_exact_law_and_bridge() {
    assert!(bounds(&Exact(0.0), &ExactBridge(1.0)).iter().flatten().all(|bound| bound.abs() < 1e-4));
}

#[test]
fn a_wide_bridge_costs_its_own_kl() {
    let [forward, reverse] = bounds(&Exact(0.0), &ExactBridge(1.5)).map(mean);
    assert!((forward - kl(2.25)).abs() < 0.01 && (reverse - kl(1.0 / 2.25)).abs() < 0.01, "{forward} and {reverse}");
}

#[test]
fn it_bounds_the_kl_between_one_hop_and_two() {
    let variance = |dt: f64| (1.0 - (-2.0 * dt).exp()) * (2.0 * dt).exp();
    let ratio = variance(1.0) / (variance(0.3) * (-1.4f64).exp() + variance(0.7));
    let [forward, reverse] = bounds(&Exact(2.0), &ExactBridge(1.0)).map(mean);
    assert!(kl(1.0 / ratio) > 0.05 && forward > kl(ratio) && reverse > kl(1.0 / ratio), "{forward} and {reverse}");
}

#[test]
fn extra_updates_train_the_bridge_and_leave_the_flow() {
    let data = Dataset::new(vec![Series::new(vec![0.0, 0.5, 1.0], vec![0.3, -0.2, 0.6], 1).unwrap()]).unwrap();
    let moves = |bridge_updates: usize, alternating: bool| {
        let nsf = Nsf::new(
            1,
            &NsfConfig {
                flow_loss: FlowLossConfig { bridge_updates, alternating, ..Default::default() },
                ..Default::default()
            },
            0,
        )
        .unwrap();
        let before = nsf.weights().values().unwrap();
        fit(
            &nsf,
            &data,
            Trainer::new(&TrainConfig { steps: 1, warmup: 0, learning_rate: 1e-3, ..Default::default() }, 0),
            None,
        )
        .unwrap();
        let after = nsf.weights().values().unwrap();
        let largest = |part: &str| {
            nsf.weights()
                .names()
                .filter(|(name, _)| name.starts_with(part))
                .flat_map(|(_, range)| range)
                .map(|i| (after[i] - before[i]).abs())
                .fold(0.0, f32::max)
        };
        ["flow", "bridge"].map(|part| (largest(part) / 1e-3).round())
    };
    // Adam moves a weight by about the learning rate in each update.
    assert_eq!([moves(0, false), moves(3, false)], [[1.0, 1.0], [1.0, 4.0]]);
    assert_eq!([moves(0, true), moves(3, true)], [[1.0, 0.0], [1.0, 3.0]]);
}

#[test]
fn the_bridges_own_loss_gives_it_the_gradient_of_the_whole_loss() {
    let data = Dataset::new(vec![Series::new(vec![0.0, 0.5, 1.0], Stream::new(0).normals(6), 2).unwrap()]).unwrap();
    let mut config = NsfConfig::paper();
    // Both losses then sample the same pairs.
    config.pairs.batch = 2 * config.flow_loss.triples;
    let nsf = Nsf::new(2, &config, 0).unwrap();
    let weights = nsf.weights().tracked();
    let [whole, own] = [Nsf::loss, Nsf::auxiliary_loss].map(|compute_loss| {
        let loss = compute_loss(&nsf, weights, &data, nsf_nn::Step::LAST, &mut Stream::new(1)).unwrap();
        loss.backward().unwrap().get(weights).unwrap().to_vec1::<f32>().unwrap()[nsf.weights().range("bridge")].to_vec()
    });
    let largest = whole.iter().fold(0f32, |largest, value| largest.max(value.abs()));
    assert!(largest > 1e-3);
    assert!(whole.iter().zip(own).all(|(whole, own)| (whole - own).abs() < 1e-4 * largest));
}
