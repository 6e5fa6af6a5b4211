//! Every model's loss, gradient, training steps and forecast.

use baselines::{NpOde, NpOdeConfig};
use nsf_core::parts::to_vec;
use nsf_core::*;
use nsf_nn::{Step, Weights, gradcheck};
use nsf_video::{Appearance, VideoTraining};

use crate::{GPU, baseline_models, compute_relative_error, video_models};

const STEP_COUNT: usize = 20;

/// Noisy circles at irregular times.
pub fn simulate_circles(width: usize) -> Dataset {
    let simulate_one = |seed: u64| {
        let rng = &mut Stream::new(seed);
        let times: Vec<f64> = (0..8).map(|row| 0.15 * f64::from(row) + rng.uniform(0.0, 0.04)).collect();
        let phases = times.iter().flat_map(|time| (0..width).map(move |index| time + (index as u64 + seed) as f64));
        let values = phases.map(|phase| (phase.sin() + 0.1 * rng.normal()) as f32).collect();
        Series::new(times, values, width).unwrap()
    };
    Dataset::new((0..5).map(simulate_one).collect()).unwrap()
}

/// The loss and its gradient.
fn evaluate_loss(weights: &Weights, loss: &impl Fn(&Tensor) -> Result<Tensor>) -> [Vec<f32>; 2] {
    let loss = loss(weights.tracked()).unwrap();
    [to_vec(&loss).unwrap(), to_vec(loss.backward().unwrap().get(weights.tracked()).unwrap()).unwrap()]
}

fn assert_losses_agree(name: &str, weights: &Weights, loss: impl Fn(&Tensor) -> Result<Tensor> + Sync) {
    let [expected_loss, expected_gradient] = evaluate_loss(weights, &loss);
    let [actual_loss, actual_gradient] = GPU.install(|| evaluate_loss(weights, &loss));
    let loss_error = (actual_loss[0] - expected_loss[0]).abs();
    assert!(loss_error < 1e-4 * expected_loss[0].abs().max(1.0), "{name}: {actual_loss:?} against {expected_loss:?}");
    // An array whose true gradient is zero holds only rounding errors, on the scale of the others.
    let floor = 1e-6 * expected_gradient.iter().fold(0f32, |max, value| max.max(value.abs()));
    for (array, range) in weights.names() {
        let actual = &actual_gradient[range.clone()];
        let error = compute_relative_error(actual, &expected_gradient[range.clone()]);
        let is_negligible = actual.iter().chain(&expected_gradient[range]).all(|value| value.abs() <= floor);
        assert!(error < 1e-3 || is_negligible, "{name}: the gradient of {array} has a relative error of {error}");
    }
}

/// The loss at each step, and the change of the weights, which it then undoes.
fn record_training(weights: &Weights, train: &impl Fn(Trainer) -> Result<Report>) -> [Vec<f32>; 2] {
    let initial = weights.values().unwrap();
    let config = TrainConfig { steps: STEP_COUNT, warmup: 2, learning_rate: 1e-3, ..TrainConfig::default() };
    let report = train(Trainer::new(&config, 0)).unwrap();
    assert_eq!(report.skipped, 0);
    let mut changes: Vec<f32> =
        weights.values().unwrap().iter().zip(&initial).map(|(after, before)| after - before).collect();
    // ARCTA's loss does not depend on this array, and Adam makes steps of full size from its rounding errors.
    changes[weights.range("warp.1.bias")].fill(0.0);
    weights.set(&initial).unwrap();
    [report.curve.iter().map(|point| point.loss.unwrap() as f32).collect(), changes]
}

fn assert_training_agrees(name: &str, weights: &Weights, train: impl Fn(Trainer) -> Result<Report> + Sync) {
    let [expected_losses, expected_changes] = record_training(weights, &train);
    let [actual_losses, actual_changes] = GPU.install(|| record_training(weights, &train));
    let loss_error = compute_relative_error(&actual_losses, &expected_losses);
    assert!(loss_error < 1e-3, "{name}: {actual_losses:?} against {expected_losses:?}");
    let change_error = compute_relative_error(&actual_changes, &expected_changes);
    assert!(change_error < 1e-2, "{name}: the weights' change has a relative error of {change_error}");
}

fn assert_model_matches_cpu(model: &dyn Forecaster, data: &Dataset) {
    let name = &format!("{:?}", model.describe());
    gradcheck::perturb_weights(model.weights(), 0.05, &mut Stream::new(0)).unwrap();
    model.initialise(data).unwrap();
    assert_losses_agree(name, model.weights(), |weights| model.loss(weights, data, Step::LAST, &mut Stream::new(0)));
    assert_training_agrees(name, model.weights(), |trainer| fit(model, data, trainer, None));
    let query = Query { reach: SamplingMode::Recursive, ..Query::new(&[1.3, 1.6], 5) };
    let forecast = || to_vec(&model.forecast(&data.series()[0], &query, &mut Stream::new(0)).unwrap()).unwrap();
    let error = compute_relative_error(&GPU.install(forecast), &forecast());
    assert!(error < 1e-3, "{name}: the forecast has a relative error of {error}");
}

fn shrink_flow(flow: FlowConfig) -> FlowConfig {
    let network = NetworkConfig { trunk: vec![12; 2], coupling: vec![8], couplings: 2, ..flow.network.clone() };
    FlowConfig { network, ..flow }
}

gpu_tests! {
    fn flows_match_the_cpu() {
        let mut spline = NsfConfig::default();
        spline.flow.network.spline_bins = 4;
        spline.flow.state_bounds = Some(StateBounds::cube(2.0));
        for config in [NsfConfig::paper(), spline] {
            let config = NsfConfig {
                flow: shrink_flow(config.flow),
                flow_loss: FlowLossConfig { triples: 2, bridge_updates: config.flow_loss.bridge_updates.min(1), ..config.flow_loss },
                pairs: PairsConfig { batch: 6, ..config.pairs },
            };
            assert_model_matches_cpu(&Nsf::new(3, &config, 0).unwrap(), &simulate_circles(3));
        }
    }

    fn latent_flows_match_the_cpu() {
        for config in [LatentConfig::paper(), LatentConfig::default()] {
            let config = LatentConfig {
                latent: 3,
                flow: shrink_flow(config.flow.clone()),
                encoder: EncoderConfig { width: 8, ..EncoderConfig::default() },
                decoder: DecoderConfig { hidden: vec![6], ..config.decoder.clone() },
                flow_loss: FlowLossConfig { triples: 2, bridge_updates: config.flow_loss.bridge_updates.min(1), ..config.flow_loss.clone() },
                windows: WindowsConfig { batch: 2, rows: 6, ..WindowsConfig::default() },
                ..config
            };
            assert_model_matches_cpu(&LatentNsf::new(2, &config, 0).unwrap(), &simulate_circles(2));
        }
    }

    fn filtered_and_recurrent_flows_match_the_cpu() {
        let mut filtered = FilteredConfig { rows: 4, ..FilteredConfig::default() };
        filtered.pairs.batch = 3;
        filtered.flow.network.trunk = vec![8];
        assert_model_matches_cpu(&FilteredNsf::new(2, &filtered, 0).unwrap(), &simulate_circles(2));
        let recurrent = RecurrentConfig { width: 8, code: 4, head: vec![8], rows: 6, batch: 2, ..Default::default() };
        assert_model_matches_cpu(&RecurrentNsf::new(2, &recurrent, 0).unwrap(), &simulate_circles(2));
    }

    fn baselines_match_the_cpu() {
        let data = Dataset::new(vec![baseline_models::series(4), baseline_models::series(3)]).unwrap();
        for model in baseline_models::build_models() {
            assert_model_matches_cpu(&*model, &data);
        }
    }

    fn npode_matches_the_cpu() {
        let windows = WindowsConfig { batch: 2, rows: 3, ..WindowsConfig::default() };
        let model = NpOde::new(2, &NpOdeConfig { windows, components: 2, ..NpOdeConfig::default() }, 0).unwrap();
        assert_model_matches_cpu(&model, &simulate_circles(2));
    }

    fn video_models_match_the_cpu() {
        let clips = video_models::clips(1, 3);
        let digits = video_models::digits();
        for (kind, has_sde) in [(Appearance::Convolutional, false), (Appearance::Sprites, true)] {
            let name = &format!("{kind:?}");
            let model = video_models::model(kind, 8, has_sde);
            let weights = model.latent().weights();
            assert_losses_agree(name, weights, |weights| video_models::compute_loss(&model, weights, &clips));
            let training = VideoTraining { model: &model, digits: &digits, frame_count: 2 };
            assert_training_agrees(name, weights, |trainer| trainer.run(&training));
        }
    }
}
