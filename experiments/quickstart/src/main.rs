//! Trains an NSF on the stochastic Lorenz system, prints how close its distributions are to the truth, and plots them.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::ProgressBar;
use nsf_core::{FlowConfig, FlowLossConfig, NetworkConfig, Nsf, NsfConfig, PairsConfig, Stream, TrainConfig, Trainer};
use synthetic_sde::lorenz::{Lorenz, LorenzConfig};
use synthetic_sde::sampler::Sampler;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    nsf_base::process::report_result(run())
}

fn run() -> Result<()> {
    // Every path starts near the origin, so a share of the training pairs starts there too.
    let pairs = PairsConfig { from_start: 0.25, ..PairsConfig::default() };
    let flow =
        FlowConfig { network: NetworkConfig { couplings: 6, ..NetworkConfig::default() }, ..FlowConfig::default() };
    let nsf = Nsf::new(3, &NsfConfig { flow, flow_loss: FlowLossConfig::off(), pairs }, 0)?;
    let lorenz = Lorenz::new(&LorenzConfig::default(), None)?;

    let training = TrainConfig { steps: 80_000, learning_rate: 6e-3, average_over: 1000, ..TrainConfig::default() };
    eprintln!("Training on {} simulated paths for {} steps", lorenz.train.series().len(), training.steps);
    let bar = ProgressBar::new(training.steps as u64);
    nsf_core::fit(&nsf, &lorenz.train, Trainer::new(&training, 0).with_progress(|_| bar.inc(1)), None)?;
    bar.finish_and_clear();

    // Each time is reached in one transition, with no solver.
    let sampler = Sampler::Flow { nsf: &nsf, horizon: 1.0 };
    lorenz.show("NSF", &sampler, &mut Stream::new(0), Path::new("out/quickstart"))
}
