//! The periods of pandas, which Arrow stores as ordinals from 1970. Each is read as its first instant.

use arrow_schema::Field;
use jiff::civil::date;

use crate::table::column::Column;
use crate::time::{DAY, DateFormat, convert_to_seconds, parse_month_name};

const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// The frequency of a column of periods, such as `M` or `Q-DEC`.
pub(super) fn find_frequency(field: &Field) -> Option<String> {
    field.extension_type_name().filter(|&name| name == "pandas.period")?;
    let metadata: serde_json::Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
    Some(metadata["freq"].as_str()?.trim_start_matches(char::is_numeric).into())
}

fn convert_months(months: f64) -> f64 {
    let start = jiff::Span::new().try_months(months as i64).and_then(|span| date(1970, 1, 1).checked_add(span));
    start.map_or(f64::NAN, |start| convert_to_seconds(start.into()))
}

/// The times of `ordinals`, or nothing for an unknown `frequency`.
pub(super) fn convert_periods(frequency: &str, ordinals: &[f64]) -> Option<Column> {
    let convert = |format: DateFormat, to_seconds: &dyn Fn(f64) -> f64| {
        let times = ordinals.iter().map(|&ordinal| if ordinal.is_nan() { ordinal } else { to_seconds(ordinal) });
        Some(Column::Dates(times.collect(), format))
    };
    let convert_seconds = |unit: f64| convert(DateFormat::iso(unit < DAY, false), &|ordinal| ordinal * unit);
    let (unit, anchor) = frequency.split_once('-').unwrap_or((frequency, ""));
    // A fiscal year is named after the calendar year in which it ends.
    let shift = parse_month_name(anchor).map_or(0.0, |month| f64::from(month) - 12.0);
    match unit {
        "Y" | "A" => convert(DateFormat::iso(false, false), &|years| convert_months(12.0 * years + shift)),
        "Q" if shift == 0.0 => convert(DateFormat::new("%YQ%q", ""), &|quarters| convert_months(3.0 * quarters)),
        "Q" => convert(DateFormat::new("%Y-%m", ""), &|quarters| convert_months(3.0 * quarters + shift)),
        "M" => convert(DateFormat::new("%Y-%m", ""), &convert_months),
        "W" => {
            let end = WEEKDAYS.iter().position(|&weekday| weekday == anchor).unwrap_or(0) as f64;
            convert(DateFormat::iso(false, false), &|weeks| (7.0 * weeks + end - 10.0) * DAY)
        }
        "B" => convert(DateFormat::iso(false, false), &|days| (days + 2.0 * (days + 3.0).div_euclid(5.0)) * DAY),
        "D" => convert_seconds(DAY),
        "h" | "H" => convert_seconds(3600.0),
        "min" | "T" => convert_seconds(60.0),
        "s" | "S" => convert_seconds(1.0),
        "ms" | "L" => convert_seconds(1e-3),
        "us" | "U" => convert_seconds(1e-6),
        _ => None,
    }
}
