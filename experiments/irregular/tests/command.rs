//! The `irregular` command on small generated tables.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Output};

use nsf_base::Stream;
use nsf_datasets::ArrayFile;

const ROW_COUNT: usize = 21;
/// Three quarters of the way through the times.
const CUTOFF: usize = 15;

/// Writes walks of two channels. In the `changed` series, the values after the cut-off are in reverse order, which
/// leaves each channel's mean and standard deviation as they were. They are integers, so that holds exactly.
fn write_table(path: &Path, series_count: u64, changed: &[f64]) {
    let mut text = String::from("series,time,a,b\n");
    for series in 0..series_count {
        let rng = &mut Stream::new(series);
        let mut rows: Vec<[f64; 2]> = (0..ROW_COUNT).map(|_| [(); 2].map(|()| (5.0 * rng.normal()).round())).collect();
        if changed.contains(&(series as f64)) {
            rows[CUTOFF + 1..].reverse();
        }
        for (time, [a, b]) in rows.into_iter().enumerate() {
            let b = if time <= CUTOFF && rng.chance(0.5) { String::new() } else { b.to_string() };
            writeln!(text, "{series},{time},{a},{b}").unwrap();
        }
    }
    std::fs::write(path, text).unwrap();
}

fn run_smoke(directory: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_irregular"));
    command.current_dir(directory).args(["--profile", "smoke"]).args(arguments).output().unwrap()
}

fn assert_success(output: &Output) {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn no_forecast_changes_with_a_test_series_values_after_the_cutoff() {
    let directory = tempfile::tempdir().unwrap();
    let methods = ["recurrent-nsf", "latent-nsf", "latent-sde", "latent-ode", "nsf-fit", "reference/random-change"];
    let run = |name: &str, changed: &[f64]| {
        let table = format!("{name}.csv");
        write_table(&directory.path().join(&table), 15, changed);
        assert_success(&run_smoke(
            directory.path(),
            &["--data", &table, "--out", name, "--methods", &methods.join(",")],
        ));
        let get_path = |method: &str| {
            directory.path().join(format!("{name}/jobs/{}-table-seed0/samples.h5", method.replace('/', "-")))
        };
        methods.map(|method| ArrayFile::open(&get_path(method)).unwrap())
    };
    let original = run("original", &[]);
    let test_series = original[0].read("series").unwrap().values;
    let changed = run("changed", &test_series);
    for ((original, changed), method) in original.iter().zip(&changed).zip(methods) {
        assert_eq!(original.read("samples").unwrap().shape, [3 * 3 * 2, 16], "{method}");
        assert_eq!(original.read("time").unwrap().values[0], (CUTOFF + 1) as f64);
        assert_eq!(original.read("samples").unwrap(), changed.read("samples").unwrap(), "{method}");
        assert_ne!(original.read("truth").unwrap(), changed.read("truth").unwrap());
    }
}

#[test]
fn choosing_settings_scores_no_test_series_and_threads_do_not_change_the_results() {
    let directory = tempfile::tempdir().unwrap();
    let [one, three] = ["1", "3"].map(|threads| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_irregular"));
        command.current_dir(&directory).env("RAYON_NUM_THREADS", threads);
        command.args(["--profile", "smoke", "--datasets", "ushcn", "--methods", "recurrent-nsf", "--out", threads]);
        assert_success(&command.args(["--set", "protocol.score_test=false"]).output().unwrap());
        std::fs::read_to_string(directory.path().join(threads).join("runs.csv")).unwrap()
    });
    assert_eq!(one, three);
    assert!(one.contains(",val_crps,") && !one.contains(",crps,"), "{one}");
}

#[test]
fn unusable_data_is_named() {
    let directory = tempfile::tempdir().unwrap();
    write_table(&directory.path().join("few.csv"), 3, &[]);
    std::fs::create_dir(directory.path().join("ushcn")).unwrap();
    std::fs::write(directory.path().join("ushcn/small_chunked_sporadic.csv"), "ID,Time\n1,2\n").unwrap();
    let cases: [(&[&str], &str); 4] = [
        (&["--data", "absent.csv"], "absent.csv cannot be read"),
        (&["--data", "few.csv"], "there are 3 series"),
        (&["--data", "."], "set-a.tar.gz cannot be read"),
        (&["--data", ".", "--datasets", "ushcn"], "line 2"),
    ];
    for (arguments, expected) in cases {
        let output = run_smoke(directory.path(), arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(expected), "{message}");
    }
}
