//! Forecasts and paths as tables.

use anyhow::Result;
use nsf_data::{Cells, Destination, RecordBatch, Rows, TimeFormat, collect_record_batches};

use crate::{Forecast, Monitor, Observations, Paths, Plan, demand};

/// The most cells of a table in memory.
const MAX_COLLECTED_CELLS: usize = 400_000_000;

/// `series,time,variable,mean,sd` and the quantiles, with times in the form of `clock`.
pub(crate) fn create_forecast_rows(
    batch: &[Forecast],
    history: &Observations,
    clock: &TimeFormat,
    quantiles: &[f64],
) -> Rows {
    let cells = || batch.iter().flat_map(|forecast| &forecast.outlooks);
    let series = (0..).zip(batch).flat_map(|(code, forecast)| std::iter::repeat_n(code, forecast.outlooks.len()));
    let mut rows = vec![
        (
            "series".into(),
            Cells::Labels(batch.iter().map(|forecast| forecast.series.clone()).collect(), series.collect()),
        ),
        (
            "time".into(),
            Cells::Times(clock.clone(), cells().map(|cell| cell.time).collect(), (0..cells().count() as u32).collect()),
        ),
        (
            "variable".into(),
            Cells::Labels(history.columns.values.clone(), cells().map(|cell| cell.variable as u32).collect()),
        ),
        ("mean".into(), Cells::Numbers(cells().map(|cell| cell.mean).collect())),
        ("sd".into(), Cells::Numbers(cells().map(|cell| cell.sd).collect())),
    ];
    rows.extend(
        quantiles
            .iter()
            .enumerate()
            .map(|(index, p)| (format!("q{p}"), Cells::Numbers(cells().map(|cell| cell.quantiles[index]).collect()))),
    );
    rows
}

/// The `batches` in memory, which have `cell_count` cells in all.
fn collect_table(
    batches: impl Iterator<Item = Result<Rows>>,
    cell_count: usize,
    monitor: &Monitor,
) -> Result<Vec<RecordBatch>> {
    demand!(
        cell_count <= MAX_COLLECTED_CELLS,
        "the table has {cell_count} cells, but the limit in memory is {MAX_COLLECTED_CELLS}; ask for fewer samples, times or series"
    );
    collect_record_batches(batches.map(|rows| {
        monitor.check_cancellation()?;
        rows
    }))
}

impl Plan<'_> {
    fn count_times(&self) -> usize {
        self.series.iter().map(|plan| plan.future.len()).sum()
    }

    fn count_forecast_cells(&self) -> usize {
        self.count_times() * self.count_variables() * (5 + self.request.quantiles.len())
    }

    fn count_path_cells(&self) -> usize {
        self.count_times() * self.request.samples * (3 + self.count_variables())
    }

    /// Writes `series,time,variable,mean,sd` and the quantiles.
    pub fn write_forecasts(&self, destination: &Destination) -> Result<()> {
        destination.check_room(self.count_forecast_cells())?;
        destination.write(self.iter_forecast_rows())
    }

    /// The columns of [`Self::write_forecasts`], as at least one Arrow batch.
    pub fn collect_forecasts(&self, monitor: &Monitor) -> Result<Vec<RecordBatch>> {
        collect_table(self.iter_forecast_rows(), self.count_forecast_cells(), monitor)
    }

    /// Writes `series,sample,time` and the value columns.
    pub fn write_paths(&self, destination: &Destination) -> Result<()> {
        destination.check_room(self.count_path_cells())?;
        destination.write(self.iter_path_rows())
    }

    /// The columns of [`Self::write_paths`], as at least one Arrow batch.
    pub fn collect_paths(&self, monitor: &Monitor) -> Result<Vec<RecordBatch>> {
        collect_table(self.iter_path_rows(), self.count_path_cells(), monitor)
    }

    fn iter_forecast_rows(&self) -> impl Iterator<Item = Result<Rows>> {
        self.forecasts()
            .map(|batch| Ok(create_forecast_rows(&batch?, self.history, &self.clock, &self.request.quantiles)))
    }

    fn iter_path_rows(&self) -> impl Iterator<Item = Result<Rows>> {
        let to_rows = |batch: Vec<Paths>| -> Rows {
            let mut series = Vec::new();
            let mut samples = Vec::new();
            let mut steps = Vec::new();
            let mut times = Vec::new();
            for (code, paths) in (0..).zip(&batch) {
                for sample in paths.samples.clone() {
                    steps.extend((times.len() as u32..).take(paths.times.len()));
                    samples.resize(steps.len(), sample as u32);
                }
                series.resize(steps.len(), code);
                times.extend(&paths.times);
            }
            let column = |index: usize| {
                batch
                    .iter()
                    .flat_map(|paths| paths.values[index..].iter().step_by(self.count_variables()))
                    .copied()
                    .collect()
            };
            let keys = [
                ("series".into(), Cells::Labels(batch.iter().map(|paths| paths.series.clone()).collect(), series)),
                ("sample".into(), Cells::Counts(samples)),
                ("time".into(), Cells::Times(self.clock.clone(), times, steps)),
            ];
            keys.into_iter()
                .chain(
                    self.history
                        .columns
                        .values
                        .iter()
                        .enumerate()
                        .map(|(index, name)| (name.clone(), Cells::Numbers(column(index)))),
                )
                .collect()
        };
        self.paths().map(move |batch| batch.map(to_rows))
    }
}
