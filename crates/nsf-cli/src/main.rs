//! The `nsf` command: arguments and printing. `nsf-forecast` does the work.

mod arguments;
mod flags;

use std::collections::HashMap;
use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use nsf_base::file::check_writable;
use nsf_forecast::{
    Ahead, BacktestRequest, Destination, Error, ExecutionContext, Figure, ImageFormat, Model, Monitor, Observations,
    Progress, Request, Settings,
};

use crate::arguments::{Arguments, Backtest, Command, Fit, Future, Query, Training};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The Parquet decoder panics on some corrupt files. The library reports that as an error, so it is not printed twice.
fn silence_decoder_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !nsf_data::is_decoding_parquet() {
            print(panic)
        }
    }));
}

#[expect(unsafe_code, reason = "candle's own threads spin beside rayon's, and only the environment turns them off")]
fn main() -> ExitCode {
    // SAFETY: the process has no other thread yet.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    silence_decoder_panics();
    let result = nsf_base::process::ignore_broken_pipe(run(Arguments::parse())).map_err(Error::from);
    let is_usage_error = matches!(result, Err(Error::Usage(_)));
    let status = nsf_base::process::report_result(
        result.map_err(|error| anyhow!(error.to_message().render(flags::format_mention))),
    );
    if is_usage_error { ExitCode::from(2) } else { status }
}

fn run(Arguments { command, device }: Arguments) -> Result<()> {
    let context = ExecutionContext::on(device).map_err(|error| Error::usage(error.to_string()))?;
    context.install(|| run_command(command))
}

fn run_command(command: Command) -> Result<()> {
    match command {
        Command::Fit(arguments) => fit(arguments),
        Command::Forecast { future, quantiles, samples } => {
            run_future(future, Answer::Forecasts, samples, quantiles.probabilities)
        }
        Command::Sample { future, samples } => run_future(future, Answer::Paths, samples, Vec::new()),
        Command::Impute { query, at, quantiles, samples } => {
            let request =
                Request { ahead: Ahead::Missing, samples, quantiles: quantiles.probabilities, seed: query.seed };
            run_query(query, at, request, Answer::Imputations)
        }
        Command::Backtest(arguments) => run_backtest(arguments),
        Command::Score { model, data, horizon, json, parsing } => {
            let model = Model::load(model)?;
            let scores = model.score(&model.read(data, parsing.into())?, horizon)?;
            Ok(writeln!(
                stdout(),
                "{}",
                if json { serde_json::to_string_pretty(&scores)? } else { scores.to_string() }
            )?)
        }
        Command::Inspect { model, json, plot } => {
            check_outputs(&[plot.as_ref()], &[Some(&model)])?;
            let model = Model::load(model)?;
            write_outputs(plot.as_deref(), || model.draw_dynamics(), || Ok(()))?;
            let summary = model.summary();
            let text = if json {
                serde_json::to_string_pretty(summary)? + "\n"
            } else {
                format!("{}{}{summary}", summary.columns, summary.counts)
            };
            Ok(write!(stdout(), "{text}")?)
        }
        Command::Simulate { system, paths, rows, seed, out } => {
            nsf_forecast::simulate(&system, [paths, rows], seed, &Destination::new(out.as_deref())?)
        }
    }
}

/// Refuses to write over an input or a directory.
fn check_outputs(outputs: &[Option<&PathBuf>], inputs: &[Option<&PathBuf>]) -> Result<()> {
    for output in outputs.iter().flatten().filter_map(|path| Some((path.display(), path.canonicalize().ok()?))) {
        let is_input = inputs.iter().flatten().any(|input| input.canonicalize().is_ok_and(|input| input == output.1));
        ensure!(
            !is_input && output.1.is_file(),
            Error::usage(format!("{} is one of the inputs, or no plain file; write to another", output.0))
        );
    }
    Ok(())
}

/// Reads the settings and the data, once it is sure that the `outputs` can be written.
fn prepare_training(training: Training, outputs: &[Option<&PathBuf>]) -> Result<(Observations, Settings)> {
    let Training { data, columns, bounds, season, model, steps, seed, config, parsing } = training;
    check_outputs(outputs, &[Some(&data), config.as_ref()])?;
    let base = config.as_deref().map(Settings::read).transpose()?.unwrap_or_default();
    let settings = Settings {
        model: model.unwrap_or(base.model),
        steps: steps.or(base.steps),
        seed: seed.unwrap_or(base.seed),
        season,
        bounds: bounds.into_iter().flat_map(|list| list.0).collect(),
        ..base
    };
    let observations = Observations::read(&data, &columns.into_choice(parsing))?;
    _ = write!(stderr(), "{}{}", observations.columns(), observations.counts());
    outputs.iter().flatten().try_for_each(|path| check_writable(path))?;
    Ok((observations, settings))
}

/// Runs `work`, with a bar for each candidate that it reports.
fn show_progress<T>(work: impl FnOnce(&Monitor) -> Result<T>) -> Result<T> {
    let display = MultiProgress::new();
    let bars = Mutex::new(HashMap::new());
    let style = ProgressStyle::with_template("{msg:32} {bar:24} {pos}/{len} steps")?;
    let progress = |Progress { candidate, step, steps }: Progress| {
        let start =
            || display.add(ProgressBar::new(steps as u64).with_style(style.clone()).with_message(candidate.to_owned()));
        if let Ok(mut bars) = bars.lock() {
            bars.entry(candidate.to_owned()).or_insert_with(start).set_position(step as u64);
        }
    };
    let result = work(&Monitor { progress: &progress, ..Monitor::default() });
    _ = display.clear();
    result
}

fn fit(Fit { out, training, resume }: Fit) -> Result<()> {
    let source = training.data.display().to_string();
    let (observations, settings) = prepare_training(training, &[Some(&out)])?;
    let settings = Settings { checkpoints: Some(out.with_added_extension("checkpoints")), resume, ..settings };
    let model = show_progress(|monitor| Model::fit_monitored(&observations, &settings, monitor)).context(source)?;
    model.save(&out)?;
    _ = writeln!(stderr(), "{}\nThe model is in {}", model.summary(), out.display());
    print_warnings(model.warnings());
    Ok(())
}

fn run_backtest(arguments: Backtest) -> Result<()> {
    let Backtest { horizon, origins, training, quantiles, samples, json, plot, out } = arguments;
    let source = training.data.display().to_string();
    let (observations, settings) = prepare_training(training, &[out.as_ref(), plot.as_ref()])?;
    let request = BacktestRequest { horizon, origins, samples, quantiles: quantiles.probabilities };
    let backtest = show_progress(|monitor| nsf_forecast::Backtest::run(&observations, &settings, &request, monitor))
        .context(source)?;
    print_warnings(backtest.model.warnings());
    let write_table = || out.iter().try_for_each(|path| backtest.write_forecasts(&Destination::new(Some(path))?));
    write_outputs(plot.as_deref(), || Ok(backtest.draw()), write_table)?;
    let text = if json { serde_json::to_string_pretty(&backtest.scores)? + "\n" } else { backtest.to_string() };
    Ok(write!(stdout(), "{text}")?)
}

fn print_warnings(warnings: &[String]) {
    warnings.iter().for_each(|warning| _ = writeln!(stderr(), "warning: {warning}"));
}

/// Writes a table and, if there is a `plot` file, a figure. If either fails, neither file is replaced.
fn write_outputs(
    plot: Option<&Path>,
    draw: impl FnOnce() -> Result<Figure>,
    write_table: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let write_table = || nsf_base::process::ignore_broken_pipe(write_table());
    let Some(path) = plot else { return write_table() };
    let image = draw()?.render(ImageFormat::from_path(path))?;
    print_warnings(image.warning.as_slice());
    image.save_with(path, write_table)
}

#[derive(Clone, Copy)]
enum Answer {
    Forecasts,
    Imputations,
    Paths,
}

fn run_future(future: Future, answer: Answer, samples: usize, quantiles: Vec<f64>) -> Result<()> {
    let Future { query, horizon, every, at } = future;
    let ahead = horizon.map_or(Ahead::Missing, |span| Ahead::Horizon { span, every });
    let request = Request { ahead, samples, quantiles, seed: query.seed };
    run_query(query, at, request, answer)
}

/// The times in the file `at` replace those of the `request`.
fn run_query(query: Query, at: Option<PathBuf>, mut request: Request, answer: Answer) -> Result<()> {
    let Query { model, history, plot, out, parsing, .. } = query;
    check_outputs(&[out.as_ref(), plot.as_ref()], &[Some(&model), Some(&history), at.as_ref()])?;
    let model = Model::load(model)?;
    let history = model.read(history, parsing.into())?;
    if let Some(path) = at {
        request.ahead = Ahead::At(Box::new(history.read_future(path)?));
    }
    let plan = match answer {
        Answer::Imputations => model.plan_imputation(&history, &request)?,
        Answer::Forecasts | Answer::Paths => model.plan(&history, &request)?,
    };
    print_warnings(plan.notes());
    let destination = Destination::new(out.as_deref())?;
    match answer {
        Answer::Paths => write_outputs(plot.as_deref(), || plan.draw_paths(), || plan.write_paths(&destination)),
        _ => write_outputs(plot.as_deref(), || plan.draw_forecasts(), || plan.write_forecasts(&destination)),
    }
}
