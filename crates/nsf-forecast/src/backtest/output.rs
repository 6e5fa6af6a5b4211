//! A backtest's forecasts as a table.

use anyhow::Result;
use nsf_data::{Cells, Destination, RecordBatch, Rows, collect_record_batches};

use crate::predict::output::create_forecast_rows;
use crate::{Backtest, BacktestForecast};

/// The forecasts of one batch of rows.
const BATCH_SIZE: usize = 1024;

impl Backtest<'_> {
    /// Writes `origin`, the columns of a forecast, and the `actual` value.
    pub fn write_forecasts(&self, destination: &Destination) -> Result<()> {
        let quantiles = &self.request.quantiles;
        let row_count: usize = self.forecasts.iter().map(|one| one.outcomes.len()).sum();
        destination.check_room(row_count * (7 + quantiles.len()))?;
        destination.write(self.iter_rows())
    }

    /// The columns of [`Self::write_forecasts`], as Arrow batches.
    pub fn collect_forecasts(&self) -> Result<Vec<RecordBatch>> {
        collect_record_batches(self.iter_rows())
    }

    fn iter_rows(&self) -> impl Iterator<Item = Result<Rows>> {
        let to_rows = |batch: &[BacktestForecast]| -> Result<Rows> {
            let codes = (0..).zip(batch).flat_map(|(code, one)| std::iter::repeat_n(code, one.outcomes.len()));
            let origins = batch.iter().map(|one| one.origin).collect();
            let forecasts: Vec<_> = batch.iter().map(|one| one.forecast.clone()).collect();
            let actuals = batch.iter().flat_map(|one| &one.outcomes).map(|outcome| outcome.actual).collect();
            let mut rows = vec![("origin".into(), Cells::Times(self.data.clock.clone(), origins, codes.collect()))];
            rows.extend(create_forecast_rows(&forecasts, self.data, &self.data.clock, &self.request.quantiles));
            rows.push(("actual".into(), Cells::Numbers(actuals)));
            Ok(rows)
        };
        self.forecasts.chunks(BATCH_SIZE).map(to_rows)
    }
}
