//! The Lorenz tables under the paper's estimator and ours, cost by solver, the known distributions, and the ablations.

use std::collections::BTreeMap;

use nsf_base::statistics::Summary;
use nsf_lab::Results;
use nsf_lab::table::{Column, Table};

use super::rows::{ROWS, Row, list_main_rows, list_methods};
use crate::known::is_short;
use crate::lorenz::TIMES;
use crate::settings::{LORENZ, LORENZ_SEGMENTS, TASKS};

pub fn time_metric(time: f64) -> String {
    if time == 1.0 { "ms_per_100_samples".into() } else { format!("ms_per_100_samples@{time:?}") }
}

/// A table's rows, as (task, method).
struct Cells<'a>(&'a Results, Vec<(&'a str, &'a str)>);

impl Cells<'_> {
    fn of(&self, metric: &str) -> Vec<Option<Summary>> {
        self.1.iter().map(|(task, method)| self.0.summary(task, method, metric)).collect()
    }

    fn at_times(&self, heading: &str, metric: &str) -> [Column; 4] {
        TIMES.map(|time| Column::results(format!("{heading} {time}"), 2, self.of(&format!("{metric}@{time:?}"))))
    }

    fn methods(&self) -> Column {
        Column::text("Method", self.1.iter().map(|(_, method)| method.to_string()))
    }

    fn tasks(&self) -> Vec<String> {
        self.1.iter().map(|(task, _)| task.to_string()).collect()
    }
}

/// `budget_notes` say, by task, how the published method's budget is cut.
pub fn build_all(results: &Results, budget_notes: &BTreeMap<String, String>) -> Vec<Table> {
    let rows = list_main_rows(results);
    let add_budget = |task: &str, mut table: Table| {
        table.notes.extend(budget_notes.get(task).cloned());
        table
    };
    let mut tables = vec![
        add_budget(LORENZ, build_main(results, &rows)),
        add_budget(LORENZ, build_neighbours(results, &rows)),
        add_budget(LORENZ, build_details(results, &rows)),
        add_budget(LORENZ, build_solvers(results)),
        add_budget(LORENZ_SEGMENTS, build_segments(results)),
        add_budget("ou", build_known_distributions(results)),
        build_flow_loss(results),
        build_changes(results),
    ];
    tables.retain(Table::has_results);
    tables
}

fn select_cells<'a>(results: &'a Results, task: &'a str, rows: &'a [Row]) -> Cells<'a> {
    Cells(results, rows.iter().map(|row| (task, row.method.as_str())).collect())
}

fn build_table(name: &'static str, title: &str, rows: &[Row], columns: Vec<Column>, notes: Vec<String>) -> Table {
    let labels = rows.iter().map(|row| row.label.clone()).collect();
    Table { name, title: title.into(), subject: "Method", labels, columns, notes }
}

/// `kl_paper` beside the published KL, at the times with these indices.
fn build_paper_columns(cells: &Cells, rows: &[Row], indices: &[usize]) -> Vec<Column> {
    let ours = cells.at_times("KL", "kl_paper");
    let build_pair = |&index: &usize| {
        [
            ours[index].clone(),
            Column::text(format!("Published {}", TIMES[index]), rows.iter().map(|row| row.kl[index].clone())),
        ]
    };
    indices.iter().flat_map(build_pair).collect()
}

fn build_cost_columns(cells: &Cells, rows: &[Row]) -> [Column; 3] {
    [
        Column::means("kFLOPs", 0, cells.of("kflops@1.0")),
        Column::text("Published kFLOPs", rows.iter().map(|row| row.kflops.clone())),
        Column::means("ms", 3, cells.of(&time_metric(1.0))),
    ]
}

fn describe_cost(results: &Results) -> String {
    format!(
        "kFLOPs are counted for one sample at t = 1, and ms is the time for 100 samples there, on all cores of: {}.",
        results.processors()
    )
}

const STARTS_NOTE: &str = "A flow starts from the true first observations of fresh paths, while a latent model starts from its learned prior. Solvers take steps of 0.01 unless the row says otherwise, and H is the longest transition.";

fn build_main(results: &Results, rows: &[Row]) -> Table {
    let cells = select_cells(results, LORENZ, rows);
    let mut columns = build_paper_columns(&cells, rows, &[0, 1, 2, 3]);
    columns.extend(build_cost_columns(&cells, rows));
    let note = "KL(true ‖ model) between the observations' marginal distributions at each time, by the paper's estimator (`kl_paper`): mean ± sd over seeds. The published figures are those of Kiyohara et al. (2025), and their ± is over the estimator's folds. It has a tenth of the points in a fold and is noisy, as the first row shows; `neighbours.md` has a sharper estimate.";
    build_table(
        "table",
        "Stochastic Lorenz",
        rows,
        columns,
        vec![note.into(), STARTS_NOTE.into(), describe_cost(results)],
    )
}

fn build_neighbours(results: &Results, rows: &[Row]) -> Table {
    let cells = select_cells(results, LORENZ, rows);
    let mut columns = Vec::from(cells.at_times("KL", "kl"));
    columns.extend(cells.at_times("Kernel KL", "kl_kde"));
    let note = "KL(true ‖ model) from 4,096 points of each: by nearest neighbours with k = 5 (`kl`), and by Gaussian kernels with Scott's bandwidth (`kl_kde`). Mean ± sd over seeds. Neither compares with the published figures.";
    build_table("neighbours", "Stochastic Lorenz: our estimators", rows, columns, vec![note.into(), STARTS_NOTE.into()])
}

fn build_details(results: &Results, rows: &[Row]) -> Table {
    let cells = select_cells(results, LORENZ, rows);
    let mut columns = Vec::from(
        TIMES.map(|time| Column::means(format!("Fold sd {time}"), 2, cells.of(&format!("kl_paper_sd@{time:?}")))),
    );
    columns.extend(cells.at_times("NLL", "nll"));
    columns.extend(TIMES.map(|time| Column::means(format!("kFLOPs {time}"), 0, cells.of(&format!("kflops@{time:?}")))));
    columns.extend([
        Column::means("λ", 4, cells.of("lambda")),
        Column::means("Training core-s", 0, cells.of("train_seconds")),
    ]);
    let note = "Fold sd is the paper's ±: the sd of `kl_paper` over the estimator's folds. NLL is the exact −log p(x_t | x_0) in standardised units, and λ the flow loss's total weight.";
    build_table("lorenz-details", "Stochastic Lorenz: further measures", rows, columns, vec![note.into()])
}

fn build_solvers(results: &Results) -> Table {
    let rows = &ROWS.solvers;
    let cells = select_cells(results, LORENZ, rows);
    let mut columns = Vec::from(cells.at_times("KL", "kl"));
    columns.extend(build_cost_columns(&cells, rows));
    columns.push(Column::text("Published ms", rows.iter().map(|row| row.ms.clone())));
    let note = "KL is by nearest neighbours, and all rows of a model have the same weights. Our SRK evaluates the drift three times and the diffusion four, where torchsde evaluates each ten times. The published times are for JAX on an RTX 3090.";
    build_table(
        "solvers",
        "Stochastic Lorenz: cost by solver",
        rows,
        columns,
        vec![note.into(), describe_cost(results)],
    )
}

fn build_segments(results: &Results) -> Table {
    let rows = &ROWS.segments;
    let cells = select_cells(results, LORENZ_SEGMENTS, rows);
    let mut columns = build_paper_columns(&cells, rows, &[1, 3]);
    columns.extend(
        [0.5, 1.0].map(|time| Column::results(format!("Neighbours {time}"), 2, cells.of(&format!("kl@{time:?}")))),
    );
    let note = "`nsf-paper`, or in the last two rows `nsf`, trained on one random segment of 20 frames from each path, so on time steps up to 0.475, and sampled in one step. KL is by the paper's estimator, and in the last two columns by nearest neighbours: mean ± sd over seeds. λ is the flow loss's total weight, and K the number of bridge updates before each step. The paper's run at K = 5 in its table of K gives 1.2 and 1.4.";
    let table = build_table("segments", "Stochastic Lorenz with missing data", rows, columns, vec![note.into()]);
    Table { subject: "Setting", ..table }
}

fn by_system<'a>(results: &'a Results, short: bool, metric: &str) -> Cells<'a> {
    let tasks = TASKS.into_iter().filter(|task| is_short(task) == short);
    Cells(
        results,
        tasks
            .flat_map(|task| list_methods(results, task, metric).into_iter().map(move |method| (task, method)))
            .collect(),
    )
}

fn build_known_distributions(results: &Results) -> Table {
    let cells = by_system(results, false, "excess_nll");
    let columns = vec![
        cells.methods(),
        Column::results("Excess NLL", 4, cells.of("excess_nll")),
        Column::results("Peak weight error", 3, cells.of("peak_weight_error")),
    ];
    let note = "Excess NLL is the model's test NLL less the true distribution's, in nats for each transition and dimension, over time steps uniform from 0.05 to 2. The peak weight error is the largest error in the probability of the right-hand well after a time step of 2, over five starts.";
    Table {
        name: "known-laws",
        title: "Systems with a known distribution".into(),
        subject: "System",
        labels: cells.tasks(),
        columns,
        notes: vec![note.into()],
    }
}

fn build_flow_loss(results: &Results) -> Table {
    let cells = by_system(results, true, "excess_nll@4H");
    let mut columns = vec![cells.methods()];
    for (heading, metric) in [("Excess NLL", "excess_nll"), ("Consistency KL", "hop_kl")] {
        columns.extend(
            ["2H", "4H"]
                .map(|gap| Column::results(format!("{heading} {gap}"), 3, cells.of(&format!("{metric}@{gap}")))),
        );
    }
    let note = "Training pairs are at most H apart, a quarter of the relaxation time. Excess NLL is that of one step. Consistency KL is KL(steps of H ‖ one step), by nearest neighbours, averaged over eight starts.";
    Table {
        name: "flow-loss",
        title: "The flow loss beyond the training horizon".into(),
        subject: "System",
        labels: cells.tasks(),
        columns,
        notes: vec![note.into()],
    }
}

fn build_changes(results: &Results) -> Table {
    let mut methods = list_methods(results, LORENZ, "nll@1.0");
    methods.retain(|method| !method.contains('/') && !method.starts_with("nsf-paper+"));
    let cells = Cells(results, methods.iter().map(|&method| (LORENZ, method)).collect());
    let columns = cells
        .at_times("KL", "kl")
        .into_iter()
        .chain([Column::results("NLL 1", 2, cells.of("nll@1.0")), Column::means("kFLOPs", 0, cells.of("kflops@1.0"))])
        .collect();
    let note = "One step on Lorenz, by nearest neighbours. Each row with a plus undoes one of the changes from `nsf-paper` to `nsf`. All of them train for as few steps as `nsf+short`, which is the row to compare them with.";
    Table {
        name: "changes",
        title: "From the published flow to ours".into(),
        subject: "Method",
        labels: methods.iter().map(|&method| method.into()).collect(),
        columns,
        notes: vec![note.into()],
    }
}
