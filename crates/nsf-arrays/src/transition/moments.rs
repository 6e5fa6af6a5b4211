//! The SDE behind a flow, from its moments over a time step h.
//!
//! ```text
//! drift(h) = E[x′ − x]/h,      σσᵀ(h) = Cov[x′]/h
//! ```
//!
//! A flow says little about steps below its data's. So the limit h → 0 is extrapolated from the data's short step δ
//! and from 2δ: linearly for the drift, and in the logarithm for each standard deviation.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use nsf_core::parts::{Transition as _, from_rows, to_vec};
use nsf_core::{Result, Stream, Tensor};
use nsf_nn::{fused, require};

use super::{Starts, Transition, check_finite_result};
use crate::check_result_size;

/// The fewest noise vectors that the moments are taken over.
const MIN_NOISE_COUNT: usize = 512;

/// The moments of a change, over the length of its time step.
struct Rates {
    drift: DVector<f64>,
    covariance: DMatrix<f64>,
}

impl Rates {
    /// The limit at h = 0, from these rates at δ and those at 2δ.
    fn extrapolate(self, doubled: Self) -> Self {
        let factors = self.covariance.diagonal().component_div(&doubled.covariance.diagonal()).map(f64::sqrt);
        Self {
            drift: 2.0 * self.drift - doubled.drift,
            covariance: self.covariance.component_mul(&(&factors * factors.transpose())),
        }
    }
}

/// Fixed noise, `[count, dim]`, whose mean is exactly 0 and whose covariance is exactly the identity.
/// So the moments of a Gaussian transition are exact, and all are smooth in the state.
fn build_noise(dim: usize) -> Result<Tensor> {
    let half_count = (MIN_NOISE_COUNT / 2).max(2 * dim);
    let mut rng = Stream::new(0);
    let samples = DMatrix::from_fn(half_count, dim, |_, _| rng.normal());
    let whitened = (samples.qr().q() * (half_count as f64).sqrt()).transpose();
    let half = whitened.iter().map(|&value| value as f32);
    from_rows(half.clone().chain(half.map(|value| -value)).collect(), dim)
}

impl Transition<'_> {
    fn measure_rates(
        &self,
        starts: Starts,
        rows: &Range<usize>,
        noise: &Tensor,
        dt: f64,
    ) -> Result<impl Iterator<Item = Rates>> {
        let dim = self.get_dim();
        let noise_count = noise.dim(0)?;
        let states = self.standardize_rows(starts.states, rows)?.broadcast_as((rows.len(), dim))?;
        let contexts = self.build_contexts(&self.convert_time_steps(starts, &[dt], rows))?;
        let inputs = [&states.unsqueeze(1)?, &contexts.unsqueeze(1)?, noise];
        let changes = to_vec(&fused::map(&self.weights, inputs, None, |[x, context, noise]| {
            self.flow.distribution(x, self.flow.context(context)).transform(noise).value - x
        })?)?;
        let scales = &self.standardizer.scales;
        Ok((0..rows.len()).map(move |row| {
            let changes = &changes[row * noise_count * dim..];
            let mut changes = DMatrix::from_fn(dim, noise_count, |i, k| scales[i] * f64::from(changes[k * dim + i]));
            let mean = changes.column_mean();
            changes.column_iter_mut().for_each(|mut change| change -= &mean);
            Rates { drift: mean / dt, covariance: &changes * changes.transpose() / (noise_count as f64 * dt) }
        }))
    }

    /// The numbers that `append_row` gives for the rates of each row.
    fn map_rates(
        &self,
        starts: Starts,
        dt: Option<f64>,
        append_row: impl Fn(Rates, &mut Vec<f64>),
    ) -> Result<Vec<f64>> {
        self.check_starts(starts)?;
        let step = dt.unwrap_or(self.time_scale.short_step * self.time_scale.unit);
        require!(
            step > 0.0 && self.covers(&[step]),
            "`dt` is {step}, but must be above 0 and at most the flow's `max_dt` of {}",
            self.get_max_dt()
        );
        let noise = build_noise(self.get_dim())?;
        let values = self.map_chunks(starts.row_count, noise.elem_count(), |rows, values| {
            let rates = self.measure_rates(starts, rows, &noise, step)?;
            if dt.is_none() && self.covers(&[2.0 * step]) {
                let pairs = rates.zip(self.measure_rates(starts, rows, &noise, 2.0 * step)?);
                pairs.for_each(|(rates, doubled)| append_row(rates.extrapolate(doubled), values));
            } else {
                rates.for_each(|rates| append_row(rates, values));
            }
            Ok(())
        })?;
        check_finite_result(values)
    }

    /// The Itô drift at each row, `[rows, dim]`. With `dt`, it is the mean change over that step, divided by it.
    pub fn estimate_drift(&self, starts: Starts, dt: Option<f64>) -> Result<Vec<f64>> {
        self.map_rates(starts, dt, |rates, values| values.extend(rates.drift.iter()))
    }

    /// The diffusion coefficient of each coordinate, `[rows, dim]`: the root of the diagonal of σσᵀ.
    pub fn estimate_diffusion(&self, starts: Starts, dt: Option<f64>) -> Result<Vec<f64>> {
        self.map_rates(starts, dt, |rates, values| values.extend(rates.covariance.diagonal().map(f64::sqrt).iter()))
    }

    /// σσᵀ at each row, `[rows, dim, dim]`.
    pub fn estimate_diffusion_matrix(&self, starts: Starts, dt: Option<f64>) -> Result<Vec<f64>> {
        check_result_size(&[starts.row_count, self.get_dim(), self.get_dim()])?;
        self.map_rates(starts, dt, |rates, values| values.extend(rates.covariance.iter()))
    }
}
