//! Default fits to many series whose cells are mostly missing.

use nsf_base::statistics::mean;
use nsf_forecast::{Ahead, MarginalForecast, Model, Observations, Record, Request, Settings, Span, Stream};

const ROW_COUNT: usize = 30;
const NOISE_SD: f64 = 0.3;

fn create_observations(records: Vec<Record>) -> Observations {
    let names: Vec<String> =
        (0..records[0].values.len() / records[0].times.len()).map(|column| format!("v{column}")).collect();
    Observations::new(&names.iter().map(String::as_str).collect::<Vec<_>>(), &[], records).unwrap()
}

fn forecast_next_row(model: &Model, history: Record) -> Vec<MarginalForecast> {
    let history = create_observations(vec![history]);
    let request = Request::new(Ahead::Horizon { span: Span::Number(1.0), every: None });
    model.plan(&history, &request).unwrap().forecasts().next().unwrap().unwrap().remove(0).outlooks
}

fn build_record(name: u64, row_count: usize, sample_row: impl FnMut(usize) -> Vec<f64>) -> Record {
    Record::new(
        &name.to_string(),
        (0..row_count).map(|row| row as f64).collect(),
        (0..row_count).flat_map(sample_row).collect(),
    )
}

/// 62 variables measure one level for each series. The last two are a constant and a static 0 or 1.
fn simulate_levels(seed: u64, level: f64, is_hidden: fn(usize) -> bool) -> Record {
    let rng = &mut Stream::new(seed);
    build_record(seed, ROW_COUNT, |_| {
        let sample_cell = |column: usize| match column {
            _ if is_hidden(column) || rng.chance(0.85) => f64::NAN,
            62 => 7.5,
            63 => f64::from(seed.is_multiple_of(4)),
            _ => level + NOISE_SD * rng.normal(),
        };
        (0..64).map(sample_cell).collect()
    })
}

#[test]
fn variables_that_a_series_never_shows_follow_its_other_variables_and_the_other_series() {
    let rng = &mut Stream::new(0).named("levels");
    let records = (0..200).map(|seed| simulate_levels(seed, rng.normal(), |_| false)).collect();
    let model = Model::fit(&create_observations(records), &Settings::default()).unwrap();
    for level in [-1.0, 1.0] {
        let forecasts = forecast_next_row(&model, simulate_levels(1000, level, |column| column >= 56));
        assert_eq!(forecasts.len(), 64);
        // Knowing only the other series, they would be 0 ± 1.
        let unseen = &forecasts[56..62];
        assert!((mean(unseen.iter().map(|one| one.mean)) - level).abs() < 0.3, "{unseen:?}");
        assert!(mean(unseen.iter().map(|one| one.sd)) < 0.7, "{unseen:?}");
        assert_eq!([forecasts[62].mean, forecasts[62].sd], [7.5, 0.0]);
        assert!((forecasts[63].mean - 0.25).abs() < 0.05, "{:?}", forecasts[63]);
    }
}

#[test]
fn a_common_shock_is_read_from_the_other_series_within_their_times_and_is_uncertain_beyond_them() {
    let shocks = Stream::new(0).named("shocks").normals(200);
    let simulate = |seed: u64, row_count: usize| {
        let rng = &mut Stream::new(seed);
        build_record(seed, row_count, |row| vec![f64::from(shocks[row]) + NOISE_SD * rng.normal()])
    };
    let records = (0..150).map(|seed| simulate(seed, shocks.len())).collect();
    let settings = Settings { model: nsf_forecast::Kind::Recurrent, ..Settings::default() };
    let model = Model::fit(&create_observations(records), &settings).unwrap();
    let compute_error =
        |row: usize| (forecast_next_row(&model, simulate(1000, row))[0].mean - f64::from(shocks[row])).abs();
    let error = mean((100..120).map(compute_error));
    // With no calendar it would be about 0.8.
    assert!(error < 0.4, "{error}");
    let beyond = &forecast_next_row(&model, simulate(1000, shocks.len()))[0];
    assert!(beyond.sd > 0.7, "{beyond:?}");
}
