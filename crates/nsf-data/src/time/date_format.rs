//! The formats of dates. A date is held as seconds since 1970.

use anyhow::{Context, Result};
use jiff::civil::{DateTime, Weekday};
use jiff::fmt::strtime::BrokenDownTime;
use serde::{Deserialize, Serialize};

use super::calendar::add_calendar_spans;
use super::zone::{convert_to_instant, convert_to_seconds};
use super::{Epoch, Span, Zone};

const TOO_LATE: &str = "a date lies beyond the year 9999; ask for a nearer time";
const OFFSET_PATTERN: &str = "%:z";

/// The format of a date, as `strftime` patterns or as an epoch, with the zone in which it is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DateFormat {
    pub(super) day: String,
    /// With what separates it from the day.
    pub(super) time: String,
    /// The pattern of the offset.
    pub(super) zone: String,
    /// Seconds east of UTC, where there is no `time_zone`.
    pub(super) offset: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) time_zone: Option<Zone>,
    /// It replaces the patterns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) epoch: Option<Epoch>,
}

/// A time as a cell gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParsedTime {
    /// Seconds since 1970. A time without an offset is read as UTC.
    pub time: f64,
    /// Seconds east of UTC.
    pub offset: i32,
}

impl DateFormat {
    pub(crate) fn new(day: &str, time: &str) -> Self {
        Self { day: day.into(), time: time.into(), ..Self::default() }
    }

    pub(crate) fn from_epoch(epoch: Epoch) -> Self {
        Self { epoch: Some(epoch), ..Self::iso(true, epoch != Epoch::SerialDays) }
    }

    /// ISO 8601, to the day or with the time, and in UTC if `is_zoned`.
    pub fn iso(has_time: bool, is_zoned: bool) -> Self {
        let format = Self::new("%Y-%m-%d", if has_time { "T%H:%M:%S%.f" } else { "" });
        Self { zone: if is_zoned { "Z" } else { "" }.into(), ..format }
    }

    /// The month, the day and the local time, which is enough for a span of a few days.
    pub fn of_the_day(&self) -> Self {
        Self { offset: self.offset, time_zone: self.time_zone.clone(), ..Self::new("%b %d", " %H:%M") }
    }

    /// This format's day, and the time and the offset of `time_of_day`.
    pub(crate) fn with_time_of_day(self, time_of_day: Self) -> Self {
        let time = format!(" {}", time_of_day.time);
        match time_of_day.is_zoned() {
            true => Self { day: self.day, time, ..time_of_day },
            false => Self { time, epoch: None, ..self },
        }
    }

    pub(crate) fn with_offset(self, offset: i32) -> Self {
        Self { offset, ..self }
    }

    /// This format in `time_zone`. A literal such as `Z` gives way to the offset.
    pub(crate) fn with_time_zone(self, time_zone: Zone) -> Self {
        let is_wrong = self.is_zoned() && !self.zone.contains('%') && !time_zone.is_utc();
        Self { zone: if is_wrong { OFFSET_PATTERN.into() } else { self.zone }, time_zone: Some(time_zone), ..self }
    }

    fn join_patterns(&self) -> String {
        [self.day.as_str(), &self.time, &self.zone].concat()
    }

    /// Whether its text gives an instant, and not a local time.
    pub fn is_zoned(&self) -> bool {
        !self.zone.is_empty()
    }

    /// Whether its times are instants of which no local time is known.
    pub(crate) fn is_utc(&self) -> bool {
        self.time_zone.as_ref().map_or(self.is_zoned() && !self.zone.contains('%'), Zone::is_utc)
    }

    /// Whether it has a time of day.
    pub fn has_time(&self) -> bool {
        !self.time.is_empty()
    }

    /// Whether it has a day, and not only a time of day.
    pub fn has_day(&self) -> bool {
        !self.day.is_empty()
    }

    pub(crate) fn has_short_year(&self) -> bool {
        self.day.contains("%y")
    }

    /// The zone in which it writes times.
    pub(crate) fn get_zone(&self) -> Zone {
        self.time_zone.clone().unwrap_or_else(|| Zone::from_offset(self.offset))
    }

    /// A function that parses text in its patterns.
    pub(crate) fn create_parser(&self) -> impl Fn(&str) -> Option<ParsedTime> + use<> {
        let pattern = self.join_patterns().replace("%q", "%m");
        let is_quarterly = self.day.contains("%q");
        let has_day = self.has_day();
        move |text| {
            let mut parts = BrokenDownTime::parse(&pattern, text).ok()?;
            if is_quarterly {
                parts.set_month(Some(3 * parts.month()? - 2)).ok()?;
            }
            if !has_day {
                parts.set_year(Some(1970)).and(parts.set_month(Some(1))).ok()?;
            }
            if parts.iso_week().is_some() {
                parts.set_weekday(Some(Weekday::Monday));
            } else if parts.month().is_some() {
                parts.set_day(parts.day().or(Some(1))).ok()?;
            }
            // %Y would also take a year of two digits.
            let local = parts.to_datetime().ok().filter(|local| local.year() >= 1000)?;
            let offset = parts.offset().map_or(0, |offset| offset.seconds());
            Some(ParsedTime { time: convert_to_seconds(local) - f64::from(offset), offset })
        }
    }

    /// Of two formats in one column, the more detailed.
    pub(crate) fn merge(self, other: Self) -> Self {
        if other.time.len() > self.time.len() { other } else { self }
    }

    pub(super) fn convert_to_local(&self, time: f64) -> Result<DateTime> {
        Ok(self.get_zone().0.to_datetime(convert_to_instant(time).context(TOO_LATE)?))
    }

    /// This format, with as much more detail as these times need.
    pub(super) fn fit_detail(&self, times: impl Iterator<Item = f64> + Clone) -> Self {
        if self.epoch.is_some() {
            return self.clone();
        }
        let zone = self.get_zone();
        let with_patterns = |Self { day, time, .. }| Self { day, time, ..self.clone() };
        let timed = Self::new(&self.day, if self.time.starts_with('T') { "T%H:%M:%S%.f" } else { " %H:%M:%S%.f" });
        let is_lossless = |format: &Self| {
            let parse = format.create_parser();
            times.clone().all(|time| {
                let local = time + f64::from(zone.find_offset(time));
                let parsed = format.write(time).ok().and_then(|text| parse(&text));
                parsed.is_some_and(|parsed| (parsed.time + f64::from(parsed.offset) - local).abs() < 2e-6)
            })
        };
        let mut formats = [self.clone(), Self::iso(false, false), timed].into_iter().map(with_patterns);
        let mut format = formats.find(is_lossless).unwrap_or_else(|| with_patterns(Self::iso(true, false)));
        let [start, end] = [f64::min, f64::max].map(|select| times.clone().reduce(select).unwrap_or(0.0));
        if format.has_time() && !format.is_zoned() && zone.has_fold_between(start, end) {
            format.zone = OFFSET_PATTERN.into();
        }
        format
    }

    /// The time `count` calendar spans later, at the same local time of day.
    pub(super) fn add_calendar_spans(&self, time: f64, span: Span, count: i64, has_month_ends: bool) -> Result<f64> {
        let later = add_calendar_spans(self.convert_to_local(time)?, span, count, has_month_ends);
        let instant = later.and_then(|local| self.get_zone().0.to_timestamp(local).ok()).context(TOO_LATE)?;
        Ok(instant.as_microsecond() as f64 / 1e6)
    }

    /// The number that stands for `time`, if it is an epoch.
    pub(crate) fn convert_to_count(&self, time: f64) -> Option<f64> {
        self.epoch.map(|epoch| epoch.convert_to_count(time, self.get_zone().find_offset(time)))
    }

    pub(crate) fn write(&self, time: f64) -> Result<String> {
        if let Some(count) = self.convert_to_count(time) {
            return Ok(count.to_string());
        }
        let zoned = convert_to_instant(time).context(TOO_LATE)?.to_zoned_datetime(self.get_zone().0);
        Ok(BrokenDownTime::from(&zoned).to_string(self.join_patterns())?)
    }
}
