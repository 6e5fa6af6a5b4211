//! Fills a tile with the normal samples that `ir::noise` defines.

use pulp::Arch;

use super::{math, vectorized};
use crate::ir::noise::{NoiseKey, UniformPair};

/// Pairs that are generated at once: enough independent registers to hide the latency of the rounds.
const BATCH: usize = 32;

/// `tile` is `[elements, lanes]`, and its first lane is the row `first_row`.
pub fn fill_noise(arch: Arch, key: NoiseKey, first_row: usize, lanes: usize, tile: &mut [f32]) {
    let (cosines, mut sines) = tile.split_at_mut((tile.len() / lanes).div_ceil(2) * lanes);
    let mut lane = 0;
    let mut pair = 0;
    for cosines in cosines.chunks_mut(BATCH) {
        let mut rows = [0; BATCH];
        let mut pairs = [0; BATCH];
        for index in 0..cosines.len() {
            rows[index] = (first_row + lane) as u32;
            pairs[index] = pair;
            lane += 1;
            if lane == lanes {
                lane = 0;
                pair += 1;
            }
        }
        let mut samples = [[0.0; BATCH]; 2];
        if cosines.len() <= 8 {
            generate::<8>(arch, key, &rows, &pairs, &mut samples);
        } else {
            generate::<BATCH>(arch, key, &rows, &pairs, &mut samples);
        }
        cosines.copy_from_slice(&samples[0][..cosines.len()]);
        let count = sines.len().min(BATCH);
        sines.split_off_mut(..count).expect("it has that many").copy_from_slice(&samples[1][..count]);
    }
}

/// Writes the first `COUNT` cosine and sine samples.
fn generate<const COUNT: usize>(
    arch: Arch,
    key: NoiseKey,
    rows: &[u32; BATCH],
    pairs: &[u32; BATCH],
    [cosines, sines]: &mut [[f32; BATCH]; 2],
) {
    vectorized(
        arch,
        #[inline(always)]
        move || {
            let mut uniforms = [0.0; COUNT];
            let mut angles = [0.0; COUNT];
            for index in 0..COUNT {
                UniformPair { uniform: uniforms[index], angle: angles[index] } =
                    key.generate_pair(rows[index], pairs[index]);
            }
            for index in 0..COUNT {
                let radius = (-2.0 * math::log(uniforms[index])).sqrt();
                cosines[index] = radius * math::cos(angles[index]);
                sines[index] = radius * math::sin(angles[index]);
            }
        },
    )
}
