//! What every crate of the workspace needs, with no tensor library: random streams, atomic files, checksums,
//! statistics and a parallel map.

mod cancellation;
mod checksum;
pub mod file;
pub mod normal;
mod parallel;
pub mod process;
mod random;
pub mod statistics;

pub use cancellation::CancellationToken;
pub use checksum::sha256;
pub use parallel::{build_thread_pool, map_parallel};
pub use random::Stream;
