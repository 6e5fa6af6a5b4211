//! A backtest's last forecasts over the values that followed, and the calibration of all of them.
//!
//! ```text
//! coverage(p) = the fraction of outcomes whose rank among the samples is within p/2 of ½
//! ```

use nsf_base::statistics::mean;
use nsf_plot::{Axis, Figure, INK, Mark, Panel, colour};

use super::chart::{Chart, FAN_LEGEND, FanPoint};
use super::{MAX_PANELS, shorten_name};
use crate::{Backtest, BacktestForecast, Record};

/// A panel shows at least this many windows and rows, if the backtest has them.
const MIN_WINDOWS: usize = 6;
const MIN_ROWS: usize = 40;
/// The rows shown before the first window.
const LEADING_ROWS: usize = 12;
const LEVEL_COUNT: u32 = 20;
/// The size of a panel in pixels, where there are only two.
const LARGE_PANEL: [u32; 2] = [600, 400];

impl Backtest<'_> {
    /// The last forecasts of `record` whose windows do not overlap, with the rows around them.
    fn select_forecasts<'a>(&'a self, record: &'a Record) -> Option<(Vec<&'a BacktestForecast>, Chart<'a>)> {
        let count_rows = |limit: f64| record.times.partition_point(|&time| time <= limit);
        let mut selected: Vec<&BacktestForecast> = Vec::new();
        let mut rows = 0..0;
        for one in self.forecasts.iter().rev().filter(|one| one.forecast.series == record.name) {
            let Some(end) = one.forecast.outlooks.last().map(|last| last.time) else { continue };
            let is_enough = selected.len() >= MIN_WINDOWS && rows.len() >= MIN_ROWS;
            if !is_enough && selected.last().is_none_or(|later| end <= later.origin) {
                selected.push(one);
                rows = count_rows(one.origin)..rows.end.max(count_rows(end));
            }
        }
        let rows = rows.start.saturating_sub(LEADING_ROWS)..rows.end;
        (!selected.is_empty())
            .then(|| (selected, Chart::new(&self.data.columns, &self.data.clock, record, rows, f64::MIN)))
    }

    fn create_calibration_panel(&self, variable_count: usize) -> Panel {
        let mut marks = vec![(INK, Mark::Thread(vec![(0.0, 0.0), (100.0, 100.0)]))];
        for variable in 0..variable_count {
            let cells = self.forecasts.iter().flat_map(|one| one.forecast.outlooks.iter().zip(&one.outcomes));
            let outcomes = cells.filter(|(outlook, outcome)| outlook.variable == variable && !outcome.rank.is_nan());
            let ranks: Vec<f64> = outcomes.map(|(_, outcome)| outcome.rank).collect();
            let measure_coverage = |index: u32| {
                let level = f64::from(index) / f64::from(LEVEL_COUNT);
                (100.0 * level, 100.0 * mean(ranks.iter().map(|rank| f64::from((rank - 0.5).abs() <= level / 2.0))))
            };
            marks.push((colour(1 + variable), Mark::Line((1..LEVEL_COUNT).map(measure_coverage).collect())));
        }
        let axes = ["central interval, %", "values inside it, %"].map(Axis::new);
        Panel { title: "Calibration of all forecasts".into(), axes, marks }
    }

    /// The last forecasts of the first series, and each variable's coverage against that of its intervals.
    pub fn draw(&self) -> Figure {
        let variable_count = self.data.columns.values.len().min(MAX_PANELS - 1);
        let mut panels = Vec::new();
        let series = self.data.records.iter().filter_map(|record| self.select_forecasts(record));
        for (forecasts, chart) in series.take((MAX_PANELS - 1) / variable_count) {
            for variable in 0..variable_count {
                let observations = chart.list_observations(variable);
                let fans = forecasts.iter().flat_map(|BacktestForecast { origin, forecast, outcomes }| {
                    let cells = forecast.outlooks.iter().zip(outcomes).filter(|(cell, _)| cell.variable == variable);
                    let points: Vec<_> =
                        cells.map(|(cell, outcome)| FanPoint { time: cell.time, quantiles: outcome.fan }).collect();
                    let last = observations.iter().rfind(|(time, _)| time <= origin);
                    let dot = Mark::Dots(chart.convert_points(last.copied().as_slice()));
                    chart.draw_fan(&points, [last, None]).into_iter().chain([(colour(0), dot)])
                });
                panels.push(
                    chart.create_panel(variable, fans.chain(chart.draw_observations(&observations, &[])).collect()),
                );
            }
        }
        let mut calibration = self.create_calibration_panel(variable_count);
        if panels.len() == 1 {
            calibration.axes.iter_mut().zip(LARGE_PANEL).for_each(|(axis, length)| axis.length = Some(length));
        }
        panels.push(calibration);
        let names = self.data.columns.values.iter().take(variable_count).enumerate();
        let coverages =
            names.map(|(variable, name)| (colour(1 + variable), format!("Coverage of {}", shorten_name(name))));
        Figure {
            title: format!("Backtest from {} origins", self.origins.len()),
            columns: if panels.len() <= 4 && panels.len() != 3 { 2 } else { 3 },
            panels,
            legend: [(INK, "Observed".into()), (colour(0), format!("{FAN_LEGEND}, from each dot"))]
                .into_iter()
                .chain(coverages)
                .collect(),
        }
    }
}
