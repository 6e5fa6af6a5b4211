//! A backtest reads no later row, and its scores are those of its forecasts.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use std::f64::consts::PI;

use common::{create_observations, create_regular, sample_random_walk};
use nsf_base::statistics::mean;
use nsf_forecast::{Backtest, BacktestRequest, Forecast, Kind, Monitor, Record, Settings, Span, Stream};

/// Three series of two variables at times of their own, with some cells missing. The last starts at the time 130.
/// After `change_time`, the values have another scale and sign, and others are missing.
fn sample_panel(change_time: f64) -> Vec<Record> {
    let create_series = |index: usize| {
        let rng = &mut Stream::new(index as u64);
        let mut record = Record::new(&index.to_string(), Vec::new(), Vec::new());
        let mut state = [0.0; 2];
        for row in [0, 0, 130][index]..160 {
            let time = f64::from(row) + 0.25 * index as f64;
            record.times.push(time);
            for x in &mut state {
                *x = 0.8 * *x + rng.normal();
                let chance = rng.uniform(0.0, 1.0);
                record.values.push(match time > change_time {
                    false if chance > 0.1 => 20.0 + *x,
                    true if chance < 0.7 => -300.0 * *x,
                    _ => f64::NAN,
                });
            }
        }
        record
    };
    (0..3).map(create_series).collect()
}

#[test]
fn no_forecast_changes_with_later_rows() {
    let request = BacktestRequest { origins: Some(8), samples: 100, ..BacktestRequest::new(Span::Number(5.0)) };
    for kind in [Kind::Auto, Kind::Linear, Kind::Direct, Kind::Latent, Kind::Recurrent] {
        let settings = Settings { model: kind, steps: Some(30), ..Settings::default() };
        let list_forecasts = |change_time: f64| -> Vec<(f64, Forecast)> {
            let data = create_observations(sample_panel(change_time));
            let backtest = Backtest::run(&data, &settings, &request, &Monitor::default()).unwrap();
            backtest.forecasts.into_iter().map(|one| (one.origin, one.forecast)).collect()
        };
        let original = list_forecasts(f64::MAX);
        for change_time in [original[0].0, original[original.len() - 7].0] {
            let changed = list_forecasts(change_time);
            let count = original.partition_point(|(origin, _)| *origin <= change_time);
            assert_eq!(original[..count], changed[..count], "{kind:?}");
            assert_ne!(original[count..], changed[count..], "{kind:?}");
        }
    }
}

#[test]
fn the_scores_of_a_random_walk_are_those_of_its_true_distribution() {
    let data = create_regular(sample_random_walk(6000, 0));
    let request = BacktestRequest { origins: Some(700), ..BacktestRequest::new(Span::Number(4.0)) };
    let backtest =
        Backtest::run(&data, &Settings { model: Kind::Linear, ..Settings::default() }, &request, &Monitor::default())
            .unwrap();
    assert!(backtest.origins.iter().copied().eq((1..=700).rev().map(|count| 5999.0 - 4.0 * f64::from(count))));
    assert_eq!(backtest.scores.transitions, 2800);
    let steps = || (1..=4).map(f64::from);
    let scores = backtest.scores.model;
    assert!((scores.crps / mean(steps().map(|step| (step / PI).sqrt())) - 1.0).abs() < 0.06, "{scores:?}");
    assert!((scores.nll - mean(steps().map(|step| 0.5 * (1.0 + (2.0 * PI * step).ln())))).abs() < 0.06, "{scores:?}");
    let cells = backtest.forecasts.iter().flat_map(|one| one.forecast.outlooks.iter().zip(&one.outcomes));
    let coverage =
        mean(cells.map(|(cell, outcome)| f64::from((cell.quantiles[0]..=cell.quantiles[2]).contains(&outcome.actual))));
    assert_eq!(coverage, scores.coverage90);
    assert!((0.87..0.93).contains(&coverage), "{coverage}");
}

#[test]
fn origins_that_do_not_fit_a_horizon_apart_are_spread_over_the_later_half() {
    let data = create_regular(sample_random_walk(101, 0));
    let request = BacktestRequest { origins: Some(5), ..BacktestRequest::new(Span::Number(30.0)) };
    let backtest = Backtest::run(&data, &Settings::default(), &request, &Monitor::default()).unwrap();
    assert_eq!(backtest.origins, [50.0, 55.0, 60.0, 65.0, 70.0]);
}
