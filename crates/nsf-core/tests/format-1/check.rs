//! Compares a stored model's forecast with the moments in its directory's `forecasts.json`.

use std::path::Path;

use nsf_core::parts::to_vec;
use nsf_core::{Forecaster, Query, Series, Stream};

/// In standard deviations of the forecast: four standard errors of the difference of two means of 20,000 samples.
const TOLERANCE: f32 = 0.04;

/// The series that the stored models were trained on.
pub fn build_history() -> Series {
    let times: Vec<f64> = (0..40).map(|row| f64::from(row) / 10.0).collect();
    let values = times.iter().flat_map(|time| [time.cos() as f32, (2.0 * time).sin() as f32]).collect();
    Series::new(times, values, 2).unwrap()
}

pub fn assert_forecast(model: &dyn Forecaster, directory: &Path, name: &str) {
    let stored: serde_json::Value =
        serde_json::from_slice(&std::fs::read(directory.join("forecasts.json")).unwrap()).unwrap();
    let read_moment = |key: &str| serde_json::from_value::<Vec<f32>>(stored[name][key].clone()).unwrap();
    let samples = model.forecast(&build_history(), &Query::new(&[4.0, 4.6], 20_000), &mut Stream::new(0)).unwrap();
    let samples = samples.flatten_from(1).unwrap();
    let sds = read_moment("sd");
    for (key, actual) in [("mean", samples.mean(0)), ("sd", samples.var(0).and_then(|variance| variance.sqrt()))] {
        let actual = to_vec(&actual.unwrap()).unwrap();
        assert_eq!(actual.len(), sds.len());
        for ((actual, expected), sd) in actual.into_iter().zip(read_moment(key)).zip(&sds) {
            assert!((actual - expected).abs() <= TOLERANCE * sd, "{name}: the {key} is {actual}, but was {expected}");
        }
    }
}
