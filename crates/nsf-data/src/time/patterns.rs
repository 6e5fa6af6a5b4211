//! The patterns of dates that people write, and the search for the one that a cell has.

use std::str::FromStr;

use anyhow::{Context, Result};
use jiff::fmt::strtime::BrokenDownTime;
use serde::{Deserialize, Serialize};

use super::DateFormat;

/// No date is longer.
const MAX_DATE_LENGTH: usize = 64;
/// Formats of a day that mean one thing. Longer ones come first, as each is matched against a prefix.
const PLAIN: [&str; 33] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d %b %Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d%b%Y",
    "%d %b %y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    "%G-W%V",
    "%GW%V",
    "%Y-Q%q",
    "%YQ%q",
    "%Y Q%q",
    "Q%q %Y",
    "Q%q-%Y",
    "%Y %B",
    "%Y %b",
    "%Y-%m",
    "%Y/%m",
    "%YM%m",
    "%B %Y",
    "%b %Y",
    "%b-%Y",
    "%m/%Y",
    "%Y%m%d",
];
const TIMES_OF_DAY: [&str; 6] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f", ""];
const ZONES: [&str; 9] = ["", "Z", " UTC", " GMT", "%:z", "%z", " %:z", " %z", "%:::z"];

/// The order of the numbers in a date such as 01/02/03.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
    /// Year, month, day.
    Ymd,
}

impl FromStr for DateOrder {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        serde_yaml::from_str(&text.to_lowercase()).ok().context("the order is dmy, mdy or ymd")
    }
}

impl DateOrder {
    pub(crate) const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    /// Its formats. The rare ones, which would make common files ambiguous, count only when the order is `stated`.
    fn patterns(self, stated: bool) -> &'static [&'static str] {
        let (all, common): (&[&str], _) = match self {
            Self::Dmy => (&["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"], 6),
            Self::Mdy => (&["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%Y", "%m.%d.%y"], 4),
            Self::Ymd => (&["%y-%m-%d", "%y/%m/%d", "%y.%m.%d"], 1),
        };
        if stated { all } else { &all[..common] }
    }
}

impl DateFormat {
    /// The format of `text`, if it is a date whose day is in this `order` or needs none.
    pub(crate) fn detect(text: &str, order: DateOrder, is_stated: bool) -> Option<Self> {
        let days = order.patterns(is_stated).iter().chain(&PLAIN).chain(&["%b-%y", "%Y%m", ""]);
        let is_prefix = |pattern: &str| BrokenDownTime::parse_prefix(pattern.replace("%q", "%m"), text).is_ok();
        for day in days.filter(|day| is_prefix(day)) {
            let separators: &[&str] = if day.is_empty() { &[""] } else { &["T", " ", ", ", "_"] };
            let times = TIMES_OF_DAY.iter().flat_map(|time| {
                separators.iter().map(move |part| if time.is_empty() { String::new() } else { format!("{part}{time}") })
            });
            for time in times.filter(|time| is_prefix(&format!("{day}{time}"))) {
                let mut formats = ZONES.iter().map(|&zone| Self { zone: zone.into(), ..Self::new(day, &time) });
                if let Some(found) = formats.find(|format| format.create_parser()(text).is_some()) {
                    return Some(found);
                }
            }
        }
        None
    }

    /// The format of `text` in any order, if it is a date or a time of day, and no number.
    pub(crate) fn detect_any(text: &str) -> Option<Self> {
        let is_possible = (4..=MAX_DATE_LENGTH).contains(&text.len())
            && text.bytes().filter(u8::is_ascii_digit).count() >= 2
            && text.parse::<f64>().is_err();
        DateOrder::ALL.into_iter().filter(|_| is_possible).find_map(|order| Self::detect(text, order, false))
    }

    /// Whether `text` is a date, and no number.
    pub(crate) fn is_date(text: &str) -> bool {
        Self::detect_any(text).is_some_and(|format| format.has_day())
    }

    /// Whether another [`DateOrder`] would read its text otherwise.
    pub(crate) fn depends_on_order(&self) -> bool {
        DateOrder::ALL.iter().any(|order| order.patterns(true).contains(&self.day.as_str()))
    }
}
