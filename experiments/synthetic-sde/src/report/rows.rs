//! Each Lorenz row's label, published figures and colour, from `configs/rows.yaml`.

use std::sync::LazyLock;

use nsf_lab::Results;
use nsf_plot::{Colour, INK, colour};
use serde::Deserialize;

use crate::settings::{FLOOR, LORENZ};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Row {
    pub label: String,
    pub method: String,
    /// The published KL at each time.
    pub kl: [String; 4],
    /// The published cost at t = 1.
    pub kflops: String,
    /// The published milliseconds for 100 samples.
    pub ms: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rows {
    /// The methods in the order of their colours.
    colours: Vec<String>,
    main: Vec<Row>,
    pub solvers: Vec<Row>,
    pub segments: Vec<Row>,
}

pub static ROWS: LazyLock<Rows> = LazyLock::new(|| {
    serde_yaml::from_str(include_str!("../../configs/rows.yaml")).expect("the built-in rows are valid")
});

/// The colour of `method` in every figure, under any way of sampling. An unlisted method's follows from its id.
pub fn get_colour(method: &str) -> Colour {
    let id = method.split('/').next().unwrap_or(method);
    let index =
        ROWS.colours.iter().position(|listed| listed == id).unwrap_or_else(|| id.bytes().map(usize::from).sum());
    if method == FLOOR { INK } else { colour(index) }
}

/// The methods that have this metric on this task.
pub fn list_methods<'a>(results: &'a Results, task: &str, metric: &str) -> Vec<&'a str> {
    results.methods().into_iter().filter(|method| results.summary(task, method, metric).is_some()).collect()
}

/// The paper's rows in its order, then any others that are no ablation and have no table of their own.
pub fn list_main_rows(results: &Results) -> Vec<Row> {
    let mut others = list_methods(results, LORENZ, "kl@1.0");
    others.retain(|method| {
        !method.contains('+') && ROWS.main.iter().chain(&ROWS.solvers).all(|row| row.method != *method)
    });
    let others = others.into_iter().map(|method| Row { label: method.into(), method: method.into(), ..Row::default() });
    ROWS.main.iter().cloned().chain(others).collect()
}
