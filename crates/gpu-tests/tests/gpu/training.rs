//! The trainer on a GPU: its launches and transfers, its determinism and its checkpoints.

use std::time::{Duration, Instant};

use nsf_core::*;
use nsf_nn::{
    Builder, Checkpoints, DeviceStatistics, Error, ExecutionConfig, ExecutionContext, Hardware, Objective, Parameter,
    Step, Weights, fused,
};

use crate::kernel_cases::normal;
use crate::models::simulate_circles;
use crate::{GPU, compute_relative_error, open_gpu};

/// The flow of the Lorenz experiment, with a smaller batch.
fn build_lorenz_flow() -> Nsf {
    let mut config = NsfConfig::default();
    config.flow.network.couplings = 6;
    config.flow.input_bound = Some(5.0);
    config.flow.state_bounds = Some(StateBounds::cube(3.0));
    config.flow_loss.triples = 4;
    config.pairs.batch = 8;
    Nsf::new(3, &config, 0).unwrap()
}

fn build_small_flow() -> Nsf {
    let mut config = NsfConfig { flow_loss: FlowLossConfig::off(), ..NsfConfig::default() };
    config.flow.network = NetworkConfig { trunk: vec![16], couplings: 0, ..config.flow.network };
    config.pairs.batch = 40;
    Nsf::new(3, &config, 0).unwrap()
}

/// (slope · x − 2x)², with a buffer. At the steps that `failure` selects it is not finite.
struct Line {
    weights: Weights,
    slope: Parameter,
    failure: fn(usize) -> f64,
}

impl Line {
    fn new(failure: fn(usize) -> f64) -> Self {
        let mut builder = Builder::new(0);
        let slope = builder.vector("slope", &[0.5, -1.0]);
        builder.buffer("buffer", 1);
        let weights = builder.finish().unwrap();
        weights.set(&[0.5, -1.0, 7.0]).unwrap();
        Self { weights, slope, failure }
    }

    fn train(&self) -> Result<Report> {
        let config = TrainConfig {
            steps: 30,
            warmup: 0,
            learning_rate: 0.2,
            weight_decay: 0.1,
            average_over: 5,
            validate_every: 7,
            ..TrainConfig::default()
        };
        Trainer::new(&config, 0).run(self)
    }
}

impl Objective for Line {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn loss(&self, step: Step, _: &mut Stream) -> Result<Tensor> {
        let weights = self.weights.tracked();
        let error = fused::sum(weights, [&normal(&[6, 2], step.index as u64)], None, |[x]| {
            (x * self.slope.value() - x * 2.0).square() * (3.0 + (self.failure)(step.index))
        })?;
        // A term that the host computes from the resident weights.
        Ok((error + self.slope.within(weights)?.sqr()?.sum_all()?)?)
    }

    fn validation(&self, _: &mut Stream) -> Result<Option<f64>> {
        Ok(Some(f64::from(self.weights.values()?[0] - 1.5).abs()))
    }
}

gpu_tests! {
    fn a_lorenz_step_is_within_ten_launches_and_transfers_no_parameter() {
        let gpu = open_gpu();
        let data = simulate_circles(3);
        let model = build_lorenz_flow();
        // The work of a complete run. That of a step is the difference between two runs.
        let count_work = |steps: usize| {
            let before = gpu.get_device_statistics().unwrap();
            let config = TrainConfig { steps, average_over: 3, ..TrainConfig::default() };
            gpu.install(|| fit(&model, &data, Trainer::new(&config, 0), None)).unwrap();
            let after = gpu.get_device_statistics().unwrap();
            DeviceStatistics {
                compilations: after.compilations - before.compilations,
                launches: after.launches - before.launches,
                uploaded_values: after.uploaded_values - before.uploaded_values,
                downloads: after.downloads - before.downloads,
                downloaded_values: after.downloaded_values - before.downloaded_values,
            }
        };
        assert!(count_work(2).compilations > 0);
        let short = count_work(2);
        let long = count_work(10);
        assert_eq!(long.compilations + short.compilations, 0);
        assert!(long.launches - short.launches <= 8 * 10, "{long:?} against {short:?}");
        let transfers = |work: DeviceStatistics| work.uploaded_values + work.downloaded_values;
        let extra_transfers = transfers(long) - transfers(short);
        assert!(extra_transfers < model.weights().count(), "eight steps transfer {extra_transfers} numbers");
    }

    fn the_host_does_not_wait_between_the_kernels_of_a_latent_model() {
        let gpu = open_gpu();
        let mut config = LatentConfig { flow_loss: FlowLossConfig::off(), ..LatentConfig::paper() };
        config.windows = WindowsConfig { batch: 2, rows: 4, ..WindowsConfig::default() };
        let latent = LatentNsf::new(2, &config, 0).unwrap();
        let sde_config = baselines::LatentSdeConfig { windows: config.windows, ..Default::default() };
        let sde = baselines::LatentSde::new(2, &sde_config, 0).unwrap();
        for model in [&latent as &dyn Forecaster, &sde] {
            let data = simulate_circles(2);
            gpu.install(|| model.loss(model.weights().tracked(), &data, Step::LAST, &mut Stream::new(0))).unwrap();
        }
        assert_eq!(gpu.get_device_statistics().unwrap().downloads, 0);
    }

    fn two_runs_give_the_same_bytes() {
        let train = |thread_count| {
            let config = ExecutionConfig { hardware: Hardware::Gpu, thread_count: Some(thread_count), ..Default::default() };
            let model = build_small_flow();
            let training = TrainConfig { steps: 20, average_over: 5, ..TrainConfig::default() };
            let run = || fit(&model, &simulate_circles(3), Trainer::new(&training, 0), None);
            let report = ExecutionContext::new(config).unwrap().install(run).unwrap();
            (report.curve, model.weights().values().unwrap().into_iter().map(f32::to_bits).collect::<Vec<_>>())
        };
        assert_eq!(train(1), train(3));
    }

    fn a_checkpoint_moves_between_devices() {
        let data = simulate_circles(3);
        let config = TrainConfig { steps: 6, warmup: 0, average_over: 3, ..TrainConfig::default() };
        let cpu = ExecutionContext::on(Hardware::Cpu).unwrap();
        // One step on each context in turn, each time in a new model that has only the checkpoint.
        let train_in_turns = |contexts: [&ExecutionContext; 2]| {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("checkpoint");
            let checkpoints = Checkpoints { path, label: String::new(), every: Duration::MAX };
            for context in contexts.iter().cycle() {
                let model = build_small_flow();
                let outcome = context.install(|| {
                    let trainer = Trainer::new(&config, 0).with_checkpoints(checkpoints.clone());
                    fit(&model, &data, trainer.with_deadline(Some(Instant::now())), None)
                });
                if !matches!(outcome, Err(Error::Deadline { .. })) {
                    assert_eq!(outcome.unwrap().steps, config.steps);
                    return model.weights().values().unwrap();
                }
            }
            unreachable!("the cycle has no end")
        };
        let model = build_small_flow();
        let initial = model.weights().values().unwrap();
        GPU.install(|| fit(&model, &data, Trainer::new(&config, 0), None)).unwrap();
        let expected = model.weights().values().unwrap();
        assert_eq!(train_in_turns([&GPU, &GPU]), expected);
        let find_changes = |weights: &[f32]| weights.iter().zip(&initial).map(|(a, b)| a - b).collect::<Vec<_>>();
        let error = compute_relative_error(&find_changes(&train_in_turns([&cpu, &GPU])), &find_changes(&expected));
        assert!(error < 1e-3, "the relative error is {error}");
    }

    fn skipped_steps_decay_averages_and_validation_match_the_cpu() {
        let train = || {
            let line = Line::new(|index| if index % 4 == 1 { [f64::NAN, f64::INFINITY][index / 4 % 2] } else { 0.0 });
            (line.train().unwrap(), line.weights.values().unwrap())
        };
        let (expected_report, expected) = train();
        let (report, actual) = GPU.install(train);
        assert_eq!(report.skipped, 8);
        assert_eq!(report.best.unwrap().step, expected_report.best.unwrap().step);
        assert_eq!(actual[2], 7.0);
        assert!(compute_relative_error(&actual, &expected) < 1e-5, "{actual:?} against {expected:?}");
    }

    fn divergence_is_reported_and_leaves_the_weights_on_the_host() {
        let line = Line::new(|index| if index < 3 { 0.0 } else { f64::NAN });
        assert!(matches!(GPU.install(|| line.train()), Err(Error::Diverged { step: 23, .. })));
        assert!(line.weights.values().unwrap()[0] > 0.9);
    }
}
