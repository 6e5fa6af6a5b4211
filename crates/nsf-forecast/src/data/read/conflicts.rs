//! Explains different values at one time of one series, with the remedy that the table calls for.

use nsf_data::{Labels, Mention, Message, Table, TimeFormat, Zone, message};

use super::keys::{Keys, has_repeated_labels};
use super::layout::Layout;
use super::list_names;

/// The most columns that are tried as a part of the key, and the most that are added to it.
const MAX_CANDIDATES: usize = 32;
const MAX_ADDED_COLUMNS: usize = 4;
/// A key is complete if it leaves at most this fraction of the repeated rows.
const MAX_REMAINING_FRACTION: f64 = 0.05;
/// With a smaller fraction of repeated rows, they are strays and no series.
const MIN_REPEATED_FRACTION: f64 = 0.05;

/// A column that may be part of a key.
struct Candidate {
    column: usize,
    labels: Labels,
    is_numeric: bool,
}

impl Candidate {
    fn read(table: &Table, column: usize) -> Option<Self> {
        let labels = table.read_labels(column).ok().filter(has_repeated_labels)?;
        let is_numeric = table.is_numeric(column);
        let is_measured = is_numeric && table.read_numbers(column).ok()?.iter().any(|cell| cell.fract().abs() > 0.0);
        (!is_measured).then_some(Self { column, labels, is_numeric })
    }
}

/// The number of rows whose label an earlier row has.
fn count_repeats<T>(key: &Labels<T>) -> usize {
    key.codes.len() - key.levels.len()
}

/// Columns that together tell apart the rows with one label in `key`, or none. No column is among `excluded`.
pub(super) fn find_separating_columns<T>(table: &Table, key: &Labels<T>, excluded: &[usize]) -> Vec<usize> {
    let free = (0..table.names().len()).filter(|column| !excluded.contains(column) && !table.is_unnamed(*column));
    let candidates: Vec<_> = free.filter_map(|column| Candidate::read(table, column)).take(MAX_CANDIDATES).collect();
    let tolerance = (MAX_REMAINING_FRACTION * count_repeats(key) as f64) as usize;
    let mut key = key.pair_with(&key.codes);
    let mut columns = Vec::new();
    while count_repeats(&key) > 0 && columns.len() < MAX_ADDED_COLUMNS {
        // Of two that separate as well, the one with fewer labels is more likely the key, and then the one of text.
        let best = candidates.iter().min_by_key(|Candidate { labels, is_numeric, .. }| {
            (count_repeats(&key.pair_with(&labels.codes)), labels.levels.len(), *is_numeric)
        });
        let Some(best) = best else { break };
        let refined = key.pair_with(&best.labels.codes);
        if count_repeats(&key) - count_repeats(&refined) <= tolerance {
            break;
        }
        columns.push(best.column);
        key = refined;
    }
    columns.sort_unstable();
    if count_repeats(&key) <= tolerance { columns } else { Vec::new() }
}

/// The arguments that add `columns` to the key, as a remedy.
pub(super) fn suggest_key(table: &Table, layout: &Layout, columns: &[usize]) -> Message {
    let key = list_names(table, &[&layout.series[..], columns].concat());
    let variable = match (columns, layout.variable) {
        (&[column], None) => {
            message![", or the variables with ", Mention::argument("variable", &table.names()[column])]
        }
        _ => Message::default(),
    };
    message!["name the series with ", Mention::ListArgument("series", key), variable]
}

/// The remedy for a value in `row` that differs from another at its time. The column `value_name` is not tried as a key.
pub(super) fn suggest_remedy(table: &Table, layout: &Layout, keys: &Keys, row: usize, value_name: &str) -> Message {
    let cells: Labels<_> =
        keys.sequences.codes.iter().zip(&keys.time.times).map(|(code, time)| (code, time.to_bits())).collect();
    let repeat_count = count_repeats(&cells);
    if repeat_count as f64 >= MIN_REPEATED_FRACTION * cells.codes.len() as f64 && repeat_count > 2 {
        let mut excluded = layout.list_columns();
        excluded.extend(table.find_column(value_name).ok().flatten());
        let columns = find_separating_columns(table, &cells, &excluded);
        if !columns.is_empty() {
            return suggest_key(table, layout, &columns);
        }
    }
    let merge = message!["choose with ", Mention::argument("duplicates", "first"), ", last or mean"];
    match &keys.time.format {
        TimeFormat::Dates(format) if !format.has_day() => message!["write a date with each time, or ", merge],
        TimeFormat::Dates(format)
            if !format.is_zoned()
                && table.options().timezone.is_none()
                && format.has_time()
                && let Some(zone) = Zone::find_repeating(keys.time.times[row]) =>
        {
            message![
                "if the clocks went back then, name the zone, as in ",
                Mention::argument("timezone", zone),
                "; otherwise ",
                merge
            ]
        }
        _ => message!["keep one of the rows, or ", merge],
    }
}
