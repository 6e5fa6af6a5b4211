//! Filters the same rows under several samples of the hyperparameters, a SIMD register of them at a time.
//!
//! The results have the same bits as those of one filter after another.

use nsf_base::normal::Moments;

use super::lanes::{LANE_COUNT, Lanes};
use super::{Correction, FilterState, KalmanFilter, vectorize};
use crate::model::linear::dynamics::Transition;
use crate::model::linear::innovations::VolatilityStep;
use crate::preprocess::observation::LatentInterval;

/// With fewer rows, moving the states into lanes and back costs more than it saves.
const MIN_LANE_ROWS: usize = 8;

/// The filter of one sample of the hyperparameters.
#[derive(Clone, Debug)]
pub(in crate::model::linear) struct Member {
    pub filter: KalmanFilter,
    /// V after the last row.
    pub volatility: f64,
}

/// What a member reads of one row, besides its design.
#[derive(Clone, Copy, Debug)]
pub(in crate::model::linear) struct FilterRow {
    pub dt: f64,
    pub noise_factor: f64,
    /// Of z less its location, in units of a typical change.
    pub interval: LatentInterval,
    /// There is none for a row that leaves V as it is.
    pub volatility: Option<VolatilityStep>,
}

/// What one row did to a member.
pub(in crate::model::linear) struct Update {
    /// The row's interval, standardised by the prediction.
    pub interval: LatentInterval,
    pub correction: Correction,
}

impl Member {
    /// The update for the filter's `prediction` of `row`, which the caller applies to the state.
    #[inline(always)]
    fn compute_update(&mut self, row: &FilterRow, prediction: Moments) -> Update {
        let interval = row.interval.standardise(prediction.mean, prediction.variance.sqrt());
        let correction = self.filter.compute_correction(interval, prediction.variance);
        if let Some(step) = row.volatility {
            self.volatility = step.update(step.predict(self.volatility), correction.compute_square());
        }
        Update { interval, correction }
    }

    pub fn read_row(&mut self, row: &FilterRow, design: &[f64]) -> Update {
        let prediction = self.filter.predict(row.dt, design, row.noise_factor);
        let update = self.compute_update(row, prediction);
        self.filter.apply_correction(&update.correction);
        update
    }
}

/// Rows that some members have yet to read.
#[derive(Clone, Debug, Default)]
pub(in crate::model::linear) struct PendingRows {
    rows: Vec<FilterRow>,
    /// One for each row, end to end.
    designs: Vec<f64>,
}

/// What `select` gives for each lane's member. Spare lanes repeat the last one.
fn select_lanes<'a, T>(members: &'a [Member], select: impl Fn(&'a Member) -> T) -> [T; LANE_COUNT] {
    std::array::from_fn(|lane| select(&members[lane.min(members.len() - 1)]))
}

impl PendingRows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, row: FilterRow, design: &[f64]) {
        self.rows.push(row);
        self.designs.extend(design);
    }

    fn iter_rows(&self) -> impl Iterator<Item = (&FilterRow, &[f64])> {
        let width = self.designs.len() / self.rows.len().max(1);
        self.rows.iter().enumerate().map(move |(index, row)| (row, &self.designs[index * width..][..width]))
    }

    /// Lets the `members` read all rows, and forgets those.
    pub fn flush(&mut self, members: &mut [Member]) {
        if self.rows.len() < MIN_LANE_ROWS {
            for (row, design) in self.iter_rows() {
                members.iter_mut().for_each(|member| _ = member.read_row(row, design));
            }
        } else {
            for group in members.chunks_mut(LANE_COUNT) {
                vectorize(
                    #[inline(always)]
                    || self.filter_in_lanes(group),
                );
            }
        }
        self.rows.clear();
        self.designs.clear();
    }

    #[inline(always)]
    fn filter_in_lanes(&self, members: &mut [Member]) {
        let mut state = FilterState::gather(select_lanes(members, |member| &member.filter.state));
        let mut transition = Transition::gather(select_lanes(members, |member| &member.filter.transition));
        for (row, design) in self.iter_rows() {
            let has_new_step = row.dt != members[0].filter.transition.dt;
            members.iter_mut().for_each(|member| member.filter.set_step(row.dt, row.noise_factor));
            if has_new_step {
                transition = Transition::gather(select_lanes(members, |member| &member.filter.transition));
            }
            state.predict_core(&transition);
            state.predict_coefficients(&transition, design);
            let means = state.compute_mean(design);
            let variances = state.compute_variance(design);
            let mut steps = Lanes::from(0.0);
            let mut precisions = Lanes::from(0.0);
            let mut level_variances = Lanes::from(0.0);
            for (lane, member) in members.iter_mut().enumerate() {
                let prediction = member.filter.add_noise(Moments { mean: means.0[lane], variance: variances.0[lane] });
                let correction = member.compute_update(row, prediction).correction;
                steps.0[lane] = correction.step;
                precisions.0[lane] = correction.precision;
                level_variances.0[lane] = correction.added_level_variance;
            }
            state.shift_mean(steps);
            state.shrink_core_covariance(precisions);
            state.shrink_coefficient_covariance(precisions);
            state.widen_level(level_variances);
        }
        for (lane, member) in members.iter_mut().enumerate() {
            member.filter.state = state.extract_lane(lane);
        }
    }
}

#[cfg(test)]
mod tests {
    use nsf_base::Stream;

    use super::*;
    use crate::model::linear::dynamics::Hyperparameters;
    use crate::model::linear::filter::CoefficientPrior;
    use crate::model::linear::innovations::Volatility;

    #[test]
    fn lanes_give_the_same_bits_as_single_filters() {
        let mut rng = Stream::new(0);
        for coefficient_count in [0, 1, 4, 5] {
            let moments = Moments { mean: 0.1, variance: 1.0 };
            let create_member = |_| {
                let mut filter = KalmanFilter::new(Hyperparameters::from_fn(|| rng.normal().exp()), moments);
                filter.extend(&vec![CoefficientPrior { moments, diffusion: rng.uniform(0.0, 0.1) }; coefficient_count]);
                Member { filter, volatility: 1.0 }
            };
            let mut members: Vec<Member> = (0..6).map(create_member).collect();
            let mut expected = members.clone();
            let mut pending = PendingRows::default();
            for index in 0..60 {
                let dt = if rng.chance(0.5) { 1.0 } else { rng.uniform(0.1, 3.0) };
                let point = rng.normal() + if index > 50 { 100.0 } else { 0.0 };
                let interval = LatentInterval { lower: point - 0.2, upper: point + 0.2, point };
                let volatility = Some(Volatility { mean: 1.0, rate: 0.1, time: 10.0 }.over(dt));
                let row = FilterRow { dt, noise_factor: dt.recip(), interval, volatility };
                let design: Vec<f64> = (0..coefficient_count).map(|_| rng.normal()).collect();
                pending.push(row, &design);
                expected.iter_mut().for_each(|member| _ = member.read_row(&row, &design));
            }
            pending.flush(&mut members);
            assert_eq!(format!("{members:?}"), format!("{expected:?}"));
        }
    }
}
