//! Lengths of time as people write them.

use std::str::FromStr;

use anyhow::{Context, Result, bail};

/// Seconds in a day.
pub const DAY: f64 = 86_400.0;
/// Seconds in a mean Gregorian year.
pub const YEAR: f64 = 365.2425 * DAY;

/// A positive length of time, such as `2.5`, `90s`, `12h`, `30d`, `10b`, `2w`, `3mo` or `1y`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// In the unit of a column of numbers.
    Number(f64),
    /// Elapsed seconds.
    Seconds(f64),
    /// Calendar days, which keep the local time of day.
    Days(i64),
    /// Days from Monday to Friday.
    BusinessDays(i64),
    /// Calendar months.
    Months(i64),
}

impl Span {
    /// Its length: for a calendar span, the mean one in seconds.
    pub fn length(self) -> f64 {
        match self {
            Self::Number(length) | Self::Seconds(length) => length,
            Self::Days(days) => days as f64 * DAY,
            Self::BusinessDays(days) => days as f64 * DAY * 7.0 / 5.0,
            Self::Months(months) => months as f64 * YEAR / 12.0,
        }
    }
}

impl FromStr for Span {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let (number, unit) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
        let number = number.trim().parse().ok().filter(|number: &f64| *number > 0.0 && *number < 1e300);
        let number = number.context(
            "a span is a positive number, and for dates a unit after it, as in 90s, 12h, 30d, 10b, 2w, 3mo or 1y",
        )?;
        let months = |months: f64| {
            if months.fract() == 0.0 { Self::Months(months as i64) } else { Self::Seconds(months * YEAR / 12.0) }
        };
        let days = |days: f64| if days.fract() == 0.0 { Self::Days(days as i64) } else { Self::Seconds(days * DAY) };
        Ok(match unit {
            "" => Self::Number(number),
            "ms" => Self::Seconds(number / 1e3),
            "s" | "sec" | "second" | "seconds" => Self::Seconds(number),
            "min" | "minute" | "minutes" => Self::Seconds(number * 60.0),
            "h" | "hour" | "hours" => Self::Seconds(number * 3600.0),
            "d" | "day" | "days" => days(number),
            "b" | "bd" if number.fract() == 0.0 => Self::BusinessDays(number as i64),
            "b" | "bd" => bail!("a number of business days is an integer, as in 10b"),
            "w" | "week" | "weeks" => days(number * 7.0),
            "mo" | "month" | "months" => months(number),
            "y" | "year" | "years" => months(number * 12.0),
            "m" => bail!("m could be minutes or months; write min or mo"),
            _ => bail!("there is no unit {unit}; the units are ms, s, min, h, d, b, w, mo and y"),
        })
    }
}
