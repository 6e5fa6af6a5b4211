//! The observation model: a value is an interval of an unbounded latent variable z.
//!
//! ```text
//! y ↦ [g(y − δ/2), g(y + δ/2)],   open at a bound (censoring)         z ↦ round(clip(g⁻¹(z)))
//! ```
//!
//! δ is the resolution. For a running total, y is the rate since the row before. Whatever a model does with z, the
//! value that comes back is in the support.

use serde::{Deserialize, Serialize};

use super::support::{Constraint, Support, find_natural_maximum};

/// An interval narrower than this fraction of its value is a point.
const MIN_RELATIVE_WIDTH: f64 = 1e-9;
/// Over a smaller range, relative to its distance from the bound, a root or a logarithm is as good as linear.
const MIN_RELATIVE_RANGE: f64 = 0.05;
/// The nats that a transform must gain over the identity; and the logit, which claims an upper bound.
const TRANSFORM_PENALTY: f64 = 1.0;
const LOGIT_PENALTY: f64 = 10.0;

/// g, applied to the distance from the lower bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Transform {
    Identity,
    Sqrt,
    Log,
    Logit,
    /// asinh((y − origin)/knee), which only a model of format 1 has.
    SoftLog {
        origin: f64,
        knee: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ObservationModel {
    pub support: Support,
    pub transform: Transform,
    /// For continuous data with values at a bound: half the least distance of another value from it. Otherwise 0.
    pub margin: f64,
    /// No value is at the lower bound, even after rounding.
    pub is_positive: bool,
}

/// An observed value, as an interval of z. The ends are equal for an exact value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LatentInterval {
    pub lower: f64,
    pub upper: f64,
    /// A finite point of the interval.
    pub point: f64,
}

impl LatentInterval {
    /// The interval of (z − `location`)/`scale`.
    #[inline]
    pub fn standardise(self, location: f64, scale: f64) -> Self {
        let map = |z: f64| (z - location) / scale;
        Self { lower: map(self.lower), upper: map(self.upper), point: map(self.point) }
    }
}

/// An observed value, as a point of z.
pub(crate) struct LatentPoint {
    pub z: f64,
    pub log_slope: f64,
}

/// A variable's last value before some row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Previous {
    pub value: f64,
    /// The time since then, in typical steps.
    pub dt: f64,
}

/// The value or the rate that g applies to.
struct Quantity {
    value: f64,
    half_width: f64,
    /// How much the observed value changes with it.
    factor: f64,
}

/// A model that may describe some values, with the log-likelihood that it must gain.
pub(crate) struct ObservationCandidate {
    pub model: ObservationModel,
    pub penalty: f64,
}

impl ObservationModel {
    /// A model with no value at a bound.
    pub fn new(support: Support, transform: Transform) -> Self {
        Self { support, transform, margin: 0.0, is_positive: false }
    }

    /// The models to compare on the values of `series`, which lie in `support`. `rates` are a running total's.
    pub fn list_candidates(
        series: &[Vec<f64>],
        rates: &[f64],
        support: Support,
        constraint: Constraint,
    ) -> Vec<ObservationCandidate> {
        let create = |support: Support, transform: Transform, penalty: f64| {
            let mut model = Self { is_positive: constraint == Constraint::Positive, ..Self::new(support, transform) };
            let [lower, upper] = model.get_quantity_bounds();
            let values = series.iter().flatten().filter(|_| !support.is_cumulative).chain(rates);
            let distances = values.map(|value| (value - lower).min(upper - value));
            if support.decimals.is_none() && distances.clone().any(|distance| distance <= 0.0) {
                model.margin = distances.filter(|&distance| distance > 0.0).reduce(f64::min).unwrap_or(1e-9) / 2.0;
            }
            ObservationCandidate { model, penalty }
        };
        if constraint == Constraint::Positive {
            return vec![create(support, Transform::Log, 0.0)];
        }
        let mut candidates = vec![create(support, Transform::Identity, 0.0)];
        let [min, max] =
            [f64::min, f64::max].map(|select| series.iter().flatten().copied().reduce(select).unwrap_or(0.0));
        if support.is_cumulative || support.lower.is_some_and(|lower| max - min > MIN_RELATIVE_RANGE * (min - lower)) {
            candidates.extend([Transform::Sqrt, Transform::Log].map(|g| create(support, g, TRANSFORM_PENALTY)));
        }
        if support.lower.is_some() && !support.is_cumulative {
            candidates.extend(match constraint {
                Constraint::Inferred => find_natural_maximum(series)
                    .map(|upper| create(Support { upper: Some(upper), ..support }, Transform::Logit, LOGIT_PENALTY)),
                _ => support.upper.map(|_| create(support, Transform::Logit, TRANSFORM_PENALTY)),
            });
        }
        candidates
    }

    #[inline]
    fn get_quantity_bounds(&self) -> [f64; 2] {
        if self.support.is_cumulative {
            return [0.0, f64::INFINITY];
        }
        [self.support.lower.unwrap_or(f64::NEG_INFINITY), self.support.upper.unwrap_or(f64::INFINITY)]
    }

    /// The lower bound that g is measured from.
    #[inline]
    fn get_origin(&self) -> f64 {
        self.support.lower.filter(|_| !self.support.is_cumulative).unwrap_or(0.0)
    }

    #[inline]
    fn apply_transform(&self, quantity: f64) -> f64 {
        let distance = (quantity - self.get_origin()).max(0.0);
        match self.transform {
            Transform::Identity => quantity,
            Transform::Sqrt => distance.sqrt(),
            Transform::Log => distance.ln(),
            Transform::Logit => (distance / (self.get_quantity_bounds()[1] - quantity).max(0.0)).ln(),
            Transform::SoftLog { origin, knee } => ((quantity - origin) / knee).asinh(),
        }
    }

    /// ln g′
    fn compute_log_slope(&self, quantity: f64) -> f64 {
        let distance = quantity - self.get_origin();
        match self.transform {
            Transform::Identity => 0.0,
            Transform::Sqrt => -0.5 * (4.0 * distance).ln(),
            Transform::Log => -distance.ln(),
            Transform::Logit => (distance.recip() + (self.get_quantity_bounds()[1] - quantity).recip()).ln(),
            Transform::SoftLog { origin, knee } => -(quantity - origin).hypot(knee).ln(),
        }
    }

    /// The value or the rate at `z`, within its bounds but not yet rounded.
    #[inline]
    pub fn invert_transform(&self, z: f64) -> f64 {
        let [lower, upper] = self.get_quantity_bounds();
        let quantity = match self.transform {
            Transform::Identity => z,
            Transform::Sqrt => lower + z.max(0.0).powi(2),
            Transform::Log => self.get_origin() + z.min(300.0).exp().max(f64::MIN_POSITIVE),
            Transform::Logit => lower + (upper - lower) / (1.0 + (-z).exp()),
            Transform::SoftLog { origin, knee } => origin + knee * z.sinh(),
        };
        match quantity {
            _ if quantity <= lower + self.margin && lower.is_finite() => lower,
            _ if quantity >= upper - self.margin && upper.is_finite() => upper,
            _ => quantity,
        }
    }

    /// The possible value nearest to `value`.
    #[inline]
    pub fn round(&self, value: f64) -> f64 {
        let rounded = self.support.project(value);
        if self.is_positive { rounded.max(self.support.get_resolution()) } else { rounded }
    }

    /// A running total's first value has no rate.
    #[inline]
    fn to_quantity(self, value: f64, previous: Option<Previous>) -> Option<Quantity> {
        let half_width = self.support.get_resolution() / 2.0;
        let mut quantity = Quantity { value, half_width, factor: 1.0 };
        if self.support.is_cumulative {
            let Previous { value: before, dt } = previous?;
            quantity = Quantity { value: (value - before) / dt, half_width: half_width / dt, factor: dt };
        }
        let [lower, upper] = self.get_quantity_bounds();
        if half_width == 0.0 && (quantity.value <= lower || quantity.value >= upper) {
            quantity.half_width = self.margin;
        } else if quantity.half_width < MIN_RELATIVE_WIDTH * quantity.value.abs() {
            quantity.half_width = 0.0;
        }
        Some(quantity)
    }

    /// Whether the model gives `value` any probability after the value `previous`.
    #[inline]
    pub fn is_possible(&self, value: f64, previous: Option<f64>) -> bool {
        let is_at_bound = if self.support.is_cumulative {
            previous == Some(value)
        } else {
            [self.support.lower, self.support.upper].contains(&Some(value))
        };
        let can_reach_bounds =
            self.transform == Transform::Identity || self.margin > 0.0 || self.support.decimals.is_some();
        self.support.contains(value, previous) && (can_reach_bounds || !is_at_bound)
    }

    /// The interval of a possible value.
    #[inline]
    pub fn to_interval(self, value: f64, previous: Option<Previous>) -> Option<LatentInterval> {
        let Quantity { value, half_width, .. } = self.to_quantity(value, previous)?;
        let [lower, upper] = self.get_quantity_bounds();
        let inside = value.max(lower + half_width / 2.0).min(upper - half_width / 2.0);
        let point = self.apply_transform(inside);
        let get_end = |shift: f64| if shift == 0.0 { point } else { self.apply_transform(value + shift) };
        Some(LatentInterval {
            lower: if value <= lower { f64::NEG_INFINITY } else { get_end(-half_width) },
            upper: if value >= upper { f64::INFINITY } else { get_end(half_width) },
            point,
        })
    }

    /// A finite z for any value of a variable that is no running total, with ln g′ there.
    pub fn to_point(self, value: f64) -> LatentPoint {
        let [lower, upper] = self.get_quantity_bounds();
        let margin = (self.support.get_resolution() / 2.0).max(self.margin) / 2.0;
        let inside = value.max(lower + margin).min(upper - margin);
        LatentPoint { z: self.apply_transform(inside), log_slope: self.compute_log_slope(inside) }
    }

    /// What turns the log-density or log-probability of a value's interval into a log-density in the data's units.
    pub fn compute_log_jacobian(&self, value: f64, previous: Option<Previous>) -> f64 {
        self.to_quantity(value, previous).map_or(0.0, |Quantity { value, half_width, factor }| {
            let log_slope = if half_width > 0.0 { -(2.0 * half_width).ln() } else { self.compute_log_slope(value) };
            log_slope - factor.ln()
        })
    }

    /// In words.
    pub fn describe(&self) -> String {
        let Support { lower, upper, decimals, is_cumulative } = self.support;
        let scale = match self.transform {
            Transform::Identity => "linear scale".into(),
            Transform::Sqrt => "square-root scale".into(),
            Transform::Log => "log scale".into(),
            Transform::Logit => "logit scale".into(),
            Transform::SoftLog { origin, .. } => format!("soft log scale from {}", nsf_data::rounded(origin)),
        };
        let bounds = match (lower, upper) {
            _ if self.is_positive => Some("positive".into()),
            (Some(lower), Some(upper)) => Some(format!("from {lower} to {upper}")),
            (Some(lower), None) => Some(format!("at least {lower}")),
            (None, upper) => upper.map(|upper| format!("at most {upper}")),
        };
        let resolution = decimals.map(|decimals| match decimals {
            0 => "integers".into(),
            _ => format!("multiples of {}", self.support.get_resolution()),
        });
        let parts = [Some(scale), bounds, resolution, is_cumulative.then(|| "non-decreasing".into())];
        parts.into_iter().flatten().collect::<Vec<String>>().join(", ")
    }
}
