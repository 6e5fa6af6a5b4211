//! Times as numbers or as dates, written back in the form that they came in.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{DAY, DateFormat, Span, YEAR};

/// The form of a column of times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeFormat {
    /// Plain numbers, in any unit.
    Numbers,
    /// Dates, perhaps with a time of day.
    Dates(DateFormat),
}

impl TimeFormat {
    /// Whether its times are dates.
    pub fn is_dated(&self) -> bool {
        *self != Self::Numbers
    }

    /// A time as text.
    pub fn write(&self, time: f64) -> Result<String> {
        match self {
            Self::Numbers => Ok(time.to_string()),
            Self::Dates(date_format) => date_format.write(time),
        }
    }

    /// The span in seconds that the plain `number` means, if the times are an epoch.
    pub fn convert_epoch_span(&self, number: f64) -> Option<Span> {
        let Self::Dates(DateFormat { epoch: Some(epoch), .. }) = self else { return None };
        Some(Span::Seconds(epoch.convert_length(number)))
    }

    /// This form, with as much more detail as these times need.
    pub fn fitting(&self, times: impl Iterator<Item = f64> + Clone) -> Self {
        match self {
            Self::Numbers => Self::Numbers,
            Self::Dates(date_format) => Self::Dates(date_format.fit_detail(times)),
        }
    }

    /// Whether a time falls on the last day of a month.
    pub fn is_month_end(&self, time: f64) -> bool {
        matches!(self, Self::Dates(date_format) if date_format.convert_to_local(time).is_ok_and(|local| local.day() == local.days_in_month()))
    }

    /// Whether a time falls on a Saturday or a Sunday.
    pub fn is_weekend(&self, time: f64) -> bool {
        matches!(self, Self::Dates(date_format) if date_format.convert_to_local(time).is_ok_and(|local| local.weekday().to_monday_zero_offset() > 4))
    }

    /// The time `count` spans after `time`. With `month_ends`, calendar months lead to the ends of months.
    pub fn after(&self, time: f64, span: Span, count: i64, month_ends: bool) -> Result<f64> {
        let (Self::Dates(date_format), Span::Months(_) | Span::Days(_) | Span::BusinessDays(_)) = (self, span) else {
            let later = time + count as f64 * span.length();
            // Sums of decimal fractions leave noise in the last digits.
            return Ok(if self.is_dated() || later.fract() == 0.0 {
                later
            } else {
                format!("{later:.14e}").parse()?
            });
        };
        date_format.add_calendar_spans(time, span, count, month_ends)
    }

    /// A length of time in words.
    pub fn describe(&self, length: f64) -> String {
        let units = [(YEAR, " years"), (DAY, " days"), (3600.0, " hours"), (60.0, " minutes")];
        let (size, unit) = match self {
            Self::Numbers => (1.0, ""),
            Self::Dates(_) => units.into_iter().find(|(size, _)| length >= 2.0 * size).unwrap_or((1.0, " seconds")),
        };
        format!("{}{unit}", rounded(length / size))
    }
}

/// A number to four significant digits, for people to read.
pub fn rounded(number: f64) -> String {
    let number: f64 = format!("{number:.3e}").parse().unwrap_or(number);
    if number == 0.0 || (1e-4..1e9).contains(&number.abs()) { number.to_string() } else { format!("{number:e}") }
}
