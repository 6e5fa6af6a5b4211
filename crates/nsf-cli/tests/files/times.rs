//! Where the times are, how they are written, and their zones.

use std::f64::consts::TAU;

use nsf_forecast::{Choice, ParseOptions};

use crate::common::{Workspace, column, numbers};
use crate::*;

fn build_series(header: &str, row_count: usize, format_time: impl Fn(usize) -> String) -> String {
    build_table(&format!("{header},x"), row_count, |row| format!("{},{}", format_time(row), compute_value(row)))
}

fn choose_zone(name: &str) -> Choice {
    Choice { conventions: ParseOptions { timezone: name.parse().ok(), ..ParseOptions::default() }, ..Choice::default() }
}

#[test]
fn the_only_column_of_dates_is_the_time_whatever_its_heading() {
    let data = read_default(build_series("T,exported,observed_on", 20, |row| {
        format!("{},2024-06-01,{}", row % 3, format_day(row))
    }));
    assert_eq!(data.columns().time, "observed_on");
    assert_eq!(data.columns().values, ["T", "x"]);
    let two = build_series("start,end", 20, |row| format!("{},{}", format_day(row), format_day(row + 1)));
    assert_refused(two, &Choice::default(), "--time start");
    let visits = build_series("id,born,time", 20, |row| format!("{},{},{}", row / 2, format_day(row / 2), row % 2));
    assert_eq!(read_default(visits).columns().time, "time");
}

#[test]
fn a_time_may_be_in_several_columns() {
    let check = |header: &str, format_time: fn(usize) -> String, expected: [&str; 2]| {
        let data = read_default(build_series(header, 24, format_time));
        assert_eq!(format_time_range(&data), expected);
        assert_eq!(data.columns().values, ["x"], "{header}");
    };
    let format_month = |row| format!("{},{},{:.3}", 2001 + row / 12, row % 12 + 1, 2001.04 + row as f64 / 12.0);
    check("year,month,decimal date", format_month, ["2001-01", "2002-12"]);
    check("Month,Year", |row| format!("{},{}", ["Feb", "September"][row % 2], 2001 + row / 2), ["2001-02", "2012-09"]);
    check("year,quarter", |row| format!("{},Q{}", 2001 + row / 4, row % 4 + 1), ["2001Q1", "2006Q4"]);
    check("YEAR,DOY", |row| format!("2024,{}", row + 60), ["2024-02-29", "2024-03-23"]);
    check("#YY,MM,DD,hh,mm", |row| format!("2024,03,05,{row},30"), ["2024-03-05 00:30:00", "2024-03-05 23:30:00"]);
    check(
        "day,hour,weekday",
        |row| format!("2024-03-05,{},2", row + 1),
        ["2024-03-05 01:00:00", "2024-03-06 00:00:00"],
    );
    check("Datum,Uhrzeit", |row| format!("25.03.2024,{}:00", row + 1), ["25.03.2024 01:00", "26.03.2024 00:00"]);
    assert_refused(
        "year,month,day,x\n2023,2,28,1\n2023,2,29,2\n2023,3,1,3\n",
        &Choice::default(),
        "line 3, column day",
    );
}

#[test]
fn the_parts_of_a_time_may_be_named_and_be_in_the_key() {
    let workspace =
        Workspace::with(build_series("name,anno,mese", 40, |row| format!("Ada,{},{}", 2001 + row / 10, row % 10 + 1)));
    workspace.fit("--model linear --time anno,mese --series name,anno");
    for at in ["name,anno,mese\nAda,2003,12", "series,date\nAda/2003,2003-12"] {
        workspace.write("at.csv", at);
        assert!(workspace.forecast("--at at.csv").contains("\nAda/2003,2003-12,x,"), "{at}");
    }
}

#[test]
fn compact_dates_are_never_plain_numbers() {
    let check = |heading: &str, format_time: fn(usize) -> String, horizon: &str, expected: &str| {
        assert_eq!(
            forecast_times(build_series(heading, 24, format_time), "", &format!("--horizon {horizon}")),
            [expected]
        );
    };
    check("time", |row| format!("{}{:02}", 2021 + row / 12, row % 12 + 1), "1mo", "202301");
    check("period", |row| format!("{}{}.0", 2001 + row / 4, row % 4 + 1), "3mo", "20071");
    check("t", |row| format!("2021{}", row + 29), "1w", "202201");
    check("time", |row| format!("2023{}", row + 342), "1d", "2024001");
    check("time", |row| format!("20231231{row:02}"), "1h", "2024010100");
    check("time", |row| format!("20231231{row:02}30"), "1h", "202401010030");
    let typo = build_series("time", 24, |row| format!("{}{:02}", 2021 + row / 13, row % 13 + 1));
    assert_refused(typo, &Choice::default(), "line 14, column time: 202113");
}

#[test]
fn pandas_periods_are_dates() {
    let cases = [
        ("M", ["2023-05", "2024-04"]),
        ("Q", ["2023Q2", "2026Q1"]),
        ("Q-MAR", ["2023-04", "2026-01"]),
        ("Y", ["2023-01-01", "2034-01-01"]),
        ("W-WED", ["2023-05-11", "2023-07-27"]),
        ("B", ["2023-05-17", "2023-06-01"]),
        ("h", ["2023-05-17T00:00:00", "2023-05-17T11:00:00"]),
    ];
    for (name, expected) in cases {
        let choice = Choice { time: Some(name.into()), ..choose_series("none") };
        assert_eq!(format_time_range(&try_read(read_stored("periods.parquet"), &choice).unwrap()), expected);
    }
}

/// A daily cycle of amplitude 10 that peaks at the local `hour` 0, with a little noise.
fn compute_cycle(hour: usize) -> f64 {
    50.0 + 10.0 * (TAU * hour as f64 / 24.0).cos() + compute_value(hour) / 20.0
}

#[test]
fn an_epoch_has_seasons_and_takes_spans_with_or_without_a_unit() {
    for per_second in [1, 1000, 1_000_000_000] {
        let format_time = |hour: usize| ((1_704_067_200 + 3600 * hour) * per_second).to_string();
        let workspace = Workspace::with(build_table("Time,x", 240, |hour| {
            format!("{},{}", format_time(hour), compute_cycle(hour))
        }));
        assert!(workspace.fit("--model linear").contains("24 hours"));
        let forecast = workspace.forecast("--horizon 13h");
        assert_eq!(column(&forecast, "time"), [format_time(252)]);
        assert_eq!(workspace.forecast(&format!("--horizon {}", 13 * 3600 * per_second)), forecast);
    }
    assert_eq!(
        forecast_times(build_series("date", 20, |row| (45_292 + row).to_string()), "", "--horizon 1mo"),
        ["45342"]
    );
}

#[test]
fn times_of_day_that_pass_midnight_ask_for_dates() {
    let build = |start: usize| build_series("time", 12, move |row| format!("{:02}:15", (start + row) % 24));
    assert_refused(
        build(18),
        &Choice::default(),
        "line 8, column time: the times of day seem to pass midnight; write a date",
    );
    assert_eq!(format_time_range(&read_default(build(3))), ["03:15", "14:15"]);
}

#[test]
fn a_repeated_autumn_hour_is_read_in_its_zone() {
    let text = build_series("time", 12, |row| {
        format!("2023-11-05 {:02}:{}", row / 2 - usize::from(row > 3), ["00", "30"][row % 2])
    });
    assert_refused(&text, &Choice::default(), "--timezone America/New_York");
    let mut lines: Vec<&str> = text.lines().collect();
    let data = try_read(&text, &choose_zone("America/New_York")).unwrap();
    assert!(data.records()[0].times.array_windows().all(|[earlier, later]| later - earlier == 1800.0));
    lines[1..].reverse();
    assert_eq!(try_read(lines.join("\n"), &choose_zone("America/New_York")).unwrap(), data);
    assert_refused("time,x\n2024-03-10 02:30,1\n", &choose_zone("America/New_York"), "--timezone -05:00");
}

#[test]
fn a_forecast_of_a_repeated_hour_is_written_with_offsets() {
    let text = build_series("time", 12, |row| format!("2024-10-26 {}:00", row + 12));
    assert_eq!(forecast_times(&text, "--timezone Europe/Berlin", "--horizon 1h"), ["2024-10-27 00:00"]);
    let times = forecast_times(&text, "--timezone Europe/Berlin", "--horizon 4h --every 1h");
    assert_eq!(times[2..], ["2024-10-27 02:00+02:00", "2024-10-27 02:00+01:00"]);
}

#[test]
fn a_zone_is_kept_and_its_days_are_calendar_days() {
    let workspace = Workspace::with(read_stored("zoned.parquet"));
    workspace.fit("--model linear");
    let expected = ["2024-03-31T00:00:00+01:00", "2024-04-01T00:00:00+02:00"];
    assert_eq!(column(&workspace.forecast("--horizon 2d --every 1d"), "time"), expected);
    assert_eq!(column(&workspace.forecast("--horizon 48h"), "time"), ["2024-04-01T01:00:00+02:00"]);
    workspace.forecast("--horizon 2d --every 1d --out forecast.parquet");
    assert_eq!(format_time_range(&read_default(workspace.read("forecast.parquet"))), expected);
    workspace.write("at.csv", "day\n2024-04-01\n");
    let forecasts = ["--at at.csv", "--horizon 2d"].map(|request| numbers(&workspace.forecast(request), "sd"));
    assert_eq!(forecasts[0], forecasts[1]);
}

#[test]
fn seasons_follow_local_time_past_a_change_of_the_clocks() {
    // The last row is at 22:00 UTC on the eve of summer time, and the cycle peaks at local midnight.
    let text = build_table("time,x", 239, |hour| {
        format!("2024-03-{}T{:02}:00:00Z,{}", 21 + hour / 24, hour % 24, compute_cycle(hour + 1))
    });
    let workspace = Workspace::with(text);
    workspace.fit("--model linear --timezone Europe/Berlin");
    let forecast = workspace.forecast("--horizon 36h --every 1h");
    let rows = column(&forecast, "time").into_iter().zip(numbers(&forecast, "mean")).skip(12);
    assert_eq!(rows.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0, "2024-04-01T00:00:00+02:00");
}

#[test]
fn business_days_skip_weekends() {
    // The last row is a Thursday.
    let workspace = Workspace::with(build_series("date", 18, format_day));
    workspace.fit("--model linear");
    let list_times = |request| column(&workspace.forecast(request), "time");
    assert_eq!(list_times("--horizon 3b --every 1b"), ["2024-01-19", "2024-01-22", "2024-01-23"]);
    assert_eq!(list_times("--horizon 10b"), ["2024-02-01"]);
    assert_eq!(list_times("--horizon 3d --every 1b"), ["2024-01-19"]);
}
