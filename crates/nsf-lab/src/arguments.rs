//! The flags that every experiment takes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use nsf_nn::Hardware;

/// How much work an experiment does.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Profile {
    /// Every method for a few steps, to see that it runs
    Smoke,
    /// The committed tables, on two cores
    Cpu,
    /// The published architectures, losses, optimisers and budgets
    Paper,
}

impl Profile {
    /// Its name in `runs.csv`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Smoke => "smoke",
            Self::Cpu => "cpu",
            Self::Paper => "paper",
        }
    }
}

/// The flags that every experiment takes.
#[derive(Args, Clone, Debug)]
pub struct Arguments {
    /// How much work to do
    #[arg(long, value_enum, default_value = "cpu")]
    pub profile: Profile,
    /// Only these methods
    #[arg(long, value_delimiter = ',', value_name = "ID,..")]
    pub methods: Vec<String>,
    /// Seeds for each trained method, in place of the profile's
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1000))]
    pub seeds: Option<u64>,
    /// Your own data, taken as it is
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Where results go [default: results/EXPERIMENT, or under out/ for another profile, data, settings or device]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// A YAML file of settings that replace the profile's
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A setting that beats the profile and --config, such as train.steps=1000. It applies to the chosen methods,
    /// unless it starts with protocol, all or methods.ID. Several values make a sweep
    #[arg(long, value_name = "KEY=VALUE,..")]
    pub set: Vec<String>,
    /// Run the long ablations instead of the main methods
    #[arg(long, conflicts_with = "methods")]
    pub ablations: bool,
    /// Where the networks run. gpu needs a build with --features gpu
    #[arg(long, global = true, default_value = "cpu", value_name = "cpu|gpu")]
    pub device: Hardware,
    /// Train again even where a job is finished
    #[arg(long, conflicts_with_all = ["missing", "tables"])]
    pub force: bool,
    /// Only the jobs that have no up-to-date rows in runs.csv
    #[arg(long, conflicts_with = "tables")]
    pub missing: bool,
    /// Write the tables and figures again, with no training
    #[arg(long, conflicts_with_all = ["list_jobs", "job"])]
    pub tables: bool,
    /// The time between a job's checkpoints, which is the most that a kill can lose
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    pub checkpoint_every: u64,
    /// Stop training at a checkpoint after this long, such as 90m, 2h or 1h30m. The same command goes on from there
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub time_limit: Option<Duration>,
    /// Print the jobs with their numbers
    #[arg(long, conflicts_with = "job")]
    pub list_jobs: bool,
    /// Run only the job with this number
    #[arg(long, value_name = "N")]
    pub job: Option<usize>,
    /// Download or simulate the data, and train nothing. With --force, also clear the chosen jobs' directories
    #[arg(long, conflicts_with_all = ["tables", "list_jobs", "job"])]
    pub prepare: bool,
}

/// A number with no unit counts seconds.
fn parse_duration(text: &str) -> Result<Duration, String> {
    let with_unit = if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.to_owned() };
    let duration = with_unit.parse::<jiff::SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    duration.ok_or_else(|| "expected a duration in hours, minutes or seconds, such as 48h, 90m or 30s".into())
}

impl Arguments {
    /// `--out`; else the `committed` directory under `results/` for the default settings; else a directory under
    /// `out/` whose name starts with `name` and ends in a hash of what differs from those.
    pub fn choose_output_directory(&self, name: &str, committed: Option<&str>) -> PathBuf {
        let is_custom =
            self.data.is_some() || self.config.is_some() || !self.set.is_empty() || self.device != Hardware::Cpu;
        let mut name = format!("{name}-{}", self.profile.name());
        if is_custom {
            // Loading reports a file that cannot be read.
            let config = self.config.as_ref().and_then(|path| std::fs::read(path).ok());
            let data = self.data.as_ref().and_then(|path| path.canonicalize().ok());
            let set = (!self.set.is_empty()).then_some((&self.set, &self.methods));
            let description = format!("{config:?} {data:?} {set:?} {:?}", self.device);
            name = format!("{name}-{}", &nsf_base::sha256(description.as_bytes())[..8]);
        }
        let committed = committed.filter(|_| self.profile == Profile::Cpu && !is_custom);
        let default = committed.map_or_else(|| Path::new("out").join(name), |path| Path::new("results").join(path));
        self.out.clone().unwrap_or(default)
    }
}
