//! Trains our own feature network on true clips. It shares no weights with any model.
//!
//! ```text
//! e_t       → the frame at half the size
//! static    → the sum of the two digits' images, and how many there are of each class
//! μ + s·ε   → both positions and velocities, in the better order, with 0.01·KL to N(0, I)
//! ```

use nsf_core::parts::from_rows;
use nsf_datasets::Digits;
use nsf_datasets::clip::{Clip, FRAME, PIXELS, SPRITE};
use nsf_nn::{Activation, Builder, Expr, Mlp, MlpShape, Objective, Result, Step, Stream, Tensor, Weights, fused};

use super::patches::PatchEncoder;
use super::{Encoder, FEATURES, FeatureNetwork, Heads, OWN_WIDTH, WINDOW};
use crate::pose::POSE_UNIT;
use crate::sprites::halve_image;

const WINDOWS: usize = 64;
const SMALL: usize = SPRITE * SPRITE;
/// The corner of a sprite in the middle of the frame.
const MIDDLE: f64 = (FRAME - SPRITE) as f64 / 2.0;
/// The unit of a velocity, in pixels a frame.
const SPEED: f64 = 2.0;
/// Images are scored by this times their summed squared error.
const IMAGE_WEIGHT: f64 = 0.1;

/// The network with the read-outs that train it. A [`Trainer`](nsf_nn::Trainer) runs it.
pub struct FeatureTraining<'a> {
    digits: &'a Digits,
    encoder: PatchEncoder,
    heads: Heads,
    to_frame: Mlp,
    to_digits: Mlp,
    to_motion: Mlp,
    weights: Weights,
}

impl<'a> FeatureTraining<'a> {
    /// An untrained network.
    pub fn new(digits: &'a Digits) -> Result<Self> {
        let mut builder = Builder::new(0);
        let (encoder, heads) = (PatchEncoder::new(&mut builder, OWN_WIDTH), Heads::new(&mut builder, OWN_WIDTH));
        let [to_frame, to_digits, to_motion] =
            [("to_frame", FEATURES[0], SMALL), ("to_digits", FEATURES[1], SMALL + 10), ("to_motion", FEATURES[2], 8)]
                .map(|(name, from, to)| {
                    Mlp::new(
                        &mut builder,
                        name,
                        MlpShape { inputs: from, hidden: &[256], outputs: to },
                        Activation::Silu,
                        0.3,
                    )
                });
        Ok(Self { digits, encoder, heads, to_frame, to_digits, to_motion, weights: builder.finish()? })
    }

    /// The file that [`FeatureNetwork::read`] takes.
    pub fn file(&self) -> Result<Vec<u8>> {
        FeatureNetwork::write(&self.weights.to_arrays()?)
    }
}

/// The sum of the images, the count of each class, and each digit's motion in the middle frame.
fn targets(clip: &Clip) -> impl Iterator<Item = f32> {
    let counts = (0..10).map(|class| clip.classes.iter().filter(|&&own| own == class).count() as f32);
    let motion = clip.path[WINDOW / 2]
        .map(|flight| [flight.corner.map(|p| (p - MIDDLE) / f64::from(POSE_UNIT)), flight.velocity.map(|v| v / SPEED)]);
    clip.sprites[0]
        .iter()
        .zip(&clip.sprites[1])
        .map(|(a, b)| a + b)
        .chain(counts)
        .chain(motion.into_iter().flatten().flatten().map(|x| x as f32))
}

impl Objective for FeatureTraining<'_> {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn loss(&self, _: Step, rng: &mut Stream) -> Result<Tensor> {
        let (weights, share) = (self.weights.tracked(), 1.0 / WINDOWS as f64);
        let clips: Vec<Clip> = (0..WINDOWS).map(|_| Clip::new(self.digits, WINDOW, rng.split())).collect();
        let frames = clips.iter().map(Clip::frames).collect::<Vec<_>>().concat();
        let small = from_rows(halve_image(&frames, FRAME), SMALL)?;
        let features = self.encoder.encode(weights, &from_rows(frames, PIXELS)?)?;
        let of_frames = fused::sum(weights, [&features, &small], None, |[e, small]| {
            (self.to_frame.apply(e) - small).square().sum() * (IMAGE_WEIGHT * share)
        })?;

        let targets = from_rows(clips.iter().flat_map(targets).collect(), SMALL + 18)?;
        let of_windows =
            fused::sum(weights, [&features.reshape((WINDOWS, ()))?, &targets], Some(rng), |[window, targets]| {
                let [digits, first, second] = targets.split([SMALL + 10, 4, 4]);
                let [images, counts] =
                    (self.to_digits.apply(self.heads.content(window)) - digits).square().split([SMALL, 10]);
                let [mean, sd] = self.heads.dynamics(window);
                let motion = self.to_motion.apply(mean + sd * Expr::noise(mean.width()));
                let [one, other] =
                    [[first, second], [second, first]].map(|order| -(motion - Expr::join(&order)).square().sum());
                let kl = ((mean.square() + sd.square() - 1.0) * 0.5 - sd.log()).sum();
                (images.sum() * IMAGE_WEIGHT + counts.sum() * 2.0 - one.max(other) + kl * 0.01) * share
            })?;
        Ok((of_frames + of_windows)?)
    }
}
