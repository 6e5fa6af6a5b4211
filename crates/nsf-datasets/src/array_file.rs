//! Named arrays of numbers, from a MAT v5 or an HDF5 file.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flate2::read::ZlibDecoder;
use matfile::{MatFile, NumericData};
use nsf_data::{Array, Hdf5File};

enum Contents {
    Mat(MatFile),
    Hdf5(Hdf5File),
}

/// An open MAT or HDF5 file.
pub struct ArrayFile {
    path: PathBuf,
    contents: Contents,
}

impl ArrayFile {
    /// Reads the file, whichever of the two kinds it is.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_bytes(path, std::fs::read(path).with_context(|| format!("{} cannot be read", path.display()))?)
    }

    /// Parses a file that has been read already. `path` is for messages.
    pub fn from_bytes(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let contents = if Hdf5File::has_signature(&bytes) {
            Hdf5File::parse(bytes).map(Contents::Hdf5).ok()
        } else {
            relabel_int32_arrays(&bytes).and_then(|bytes| MatFile::parse(&bytes[..]).ok()).map(Contents::Mat)
        };
        let contents = contents.with_context(|| {
            format!("{} is no whole MAT v5 or HDF5 file; if it was cut short, copy it again", path.display())
        })?;
        Ok(Self { path: path.to_owned(), contents })
    }

    /// The names of the arrays at the top of the file.
    pub fn names(&self) -> Result<Vec<String>> {
        match &self.contents {
            Contents::Mat(file) => Ok(file.arrays().iter().map(|array| array.name().to_owned()).collect()),
            Contents::Hdf5(file) => file.list_names(),
        }
    }

    /// The array of this name.
    pub fn read(&self, name: &str) -> Result<Array<f64>> {
        let array = match &self.contents {
            Contents::Mat(file) => read_mat(file, name).with_context(|| format!("cannot read the array {name}")),
            Contents::Hdf5(file) => file.read_numbers(name),
        };
        array.with_context(|| self.path.display().to_string())
    }
}

/// A MAT v5 file, uncompressed, with the class `double` on each `int32` array, or nothing if it is truncated.
///
/// `matfile` fails on a whole file that has an `int32` array, but reads 32-bit integers as the storage of doubles.
fn relabel_int32_arrays(bytes: &[u8]) -> Option<Vec<u8>> {
    const HEADER_SIZE: usize = 128;
    const TAG_SIZE: usize = 8;
    const COMPRESSED_TYPE: u32 = 15;
    const INT32_CLASS: u8 = 12;
    const DOUBLE_CLASS: u8 = 6;
    let (header, mut rest) = bytes.split_at_checked(HEADER_SIZE)?;
    let is_little_endian = header.ends_with(b"IM");
    let decode_word = if is_little_endian { u32::from_le_bytes } else { u32::from_be_bytes };
    // The class is the lowest byte of the word after the tags of the array and of its flags.
    let class_offset = 2 * TAG_SIZE + if is_little_endian { 0 } else { 3 };
    let mut file = header.to_vec();
    while let [element_type, size, ..] = *rest.as_chunks().0 {
        let element = rest.split_off(..TAG_SIZE + decode_word(size) as usize)?;
        let start = file.len();
        if decode_word(element_type) == COMPRESSED_TYPE {
            ZlibDecoder::new(&element[TAG_SIZE..]).read_to_end(&mut file).ok()?;
        } else {
            file.extend(element);
        }
        if let Some(class @ &mut INT32_CLASS) = file.get_mut(start + class_offset) {
            *class = DOUBLE_CLASS;
        }
        file.resize(file.len().next_multiple_of(TAG_SIZE), 0);
    }
    Some(file)
}

fn read_mat(file: &MatFile, name: &str) -> Result<Array<f64>> {
    let names = || file.arrays().iter().map(matfile::Array::name).collect::<Vec<_>>();
    let array = file
        .find_by_name(name)
        .with_context(|| format!("the file has only {:?}; if it was cut short, copy it again", names()))?;
    let values = match array.data() {
        NumericData::Double { real, imag: None } => real.clone(),
        NumericData::Single { real, imag: None } => real.iter().map(|&value| value.into()).collect(),
        _ => bail!("it must hold real single, double or int32 numbers; convert it with double()"),
    };
    Ok(Array::try_new(array.size().iter().rev().copied().collect(), values)?.reverse_axes())
}
