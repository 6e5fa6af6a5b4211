//! The values that a variable can take: its bounds, its resolution, and whether it can fall.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use nsf_data::{Mention, message, same_name};
use serde::{Deserialize, Serialize};

use crate::{Columns, Error, demand};

/// A series shows its own support from this many values on. A shorter one has that of all series.
const MIN_VALUES: usize = 20;
/// A series that never falls is a running total if it rises this often.
const MIN_INCREASES: usize = 20;
/// A proportion or a percentage is clipped at its maximum if it has that value this often.
const MIN_VALUES_AT_MAXIMUM: usize = 3;
const MAX_DECIMALS: u8 = 3;

/// Bounds that replace those inferred from a column's values. It parses from `COL=LOW:HIGH`, and either may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    /// The column's name.
    pub column: String,
    /// The least possible value, if there is one.
    pub lower: Option<f64>,
    /// The greatest possible value, if there is one.
    pub upper: Option<f64>,
}

impl FromStr for Bounds {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "bounds are written COL=LOW:HIGH, as in share=0:1, price=0: or change=:";
        let (column, ends) = text.rsplit_once('=').context(FORM)?;
        let (lower, upper) = ends.split_once(':').context(FORM)?;
        let parse_end = |end: &str| match end.trim() {
            "" => Ok(None),
            end => end
                .parse()
                .ok()
                .filter(|end: &f64| !end.is_nan())
                .map(|end| end.is_finite().then_some(end))
                .context(FORM),
        };
        let bounds = Self { column: column.trim().into(), lower: parse_end(lower)?, upper: parse_end(upper)? };
        ensure!(bounds.lower.zip(bounds.upper).is_none_or(|(lower, upper)| lower < upper), "LOW must be below HIGH");
        Ok(bounds)
    }
}

/// What the user said of a variable's support.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Constraint {
    Inferred,
    /// It is modelled by its logarithm.
    Positive,
    Declared {
        lower: Option<f64>,
        upper: Option<f64>,
    },
}

impl Constraint {
    /// One for each value column.
    pub fn list(columns: &Columns, bounds: &[Bounds]) -> Result<Vec<Self>> {
        let from_name = |name: &String| if columns.log.contains(name) { Self::Positive } else { Self::Inferred };
        let mut constraints: Vec<Self> = columns.values.iter().map(from_name).collect();
        for &Bounds { ref column, lower, upper } in bounds {
            let mut names = columns.values.iter();
            let index = names
                .clone()
                .position(|name| name == column)
                .or_else(|| names.position(|name| same_name(name, column)));
            let index = index.ok_or_else(|| {
                let problem = format!(" names {column}, but the value columns are {:?}", columns.values);
                Error::Usage(message![Mention::Parameter("bounds"), problem])
            })?;
            ensure!(
                constraints[index] == Self::Inferred,
                Error::Usage(message![
                    format!("{column} is named twice in "),
                    Mention::Parameter("bounds"),
                    " and ",
                    Mention::Parameter("log"),
                    "; name it once",
                ])
            );
            demand!(
                [lower, upper].into_iter().flatten().all(f64::is_finite)
                    && lower.zip(upper).is_none_or(|(lower, upper)| lower < upper),
                "the bounds of {column} must be finite, with the lower below the upper"
            );
            constraints[index] = Self::Declared { lower, upper };
        }
        Ok(constraints)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Support {
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    /// All values are multiples of 10^−decimals. None for continuous values.
    pub decimals: Option<u8>,
    /// It never falls.
    pub is_cumulative: bool,
}

fn get_power_of_ten(decimals: u8) -> f64 {
    [1.0, 10.0, 100.0, 1000.0][usize::from(decimals.min(MAX_DECIMALS))]
}

fn has_decimals(value: f64, decimals: u8) -> bool {
    let scaled = value * get_power_of_ten(decimals);
    (scaled - scaled.round()).abs() <= 1e-14 * scaled.abs()
}

/// 1 or 100, if these non-negative values could be proportions or percentages that come near it.
pub(crate) fn find_natural_maximum(series: &[Vec<f64>]) -> Option<f64> {
    let max = series.iter().flatten().copied().fold(0.0, f64::max);
    [1.0, 100.0].into_iter().find(|&bound| 0.8 * bound < max && max <= bound)
}

impl Support {
    /// The narrowest support that the values of `series` give evidence of. `panel` is that of all series.
    pub fn infer(series: &[Vec<f64>], constraint: Constraint, panel: Option<&Self>) -> Self {
        let values = || series.iter().flatten().copied();
        let steps = || series.iter().flat_map(|values| values.windows(2)).map(|pair| pair[1] - pair[0]);
        let fallback = panel.filter(|_| values().count() < MIN_VALUES);
        let min_decimals = fallback.map_or(Some(0), |panel| panel.decimals).unwrap_or(u8::MAX);
        let decimals =
            (min_decimals..=MAX_DECIMALS).find(|&decimals| values().all(|value| has_decimals(value, decimals)));
        let is_cumulative = steps().all(|step| step >= 0.0)
            && (steps().filter(|&step| step > 0.0).count() >= MIN_INCREASES
                || panel.is_some_and(|panel| panel.is_cumulative));
        match constraint {
            Constraint::Positive => Self { lower: Some(0.0), upper: None, decimals, is_cumulative: false },
            Constraint::Declared { lower, upper } => {
                // Rounding must not take a value at a bound outside it.
                let is_on_grid =
                    |&decimals: &u8| [lower, upper].into_iter().flatten().all(|end| has_decimals(end, decimals));
                let is_cumulative = is_cumulative && lower.or(upper).is_some();
                Self { lower, upper, decimals: decimals.filter(is_on_grid), is_cumulative }
            }
            Constraint::Inferred => {
                let is_non_negative =
                    values().all(|value| value >= 0.0) && fallback.is_none_or(|panel| panel.lower.is_some());
                let is_clipped_at =
                    |&bound: &f64| values().filter(|&value| value == bound).count() >= MIN_VALUES_AT_MAXIMUM;
                let upper = find_natural_maximum(series).filter(is_clipped_at);
                let upper =
                    fallback.map_or(upper, |panel| panel.upper.filter(|&upper| values().all(|value| value <= upper)));
                Self {
                    lower: is_non_negative.then_some(0.0),
                    upper: upper.filter(|_| is_non_negative && !is_cumulative),
                    decimals,
                    is_cumulative,
                }
            }
        }
    }

    /// The distance between possible values, or 0.
    pub fn get_resolution(&self) -> f64 {
        self.decimals.map_or(0.0, |decimals| get_power_of_ten(decimals).recip())
    }

    pub fn is_within_bounds(&self, value: f64) -> bool {
        self.lower.is_none_or(|lower| value >= lower) && self.upper.is_none_or(|upper| value <= upper)
    }

    /// Whether `value` can follow the value `previous`.
    #[inline]
    pub fn contains(&self, value: f64, previous: Option<f64>) -> bool {
        self.is_within_bounds(value)
            && self.decimals.is_none_or(|decimals| has_decimals(value, decimals))
            && !(self.is_cumulative && previous.is_some_and(|previous| value < previous))
    }

    /// The nearest possible value.
    #[inline]
    pub fn project(&self, value: f64) -> f64 {
        let value =
            self.decimals.map(get_power_of_ten).map_or(value, |power| (value * power).round_ties_even() / power);
        // Adding zero turns −0 into 0.
        value.max(self.lower.unwrap_or(f64::MIN)).min(self.upper.unwrap_or(f64::MAX)) + 0.0
    }
}
