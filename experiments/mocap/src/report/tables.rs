//! The paper's table, a fuller one for each setup, the ablations, and error against runtime.

use nsf_lab::Results;
use nsf_lab::table::{Column, Table};

use super::rows::{ROWS, Row, build_table, list_rows, summarise_rows};
use crate::data::{SETUPS, Setup};
use crate::protocol::Mocap;
use crate::trials::FRAMES;

pub fn build_all(results: &Results, mocap: &Mocap) -> Vec<Table> {
    let mut tables = vec![build_main(results, mocap)];
    tables.extend(SETUPS.map(|setup| build_details(results, setup)));
    tables.extend(
        [build_ablations(results, mocap), build_runtime(results, mocap)].into_iter().filter(Table::has_results),
    );
    tables
}

/// The published figures apply to the public data only.
fn build_published_column(mocap: &Mocap, rows: &[Row], setup_index: usize) -> Option<Column> {
    let heading = format!("{}: published", SETUPS[setup_index].title);
    mocap
        .source
        .public_credit()
        .map(|_| Column::text(heading, rows.iter().map(|row| row.published[setup_index].clone())))
}

fn build_main(results: &Results, mocap: &Mocap) -> Table {
    let credit = mocap.source.public_credit();
    let mut rows = list_rows(results, credit.is_some());
    // The table of each setup shows the variants, whose ids have a plus.
    rows.retain(|row| !row.method.contains('+'));
    let mut columns = Vec::new();
    for (index, setup) in SETUPS.into_iter().enumerate() {
        let build_column = |heading: &str, metric| {
            Column::results(format!("{}: {heading}", setup.title), 2, summarise_rows(results, &rows, setup, metric))
        };
        columns.push(build_column("ours", "mse@"));
        columns.extend(build_published_column(mocap, &rows, index));
        columns.push(build_column("validation", "val_mse@"));
    }
    let mut notes = vec![
        format!(
            "MSE of the mean of {} forecasts, in the file's units: mean ± sd over seeds. A dash is a figure that we have not run, or that the paper does not give.",
            mocap.protocol.samples
        ),
        "The nearest training walk continues the stretch of training frames that best matches the context. The template is the phase-aligned mean of the training walks, at their mean period.".into(),
    ];
    notes.extend(mocap.budget_notes.iter().cloned());
    if let Some(credit) = credit {
        notes.push("The published figures are those that Kiyohara et al. (2025) print, with 95% intervals. They ran Latent NSF, SDE matching, Latent SDE in Setup 1, and Latent Approx SDE and ARCTA in Setup 2. The rest they quote from papers that score in different ways: Yıldız et al. (2019), Li et al. (2020), Ansari et al. (2023) and Course et al. (2023). Li et al. report 4.03 for Latent SDE and Bartosh et al. 4.50 for SDE matching in Setup 1, which Kiyohara et al. did not reproduce.".into());
        notes.push("Four test walks cannot rank the methods; the cross-validation table does. The validation walks helped to choose our settings. Each walk has its own mean subtracted, future frames included: a small leak that every figure here shares.".into());
        notes.push(credit.into());
    }
    build_table("table", "MoCap: test MSE".into(), &rows, columns, notes)
}

fn build_details(results: &Results, setup: Setup) -> Table {
    let mut rows = list_rows(results, false);
    rows.retain(|row| results.summary(setup.task, &row.method, &format!("mse@{}", setup.task)).is_some());
    let of = |metric: &str| summarise_rows(results, &rows, setup, metric);
    let columns = vec![
        Column::results("MSE", 2, of("mse@")),
        Column::results("Sample MSE", 2, of("sample_mse@")),
        Column::results("Validation MSE", 2, of("val_mse@")),
        Column::results("CRPS", 3, of("crps@")),
        Column::results("90% coverage", 3, of("coverage90@")),
        Column::means("Training core-s", 0, of("train_seconds")),
        Column::means("All frames ms", 2, of("ms_per_100_samples")),
        Column::means("Last frame ms", 2, of("ms_per_100_last_frames")),
    ];
    let notes = vec![
        "MSE is that of the mean forecast, and sample MSE the mean of each sample's own. CRPS and coverage include observation noise; coverage leaves out constant channels.".into(),
        format!("Sampling times are for 100 samples from one context, encoding and decoding included, on all cores with nothing else running. Processor: {}.", results.processors()),
    ];
    build_table(
        setup.task,
        format!("MoCap {}: frames {}–{} from the first {}", setup.title, setup.observed, FRAMES - 1, setup.observed),
        &rows,
        columns,
        notes,
    )
}

fn build_ablations(results: &Results, mocap: &Mocap) -> Table {
    let rows = &ROWS.ablations;
    let mut columns = vec![Column::results("Setup 2: ours", 2, summarise_rows(results, rows, SETUPS[1], "mse@"))];
    columns.extend(build_published_column(mocap, rows, 1));
    columns.push(Column::results("Setup 2: validation", 2, summarise_rows(results, rows, SETUPS[1], "val_mse@")));
    let note = "Test MSE of `latent-nsf-paper` with one setting changed: mean ± sd over seeds. λ is the flow loss's weight, and K the number of bridge updates before each step. The published figures have ten seeds and 95% intervals.";
    let notes = [note.into()].into_iter().chain(mocap.budget_notes.last().cloned()).collect();
    Table {
        subject: "Setting",
        ..build_table("ablations", "MoCap: ablations of the flow loss".into(), rows, columns, notes)
    }
}

fn build_runtime(results: &Results, mocap: &Mocap) -> Table {
    let rows = &ROWS.solvers;
    let mut columns = Vec::new();
    for (index, setup) in SETUPS.into_iter().enumerate() {
        let summarise = |metric| summarise_rows(results, rows, setup, metric);
        columns.push(Column::results(format!("{}: ours", setup.title), 2, summarise("mse@")));
        columns.extend(build_published_column(mocap, rows, index));
        columns.push(Column::means(format!("{}: all frames ms", setup.title), 2, summarise("ms_per_100_samples")));
        columns.push(Column::means(format!("{}: last frame ms", setup.title), 2, summarise("ms_per_100_last_frames")));
    }
    let note = format!(
        "Test MSE, and the time for 100 forecasts on all cores of: {}. Frames are 0.1 apart, and the state is interpolated linearly within a longer step. All the Latent SDE rows of a setup have the same weights.",
        results.processors()
    );
    build_table("runtime", "MoCap: error against runtime".into(), rows, columns, vec![note])
}
