//! Dates that are written as a count of some unit.

use serde::{Deserialize, Serialize};

use super::DAY;

/// The serial number of 1970-01-01.
const UNIX_SERIAL_DAY: f64 = 25_569.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Epoch {
    /// Since 1970 in UTC, with this many units in a second.
    Unix { per_second: f64 },
    /// Local days, as spreadsheets count them.
    SerialDays,
}

impl Epoch {
    /// The length of `count` units in seconds.
    pub fn convert_length(self, count: f64) -> f64 {
        match self {
            Self::Unix { per_second } => count / per_second,
            Self::SerialDays => count * DAY,
        }
    }

    /// Seconds since 1970.
    pub fn convert_to_seconds(self, count: f64) -> f64 {
        match self {
            Self::Unix { .. } => self.convert_length(count),
            Self::SerialDays => (self.convert_length(count - UNIX_SERIAL_DAY) * 1e3).round() / 1e3,
        }
    }

    /// The count at `time`, in a zone that is `offset` seconds east of UTC.
    pub fn convert_to_count(self, time: f64, offset: i32) -> f64 {
        match self {
            Self::Unix { per_second } if per_second <= 1e6 => (time * 1e6).round() / (1e6 / per_second),
            Self::Unix { per_second } => (time * 1e6).round() * (per_second / 1e6),
            Self::SerialDays => (time + f64::from(offset)) / DAY + UNIX_SERIAL_DAY,
        }
    }
}
