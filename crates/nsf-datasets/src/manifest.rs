//! Public data files: where to look for each, where to fetch it, and the checksum that it must have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nsf_base::sha256;
use serde::Deserialize;

use crate::download::{RetryPolicy, download};

/// One public file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Its SHA-256, in hexadecimal.
    pub sha256: String,
    /// Where it can be downloaded, in order of preference.
    pub addresses: Vec<String>,
    /// The terms of its use.
    pub licence: String,
    /// The words that its makers ask for.
    pub credit: String,
}

/// Public files by their path under a data directory.
#[derive(Clone, Debug, Deserialize)]
pub struct Manifest(BTreeMap<String, Entry>);

impl Manifest {
    /// The files of the paper's experiments.
    pub fn public() -> Result<Self> {
        Self::parse(include_str!("../manifest.yaml"))
    }

    /// Reads a manifest's YAML.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(serde_yaml::from_str(text)?)
    }

    /// The entry of one file.
    pub fn entry(&self, name: &str) -> Result<&Entry> {
        self.0.get(name).with_context(|| format!("the manifest does not list {name}"))
    }

    /// The names of the files that start with `prefix`, sorted.
    pub fn list_files(&self, prefix: &str) -> Vec<&str> {
        self.0.keys().map(String::as_str).filter(|name| name.starts_with(prefix)).collect()
    }

    /// A file's path and checked bytes, from `NSF_DATA_DIR`, else from `datasets/`, else downloaded to there.
    pub fn fetch_file(&self, name: &str) -> Result<(PathBuf, Vec<u8>)> {
        let chosen = std::env::var_os("NSF_DATA_DIR").filter(|directory| !directory.is_empty()).map(PathBuf::from);
        self.fetch_file_from(name, chosen.as_deref(), Path::new("datasets"))
    }

    /// As [`Self::fetch_file`], with the two directories given.
    pub fn fetch_file_from(&self, name: &str, chosen: Option<&Path>, downloads: &Path) -> Result<(PathBuf, Vec<u8>)> {
        let (entry, target) = (self.entry(name)?, downloads.join(name));
        if let Some(path) =
            chosen.map(|directory| directory.join(name)).into_iter().chain([target.clone()]).find(|path| path.exists())
        {
            let bytes = std::fs::read(&path).with_context(|| format!("{} cannot be read", path.display()))?;
            entry.check(&bytes).with_context(|| {
                format!("{} is truncated, corrupt or another file; delete it to download it again, or pass it as your own data", path.display())
            })?;
            return Ok((path, bytes));
        }

        let mut failures = String::new();
        for address in &entry.addresses {
            match download(address, RetryPolicy::default()).and_then(|bytes| entry.check(&bytes).map(|()| bytes)) {
                Ok(bytes) => {
                    nsf_base::file::write_atomic(&target, &bytes)?;
                    return Ok((target, bytes));
                }
                Err(error) => failures += &format!("\n  {address}: {error:#}"),
            }
        }
        bail!(
            "{name} is missing{} and could not be downloaded:{failures}\nFetch it some other way (its SHA-256 is {}) and put it at {}, \
             or set NSF_DATA_DIR to a directory that holds {name}",
            chosen.map_or(String::new(), |directory| format!(" from {}", directory.display())),
            entry.sha256,
            target.display()
        )
    }
}

impl Entry {
    fn check(&self, bytes: &[u8]) -> Result<()> {
        let found = sha256(bytes);
        ensure!(found == self.sha256, "its SHA-256 checksum is {found}, but should be {}", self.sha256);
        Ok(())
    }
}
