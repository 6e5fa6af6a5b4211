//! The CMU MoCap experiment: forecasting subject 35's walk, in the paper's two setups.

mod cross_validation;
mod data;
mod method;
mod protocol;
mod reference;
mod report;
mod score;
mod trials;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use nsf_lab::Arguments;
use nsf_lab::config::Config;

use crate::cross_validation::{CrossValidation, Subject};
use crate::data::{SETUPS, Source};
use crate::method::Settings;
use crate::protocol::{Mocap, Protocol};

/// The folds of `--cross-validate`.
const DEFAULT_FOLD_COUNT: u64 = 4;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Trains and scores forecasts of walking, and writes the paper's MoCap table.
///
/// --data takes a MAT or HDF5 file with arrays Xtr, Xval and Xtest, each [sequences, 300 frames, channels]; or a directory
/// of raw AMC trials, which the config splits under protocol.trials.
#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
    /// Setup 1 observes 3 frames and predicts 297; Setup 2 observes 100 and predicts 200
    #[arg(long, value_delimiter = ',', default_value = "1,2", value_name = "1,2", value_parser = clap::value_parser!(u8).range(1..=2))]
    setups: Vec<u8>,
    /// Cross-validate in four folds over subjects 35, 07 and 16, and write results/mocap/cross-validation
    #[arg(long, conflicts_with_all = ["seeds", "data", "folds"])]
    cross_validate: bool,
    /// Cross-validate one data set in K folds: seed k holds out every K-th training or validation sequence from the
    /// k-th on, and the test set is not scored
    #[arg(long, value_name = "K", conflicts_with = "seeds", value_parser = clap::value_parser!(u64).range(2..=1000))]
    folds: Option<u64>,
}

#[expect(unsafe_code, reason = "candle's own threads spin beside rayon's, and only the environment turns them off")]
fn main() -> ExitCode {
    // SAFETY: the process has no other thread yet.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    nsf_base::process::report_result(run(Command::parse()))
}

fn run(Command { arguments, setups, cross_validate, folds }: Command) -> Result<()> {
    let all_tasks = SETUPS.map(|setup| setup.task);
    let profiles = nsf_lab::profiles!();
    let Config::<Protocol, Settings> { protocol, mut entries } = Config::load(profiles, &arguments, &all_tasks)?;
    let tasks: Vec<&str> =
        (1..).zip(all_tasks).filter(|(number, _)| setups.contains(number)).map(|(_, task)| task).collect();
    let source = Source::new(arguments.data.as_deref(), &protocol.trials)?;
    let describe_budget = |task| profiles.describe_budget(&arguments, "latent-nsf-paper", task).transpose();
    let budget_notes = all_tasks.into_iter().filter_map(describe_budget).collect::<Result<_>>()?;

    let Some(fold_count) = folds.or(cross_validate.then_some(DEFAULT_FOLD_COUNT)) else {
        let out = arguments.choose_output_directory("mocap", Some("mocap"));
        return nsf_lab::run(&Mocap { protocol, source, budget_notes }, &entries, &arguments, &tasks, &out);
    };
    let mut subjects = vec![Subject { name: if arguments.data.is_some() { "data" } else { "35" }, source }];
    let out = if cross_validate {
        for name in ["07", "16"] {
            subjects.push(Subject { name, source: Source::for_subject(name)? });
        }
        arguments.choose_output_directory("mocap-cross-validation", Some("mocap/cross-validation"))
    } else {
        arguments.choose_output_directory(&format!("mocap-{fold_count}-folds"), None)
    };
    entries.iter_mut().for_each(|entry| entry.seeds = Some(fold_count));
    nsf_lab::run(&CrossValidation { protocol, subjects, fold_count, budget_notes }, &entries, &arguments, &tasks, &out)
}
