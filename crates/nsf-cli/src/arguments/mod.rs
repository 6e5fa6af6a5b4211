//! The command's arguments and their help.

mod input;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use nsf_forecast::{Destination, Hardware, Kind, SYSTEMS, Span};

use self::input::{BoundsList, ColumnArguments, ParseArguments};

/// Calibrated forecasts of irregular time series, by Neural Stochastic Flows
#[derive(Parser)]
#[command(
    name = "nsf",
    version,
    after_help = "\
Example:
  nsf simulate ou --out paths.csv
  nsf fit paths.csv --out paths.nsf
  nsf forecast paths.nsf --history paths.csv --horizon 2 --every 0.1 --plot fan.png

A SPAN is a number in the time column's unit, or for dates 90s, 12h, 30d, 10b (business days), 2w, 3mo or 1y.
The exit status is 2 for a usage error and 1 for bad data."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Where the networks run. gpu needs a build with --features gpu
    #[arg(long, global = true, default_value = "cpu", value_name = "cpu|gpu")]
    pub device: Hardware,
}

#[derive(Subcommand)]
pub enum Command {
    /// Fit a model to a table of series
    #[command(
        after_help = "Examples:\n  nsf fit co2.csv --out co2.nsf\n  nsf fit sales.parquet --series shop --values units --controls price --out sales.nsf"
    )]
    Fit(Fit),
    /// Give means, standard deviations and quantiles, from the end of each series
    #[command(
        after_help = "Examples:\n  nsf forecast co2.nsf --history co2.csv --horizon 1y --every 1w --plot fan.png\n  nsf forecast sales.nsf --history sales.parquet --at prices.csv --quantiles 0.1,0.9"
    )]
    Forecast {
        #[command(flatten)]
        future: Future,
        #[command(flatten)]
        quantiles: Quantiles,
        /// Samples behind each figure
        #[arg(long, default_value_t = 2000, value_name = "N")]
        samples: usize,
    },
    /// Sample whole paths: from the end of each series, or inside it as bridges through its observations
    #[command(
        after_help = "Examples:\n  nsf sample co2.nsf --history co2.csv --horizon 90d --every 1d --samples 500 --out paths.parquet\n  nsf sample co2.nsf --history co2.csv --at days.csv --plot bridges.png"
    )]
    Sample {
        #[command(flatten)]
        future: Future,
        /// Paths for each series
        #[arg(long, default_value_t = 100, value_name = "N")]
        samples: usize,
    },
    /// Give a forecast's columns for every missing cell, from the rows before and after it
    #[command(
        after_help = "Examples:\n  nsf impute co2.nsf --history co2.csv --out filled.csv\n  nsf impute co2.nsf --history co2.csv --at days.csv --plot gaps.png"
    )]
    Impute {
        #[command(flatten)]
        query: Query,
        /// A table of times, with the series and the controls where there are any [default: the missing cells]
        #[arg(long, value_name = "FILE")]
        at: Option<PathBuf>,
        #[command(flatten)]
        quantiles: Quantiles,
        /// Samples behind each figure
        #[arg(long, default_value_t = 1000, value_name = "N")]
        samples: usize,
    },
    /// Score forecasts from rolling origins, beside a random walk's and a seasonal naive forecast's
    #[command(
        after_help = "Examples:\n  nsf backtest co2.csv --horizon 90d --plot backtest.png\n  nsf backtest sales.parquet --series shop --values units --horizon 2w --origins 26 --json --out forecasts.csv"
    )]
    Backtest(Backtest),
    /// Score a model's predictions of a table, beside a random walk's
    #[command(after_help = "Example:\n  nsf score co2.nsf later.csv --horizon 90d --json")]
    Score {
        /// The model's file
        model: PathBuf,
        /// The series to predict
        data: PathBuf,
        /// Predict each row from those at least this much earlier [default: from all before it]
        #[arg(long, value_name = "SPAN")]
        horizon: Option<Span>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        parsing: ParseArguments,
    },
    /// Say what was fitted, on what, and why it was chosen
    #[command(after_help = "Example:\n  nsf inspect co2.nsf --plot dynamics.png")]
    Inspect {
        /// The model's file
        model: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Draw the learned drift and diffusion, as .png or .svg
        #[arg(long, value_name = "FILE", value_parser = picture)]
        plot: Option<PathBuf>,
    },
    /// Write irregularly timed paths of a reference system
    #[command(after_help = "Example:\n  nsf simulate double-well --paths 50 --out wells.csv")]
    Simulate {
        /// The system
        #[arg(value_parser = PossibleValuesParser::new(SYSTEMS))]
        system: String,
        /// How many paths
        #[arg(long, default_value_t = 200, value_name = "N")]
        paths: usize,
        /// Rows in each
        #[arg(long, default_value_t = 100, value_name = "N")]
        rows: usize,
        /// The seed
        #[arg(long, default_value_t = 0, value_name = "N")]
        seed: u64,
        /// A .csv, .tsv, .parquet or .h5 file [default: CSV on standard output]
        #[arg(long, value_name = "FILE", value_parser = table)]
        out: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Fit {
    /// The model's file
    #[arg(long, value_name = "MODEL")]
    pub out: PathBuf,
    #[command(flatten)]
    pub training: Training,
    /// Go on from where the same command was stopped
    #[arg(long)]
    pub resume: bool,
}

#[derive(Args)]
pub struct Backtest {
    /// How far each origin forecasts
    #[arg(long, value_name = "SPAN")]
    pub horizon: Span,
    /// How many origins, a horizon apart where the later half of the rows has room [default: 10 to 100, by the data]
    #[arg(long, value_name = "N")]
    pub origins: Option<usize>,
    #[command(flatten)]
    pub training: Training,
    #[command(flatten)]
    pub quantiles: Quantiles,
    /// Samples behind each forecast
    #[arg(long, default_value_t = 1000, value_name = "N")]
    pub samples: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Draw the last forecasts and the calibration, as .png or .svg
    #[arg(long, value_name = "FILE", value_parser = picture)]
    pub plot: Option<PathBuf>,
    /// Write every forecast with the actual value, as .csv, .tsv, .parquet or .h5
    #[arg(long, value_name = "FILE", value_parser = table)]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Quantiles {
    /// The probabilities of the quantiles
    #[arg(long = "quantiles", value_delimiter = ',', default_value = "0.05,0.5,0.95", value_name = "P,..")]
    pub probabilities: Vec<f64>,
}

/// What a model is fitted to, and how.
#[derive(Args)]
pub struct Training {
    /// A CSV, TSV, xlsx, JSON Lines, Parquet or HDF5 file, perhaps gzipped, or - for standard input
    pub data: PathBuf,
    #[command(flatten)]
    pub columns: ColumnArguments,
    /// A column's least and greatest possible values, either of which may be empty [default: inferred from its values]
    #[arg(long, value_name = "COL=LOW:HIGH,..")]
    pub bounds: Vec<BoundsList>,
    /// The period of a season. For dates, the year, the week and the day are tried in any case
    #[arg(long, value_name = "SPAN")]
    pub season: Option<Span>,
    /// linear is the base alone; direct, latent and recurrent each add that neural flow [default: auto]
    #[arg(long, value_name = "auto|linear|direct|latent|recurrent", value_parser = kind)]
    pub model: Option<Kind>,
    /// The most training steps for each candidate [default: by the number of rows]
    #[arg(long, value_name = "N")]
    pub steps: Option<usize>,
    /// The seed [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// A YAML file of further settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub parsing: ParseArguments,
}

#[derive(Args)]
pub struct Future {
    #[command(flatten)]
    pub query: Query,
    /// How far past the end of each series
    #[arg(long, value_name = "SPAN", required_unless_present = "at", conflicts_with = "at")]
    pub horizon: Option<Span>,
    /// The step [default: the horizon alone]
    #[arg(long, value_name = "SPAN", conflicts_with = "at")]
    pub every: Option<Span>,
    /// A table of times, with the series and the future controls where there are any
    #[arg(long, value_name = "FILE")]
    pub at: Option<PathBuf>,
}

/// A model, the series that it is asked about, and where the answer goes.
#[derive(Args)]
pub struct Query {
    /// The model's file
    pub model: PathBuf,
    /// The series so far
    #[arg(long, value_name = "DATA")]
    pub history: PathBuf,
    /// The seed
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// Draw as many series as fit in 12 panels, as .png or .svg
    #[arg(long, value_name = "FILE", value_parser = picture)]
    pub plot: Option<PathBuf>,
    /// A .csv, .tsv, .parquet or .h5 file [default: CSV on standard output]
    #[arg(long, value_name = "FILE", value_parser = table)]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub parsing: ParseArguments,
}

fn kind(text: &str) -> Result<Kind> {
    Ok(serde_json::from_value(text.into())?)
}

fn table(text: &str) -> Result<PathBuf> {
    Destination::new(Some(text.as_ref())).map(|_| text.into())
}

fn picture(text: &str) -> Result<PathBuf> {
    ensure!(
        [".png", ".svg"].iter().any(|end| text.to_lowercase().ends_with(end)),
        "a figure's file must end in .png or .svg"
    );
    Ok(text.into())
}
