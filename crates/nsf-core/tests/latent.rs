//! Latent NSF on a linear-Gaussian system, where the Kalman filter is exact.

use nalgebra::{Matrix2, Vector2};
use nsf_core::parts::to_vec;
use nsf_core::*;
use nsf_nn::{Step, gradcheck};
use nsf_sde::systems::{OrnsteinUhlenbeck, simulate};

const OBSERVATION_SD: f64 = 0.5;

/// Noisy series of unequal lengths at irregular times, with a fifth of their values missing.
fn observe(count: usize, seed: u64) -> Vec<Series> {
    let rng = &mut Stream::new(seed);
    let paths = simulate(&OrnsteinUhlenbeck::default(), count, 16, |rng| rng.uniform(0.05, 0.3), &rng.split());
    let noisy = paths.into_iter().map(|path| {
        let values = path
            .states
            .iter()
            .map(|x| if rng.chance(0.2) { f32::NAN } else { (x + OBSERVATION_SD * rng.normal()) as f32 })
            .collect();
        Series::new(path.times, values, 2).unwrap().slice(0..8 + rng.below(9))
    });
    noisy.collect()
}

/// The filter's mean and covariance at the last row, and the series' log-likelihood.
fn kalman(series: &Series) -> (Vector2<f64>, Matrix2<f64>, f64) {
    let (mut mean, mut covariance, mut log_likelihood, mut before) = (Vector2::zeros(), Matrix2::zeros(), 0.0, -50.0);
    for (row, &time) in series.times().iter().enumerate() {
        let (factor, noise) = OrnsteinUhlenbeck::default().transition(0, time - std::mem::replace(&mut before, time));
        (mean, covariance) = (factor * mean, factor * covariance * factor.transpose() + noise);
        for (i, &value) in series.row(row).iter().enumerate().filter(|(_, value)| !value.is_nan()) {
            let (variance, surprise) = (covariance[(i, i)] + OBSERVATION_SD.powi(2), f64::from(value) - mean[i]);
            let gain = covariance.column(i) / variance;
            log_likelihood -= 0.5 * (surprise.powi(2) / variance + (std::f64::consts::TAU * variance).ln());
            (mean, covariance) = (mean + gain * surprise, covariance - gain * gain.transpose() * variance);
        }
    }
    (mean, covariance, log_likelihood)
}

fn small(base: LatentConfig) -> LatentConfig {
    let network =
        NetworkConfig { trunk: vec![32, 32], couplings: 1, coupling: vec![16], code: 8, ..base.flow.network.clone() };
    LatentConfig {
        latent: 3,
        flow: FlowConfig { network, ..base.flow.clone() },
        encoder: EncoderConfig { width: 32, ..EncoderConfig::default() },
        decoder: DecoderConfig { hidden: vec![], ..DecoderConfig::default() },
        flow_loss: FlowLossConfig { triples: 8, ..base.flow_loss.clone() },
        windows: WindowsConfig { batch: 32, rows: 16, ..WindowsConfig::default() },
        ..base
    }
}

fn trained(config: &LatentConfig, steps: usize) -> LatentNsf {
    let model = LatentNsf::new(2, config, 0).unwrap();
    let train = TrainConfig { steps, learning_rate: 1e-2, average_over: 300, ..TrainConfig::default() };
    assert_eq!(
        fit(&model, &Dataset::new(observe(3000, 0)).unwrap(), Trainer::new(&train, 0), None).unwrap().skipped,
        0
    );
    model
}

#[test]
fn the_plain_elbo_stays_below_the_kalman_likelihood_and_comes_near_it() {
    let elbo = ElboConfig { beta: 1.0, skip_weight: 0.0, ..ElboConfig::default() };
    let model = trained(&LatentConfig { elbo, flow_loss: FlowLossConfig::off(), ..small(LatentConfig::paper()) }, 1200);
    let (held_out, rng) = (observe(1000, 1), &mut Stream::new(0));
    let shortfall: f64 = held_out.iter().map(|series| kalman(series).2 - model.elbo(series, rng).unwrap()).sum();
    let per_row = shortfall / held_out.iter().map(Series::len).sum::<usize>() as f64;
    assert!(per_row > 0.0 && per_row < 0.4, "the ELBO is {per_row} nats a row below the likelihood");
}

#[test]
fn forecasts_are_close_to_the_filters() {
    assert_close_to_the_filter(&trained(&small(LatentConfig::default()), 2000), 0.15, 0.1);
}

/// The mean is within `sds` of the Kalman filter's, and the logarithm of the sd within `log_sd`.
fn assert_close_to_the_filter(model: &dyn Forecaster, sds: f64, log_sd: f64) {
    let rng = &mut Stream::new(0);
    for dt in [0.1, 0.4, 1.0] {
        let (mut error, mut log_ratio) = (0.0, 0.0);
        for series in observe(100, 1) {
            let ((mean, covariance, _), (factor, noise)) =
                (kalman(&series), OrnsteinUhlenbeck::default().transition(0, dt));
            let (mean, covariance) = (factor * mean, factor * covariance * factor.transpose() + noise);
            let samples =
                model.forecast(&series, &Query::new(&[series.times()[series.len() - 1] + dt], 1000), rng).unwrap();
            let [means, variances] =
                [samples.mean(0), samples.var(0)].map(|time_point| to_vec(&time_point.unwrap()).unwrap());
            for i in 0..2 {
                let variance = covariance[(i, i)] + OBSERVATION_SD.powi(2);
                error += (f64::from(means[i]) - mean[i]).powi(2) / variance / 200.0;
                log_ratio += (f64::from(variances[i]) / variance).ln().abs() / 400.0;
            }
        }
        assert!(
            error.sqrt() < sds && log_ratio < log_sd,
            "after {dt}: the mean is {} sd off, and log sd {log_ratio}",
            error.sqrt()
        );
    }
}

#[test]
fn the_filtered_model_forecasts_as_the_kalman_filter_does() {
    let model = FilteredNsf::new(2, &FilteredConfig { hidden: 0, noise: 0.3, ..FilteredConfig::default() }, 0).unwrap();
    let train = TrainConfig { steps: 2000, learning_rate: 1e-2, average_over: 300, ..TrainConfig::default() };
    fit(&model, &Dataset::new(observe(3000, 0)).unwrap(), Trainer::new(&train, 0), None).unwrap();
    assert_close_to_the_filter(&model, 0.1, 0.05);
}

#[test]
fn the_filtered_models_gradients_match_finite_differences() {
    let config = FilteredConfig {
        rows: 4,
        pairs: PairsConfig { batch: 3, ..PairsConfig::default() },
        ..FilteredConfig::default()
    };
    let (model, data) = (FilteredNsf::new(2, &config, 0).unwrap(), Dataset::new(observe(4, 0)).unwrap());
    gradcheck::perturb_weights(model.weights(), 0.05, &mut Stream::new(0)).unwrap();
    gradcheck::check_gradients(model.weights(), |weights| model.loss(weights, &data, Step::LAST, &mut Stream::new(0)))
        .unwrap();
}

#[test]
fn gradients_match_finite_differences() {
    let data = Dataset::new(observe(4, 0)).unwrap();
    for base in [LatentConfig::paper(), LatentConfig::default()] {
        let mut config = small(base);
        // The flow loss stops the gradient of its starting states, which differences cannot follow.
        (config.flow_loss, config.windows.batch, config.encoder.differences) = (FlowLossConfig::off(), 3, 1.0);
        // Longer than the shortest series.
        config.score.path_rows = Some(10);
        assert!(LatentNsf::new(2, &config, 0).unwrap_err().to_string().contains("input_bound"));
        config.flow.input_bound = Some(6.0);
        let model = LatentNsf::new(2, &config, 0).unwrap();
        gradcheck::perturb_weights(model.weights(), 0.05, &mut Stream::new(0)).unwrap();
        gradcheck::check_gradients(model.weights(), |weights| {
            model.loss(weights, &data, Step::LAST, &mut Stream::new(0))
        })
        .unwrap();
    }
}

#[test]
fn a_missing_value_is_not_a_zero_and_a_saved_model_forecasts_the_same() {
    let (model, directory) =
        (LatentNsf::new(2, &small(LatentConfig::default()), 0).unwrap(), tempfile::tempdir().unwrap());
    let forecast = |model: &LatentNsf, value: f32| {
        let history = Series::new(vec![0.0, 0.2], vec![1.0, 2.0, value, 0.5], 2).unwrap();
        to_vec(&model.forecast(&history, &Query::new(&[0.3, 2.5], 5), &mut Stream::new(0)).unwrap()).unwrap()
    };
    assert!(forecast(&model, f32::NAN).iter().all(|value| value.is_finite()));
    assert_ne!(forecast(&model, f32::NAN), forecast(&model, 0.0));
    model.save(&directory.path().join("model")).unwrap();
    assert_eq!(
        forecast(&LatentNsf::load(directory.path().join("model")).unwrap(), f32::NAN),
        forecast(&model, f32::NAN)
    );
}

/// The published model of MoCap's Setup 1 in small: no GRU, thinned windows, and several skips from each row.
fn configure_frames() -> LatentConfig {
    let base = small(LatentConfig::paper());
    LatentConfig {
        encoder: EncoderConfig { frames: Some(3), head: vec![5], missing: false, ..EncoderConfig::default() },
        elbo: ElboConfig { skip_samples: Some(2), sum_rows: true, ramp: 0.0, ..ElboConfig::default() },
        flow_loss: FlowLossConfig::off(),
        windows: WindowsConfig { batch: 3, rows: 6, stride: 2, ..WindowsConfig::default() },
        ..base
    }
}

fn build_complete_series(row_count: usize) -> Series {
    Series::new((0..row_count).map(|row| row as f64 * 0.05).collect(), Stream::new(0).normals(2 * row_count), 2)
        .unwrap()
}

#[test]
fn an_encoder_of_frames_has_correct_gradients_and_reads_only_the_last_consecutive_rows() {
    let model = LatentNsf::new(2, &configure_frames(), 0).unwrap();
    let series = build_complete_series(20);
    let data = Dataset::new(vec![series.clone()]).unwrap();
    gradcheck::perturb_weights(model.weights(), 0.05, &mut Stream::new(0)).unwrap();
    gradcheck::check_gradients(model.weights(), |weights| model.loss(weights, &data, Step::LAST, &mut Stream::new(0)))
        .unwrap();

    let infer_with_change = |row: usize| {
        let mut values = series.values().to_vec();
        values[2 * row] += 1.0;
        let history = Series::new(series.times().to_vec(), values, 2).unwrap();
        to_vec(&model.infer(&history, 1, &mut Stream::new(0)).unwrap()).unwrap()
    };
    let is_read: Vec<bool> = (15..20).map(|row| infer_with_change(row) != infer_with_change(0)).collect();
    assert_eq!(is_read, [false, false, true, true, true]);
}

#[test]
fn summed_terms_are_the_averaged_ones_times_the_rows_that_a_window_spans() {
    let data = Dataset::new(vec![build_complete_series(20)]).unwrap();
    let [summed, averaged] = [true, false].map(|sum_rows| {
        let mut config = configure_frames();
        config.elbo.sum_rows = sum_rows;
        let model = LatentNsf::new(2, &config, 0).unwrap();
        model
            .loss(model.weights().tracked(), &data, Step::LAST, &mut Stream::new(0))
            .unwrap()
            .to_scalar::<f32>()
            .unwrap()
    });
    assert!((summed / averaged - 12.0).abs() < 1e-3, "{summed} and {averaged}");
}

#[test]
fn the_curves_of_the_terms_add_up_to_that_of_the_loss() {
    let model = LatentNsf::new(2, &small(LatentConfig::default()), 0).unwrap();
    let data = Dataset::new(observe(4, 0)).unwrap();
    let report =
        fit(&model, &data, Trainer::new(&TrainConfig { steps: 3, ..TrainConfig::default() }, 0), None).unwrap();
    let point = &report.curve[2];
    assert_eq!(point.terms.len(), 5, "{point:?}");
    assert!((point.terms.values().sum::<f64>() / point.loss.unwrap() - 1.0).abs() < 1e-4, "{point:?}");
}
