//! The experiments' public data: checked downloads, motion capture, Moving MNIST, and irregular panels.

mod array_file;
mod download;
pub mod irregular;
mod manifest;
mod mnist;
mod mocap;

pub use array_file::ArrayFile;
pub use manifest::{Entry, Manifest};
pub use mnist::{Digits, clip};
pub use mocap::{Motion, Skeleton};
