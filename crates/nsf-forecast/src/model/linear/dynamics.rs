//! The linear SDE of the core state, and its exact transition over any time step Δ.
//!
//! ```text
//! z = level + u + c₁ + regression + noise
//! level′ = level + drift·Δ + B·slope,   slope′ = φ·slope,   φ = exp(−λΔ),   B = (1 − φ)/λ
//! u′ = exp(−Δ/τᵤ)·u                                       an Ornstein–Uhlenbeck process
//! c′ = exp(−Δ/τ)·rotation(ωΔ)·c,   Q = S − A·S·Aᵀ          a damped cycle with stationary covariance S
//! ```
//!
//! Time is in typical steps, and z in units of a typical change.

use std::f64::consts::TAU;

use super::filter::lanes::{LANE_COUNT, Lanes, Number};

/// The level, the drift, the slope, u, and the cycle's two coordinates.
pub(super) const CORE_SIZE: usize = 6;
pub(super) const DRIFT: usize = 1;
pub(super) type CoreVector<T = f64> = [T; CORE_SIZE];
/// Which core states are observed.
pub(super) const LOADINGS: CoreVector = [1.0, 0.0, 0.0, 1.0, 1.0, 0.0];

/// Defines a struct of hyperparameters with its conversions, so that their order is written once.
macro_rules! hyperparameters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A value for each hyperparameter but the seasons' diffusions. Those without a comment are variances.
        #[derive(Clone, Copy, Debug)]
        pub(super) struct Hyperparameters<T = f64> {$($(#[$doc])* pub $name: T,)*}

        impl<T: Copy> Hyperparameters<T> {
            pub const COUNT: usize = [$(stringify!($name)),*].len();

            pub fn to_vec(self) -> Vec<T> {
                vec![$(self.$name),*]
            }

            pub fn from_fn(mut next: impl FnMut() -> T) -> Self {
                Self {$($name: next(),)*}
            }
        }
    };
}

// The order is part of the file format.
hyperparameters! {
    noise,
    /// The level's variance for a unit of time.
    level,
    drift,
    slope,
    /// 1/λ
    slope_time,
    reverting,
    /// τᵤ
    reverting_time,
    cycle,
    /// τ
    cycle_time,
    /// 2π/ω
    cycle_period,
    /// The odds that the cycle's noise enters through its hidden coordinate, which makes it smooth.
    cycle_smoothness,
    initial_level,
    control_effect,
    lagged_control_effect,
    /// The factor on the harmonics' prior variances.
    season_factor,
}

/// A symmetric 2 × 2 matrix.
#[derive(Clone, Copy, Debug)]
pub(super) struct Symmetric2<T = f64> {
    pub first: T,
    pub cross: T,
    pub second: T,
}

impl Hyperparameters {
    /// From the logarithms, which may go on with the seasons' diffusions.
    pub fn from_logs(logs: &[f64]) -> Self {
        let mut logs = logs.iter();
        Self::from_fn(|| logs.next().map_or(f64::NAN, |log| log.exp()))
    }

    /// S
    pub fn compute_cycle_covariance(&self) -> Symmetric2 {
        let damping = self.cycle_period / (TAU * self.cycle_time);
        let cross = self.cycle * damping * self.cycle_smoothness / (1.0 + self.cycle_smoothness);
        Symmetric2 { first: self.cycle, cross, second: self.cycle + 2.0 * cross * damping }
    }
}

/// A and Q.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transition<T = f64> {
    pub dt: T,
    slope_integral: T,
    slope_decay: T,
    reverting_decay: T,
    cycle_cos: T,
    cycle_sin: T,
    /// Of the level and the slope.
    trend_noise: Symmetric2<T>,
    reverting_noise: T,
    cycle_noise: Symmetric2<T>,
}

impl Transition {
    pub fn new(parameters: &Hyperparameters, dt: f64) -> Self {
        let rate = parameters.slope_time.recip();
        let slope_integral = -(-rate * dt).exp_m1() / rate;
        let slope_decay = 1.0 - rate * slope_integral;
        let reverting_decay = (-dt / parameters.reverting_time).exp();
        let cycle_decay = (-dt / parameters.cycle_time).exp();
        let (sin, cos) = (TAU * dt / parameters.cycle_period).sin_cos();
        let [c, s] = [cycle_decay * cos, cycle_decay * sin];
        let Symmetric2 { first, cross, second } = parameters.compute_cycle_covariance();
        let integrated = (dt - slope_integral - rate * slope_integral.powi(2) / 2.0).max(0.0);
        Self {
            dt,
            slope_integral,
            slope_decay,
            reverting_decay,
            cycle_cos: c,
            cycle_sin: s,
            trend_noise: Symmetric2 {
                first: parameters.level * dt + 2.0 * parameters.slope / rate * integrated,
                cross: parameters.slope * rate * slope_integral.powi(2),
                second: parameters.slope * (1.0 - slope_decay.powi(2)),
            },
            reverting_noise: parameters.reverting * (1.0 - reverting_decay.powi(2)),
            cycle_noise: Symmetric2 {
                first: first - (c * c * first + 2.0 * c * s * cross + s * s * second),
                cross: cross - (c * s * (second - first) + (c * c - s * s) * cross),
                second: second - (s * s * first - 2.0 * c * s * cross + c * c * second),
            },
        }
    }
}

impl Transition<Lanes> {
    /// With one of the `sources` in each lane.
    pub fn gather(sources: [&Transition; LANE_COUNT]) -> Self {
        let gather = |select: fn(&Transition) -> f64| Lanes(sources.map(select));
        let gather_matrix = |select: fn(&Transition) -> Symmetric2| {
            let matrices = sources.map(select);
            Symmetric2 {
                first: Lanes(matrices.map(|matrix| matrix.first)),
                cross: Lanes(matrices.map(|matrix| matrix.cross)),
                second: Lanes(matrices.map(|matrix| matrix.second)),
            }
        };
        Self {
            dt: gather(|source| source.dt),
            slope_integral: gather(|source| source.slope_integral),
            slope_decay: gather(|source| source.slope_decay),
            reverting_decay: gather(|source| source.reverting_decay),
            cycle_cos: gather(|source| source.cycle_cos),
            cycle_sin: gather(|source| source.cycle_sin),
            trend_noise: gather_matrix(|source| source.trend_noise),
            reverting_noise: gather(|source| source.reverting_noise),
            cycle_noise: gather_matrix(|source| source.cycle_noise),
        }
    }
}

impl<T: Number> Transition<T> {
    /// A·x
    #[inline(always)]
    pub fn apply(&self, [level, drift, slope, u, c1, c2]: CoreVector<T>) -> CoreVector<T> {
        [
            level + self.dt * drift + self.slope_integral * slope,
            drift,
            self.slope_decay * slope,
            self.reverting_decay * u,
            self.cycle_cos * c1 + self.cycle_sin * c2,
            self.cycle_cos * c2 - self.cycle_sin * c1,
        ]
    }

    /// Aᵀ·x
    #[inline(always)]
    pub fn apply_transposed(&self, [level, drift, slope, u, c1, c2]: CoreVector<T>) -> CoreVector<T> {
        [
            level,
            drift + self.dt * level,
            self.slope_decay * slope + self.slope_integral * level,
            self.reverting_decay * u,
            self.cycle_cos * c1 - self.cycle_sin * c2,
            self.cycle_cos * c2 + self.cycle_sin * c1,
        ]
    }

    /// A·P·Aᵀ + Q
    #[inline(always)]
    pub fn propagate_covariance(&self, covariance: &mut [CoreVector<T>; CORE_SIZE]) {
        for row in covariance.iter_mut() {
            *row = self.apply(*row);
        }
        let half = *covariance;
        for (j, row) in covariance.iter_mut().enumerate() {
            *row = self.apply([half[0][j], half[1][j], half[2][j], half[3][j], half[4][j], half[5][j]]);
        }
        for (noise, i, j) in [(self.trend_noise, 0, 2), (self.cycle_noise, 4, 5)] {
            covariance[i][i] = covariance[i][i] + noise.first;
            covariance[i][j] = covariance[i][j] + noise.cross;
            covariance[j][i] = covariance[j][i] + noise.cross;
            covariance[j][j] = covariance[j][j] + noise.second;
        }
        covariance[3][3] = covariance[3][3] + self.reverting_noise;
    }

    /// hᵀ·Q·h, for the loadings h.
    pub fn compute_observed_noise(&self) -> T {
        self.trend_noise.first + self.reverting_noise + self.cycle_noise.first
    }
}
