//! Counts the parameters of the models in the calling crate's built-in profiles.

use clap::Parser;
use nsf_lab::config::Config;
use nsf_lab::{Arguments, Model};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

#[derive(Deserialize)]
struct Settings {
    model: Option<Model>,
}

/// The arguments that choose `profile`.
pub fn parse_profile(profile: &str) -> Arguments {
    Command::parse_from(["test", "--profile", profile]).arguments
}

/// For each of `prefixes`, the weights of `method` on `task` whose names start with it.
pub fn count_parameters<const N: usize>(
    profile: &str,
    tasks: &[&str],
    task: &str,
    method: &str,
    observed: usize,
    prefixes: [&str; N],
) -> [usize; N] {
    let config = Config::<IgnoredAny, Settings>::load(nsf_lab::profiles!(), &parse_profile(profile), tasks).unwrap();
    let entry = config.entries.into_iter().find(|entry| entry.method == method && entry.task == task).unwrap();
    count_by_prefix(entry.settings.model.unwrap().build(observed, 0).unwrap().as_ref(), prefixes)
}

/// For each of `prefixes`, the weights of `model` whose names start with it.
pub fn count_by_prefix<const N: usize>(model: &dyn nsf_core::Forecaster, prefixes: [&str; N]) -> [usize; N] {
    prefixes.map(|prefix| {
        model.weights().names().filter(|(name, _)| name.starts_with(prefix)).map(|(_, range)| range.len()).sum()
    })
}

/// The parameters of four published couplings that their masks leave with no effect, and that we do not store.
/// A coupling has a first-layer column for each coordinate that it moves, and for each that it keeps, two rows
/// with biases in the last layer and a scale factor. Each coordinate is moved twice and kept twice.
pub fn count_masked_parameters(dim: usize, width: usize) -> usize {
    2 * dim * width + 2 * dim * (2 * (width + 1) + 1)
}

/// Fails if the `cpu` profile changes anything of `method` but the amount of training.
pub fn assert_only_budget_differs(method: &str, task: &str) {
    const BUDGET_KEYS: [&str; 6] = [
        "train.steps",
        "model.flow_loss.triples",
        "model.windows.batch",
        "model.windows.rows",
        "model.windows.stride",
        // It covers the same time at a longer stride.
        "model.elbo.skip_rows",
    ];
    let note = nsf_lab::profiles!().describe_budget(&parse_profile("cpu"), method, task).unwrap().unwrap();
    let mut keys = note.split('`').filter(|part| part.starts_with("train.") || part.starts_with("model."));
    assert!(note.contains("`train.steps`"), "{note}");
    assert!(keys.all(|key| BUDGET_KEYS.contains(&key)), "{note}");
}
