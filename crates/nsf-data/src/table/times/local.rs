//! Places dates in their time zone, and checks times of day that have no date.

use anyhow::{Result, bail, ensure};
use jiff::tz::AmbiguousOffset;

use super::TimeColumn;
use crate::table::{Labels, Table};
use crate::{DAY, DateFormat, Mention, TimeFormat, Zone, message};

/// The `rows` that have a time, from the earlier end of their file.
fn orient_rows(mut rows: Vec<usize>, times: &[f64]) -> Vec<usize> {
    rows.retain(|&row| !times[row].is_nan());
    if rows.first().zip(rows.last()).is_some_and(|(&first, &last)| times[first] > times[last]) {
        rows.reverse();
    }
    rows
}

/// The zone of `known` data, where `dates` with this `format` do not contradict it.
fn inherit_zone(dates: &TimeColumn, format: &DateFormat, known: &DateFormat) -> Option<Zone> {
    if !format.is_zoned() {
        return Some(known.get_zone()).filter(|zone| !zone.is_utc());
    }
    known.time_zone.clone().filter(|zone| {
        let mut rows = dates.times.iter().zip(&dates.offsets).filter(|(time, _)| !time.is_nan());
        format.is_utc() || format.time_zone.is_none() && rows.all(|(&time, &offset)| zone.find_offset(time) == offset)
    })
}

impl Table {
    /// `dates` in the zone of the options, of the `known` format or of their column, if there is one.
    pub(super) fn localize_times<T>(
        &self,
        mut dates: TimeColumn,
        column: usize,
        sequences: &Labels<T>,
        known: Option<&TimeFormat>,
    ) -> Result<TimeColumn> {
        let TimeFormat::Dates(format) = dates.format.clone() else { return Ok(dates) };
        if !format.has_day() {
            sequences.group_rows().into_iter().try_for_each(|rows| self.check_one_day(rows, &dates.times, column))?;
            return Ok(dates);
        }
        let known = if let Some(TimeFormat::Dates(known)) = known { Some(known) } else { None };
        let zone = self.options.timezone.clone().or_else(|| inherit_zone(&dates, &format, known?));
        let Some(zone) = zone.or(format.time_zone.clone()) else { return Ok(dates) };
        if !format.is_zoned() {
            for rows in sequences.group_rows() {
                let rows = orient_rows(rows, &dates.times);
                self.convert_local_times(&rows, &mut dates.times, &zone, format.has_time(), column)?;
            }
        }
        // Seasons that were fitted in UTC stay in UTC.
        dates.zone = (!known.is_some_and(DateFormat::is_utc)).then(|| zone.clone());
        dates.offsets =
            dates.zone.iter().flat_map(|zone| dates.times.iter().map(|&time| zone.find_offset(time))).collect();
        Ok(TimeColumn { format: TimeFormat::Dates(format.with_time_zone(zone)), ..dates })
    }

    /// Replaces the local times of `rows` by instants. An hour that the clocks repeat has its earlier offset until
    /// the rows step back in it.
    fn convert_local_times(
        &self,
        rows: &[usize],
        times: &mut [f64],
        zone: &Zone,
        has_time: bool,
        column: usize,
    ) -> Result<()> {
        let is_ordered = rows.windows(2).all(|pair| times[pair[1]] - times[pair[0]] >= -3600.0);
        let mut previous = f64::MIN;
        let mut is_second_pass = false;
        for &row in rows {
            let local = times[row];
            let offset = match zone.find_local_offsets(local) {
                Some(AmbiguousOffset::Unambiguous { offset }) => offset,
                Some(AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. }) if !has_time => before,
                Some(AmbiguousOffset::Fold { before, after }) => {
                    ensure!(
                        is_ordered,
                        "{}: the clocks of {zone} show this time twice, and the rows are not in order; sort each series by time, or write the UTC offsets",
                        self.describe_cell(row, column)
                    );
                    is_second_pass = local - previous < DAY && (is_second_pass || local <= previous);
                    previous = local;
                    if is_second_pass { after } else { before }
                }
                Some(AmbiguousOffset::Gap { before, .. }) => bail!(message![
                    format!(
                        "{}: the clocks of {zone} skip this time; correct it, or if they were never changed, give ",
                        self.describe_cell(row, column)
                    ),
                    Mention::argument("timezone", Zone::from_offset(before.seconds())),
                ]),
                None => bail!("{}: the date is out of range; correct it", self.describe_cell(row, column)),
            };
            times[row] = local - f64::from(offset.seconds());
        }
        Ok(())
    }

    /// Fails if the times of day in `rows` may pass midnight, where sorting would reorder them.
    fn check_one_day(&self, mut rows: Vec<usize>, times: &[f64], column: usize) -> Result<()> {
        rows.retain(|&row| !times[row].is_nan());
        let steps = || rows.windows(2).map(|pair| (pair[1], times[pair[1]] - times[pair[0]]));
        let is_sorted = steps().all(|(_, step)| step >= 0.0) || steps().all(|(_, step)| step <= 0.0);
        match steps().find(|(_, step)| !is_sorted && step.abs() >= DAY / 2.0) {
            Some((row, _)) => bail!(
                "{}: the times of day seem to pass midnight; write a date with each, as in 2024-01-31 23:50, or sort the rows if they are all of one day",
                self.describe_cell(row, column)
            ),
            None => Ok(()),
        }
    }
}
