//! Point masses at the ends of a channel's range, such as days with no rain.
//!
//! ```text
//! y = clamp(Q(n), lower, upper),      so P(y = lower) = P(Q(n) ≤ lower)
//! ```
//!
//! Training treats a value at a bound as censored, so the flow needs no spike there.

use nsf_nn::Result;

use super::{RecurrentNsf, Target};
use crate::data::rows::to_vec;
use crate::data::series::Dataset;

pub(super) const BOUNDS: &str = "bounds";
/// An extreme is a bound if it occurs this often, both in number and as a fraction of the channel's values.
const MIN_COUNT: usize = 10;
const MIN_FRACTION: f64 = 0.02;
/// A censored target ends this far beyond its bound, which moves the quantiles off the bound itself.
const MARGIN: f32 = 0.05;

/// An end that is no bound is ±`f32::MAX`.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    lower: f32,
    upper: f32,
}

impl Bounds {
    const NONE: Self = Self { lower: f32::MIN, upper: f32::MAX };

    pub fn clamp(self, value: f32) -> f32 {
        value.max(self.lower).min(self.upper)
    }

    pub fn to_target(self, value: f32) -> Target {
        match (value <= self.lower, value >= self.upper) {
            (true, true) => Target { lower: f32::NEG_INFINITY, upper: f32::INFINITY },
            (true, false) => Target { lower: f32::NEG_INFINITY, upper: self.lower - MARGIN },
            (false, true) => Target { lower: self.upper + MARGIN, upper: f32::INFINITY },
            (false, false) => Target { lower: value, upper: value },
        }
    }
}

impl RecurrentNsf {
    /// Sets the buffer, if the model has one.
    pub(super) fn fit_bounds(&self, data: &Dataset) -> Result<()> {
        data.series()[0].check_shape(self.channels, self.config.known.controls)?;
        let mut weights = self.weights.values()?;
        for (channel, stored) in weights[self.weights.range(BOUNDS)].chunks_mut(2).enumerate() {
            let all =
                data.series().iter().flat_map(|series| series.values().iter().skip(channel).step_by(self.channels));
            let values: Vec<f32> = all.copied().filter(|value| !value.is_nan()).collect();
            let min_count = MIN_COUNT.max((MIN_FRACTION * values.len() as f64) as usize);
            let find_bound = |select: fn(f32, f32) -> f32| {
                let extreme = values.iter().copied().reduce(select);
                extreme.filter(|&extreme| values.iter().filter(|&&value| value == extreme).count() >= min_count)
            };
            stored[0] = find_bound(f32::min).unwrap_or(Bounds::NONE.lower);
            stored[1] = find_bound(f32::max).unwrap_or(Bounds::NONE.upper);
        }
        self.weights.set(&weights)
    }

    /// Each channel's bounds. Before training there are none.
    pub(super) fn get_bounds(&self) -> Result<Vec<Bounds>> {
        let range = self.weights.range(BOUNDS);
        let stored = to_vec(&self.weights.detached().narrow(0, range.start, range.len())?)?;
        if stored.iter().all(|&bound| bound == 0.0) {
            return Ok(vec![Bounds::NONE; self.channels]);
        }
        Ok(stored.chunks(2).map(|pair| Bounds { lower: pair[0], upper: pair[1] }).collect())
    }
}
