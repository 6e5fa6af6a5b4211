//! Each command's output, its formats, and what it does when it is called wrongly.

mod common;

use common::{Workspace, clean, column, csv, forecast_of, numbers};
use nsf_data::{Array, write_hdf5};

#[test]
fn paths_and_forecasts_agree_one_step_ahead() {
    let directory = Workspace::with(clean());
    directory.fit("");
    let forecast = directory.forecast("--horizon 2.5 --every 1 --quantiles 0.1,0.9 --samples 20000");
    assert!(forecast.starts_with("series,time,variable,mean,sd,q0.1,q0.9\n"));
    let [paths, _] =
        directory.run(0, "sample model --history data.csv --horizon 2.5 --every 1 --samples 5000 --plot paths.png");
    assert!(
        paths.starts_with("series,sample,time,x,y\n")
            && paths.lines().count() == 1 + 2 * 5000 * 3
            && directory.read("paths.png").starts_with(b"\x89PNG")
    );
    let times = numbers(&paths, "time");
    assert_eq!([times[1] - times[0], times[2] - times[0]], [1.0, 1.5]);
    let below =
        numbers(&paths, "x").into_iter().step_by(3).take(5000).filter(|&x| x < numbers(&forecast, "q0.9")[0]).count();
    assert!((4400..4600).contains(&below), "{below}");
}

#[test]
fn score_and_inspect_give_their_json() {
    let directory = Workspace::with(clean());
    directory.fit("--model latent");
    let json = |arguments: &str| serde_json::from_str::<serde_json::Value>(&directory.run(0, arguments)[0]).unwrap();
    let scores = json("score model data.csv --json");
    assert_eq!(scores["transitions"], 198);
    assert!(
        ["nll", "crps", "mse", "coverage90"]
            .iter()
            .all(|&name| scores[name].as_f64().unwrap() > 0.0 && scores["random_walk"][name].as_f64().unwrap() > 0.0)
    );
    let about = json("inspect model --json --plot dynamics.svg");
    assert!(
        about["model"].as_str().unwrap().starts_with("latent")
            && about["columns"]["values"] == serde_json::json!(["x", "y"])
    );
    assert!(String::from_utf8(directory.read("dynamics.svg")).unwrap().contains("diffusion"));
}

#[test]
fn every_table_format_holds_the_same_data() {
    let directory = Workspace::with("");
    let forecasts = ["csv", "tsv", "parquet", "h5"].map(|format| {
        directory.run(0, &format!("simulate cir --paths 3 --rows 50 --out data.{format}"));
        directory.run(0, &format!("fit data.{format} --steps 40 --out model"));
        directory.run(0, &format!("forecast model --history data.{format} --horizon 1"))
    });
    assert!(forecasts.iter().all(|forecast| *forecast == forecasts[0]), "{forecasts:?}");
}

#[test]
fn an_hdf5_block_is_the_same_as_its_rows() {
    let (directory, rows) = (Workspace::with(""), common::rows());
    let (times, values) =
        (rows.iter().map(|row| row.1).collect(), rows.iter().flat_map(|row| [row.2, row.3]).collect());
    write_hdf5(
        &directory.path("data.h5"),
        &[("times", &Array::new(&[2, 100], times)), ("values", &Array::new(&[2, 100, 2], values))],
    )
    .unwrap();
    directory.run(0, "fit data.h5 --steps 40 --out model");
    let as_rows =
        csv("series,time,x0,x1", |(series, time, x, y)| format!("{},{time},{x},{y}", u8::from(series == "b")));
    assert_eq!(directory.run(0, "forecast model --history data.h5 --horizon 5")[0], forecast_of(as_rows, "5"));
}

#[test]
fn given_times_need_their_controls_and_must_follow_the_history() {
    let directory = Workspace::with(clean());
    directory.fit("--controls y");
    directory.refuses(2, "forecast model --history data.csv --horizon 5", &["--at"]);
    directory.write("at.csv", "series,time,y\nb,301,0\nb,300,1\n");
    let table = directory.forecast("--at at.csv");
    assert_eq!([column(&table, "series"), column(&table, "time")], [["b", "b"], ["300", "301"]]);
    for (text, named) in
        [("time\n300\n", "no column y"), ("time,y\n5,0\n", "later times"), ("series,time,y\nc,300,0\n", "series c")]
    {
        directory.write("at.csv", text);
        directory.refuses(1, "forecast model --history data.csv --at at.csv", &[named]);
    }
}

#[test]
fn a_wrong_call_has_status_two_and_touches_nothing() {
    let directory = Workspace::with(clean());
    directory.fit("");
    let forecast = |more: &str| format!("forecast model --history data.csv {more}");
    let calls = [
        forecast(""),
        forecast("--horizon 3d"),
        forecast("--horizon 0"),
        forecast("--horizon 1 --quantiles 5"),
        forecast("--horizon 1 --out x.xlsx"),
        forecast("--horizon 1 --out data.csv"),
    ];
    for call in calls.iter().map(String::as_str).chain([
        "fit data.csv --out data.csv",
        "fit data.csv --out model --controls time",
        "simulate nothing",
    ]) {
        directory.refuses(2, call, &["error"]);
    }
    assert_eq!(directory.read("data.csv"), clean().as_bytes());
}

/// The file was written by the first release, from `nsf simulate ou --paths 2`. It must never be rewritten.
#[test]
fn a_model_of_format_one_still_gives_its_scores() {
    let directory = Workspace::with("");
    directory.run(0, "simulate ou --paths 2 --out data.csv");
    directory.write("model", include_bytes!("format-1/ornstein-uhlenbeck.nsf"));
    let scores: serde_json::Value = serde_json::from_str(&directory.run(0, "score model data.csv --json")[0]).unwrap();
    assert!((scores["nll"].as_f64().unwrap() - 1.342).abs() < 0.01, "{scores}");
    assert_eq!(directory.forecast("--horizon 5").lines().count(), 5);
}

#[test]
fn an_unknown_device_is_refused_with_the_known_ones() {
    let [_, error] = Workspace::with(clean()).run(2, "fit data.csv --out model --device cuda");
    assert!(error.contains("cpu and gpu"), "{error}");
}
