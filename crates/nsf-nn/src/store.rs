//! Safetensors files with a versioned, checksummed header.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use nsf_base::file::write_atomic;
use nsf_base::sha256;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The newest format that this release reads. Only the `nsf` command's models have format 2.
pub const MAX_FORMAT_VERSION: u32 = 2;

/// An `f32` array of a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The numbers, the last axis fastest.
    pub values: Vec<f32>,
}

/// Arrays by name.
pub type Arrays = BTreeMap<String, Array>;

/// All metadata is one JSON value, as safetensors writes several keys in no fixed order.
const HEADER_KEY: &str = "nsf";

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u32,
    kind: String,
    settings: serde_json::Value,
    #[serde(default)]
    checksum: String,
}

/// A changed bit would otherwise load, and give other numbers.
fn compute_checksum(settings: &serde_json::Value, arrays: &Arrays) -> String {
    let numbers = arrays.values().flat_map(|array| &array.values).flat_map(|value| value.to_le_bytes());
    sha256(&settings.to_string().bytes().chain(numbers).collect::<Vec<_>>())
}

/// Writes arrays, with what `kind` of file this is and the settings needed to use them.
pub fn save(path: &Path, kind: &str, settings: &impl Serialize, arrays: &Arrays) -> Result<()> {
    save_versioned(path, kind, 1, settings, arrays)
}

/// As [`save`], under another `format_version` than 1.
pub fn save_versioned(
    path: &Path,
    kind: &str,
    format_version: u32,
    settings: &impl Serialize,
    arrays: &Arrays,
) -> Result<()> {
    Ok(write_atomic(path, &encode(kind, format_version, settings, arrays)?)?)
}

/// The contents of the file that [`save_versioned`] writes.
pub fn encode(kind: &str, format_version: u32, settings: &impl Serialize, arrays: &Arrays) -> Result<Vec<u8>> {
    let describe_failure =
        |error: &dyn std::fmt::Display| Error::Invalid(format!("the {kind} cannot be encoded: {error}"));
    let settings = serde_json::to_value(settings).map_err(|error| describe_failure(&error))?;
    let header =
        Header { format_version, kind: kind.to_owned(), checksum: compute_checksum(&settings, arrays), settings };
    let header = serde_json::to_string(&header).map_err(|error| describe_failure(&error))?;
    let views = arrays.iter().map(|(name, Array { shape, values })| {
        TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).map(|view| (name, view))
    });
    let bytes = views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, Some(HashMap::from([(HEADER_KEY.to_owned(), header)]))));
    bytes.map_err(|error| describe_failure(&error))
}

/// A file whose checksum is right.
#[derive(Clone, Debug)]
pub struct Contents {
    /// The format of its settings.
    pub format_version: u32,
    /// The settings.
    pub settings: serde_json::Value,
    /// The arrays.
    pub arrays: Arrays,
}

/// Reads what [`save`] or [`save_versioned`] wrote under the same `kind`.
pub fn load_versioned(path: &Path, kind: &str) -> Result<Contents> {
    let bytes = std::fs::read(path).map_err(|error| Error::file(path, format!("cannot be read: {error}")))?;
    decode(path, &bytes, kind)
}

/// The kind in the header of a file's `bytes`, if they have one.
pub fn read_kind(bytes: &[u8]) -> Option<String> {
    let (_, metadata) = SafeTensors::read_metadata(bytes).ok()?;
    Some(serde_json::from_str::<Header>(metadata.metadata().as_ref()?.get(HEADER_KEY)?).ok()?.kind)
}

/// Reads a file's `bytes`, as [`load_versioned`] does. `path` names them in messages.
pub fn decode(path: &Path, bytes: &[u8], kind: &str) -> Result<Contents> {
    let corrupt = |cause: &dyn std::fmt::Display| {
        Error::file(path, format!("is damaged, or is no {kind} file ({cause}); restore it from a copy, or train again"))
    };
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|error| corrupt(&error))?;
    let header =
        metadata.metadata().as_ref().and_then(|all| all.get(HEADER_KEY)).ok_or_else(|| corrupt(&"it has no header"))?;
    let header: Header = serde_json::from_str(header).map_err(|error| corrupt(&error))?;
    if header.format_version > MAX_FORMAT_VERSION {
        let problem = format!(
            "has format {}, but this release reads up to {MAX_FORMAT_VERSION}; upgrade to open it",
            header.format_version
        );
        return Err(Error::file(path, problem));
    }
    if header.kind != kind {
        return Err(Error::file(path, format!("is a file of kind {}, but one of kind {kind} is needed", header.kind)));
    }
    let mut arrays = Arrays::new();
    for (name, view) in SafeTensors::deserialize(bytes).map_err(|error| corrupt(&error))?.iter() {
        if view.dtype() != Dtype::F32 {
            return Err(corrupt(&format!("{name} is not f32")));
        }
        let values = view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        arrays.insert(name.to_owned(), Array { shape: view.shape().to_vec(), values });
    }
    if header.checksum != compute_checksum(&header.settings, &arrays) {
        return Err(corrupt(&"its checksum is wrong"));
    }
    Ok(Contents { format_version: header.format_version, settings: header.settings, arrays })
}

/// The error for a file that cannot be used, for this `cause`.
pub fn describe_corruption(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::file(path, format!("is damaged ({cause}); restore it from a copy, or train again"))
}

/// Reads what [`save`] wrote under the same `kind`.
pub fn load<T: DeserializeOwned>(path: &Path, kind: &str) -> Result<(T, Arrays)> {
    let Contents { settings, arrays, .. } = load_versioned(path, kind)?;
    Ok((serde_json::from_value(settings).map_err(|error| describe_corruption(path, error))?, arrays))
}

/// Reads a file as [`load`] does and builds something from it. A failure to build is blamed on the file.
pub fn load_into<S: DeserializeOwned, T>(
    path: &Path,
    kind: &str,
    build: impl FnOnce(S, Arrays) -> Result<T>,
) -> Result<T> {
    let (settings, arrays) = load(path, kind)?;
    build(settings, arrays).map_err(|error| describe_corruption(path, error))
}
