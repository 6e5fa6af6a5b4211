//! The `synthetic-sde` command, on a small Lorenz table.

use std::process::Command;

#[test]
fn tables_come_back_from_the_committed_files_alone() {
    let directory = tempfile::tempdir().unwrap();
    let run = |more: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_synthetic-sde"));
        let output = command
            .args(["--profile", "smoke", "--systems", "lorenz", "--methods", "nsf,reference/floor", "--out"])
            .arg(directory.path())
            .args(more)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let (table, figure) = (run(&[]), std::fs::read(directory.path().join("attractor.png")).unwrap());
    assert!(table.lines().any(|line| line.contains("NSF, ours, H = 0.25") && line.ends_with(" 1 |")), "{table}");
    std::fs::remove_dir_all(directory.path().join("jobs")).unwrap();
    assert_eq!(run(&["--tables"]), table);
    assert_eq!(run(&["--missing", "--list-jobs"]), "");
    assert_eq!(std::fs::read(directory.path().join("attractor.png")).unwrap(), figure);
}

#[test]
fn ablations_run_only_on_request_and_a_long_run_is_scored_on_the_way() {
    let directory = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_synthetic-sde"));
        let output =
            command.args(["--profile", "smoke", "--out"]).arg(directory.path()).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(!run(&["--list-jobs"]).contains("nsf-paper+long"));
    assert!(run(&["--list-jobs", "--ablations"]).contains("nsf-paper+long"));
    run(&["--methods", "nsf-paper+long", "--set", "score_at_steps=[2, 5]"]);
    let runs = std::fs::read_to_string(directory.path().join("runs.csv")).unwrap();
    assert_eq!(runs.matches(",kl_paper@1.0,").count(), 3);
    assert!(directory.path().join("kl-against-steps.png").exists());
}
