//! npODE (Heinonen et al. 2018): a Gaussian-process vector field on the leading principal components.
//!
//! ```text
//! ẋ = k(x, Z)·K⁻¹U,      U = L·V,      K = k(Z, Z) = L·Lᵀ,      loss = ½‖V‖² − Σₖ log N(yₖ; x(tₖ), diag σ²)
//! ```
//!
//! y is a row's whitened components, Z a grid that spans them, and x starts at the first y. It has no encoder.

use nalgebra::{DMatrix, DVector};
use nsf_core::parts::{normal_log_density, to_vec, zeros};
use nsf_core::{Dataset, Forecaster, Query, Series, WindowsConfig};
use nsf_nn::{Builder, Error, Expr, LossTerm, Parameter, Result, Step, Stream, Tensor, Weights, fused, require};
use serde::{Deserialize, Serialize};

use crate::components::encoder::batch;
use crate::components::integrator::{Integrator, Interval, count, runge_kutta};
use crate::components::shared::{LengthCurriculum, described, select_context, with_changed};

/// Added to K's diagonal, so that it has a factor however close the grid is.
const JITTER: f64 = 1e-6;

/// The settings of an [`NpOde`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NpOdeConfig {
    /// Principal components.
    pub components: usize,
    /// Grid points along each.
    pub grid: usize,
    /// The kernel's length.
    pub length: f64,
    /// The longest RK4 step.
    pub step: f64,
    /// How training draws its examples.
    pub windows: WindowsConfig,
    /// How they lengthen.
    pub growth: LengthCurriculum,
}

impl Default for NpOdeConfig {
    fn default() -> Self {
        Self {
            components: 3,
            grid: 5,
            length: 1.0,
            step: 0.1,
            windows: WindowsConfig::default(),
            growth: LengthCurriculum::default(),
        }
    }
}

/// A nonparametric ODE. [`fit`](nsf_core::fit) takes its components and its grid from the data.
#[derive(Debug)]
pub struct NpOde {
    observed: usize,
    config: NpOdeConfig,
    /// V, or in a formula K⁻¹U: the grid's values for one component after another.
    field: Parameter,
    log_sd: Parameter,
    /// Z, laid out as the field is.
    grid: Parameter,
    /// The mean row, the sd that the components leave, then each component times its sd.
    basis: Parameter,
    weights: Weights,
}

impl NpOde {
    /// An untrained model of `observed` variables.
    pub fn new(observed: usize, config: &NpOdeConfig, seed: u64) -> Result<Self> {
        config.windows.check()?;
        count(1.0, config.step)?;
        let config = NpOdeConfig { components: config.components.min(observed), ..config.clone() };
        let (d, mut builder) = (config.components, Builder::new(seed));
        let points = config.grid.saturating_pow(d.min(64) as u32);
        require!(d > 0 && config.grid > 1 && points <= 1024, "the grid has {points} points, but must have 2 to 1024");
        require!(config.length > 0.0, "length is {}, but must be positive", config.length);
        let mut vector = |name: &str, size: usize| builder.vector(name, &vec![0.0; size]);
        let (field, log_sd) = (vector("field", d * points), vector("log_sd", d));
        let grid = builder.buffer("fixed.grid", d * points);
        let basis = builder.buffer("fixed.basis", (2 + d) * observed);
        Ok(Self { observed, config, field, log_sd, grid, basis, weights: builder.finish()? })
    }

    /// k(a, b) between the rows of two matrices.
    fn kernel(&self, a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
        let squared = |i, j| (0..a.ncols()).map(|k| (a[(i, k)] - b[(j, k)]).powi(2)).sum::<f64>();
        DMatrix::from_fn(a.nrows(), b.nrows(), |i, j| (-0.5 * squared(i, j) / self.config.length.powi(2)).exp())
    }

    /// L⁻¹
    fn inverse_factor(&self, grid: &DMatrix<f64>) -> Result<DMatrix<f64>> {
        let identity = DMatrix::identity(grid.nrows(), grid.nrows());
        let factor = (self.kernel(grid, grid) + &identity * JITTER).cholesky();
        factor
            .and_then(|factor| factor.l().solve_lower_triangular(&identity))
            .ok_or_else(|| Error::Invalid("the grid is not finite".into()))
    }

    /// The weights with K⁻¹U = L⁻ᵀV in place of V.
    fn unwhitened(&self, weights: &Tensor) -> Result<Tensor> {
        let (d, range) = (self.config.components, self.weights.range("fixed.grid"));
        let grid = to_vec(&weights.narrow(0, range.start, range.len())?)?.into_iter().map(f64::from);
        let inverse = self.inverse_factor(&DMatrix::from_iterator(range.len() / d, d, grid))?.transpose();
        let inverse =
            Tensor::from_slice(inverse.as_slice(), inverse.shape(), weights.device())?.to_dtype(weights.dtype())?;
        with_changed(&self.weights, weights, "field", |v| Ok(v.reshape((d, ()))?.matmul(&inverse)?))
    }

    fn velocity(&self, x: Expr) -> Expr {
        let (field, grid) = (self.field.value(), self.grid.value());
        let of = |all: Expr, k: usize| all.slice(k * all.width() / x.width()..(k + 1) * all.width() / x.width());
        let squared = (0..x.width()).map(|k| (of(grid, k) - x.at(k)).square()).reduce(|sum, term| sum + term);
        let k = (squared.expect("there is a component") * (-0.5 / self.config.length.powi(2))).exp();
        Expr::join(&(0..x.width()).map(|index| (k * of(field, index)).sum()).collect::<Vec<_>>())
    }

    fn integrator<'a>(&self, weights: &'a Tensor) -> Integrator<'a, impl Fn(Expr, Interval) -> Expr> {
        Integrator { weights, longest: self.config.step, step: |x, over| runge_kutta(|x| self.velocity(x), x, over) }
    }

    fn basis(&self, row: usize) -> Expr {
        self.basis.value().slice(row * self.observed..(row + 1) * self.observed)
    }

    fn project(&self, o: Expr, seen: Expr) -> Expr {
        let along =
            |k: usize| (seen * (o - self.basis(0)) * self.basis(2 + k)).sum() / self.basis(2 + k).square().sum();
        Expr::join(&(0..self.config.components).map(along).collect::<Vec<_>>())
    }
}

impl Forecaster for NpOde {
    described!("npode");

    /// Finds the components and the grid, and starts the field at a regression on the rows' changes.
    fn initialise(&self, data: &Dataset) -> Result<()> {
        data.series()[0].check_shape(self.observed, 0)?;
        let (d, size) = (self.config.components, self.config.grid);
        let times: Vec<f64> = data.series().iter().flat_map(Series::times).copied().collect();
        let values = data.series().iter().flat_map(Series::values).map(|&value| f64::from(value));
        let mut rows = DMatrix::from_row_iterator(times.len(), self.observed, values);
        require!(!data.has_missing(), "npODE needs whole rows, but some values are missing; drop those rows");
        let mean = rows.row_mean();
        rows.row_iter_mut().for_each(|mut row| row -= &mean);
        let spectrum = (rows.tr_mul(&rows) / times.len() as f64).svd(true, false);
        let (axes, variances) = (spectrum.u.expect("it was asked for"), spectrum.singular_values);
        let sds = DVector::from_iterator(d, variances.iter().take(d).map(|variance| variance.sqrt().max(1e-6)));
        let basis = axes.columns(0, d) * DMatrix::from_diagonal(&sds);
        let y = &rows * axes.columns(0, d) * DMatrix::from_diagonal(&sds.map(f64::recip));
        let left = (&rows - &y * basis.transpose()).row_variance().map(f64::sqrt);

        let ranges: Vec<[f64; 2]> = y.column_iter().map(|column| [column.min(), column.max() - column.min()]).collect();
        let grid = DMatrix::from_fn(size.pow(d as u32), d, |point, k| {
            ranges[k][0] + ranges[k][1] * (point / size.pow(k as u32) % size) as f64 / (size - 1) as f64
        });
        let lasts: Vec<usize> = data
            .series()
            .iter()
            .scan(0, |end, series| Some(std::mem::replace(end, *end + series.len()) + series.len()))
            .collect();
        let pairs: Vec<usize> = (1..times.len()).filter(|row| lasts.binary_search(row).is_err()).collect();
        let changes = DMatrix::from_fn(pairs.len(), d, |i, k| {
            (y[(pairs[i], k)] - y[(pairs[i] - 1, k)]) / (times[pairs[i]] - times[pairs[i] - 1])
        });
        let design = self.kernel(&y.select_rows(&pairs), &grid) * self.inverse_factor(&grid)?.transpose();
        let normal = design.tr_mul(&design) + DMatrix::identity(grid.nrows(), grid.nrows());
        let field = normal.cholesky().expect("it is at least the identity").solve(&design.tr_mul(&changes));

        let log_sds: Vec<f64> = ranges.iter().map(|[_, range]| (range / 10.0).max(1e-6).ln()).collect();
        let all =
            [field.as_slice(), &log_sds, grid.as_slice(), mean.as_slice(), left.as_slice(), basis.as_slice()].concat();
        self.weights.set(&all.iter().map(|&value| value as f32).collect::<Vec<_>>())
    }

    fn compute_loss_terms(
        &self,
        weights: &Tensor,
        data: &Dataset,
        step: Step,
        rng: &mut Stream,
    ) -> Result<Vec<LossTerm>> {
        let batch = batch(&self.config.growth.draw(&self.config.windows, data, step, rng), self.observed)?;
        let y = fused::map(&weights.detach(), [&batch.values, &batch.mask], None, |[o, seen]| self.project(o, seen))?;
        let path = self.integrator(&self.unwhitened(weights)?).follow(&y.get_on_dim(1, 0)?, &batch.contexts, rng)?;
        let reconstruction = fused::sum(weights, [&path, &y, &batch.mask], None, |[x, y, seen]| {
            -seen.at(0) * normal_log_density(y, x, self.log_sd.value().exp())
        })?;
        let prior = (weights.narrow(0, 0, self.weights.range("field").len())?.sqr()?.sum_all()? * 0.5)?;
        let rows: usize = data.series().iter().map(Series::len).sum();
        Ok(vec![
            LossTerm::new("reconstruction", (reconstruction / (batch.windows * batch.steps) as f64)?),
            LossTerm::new("field_prior", (prior / rows as f64)?),
        ])
    }

    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        let (weights, window) = (&self.unwhitened(&self.weights.detached())?, select_context(history, query, 1, 1)?);
        let last = batch(&[window], self.observed)?;
        let first =
            fused::map(weights, [&last.values, &last.mask], None, |[o, seen]| self.project(o, seen))?.squeeze(0)?;
        let path = self.integrator(weights).visit(&first, window.time_point(0).time, query.times, rng)?;
        fused::map(weights, [&path, &zeros(query.samples, 0)?.unsqueeze(1)?], Some(rng), |[x, _]| {
            let noisy =
                |mean: Expr, sd: Expr| if query.observation_noise { mean + sd * Expr::noise(sd.width()) } else { mean };
            let y = noisy(x, self.log_sd.value().exp());
            (0..y.width()).fold(noisy(self.basis(0), self.basis(1)), |o, k| o + y.at(k) * self.basis(2 + k))
        })
    }

    fn flops(&self, gap: f64) -> Result<usize> {
        self.integrator(self.weights.tracked()).flops(self.config.components, gap)
    }
}

#[cfg(test)]
mod tests {
    use nsf_core::parts::from_rows;

    use super::*;

    #[test]
    fn the_field_takes_its_inducing_values_at_the_grid() {
        let model = NpOde::new(2, &NpOdeConfig { components: 2, grid: 3, ..NpOdeConfig::default() }, 0).unwrap();
        let grid = DMatrix::from_fn(9, 2, |point, k| 2.0 * [point % 3, point / 3][k] as f64);
        let u = DMatrix::from_fn(9, 2, |point, k| (point as f64 + 3.0 * k as f64).sin());
        let v = model.inverse_factor(&grid).unwrap() * &u;
        let values = [v.as_slice(), &[0.0; 2], grid.as_slice(), &[0.0; 8]].concat();
        model.weights.set(&values.iter().map(|&value| value as f32).collect::<Vec<_>>()).unwrap();
        let points = from_rows(grid.transpose().iter().map(|&value| value as f32).collect(), 2).unwrap();
        let field =
            fused::map(&model.unwhitened(&model.weights.detached()).unwrap(), [&points], None, |[x]| model.velocity(x));
        assert!(
            to_vec(&field.unwrap())
                .unwrap()
                .iter()
                .zip(&u.transpose())
                .all(|(&found, u)| (f64::from(found) - u).abs() < 1e-4)
        );
    }
}
