//! The Stochastic Moving MNIST experiment: 25 frames of two bouncing digits, from the 25 before.

mod bayes;
mod data;
mod figures;
mod protocol;
mod sanity;
mod score;
mod settings;
mod tables;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use indicatif::ProgressBar;
use nsf_core::{Checkpoints, TrainConfig, Trainer};
use nsf_lab::Arguments;
use nsf_lab::config::Config;
use nsf_video::{FeatureNetwork, FeatureTraining};

use crate::data::{Part, Source};
use crate::settings::{MovingMnist, Protocol, TASKS};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Trains and scores forecasts of video, and writes the paper's Moving MNIST table.
///
/// --data takes a directory with four gzipped IDX files under MNIST's names.
#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
    /// Only these tasks: end-to-end learns from pixels, and video from tracked positions
    #[arg(long, value_delimiter = ',', value_name = "TASK,..", default_values = TASKS, value_parser = TASKS)]
    tasks: Vec<String>,
    /// Take the distances on this network in place of the built-in one: SRVP's weights as safetensors, or a file
    /// from train-features
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
    #[command(subcommand)]
    other: Option<Other>,
}

#[derive(Subcommand)]
enum Other {
    /// Write clips of 50 frames as HDF5
    Export {
        /// The file to write
        file: PathBuf,
        /// How many clips
        #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1024))]
        clips: u16,
        /// Which clips
        #[arg(long, value_enum, default_value = "test")]
        part: Part,
    },
    /// Train a feature network as the built-in one was trained
    TrainFeatures {
        /// The safetensors file to write
        file: PathBuf,
        /// Updates of the weights
        #[arg(long, default_value_t = 8000)]
        steps: usize,
    },
}

#[expect(unsafe_code, reason = "candle's own threads spin beside rayon's, and only the environment turns them off")]
fn main() -> ExitCode {
    // SAFETY: the process has no other thread yet.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    nsf_base::process::report_result(run(Command::parse()))
}

fn run(Command { arguments, tasks, features, other }: Command) -> Result<()> {
    let Config::<Protocol, _> { protocol, entries } = Config::load(nsf_lab::profiles!(), &arguments, &TASKS)?;
    let source = Source::new(arguments.data.as_deref(), protocol.stand_ins)?;
    match other {
        Some(Other::Export { file, clips, part }) => return source.export(part, clips.into(), &file),
        Some(Other::TrainFeatures { file, steps }) => return train_features(&source, steps, &file),
        None => {}
    }
    let (network, out) = match features {
        None => (
            FeatureNetwork::read(include_bytes!("../features.safetensors"))?,
            arguments.choose_output_directory("moving-mnist", Some("moving-mnist")),
        ),
        Some(path) => {
            let read = || -> Result<_> { Ok(FeatureNetwork::read(&std::fs::read(&path)?)?) };
            let network = read().with_context(|| format!("{} cannot be used as a feature network", path.display()))?;
            let name = format!("moving-mnist-features-{}", &nsf_base::sha256(&std::fs::read(&path)?)[..8]);
            (network, arguments.choose_output_directory(&name, None))
        }
    };
    let tasks: Vec<&str> = tasks.iter().map(String::as_str).collect();
    nsf_lab::run(&MovingMnist::new(protocol, source, network)?, &entries, &arguments, &tasks, &out)
}

fn train_features(source: &Source, steps: usize, file: &Path) -> Result<()> {
    let digits = source.digits(Part::Train)?;
    let (training, bar) = (FeatureTraining::new(&digits)?, ProgressBar::new(steps as u64));
    let (config, path) =
        (TrainConfig { steps, learning_rate: 2e-3, ..TrainConfig::default() }, file.with_added_extension("checkpoint"));
    let checkpoints =
        Checkpoints { path: path.clone(), label: source.checksum.clone(), every: std::time::Duration::from_secs(10) };
    let trainer = Trainer::new(&config, 0).with_checkpoints(checkpoints);
    let report = trainer.with_progress(|report| bar.set_position(report.steps as u64)).run(&training)?;
    nsf_base::file::write_atomic(file, &training.file()?)?;
    _ = std::fs::remove_file(path);
    let loss = report.curve.last().and_then(|point| point.loss).context("the last steps were not finite")?;
    Ok(writeln!(std::io::stdout(), "Wrote {}, at a training loss of {loss:.3}", file.display())?)
}
