//! The linear map W from the innovations e that generate a path to the innovations ν of its observed values.
//!
//! One filter reads the path at every row, as in a forecast. Another reads it only where the variable is observed.
//! δ is the difference of their states, and v the path's distance from the second filter's prediction.
//!
//! ```text
//! δ ← A·δ,      v = hᵀδ + √F·e,      δ += (P·h/√F)·e − (P′·h/F′)·v,      ν = v/√F′ at an observed row
//! ```
//!
//! Both e and ν are standard normal, so W·Wᵀ = I, and Wᵀν is the mean of e given the observations.

use std::array::from_fn;

use crate::model::linear::dynamics::{CORE_SIZE, CoreVector, LOADINGS, Transition};
use crate::model::linear::filter::{Correction, KalmanFilter, vectorize};

/// The number of paths that are processed together.
pub(super) const LANE_COUNT: usize = 16;
pub(super) type Lanes = [f64; LANE_COUNT];

struct Step {
    transition: Transition,
    /// √F
    path_sd: f64,
    /// 1/√F′, or 0 where the variable is not observed.
    inverse_sd: f64,
}

/// What one row does to one state.
#[derive(Clone, Copy)]
struct Gain {
    /// h
    loading: f64,
    /// P·h/√F
    path: f64,
    /// P′·h/F′, or 0 where the variable is not observed.
    observed: f64,
}

/// W for one variable. Its vectors are `[rows, lanes]`.
pub(super) struct InnovationMap {
    /// The filter that reads every row. Only its covariance is used.
    filter: KalmanFilter,
    steps: Vec<Step>,
    /// `[rows, states]`
    gains: Vec<Gain>,
}

#[inline(always)]
fn transform_core(states: &mut [Lanes], transform: impl Fn(CoreVector) -> CoreVector) {
    let core = states.first_chunk_mut::<CORE_SIZE>().expect("the core comes first");
    for lane in 0..LANE_COUNT {
        let transformed = transform(from_fn(|state| core[state][lane]));
        core.iter_mut().zip(transformed).for_each(|(state, value)| state[lane] = value);
    }
}

#[inline(always)]
fn add_lanes(y: &mut Lanes, factor: f64, x: &Lanes) {
    *y = from_fn(|lane| y[lane] + factor * x[lane]);
}

impl InnovationMap {
    /// The map of no rows. Both filters start as `filter`.
    pub fn new(filter: KalmanFilter) -> Self {
        Self { filter, steps: Vec::new(), gains: Vec::new() }
    }

    fn count_states(&self) -> usize {
        CORE_SIZE + self.filter.state.coefficients.len()
    }

    /// Appends the row that `observer` has just predicted. `correction` is its update there, or the default for none.
    pub fn push_row(&mut self, observer: &KalmanFilter, correction: Correction, design: &[f64], noise_factor: f64) {
        let transition = observer.transition;
        let variance = self.filter.predict(transition.dt, design, noise_factor).variance + correction.added_noise;
        let path_sd = variance.sqrt();
        let loadings = LOADINGS.iter().chain(design);
        let gains = loadings.zip(self.filter.iter_gains()).zip(observer.iter_gains());
        self.gains.extend(gains.map(|((&loading, path), observed)| Gain {
            loading,
            path: path / path_sd,
            observed: observed * correction.precision,
        }));
        self.steps.push(Step { transition, path_sd, inverse_sd: correction.precision.sqrt() });
        self.filter.shrink_covariance(variance.recip());
        self.filter.state.widen_level(correction.added_level_variance);
    }

    #[inline(always)]
    fn run_forward(&self, vector: &mut [f64], get_factor: impl Fn(&Step) -> f64) {
        let mut states = vec![[0.0; LANE_COUNT]; self.count_states()];
        let rows = self.steps.iter().zip(self.gains.chunks_exact(states.len()));
        vectorize(
            #[inline(always)]
            || {
                for ((step, gains), entry) in rows.zip(vector.as_chunks_mut::<LANE_COUNT>().0) {
                    transform_core(&mut states, |core| step.transition.apply(core));
                    let innovation = *entry;
                    let mut deviation = innovation.map(|e| step.path_sd * e);
                    for (state, gain) in states.iter().zip(gains) {
                        add_lanes(&mut deviation, gain.loading, state);
                    }
                    for (state, gain) in states.iter_mut().zip(gains) {
                        add_lanes(state, gain.path, &innovation);
                        add_lanes(state, -gain.observed, &deviation);
                    }
                    *entry = deviation.map(|v| get_factor(step) * v);
                }
            },
        );
    }

    /// Replaces e by ν = W·e, which is 0 where the variable is not observed.
    pub fn apply(&self, vector: &mut [f64]) {
        self.run_forward(vector, |step| step.inverse_sd);
    }

    /// Replaces e by v.
    pub fn convert_to_deviations(&self, vector: &mut [f64]) {
        self.run_forward(vector, |_| 1.0);
    }

    /// Replaces ν by Wᵀν.
    pub fn apply_transposed(&self, vector: &mut [f64]) {
        let mut states = vec![[0.0; LANE_COUNT]; self.count_states()];
        let rows = self.steps.iter().zip(self.gains.chunks_exact(states.len()));
        vectorize(
            #[inline(always)]
            || {
                for ((step, gains), entry) in rows.zip(vector.as_chunks_mut::<LANE_COUNT>().0).rev() {
                    let mut deviation = entry.map(|nu| step.inverse_sd * nu);
                    let mut innovation = [0.0; LANE_COUNT];
                    for (state, gain) in states.iter().zip(gains) {
                        add_lanes(&mut deviation, -gain.observed, state);
                        add_lanes(&mut innovation, gain.path, state);
                    }
                    for (state, gain) in states.iter_mut().zip(gains) {
                        add_lanes(state, gain.loading, &deviation);
                    }
                    transform_core(&mut states, |core| step.transition.apply_transposed(core));
                    add_lanes(&mut innovation, step.path_sd, &deviation);
                    *entry = innovation;
                }
            },
        );
    }
}
