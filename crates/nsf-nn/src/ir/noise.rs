//! Counter-based noise: each sample is a pure function of (launch, step, node, row, element).
//!
//! ```text
//! k = threefry(launch key; step, node)      (a, b) = threefry(k; row, j)      j < h = ⌈width/2⌉
//! ε[j] = r·cos θ,   ε[h + j] = r·sin θ,      r = √(−2 ln u(a)),   θ = 2π·u(b)
//! ```
//!
//! So it does not depend on how a backend splits the rows, and needs no state. Threefry-2×32 with 20 rounds (Salmon
//! et al. 2011) uses only 32-bit additions, rotations and XORs, which every GPU has. `node` counts the noise nodes of
//! a trace, so it is the same in a hoisted program.

use std::f32::consts::TAU;

use crate::Stream;

/// The key of a launch, or of one of its noise nodes at one step.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NoiseKey([u32; 2]);

/// The input of a Box–Muller transform.
pub(crate) struct UniformPair {
    /// In (0, 1].
    pub uniform: f32,
    /// In [−π, π].
    pub angle: f32,
}

impl NoiseKey {
    pub fn sample(rng: &mut Stream) -> Self {
        Self([rng.bits(), rng.bits()])
    }

    /// The key as a shader takes it.
    pub fn get_words(self) -> [u32; 2] {
        self.0
    }

    pub fn derive(self, step: usize, node: u32) -> Self {
        Self(self.encrypt([step as u32, node]))
    }

    #[inline(always)]
    pub fn generate_pair(self, row: u32, pair: u32) -> UniformPair {
        const UNIT: f32 = 1.0 / (1u64 << 31) as f32;
        let [a, b] = self.encrypt([row, pair]);
        UniformPair {
            uniform: ((a >> 1).cast_signed() as f32 + 0.5) * UNIT,
            angle: b.cast_signed() as f32 * (UNIT * TAU / 2.0),
        }
    }

    #[inline(always)]
    fn encrypt(self, [mut a, mut b]: [u32; 2]) -> [u32; 2] {
        let keys = [self.0[0], self.0[1], self.0[0] ^ self.0[1] ^ 0x1bd1_1bda];
        // Written out, so that a loop over counters vectorises.
        macro_rules! rounds {
            ($injection:literal $(, $rotation:literal)*) => {
                $(a = a.wrapping_add(b); b = b.rotate_left($rotation) ^ a;)*
                a = a.wrapping_add(keys[$injection % 3]);
                b = b.wrapping_add(keys[($injection + 1) % 3].wrapping_add($injection));
            };
        }
        rounds!(0);
        rounds!(1, 13, 15, 26, 6);
        rounds!(2, 17, 29, 16, 24);
        rounds!(3, 13, 15, 26, 6);
        rounds!(4, 17, 29, 16, 24);
        rounds!(5, 13, 15, 26, 6);
        [a, b]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known-answer vectors of Random123.
    #[test]
    fn threefry_matches_its_published_test_vectors() {
        assert_eq!(NoiseKey([0; 2]).encrypt([0; 2]), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(NoiseKey([u32::MAX; 2]).encrypt([u32::MAX; 2]), [0x1cb9_96fc, 0xbb00_2be7]);
        let key = NoiseKey([0x1319_8a2e, 0x0370_7344]);
        assert_eq!(key.encrypt([0x243f_6a88, 0x85a3_08d3]), [0xc492_3a9c, 0x483d_f7a0]);
    }
}
