//! Runs `nsf` in a directory of its own.

use std::path::PathBuf;
use std::process::{Command, Output};

use nsf_forecast::Stream;
use tempfile::TempDir;

pub struct Workspace(TempDir);

/// Two series of a mean-reverting pair at uneven whole times: `(series, time, x, y)`.
pub fn rows() -> Vec<(&'static str, f64, f64, f64)> {
    let (rng, mut rows) = (&mut Stream::new(0), Vec::new());
    for series in ["a", "b"] {
        let (mut time, mut x, mut y) = (0.0, 0.0, 0.0);
        for _ in 0..100 {
            (time, x, y) = (time + 1.0 + rng.below(3) as f64, 0.8 * x + rng.normal(), 0.5 * y + rng.normal());
            rows.push((series, time, (x * 64.0f64).round() / 64.0, (y * 64.0f64).round() / 64.0));
        }
    }
    rows
}

pub fn csv(header: &str, line: impl Fn((&str, f64, f64, f64)) -> String) -> String {
    rows().into_iter().fold(format!("{header}\n"), |text, row| text + &line(row) + "\n")
}

pub fn clean() -> String {
    csv("series,time,x,y", |(series, time, x, y)| format!("{series},{time},{x},{y}"))
}

/// The cells of a column of plain CSV.
pub fn column(table: &str, name: &str) -> Vec<String> {
    let index = table.lines().next().unwrap().split(',').position(|heading| heading == name).unwrap();
    table.lines().skip(1).map(|line| line.split(',').nth(index).unwrap().into()).collect()
}

pub fn numbers(table: &str, name: &str) -> Vec<f64> {
    column(table, name).iter().map(|cell| cell.parse().unwrap()).collect()
}

impl Workspace {
    /// With this as `data.csv`.
    pub fn with(data: impl AsRef<[u8]>) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        directory.write("data.csv", data);
        directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nsf"));
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    /// Its standard output and error, once it has ended with this status.
    pub fn run(&self, status: i32, arguments: &str) -> [String; 2] {
        let Output { status: found, stdout, stderr } = self.command(arguments).output().unwrap();
        let [out, error] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "nsf {arguments}: {error}");
        assert!(!out.contains("NaN") && !error.contains("panicked"), "{out}{error}");
        [out, error]
    }

    /// Fails with this status and a message that has all of these.
    pub fn refuses(&self, status: i32, arguments: &str, named: &[&str]) {
        let [out, error] = self.run(status, arguments);
        assert!(out.is_empty() && named.iter().all(|name| error.contains(name)), "nsf {arguments}: {error}");
    }

    /// Fits `model` briefly, and gives what it printed.
    pub fn fit(&self, more: &str) -> String {
        self.run(0, &format!("fit data.csv --out model --steps 40 {more}")).concat()
    }

    pub fn forecast(&self, more: &str) -> String {
        let [table, _] = self.run(0, &format!("forecast model --history data.csv {more}"));
        table
    }
}

/// Fits and forecasts.
pub fn forecast_of(data: impl AsRef<[u8]>, horizon: &str) -> String {
    let directory = Workspace::with(data);
    directory.fit("");
    directory.forecast(&format!("--horizon {horizon}"))
}
