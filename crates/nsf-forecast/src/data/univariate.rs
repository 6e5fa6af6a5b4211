//! One variable's values in some series, and pairs of them at many time steps.

use crate::preprocess::Prefix;

/// The most pairs that an estimate reads.
const MAX_PAIRS: usize = 50_000;
/// Multiples of this number fill [0, 1) evenly.
pub(crate) const GOLDEN_FRACTION: f64 = 0.618_033_988_749_895;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimedValue {
    pub time: f64,
    pub value: f64,
}

/// The square of a change, with the time that it took.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SquaredChange {
    pub dt: f64,
    pub square: f64,
}

/// Series end to end, with no missing value.
#[derive(Default)]
pub(crate) struct Univariate {
    pub points: Vec<TimedValue>,
    /// For each point, the index at which its series ends.
    ends: Vec<u32>,
}

impl Univariate {
    /// One column of `series`, at the data's own times.
    pub fn from_column(series: &[Prefix], column: usize) -> Self {
        let mut all = Self::default();
        for prefix in series {
            let times = &prefix.series.record.times;
            all.push_series(prefix.iter_values(column).map(|(row, value)| TimedValue { time: times[row], value }));
        }
        all
    }

    pub fn push_series(&mut self, points: impl Iterator<Item = TimedValue>) {
        self.points.extend(points.filter(|point| !point.value.is_nan()));
        self.ends.resize(self.points.len(), self.points.len() as u32);
    }

    /// Changes within `max_dt`, or between adjacent points, with each doubling of the lag as likely.
    pub fn list_squared_changes(&self, max_dt: f64) -> Vec<SquaredChange> {
        let starts: Vec<usize> =
            (0..self.points.len()).filter(|&index| index + 1 < self.ends[index] as usize).collect();
        let count = MAX_PAIRS.min(16 * starts.len());
        let measure_change = |pair: usize| {
            let start = starts[pair * starts.len() / count];
            let points = &self.points[start..self.ends[start] as usize];
            let max_lag = points[1..].partition_point(|point| point.time - points[0].time <= max_dt).max(1);
            let lag = (max_lag as f64 + 1.0).powf((pair as f64 * GOLDEN_FRACTION).fract());
            let end = points[(lag as usize).min(max_lag)];
            SquaredChange { dt: end.time - points[0].time, square: (end.value - points[0].value).powi(2) }
        };
        (0..count).map(measure_change).collect()
    }

    /// The least and the greatest value.
    pub fn find_range(&self) -> [f64; 2] {
        self.points.iter().fold([f64::MAX, f64::MIN], |[min, max], point| [min.min(point.value), max.max(point.value)])
    }

    fn iter_adjacent(&self) -> impl Iterator<Item = &[TimedValue]> {
        self.points.windows(2).zip(self.ends.windows(2)).filter(|(_, ends)| ends[0] == ends[1]).map(|(pair, _)| pair)
    }

    /// Whether some series has two values.
    pub fn has_pair(&self) -> bool {
        self.iter_adjacent().next().is_some()
    }

    /// Whether no series ever changes.
    pub fn is_constant(&self) -> bool {
        self.iter_adjacent().all(|pair| pair[0].value == pair[1].value)
    }
}
