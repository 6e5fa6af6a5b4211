//! What one job does: fit a method to a split's training series, then score the next rows of the others.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nsf_base::Stream;
use nsf_datasets::irregular::{Panel, Part, TARGET_ROW_COUNT};
use nsf_lab::config::Entry;
use nsf_lab::metrics::median_milliseconds;
use nsf_lab::table::Table;
use nsf_lab::{Experiment, Job, Measure, Model, Results, Workspace};
use serde::{Deserialize, Serialize};

use crate::data::Source;
use crate::method::{Method, Settings};
use crate::score::{Scores, Task, extract_context, find_continuous_channels};
use crate::{figures, tables};

/// Raise it when a change to the protocol, the references or `nsf fit` changes the results.
const VERSION: u32 = 1;
/// The figure of error against horizon covers this many rows, with this many samples.
pub const HORIZON_ROW_COUNT: usize = 12;
const HORIZON_SAMPLE_COUNT: usize = 32;
/// Sampling is timed on this many series.
const TIMED_SERIES_COUNT: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protocol {
    /// Samples of each test target.
    pub samples: usize,
    /// Samples of each validation target. The estimate of the CRPS is unbiased for any number.
    validation_samples: usize,
    /// Whether the test series are scored at all. It is off while settings are chosen.
    score_test: bool,
    /// Whether small simulated panels replace the public data.
    pub simulated: bool,
}

pub struct Irregular {
    pub protocol: Protocol,
    pub source: Source,
}

/// Seed k takes split k, and further seeds start again from the first.
fn select_split(panel: &Panel, seed: u64) -> usize {
    seed as usize % panel.splits.len()
}

impl Experiment for Irregular {
    type Settings = Settings;
    type Data = BTreeMap<String, Panel>;

    fn context(&self, Entry { task, settings, .. }: &Entry<Settings>) -> Result<serde_json::Value> {
        for count in [self.protocol.samples, self.protocol.validation_samples] {
            ensure!(
                (2..=10_000).contains(&count),
                "the protocol asks for {count} samples, but the limits are 2 and 10,000"
            );
        }
        settings.check()?;
        let versions = (VERSION, settings.model.as_ref().map(Model::version));
        Ok(
            serde_json::json!({ "protocol": self.protocol, "data": self.source.list_checksums(task)?, "versions": versions }),
        )
    }

    fn load(&self, tasks: &[&str], _: &Path) -> Result<Self::Data> {
        tasks.iter().map(|&task| Ok((task.into(), self.source.load(task)?))).collect()
    }

    fn run(&self, data: &Self::Data, job: &Job<Settings>, workspace: &mut Workspace) -> Result<Vec<Measure>> {
        let panel = &data[&job.task];
        let select_records = |part| panel.select_records(select_split(panel, job.seed), part);
        let train = select_records(Part::Train);
        let mut measures = Vec::new();
        let method = Method::fit(job, &train, workspace, &mut measures)?;

        let is_continuous = find_continuous_channels(&train);
        let rng = Stream::new(job.seed).named("forecasts");
        let score = |part, row_count, sample_count| {
            Scores::new(&method, &select_records(part), Task { cutoff: panel.cutoff, row_count, sample_count }, &rng)
        };
        let validation =
            score(Part::Validation, TARGET_ROW_COUNT, self.protocol.validation_samples)?.list_metrics(&is_continuous);
        let is_reported = |name: &str| !name.starts_with("coverage") || name == "coverage90";
        let validation = validation.into_iter().filter(|(name, _)| is_reported(name));
        measures.extend(validation.map(|(name, value)| Measure::new(format!("val_{name}"), value)));
        if !self.protocol.score_test {
            return Ok(measures);
        }

        let test = score(Part::Test, TARGET_ROW_COUNT, self.protocol.samples)?;
        measures.extend(test.list_metrics(&is_continuous).into_iter().map(|(name, value)| Measure::new(name, value)));
        test.save(&workspace.path("samples.h5"))?;
        let distant = score(Part::Test, HORIZON_ROW_COUNT, HORIZON_SAMPLE_COUNT)?;
        let measure_row = |step| Some(Measure::new(format!("crps@row={}", step + 1), distant.compute_row_crps(step)?));
        measures.extend((0..HORIZON_ROW_COUNT).filter_map(measure_row));
        if let Method::Trained(_) = method {
            figures::save_forecasts(
                &method,
                panel,
                &select_records(Part::Test),
                &job.method,
                &workspace.path(figures::FORECASTS),
            )?;
        }
        Ok(measures)
    }

    fn time(&self, data: &Self::Data, job: &Job<Settings>, out: &Path) -> Result<Vec<Measure>> {
        let panel = &data[&job.task];
        let select_records = |part| panel.select_records(select_split(panel, job.seed), part);
        let Some(method) = Method::restore(job, &select_records(Part::Train), out)? else { return Ok(Vec::new()) };
        let mut records = select_records(Part::Validation);
        records.retain(|record| !record.list_targets(panel.cutoff, TARGET_ROW_COUNT).is_empty());
        records.truncate(TIMED_SERIES_COUNT);
        let rng = &mut Stream::new(0);
        let milliseconds = median_milliseconds(Duration::from_millis(300), || {
            records.iter().try_for_each(|record| {
                let times = &record.times[record.find_future_rows(panel.cutoff, TARGET_ROW_COUNT)];
                method.sample(&extract_context(record, panel.cutoff), times, 100, rng).map(drop)
            })
        });
        Ok(vec![Measure::new("ms_per_100_samples", milliseconds.context("in timing")? / records.len() as f64)])
    }

    fn tables(&self, results: &Results) -> Vec<Table> {
        tables::build_all(results, self)
    }

    fn figures(&self, results: &Results, jobs: &[&Job<Settings>], out: &Path) -> Result<()> {
        figures::draw(results, jobs, &self.source.list_tasks(), out)
    }
}
