//! The effects of static covariates u on the level and the drift of series that share a fit.
//!
//! ```text
//! z += β·u + γ·u·(t − t₀),      χ² = gᵀH⁻¹g,      g = Σᵢ uᵢ ⊗ gᵢ,      H = Σᵢ uᵢuᵢᵀ ⊗ Mᵢ
//! ```
//!
//! gᵢ and Mᵢ are the score and the information of series i for a shift of its level and of its drift, so this is
//! generalised least squares. Effects enter one at a time while their gain in χ² exceeds a penalty, and are then
//! shrunk. If none enters, the fit is exactly the one without the covariates.

use std::ops::Range;

use nalgebra::{DMatrix, DVector, Matrix2, Vector2};
use nsf_base::normal::Moments;

use super::likelihood::LatentSeries;
use crate::model::linear::filter::CoefficientPrior;
use crate::model::linear::variable::{Knowledge, LinearFit};

/// An effect must gain the logarithm of the number of series, and this much for each of its coefficients.
const COEFFICIENT_PENALTY: f64 = 2.0;
/// The fraction that is added to the diagonal of H, which separates collinear covariates.
const RIDGE: f64 = 1e-6;

/// What one series says of a shift of its level and its drift.
struct Evidence {
    score: Vector2<f64>,
    information: Matrix2<f64>,
}

/// The normal equations. The unknowns are those of the level and then of the drift, each an intercept and then u.
struct Regression {
    score: DVector<f64>,
    information: DMatrix<f64>,
}

impl Regression {
    /// The coefficients with these `indices`, and their χ².
    fn solve(&self, indices: &[usize]) -> Option<(DVector<f64>, f64)> {
        let mut information = self.information.select_rows(indices).select_columns(indices);
        information.set_diagonal(&information.diagonal().map(|entry| entry * (1.0 + RIDGE) + f64::MIN_POSITIVE));
        let score = self.score.select_rows(indices);
        let coefficients = information.cholesky()?.solve(&score);
        let chi_square = coefficients.dot(&score);
        Some((coefficients, chi_square))
    }
}

impl LinearFit {
    /// Filters the series with two more coefficients, of 1 and of t − t₀. Their posterior gives g and M.
    fn measure_evidence(&self, series: &LatentSeries) -> Option<Evidence> {
        let count = self.count_strong_coefficients();
        let prior_variances = Vector2::new(1.0, (1.0 + self.time_range[1] - self.time_range[0]).powi(-2));
        let mut filter = self.create_filter(&self.mode, count, Knowledge::None);
        filter.extend(&[0, 1].map(|k| CoefficientPrior {
            moments: Moments { mean: 0.0, variance: prior_variances[k] },
            diffusion: 0.0,
        }));
        let mut design = vec![0.0; self.count_coefficients()];
        let mut time = series.start_time;
        for row in series.rows {
            self.fill_design(row.point, &mut design);
            let location = self.population_level? + self.scale * self.sum_static_terms(&design, count);
            let dt = row.point.time - std::mem::replace(&mut time, row.point.time);
            let extended = [&design[..count], &[1.0, time - series.start_time]].concat();
            let Moments { mean, variance } = filter.predict(dt, &extended, self.get_noise_factor(dt));
            filter
                .update(row.interval.standardise(location + self.scale * mean, self.scale * variance.sqrt()), variance);
        }
        let precision =
            Matrix2::from_fn(|i, j| filter.get_static_covariance(1 + count + i, 1 + count + j)).try_inverse()?;
        Some(Evidence {
            score: precision * Vector2::from_fn(|k, _| filter.get_static_mean(1 + count + k)),
            information: precision - Matrix2::from_diagonal(&prior_variances.map(f64::recip)),
        })
    }

    /// Selects and estimates the effects. Each of the `groups` of static controls encodes one covariate.
    pub(super) fn fit_static_effects(&mut self, series: &[LatentSeries], groups: &[Range<usize>]) -> Option<()> {
        let size = 1 + groups.last()?.end;
        let mut regression =
            Regression { score: DVector::zeros(2 * size), information: DMatrix::zeros(2 * size, 2 * size) };
        let mut squares = Vector2::zeros();
        for one in series {
            let Evidence { score, information } = self.measure_evidence(one)?;
            let u = DVector::from_iterator(size, [1.0].iter().chain(one.rows[0].point.statics).copied().take(size));
            regression.score += score.kronecker(&u);
            regression.information += information.kronecker(&(&u * u.transpose()));
            squares += score.component_mul(&score);
        }
        // Where the series differ more than the fit expects, χ² would be too large by this factor.
        let dispersions = [0, 1].map(|k| (squares[k] / regression.information[(k * size, k * size)]).max(1.0));

        let list_indices =
            |k: usize| groups.iter().map(move |group| k * size + 1 + group.start..k * size + 1 + group.end);
        let mut remaining: Vec<Range<usize>> = (0..2).flat_map(list_indices).collect();
        let mut selected = vec![0, size];
        let mut weights = vec![1.0; 2];
        let mut chi_square = regression.solve(&selected)?.1;
        loop {
            let measure_gain = |effect: &Range<usize>| {
                let total = regression.solve(&Vec::from_iter(selected.iter().copied().chain(effect.clone())))?.1;
                Some((total - chi_square) / dispersions[effect.start / size])
            };
            let candidates = remaining.iter().enumerate().filter_map(|(position, effect)| {
                let gain = measure_gain(effect)?;
                let excess = gain - COEFFICIENT_PENALTY * effect.len() as f64 - (series.len() as f64).ln();
                (excess > 0.0).then_some((excess, position, gain))
            });
            let Some((_, position, gain)) = candidates.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            let effect = remaining.remove(position);
            weights.resize(weights.len() + effect.len(), 1.0 - effect.len() as f64 / gain);
            selected.extend(effect);
            chi_square = regression.solve(&selected)?.1;
        }
        if selected.len() == 2 {
            return None;
        }
        let mut effects = vec![0.0; 2 * size];
        for ((&index, weight), coefficient) in selected.iter().zip(weights).zip(&regression.solve(&selected)?.0) {
            effects[index] = weight * coefficient;
        }
        self.learned[0].mean += effects.remove(size);
        self.population_level = Some(self.population_level? + self.scale * effects.remove(0));
        self.static_effects = effects;
        Some(())
    }
}
