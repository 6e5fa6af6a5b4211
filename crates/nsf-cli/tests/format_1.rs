//! Model files of format 1, written by release 0.1.0, with a history and the forecast that it gave from 20,000 samples.
//! The files in `format-1/` must never be rewritten.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use std::path::Path;

use common::{Workspace, column, numbers};

/// In standard deviations of the stored forecast. The samples are not those that it was made from.
const TOLERANCE: f64 = 0.1;

#[test]
fn each_kind_of_model_forecasts_as_before() {
    let cases = [
        ("constant", "--horizon 2"),
        ("controls", "--at at.csv"),
        ("direct-missing", "--horizon 6 --every 2"),
        ("direct-spline", "--horizon 2 --every 0.5"),
        ("latent", "--horizon 6 --every 2"),
        ("log-translation-invariant", "--horizon 4 --every 2"),
        ("random-walk", "--horizon 4 --every 2"),
        ("seasons", "--horizon 24h --every 6h"),
        ("soft-log", "--horizon 9d --every 3d"),
    ];
    for (name, request) in cases {
        let workspace = Workspace::with("");
        for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name).read_dir().unwrap() {
            let file = file.unwrap();
            workspace.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
        let expected = String::from_utf8(workspace.read("forecast.csv")).unwrap();
        let [actual, _] =
            workspace.run(0, &format!("forecast model.nsf --history history.csv {request} --samples 20000"));
        for key in ["series", "time", "variable"] {
            assert_eq!(column(&actual, key), column(&expected, key), "{name}");
        }
        for key in ["mean", "sd"] {
            let pairs = numbers(&actual, key).into_iter().zip(numbers(&expected, key));
            for ((actual, expected), sd) in pairs.zip(numbers(&expected, "sd")) {
                assert!(
                    (actual - expected).abs() <= TOLERANCE * sd,
                    "{name}: the {key} is {actual}, but was {expected}"
                );
            }
        }
        workspace.run(0, "inspect model.nsf");
    }
}
