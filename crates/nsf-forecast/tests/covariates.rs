//! Covariates that are constant in a series: the useful ones are learned, and the others change nothing.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use common::list_forecasts;
use nsf_forecast::{Ahead, Kind, Model, Observations, Record, Request, Settings, Stream};

/// Noisy random walks of 8 rows. The covariate `dose` adds `effect` to the level, and a fifth of it to the drift.
fn sample_patients(effect: f64, covariates: &[&str]) -> Observations {
    let rng = &mut Stream::new(0);
    let create_patient = |index: usize| {
        let values = [rng.normal(), rng.normal()];
        let mut level = effect * values[0] + rng.normal();
        let mut record = Record::new(&index.to_string(), Vec::new(), Vec::new());
        for row in 0..8 {
            record.times.push(f64::from(row));
            record.values.push(level + 0.3 * rng.normal());
            record.controls.extend(&values[..covariates.len()]);
            level += 0.2 * effect * values[0] + 0.3 * rng.normal();
        }
        record
    };
    Observations::new(&["x"], covariates, (0..120).map(create_patient).collect()).unwrap()
}

/// A new patient's forecasts at the times 0 and 5, from the covariates alone.
fn forecast_new_patient(model: &Model, covariates: &[f64]) -> Vec<f64> {
    let create = |times: Vec<f64>| {
        let record = Record {
            controls: covariates.repeat(times.len()),
            ..Record::new("new", times.clone(), vec![f64::NAN; times.len()])
        };
        Observations::new(&["x"], &["dose", "age"][..covariates.len()], vec![record]).unwrap()
    };
    let request = Request::new(Ahead::At(Box::new(create(vec![0.0, 5.0]))));
    list_forecasts(model, &create(vec![0.0]), &request).iter().map(|cell| cell.mean).collect()
}

#[test]
fn a_static_covariate_sets_the_level_and_the_drift() {
    let settings = Settings { model: Kind::Linear, ..Settings::default() };
    let model = Model::fit(&sample_patients(2.0, &["dose", "age"]), &settings).unwrap();
    let description = &model.summary().scales[0];
    assert!(description.ends_with("a level that depends on dose, a drift that depends on dose"), "{description}");
    for dose in [-1.0, 1.0] {
        let means = forecast_new_patient(&model, &[dose, 0.5]);
        assert!((means[0] - 2.0 * dose).abs() < 0.4, "{means:?}");
        assert!((means[1] - 4.0 * dose).abs() < 0.5, "{means:?}");
    }
}

#[test]
fn static_covariates_without_an_effect_change_no_forecast() {
    for kind in [Kind::Auto, Kind::Recurrent] {
        let settings = Settings { model: kind, steps: Some(60), ..Settings::default() };
        let with = Model::fit(&sample_patients(0.0, &["dose", "age"]), &settings).unwrap();
        let without = Model::fit(&sample_patients(0.0, &[]), &settings).unwrap();
        assert_eq!(forecast_new_patient(&with, &[1.0, 9.0]), forecast_new_patient(&without, &[]), "{}", with.summary());
    }
}
