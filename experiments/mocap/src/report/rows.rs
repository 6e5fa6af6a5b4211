//! Each method's label, published figures and colour, from `configs/rows.yaml`.

use std::sync::LazyLock;

use nsf_base::statistics::Summary;
use nsf_lab::Results;
use nsf_lab::table::{Column, Table};
use nsf_plot::{Colour, colour};
use serde::Deserialize;

use crate::data::Setup;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Row {
    pub label: String,
    pub method: String,
    /// The test MSE in each setup.
    pub published: [String; 2],
    /// The index of its colour in every figure.
    colour: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rows {
    pub main: Vec<Row>,
    pub ablations: Vec<Row>,
    pub solvers: Vec<Row>,
}

pub static ROWS: LazyLock<Rows> = LazyLock::new(|| {
    serde_yaml::from_str(include_str!("../../configs/rows.yaml")).expect("the built-in rows are valid")
});

impl Row {
    /// A method with no row of its own is labelled by its id.
    pub fn find(method: &str) -> Self {
        let unlisted = || Self { label: method.into(), method: method.into(), ..Self::default() };
        ROWS.main.iter().find(|row| row.method == method).cloned().unwrap_or_else(unlisted)
    }

    /// An unlisted method's colour follows from its id.
    pub fn get_colour(&self) -> Colour {
        colour(self.colour.unwrap_or_else(|| self.method.bytes().map(usize::from).sum()))
    }
}

/// The paper's rows in its order, then any other methods that have results and no table of their own.
pub fn list_rows(results: &Results, with_unrun: bool) -> Vec<Row> {
    let methods = results.methods();
    let is_shown = |row: &&Row| methods.contains(&row.method.as_str()) || with_unrun && !row.published[0].is_empty();
    let listed = || ROWS.main.iter().chain(&ROWS.ablations).chain(&ROWS.solvers);
    let others = methods.iter().filter(|&method| listed().all(|row| row.method != *method));
    ROWS.main.iter().filter(is_shown).cloned().chain(others.map(|method| Row::find(method))).collect()
}

/// Each row's `metric`, in which `@` stands for `@` and the setup's task.
pub fn summarise_rows(results: &Results, rows: &[Row], setup: Setup, metric: &str) -> Vec<Option<Summary>> {
    let metric = metric.replace('@', &format!("@{}", setup.task));
    rows.iter().map(|row| results.summary(setup.task, &row.method, &metric)).collect()
}

pub fn build_table(name: &'static str, title: String, rows: &[Row], columns: Vec<Column>, notes: Vec<String>) -> Table {
    Table { name, title, subject: "Method", labels: rows.iter().map(|row| row.label.clone()).collect(), columns, notes }
}
