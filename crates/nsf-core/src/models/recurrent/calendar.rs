//! What the training series show at each time, for panels on a common time axis.
//!
//! ```text
//! mean_c(t), sd_c(t) over the training values of channel c in the interval of one `time_scale` around t
//! ```
//!
//! Where time is a series' age, that is the typical course. Where it is a date, it is the other series' values on that
//! date. Beyond the training times the calendar is empty, so training hides it from some windows.

use nsf_nn::Result;
use serde::{Deserialize, Serialize};

use super::RecurrentNsf;
use crate::data::rows::to_vec;
use crate::data::series::Series;

pub(super) const CALENDAR: &str = "calendar";
/// A count, a sum and a sum of squares.
pub(super) const SUM_COUNT: usize = 3;
/// Each interval also holds this many standard normal pseudo-observations.
const PRIOR_COUNT: f32 = 4.0;
const MAX_VALUE: f32 = 6.0;

/// The times that a calendar covers, in intervals of the model's `time_scale`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CalendarConfig {
    /// The centre of the first interval.
    pub start: f64,
    /// The number of intervals.
    pub intervals: usize,
}

/// The moments of one channel in one interval.
#[derive(Clone, Copy)]
pub(super) struct CalendarMoments {
    pub mean: f32,
    pub sd: f32,
    /// From 0 with no value to 1 with many.
    pub weight: f32,
}

/// The sums `[intervals, channels, SUM_COUNT]`.
pub(super) struct Calendar {
    sums: Vec<f32>,
    channels: usize,
    start: f64,
    step: f64,
}

impl Calendar {
    fn find_offset(&self, time: f64, channel: usize) -> Option<usize> {
        let interval = ((time - self.start) / self.step).round();
        let interval_count = self.sums.len() / (self.channels * SUM_COUNT);
        (0.0..interval_count as f64)
            .contains(&interval)
            .then(|| (interval as usize * self.channels + channel) * SUM_COUNT)
    }

    /// The moments without the `excluded` training value, so that no training target is read as its own input.
    pub fn get_moments(&self, time: f64, channel: usize, excluded: Option<f32>) -> CalendarMoments {
        let sums = self.find_offset(time, channel).map_or([0.0; SUM_COUNT], |offset| {
            let own = excluded.map_or([0.0; SUM_COUNT], list_terms);
            std::array::from_fn(|index| self.sums[offset + index] - own[index])
        });
        let [count, sum, squares] = sums;
        let count = count.max(0.0) + PRIOR_COUNT;
        let mean = sum / count;
        CalendarMoments {
            mean,
            sd: ((squares + PRIOR_COUNT) / count - mean * mean).max(0.0).sqrt(),
            weight: 1.0 - PRIOR_COUNT / count,
        }
    }
}

fn list_terms(value: f32) -> [f32; SUM_COUNT] {
    let value = value.clamp(-MAX_VALUE, MAX_VALUE);
    [1.0, value, value * value]
}

impl RecurrentNsf {
    pub(super) fn get_calendar(&self) -> Result<Calendar> {
        let range = self.weights.range(CALENDAR);
        let sums = to_vec(&self.weights.detached().narrow(0, range.start, range.len())?)?;
        let start = self.config.calendar.map_or(0.0, |calendar| calendar.start);
        Ok(Calendar { sums, channels: self.channels, start, step: self.config.time_scale })
    }

    /// Sets the calendar from the `training` series, if the model has one. [`fit`](crate::fit) does so itself.
    pub fn fit_calendar<'a>(&self, training: impl IntoIterator<Item = &'a Series>) -> Result<()> {
        let mut calendar = self.get_calendar()?;
        calendar.sums.fill(0.0);
        for series in training {
            series.check_shape(self.channels, self.config.known.controls)?;
            for (row, &time) in series.times().iter().enumerate() {
                for (channel, &value) in series.row(row).iter().enumerate().filter(|(_, value)| !value.is_nan()) {
                    let Some(offset) = calendar.find_offset(time, channel) else { continue };
                    calendar.sums[offset..].iter_mut().zip(list_terms(value)).for_each(|(sum, term)| *sum += term);
                }
            }
        }
        let mut weights = self.weights.values()?;
        weights[self.weights.range(CALENDAR)].copy_from_slice(&calendar.sums);
        self.weights.set(&weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RecurrentConfig;

    #[test]
    fn a_training_value_has_no_effect_on_the_moments_that_exclude_it() {
        let [low, high] = [-1.0, 3.0].map(|own: f32| {
            let build_series = |value: f32| Series::new(vec![0.0, 0.1], vec![0.0, value], 1).unwrap();
            let model = RecurrentNsf::new(
                1,
                &RecurrentConfig {
                    calendar: Some(CalendarConfig { start: 0.0, intervals: 4 }),
                    ..RecurrentConfig::default()
                },
                0,
            )
            .unwrap();
            model.fit_calendar(&[build_series(own), build_series(2.5)]).unwrap();
            model.get_calendar().unwrap().get_moments(0.1, 0, Some(own))
        });
        assert_eq!([low.mean, low.sd], [high.mean, high.sd]);
        assert_eq!(low.mean, 2.5 / (1.0 + PRIOR_COUNT));
    }
}
