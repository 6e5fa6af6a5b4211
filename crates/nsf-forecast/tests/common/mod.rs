//! Builds series in memory, and queries models.

use nsf_forecast::{Ahead, MarginalForecast, Model, Observations, Record, Request, Settings, Span, Stream};

pub fn create_observations(records: Vec<Record>) -> Observations {
    let width = records[0].values.len() / records[0].times.len();
    Observations::new(&["x", "y", "z"][..width], &[], records).unwrap()
}

/// One series of one variable, at the times 0, 1, 2, …
pub fn create_regular(values: impl IntoIterator<Item = f64>) -> Observations {
    let values: Vec<f64> = values.into_iter().collect();
    create_observations(vec![Record::new("a", (0..values.len()).map(|row| row as f64).collect(), values)])
}

/// The running sums of `row_count` increments, from 0.
pub fn accumulate(row_count: usize, mut sample_increment: impl FnMut() -> f64) -> Vec<f64> {
    std::iter::successors(Some(0.0), |x| Some(x + sample_increment())).take(row_count).collect()
}

pub fn sample_random_walk(row_count: usize, seed: u64) -> Vec<f64> {
    let rng = &mut Stream::new(seed);
    accumulate(row_count, || rng.normal())
}

pub fn fit_default(data: &Observations) -> Model {
    Model::fit(data, &Settings::default()).unwrap()
}

pub fn create_request(span: f64, every: f64) -> Request {
    Request::new(Ahead::Horizon { span: Span::Number(span), every: Some(Span::Number(every)) })
}

pub fn list_forecasts(model: &Model, history: &Observations, request: &Request) -> Vec<MarginalForecast> {
    let plan = model.plan(history, request).unwrap();
    plan.forecasts().flat_map(Result::unwrap).flat_map(|forecast| forecast.outlooks).collect()
}

/// `[series, samples, times, variables]`
pub fn sample_paths(model: &Model, history: &Observations, request: &Request) -> Vec<f64> {
    model.plan(history, request).unwrap().paths().flat_map(Result::unwrap).flat_map(|paths| paths.values).collect()
}
