//! Adam with clipping and decoupled weight decay, in one pass over flat memory.
//!
//! ```text
//! g ← g · min(1, clip / ‖g‖)      m ← β₁m + (1 − β₁)g      v ← β₂v + (1 − β₂)g²
//! w ← w − rate · (m̂ / (√v̂ + ε) + decay · w)
//! ```

use pulp::Arch;

use crate::backend::cpu::{simd, worker_pool};

pub(super) const BETA_1: f32 = 0.9;
pub(super) const BETA_2: f32 = 0.999;
pub(super) const EPSILON: f32 = 1e-8;
/// Threads take this many weights at a time.
const CHUNK_SIZE: usize = 1 << 13;

/// The numbers that may differ from update to update.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub rate: f64,
    pub clip: f64,
    pub decay: f64,
    /// 1 for the first update of these weights.
    pub count: usize,
    pub norm: f64,
}

/// ‖g‖. It is not finite if any entry is not.
pub(crate) fn compute_norm(arch: Arch, gradient: &[f32]) -> f64 {
    let threads = worker_pool::choose_thread_count(8 * gradient.len());
    worker_pool::map(threads, gradient.chunks(CHUNK_SIZE), |chunk| sum_squares(arch, chunk)).iter().sum::<f64>().sqrt()
}

fn sum_squares(arch: Arch, gradient: &[f32]) -> f64 {
    simd::vectorized(
        arch,
        #[inline(always)]
        || {
            // Separate sums vectorise, and keep one order on every processor.
            let mut sums = [0f64; 32];
            let (blocks, rest) = gradient.as_chunks::<32>();
            for block in blocks {
                for (sum, &g) in sums.iter_mut().zip(block) {
                    *sum += f64::from(g) * f64::from(g);
                }
            }
            rest.iter().map(|&g| f64::from(g).powi(2)).chain(sums).sum()
        },
    )
}

/// The same range of the four vectors that an update reads and writes.
pub(crate) struct Vectors<'a> {
    pub gradient: &'a mut [f32],
    pub weights: &'a mut [f32],
    pub first_moment: &'a mut [f32],
    pub second_moment: &'a mut [f32],
}

/// Updates the weights and the two moments, and leaves the gradient at zero.
pub(crate) fn apply_update(arch: Arch, update: Update, vectors: Vectors) {
    let Vectors { gradient, weights, first_moment: first, second_moment: second } = vectors;
    let scale = (update.clip / update.norm).min(1.0) as f32;
    let unbias = |beta: f32| 1.0 / (1.0 - f64::from(beta).powf(update.count as f64));
    let rate = (update.rate * unbias(BETA_1)) as f32;
    let unbias_second = unbias(BETA_2) as f32;
    let decay_factor = (1.0 - update.rate * update.decay) as f32;
    let threads = worker_pool::choose_thread_count(32 * weights.len());
    let [gradient, weights, first, second] = [gradient, weights, first, second].map(|all| all.chunks_mut(CHUNK_SIZE));
    worker_pool::map(
        threads,
        weights.zip(first).zip(second).zip(gradient),
        |(((weights, first), second), gradient)| {
            simd::vectorized(
                arch,
                #[inline(always)]
                move || {
                    for (((w, m), v), g) in weights.iter_mut().zip(first).zip(second).zip(gradient) {
                        let g = std::mem::take(g) * scale;
                        *m = flush_to_zero(BETA_1 * *m + (1.0 - BETA_1) * g);
                        *v = flush_to_zero(BETA_2 * *v + (1.0 - BETA_2) * g * g);
                        *w = decay_factor * *w - rate * *m / ((*v * unbias_second).sqrt() + EPSILON);
                    }
                },
            );
        },
    );
}

/// The moments of an unused weight would otherwise decay into subnormal numbers, which are slow.
#[inline(always)]
fn flush_to_zero(x: f32) -> f32 {
    if x.abs() < 1e-30 { 0.0 } else { x }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_updates_match_a_calculation_by_hand() {
        let (mut w, mut m, mut v) = ([1.0, 2.0], [0.0; 2], [0.0; 2]);
        // The first gradient is clipped to (0.6, −0.8). A first step always has the size of the rate.
        for (count, mut g) in [(1, [3.0, -4.0]), (2, [0.0, 0.5])] {
            let update = Update { rate: 0.1, clip: 1.0, decay: 0.0, count, norm: compute_norm(Arch::default(), &g) };
            let vectors = Vectors { gradient: &mut g, weights: &mut w, first_moment: &mut m, second_moment: &mut v };
            apply_update(Arch::default(), update, vectors);
            assert_eq!(g, [0.0; 2]);
        }
        let second = |first: f32, now: f32| {
            (0.09 * first + 0.1 * now) / 0.19 / ((0.000_999 * first * first + 0.001 * now * now) / 0.001_999).sqrt()
        };
        assert!((w[0] - (0.9 - 0.1 * second(0.6, 0.0))).abs() < 1e-5, "{w:?}");
        assert!((w[1] - (2.1 - 0.1 * second(-0.8, 0.5))).abs() < 1e-5, "{w:?}");
    }
}
