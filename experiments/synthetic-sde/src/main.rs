//! The synthetic experiments' command.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use nsf_lab::Arguments;
use nsf_lab::config::Config;
use synthetic_sde::protocol::Synthetic;
use synthetic_sde::settings::TASKS;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Trains and scores models of simulated SDEs, and writes the paper's Lorenz table and those of the known distributions.
#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
    /// Only these systems
    #[arg(long, value_delimiter = ',', value_name = "NAME,..", value_parser = PossibleValuesParser::new(TASKS))]
    systems: Vec<String>,
}

#[expect(unsafe_code, reason = "candle's own threads spin beside rayon's, and only the environment turns them off")]
fn main() -> ExitCode {
    // SAFETY: the process has no other thread yet.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    nsf_base::process::report_result(run(Command::parse()))
}

fn run(Command { arguments, systems }: Command) -> Result<()> {
    ensure!(
        arguments.data.is_none(),
        "this experiment simulates its own data, so it takes no --data; change the systems with --config"
    );
    let profiles = nsf_lab::profiles!();
    let Config::<Synthetic, _> { mut protocol, entries } = Config::load(profiles, &arguments, &TASKS)?;
    for task in TASKS {
        protocol
            .budget_notes
            .extend(profiles.describe_budget(&arguments, "nsf-paper", task)?.map(|note| (task.into(), note)));
    }
    let tasks: Vec<&str> =
        TASKS.into_iter().filter(|&task| systems.is_empty() || systems.iter().any(|system| system == task)).collect();
    nsf_lab::run(
        &protocol,
        &entries,
        &arguments,
        &tasks,
        &arguments.choose_output_directory("synthetic-sde", Some("synthetic-sde")),
    )
}
