//! One axis of a panel: its extent and its ticks.

use std::ops::Range;

use nsf_data::TimeFormat;

/// One axis of a panel.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    /// What it measures.
    pub label: String,
    /// Whether it is logarithmic.
    pub log: bool,
    /// Its extent, if not that of the marks.
    pub range: Option<Range<f64>>,
    /// If given, its values are times on this clock, in units of so many of its own.
    pub times: Option<(TimeFormat, f64)>,
    /// Whether it has no line, ticks or grid.
    pub hidden: bool,
    /// The panel's size along it in pixels, if not the usual one. All panels of a figure get the greatest.
    pub length: Option<u32>,
}

impl Axis {
    /// A linear axis that fits the marks.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// A logarithmic axis that fits the marks.
    pub fn log(label: impl Into<String>) -> Self {
        Self { log: true, ..Self::new(label) }
    }

    /// The coordinate of `value` along the axis.
    pub(crate) fn to_coordinate(&self, value: f64) -> f64 {
        if self.log { value.log10() } else { value }
    }

    pub(crate) fn extent(&self, coordinates: impl Iterator<Item = f64>) -> Range<f64> {
        if let Some(range) = &self.range {
            return self.to_coordinate(range.start)..self.to_coordinate(range.end);
        }
        let (low, high) = coordinates
            .filter(|coordinate| coordinate.is_finite())
            .fold((f64::MAX, f64::MIN), |(low, high), coordinate| (low.min(coordinate), high.max(coordinate)));
        match high - low {
            span if span < 0.0 => 0.0..1.0,
            _ if self.log => (low - 0.05).floor()..(high + 0.05).ceil(),
            0.0 => low - 1.0..high + 1.0,
            span => low - 0.03 * span..high + 0.03 * span,
        }
    }

    pub(crate) fn tick_count(&self, extent: &Range<f64>) -> usize {
        match self {
            Self { hidden: true, .. } => 0,
            Self { log: true, .. } => (extent.end - extent.start) as usize + 1,
            Self { times: Some(_), .. } => 4,
            _ => 7,
        }
    }

    pub(crate) fn tick(&self, coordinate: f64, extent: &Range<f64>) -> String {
        if let Some((clock, unit)) = &self.times {
            return clock.write(coordinate * unit).unwrap_or_default();
        }
        let (value, size) = if self.log {
            (10f64.powf(coordinate), 10f64.powf(coordinate))
        } else {
            (coordinate, extent.end - extent.start)
        };
        // Enough digits to tell the ticks apart, and no more.
        let digits = ((value.abs() / size).log10().max(0.0) as usize + 3).min(16);
        match format!("{value:.digits$e}").parse::<f64>().unwrap_or(value) {
            value if value.abs() < 1e-9 * size => "0".into(),
            value if (1e-4..1e7).contains(&value.abs()) => value.to_string(),
            value => format!("{value:e}"),
        }
    }
}
