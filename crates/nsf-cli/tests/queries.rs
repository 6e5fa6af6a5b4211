//! Backtests, imputation, bridges and figures, from files.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use common::{Workspace, clean, column, csv, numbers};
use serde_json::Value;

/// Forty days, of which the 10th lacks both values, the 20th lacks y, and the last lacks both.
fn create_gappy_days() -> String {
    let lines = common::rows().into_iter().take(40).enumerate().map(|(row, (_, _, x, y))| {
        let date = format!("2024-{:02}-{:02}", 1 + row / 31, 1 + row % 31);
        match row {
            9 | 39 => format!("{date},,\n"),
            19 => format!("{date},{x},\n"),
            _ => format!("{date},{x},{y}\n"),
        }
    });
    lines.fold("date,x,y\n".into(), |text, line| text + &line)
}

#[test]
fn impute_fills_every_missing_cell_and_no_other() {
    let directory = Workspace::with(create_gappy_days());
    directory.fit("");
    let [table, _] = directory.run(0, "impute model --history data.csv --plot gaps.svg");
    assert!(table.starts_with("series,time,variable,mean,sd,q0.05,q0.5,q0.95\n"));
    assert_eq!(column(&table, "time"), ["2024-01-10", "2024-01-10", "2024-01-20", "2024-02-09", "2024-02-09"]);
    assert_eq!(column(&table, "variable"), ["x", "y", "y", "x", "y"]);

    directory.write("at.csv", "date\n2024-01-20\n");
    let [table, _] = directory.run(0, "impute model --history data.csv --at at.csv");
    assert_eq!(numbers(&table, "mean")[0], common::rows()[19].2);
    assert_eq!(numbers(&table, "sd").iter().map(|&sd| sd > 0.0).collect::<Vec<_>>(), [false, true]);
    directory.refuses(1, "forecast model --history data.csv --at at.csv", &["nsf impute"]);
}

#[test]
fn impute_gives_only_a_header_where_no_cell_is_missing() {
    let directory = Workspace::with(clean());
    directory.fit("--model linear");
    let [table, warnings] = directory.run(0, "impute model --history data.csv --plot gaps.png");
    assert_eq!(table.lines().count(), 1);
    assert!(warnings.contains("no cell is missing"), "{warnings}");
}

#[test]
fn sampled_paths_pass_through_the_observations() {
    let directory = Workspace::with(clean());
    let (_, time, x, _) = common::rows()[50];
    directory.write("at.csv", format!("series,time\na,{}\na,{time}\na,1000\n", time - 0.5));
    for kind in ["linear", "direct", "latent", "recurrent"] {
        directory.fit(&format!("--model {kind}"));
        let [table, _] = directory.run(0, "sample model --history data.csv --at at.csv --samples 2 --plot paths.png");
        let values = numbers(&table, "x");
        assert_eq!([values[1], values[4]], [x, x], "{kind}");
        assert_ne!(values[0], values[3], "{kind}");
    }
}

#[test]
fn a_backtest_gives_the_keys_of_score_and_a_row_for_each_forecast() {
    let directory = Workspace::with(clean());
    let command = "backtest data.csv --horizon 6 --origins 4 --model linear --json --out rows.csv --plot backtest.svg";
    let scores: Value = serde_json::from_str(&directory.run(0, command)[0]).unwrap();
    let table = String::from_utf8(directory.read("rows.csv")).unwrap();
    assert!(table.starts_with("origin,series,time,variable,mean,sd,q0.05,q0.5,q0.95,actual\n"));
    assert_eq!(scores["transitions"], (table.lines().count() - 1) / 2);
    assert_eq!(column(&table, "origin").chunk_by(String::eq).count(), 4);
    for part in [&scores, &scores["by_variable"]["x"], &scores["by_variable"]["y"]] {
        for measures in [part, &part["random_walk"], &part["seasonal_naive"]] {
            assert!(["nll", "crps", "mse", "coverage90"].iter().all(|&name| measures[name].is_f64()), "{scores}");
        }
    }
    assert!(String::from_utf8(directory.read("backtest.svg")).unwrap().contains("Calibration"));
    directory.refuses(2, "backtest data.csv --horizon 6 --origins 1000", &["--origins"]);
    directory.refuses(1, "backtest data.csv --horizon 1000", &["longer than the data"]);
}

#[test]
fn each_variable_is_scored_in_its_own_units() {
    let directory =
        Workspace::with(csv("series,time,x,y", |(name, time, x, _)| format!("{name},{time},{x},{}", 1024.0 * x)));
    assert!(directory.fit("--model linear").contains("\n  y\n    model"));
    let scores: Value = serde_json::from_str(&directory.run(0, "score model data.csv --json")[0]).unwrap();
    let [x, y] = ["x", "y"].map(|name| scores["by_variable"][name]["crps"].as_f64().unwrap());
    assert!((y / x / 1024.0 - 1.0).abs() < 0.02, "{scores}");
    assert!((x.midpoint(y) / scores["crps"].as_f64().unwrap() - 1.0).abs() < 1e-9, "{scores}");
    assert!(directory.run(0, "score model data.csv")[0].contains("\ncrps:y,"));
}

#[test]
fn a_figure_shows_any_name() {
    let rename = |name: &str| if name == "a" { "東京" } else { "b<\u{1}>&" };
    let directory = Workspace::with(csv("series,time,x", |(name, time, x, _)| format!("{},{time},{x}", rename(name))));
    directory.fit("--model linear");
    let [_, warnings] = directory.run(0, "forecast model --history data.csv --horizon 5 --plot fan.png");
    assert!(warnings.contains("[1] is 東京"), "{warnings}");
    directory.forecast("--horizon 5 --plot fan.svg");
    let text = String::from_utf8(directory.read("fan.svg")).unwrap();
    assert!(text.contains("東京"));
    assert!(text.contains("b&lt; &gt;&amp;"));
}

#[test]
fn a_failed_figure_or_table_leaves_both_files() {
    let directory = Workspace::with(clean());
    directory.fit("--model linear");
    directory.write("table.csv", "old");
    directory.write("fan.png", "old");
    // The figure's 40 times exceed the limit on samples, which the table's one time does not.
    let too_many = "--samples 1000000 --out table.csv --plot fan.png";
    for (status, arguments) in
        [(2, too_many), (1, "--out table.csv --plot data.csv/fan.png"), (1, "--out data.csv/table.csv --plot fan.png")]
    {
        directory.run(status, &format!("forecast model --history data.csv --horizon 40 {arguments}"));
        assert_eq!([directory.read("table.csv"), directory.read("fan.png")], [b"old"; 2], "{arguments}");
    }
}
