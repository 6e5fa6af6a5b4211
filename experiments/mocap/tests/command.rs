//! The `mocap` command on generated stand-ins for walks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nsf_data::{Array, write_hdf5};
use nsf_datasets::ArrayFile;
use tempfile::{TempDir, tempdir};

const FLOWS: [&str; 4] = ["--methods", "latent-nsf,latent-nsf-paper", "--setups", "2"];

fn swing(walk: usize, frame: usize, channel: usize) -> f64 {
    (1 + channel) as f64 * (0.045 * frame as f64 + 1.7 * walk as f64 + channel as f64).sin()
}

/// Writes walks of four channels. The test walk is shifted from the frame `shifted_from` on.
fn write_walks(path: &Path, frames: usize, shifted_from: usize) {
    let walks = |first: usize, count: usize, shifted_from: usize| {
        let value = |cell: usize| {
            swing(first + cell / 4 / frames, cell / 4 % frames, cell % 4) + f64::from(cell / 4 % frames >= shifted_from)
        };
        Array::new(&[count, frames, 4], (0..count * frames * 4).map(value).collect())
    };
    write_hdf5(
        path,
        &[("Xtr", &walks(0, 3, frames)), ("Xval", &walks(3, 1, frames)), ("Xtest", &walks(4, 1, shifted_from))],
    )
    .unwrap();
}

fn directory() -> TempDir {
    let directory = tempdir().unwrap();
    write_walks(&directory.path().join("walks.h5"), 300, 300);
    directory
}

fn mocap(directory: &TempDir, out: &str, data: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mocap"));
    command
        .current_dir(directory)
        .args(["--profile", "smoke", "--out", out])
        .args(["--data", data].iter().filter(|_| !data.is_empty()));
    command
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// The files under a directory whose names end so.
fn files(directory: &Path, end: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let inside = |path: PathBuf| {
        let name = PathBuf::from(path.file_name().unwrap());
        match path.is_dir() {
            true => files(&path, end).into_iter().map(|(file, bytes)| (name.join(file), bytes)).collect(),
            false => Vec::from_iter(
                name.to_string_lossy().ends_with(end).then(|| (name.clone(), std::fs::read(&path).unwrap())),
            ),
        }
    };
    directory.read_dir().unwrap().flat_map(|entry| inside(entry.unwrap().path())).collect()
}

fn assert_same_results(directory: &TempDir, outs: [&str; 2]) {
    for end in ["weights.safetensors", "runs.csv"] {
        let [first, second] = outs.map(|out| files(&directory.path().join(out), end));
        assert!(!first.is_empty() && first == second, "{end} differs");
    }
}

#[test]
fn no_methods_forecast_changes_with_the_frames_after_its_context() {
    for (setup, observed) in [("1", 3), ("2", 100)] {
        let directory = directory();
        write_walks(&directory.path().join("shifted.h5"), 300, observed);
        for name in ["walks", "shifted"] {
            succeed(mocap(&directory, name, &format!("{name}.h5")).args(["--setups", setup]));
        }
        let [plain, shifted] = ["walks", "shifted"].map(|out| files(&directory.path().join(out), "samples.h5"));
        assert!(plain.len() >= 14);
        for (job, bytes) in plain {
            let [plain, shifted] =
                [bytes, shifted[&job].clone()].map(|bytes| ArrayFile::from_bytes(&job, bytes).unwrap());
            assert_eq!(plain.read("samples").unwrap(), shifted.read("samples").unwrap(), "{job:?}");
            assert_ne!(plain.read("truth").unwrap(), shifted.read("truth").unwrap());
        }
    }
}

#[test]
fn one_thread_and_two_give_the_same_bytes() {
    let directory = directory();
    for threads in ["1", "2", "4"] {
        succeed(mocap(&directory, threads, "walks.h5").args(FLOWS).env("RAYON_NUM_THREADS", threads));
    }
    assert_same_results(&directory, ["1", "2"]);
    assert_same_results(&directory, ["1", "4"]);
}

#[test]
fn two_runs_at_once_on_one_folder_give_the_bytes_of_one() {
    let directory = directory();
    let start = || mocap(&directory, "both", "walks.h5").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    for mut child in [start(), start()] {
        assert!(child.wait().unwrap().success());
    }
    succeed(&mut mocap(&directory, "one", "walks.h5"));
    assert_same_results(&directory, ["both", "one"]);
}

#[test]
fn a_killed_run_resumes_to_the_same_bytes() {
    let directory = directory();
    std::fs::write(directory.path().join("long.yaml"), "all: { train: { steps: 200 } }").unwrap();
    let run = |out: &str| {
        let mut command = mocap(&directory, out, "walks.h5");
        command.args(["--config", "long.yaml", "--methods", "latent-nsf", "--setups", "2", "--checkpoint-every", "0"]);
        command
    };
    succeed(&mut run("whole"));
    let (mut child, job) = (
        run("killed").stderr(Stdio::null()).spawn().unwrap(),
        directory.path().join("killed/jobs/latent-nsf-setup2-seed0"),
    );
    let has_checkpoint = || {
        job.read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|file| file.file_name().to_string_lossy().starts_with("checkpoint"))
    };
    while !has_checkpoint() {
        assert!(child.try_wait().unwrap().is_none(), "it ended with no checkpoint");
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(has_checkpoint() && !job.join("runs.csv").exists());
    succeed(&mut run("killed"));
    assert_same_results(&directory, ["whole", "killed"]);
}

#[test]
fn bad_data_or_settings_are_named_and_leave_results_as_they_were() {
    let directory = directory();
    let path = |name: &str| directory.path().join(name);
    succeed(mocap(&directory, "out", "walks.h5").args(["--methods", "reference/zero"]));
    let before = files(&path("out"), "");
    write_walks(&path("short.h5"), 200, 200);
    std::fs::write(path("cut.h5"), &std::fs::read(path("walks.h5")).unwrap()[..9000]).unwrap();
    std::fs::write(path("key.yaml"), "methods: { latent-nsf: { train: { stepz: 1 } } }").unwrap();
    std::fs::create_dir_all(path("public/mocap")).unwrap();
    std::fs::copy(path("walks.h5"), path("public/mocap/mocap35.mat")).unwrap();
    let cases: [(&str, &[&str], &str); 6] = [
        ("absent.h5", &[], "absent.h5 cannot be read"),
        ("cut.h5", &[], "cut.h5"),
        ("short.h5", &[], "[3, 200, 4]"),
        ("", &[], "checksum"),
        ("public", &[], "protocol.trials"),
        ("walks.h5", &["--config", "key.yaml"], "unknown field `stepz`"),
    ];
    for (data, more, named) in cases {
        let output = mocap(&directory, "out", data).args(more).env("NSF_DATA_DIR", path("public")).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(named), "{message}");
        assert!(files(&path("out"), "") == before, "{named}");
    }
}

#[test]
fn a_folder_of_trials_is_differenced_unwrapped_and_centred() {
    let directory = directory();
    let heading = |frame: usize| 170.0 + 0.1 * frame as f64;
    for (walk, name) in ["a", "b", "c"].into_iter().enumerate() {
        let frame = |k: usize| {
            format!(
                "{}\nroot 0 0 {} 0 {} 0\nrhand 1 2\nrtibia {}\n",
                k + 1,
                k * k,
                (heading(k) + 180.0) % 360.0 - 180.0,
                swing(walk, k, 0)
            )
        };
        std::fs::write(directory.path().join(format!("{name}.amc")), (0..310).map(frame).collect::<String>()).unwrap();
    }
    std::fs::write(
        directory.path().join("split.yaml"),
        "protocol: { trials: { train: [a], validation: [b], test: [c.amc] } }",
    )
    .unwrap();
    succeed(mocap(&directory, "out", ".").args([
        "--config",
        "split.yaml",
        "--methods",
        "reference/zero",
        "--setups",
        "1",
    ]));
    let truth = ArrayFile::open(&directory.path().join("out/jobs/reference-zero-setup1-seed0/samples.h5"))
        .unwrap()
        .read("truth")
        .unwrap();
    assert_eq!(truth.shape, [1, 297, 7]);
    for (frame, row) in (3..).zip(truth.values.chunks(7)) {
        assert!(
            (row[2] - (2.0 * frame as f64 + 1.0 - 300.0)).abs() < 1e-3
                && (row[4] - (heading(frame) - 184.95)).abs() < 1e-3,
            "{row:?}"
        );
    }
}

/// The values in `runs.csv` or `timings.csv` of the rows that contain `pattern`.
fn read_values(path: PathBuf, pattern: &str) -> Vec<f64> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines()
        .filter(|line| line.contains(pattern))
        .map(|line| line.split(',').nth(5).unwrap().parse().unwrap())
        .collect()
}

#[test]
fn cross_validation_scores_every_fold_of_a_reference_and_no_test_walk() {
    let directory = directory();
    write_walks(&directory.path().join("shifted.h5"), 300, 0);
    let [plain, shifted] = ["walks", "shifted"].map(|name| {
        let methods = "latent-nsf,reference/zero,reference/template";
        succeed(mocap(&directory, name, &format!("{name}.h5")).args([
            "--folds",
            "4",
            "--setups",
            "2",
            "--methods",
            methods,
        ]));
        read_values(directory.path().join(name).join("runs.csv"), ",cv_mse@setup2,")
    });
    assert_eq!(plain, shifted);
    assert!(plain[4..8].iter().all(|&template| template < 0.01), "{plain:?}");
    assert_eq!(plain[8..], [1.0; 4]);
    let table = std::fs::read_to_string(directory.path().join("walks/table.md")).unwrap();
    assert!(table.starts_with("## Smoke test"), "{table}");
    assert!(table.lines().any(|line| line.contains("Reference: zero") && line.contains(" [")), "{table}");
}

#[test]
fn a_sweep_beats_the_profiles_tasks_and_two_settings_keep_their_own_results() {
    let directory = directory();
    let run = |assignment: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mocap"));
        command.current_dir(&directory).args([
            "--data",
            "walks.h5",
            "--methods",
            "latent-nsf",
            "--setups",
            "2",
            "--seeds",
            "1",
        ]);
        let output = command.args(["--set", assignment]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let table = run("train.steps=2,3");
    assert!(table.contains("latent-nsf+train.steps=3"), "{table}");
    assert!(table.contains("| val_mse@setup2") && !table.contains("| mse@setup2"), "{table}");
    run("train.steps=4");
    let curves = files(&directory.path().join("out"), "loss.csv");
    let mut step_counts: Vec<usize> =
        curves.values().map(|text| String::from_utf8_lossy(text).lines().count() - 1).collect();
    step_counts.sort_unstable();
    assert_eq!(step_counts, [2, 3, 4]);
    assert!(curves.values().all(|text| text.starts_with(b"step,loss,validation,energy_score,flow_loss,")));
    assert_eq!(files(&directory.path().join("out"), "loss.png").len(), 3);
}

/// Runs each job at once, and records its flags.
#[cfg(unix)]
const MOCK_SBATCH: &str = r#"#!/usr/bin/env bash
set -e
echo "$*" >>sbatch.log
indices=0
for flag; do case $flag in --array=*) indices=${flag#*=} ;; --wrap=*) wrapped=${flag#*=} ;; esac; done
for index in ${indices//,/ }; do SLURM_ARRAY_TASK_ID=$index bash -c "$wrapped" >/dev/null 2>>jobs.log; done
echo 7
"#;

#[cfg(unix)]
#[test]
fn submit_times_the_sampling_passes_flags_to_sbatch_and_retrains_once_under_force() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let directory = directory();
    let get_path = |name: &str| directory.path().join(name);
    std::fs::create_dir(get_path("release")).unwrap();
    symlink(env!("CARGO_BIN_EXE_mocap"), get_path("release/mocap")).unwrap();
    std::fs::write(get_path("sbatch"), MOCK_SBATCH).unwrap();
    std::fs::set_permissions(get_path("sbatch"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let count_lines =
        |name: &str, pattern: &str| std::fs::read_to_string(get_path(name)).unwrap().matches(pattern).count();
    for (flag, expected_trainings) in [("--missing", 2), ("--missing", 2), ("--force", 4)] {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/submit"));
        command.current_dir(&directory).env("CARGO_TARGET_DIR", directory.path());
        command.env("PATH", format!("{}:{}", directory.path().display(), std::env::var("PATH").unwrap()));
        command.args(["mocap", "--profile", "smoke", "--data", "walks.h5", "--out", "results"]).args(FLOWS);
        succeed(command.args([flag, "--", "--mem=2G"]));
        assert_eq!(count_lines("jobs.log", " took "), expected_trainings);
        assert_eq!(read_values(get_path("results/timings.csv"), "ms_per_100_samples").len(), 2);
    }
    assert_eq!(count_lines("sbatch.log", "--mem=2G"), 5);
}
