//! Panels of one series against time: its observations, with fans or paths among them.

use std::ops::Range;

use nsf_data::{DAY, DateFormat, TimeFormat, YEAR};
use nsf_plot::{Axis, Colour, INK, Mark, Panel, colour};

use super::{FAN_PROBABILITIES, shorten_name};
use crate::{Columns, Record};

/// Up to this many observations are drawn with a dot each.
const MAX_DOTS: usize = 250;
pub(super) const FAN_LEGEND: &str = "Median, 50% and 90%";

pub(super) type Marks = Vec<(Colour, Mark)>;

/// The horizontal coordinate of times.
struct TimeScale {
    /// How ticks are written, if not as numbers.
    format: Option<DateFormat>,
    unit: f64,
    origin: f64,
}

impl TimeScale {
    fn new(clock: &TimeFormat, span: f64) -> Self {
        match clock {
            TimeFormat::Numbers => Self { format: None, unit: 1.0, origin: 0.0 },
            TimeFormat::Dates(_) if span > 4.0 * YEAR => Self { format: None, unit: YEAR, origin: 1970.0 },
            TimeFormat::Dates(_) if span > 4.0 * DAY => {
                Self { format: Some(DateFormat::iso(false, false)), unit: DAY, origin: 0.0 }
            }
            TimeFormat::Dates(format) => Self {
                format: Some(format.of_the_day()),
                unit: if span > 4.0 * 3600.0 { 3600.0 } else { 60.0 },
                origin: 0.0,
            },
        }
    }

    fn convert(&self, time: f64) -> f64 {
        time / self.unit + self.origin
    }

    fn create_axis(&self, name: &str) -> Axis {
        Axis { times: self.format.clone().map(|format| (TimeFormat::Dates(format), self.unit)), ..Axis::new(name) }
    }
}

/// A distribution at one time.
#[derive(Clone, Copy, Debug)]
pub(super) struct FanPoint {
    pub time: f64,
    pub quantiles: [f64; FAN_PROBABILITIES.len()],
}

/// Some rows of one series.
pub(super) struct Chart<'a> {
    columns: &'a Columns,
    pub record: &'a Record,
    pub rows: Range<usize>,
    scale: TimeScale,
}

impl<'a> Chart<'a> {
    /// It extends at least to the time `end`.
    pub fn new(columns: &'a Columns, clock: &TimeFormat, record: &'a Record, rows: Range<usize>, end: f64) -> Self {
        let scale = TimeScale::new(clock, end.max(record.times[rows.end - 1]) - record.times[rows.start]);
        Self { columns, record, rows, scale }
    }

    /// A variable's times and values.
    pub fn list_observations(&self, variable: usize) -> Vec<(f64, f64)> {
        let cells = self.rows.clone().map(|row| (self.record.times[row], self.record.value(row, variable)));
        cells.filter(|(_, value)| !value.is_nan()).collect()
    }

    pub fn convert_points(&self, points: &[(f64, f64)]) -> Vec<(f64, f64)> {
        points.iter().map(|&(time, value)| (self.scale.convert(time), value)).collect()
    }

    /// The `observations` as a line that is broken before each of the increasing indices `gaps`.
    pub fn draw_observations(&self, observations: &[(f64, f64)], gaps: &[usize]) -> Marks {
        let points = self.convert_points(observations);
        let ends: Vec<usize> = [&[0], gaps, &[points.len()]].concat();
        let lines = ends.array_windows().map(|&[start, end]| Mark::Line(points[start..end].to_vec()));
        let dots = (points.len() <= MAX_DOTS).then(|| Mark::Points(points.clone()));
        lines.chain(dots).map(|mark| (INK, mark)).collect()
    }

    /// A fan through `points` that starts and ends at the `anchors`, which are observations.
    pub fn draw_fan(&self, points: &[FanPoint], anchors: [Option<&(f64, f64)>; 2]) -> Marks {
        let [start, end] = anchors.map(|anchor| anchor.map(|&(time, value)| FanPoint { time, quantiles: [value; _] }));
        let points = || start.iter().chain(points).chain(&end).map(|one| (self.scale.convert(one.time), one.quantiles));
        let create_band = |lower: usize| Mark::Band(points().map(|(x, q)| (x, q[lower], q[4 - lower])).collect());
        let medians: Vec<_> = points().map(|(x, q)| (x, q[2])).collect();
        let median = if medians.len() > 1 { Mark::Line(medians) } else { Mark::Dots(medians) };
        [create_band(0), create_band(1), median].map(|mark| (colour(0), mark)).into()
    }

    pub fn create_value_axis(&self, variable: usize) -> Axis {
        Axis::new(shorten_name(&self.columns.values[variable]))
    }

    /// The series' name if the table has names, after its column's if it is only a number.
    pub fn get_title(&self) -> String {
        let name = &self.record.name;
        self.columns.series.as_ref().map_or(String::new(), |column| {
            shorten_name(&if name.contains(char::is_alphabetic) { name.clone() } else { format!("{column} {name}") })
        })
    }

    pub fn create_panel(&self, variable: usize, marks: Marks) -> Panel {
        let time_name = if self.columns.time_parts.is_some() { "time" } else { &self.columns.time };
        let time_axis = self.scale.create_axis(&shorten_name(time_name));
        Panel { title: self.get_title(), axes: [time_axis, self.create_value_axis(variable)], marks }
    }
}
