//! Where the panels come from: the public files, a directory of them, a user's table, or a simulation.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nsf_base::statistics::select_quantile;
use nsf_base::{Stream, sha256};
use nsf_datasets::Manifest;
use nsf_datasets::irregular::{Panel, Part, Record, physionet, standardise, ushcn};
use nsf_forecast::{Choice, Observations};

pub const USHCN: &str = "ushcn";
pub const PHYSIONET: &str = "physionet";
/// The task of a user's table.
pub const TABLE: &str = "table";

/// A table's cut-off is this quantile of its times.
const CUTOFF_FRACTION: f64 = 0.75;
/// A table has this many splits. Each tests one fold and validates on the next.
const FOLD_COUNT: usize = 5;

pub enum Source {
    Public(Manifest),
    Directory(PathBuf),
    Table(PathBuf),
    Simulated,
}

fn list_files(task: &str) -> &'static [&'static str] {
    if task == USHCN { &ushcn::FILES } else { &physionet::FILES }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| {
        format!(
            "{} cannot be read; --data takes a table, or a directory with the files of the chosen --datasets",
            path.display()
        )
    })
}

impl Source {
    pub fn new(path: Option<&Path>, is_simulated: bool) -> Result<Self> {
        Ok(match path {
            Some(path) if path.is_dir() => Self::Directory(path.into()),
            Some(path) => Self::Table(path.into()),
            None if is_simulated => Self::Simulated,
            None => Self::Public(Manifest::public()?),
        })
    }

    pub fn list_tasks(&self) -> Vec<&'static str> {
        if let Self::Table(_) = self { vec![TABLE] } else { vec![USHCN, PHYSIONET] }
    }

    /// The credit for a task's data, if it is the data that the published figures are about.
    pub fn get_credit(&self, task: &str) -> Option<&str> {
        let Self::Public(manifest) = self else { return None };
        Some(&manifest.entry(list_files(task)[0]).ok()?.credit)
    }

    pub fn list_checksums(&self, task: &str) -> Result<Vec<String>> {
        let files = list_files(task).iter();
        match self {
            Self::Public(manifest) => files.map(|name| Ok(manifest.entry(name)?.sha256.clone())).collect(),
            Self::Directory(directory) => files.map(|name| Ok(sha256(&read_file(&directory.join(name))?))).collect(),
            Self::Table(path) => Ok(vec![sha256(&read_file(path)?)]),
            Self::Simulated => Ok(Vec::new()),
        }
    }

    pub fn load(&self, task: &str) -> Result<Panel> {
        let files = list_files(task).iter();
        let contents: Vec<Vec<u8>> = match self {
            Self::Public(manifest) => files.map(|name| Ok(manifest.fetch_file(name)?.1)).collect::<Result<_>>()?,
            Self::Directory(directory) => files.map(|name| read_file(&directory.join(name))).collect::<Result<_>>()?,
            Self::Table(path) => return read_table(path),
            Self::Simulated => return simulate_panel(task),
        };
        let panel = if task == USHCN { ushcn::parse(&contents[0]) } else { physionet::parse(&contents) };
        panel.with_context(|| format!("{} cannot be used", list_files(task).join(", ")))
    }
}

/// Cuts the records at a quantile of their times, and deals them into folds at random.
fn build_panel(channels: Vec<String>, records: Vec<Record>) -> Result<Panel> {
    ensure!(
        records.len() >= 2 * FOLD_COUNT,
        "there are {} series, but the splits need at least {}; for fewer, use `nsf fit` and `nsf score`",
        records.len(),
        2 * FOLD_COUNT
    );
    let cutoff = select_quantile(records.iter().flat_map(|record| record.times.clone()).collect(), CUTOFF_FRACTION);
    let rng = &mut Stream::new(0);
    let mut folds: Vec<usize> = (0..records.len()).map(|index| index % FOLD_COUNT).collect();
    (1..folds.len()).for_each(|index| folds.swap(index, rng.below(index + 1)));
    let build_split = |split: usize| {
        let get_part = |fold: &usize| match (fold + FOLD_COUNT - split) % FOLD_COUNT {
            0 => Part::Test,
            1 => Part::Validation,
            _ => Part::Train,
        };
        folds.iter().map(get_part).collect()
    };
    Ok(Panel { channels, records, cutoff, splits: (0..FOLD_COUNT).map(build_split).collect() })
}

/// A series' id is its position in the order of names. Each channel is standardised over all rows, as in the benchmark.
fn read_table(path: &Path) -> Result<Panel> {
    let table = Observations::read(path, &Choice::default())?;
    let channels = table.columns().values.clone();
    let convert = |(id, record): (u32, &nsf_forecast::Record)| Record {
        id,
        times: record.times.clone(),
        values: record.values.clone(),
    };
    let mut records: Vec<Record> = (0..).zip(table.records()).map(convert).collect();
    standardise(&mut records, channels.len());
    build_panel(channels, records).with_context(|| format!("{} cannot be used", path.display()))
}

/// A seasonal mean-reverting state, seen through three channels with half their cells missing. One is clipped at 0.
fn simulate_panel(task: &str) -> Result<Panel> {
    let simulate_record = |id: u32| {
        let rng = &mut Stream::new(id.into()).named(task);
        let mut record = Record { id, ..Record::default() };
        let mut time = 0.0;
        let mut state = rng.normal();
        for _ in 0..40 {
            let dt = rng.uniform(0.2, 1.8);
            time += dt;
            state = state * (-0.1 * dt).exp() + 0.3 * dt.sqrt() * rng.normal();
            let row = [state + (TAU * time / 10.0).sin(), state.max(0.0), 0.3 * rng.normal() - state];
            record.times.push(time);
            record.values.extend(row.map(|value| if rng.chance(0.5) { f64::NAN } else { value }));
        }
        record
    };
    build_panel(["seasonal", "clipped", "noisy"].map(String::from).into(), (0..30).map(simulate_record).collect())
}
