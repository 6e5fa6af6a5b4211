//! Seeded random streams: one seed splits into independent streams, by name or by number.

use std::convert::Infallible;

use rand::{RngExt, SeedableRng, TryRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// A ChaCha stream. It implements [`rand::Rng`], so all of `rand` works on it.
///
/// ```
/// use nsf_base::Stream;
/// let seed = Stream::new(7);
/// assert_eq!(seed.named("data").normal(), seed.named("data").normal());
/// assert_ne!(seed.named("data").normal(), seed.named("weights").normal());
/// ```
#[derive(Clone, Debug)]
pub struct Stream(ChaCha8Rng);

impl Stream {
    /// The root stream of a seed.
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// The child stream with this number. It does not depend on what has been sampled so far.
    pub fn numbered(&self, number: u64) -> Self {
        let mut parent = ChaCha8Rng::from_seed(self.0.get_seed());
        // Stream 0 holds the parent's own samples.
        parent.set_stream(number.wrapping_add(1));
        Self(ChaCha8Rng::from_rng(&mut parent))
    }

    /// The child stream with this name. It does not depend on what has been sampled so far.
    pub fn named(&self, name: &str) -> Self {
        name.bytes().fold(self.numbered(u64::MAX - 1), |stream, byte| stream.numbered(byte.into()))
    }

    /// A new independent stream at each call.
    pub fn split(&mut self) -> Self {
        Self(ChaCha8Rng::from_rng(&mut self.0))
    }

    /// One sample of N(0, 1).
    #[inline]
    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    /// `count` samples of N(0, 1).
    pub fn normals(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.normal() as f32).collect()
    }

    /// One sample of the uniform distribution on `[low, high)`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.random::<f64>()
    }

    /// 32 random bits.
    pub fn bits(&mut self) -> u32 {
        self.0.random()
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.0.random::<f64>() < probability
    }

    /// One of `0..count`, each as likely. `count` must be positive.
    pub fn below(&mut self, count: usize) -> usize {
        self.0.random_range(0..count)
    }
}

impl TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}
