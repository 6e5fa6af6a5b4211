//! Cross-validation on the training and validation walks of one or more subjects. No test walk is scored.
//!
//! ```text
//! cv_mse = mean over subjects of (MSE on the fold's walks / MSE of a forecast of zero on them)
//! ```
//!
//! A job's seed is its fold k, which holds out every K-th walk from the k-th on. It trains one model for each subject.

use std::path::Path;

use anyhow::{Result, ensure};
use nsf_base::statistics::mean;
use nsf_core::{Series, Stream};
use nsf_lab::config::Entry;
use nsf_lab::table::Table;
use nsf_lab::{Experiment, Job, Measure, Results, Workspace};

use crate::data::{Setup, Source, Walks};
use crate::method::Settings;
use crate::protocol::{Protocol, Trained};
use crate::report::folds;
use crate::score::Scored;

pub struct Subject {
    pub name: &'static str,
    pub source: Source,
}

pub struct CrossValidation {
    pub protocol: Protocol,
    pub subjects: Vec<Subject>,
    pub fold_count: u64,
    /// How the published method's budget is cut.
    pub budget_notes: Vec<String>,
}

impl Experiment for CrossValidation {
    type Settings = Settings;
    /// Each subject's walks.
    type Data = Vec<Vec<Series>>;

    fn context(&self, entry: &Entry<Settings>) -> Result<serde_json::Value> {
        ensure!(
            entry.settings.train.validate_every == 0,
            "a fold has no validation walks; set train.validate_every to 0"
        );
        let checksums: Vec<&str> = self.subjects.iter().map(|subject| subject.source.checksum.as_str()).collect();
        self.protocol.describe_job(&entry.settings, (checksums, self.fold_count))
    }

    fn load(&self, _: &[&str], _: &Path) -> Result<Self::Data> {
        let load_subject = |subject: &Subject| {
            let limit = self.protocol.most_walks.map(|limit| limit.max(self.fold_count as usize));
            let Walks { train, validation, .. } = subject.source.load(limit)?;
            let walks = [train, validation].concat();
            ensure!(
                self.fold_count <= walks.len() as u64,
                "there are only {} training and validation sequences; ask for at most as many folds",
                walks.len()
            );
            Ok(walks)
        };
        self.subjects.iter().map(load_subject).collect()
    }

    fn run(&self, data: &Self::Data, job: &Job<Settings>, workspace: &mut Workspace) -> Result<Vec<Measure>> {
        let setup = Setup::named(&job.task);
        let mut measures = Vec::new();
        let mut ratios = Vec::new();
        for (subject, walks) in self.subjects.iter().zip(data) {
            let select_walks = |is_held_out: bool| -> Vec<Series> {
                let chosen = (0..).zip(walks).filter(|(index, _)| (index % self.fold_count == job.seed) == is_held_out);
                chosen.map(|(_, walk)| walk.clone()).collect()
            };
            let train = select_walks(false);
            workspace.set_model_name(subject.name);
            let trained = Trained::fit(job, &train, &[], workspace)?;
            let rng = Stream::new(job.seed).named("forecasts");
            let scored =
                Scored::new(&trained.to_method(job, &train)?, &select_walks(true), setup, self.protocol.samples, &rng)?;
            let suffix = format!("{}/{}", setup.task, subject.name);
            let ratio = scored.mse() / scored.compute_zero_mse();
            measures.extend(scored.list_measures("held_out_", &suffix));
            measures.push(Measure::new(format!("cv_mse@{suffix}"), ratio));
            ratios.push(ratio);
        }
        measures.push(Measure::new(format!("cv_mse@{}", setup.task), mean(ratios)));
        Ok(measures)
    }

    fn time(&self, _: &Self::Data, _: &Job<Settings>, _: &Path) -> Result<Vec<Measure>> {
        Ok(Vec::new())
    }

    fn tables(&self, results: &Results) -> Vec<Table> {
        folds::build_tables(results, self)
    }

    fn figures(&self, results: &Results, _: &[&Job<Settings>], out: &Path) -> Result<()> {
        folds::draw(results, out)
    }
}
