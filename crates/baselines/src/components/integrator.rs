//! Solver steps of any length for each row, and paths made of them.
//!
//! A step of length h from t is a step of length 1 of the same SDE on another clock:
//!
//! ```text
//! dz = h·f(t + s·h, z) ds + √h·g(t + s·h, z) dW_s
//! ```

use std::ops::Range;

use nsf_core::parts::{from_rows, to_vec};
use nsf_nn::{Expr, Result, Stream, Tensor, fused, require};
use nsf_sde::{Increment, Sde, Solver, step_count};
use serde::{Deserialize, Serialize};

/// The most solver steps across one gap.
const MAX_STEPS: usize = 10_000_000;
/// In training, the steps between two rows are written out in one formula, which bounds how many there can be.
const MAX_WRITTEN_OUT: usize = 200;
/// A forecast writes out this many, and loops over more.
const FEW: usize = 8;

/// A solver with its longest step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SolverConfig {
    /// The scheme.
    pub solver: Solver,
    /// The longest step. A gap is cut into equal steps.
    pub step: f64,
}

/// Steps of at most `longest` across `gap`, at least one.
pub(crate) fn count(gap: f64, longest: f64) -> Result<usize> {
    require!(longest > 0.0, "the solver's step is {longest}, but must be positive");
    let count = step_count(gap, longest).max(1);
    require!(count <= MAX_STEPS, "a gap of {gap} takes more than {MAX_STEPS} steps of {longest}; use a longer step");
    Ok(count)
}

/// Steps across each of a batch's hops `[gap, start]`: as many as the longest needs.
pub(crate) fn count_in(hops: &Tensor, longest: f64) -> Result<usize> {
    let gap = to_vec(hops)?.into_iter().step_by(2).fold(0.0, f32::max);
    let count = count(gap.into(), longest)?;
    require!(count <= MAX_WRITTEN_OUT, "a gap of {gap} takes {count} solver steps in training; use a longer step");
    Ok(count)
}

/// One step's start and length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub t: Expr,
    pub h: Expr,
}

impl Interval {
    /// From a hop `[gap, start]`.
    pub fn whole(hop: Expr) -> Self {
        Self { t: hop.at(1), h: hop.at(0) }
    }

    /// A hop in `count` equal parts.
    pub fn parts(hop: Expr, count: usize) -> impl Iterator<Item = Self> {
        let h = hop.at(0) / count as f64;
        (0..count).map(move |step| Self { t: hop.at(1) + h * step as f64, h })
    }
}

/// A function of the time and the state.
pub(crate) type Field<'a> = &'a dyn Fn(Expr, Expr) -> Expr;

struct Rescaled<'a> {
    drift: Field<'a>,
    diffusion: Field<'a>,
    over: Interval,
}

impl Rescaled<'_> {
    fn time(&self, offset: f64) -> Expr {
        if offset == 0.0 { self.over.t } else { self.over.t + self.over.h * offset }
    }
}

impl Sde<Expr> for Rescaled<'_> {
    fn drift(&self, offset: f64, z: Expr) -> Expr {
        (self.drift)(self.time(offset), z) * self.over.h
    }

    fn diffusion(&self, offset: f64, z: Expr) -> Expr {
        (self.diffusion)(self.time(offset), z) * self.over.h.sqrt()
    }
}

/// One step of dz = drift dt + diffusion dW, with fresh noise.
pub(crate) fn solve(solver: Solver, drift: Field, diffusion: Field, z: Expr, over: Interval) -> Expr {
    let increment = Increment::new(1.0, Expr::noise(z.width()), Expr::noise(z.width()));
    solver.step(&Rescaled { drift, diffusion, over }, z, 1.0, increment)
}

/// One RK4 step of ż = drift(z).
pub(crate) fn runge_kutta(drift: impl Fn(Expr) -> Expr, z: Expr, over: Interval) -> Expr {
    solve(Solver::Rk4, &|_, z| drift(z), &|_, z| z, z, over)
}

/// A field that is not computed again at the point where its value is known.
pub(crate) fn knowing(
    value: Expr,
    t0: Expr,
    z0: Expr,
    field: impl Fn(Expr, Expr) -> Expr,
) -> impl Fn(Expr, Expr) -> Expr {
    move |t, z| if t.is(t0) && z.is(z0) { value } else { field(t, z) }
}

/// A rule that moves states, under some weights, in steps of at most `longest`.
pub(crate) struct Integrator<'a, F> {
    pub weights: &'a Tensor,
    pub longest: f64,
    pub step: F,
}

impl<F: Fn(Expr, Interval) -> Expr> Integrator<'_, F> {
    /// The states after each of a batch's hops, `[rows, steps, width]`.
    pub fn follow(&self, states: &Tensor, hops: &Tensor, rng: &mut Stream) -> Result<Tensor> {
        self.scan(states, hops, count_in(hops, self.longest)?, rng)
    }

    fn scan(&self, states: &Tensor, hops: &Tensor, count: usize, rng: &mut Stream) -> Result<Tensor> {
        fused::scan(self.weights, states, [hops], Some(rng), |z, [hop]| {
            [Interval::parts(hop, count).fold(z, &self.step); 2].into()
        })
    }

    /// The states at time `to`, from `states` at time `from`.
    pub fn cross(
        &self,
        states: &Tensor,
        Range { start: from, end: to }: Range<f64>,
        rng: &mut Stream,
    ) -> Result<Tensor> {
        let count = count(to - from, self.longest)?;
        let h = (to - from) / count as f64;
        let hops = from_rows((0..count).flat_map(|step| [h as f32, (from + step as f64 * h) as f32]).collect(), 2)?;
        fused::fold(self.weights, states, [&hops], Some(rng), |z, [hop]| (self.step)(z, Interval::whole(hop)))
    }

    /// The states at each of the `times`, `[rows, times, width]`, from `states` at time `from`.
    pub fn visit(&self, states: &Tensor, from: f64, times: &[f64], rng: &mut Stream) -> Result<Tensor> {
        let leg = |(&from, &to): (&f64, &f64)| Ok((count(to - from, self.longest)?, [from, to]));
        let legs = [from].iter().chain(times).zip(times).map(leg).collect::<Result<Vec<_>>>()?;
        let (mut states, mut parts) = (states.clone(), Vec::new());
        for alike in legs.chunk_by(|a, b| a.0 == b.0 && a.0 <= FEW) {
            let part = match *alike {
                [(_, [from, to])] => self.cross(&states, from..to, rng)?.unsqueeze(1)?,
                _ => {
                    let hops = alike.iter().flat_map(|(_, [from, to])| [(to - from) as f32, *from as f32]);
                    self.scan(&states, &from_rows(hops.collect(), 2)?, alike[0].0, rng)?
                }
            };
            states = part.get_on_dim(1, alike.len() - 1)?;
            parts.push(part);
        }
        Ok(Tensor::cat(&parts, 1)?)
    }

    /// As [`Self::visit`], but in whole steps, with the states at `times` interpolated linearly between them.
    pub fn interpolate(&self, states: &Tensor, from: f64, times: &[f64], rng: &mut Stream) -> Result<Tensor> {
        let step_count = count(times[times.len() - 1] - from, self.longest)?;
        let grid: Vec<f64> = (1..=step_count).map(|step| from + step as f64 * self.longest).collect();
        let path = Tensor::cat(&[&states.unsqueeze(1)?, &self.visit(states, from, &grid, rng)?], 1)?.contiguous()?;
        let positions = times.iter().map(|time| (time - from) / self.longest);
        let find_index = |position: f64| (position as usize).min(step_count - 1);
        let select_states = |offset: usize| {
            let indices = positions.clone().map(|position| (find_index(position) + offset) as u32);
            path.index_select(&Tensor::from_iter(indices, path.device())?, 1)
        };
        let fractions = positions.clone().map(|position| (position - find_index(position) as f64) as f32);
        let inputs = [&select_states(0)?, &select_states(1)?, &from_rows(fractions.collect(), 1)?];
        fused::map(self.weights, inputs, None, |[before, after, fraction]| before + fraction * (after - before))
    }

    /// Operations to carry one state of `width` numbers across `gap`.
    pub fn flops(&self, width: usize, gap: f64) -> Result<usize> {
        Ok(fused::flops([width, 2], |[z, hop]| (self.step)(z, Interval::whole(hop)))? * count(gap, self.longest)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpolation_joins_whole_euler_steps_by_straight_lines() {
        let start = from_rows(vec![1.0], 1).unwrap();
        let step = |z: Expr, over: Interval| z - z * over.h;
        let integrator = Integrator { weights: &start.flatten_all().unwrap(), longest: 0.5, step };
        let path = integrator.interpolate(&start, 2.0, &[2.25, 2.5, 2.75, 3.0], &mut Stream::new(0)).unwrap();
        assert_eq!(to_vec(&path).unwrap(), [0.75, 0.5, 0.375, 0.25]);
    }

    #[test]
    fn a_rotation_is_followed_over_even_and_uneven_gaps() {
        let (start, times) = (from_rows(vec![1.0, 0.0], 2).unwrap(), [0.1, 0.2, 0.3, 0.55, 1.0, 3.0]);
        let step = |z, over| runge_kutta(|z| Expr::join(&[z.at(1), -z.at(0)]), z, over);
        let integrator = Integrator { weights: &start.flatten_all().unwrap(), longest: 0.1, step };
        let path = to_vec(&integrator.visit(&start, 0.0, &times, &mut Stream::new(0)).unwrap()).unwrap();
        for (z, t) in path.chunks(2).zip(times) {
            assert!((f64::from(z[0]) - t.cos()).hypot(f64::from(z[1]) + t.sin()) < 1e-5, "{z:?} at {t}");
        }
    }
}
