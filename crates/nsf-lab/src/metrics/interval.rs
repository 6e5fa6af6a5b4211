//! Student's 95% confidence interval for a mean.
//!
//! ```text
//! mean ± t·sd/√n,      P(|T| < √ν·tan θ) ∝ ∫₀^θ cos^(ν−1) φ dφ,      ν = n − 1
//! ```

use std::f64::consts::FRAC_PI_2;

use nsf_base::statistics::Summary;

/// Cells of the integral over φ.
const CELL_COUNT: usize = 20_000;

fn compute_critical_value(degrees_of_freedom: usize) -> f64 {
    let cell_width = FRAC_PI_2 / CELL_COUNT as f64;
    let compute_mass = |cell: usize| ((cell as f64 + 0.5) * cell_width).cos().powi(degrees_of_freedom as i32 - 1);
    let mut remaining = 0.95 * (0..CELL_COUNT).map(compute_mass).sum::<f64>();
    let mut cell = 0;
    while remaining > compute_mass(cell) {
        remaining -= compute_mass(cell);
        cell += 1;
    }
    (degrees_of_freedom as f64).sqrt() * ((cell as f64 + remaining / compute_mass(cell)) * cell_width).tan()
}

/// Half the interval's width, if `summary` covers at least two values.
pub fn compute_half_width(summary: Summary) -> Option<f64> {
    Some(summary.sd? * compute_critical_value(summary.count - 1) / (summary.count as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_published_table() {
        for (degrees_of_freedom, expected) in [(1, 12.706), (3, 3.182), (11, 2.201), (120, 1.980)] {
            assert!((compute_critical_value(degrees_of_freedom) - expected).abs() < 1e-3);
        }
    }
}
