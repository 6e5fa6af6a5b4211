//! Steps in the calendar, which keep the local time of day.

use jiff::civil::DateTime;

use super::Span;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The number of a month, from its English name or at least three of its letters.
pub(crate) fn parse_month_name(name: &str) -> Option<u8> {
    let is_prefix = |month: &&str| month.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    MONTHS.iter().position(is_prefix).filter(|_| name.len() >= 3).map(|index| index as u8 + 1)
}

/// The days from `local` to the weekday that is `count` weekdays later. A weekend counts as its Friday going
/// forward, and as its Monday going back.
fn count_calendar_days(local: DateTime, count: i64) -> Option<i64> {
    let weekday = i64::from(local.weekday().to_monday_zero_offset());
    let index = weekday.min(if count > 0 { 4 } else { 5 }).checked_add(count)?;
    index.div_euclid(5).checked_mul(7)?.checked_add(index.rem_euclid(5) - weekday)
}

/// The local time `count` calendar spans after `local`, or nothing if it is out of range or `span` is elapsed time.
pub(super) fn add_calendar_spans(local: DateTime, span: Span, count: i64, has_month_ends: bool) -> Option<DateTime> {
    let step = match span {
        Span::Months(months) => jiff::Span::new().try_months(months.checked_mul(count)?),
        Span::Days(days) => jiff::Span::new().try_days(days.checked_mul(count)?),
        Span::BusinessDays(days) => jiff::Span::new().try_days(count_calendar_days(local, days.checked_mul(count)?)?),
        Span::Number(_) | Span::Seconds(_) => return None,
    };
    let later = local.checked_add(step.ok()?).ok()?;
    Some(if has_month_ends && matches!(span, Span::Months(_)) { later.last_of_month() } else { later })
}
