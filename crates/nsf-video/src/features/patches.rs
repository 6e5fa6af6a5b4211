//! A frame encoder made of large matrix products, with SiLU between the layers.
//!
//! ```text
//! 8 × 8 patches 64 → 48      blocks of four 192 → 96      all 16 blocks 1536 → width → 128
//! ```

use nsf_nn::{Activation, Builder, Dense, Expr, Mlp, MlpShape, Result, Tensor, fused};

use super::Encoder;

/// Features of a frame.
const WIDTH: usize = 128;
const PATCH: usize = 48;
const BLOCK: usize = 96;
const BLOCKS: usize = 16;
/// Frames are mostly black, and SiLU halves small values.
const GAIN: f64 = 2.0;

pub struct PatchEncoder {
    patch: Dense,
    block: Dense,
    whole: Mlp,
}

impl PatchEncoder {
    pub fn new(builder: &mut Builder, hidden: usize) -> Self {
        Self {
            patch: Dense::new(builder, "frame.patch", 64, PATCH, GAIN),
            block: Dense::new(builder, "frame.block", 4 * PATCH, BLOCK, GAIN),
            whole: Mlp::new(
                builder,
                "frame.whole",
                MlpShape { inputs: BLOCKS * BLOCK, hidden: &[hidden], outputs: WIDTH },
                Activation::Silu,
                GAIN,
            ),
        }
    }
}

impl Encoder for PatchEncoder {
    fn encode(&self, weights: &Tensor, frames: &Tensor) -> Result<Tensor> {
        let count = frames.dim(0)?;
        // A block's row and column, its patch's, and the pixel's.
        let blocks = frames.reshape(&[count, 4, 2, 8, 4, 2, 8][..])?.permute([0, 1, 4, 2, 5, 3, 6].as_slice())?;
        let blocks = fused::map(weights, [&blocks.reshape((count * BLOCKS, ()))?], None, |[block]| {
            self.block.apply(Expr::join(&block.chunks::<4>().map(|patch| self.patch.apply(patch).silu()))).silu()
        })?;
        fused::map(weights, [&blocks.reshape((count, ()))?], None, |[blocks]| self.whole.apply(blocks).tanh())
    }
}
