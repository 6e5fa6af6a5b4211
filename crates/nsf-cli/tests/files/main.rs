//! Files as their publishers give them: each is read rightly, or refused with a remedy that then works.

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "../common/mod.rs"]
mod common;
mod covariates;
#[path = "../../src/flags.rs"]
mod flags;
mod formats;
mod layouts;
mod outputs;
mod times;

use std::path::Path;

use nsf_forecast::{Choice, Error, Observations, ParseOptions};

use crate::common::Workspace;

/// `header`, and the line that `format_row` gives for each index below `row_count`.
fn build_table(header: &str, row_count: usize, format_row: impl Fn(usize) -> String) -> String {
    (0..row_count).fold(format!("{header}\n"), |text, row| text + &format_row(row) + "\n")
}

/// An irregular number between 10 and 20, with two decimals.
fn compute_value(row: usize) -> f64 {
    (1000 + row * row * 37 % 997) as f64 / 100.0
}

/// A day of January 2024, from 0.
fn format_day(day: usize) -> String {
    format!("2024-01-{:02}", day + 1)
}

fn read_stored(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/stored").join(name)).unwrap()
}

/// An error is the message that the command prints.
fn try_read(data: impl AsRef<[u8]>, choice: &Choice) -> Result<Observations, String> {
    Observations::read(Workspace::with(data).path("data.csv"), choice)
        .map_err(|error| Error::from(error).to_message().render(flags::format_mention))
}

#[track_caller]
fn read_default(data: impl AsRef<[u8]>) -> Observations {
    try_read(data, &Choice::default()).unwrap()
}

#[track_caller]
fn read_with_options(data: impl AsRef<[u8]>, conventions: ParseOptions) -> Observations {
    try_read(data, &Choice { conventions, ..Choice::default() }).unwrap()
}

fn choose_series(series: &str) -> Choice {
    Choice { series: Some(series.into()), ..Choice::default() }
}

#[track_caller]
fn assert_refused(data: impl AsRef<[u8]>, choice: &Choice, expected: &str) {
    let error = try_read(data, choice).map(|data| data.columns().clone()).unwrap_err();
    assert!(error.contains(expected), "{error}");
}

fn list_series_names(data: &Observations) -> Vec<&str> {
    data.records().iter().map(|record| record.name.as_str()).collect()
}

/// The first and the last time of the first series, as they are written.
fn format_time_range(data: &Observations) -> [String; 2] {
    let times = &data.records()[0].times;
    [times[0], times[times.len() - 1]].map(|time| data.clock().write(time).unwrap())
}

/// The times of a forecast by a linear model of `data`, which is fitted with the flags `fit_flags`.
#[track_caller]
fn forecast_times(data: impl AsRef<[u8]>, fit_flags: &str, request: &str) -> Vec<String> {
    let workspace = Workspace::with(data);
    workspace.fit(&format!("--model linear {fit_flags}"));
    common::column(&workspace.forecast(request), "time")
}
