//! Measures time in typical steps, and gives the local time at which seasons are evaluated.
//!
//! ```text
//! elapsed = (t − origin)/unit,      phase = (nearest local time that training covers − origin)/unit
//! ```
//!
//! The unit is the lower quartile of the time steps. Monthly dates are counted in months, whose lengths differ.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use nsf_base::statistics::select_quantile;
use nsf_data::{DAY, Span, YEAR};
use serde::{Deserialize, Serialize};

use crate::data::observations::SeriesView;

const HOUR: f64 = 3600.0;
const MONTH: f64 = YEAR / 12.0;
/// A weekday or an hour that training lacks counts as never seen if it would be expected to have this many rows.
const MIN_EXPECTED_ROWS: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Calendar {
    /// Plain numbers.
    None,
    /// Seconds. Each mask has a bit for every hour of the day, or day of the week from Thursday, that training covers.
    Seconds { hour_mask: u32, weekday_mask: u32 },
    /// Months, which start `shift` seconds after the data's times.
    Months { shift: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TimeAxis {
    pub calendar: Calendar,
    pub origin: f64,
    pub unit: f64,
    /// The upper quartile of the time steps, in units.
    pub long_step: f64,
}

fn to_date(seconds: f64) -> Option<Date> {
    Timestamp::from_second(seconds.floor() as i64).ok().map(|instant| Offset::UTC.to_datetime(instant).date())
}

/// Months since year 0, with a fraction.
fn count_months(seconds: f64) -> f64 {
    let Some(date) = to_date(seconds) else { return 1970.0 * 12.0 + seconds / MONTH };
    let days = f64::from(date.day() - 1) + seconds.rem_euclid(DAY) / DAY;
    f64::from(date.year()) * 12.0 + f64::from(date.month() - 1) + days / f64::from(date.days_in_month())
}

/// A cycle of `count` bins of `size` seconds.
#[derive(Clone, Copy)]
struct Cycle {
    size: f64,
    count: i64,
}

const HOURS: Cycle = Cycle { size: HOUR, count: 24 };
const WEEKDAYS: Cycle = Cycle { size: DAY, count: 7 };

impl Cycle {
    fn find_bin(self, seconds: f64) -> i64 {
        ((seconds / self.size).floor() as i64).rem_euclid(self.count)
    }

    /// The bins that the data covers, or all of them where it cannot show that it avoids any.
    fn fit_mask(self, local_times: &[f64], unit: f64, span: f64) -> u32 {
        let period = self.size * self.count as f64;
        let is_telling = unit < period / 2.0
            && span >= 2.0 * period
            && local_times.len() as f64 >= MIN_EXPECTED_ROWS * self.count as f64;
        if is_telling { local_times.iter().fold(0, |mask, &time| mask | 1 << self.find_bin(time)) } else { u32::MAX }
    }

    /// The shift by whole bins to the nearest one in `mask`.
    fn find_shift(self, mask: u32, seconds: f64) -> f64 {
        let bin = self.find_bin(seconds);
        let mut shifts = (0..self.count).flat_map(|distance| [-distance, distance]);
        shifts.find(|shift| mask >> (bin + shift).rem_euclid(self.count) & 1 == 1).unwrap_or(0) as f64 * self.size
    }
}

/// The part of a time that training does not cover.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum UnseenPhase {
    TimeOfDay,
    Weekday,
}

/// If all times are on one day of the month or on month ends, the shift that takes them to the starts of months.
fn find_month_shift(local_times: &[f64]) -> Option<f64> {
    let first = local_times[0];
    let day_shifts = [1 - to_date(first)?.day(), 1];
    let mut shifts = day_shifts.into_iter().map(|days| f64::from(days) * DAY - first.rem_euclid(DAY));
    shifts.find(|shift| local_times.iter().all(|time| count_months(time + shift).fract() == 0.0))
}

impl TimeAxis {
    /// The axis on which a time is itself.
    pub const IDENTITY: Self = Self { calendar: Calendar::None, origin: 0.0, unit: 1.0, long_step: 1.0 };

    /// Some series must have two rows.
    pub fn fit(series: &[SeriesView], is_dated: bool) -> Self {
        let rows = || series.iter().flat_map(|one| (0..one.record.len()).map(move |row| (one, row)));
        let local_times: Vec<f64> =
            rows().map(|(one, row)| one.record.times[row] + f64::from(one.get_offset(row))).collect();
        let calendar = match is_dated.then(|| find_month_shift(&local_times)) {
            Some(Some(shift)) => Calendar::Months { shift },
            _ => Calendar::None,
        };
        let raw = Self { calendar, ..Self::IDENTITY };
        let elapsed = |one: &SeriesView, row: usize| raw.to_elapsed(one.record.times[row], one.get_offset(row));
        let steps: Vec<f64> =
            rows().filter(|&(_, row)| row > 0).map(|(one, row)| elapsed(one, row) - elapsed(one, row - 1)).collect();
        let unit = select_quantile(steps.clone(), 0.25);
        let origin = rows().map(|(one, row)| elapsed(one, row)).fold(f64::MAX, f64::min);
        let span = rows().map(|(one, row)| elapsed(one, row)).fold(f64::MIN, f64::max) - origin;
        let calendar = match calendar {
            Calendar::None if is_dated => Calendar::Seconds {
                hour_mask: HOURS.fit_mask(&local_times, unit, span),
                weekday_mask: WEEKDAYS.fit_mask(&local_times, unit, span),
            },
            other => other,
        };
        Self { calendar, origin, unit, long_step: (select_quantile(steps, 0.75) / unit).min(1e14) }
    }

    pub fn is_valid(self) -> bool {
        self.unit.is_normal() && self.unit > 0.0 && (1.0..1e15).contains(&self.long_step)
    }

    pub fn to_elapsed(self, time: f64, utc_offset: i32) -> f64 {
        let count = match self.calendar {
            Calendar::Months { shift } => count_months(time + f64::from(utc_offset) + shift),
            _ => time,
        };
        (count - self.origin) / self.unit
    }

    pub fn to_phase(self, time: f64, utc_offset: i32) -> f64 {
        let Calendar::Seconds { hour_mask, weekday_mask } = self.calendar else {
            return self.to_elapsed(time, utc_offset);
        };
        let mut local = time + f64::from(utc_offset);
        local += HOURS.find_shift(hour_mask, local);
        (local + WEEKDAYS.find_shift(weekday_mask, local) - self.origin) / self.unit
    }

    pub fn find_unseen_phase(self, time: f64, utc_offset: i32) -> Option<UnseenPhase> {
        let Calendar::Seconds { hour_mask, weekday_mask } = self.calendar else { return None };
        let local = time + f64::from(utc_offset);
        if WEEKDAYS.find_shift(weekday_mask, local) != 0.0 {
            return Some(UnseenPhase::Weekday);
        }
        (HOURS.find_shift(hour_mask, local) != 0.0).then_some(UnseenPhase::TimeOfDay)
    }

    /// The length of one unit in the time column's own unit, or in seconds for dates.
    pub fn get_unit_length(self) -> f64 {
        if matches!(self.calendar, Calendar::Months { .. }) { self.unit * MONTH } else { self.unit }
    }

    pub fn convert_span(self, span: Span) -> f64 {
        span.length() / self.get_unit_length()
    }

    /// The day, the week and the year, in units, as far as they hold two rows.
    pub fn list_calendar_periods(self) -> Vec<f64> {
        let periods: &[f64] = match self.calendar {
            Calendar::None => &[],
            Calendar::Seconds { .. } => &[DAY, 7.0 * DAY, YEAR],
            Calendar::Months { .. } => &[12.0],
        };
        periods.iter().map(|period| period / self.unit).filter(|&period| period >= 2.0).collect()
    }
}
