//! Chooses a backtest's origins. They are times, and the same for all series, so no series can inform another's past.
//!
//! The last origin is one horizon before the end, and each earlier one is a horizon before the next. If that would
//! leave less than half of the rows for the fit, they are spread evenly over the later half, and their windows overlap.

use anyhow::{Result, ensure};
use nsf_base::statistics::select_quantile;
use nsf_data::{Mention, Span, message};

use crate::predict::plan::has_month_ends;
use crate::{Error, Observations};

/// By default there are as many origins as fit in this last fraction of the rows, within these limits.
const DEFAULT_TEST_FRACTION: f64 = 0.25;
const MIN_DEFAULT_ORIGINS: usize = 10;
const MAX_DEFAULT_ORIGINS: usize = 100;

/// The times from an origin, exclusive, to its horizon, inclusive.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub origin: f64,
    pub end: f64,
}

/// The windows that start at a row, hold the next row of its series, and end within the data. They are in order.
fn list_candidates(data: &Observations, horizon: Span) -> Vec<Window> {
    // Rounding must not exclude a row at exactly that distance.
    let tolerance = 1e-9 * horizon.length();
    let last_time = data.records.iter().map(|record| record.times[record.len() - 1]).fold(f64::MIN, f64::max);
    let mut candidates = Vec::new();
    for record in &data.records {
        let has_month_ends = has_month_ends(&data.clock, &record.times);
        candidates.extend(record.times.array_windows().filter_map(|&[origin, next]| {
            let end = data.clock.after(origin, horizon, 1, has_month_ends && data.clock.is_month_end(origin)).ok()?;
            (next <= end + tolerance && end <= last_time + tolerance).then_some(Window { origin, end: end + tolerance })
        }));
    }
    candidates.sort_by(|a, b| a.origin.total_cmp(&b.origin));
    candidates.dedup_by_key(|window| window.origin);
    candidates
}

/// `count` windows, or the default number, in order.
pub(super) fn select_windows(data: &Observations, horizon: Span, count: Option<usize>) -> Result<Vec<Window>> {
    let candidates = list_candidates(data, horizon);
    ensure!(
        !candidates.is_empty(),
        "a horizon of {} is shorter than every time step, or longer than the data; give one between them",
        data.clock.describe(horizon.length())
    );
    ensure!(
        count.is_none_or(|count| (1..=candidates.len()).contains(&count)),
        Error::Usage(message![
            Mention::Parameter("origins"),
            format!(" must be from 1 to {}, the number of rows that have a whole horizon after them", candidates.len()),
        ])
    );
    let times: Vec<f64> = data.records.iter().flat_map(|record| &record.times).copied().collect();
    let count_after = |windows: &[Window], fraction: f64| {
        let time = select_quantile(times.clone(), fraction);
        windows.iter().filter(|window| window.origin >= time).count()
    };
    let mut disjoint: Vec<Window> = Vec::new();
    for &window in candidates.iter().rev() {
        if disjoint.last().is_none_or(|later| window.end <= later.origin + 2e-9 * horizon.length()) {
            disjoint.push(window);
        }
    }
    let late_count = count_after(&candidates, 0.5).max(1);
    let count = count.unwrap_or_else(|| {
        let fitting = count_after(&disjoint, 1.0 - DEFAULT_TEST_FRACTION);
        fitting.clamp(MIN_DEFAULT_ORIGINS, MAX_DEFAULT_ORIGINS).min(late_count)
    });
    if count <= count_after(&disjoint, 0.5) {
        return Ok(disjoint[..count].iter().rev().copied().collect());
    }
    let span = late_count.max(count) - 1;
    Ok((0..count).rev().map(|rank| candidates[candidates.len() - 1 - rank * span / (count - 1).max(1)]).collect())
}
