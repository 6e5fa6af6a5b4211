//! Time zones, by IANA name or as a fixed offset.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Deserialize, Serialize};

/// Between them they have the commonest rules for daylight saving time.
const EXAMPLE_ZONES: [&str; 7] = [
    "Europe/Berlin",
    "America/New_York",
    "Europe/London",
    "Europe/Helsinki",
    "Australia/Sydney",
    "Pacific/Auckland",
    "America/Santiago",
];

/// A time zone, such as `Europe/Berlin`, `UTC` or `+05:30`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(pub(super) TimeZone);

/// The instant that is `seconds` after 1970. An `f64` of seconds holds microseconds.
pub(super) fn convert_to_instant(seconds: f64) -> Option<Timestamp> {
    Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok().filter(|_| !seconds.is_nan())
}

/// A local time as seconds since the local start of 1970.
pub(crate) fn convert_to_seconds(local: DateTime) -> f64 {
    local.duration_since(jiff::civil::date(1970, 1, 1).into()).as_micros() as f64 / 1e6
}

impl Zone {
    /// The zone that is always `offset` seconds east of UTC.
    pub(crate) fn from_offset(offset: i32) -> Self {
        Self(TimeZone::fixed(Offset::from_seconds(offset).unwrap_or(Offset::UTC)))
    }

    /// Seconds east of UTC at `time`, which is seconds since 1970.
    pub fn find_offset(&self, time: f64) -> i32 {
        convert_to_instant(time).map_or(0, |instant| self.0.to_offset(instant).seconds())
    }

    pub(crate) fn is_utc(&self) -> bool {
        self.0.to_fixed_offset().is_ok_and(Offset::is_zero)
            || self.0.iana_name().is_some_and(|name| name.ends_with("UTC"))
    }

    /// The offsets that a local time may have. `local_time` is as [`convert_to_seconds`] gives it.
    pub(crate) fn find_local_offsets(&self, local_time: f64) -> Option<AmbiguousOffset> {
        Some(self.0.to_ambiguous_timestamp(Offset::UTC.to_datetime(convert_to_instant(local_time)?)).offset())
    }

    /// Whether its clocks show some local time between the instants `start` and `end` twice.
    pub(super) fn has_fold_between(&self, start: f64, end: f64) -> bool {
        const MARGIN: f64 = 3600.0;
        let transitions = convert_to_instant(start - MARGIN).into_iter().flat_map(|start| self.0.following(start));
        let mut times =
            transitions.map(|change| change.timestamp().as_second() as f64).take_while(|&time| time <= end + MARGIN);
        times.any(|time| self.find_offset(time) < self.find_offset(time - 1.0))
    }

    /// A well-known zone whose clocks show `local_time` twice.
    pub fn find_repeating(local_time: f64) -> Option<Self> {
        let mut zones = EXAMPLE_ZONES.into_iter().filter_map(|name| name.parse::<Self>().ok());
        zones.find(|zone| matches!(zone.find_local_offsets(local_time), Some(AmbiguousOffset::Fold { .. })))
    }
}

impl FromStr for Zone {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let zone = DateTimeParser::new().parse_time_zone(name).ok().map(Self);
        zone.with_context(|| {
            format!("there is no time zone {name}; give a name such as Europe/Berlin, or an offset such as +05:30")
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.iana_name() {
            Some(name) => f.write_str(name),
            None => write!(f, "{}", Timestamp::UNIX_EPOCH.to_zoned_datetime(self.0.clone()).strftime("%:z")),
        }
    }
}

impl TryFrom<String> for Zone {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}
