//! A kill, a closed pipe, a disk that takes no more, and corrupt files.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use std::process::Stdio;

use common::{Workspace, clean};
use nsf_forecast::Model;

#[test]
fn the_bytes_depend_on_neither_the_threads_nor_a_kill() {
    let directory = Workspace::with(clean());
    // Early stopping waits for eight validations, so this is long enough to be killed.
    let fit = |out: &str| {
        directory.command(&format!("fit data.csv --steps 4000 --model direct --config wide.yaml --out {out}"))
    };
    directory.write("wide.yaml", "{ level: true, layers: [768, 768] }");
    assert!(fit("whole").env("RAYON_NUM_THREADS", "1").output().unwrap().status.success());
    let mut child = fit("killed").stderr(Stdio::null()).spawn().unwrap();
    while !directory.path("killed.checkpoints/direct-level-dependent.checkpoint").exists() {
        assert!(child.try_wait().unwrap().is_none(), "it ended with no checkpoint");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(
        String::from_utf8(fit("killed").args(["--resume", "--seed", "1"]).output().unwrap().stderr)
            .unwrap()
            .contains("checkpoint of other")
    );
    assert!(fit("killed").arg("--resume").env("RAYON_NUM_THREADS", "3").output().unwrap().status.success());
    assert!(directory.read("whole") == directory.read("killed") && !directory.path("killed.checkpoints").exists());
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = Workspace::with("")
        .command("simulate ou --paths 2000")
        .current_dir(".")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
#[cfg(unix)]
fn a_write_that_fails_halfway_leaves_the_old_file_and_nothing_else() {
    let directory = Workspace::with(clean());
    directory.fit("");
    let sample = "sample model --history data.csv --horizon 5 --samples 2000";
    let tables = ["csv", "parquet", "h5"].map(|format| (format!("{sample} --out"), format!("old.{format}")));
    let figures = ["png", "svg"].map(|format| (format!("{sample} --plot"), format!("old.{format}")));
    let model = ("fit data.csv --steps 40 --out".to_owned(), "old.nsf".to_owned());
    for (call, name) in tables.into_iter().chain(figures).chain([model]) {
        directory.write(&name, "kept");
        // Past this size a write fails, as it does on a full disk.
        let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {call} {name}");
        let mut shell = std::process::Command::new("sh");
        let output =
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_nsf")]).current_dir(directory.path("")).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && error.contains(&name) && !error.contains("panicked"),
            "{name}: {error}"
        );
        assert_eq!(directory.read(&name), b"kept");
    }
    assert_eq!(hidden_files(&directory), 0);
}

#[test]
fn a_figure_and_a_table_are_not_replaced_when_the_other_cannot_be_written() {
    let directory = Workspace::with(clean());
    directory.fit("");
    for name in ["old.png", "old.csv"] {
        directory.write(name, "kept");
    }
    let sample = "sample model --history data.csv --horizon 5";
    directory.refuses(1, &format!("{sample} --plot old.png --out data.csv/new.csv"), &["new.csv"]);
    directory.refuses(1, &format!("{sample} --plot old.png --out new.h5 --samples 3000000"), &["limit for HDF5"]);
    directory.refuses(1, &format!("{sample} --plot data.csv/new.png --out old.csv"), &["new.png"]);
    assert!(directory.read("old.png") == b"kept" && directory.read("old.csv") == b"kept");
}

#[test]
fn a_closed_pipe_does_not_cost_the_figure() {
    let (directory, (reader, writer)) = (Workspace::with(clean()), std::io::pipe().unwrap());
    directory.fit("");
    drop(reader);
    let mut sample = directory.command("sample model --history data.csv --horizon 5 --samples 20000 --plot new.png");
    assert!(sample.stdout(writer).status().unwrap().success() && directory.read("new.png").starts_with(b"\x89PNG"));
}

fn hidden_files(directory: &Workspace) -> usize {
    directory
        .path("")
        .read_dir()
        .unwrap()
        .flatten()
        .filter(|file| file.file_name().to_string_lossy().starts_with('.'))
        .count()
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_while_writing_leaves_the_old_file_and_nothing_else() {
    let directory = Workspace::with("kept");
    let mut child = directory.command("simulate ou --paths 20000 --out data.csv").spawn().unwrap();
    let (open, inside) = (format!("/proc/{}/fd", child.id()), directory.path("").canonicalize().unwrap());
    let is_draft = |file: std::fs::DirEntry| file.path().read_link().is_ok_and(|to| to.parent() == Some(&inside));
    while !std::fs::read_dir(&open).into_iter().flatten().flatten().any(is_draft) {
        assert!(child.try_wait().unwrap().is_none(), "it ended before it could be killed");
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(directory.read("data.csv") == b"kept" && hidden_files(&directory) == 0);
}

#[test]
#[cfg(unix)]
fn an_output_that_is_no_file_is_not_replaced() {
    let directory = Workspace::with("");
    assert!(std::process::Command::new("mkfifo").arg(directory.path("pipe.csv")).status().unwrap().success());
    let output = directory.command("simulate ou --out pipe.csv").output().unwrap();
    assert!(!output.status.success() && !directory.path("pipe.csv").is_file(), "{output:?}");
}

#[test]
fn a_damaged_parquet_file_prints_no_panic() {
    let directory = Workspace::with("");
    directory.run(0, "simulate ou --paths 1 --rows 12 --out data.parquet");
    directory.run(0, "fit data.parquet --steps 1 --out model");
    let (whole, mut refused) = (directory.read("data.parquet"), 0);
    // The pages come first, and the description of them is slow to sweep whole.
    for at in (0..whole.len()).filter(|at| *at < 200 || at % 7 == 0) {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        directory.write("changed.parquet", changed);
        let output =
            directory.command("forecast model --history changed.parquet --horizon 1 --samples 2").output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0..=2)) && !error.contains("panicked"), "byte {at}: {error}");
        refused += usize::from(error.contains("no complete Parquet file"));
    }
    assert!(refused > 0);
}

#[test]
fn a_model_with_any_byte_changed_is_refused_or_means_the_same() {
    let (directory, stored) = (Workspace::with(""), include_bytes!("format-1/ornstein-uhlenbeck.nsf"));
    let resaved = |bytes: &[u8]| {
        directory.write("model", bytes);
        Model::load(directory.path("model")).ok()?.save(directory.path("again")).unwrap();
        Some(directory.read("again"))
    };
    let whole = resaved(stored).unwrap();
    for at in 0..stored.len() {
        let mut changed = stored.to_vec();
        changed[at] ^= 1 << (at % 7);
        assert!(resaved(&changed).is_none_or(|bytes| bytes == whole), "byte {at}");
        assert!(at % 64 > 0 || resaved(&stored[..at]).is_none(), "cut at {at}");
    }
}
