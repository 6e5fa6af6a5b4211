//! Finds the header among the first records: below titles and comments, and perhaps in several rows.

use std::collections::HashSet;

use super::records::{Dialect, Record, is_value};
use crate::DateFormat;
use crate::table::text::is_any_name;
use crate::table::unpivot::TimeHeadings;

/// The most rows of units or subheadings below the names.
const MAX_EXTRA_ROWS: usize = 5;

/// The evidence that a record is the header, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// It has headings for the columns of the rows below it.
    pub is_plausible: bool,
    /// A whole line is one cell under a wrong separator, so several columns are better evidence.
    is_plausible_with_columns: bool,
    /// Any title has spaces, so another separator is better evidence.
    is_plausible_with_separator: bool,
    pub has_time_name: bool,
    /// A header that does not match its rows is reported, and not skipped as a title.
    has_several_headings: bool,
    matches_several_columns: bool,
    has_separator: bool,
    is_uncommented: bool,
    heading_count: usize,
}

pub(super) struct Header {
    pub names: Vec<String>,
    pub dialect: Dialect,
    pub rank: Rank,
    /// The number of the first record that may be a row.
    pub first_row_number: u32,
    /// The records that it was made from.
    records: Vec<Record>,
    is_time_first: bool,
}

/// The typical row of values.
struct Body {
    extent: usize,
    filled_count: usize,
    last_index: usize,
}

impl Body {
    fn measure(sample: &[Record]) -> Self {
        let indices: Vec<usize> = (0..sample.len()).filter(|&index| is_row(&sample[index])).collect();
        let find_median = |measure: fn(&Record) -> usize| {
            let mut sizes: Vec<usize> = indices.iter().map(|&index| measure(&sample[index])).collect();
            sizes.sort_unstable();
            sizes.get(sizes.len() / 2).copied().unwrap_or(0)
        };
        Self {
            extent: find_median(Record::measure_extent),
            filled_count: find_median(Record::count_filled),
            last_index: indices.last().copied().unwrap_or(0),
        }
    }

    /// Whether `headings` are for these rows. R writes no heading over its row names.
    fn matches(&self, headings: &[&str], dialect: Dialect) -> bool {
        headings.len() + 1 >= self.extent
            && 2 * headings.iter().filter(|heading| !heading.is_empty()).count() > self.filled_count
            && (dialect != Dialect::Whitespace || headings.len() <= self.extent)
    }
}

fn is_row(record: &Record) -> bool {
    record.has_value() && !record.is_comment()
}

/// The cells of a record as headings. Some programs write the header as a comment.
fn list_headings(record: &Record, dialect: Dialect) -> Vec<&str> {
    let mut headings: Vec<&str> = record.cells.iter().collect();
    if record.is_comment() {
        headings[0] = headings[0].trim_start_matches(['#', ' ']);
    }
    headings.retain(|heading| dialect != Dialect::Whitespace || !heading.is_empty());
    headings
}

/// The index and the rank of the first of the records that look most like a header.
fn select_record(sample: &[Record], body: &Body, time_names: &[&str], dialect: Dialect) -> Option<(usize, Rank)> {
    let mut best: Option<(usize, Rank)> = None;
    for (index, record) in sample.iter().enumerate() {
        let has_value = record.has_value();
        // Below a header, a record with a value is a row, whatever words it has.
        if has_value && best.is_some_and(|(best, rank)| rank.is_plausible && !sample[best].has_value()) {
            continue;
        }
        let headings = list_headings(record, dialect);
        let has_time_name = headings.iter().any(|heading| is_any_name(heading, time_names))
            && !headings.iter().any(|heading| DateFormat::is_date(heading));
        let is_uncommented = !record.is_comment();
        let is_matching = body.matches(&headings, dialect);
        let has_only_headings = !has_value || is_matching && TimeHeadings::find(headings.iter().copied()).is_some();
        let heading_count = headings
            .iter()
            .filter(|heading| !heading.is_empty() && (has_only_headings || !is_value(heading)))
            .collect::<HashSet<_>>()
            .len();
        let is_prose = !is_uncommented && (headings.len() != body.extent || !sample.get(index + 1).is_some_and(is_row));
        let is_plausible = is_matching
            && index < body.last_index
            && (has_time_name || has_only_headings && body.extent > 1 && !is_prose);
        let has_separator = dialect != Dialect::Whitespace;
        let rank = Rank {
            is_plausible,
            is_plausible_with_columns: is_plausible && has_separator && body.extent > 1,
            is_plausible_with_separator: is_plausible && has_separator,
            has_time_name: has_time_name && (is_plausible || has_separator),
            has_several_headings: has_only_headings && heading_count > 1 && is_uncommented && has_separator,
            matches_several_columns: is_matching && body.extent > 1 && (is_plausible || is_uncommented),
            has_separator,
            is_uncommented,
            heading_count,
        };
        if best.is_none_or(|(_, best)| rank > best) {
            best = Some((index, rank));
        }
    }
    best
}

/// Whether each filled cell of `next` is a value where `record` has one, so that both are rows.
fn is_like_next_row(record: &Record, next: &Record) -> bool {
    let mut pairs = record.cells.iter().zip(next.cells.iter()).filter(|(_, below)| !below.is_empty());
    record.has_value() && pairs.all(|(cell, below)| is_value(cell) == is_value(below))
}

fn list_repeats(names: &[String]) -> Vec<bool> {
    let mut seen = HashSet::new();
    let repeated: HashSet<&String> = names.iter().filter(|name| !name.is_empty() && !seen.insert(*name)).collect();
    names.iter().map(|name| repeated.contains(name)).collect()
}

/// Adds to `names` the group names in the record `above`, where that makes them distinct.
fn prepend_groups(names: &mut Vec<String>, above: &Record) {
    let mut group = "";
    let qualify_name = |(index, (name, is_repeat)): (usize, (&String, bool))| {
        group = Some(above.cells.get(index)).filter(|cell| !cell.is_empty()).unwrap_or(group);
        if is_repeat { format!("{group} {name}").trim().into() } else { name.clone() }
    };
    let qualified: Vec<String> = names.iter().zip(list_repeats(names)).enumerate().map(qualify_name).collect();
    if !list_repeats(&qualified).contains(&true) {
        *names = qualified;
    }
}

/// Adds to `names` the subheadings in the record `below`, where they are empty or not distinct.
fn append_subheadings(names: &mut [String], below: &Record) {
    // A merged cell has its text in its first column.
    for index in (1..names.len()).filter(|&index| !below.cells.get(index).is_empty()) {
        if names[index].is_empty() && !below.cells.get(index - 1).is_empty() {
            names[index] = names[index - 1].clone();
        }
    }
    for (index, is_repeat) in list_repeats(names).into_iter().enumerate() {
        if is_repeat || names[index].is_empty() {
            names[index] = format!("{} {}", names[index], below.cells.get(index)).trim().into();
        }
    }
}

impl Header {
    /// The header of a table whose first records are `sample`. A record with one of `time_names` is preferred.
    /// A table without one gets the names `column1`, `column2` and so on.
    pub fn find(sample: &[Record], time_names: &[&str], dialect: Dialect) -> Option<Self> {
        let body = Body::measure(sample);
        let (index, rank) = select_record(sample, &body, time_names, dialect)?;
        let record = &sample[index];
        let below = &sample[index + 1..];
        if !rank.is_plausible && !rank.has_time_name && below.first().is_some_and(|next| is_like_next_row(record, next))
        {
            let names = (1..=record.cells.len().max(body.extent)).map(|number| format!("column{number}")).collect();
            let first_row_number = sample.iter().find(|record| is_row(record))?.number;
            return Some(Self { names, dialect, rank, first_row_number, records: Vec::new(), is_time_first: false });
        }

        let mut names: Vec<String> = list_headings(record, dialect).into_iter().map(String::from).collect();
        if matches!(dialect, Dialect::Whitespace | Dialect::Separator(b'\t')) && names.len() + 1 == body.extent {
            names.insert(0, String::new());
        }
        let extra_count = below.iter().take(MAX_EXTRA_ROWS + 1).position(is_row).unwrap_or(0);
        for extra in below[..extra_count].iter().filter(|extra| !extra.is_comment()) {
            if dialect == Dialect::Worksheet && extra.measure_extent() <= body.extent {
                names.resize(names.len().max(extra.measure_extent()), String::new());
            }
            // pandas writes the name of its index in a row of its own.
            if extra.measure_extent() == 1 && !rank.has_time_name {
                names[0] = extra.cells.get(0).into();
            } else {
                append_subheadings(&mut names, extra);
            }
        }
        if let Some(above) = sample[..index].last() {
            prepend_groups(&mut names, above);
        }
        let records = sample[index..=index + extra_count].to_vec();
        let first_row_number = records[extra_count].number + 1;
        let is_time_first = names.first().is_some_and(|name| is_any_name(name, time_names));
        Some(Self { names, dialect, rank, first_row_number, records, is_time_first })
    }

    /// Whether a record below it is no row. Concatenated files repeat their header.
    pub fn is_comment_or_repeat(&self, record: &Record) -> bool {
        let is_complete = self.dialect == Dialect::Worksheet || record.cells.len() == self.names.len();
        record.cells.get(0).starts_with('#') && (record.is_comment() || self.is_time_first || !is_complete)
            || self.records.iter().any(|own| own.cells == record.cells)
    }
}
