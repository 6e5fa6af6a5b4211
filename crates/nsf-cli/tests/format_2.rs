//! Model files of format 2, with the forecasts that they gave when they were written. They must never be rewritten.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use std::path::Path;

use common::{Workspace, numbers};

#[test]
fn each_kind_of_model_forecasts_as_before() {
    let read =
        |name: &str| std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-2").join(name)).unwrap();
    let workspace = Workspace::with(read("history.csv"));
    for kind in ["linear", "direct", "latent", "recurrent"] {
        workspace.write("model", read(&format!("{kind}.nsf")));
        let expected = String::from_utf8(read(&format!("{kind}.csv"))).unwrap();
        let actual = workspace.forecast("--horizon 6 --every 2 --samples 20000");
        for key in ["mean", "sd"] {
            assert_eq!(numbers(&actual, key).len(), 12);
            let mut cells =
                numbers(&actual, key).into_iter().zip(numbers(&expected, key)).zip(numbers(&expected, "sd"));
            assert!(cells.all(|((actual, expected), sd)| (actual - expected).abs() <= 0.1 * sd), "{kind}: {actual}");
        }
    }
}
