//! Figures of forecasts, imputed values, paths, backtests and learned dynamics.

mod backtest;
mod chart;
mod cone;
mod dynamics;
mod field;
mod forecast;
mod transition;

/// A figure has at most this many panels.
const MAX_PANELS: usize = 12;
/// The quantiles of a fan chart.
pub(crate) const FAN_PROBABILITIES: [f64; 5] = [0.05, 0.25, 0.5, 0.75, 0.95];
/// A longer name loses its middle.
const MAX_NAME_LENGTH: usize = 32;

fn shorten_name(name: &str) -> String {
    let characters: Vec<char> = name.chars().collect();
    if characters.len() <= MAX_NAME_LENGTH {
        return name.into();
    }
    let kept = MAX_NAME_LENGTH / 2 - 1;
    characters[..kept].iter().chain(&['…']).chain(&characters[characters.len() - kept..]).collect()
}
