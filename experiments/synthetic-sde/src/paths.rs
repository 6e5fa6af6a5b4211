//! Simulated paths, cached as HDF5 files with `times` [paths, rows] and `values` [paths, rows, dim].

use std::path::Path;

use anyhow::Result;
use nsf_base::sha256;
use nsf_core::Stream;
use nsf_data::{Array, write_hdf5};
use nsf_datasets::ArrayFile;
use nsf_sde::systems::{System, simulate};

/// Raise it when a change to the simulation or the scoring changes the results.
pub const VERSION: u32 = 1;

pub struct Paths {
    pub times: Array<f64>,
    pub values: Array<f64>,
}

/// Where paths are cached, and the settings that they follow from.
#[derive(Clone, Copy)]
pub struct Cache<'a> {
    pub directory: Option<&'a Path>,
    pub settings: &'a dyn std::fmt::Debug,
}

impl Paths {
    /// `count` paths of `rows` states. `name` alone seeds them, so every job sees the same ones.
    pub fn new(
        name: &str,
        system: &dyn System,
        [count, rows]: [usize; 2],
        gap: impl Fn(&mut Stream) -> f64 + Sync,
        cache: Cache,
    ) -> Result<Self> {
        let hash = sha256(format!("{VERSION} {:?}", cache.settings).as_bytes());
        let path = cache.directory.map(|directory| directory.join(format!("{name}-{}.h5", &hash[..12])));
        let read = |path: &Path| {
            ArrayFile::open(path).and_then(|file| Ok(Self { times: file.read("times")?, values: file.read("values")? }))
        };
        // A cache that cannot be read is simply made again.
        if let Some(Ok(cached)) = path.as_deref().map(read) {
            return Ok(cached);
        }
        let paths = simulate(system, count, rows, gap, &Stream::new(0).named(name));
        let times = Array::new(&[count, rows], paths.iter().flat_map(|path| &path.times).copied().collect());
        let values = Array::new(&[count, rows, system.dim()], paths.into_iter().flat_map(|path| path.states).collect());
        path.map(|path| write_hdf5(&path, &[("times", &times), ("values", &values)])).transpose()?;
        Ok(Self { times, values })
    }

    pub fn count(&self) -> usize {
        self.times.shape[0]
    }

    /// One path's state at one row.
    pub fn state(&self, path: usize, row: usize) -> &[f64] {
        let dim = self.values.shape[2];
        &self.values.part(path)[row * dim..][..dim]
    }
}
