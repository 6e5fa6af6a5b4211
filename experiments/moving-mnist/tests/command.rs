//! The `moving-mnist` command on drawn digits, with the built-in feature network.

use std::path::Path;
use std::process::{Command, Output};

use nsf_datasets::ArrayFile;
use tempfile::tempdir;

fn run(directory: &Path, threads: &str, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_moving-mnist"));
    command
        .current_dir(directory)
        .env("RAYON_NUM_THREADS", threads)
        .args(["--profile", "smoke"])
        .args(arguments.split(' '));
    command.output().unwrap()
}

fn succeed(directory: &Path, threads: &str, arguments: &str) {
    let output = run(directory, threads, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn the_runs_depend_on_neither_the_threads_nor_the_cache() {
    let (directory, methods) =
        (tempdir().unwrap(), "--methods latent-nsf,latent-sde,latent-nsf-convolutional,reference/bayes");
    let directory = directory.path();
    succeed(directory, "1", &format!("{methods} --out out"));
    let first = read(&directory.join("out/runs.csv"));
    succeed(directory, "4", &format!("{methods} --out out --force"));
    assert_eq!(read(&directory.join("out/runs.csv")), first);
    assert!(first.contains("latent-nsf/recursive,0,dynamics_fd") && !first.contains("one-step,0,dynamics_fd"));
    assert!(
        ["strip.png", "clips.png", "futures.gif", "horizon.png", "tracked-strip.png", "tracked-horizon.png"]
            .iter()
            .all(|name| directory.join("out").join(name).exists())
    );
}

#[test]
fn runs_that_a_time_limit_stops_go_on_to_the_same_results() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    let arguments = "--methods latent-nsf-paper --seeds 2 --tasks end-to-end";
    succeed(directory, "1", &format!("{arguments} --out whole"));
    let run_briefly = || {
        let output = run(directory, "1", &format!("{arguments} --out parts --time-limit 0s"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stderr).contains("The time limit stopped")
    };
    // Each run takes one step, of three for each seed.
    assert_eq!([(); 6].map(|()| run_briefly()), [true, true, true, true, true, false]);
    assert_eq!(read(&directory.join("parts/runs.csv")), read(&directory.join("whole/runs.csv")));
}

#[test]
fn the_paper_profile_trains_and_forecasts() {
    let directory = tempdir().unwrap();
    let settings = "{ protocol: { stand_ins: true, contexts: 1, samples: 6 }, all: { seeds: 1, train: { steps: 1 }, appearance: { batch: 1, channels: 8 } } }";
    std::fs::write(directory.path().join("small.yaml"), settings).unwrap();
    let arguments =
        "--profile paper --config small.yaml --tasks end-to-end --methods latent-sde,latent-nsf-paper --out out";
    let mut command = Command::new(env!("CARGO_BIN_EXE_moving-mnist"));
    let output = command.current_dir(&directory).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let runs = read(&directory.path().join("out/runs.csv"));
    assert!(runs.contains("latent-sde,0,frame_fd,") && runs.contains("latent-nsf-paper/one-step,0,frame_fd,"));
}

#[test]
fn the_distances_notice_each_fault() {
    let directory = tempdir().unwrap();
    let directory = directory.path();
    std::fs::write(directory.join("more.yaml"), "protocol: { contexts: 3, samples: 160 }").unwrap();
    let rows = ["floor", "marginals", "frozen", "shuffled", "other-digits"].map(|row| format!("reference/{row}"));
    succeed(directory, "2", &format!("--config more.yaml --tasks end-to-end --out out --methods {}", rows.join(",")));
    let runs = read(&directory.join("out/runs.csv"));
    let over_floor = |row: &str, metric: &str| {
        let value = |row: &str| -> f64 {
            runs.split_once(&format!("/{row},0,{metric},")).unwrap().1.split(',').next().unwrap().parse().unwrap()
        };
        value(row) / value("floor")
    };
    assert!(
        (over_floor("marginals", "frame_fd") - 1.0).abs() < 1e-3
            && (over_floor("shuffled", "static_fd") - 1.0).abs() < 1e-3
    );
    assert!(over_floor("frozen", "frame_fd") > 10.0 && over_floor("frozen", "dynamics_fd") > 10.0);
    assert!(over_floor("shuffled", "dynamics_fd") > 3.0 && over_floor("other-digits", "static_fd") > 3.0);
}

#[test]
fn exported_frames_have_ink_only_where_the_corners_say() {
    let directory = tempdir().unwrap();
    succeed(directory.path(), "1", "export clips.h5 --clips 2");
    let file = ArrayFile::open(&directory.path().join("clips.h5")).unwrap();
    let [frames, corners] = ["frames", "corners"].map(|name| file.read(name).unwrap());
    assert_eq!((&frames.shape[..], &corners.shape[..]), (&[2, 50, 64, 64][..], &[2, 50, 2, 2][..]));
    for (frame, corners) in frames.values.chunks(4096).zip(corners.values.chunks(4)) {
        let covered = |at: usize| {
            corners.chunks(2).any(|corner| {
                [at / 64, at % 64]
                    .iter()
                    .zip(corner)
                    .all(|(&place, first)| (0.0..32.0).contains(&(place as f64 - first)))
            })
        };
        assert!(frame.iter().any(|&ink| ink > 200.0) && (0..4096).all(|at| frame[at] == 0.0 || covered(at)));
    }
}

#[test]
fn wrong_input_is_named_and_nothing_is_written() {
    let directory = tempdir().unwrap();
    std::fs::write(directory.path().join("model.pt"), "PK").unwrap();
    std::fs::write(directory.path().join("few.yaml"), "protocol: { samples: 1 }").unwrap();
    for (arguments, cause) in [
        ("--data nowhere", "train-images-idx3-ubyte.gz"),
        ("--features model.pt", "converted"),
        ("--config few.yaml", "samples is 1"),
        ("--methods latent-nsf --set appearance.kind=sprites", "the tracker belongs to the task video"),
    ] {
        let output = run(directory.path(), "1", arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{message}");
    }
    assert!(!directory.path().join("out").exists());
}
