//! Default forecasts of awkward but ordinary data, and the warnings that go with them.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use std::f64::consts::TAU;

use common::{Workspace, column, numbers};
use nsf_forecast::Stream;

/// The date `day` days after Monday 1 January 2024, up to the end of April.
fn format_date(day: usize) -> String {
    let first_days = [0, 31, 60, 91];
    let month = first_days.partition_point(|&first| first <= day);
    format!("2024-{month:02}-{:02}", day - first_days[month - 1] + 1)
}

fn fit_table(header: &str, lines: impl Iterator<Item = String>, flags: &str) -> Workspace {
    let workspace = Workspace::with(lines.fold(format!("{header}\n"), |text, line| text + &line + "\n"));
    workspace.run(0, &format!("fit data.csv --out model {flags}"));
    workspace
}

/// The table and the warnings.
fn forecast(workspace: &Workspace, flags: &str) -> [String; 2] {
    workspace.run(0, &format!("forecast model --history data.csv {flags}"))
}

fn create_daily_cycle(rng: &mut Stream) -> impl Iterator<Item = String> {
    (0..480).map(|hour| {
        let value = 1200.0 + 500.0 * (TAU * hour as f64 / 24.0).sin() + 50.0 * rng.normal();
        format!("{} {:02}:00,{value:.0}", format_date(hour / 24), hour % 24)
    })
}

#[test]
fn a_weekday_that_the_data_never_has_gets_a_usual_value_and_a_warning() {
    let rng = &mut Stream::new(0);
    let hours = (0..55).filter(|day| day % 7 < 6).flat_map(|day| (9..18).map(move |hour| (day, hour)));
    let lines = hours.map(|(day, hour)| {
        format!("{} {hour:02}:00,{:.0}", format_date(day), 2.0 * f64::from(hour) + 2.0 * rng.normal())
    });
    let [table, warnings] = forecast(&fit_table("ds,y", lines, ""), "--horizon 1d");
    assert!((numbers(&table, "mean")[0] - 34.0).abs() < 3.0, "{table}");
    assert!(warnings.contains("day of the week") && warnings.contains("2024-02-25"), "{warnings}");
}

#[test]
fn a_spike_in_the_last_row_is_ignored_and_named() {
    let rng = &mut Stream::new(0);
    let lines = create_daily_cycle(rng).chain(["2024-01-21 00:00,350000".into()]);
    let [table, warnings] = forecast(&fit_table("time,y", lines, ""), "--horizon 6h");
    assert!((numbers(&table, "mean")[0] - 1700.0).abs() < 40.0, "{table}");
    assert!(
        warnings.contains("line 482") && warnings.contains("column y") && warnings.lines().count() == 1,
        "{warnings}"
    );
}

#[test]
fn a_mistyped_year_is_named_and_changes_no_forecast_from_the_other_rows() {
    let clean = fit_table("time,y", create_daily_cycle(&mut Stream::new(0)), "");
    let mistyped = Workspace::with([clean.read("data.csv"), "2042-01-21 00:00,1200\n".into()].concat());
    let [_, report] = mistyped.run(0, "fit data.csv --out model");
    assert!(report.contains("warning: line 482 (2042-01-21") && report.contains("seasonal naive"), "{report}");
    mistyped.write("data.csv", clean.read("data.csv"));
    assert_eq!(forecast(&mistyped, "--horizon 6h"), forecast(&clean, "--horizon 6h"));
}

#[test]
fn a_daily_peak_keeps_its_local_time_when_summer_time_starts() {
    let rng = &mut Stream::new(0);
    let lines = (70 * 24..91 * 24).map(|utc_hour| {
        let offset = if utc_hour > 90 * 24 { 2 } else { 1 };
        let hour = utc_hour + offset;
        let value = 30.0 + 50.0 * (-((hour % 24) as f64 - 19.0).powi(2) / 4.0).exp() + rng.normal();
        format!("{}T{:02}:00:00+0{offset}:00,{value:.2}", format_date(hour / 24), hour % 24)
    });
    let [table, _] = forecast(&fit_table("time,load", lines, ""), "--horizon 24h --every 1h");
    let means = numbers(&table, "mean");
    let peak = (0..24).max_by(|&a, &b| means[a].total_cmp(&means[b])).unwrap();
    assert!(column(&table, "time")[peak].ends_with("T19:00:00+02:00") && (means[peak] - 80.0).abs() < 2.0, "{table}");
}

#[test]
fn a_control_outside_its_training_range_widens_the_interval_and_is_named() {
    let rng = &mut Stream::new(0);
    let lines = (0..400).map(|row| {
        let price = rng.uniform(8.0, 12.0);
        format!("{row},{price},{}", 10_000.0 / price.powi(2) + rng.normal())
    });
    let workspace = fit_table("time,price,y", lines, "--controls price");
    workspace.write("at.csv", "time,price\n400,10\n401,16\n");
    let [table, warnings] = forecast(&workspace, "--at at.csv");
    let [lower, upper] = ["q0.05", "q0.95"].map(|name| numbers(&table, name));
    assert!((lower[0]..upper[0]).contains(&100.0) && (lower[1]..upper[1]).contains(&39.0), "{table}");
    assert!(upper[0] - lower[0] < 15.0 && warnings.contains("the control price is 16"), "{table}{warnings}");
}

#[test]
fn a_candidate_that_diverges_is_dropped_with_a_warning() {
    let workspace = Workspace::with(common::clean());
    workspace.write("wild.yaml", "{ learning_rate: 1e30, steps: 300 }");
    let [_, report] = workspace.run(0, "fit data.csv --out model --model direct --config wild.yaml");
    assert!(report.contains("warning: the candidate \"direct") && report.contains("model       linear"), "{report}");
}

#[test]
fn declared_bounds_hold_for_every_sample_and_every_row() {
    let rng = &mut Stream::new(0);
    let lines = (0..200).map(|row| format!("{row},{}", 3.0 + f64::from(row) / 100.0 + 0.1 * rng.normal().tanh()));
    let workspace = fit_table("time,y", lines, "--bounds y=-1:5.5");
    let [paths, _] = workspace.run(0, "sample model --history data.csv --horizon 500 --every 50");
    assert!(numbers(&paths, "y").iter().all(|y| (-1.0..=5.5).contains(y)));
    workspace.refuses(1, "fit data.csv --out other --bounds y=3.5:", &["line 2", "column y", "--bounds"]);
    workspace.refuses(2, "fit data.csv --out other --bounds z=0:", &["z", "value columns"]);
    workspace.refuses(2, "fit data.csv --out other --bounds y=2:1", &["LOW must be below HIGH"]);
}

#[test]
fn a_price_that_crosses_zero_after_training_scores_as_a_random_walk_does() {
    for seed in 0..4 {
        let rng = &mut Stream::new(seed);
        let mut prices: Vec<f64> =
            std::iter::successors(Some(0.0), |price| Some(price + rng.normal())).take(3000).collect();
        // The training rows stay at 10 or above, and the later ones fall to −10 or below.
        let training_min = prices[..1500].iter().copied().fold(f64::MAX, f64::min);
        prices.iter_mut().for_each(|price| *price += 10.0 - training_min);
        let fall = (prices[2999] + 10.0).max(0.0) / 1500.0;
        let lines =
            (0..3000usize).map(|row| format!("{row},{:.2}", prices[row] - fall * row.saturating_sub(1500) as f64));
        let workspace = fit_table("time,price", lines.clone().take(1500), "");
        workspace
            .write("later.csv", lines.skip(1500).fold("time,price\n".to_owned(), |text, line| text + &line + "\n"));
        let scores: serde_json::Value =
            serde_json::from_str(&workspace.run(0, "score model later.csv --json")[0]).unwrap();
        for measure in ["crps", "nll"] {
            let ratio = scores[measure].as_f64().unwrap() / scores["random_walk"][measure].as_f64().unwrap();
            assert!(ratio < 1.02, "seed {seed}: the {measure} is {ratio} times the random walk's");
        }
    }
}

#[test]
fn a_checkpoint_of_format_one_restarts_the_fit_with_a_note() {
    let workspace = Workspace::with(common::clean());
    std::fs::create_dir(workspace.path("model.checkpoints")).unwrap();
    workspace.write("model.checkpoints/direct-level-dependent.checkpoint", include_bytes!("format-1/fit.checkpoint"));
    assert!(workspace.fit("--resume --model direct").contains("so the fit restarted"));
    assert!(!workspace.path("model.checkpoints").exists());
}
