//! What a forecast rests on that the user should know. Each kind is reported once, with its first case.

use nsf_data::rounded;

use super::plan::{Plan, SeriesPlan};
use crate::data::observations::SeriesView;
use crate::model::predictor::Predictor;
use crate::preprocess::outliers::{Classification, find_contiguous_rows};
use crate::preprocess::time_axis::UnseenPhase;
use crate::{Observations, Summary};

/// Held-out 90% intervals are poor if they cover less than this, and three standard errors less than 90%.
const MIN_COVERAGE: f64 = 0.8;
/// A last change is suspect if it is this many times the largest of the changes before it.
const MAX_CHANGE_RATIO: f64 = 3.0;
/// That is judged from the last so many values, and from no fewer than so many.
const RECENT_VALUES: usize = 500;
const MIN_RECENT_VALUES: usize = 20;

/// The message about the first of the `cases`, with the number of the others.
fn report_first<T>(mut cases: impl Iterator<Item = T>, describe: impl FnOnce(T) -> String) -> Option<String> {
    let message = describe(cases.next()?);
    Some(match cases.count() {
        0 => message,
        count => format!("{message} ({count} more like it)"),
    })
}

struct Cell<'a> {
    series: SeriesView<'a>,
    row: usize,
    column: usize,
}

impl Cell<'_> {
    fn describe(&self, data: &Observations) -> String {
        let value = rounded(self.series.record.value(self.row, self.column));
        format!("{}, column {}: {value}", data.describe_row(self.series, self.row), data.columns.values[self.column])
    }
}

fn iter_cells<'a>(series: SeriesView<'a>, column: usize) -> impl DoubleEndedIterator<Item = Cell<'a>> {
    let rows = (0..series.record.len()).filter(move |&row| !series.record.value(row, column).is_nan());
    rows.map(move |row| Cell { series, row, column })
}

pub(crate) fn describe_isolated_times(data: &Observations, consequence: &str) -> Option<String> {
    let rows = data.list_series().into_iter().flat_map(|series| {
        let contiguous = find_contiguous_rows(&series.record.times);
        (contiguous.end..series.record.len()).chain(0..contiguous.start).map(move |row| (series, row))
    });
    report_first(rows, |(series, row)| {
        format!(
            "{} is far in time from the rest of its series, and {consequence}; check its date",
            data.describe_row(series, row)
        )
    })
}

fn list_outliers<'a>(predictor: &Predictor, data: &'a Observations) -> Vec<Cell<'a>> {
    let Some(base) = &predictor.base else { return Vec::new() };
    let mut outliers = Vec::new();
    for series in data.list_series() {
        for column in 0..data.columns.values.len() {
            let get_value = |cell: &Cell| series.record.value(cell.row, column);
            let mut gate = base.select_gate(&series.record.name, column, || {
                iter_cells(series, column).map(|cell| get_value(&cell)).collect()
            });
            outliers.extend(
                iter_cells(series, column).filter(|cell| gate.classify(get_value(cell)) == Classification::Outlier),
            );
        }
    }
    // Those nearest to the end of their series matter most.
    outliers.sort_by_key(|cell| cell.series.record.len() - cell.row);
    outliers
}

fn describe_outlier_cells(outliers: &[Cell], data: &Observations) -> Option<String> {
    report_first(outliers.iter(), |cell| {
        format!("{} is an outlier, far from all other values, and is treated as missing; check it", cell.describe(data))
    })
}

pub(crate) fn describe_outliers(predictor: &Predictor, data: &Observations) -> Option<String> {
    describe_outlier_cells(&list_outliers(predictor, data), data)
}

pub(crate) fn describe_coverage(summary: &Summary) -> Option<String> {
    let scores = summary.held_out.as_ref()?;
    let coverage = scores.model.coverage90;
    let standard_error = (0.09 / scores.transitions as f64).sqrt();
    (coverage < MIN_COVERAGE.min(0.9 - 3.0 * standard_error)).then(|| {
        let columns = summary.columns.values.join(", ");
        format!(
            "the 90% intervals of {columns} had a coverage of only {:.0}% on held-out rows, so they may be too narrow",
            100.0 * coverage
        )
    })
}

/// A variable's last cell, if it is much further from the one before it than any recent value was.
fn find_sudden_end(series: SeriesView, column: usize) -> Option<Cell> {
    let recent: Vec<f64> = iter_cells(series, column)
        .rev()
        .take(RECENT_VALUES)
        .map(|cell| series.record.value(cell.row, column))
        .collect();
    let mut changes = recent.windows(2).map(|pair| (pair[0] - pair[1]).abs());
    let is_sudden =
        recent.len() >= MIN_RECENT_VALUES && changes.next()? > MAX_CHANGE_RATIO * changes.fold(0.0, f64::max);
    iter_cells(series, column).next_back().filter(|_| is_sudden)
}

impl Plan<'_> {
    fn describe_unseen_phases(&self) -> Option<String> {
        let axis = self.model.predictor.preprocessor.axis;
        let unseen = self.series.iter().flat_map(|SeriesPlan { future, offsets, history, .. }| {
            let future = SeriesView { record: future, offsets, ..*history };
            let times = future.record.times.iter().enumerate();
            times.filter_map(move |(row, &time)| Some((time, axis.find_unseen_phase(time, future.get_offset(row))?)))
        });
        report_first(unseen, |(time, phase)| {
            let part = if phase == UnseenPhase::Weekday { "day of the week" } else { "time of day" };
            format!(
                "column {}: the training data never has the {part} of {}, so the nearest one that it has stands in",
                self.history.columns.time,
                self.clock.write(time).unwrap_or_default()
            )
        })
    }

    fn describe_unseen_controls(&self) -> impl Iterator<Item = String> {
        let scales = &self.model.predictor.preprocessor.controls;
        scales.iter().zip(&self.history.columns.controls).enumerate().filter_map(move |(index, (scale, name))| {
            let [min, max] = scale.range?.map(rounded);
            let values =
                self.series.iter().flat_map(|one| one.future.controls.iter().skip(index).step_by(scales.len()));
            report_first(values.filter(|&&value| scale.measure_novelty(value) > 0.0), |&value| {
                let consequence = match scale.is_static {
                    true => "the nearest value in that range stands in",
                    false => "its effect is extrapolated and the intervals are wider",
                };
                format!(
                    "the control {name} is {}, outside its training range of {min} to {max}, so {consequence}",
                    rounded(value)
                )
            })
        })
    }

    pub(super) fn list_warnings(&self) -> Vec<String> {
        let data = self.history;
        let cells =
            || self.series.iter().flat_map(|one| (0..data.columns.values.len()).map(|column| (one.history, column)));
        let outliers = list_outliers(&self.model.predictor, data);
        let is_outlier = |cell: &Cell| {
            let mut last_rows = outliers
                .iter()
                .take_while(|one| one.series.record.len() - one.row <= cell.series.record.len() - cell.row);
            last_rows.any(|one| {
                std::ptr::eq(one.series.record, cell.series.record) && one.row == cell.row && one.column == cell.column
            })
        };
        let sudden_ends =
            cells().filter_map(|(series, column)| find_sudden_end(series, column)).filter(|cell| !is_outlier(cell));
        let absent = cells().filter(|&(series, column)| iter_cells(series, column).next().is_none());
        let warnings = [
            self.series.is_empty().then(|| "no cell is missing; to impute other times, give a table of them".into()),
            describe_outlier_cells(&outliers, data),
            report_first(sudden_ends, |cell| {
                format!(
                    "{} may be an outlier: it is the last value, and a far larger change than any before it; check it",
                    cell.describe(data)
                )
            }),
            describe_isolated_times(data, "is read as it stands"),
            self.describe_unseen_phases(),
            describe_coverage(self.model.summary()),
            report_first(absent, |(series, column)| {
                let is_forecast = self.model.predictor.base.as_ref().is_some_and(|base| base.forecasts_unseen(column));
                format!(
                    "the series {} has no value at all of {}, which is {}",
                    series.record.name,
                    data.columns.values[column],
                    if is_forecast { "forecast from the other variables and series" } else { "not forecast" }
                )
            }),
        ];
        warnings.into_iter().flatten().chain(self.describe_unseen_controls()).collect()
    }
}
