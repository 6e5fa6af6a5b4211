//! The training loop: it learns, resumes exactly, ignores the thread count and survives bad steps.

use std::cell::Cell;
use std::time::Duration;

use nsf_nn::*;

/// Fits sin x, with hooks to make chosen steps fail.
struct Sine {
    net: Mlp,
    weights: Weights,
    not_finite: fn(usize) -> bool,
    stop_at: Option<usize>,
    validations: Cell<usize>,
    validation_curve: Option<fn(usize) -> f64>,
}

fn sine() -> Sine {
    let mut builder = Builder::new(0);
    let net =
        Mlp::new(&mut builder, "net", MlpShape { inputs: 1, hidden: &[48, 48], outputs: 1 }, Activation::Tanh, 1.0);
    Sine {
        net,
        weights: builder.finish().unwrap(),
        not_finite: |_| false,
        stop_at: None,
        validations: Cell::new(0),
        validation_curve: None,
    }
}

impl Objective for Sine {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn loss(&self, step: Step, rng: &mut Stream) -> Result<Tensor> {
        require!(self.stop_at != Some(step.index), "stopped");
        let x = Tensor::from_vec(rng.normals(1000), (1000, 1), &Device::Cpu)?;
        let factor = if (self.not_finite)(step.index) { f64::NAN } else { 1e-3 };
        fused::sum(self.weights.tracked(), [&x], None, |[x]| (self.net.apply(x) - x.sin()).square() * factor)
    }

    fn validation(&self, _: &mut Stream) -> Result<Option<f64>> {
        self.validations.set(self.validations.get() + 1);
        Ok(self.validation_curve.map(|curve| curve(self.validations.get())))
    }
}

fn config() -> TrainConfig {
    TrainConfig { steps: 300, learning_rate: 1e-2, warmup: 10, average_over: 20, ..TrainConfig::default() }
}

#[test]
fn it_learns_the_same_weights_on_any_number_of_threads() {
    let on = |threads: usize| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let sine = sine();
            let report = Trainer::new(&config(), 1).run(&sine).unwrap();
            assert!(report.curve.last().unwrap().loss.unwrap() < 5e-3);
            sine.weights.values().unwrap()
        })
    };
    assert!(on(1) == on(2) && on(1) == on(5));
}

#[test]
fn a_resumed_run_ends_where_an_unbroken_one_does() {
    let directory = tempfile::tempdir().unwrap();
    let checkpoints =
        Checkpoints { path: directory.path().join("checkpoint"), label: "sine".into(), every: Duration::ZERO };
    let config = TrainConfig { steps: 40, ..config() };
    let trainer = |seed| Trainer::new(&config, seed).with_checkpoints(checkpoints.clone());
    trainer(1).run(&Sine { stop_at: Some(17), ..sine() }).unwrap_err();
    assert!(trainer(2).run(&sine()).unwrap_err().to_string().contains("other data, settings or seed"));

    // It would stop at step 3 if it began again.
    let (resumed, unbroken) = (Sine { stop_at: Some(3), ..sine() }, sine());
    let curves =
        [trainer(1).run(&resumed), Trainer::new(&config, 1).run(&unbroken)].map(|report| report.unwrap().curve);
    assert_eq!(curves[0], curves[1]);
    assert_eq!(resumed.weights.values().unwrap(), unbroken.weights.values().unwrap());
}

#[test]
fn a_bad_step_is_skipped_and_a_run_of_them_is_an_error() {
    let flaky = Sine { not_finite: |step| step % 10 == 0, ..sine() };
    assert_eq!(Trainer::new(&config(), 1).run(&flaky).unwrap().skipped, 30);
    assert!(flaky.weights.values().unwrap().iter().all(|w| w.is_finite()));
    let error = Trainer::new(&config(), 1).run(&Sine { not_finite: |step| step > 50, ..sine() }).unwrap_err();
    assert!(error.to_string().contains("lower the learning rate"), "{error}");
}

#[test]
fn validation_keeps_the_best_weights_and_stops_early() {
    let config = TrainConfig { validate_every: 10, patience: 2, schedule: Schedule::Constant, ..config() };
    let validated = Sine { validation_curve: Some(|count| (count as f64 - 3.0).abs()), ..sine() };
    let report = Trainer::new(&config, 1).run(&validated).unwrap();
    assert_eq!((report.best, report.steps), (Some(BestValidation { step: 30, loss: 0.0 }), 50));
    let short = sine();
    Trainer::new(&TrainConfig { steps: 30, ..config }, 1).run(&short).unwrap();
    assert_eq!(validated.weights.values().unwrap(), short.weights.values().unwrap());
}

#[test]
fn schedules_rise_to_the_peak_and_end_at_the_final_rate() {
    for (schedule, halfway) in [(Schedule::Cosine, 0.505), (Schedule::Exponential, 0.1)] {
        let config = TrainConfig { steps: 110, warmup: 9, learning_rate: 1.0, schedule, ..TrainConfig::default() };
        for (step, rate) in [(0, 0.1), (9, 1.0), (59, halfway), (109, 0.01)] {
            assert!((config.rate(step) - rate).abs() < 1e-12, "{schedule:?} at {step}");
        }
    }
}

#[test]
fn a_snapshot_has_the_result_of_a_shorter_run_and_leaves_training_unchanged() {
    let config = TrainConfig { steps: 40, schedule: Schedule::Constant, ..config() };
    let [observed, unobserved, shorter] = [sine(), sine(), sine()];
    let mut snapshots = Vec::new();
    let trainer = Trainer::new(&config, 1)
        .with_snapshots(&[25], |_| observed.weights.values().map(|values| snapshots.push(values)));
    trainer.run(&observed).unwrap();
    Trainer::new(&config, 1).run(&unobserved).unwrap();
    Trainer::new(&TrainConfig { steps: 25, ..config }, 1).run(&shorter).unwrap();
    assert_eq!(snapshots, [shorter.weights.values().unwrap()]);
    assert_eq!(observed.weights.values().unwrap(), unobserved.weights.values().unwrap());
}
