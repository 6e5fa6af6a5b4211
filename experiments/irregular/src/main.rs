//! The irregular-series benchmark: the next three rows of USHCN's stations and of PhysioNet's patients.

mod data;
mod encoding;
mod figures;
mod method;
mod protocol;
mod reference;
mod score;
mod tables;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use nsf_lab::Arguments;
use nsf_lab::config::Config;

use crate::data::{PHYSIONET, Source, TABLE, USHCN};
use crate::method::Settings;
use crate::protocol::{Irregular, Protocol};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Trains and scores forecasts of irregular series with missing values, and writes their tables.
///
/// --data takes a table of several series, in any form that `nsf fit` reads; or a directory that holds the
/// benchmark's files under their public names.
#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
    /// Only these data sets
    #[arg(long, value_delimiter = ',', value_name = "NAME,..", value_parser = PossibleValuesParser::new([USHCN, PHYSIONET]))]
    datasets: Vec<String>,
}

#[expect(unsafe_code, reason = "candle's own threads spin beside rayon's, and only the environment turns them off")]
fn main() -> ExitCode {
    // SAFETY: the process has no other thread yet.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    nsf_base::process::report_result(run(Command::parse()))
}

fn run(Command { arguments, datasets }: Command) -> Result<()> {
    let Config::<Protocol, Settings> { protocol, mut entries } =
        Config::load(nsf_lab::profiles!(), &arguments, &[USHCN, PHYSIONET, TABLE])?;
    let source = Source::new(arguments.data.as_deref(), protocol.simulated)?;
    let mut tasks = source.list_tasks();
    tasks.retain(|&task| task == TABLE || datasets.is_empty() || datasets.iter().any(|name| name == task));
    // A directory need only hold the chosen data sets.
    let is_available = |task: &str| if arguments.data.is_some() { tasks.contains(&task) } else { task != TABLE };
    entries.retain(|entry| is_available(&entry.task));
    let out = arguments.choose_output_directory("irregular", Some("irregular"));
    nsf_lab::run(&Irregular { protocol, source }, &entries, &arguments, &tasks, &out)
}
