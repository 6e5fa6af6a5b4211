//! Motion capture: joint angles from AMC files, and skeletons from ASF files.

mod motion;
mod skeleton;

pub use motion::Motion;
pub use skeleton::Skeleton;
