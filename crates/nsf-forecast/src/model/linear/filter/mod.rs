//! A robust Kalman filter on the core state and on regression coefficients, which are random walks.
//!
//! ```text
//! (e, r) = mean and variance of N(0, 1) on the observed interval, standardised by the predictive mean and variance F
//! F′ = F + R·max((e/3.5)² − 1, 0),      x += P·h·e·√F/F′,      P −= (1 − r)·P·h·hᵀ·P/F′
//! ```
//!
//! So an outlier counts as observation noise. Three in a row with one sign widen the level's variance instead.

pub(super) mod ensemble;
pub(super) mod lanes;

use nsf_base::normal::{Moments, Truncated};

use self::lanes::{LANE_COUNT, Lanes, Number};
use super::dynamics::{CORE_SIZE, CoreVector, DRIFT, Hyperparameters, LOADINGS, Transition};
use crate::preprocess::observation::LatentInterval;

const NOISE_FLOOR: f64 = 1e-6;
const OUTLIER_THRESHOLD: f64 = 3.5;

/// The prior of one regression coefficient.
#[derive(Clone, Copy, Debug)]
pub(super) struct CoefficientPrior {
    pub moments: Moments,
    /// Its variance for a unit of time.
    pub diffusion: f64,
}

/// The step that an observation made: x += P·h·`step`, P −= P·h·hᵀ·P·`precision`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Correction {
    pub step: f64,
    pub precision: f64,
    /// The standardised innovation.
    pub innovation: Moments,
    /// F′ − F
    pub added_noise: f64,
    /// What a run of outliers added to the level's variance afterwards.
    pub added_level_variance: f64,
}

impl Correction {
    /// The mean of e².
    pub fn compute_square(&self) -> f64 {
        self.innovation.mean.powi(2) + self.innovation.variance
    }
}

/// The mean and the covariance P of the core and the coefficients.
#[derive(Clone, Debug)]
pub(super) struct FilterState<T = f64> {
    core: CoreVector<T>,
    pub coefficients: Vec<T>,
    diffusions: Vec<T>,
    core_covariance: [CoreVector<T>; CORE_SIZE],
    /// Of each coefficient with the core.
    cross_covariance: Vec<CoreVector<T>>,
    coefficient_covariance: Vec<T>,
    /// P·h, after a prediction.
    pub core_gain: CoreVector<T>,
    pub coefficient_gain: Vec<T>,
}

#[derive(Clone, Debug)]
pub(super) struct KalmanFilter {
    pub parameters: Hyperparameters,
    pub transition: Transition,
    pub state: FilterState,
    /// R, as scaled for the last prediction.
    noise: f64,
    recent_innovations: [f64; 2],
}

#[inline(always)]
pub(super) fn dot<T: Number>(a: &[T], b: &[f64]) -> T {
    a.iter().zip(b).fold(T::from(-0.0), |sum, (&a, &b)| sum + a * b.into())
}

/// y += factor·x
#[inline(always)]
pub(super) fn add_scaled<T: Number>(y: &mut [T], factor: T, x: &[T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = *y + factor * x;
    }
}

/// The sum of the observed core states.
#[inline(always)]
pub(super) fn observe_core<T: Number>(x: &CoreVector<T>) -> T {
    x[0] + x[3] + x[4]
}

/// Runs `work` compiled for the widest vector instructions. It uses no fused multiply-add, so the results are the same.
#[inline(always)]
pub(super) fn vectorize<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

impl<T: Number> FilterState<T> {
    #[inline(always)]
    pub fn predict_core(&mut self, transition: &Transition<T>) {
        self.core = transition.apply(self.core);
        transition.propagate_covariance(&mut self.core_covariance);
        for (gain, row) in self.core_gain.iter_mut().zip(&self.core_covariance) {
            *gain = observe_core(row);
        }
    }

    /// It follows [`Self::predict_core`].
    #[inline(always)]
    pub fn predict_coefficients(&mut self, transition: &Transition<T>, design: &[f64]) {
        let count = self.coefficients.len();
        if count == 0 {
            return;
        }
        for ((cross, gain), &x) in self.cross_covariance.iter_mut().zip(&mut self.coefficient_gain).zip(design) {
            *cross = transition.apply(*cross);
            *gain = observe_core(cross);
            add_scaled(&mut self.core_gain, x.into(), cross);
        }
        for (i, &diffusion) in self.diffusions.iter().enumerate() {
            let variance = &mut self.coefficient_covariance[i * (count + 1)];
            *variance = *variance + diffusion * transition.dt;
        }
        // Two rows at a time halve the passes over the gain. A harmonic has two.
        let mut pairs = self.coefficient_covariance.chunks_exact(2 * count);
        for (rows, x) in pairs.by_ref().zip(design.as_chunks::<2>().0) {
            let (first, second) = rows.split_at(count);
            for ((gain, &first), &second) in self.coefficient_gain.iter_mut().zip(first).zip(second) {
                *gain = *gain + (T::from(x[0]) * first + T::from(x[1]) * second);
            }
        }
        add_scaled(&mut self.coefficient_gain, design[count - 1].into(), pairs.remainder());
    }

    /// hᵀ·x
    #[inline(always)]
    pub fn compute_mean(&self, design: &[f64]) -> T {
        observe_core(&self.core) + dot(&self.coefficients, design)
    }

    /// hᵀ·P·h, after a prediction.
    #[inline(always)]
    pub fn compute_variance(&self, design: &[f64]) -> T {
        observe_core(&self.core_gain) + dot(&self.coefficient_gain, design)
    }

    /// x += P·h·`step`
    #[inline(always)]
    pub fn shift_mean(&mut self, step: T) {
        add_scaled(&mut self.core, step, &self.core_gain);
        add_scaled(&mut self.coefficients, step, &self.coefficient_gain);
    }

    #[inline(always)]
    fn scale_core_gain(&self, factor: T) -> CoreVector<T> {
        let mut scaled = self.core_gain;
        for gain in &mut scaled {
            *gain = *gain * factor;
        }
        scaled
    }

    /// P −= P·h·hᵀ·P·`precision`, in the block of the core.
    #[inline(always)]
    pub fn shrink_core_covariance(&mut self, precision: T) {
        let core_gain = self.scale_core_gain(precision.sqrt());
        for (row, gain) in self.core_covariance.iter_mut().zip(core_gain) {
            add_scaled(row, -gain, &core_gain);
        }
    }

    /// The same, in the rows of the coefficients.
    #[inline(always)]
    pub fn shrink_coefficient_covariance(&mut self, precision: T) {
        let root = precision.sqrt();
        let core_gain = self.scale_core_gain(root);
        let count = self.coefficients.len().max(1);
        let rows = self.coefficient_covariance.chunks_exact_mut(count).zip(&mut self.cross_covariance);
        for ((row, cross), &gain) in rows.zip(&self.coefficient_gain) {
            add_scaled(cross, -gain * root, &core_gain);
            add_scaled(row, -gain * precision, &self.coefficient_gain);
        }
    }

    #[inline(always)]
    pub fn widen_level(&mut self, variance: T) {
        self.core_covariance[0][0] = self.core_covariance[0][0] + variance;
    }

    /// The state of the same size whose numbers `convert` gives for these, in a fixed order.
    fn map_numbers<U>(&self, mut convert: impl FnMut(T) -> U) -> FilterState<U> {
        FilterState {
            core: self.core.map(&mut convert),
            coefficients: self.coefficients.iter().copied().map(&mut convert).collect(),
            diffusions: self.diffusions.iter().copied().map(&mut convert).collect(),
            core_covariance: self.core_covariance.map(|row| row.map(&mut convert)),
            cross_covariance: self.cross_covariance.iter().map(|row| row.map(&mut convert)).collect(),
            coefficient_covariance: self.coefficient_covariance.iter().copied().map(&mut convert).collect(),
            core_gain: self.core_gain.map(&mut convert),
            coefficient_gain: self.coefficient_gain.iter().copied().map(&mut convert).collect(),
        }
    }
}

impl FilterState<Lanes> {
    /// With one of the `sources`, which have one size, in each lane.
    pub fn gather(sources: [&FilterState; LANE_COUNT]) -> Self {
        let mut numbers = sources.map(|source| {
            let mut numbers = Vec::new();
            source.map_numbers(|number| numbers.push(number));
            numbers.into_iter()
        });
        sources[0].map_numbers(|_| Lanes(numbers.each_mut().map(|lane| lane.next().expect("the sizes are equal"))))
    }

    pub fn extract_lane(&self, lane: usize) -> FilterState {
        self.map_numbers(|lanes| lanes.0[lane])
    }
}

impl KalmanFilter {
    /// Starts with the level at 0, and with no coefficient.
    pub fn new(parameters: Hyperparameters, drift: Moments) -> Self {
        let cycle = parameters.compute_cycle_covariance();
        let variances = [
            parameters.initial_level,
            drift.variance,
            parameters.slope,
            parameters.reverting,
            cycle.first,
            cycle.second,
        ];
        let mut core_covariance = [[0.0; CORE_SIZE]; CORE_SIZE];
        variances.into_iter().enumerate().for_each(|(i, variance)| core_covariance[i][i] = variance);
        core_covariance[4][5] = cycle.cross;
        core_covariance[5][4] = cycle.cross;
        Self {
            transition: Transition::new(&parameters, 0.0),
            parameters,
            state: FilterState {
                core: [0.0, drift.mean, 0.0, 0.0, 0.0, 0.0],
                coefficients: Vec::new(),
                diffusions: Vec::new(),
                core_covariance,
                cross_covariance: Vec::new(),
                coefficient_covariance: Vec::new(),
                core_gain: [0.0; CORE_SIZE],
                coefficient_gain: Vec::new(),
            },
            noise: 0.0,
            recent_innovations: [0.0; 2],
        }
    }

    /// Appends coefficients that are independent of the state so far.
    pub fn extend(&mut self, priors: &[CoefficientPrior]) {
        let old_count = self.state.coefficients.len();
        let count = old_count + priors.len();
        let mut covariance = vec![0.0; count * count];
        for (i, row) in covariance.chunks_exact_mut(count.max(1)).enumerate() {
            match i.checked_sub(old_count) {
                Some(new) => row[i] = priors[new].moments.variance,
                None => {
                    row[..old_count].copy_from_slice(&self.state.coefficient_covariance[i * old_count..][..old_count])
                }
            }
        }
        self.state.coefficient_covariance = covariance;
        self.state.coefficients.extend(priors.iter().map(|prior| prior.moments.mean));
        self.state.diffusions.extend(priors.iter().map(|prior| prior.diffusion));
        self.state.cross_covariance.resize(count, [0.0; CORE_SIZE]);
        self.state.coefficient_gain.resize(count, 0.0);
    }

    pub fn get_level(&self) -> Moments {
        Moments { mean: self.state.core[0], variance: self.state.core_covariance[0][0] }
    }

    /// P·h for the core and then the coefficients, after [`Self::predict`].
    pub fn iter_gains(&self) -> impl Iterator<Item = f64> {
        self.state.core_gain.iter().chain(&self.state.coefficient_gain).copied()
    }

    /// Adds the prior's uncertainty to the drift again.
    pub fn reopen_drift(&mut self) {
        self.state.core_covariance[DRIFT][DRIFT] += self.parameters.drift;
    }

    /// Before the first row, narrows the prior of the level, and adds a transient to the mean-reverting state.
    pub fn set_initial_variances(&mut self, max_level_variance: f64, transient_variance: f64) {
        self.state.core_covariance[0][0] = self.state.core_covariance[0][0].min(max_level_variance);
        self.state.core_covariance[3][3] += transient_variance;
    }

    /// The drift, then each coefficient.
    pub fn get_static_mean(&self, index: usize) -> f64 {
        index.checked_sub(1).map_or(self.state.core[DRIFT], |index| self.state.coefficients[index])
    }

    /// With the indices of [`Self::get_static_mean`].
    pub fn get_static_covariance(&self, i: usize, j: usize) -> f64 {
        match (i.checked_sub(1), j.checked_sub(1)) {
            (Some(i), Some(j)) => self.state.coefficient_covariance[i * self.state.coefficients.len() + j],
            (Some(index), None) | (None, Some(index)) => self.state.cross_covariance[index][DRIFT],
            (None, None) => self.state.core_covariance[DRIFT][DRIFT],
        }
    }

    /// The distribution of z after `dt`, as [`Self::predict`] gives it, with no change to the state.
    pub fn look_ahead(&self, dt: f64, design: &[f64], noise_factor: f64) -> Moments {
        let transition = if dt == self.transition.dt { self.transition } else { Transition::new(&self.parameters, dt) };
        let loadings = transition.apply_transposed(LOADINGS);
        let mut variance = transition.compute_observed_noise();
        variance +=
            self.state.core_covariance.iter().zip(loadings).map(|(row, x)| x * dot(row, &loadings)).sum::<f64>();
        let count = self.state.coefficients.len();
        if count > 0 {
            let mut product = vec![0.0; count];
            vectorize(
                #[inline(always)]
                || {
                    for (i, (row, &x)) in self.state.coefficient_covariance.chunks_exact(count).zip(design).enumerate()
                    {
                        add_scaled(&mut product[..i], 2.0 * x, row);
                        product[i] += x * (row[i] + self.state.diffusions[i] * dt)
                            + 2.0 * dot(&self.state.cross_covariance[i], &loadings);
                    }
                },
            );
            variance += dot(&product, design);
        }
        Moments {
            mean: dot(&self.state.core, &loadings) + dot(&self.state.coefficients, design),
            variance: variance.max(0.0) + self.parameters.noise * noise_factor + NOISE_FLOOR,
        }
    }

    /// Prepares the transition over `dt`, and multiplies R by `noise_factor`.
    #[inline(always)]
    pub fn set_step(&mut self, dt: f64, noise_factor: f64) {
        if dt != self.transition.dt {
            self.transition = Transition::new(&self.parameters, dt);
        }
        self.noise = self.parameters.noise * noise_factor + NOISE_FLOOR;
    }

    /// The distribution of z, from that of the observed part of the state.
    #[inline(always)]
    pub fn add_noise(&self, Moments { mean, variance }: Moments) -> Moments {
        Moments { mean, variance: variance.max(0.0) + self.noise }
    }

    /// Moves the state forward by `dt`, and returns the distribution of z there. R is multiplied by `noise_factor`.
    #[inline]
    pub fn predict(&mut self, dt: f64, design: &[f64], noise_factor: f64) -> Moments {
        self.set_step(dt, noise_factor);
        self.state.predict_core(&self.transition);
        if !self.state.coefficients.is_empty() {
            vectorize(
                #[inline(always)]
                || self.state.predict_coefficients(&self.transition, design),
            );
        }
        self.add_noise(Moments { mean: self.state.compute_mean(design), variance: self.state.compute_variance(design) })
    }

    /// P −= P·h·hᵀ·P·`precision`
    #[inline]
    pub fn shrink_covariance(&mut self, precision: f64) {
        self.state.shrink_core_covariance(precision);
        if !self.state.coefficients.is_empty() {
            vectorize(
                #[inline(always)]
                || self.state.shrink_coefficient_covariance(precision),
            );
        }
    }

    /// The step for an interval that is standardised by the last prediction, whose variance is `variance`.
    #[inline(always)]
    pub fn compute_correction(&mut self, interval: LatentInterval, variance: f64) -> Correction {
        let innovation = Truncated::new(interval.lower, interval.upper).moments();
        let e = innovation.mean;
        let added_noise = self.noise * ((e / OUTLIER_THRESHOLD).powi(2) - 1.0).max(0.0);
        let inflated = variance + added_noise;
        let [last, second_last] = self.recent_innovations;
        let excess = e.min(last).min(second_last).max(-e.max(last).max(second_last)) - OUTLIER_THRESHOLD;
        self.recent_innovations = [e, last];
        Correction {
            step: e * variance.sqrt() / inflated,
            precision: (1.0 - innovation.variance) / inflated,
            innovation,
            added_noise,
            added_level_variance: excess.clamp(0.0, 1e4).powi(2) * variance,
        }
    }

    #[inline]
    pub fn apply_correction(&mut self, correction: &Correction) {
        self.state.shift_mean(correction.step);
        self.shrink_covariance(correction.precision);
        self.state.widen_level(correction.added_level_variance);
    }

    /// Conditions on an interval that is standardised by the last prediction, whose variance is `variance`.
    #[inline]
    pub fn update(&mut self, interval: LatentInterval, variance: f64) -> Correction {
        let correction = self.compute_correction(interval, variance);
        self.apply_correction(&correction);
        correction
    }
}
