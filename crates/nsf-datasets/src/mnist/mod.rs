//! MNIST digits, and the clips in which they move.

pub mod clip;
mod digits;

pub use digits::Digits;
