//! Default fits, against transition distributions that are known exactly.

mod common;

use std::f64::consts::{PI, TAU};

use common::{
    accumulate, create_observations, create_regular, create_request, fit_default, list_forecasts, sample_paths,
    sample_random_walk,
};
use nsf_base::statistics::{mean, variance};
use nsf_forecast::{Ahead, Kind, Model, Observations, Record, Request, Settings, Span, Stream};
use nsf_sde::systems::{CoxIngersollRoss, DoubleWell, GeometricBrownian, Lorenz, OrnsteinUhlenbeck, System, simulate};

/// Paths of 100 rows, whose time steps are up to `max_dt`.
fn simulate_paths(system: &dyn System, path_count: usize, max_dt: f64, seed: u64) -> Observations {
    let paths = simulate(system, path_count, 100, |rng| max_dt * rng.uniform(0.1, 1.0), &Stream::new(seed));
    let records =
        (0..).zip(paths).map(|(index, path)| Record::new(&format!("{seed}-{index}"), path.times, path.states));
    create_observations(records.collect())
}

fn assert_scores(model: &Model, fresh: &Observations, true_nll: f64, tolerance: f64) {
    let scores = model.score(fresh, None).unwrap().model;
    println!("{}: {:.4} nats over the truth", model.summary().model, scores.nll - true_nll);
    assert!((scores.nll - true_nll).abs() < tolerance, "{scores:?} against {true_nll}\n{}", model.summary());
    assert!((0.88..0.92).contains(&scores.coverage90), "{scores:?}");
}

fn assert_learned(system: &dyn System) -> Model {
    let fresh = simulate_paths(system, 100, 0.5, 1);
    let log_densities = fresh.records().iter().flat_map(|Record { times, values, .. }| {
        let states: Vec<&[f64]> = values.chunks(system.dim()).collect();
        (1..times.len())
            .map(move |i| system.log_density(states[i - 1], times[i - 1], times[i] - times[i - 1], states[i]).unwrap())
    });
    let model = fit_default(&simulate_paths(system, 200, 0.5, 0));
    assert_scores(&model, &fresh, -mean(log_densities), 0.01 * system.dim() as f64);
    model
}

#[test]
fn three_diffusions_are_learned_to_a_hundredth_of_a_nat() {
    assert_learned(&OrnsteinUhlenbeck::default());
    assert_learned(&GeometricBrownian::default());
    assert_learned(&CoxIngersollRoss::default());
}

#[test]
fn the_double_well_is_learned_with_both_peaks() {
    let model = assert_learned(&DoubleWell::default());
    let history = create_observations(vec![Record::new("a", vec![0.0], vec![0.0])]);
    let ends = sample_paths(&model, &history, &create_request(5.0, 5.0));
    let get_fraction = |center: f64| mean(ends.iter().map(|x| f64::from((x - center).abs() < 0.25)));
    assert!(
        get_fraction(-1.0).min(get_fraction(1.0)) > 1.5 * get_fraction(0.0),
        "{:?}",
        [-1.0, 0.0, 1.0].map(get_fraction)
    );
}

/// dx = −x dt + √2 dW, observed through noise of sd 0.5; and the Kalman filter's mean NLL after each first row.
fn simulate_noisy(series_count: usize, seed: u64) -> (Observations, f64) {
    let rng = &mut Stream::new(seed);
    let mut losses = Vec::new();
    let simulate_series = |index: usize| {
        let mut record = Record::new(&format!("{seed}-{index}"), vec![], vec![]);
        let mut x = rng.normal();
        let mut m = 0.0;
        let mut p = 1.0;
        for row in 0..100 {
            let dt = rng.uniform(0.02, 0.3);
            let f = (-dt).exp();
            x = f * x + (1.0 - f * f).sqrt() * rng.normal();
            m *= f;
            p = f * f * p + 1.0 - f * f;
            let value = x + 0.5 * rng.normal();
            let s = p + 0.25;
            losses.extend((row > 0).then(|| 0.5 * ((value - m).powi(2) / s + (TAU * s).ln())));
            m += p / s * (value - m);
            p *= 0.25 / s;
            record.times.push(record.times.last().unwrap_or(&0.0) + dt);
            record.values.push(value);
        }
        record
    };
    (create_observations((0..series_count).map(simulate_series).collect()), mean(losses))
}

#[test]
fn noisy_observations_are_predicted_as_well_as_by_the_kalman_filter() {
    let (fresh, kalman_nll) = simulate_noisy(50, 1);
    for kind in [Kind::Linear, Kind::Latent, Kind::Recurrent] {
        let model = Model::fit(&simulate_noisy(100, 0).0, &Settings { model: kind, ..Settings::default() }).unwrap();
        assert!(model.summary().model.starts_with(&format!("{kind:?}").to_lowercase()), "{}", model.summary());
        assert_scores(&model, &fresh, kalman_nll, 0.02);
    }
}

#[test]
fn a_trend_and_a_season_continue_above_every_training_level() {
    let rng = &mut Stream::new(0);
    let get_mean = |time: f64| 0.05 * time + 3.0 * (TAU * time / 50.0).sin();
    let times: Vec<f64> = (0..1500).map(|row| f64::from(row) + rng.uniform(0.0, 0.5)).collect();
    let values = times.iter().map(|&time| get_mean(time) + 0.2 * rng.normal()).collect();
    let data = create_observations(vec![Record::new("a", times, values)]);
    for season in [None, Some(Span::Number(50.0))] {
        let model = Model::fit(&data, &Settings { season, ..Settings::default() }).unwrap();
        let forecast = &list_forecasts(&model, &data, &create_request(62.0, 62.0))[0];
        assert!(
            (forecast.mean - get_mean(forecast.time)).abs() < 0.2 && forecast.sd < 0.3,
            "{forecast:?}\n{}",
            model.summary()
        );
    }
}

#[test]
fn a_control_moves_the_forecast_as_it_moves_the_system() {
    // dx = (u − x) dt + 0.1·√2 dW
    let rng = &mut Stream::new(0);
    let mut record = Record { controls: vec![0.0], ..Record::new("a", vec![0.0], vec![0.0]) };
    for row in 0..3000 {
        let dt = rng.uniform(0.1, 0.5);
        let u = record.controls[row];
        record.times.push(record.times[row] + dt);
        record
            .values
            .push(u + (record.values[row] - u) * (-dt).exp() + 0.1 * (1.0 - (-2.0 * dt).exp()).sqrt() * rng.normal());
        record.controls.push(if rng.chance(0.2) { rng.uniform(-2.0, 2.0) } else { u });
    }
    let with_control = |record: Record| Observations::new(&["x"], &["u"], vec![record]).unwrap();
    let model = fit_default(&with_control(record));
    let history = with_control(Record { controls: vec![-1.0], ..Record::new("a", vec![0.0], vec![0.5]) });
    let future =
        with_control(Record { controls: vec![1.5, 1.5], ..Record::new("a", vec![0.5, 1.5], vec![f64::NAN; 2]) });
    let forecast = &list_forecasts(&model, &history, &Request::new(Ahead::At(Box::new(future))))[1];
    let expected = 1.5 + (-2.5 + 1.5 * (-0.5f64).exp()) * (-1f64).exp();
    assert!(
        (forecast.mean - expected).abs() < 0.06 && (forecast.sd - 0.1).abs() < 0.03,
        "{forecast:?} against {expected}\n{}",
        model.summary()
    );
}

#[test]
fn short_random_walks_are_not_overfitted_and_their_far_intervals_cover() {
    let mut ratios = Vec::new();
    let mut coverages = Vec::new();
    for seed in 0..24 {
        let data = create_regular(sample_random_walk(60, seed));
        let model = fit_default(&data);
        let scores = model.score(&create_regular(sample_random_walk(60, 100 + seed)), None).unwrap();
        ratios.push(scores.model.crps / scores.random_walk.crps);
        let forecast = &list_forecasts(&model, &data, &create_request(100.0, 100.0))[0];
        let get_probability = |value: f64| nsf_base::normal::cdf((value - data.records()[0].values[59]) / 10.0);
        coverages.push(get_probability(forecast.quantiles[2]) - get_probability(forecast.quantiles[0]));
    }
    let [ratio, coverage] = [ratios, coverages].map(mean);
    assert!(ratio < 1.06 && coverage > 0.75, "CRPS ratio {ratio}, coverage {coverage}");
}

#[test]
fn the_scores_of_a_random_walk_are_those_of_a_unit_gaussian() {
    let data = create_regular(sample_random_walk(20_000, 0));
    let model = Model::fit(&data, &Settings { steps: Some(20), ..Settings::default() }).unwrap();
    let scores = model.score(&data, Some(Span::Number(4.0))).unwrap();
    assert_eq!(scores.transitions, 19_996);
    for measures in [scores.model, scores.random_walk] {
        let expected = [0.5 * (TAU * 4.0).ln() + 0.5, 2.0 / PI.sqrt(), 4.0, 0.9];
        let actual = [measures.nll, measures.crps, measures.mse, measures.coverage90];
        assert!(
            actual.iter().zip(expected).all(|(actual, expected)| (actual / expected - 1.0).abs() < 0.04),
            "{scores:?}"
        );
    }
}

#[test]
fn the_seasonal_naive_error_is_that_of_two_independent_values() {
    let rng = &mut Stream::new(0);
    let data = create_regular((0..2000).map(|row| 10.0 * (TAU * f64::from(row) / 12.0).sin() + rng.normal()));
    let scores = Model::fit(&data, &Settings { model: Kind::Linear, ..Settings::default() })
        .unwrap()
        .summary()
        .held_out
        .clone()
        .unwrap();
    assert!(
        (scores.seasonal_naive.unwrap().mse - 2.0).abs() < 0.4 && (scores.model.mse - 1.0).abs() < 0.2,
        "{scores:?}"
    );
}

#[test]
fn paths_in_steps_far_finer_than_the_data_end_where_the_forecast_does() {
    // Skewed steps of mean 0 and variance 1.
    let rng = &mut Stream::new(0);
    let data = create_regular(accumulate(4000, || -rng.uniform(0.0, 1.0).ln() - 1.0));
    for kind in [Kind::Auto, Kind::Direct] {
        let model = Model::fit(&data, &Settings { model: kind, ..Settings::default() }).unwrap();
        let paths = sample_paths(&model, &data, &Request { samples: 500, ..create_request(4.0, 0.02) });
        let ends = paths[199..].iter().step_by(200).map(|end| end - data.records()[0].values[3999]);
        let sd = variance(ends.clone()).sqrt();
        assert!(mean(ends.clone()).abs() < 0.5 && (sd - 2.0).abs() < 0.3, "{} ± {sd}\n{}", mean(ends), model.summary());
    }
}

#[test]
fn one_mistyped_cell_does_not_spoil_the_fit() {
    let walk = sample_random_walk(6000, 0);
    for mistyped in [1000, 3900] {
        let model = fit_default(&create_regular((0..4000).map(|row| if row == mistyped { 1e6 } else { walk[row] })));
        assert!(model.warnings()[0].starts_with(&format!("row {}", mistyped + 1)), "{:?}", model.warnings());
        let scores = model.score(&create_regular(walk[4000..].iter().copied()), None).unwrap().model;
        assert!(scores.crps < 1.05 / PI.sqrt(), "{scores:?}\n{}", model.summary());
    }
}

#[test]
fn a_little_white_noise_is_not_memorised() {
    let rng = &mut Stream::new(0);
    let mut sample_noise = |row_count: usize| create_regular((0..row_count).map(|_| rng.normal()));
    let nll = mean((0..6).map(|_| fit_default(&sample_noise(160)).score(&sample_noise(1000), None).unwrap().model.nll));
    assert!(nll - 0.5 * (TAU.ln() + 1.0) < 0.04, "{nll}");
}

#[test]
fn intervals_follow_clustered_volatility() {
    let rng = &mut Stream::new(0);
    let mut sds = (0..).map(|row| if row / 150 % 2 == 0 { 1.0 } else { 4.0 });
    let walk = accumulate(1800, || sds.next().unwrap() * rng.normal());
    let model =
        Model::fit(&create_regular(walk.clone()), &Settings { model: Kind::Linear, ..Settings::default() }).unwrap();
    for (row_count, expected) in [(1640, 1.0), (1790, 4.0)] {
        let sd = list_forecasts(&model, &create_regular(walk[..row_count].to_vec()), &create_request(1.0, 1.0))[0].sd;
        assert!((sd / expected).ln().abs() < 0.4, "{sd} against {expected}");
    }
}

#[test]
fn a_flow_beats_the_base_on_a_chaotic_attractor_and_its_long_paths_stay_on_it() {
    let truth = simulate(&Lorenz::default(), 1, 20_000, |rng| rng.uniform(0.005, 0.05), &Stream::new(0)).swap_remove(0);
    let data = create_observations(vec![Record::new("a", truth.times, truth.states.clone())]);
    let model = fit_default(&data);
    let trials = &model.summary().trials;
    let winner = trials.iter().find(|trial| trial.name == model.summary().model).unwrap();
    assert!(winner.nll < trials[0].nll - 1.0 && winner.relative_crps.unwrap() < 0.6, "{}", model.summary());

    let path = sample_paths(&model, &data, &Request { samples: 1, ..create_request(3000.0, 0.03) });
    for variable in 0..3 {
        let expected = truth.states[variable..].iter().step_by(3).copied();
        let actual = path[variable..].iter().step_by(3).copied();
        let sd = variance(expected.clone()).sqrt();
        assert!((mean(actual.clone()) - mean(expected)).abs() < 0.2 * sd, "the mean of variable {variable}");
        assert!((variance(actual).sqrt() / sd - 1.0).abs() < 0.2, "the sd of variable {variable}");
    }
    assert!(path.iter().all(|value| value.abs() < 100.0));
}
