//! Named arrays of numbers, and the HDF5 files that hold them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use nsf_base::file::write_atomic;

/// Numbers with a shape, the last axis fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Array<T = f32> {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The numbers.
    pub values: Vec<T>,
}

impl<T> Array<T> {
    /// An array of this shape.
    ///
    /// # Panics
    /// If the shape does not hold exactly these values.
    pub fn new(shape: &[usize], values: Vec<T>) -> Self {
        assert_eq!(shape.iter().product::<usize>(), values.len(), "the values do not fill the shape {shape:?}");
        Self { shape: shape.to_vec(), values }
    }

    /// An array whose shape and values come from a file, and may disagree.
    pub fn try_new(shape: Vec<usize>, values: Vec<T>) -> Result<Self> {
        let size = shape.iter().try_fold(1usize, |size, &axis| size.checked_mul(axis));
        let count = values.len();
        ensure!(size == Some(count), "its {count} numbers do not fill its shape {shape:?}, so the file is corrupt");
        Ok(Self { shape, values })
    }

    /// The numbers at one index of the first axis.
    pub fn part(&self, index: usize) -> &[T] {
        let size = self.shape[1..].iter().product::<usize>();
        &self.values[index * size..][..size]
    }
}

impl<T: Copy> Array<T> {
    /// The array with its axes in reverse order, which converts between column-major and row-major data.
    pub fn reverse_axes(mut self) -> Self {
        self.shape.reverse();
        // Removing axes from the fast end of one order builds the other from its slow end.
        let find_source = |index: usize| {
            self.shape.iter().rev().fold((index, 0), |(rest, at), &size| (rest / size, at * size + rest % size)).1
        };
        let values = (0..self.values.len()).map(|index| self.values[find_source(index)]).collect();
        Self { values, shape: self.shape }
    }
}

/// An HDF5 file in memory.
pub struct Hdf5File {
    file: Box<hdf5::File>,
    /// MATLAB's version 7.3 is HDF5 with the axes reversed.
    is_column_major: bool,
}

impl Hdf5File {
    /// Whether `bytes` start as an HDF5 file does.
    pub fn has_signature(bytes: &[u8]) -> bool {
        hdf5::is_hdf5_bytes(bytes)
    }

    /// Parses the file's index.
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        let is_column_major = bytes.starts_with(b"MATLAB");
        let file = hdf5::File::from_bytes(bytes).ok();
        let file = file.context("it is no complete HDF5 file; if it was truncated, copy it again")?;
        Ok(Self { file: Box::new(file), is_column_major })
    }

    /// The names of the arrays in the root group.
    pub fn list_names(&self) -> Result<Vec<String>> {
        Ok(self.file.root().datasets()?)
    }

    /// The shape of an array, as [`Self::read_numbers`] gives it. None of its elements is read.
    pub fn read_shape(&self, name: &str) -> Result<Vec<usize>> {
        let shape = self.file.dataset(name).and_then(|dataset| dataset.shape()).map_err(explain_error);
        let mut shape: Vec<usize> = shape
            .with_context(|| format!("cannot read the array {name}"))?
            .into_iter()
            .map(|size| size as usize)
            .collect();
        if self.is_column_major {
            shape.reverse();
        }
        Ok(shape)
    }

    /// An array of numbers, decoded by the netCDF conventions: `_FillValue` and `missing_value` become NaN, and
    /// `scale_factor` and `add_offset` are applied.
    pub(crate) fn read_decoded_numbers(&self, name: &str) -> Result<Vec<f64>> {
        let mut values = self.read_numbers(name)?.values;
        let attributes = self.file.dataset(name)?.attrs()?;
        let get_numbers = |key: &str| attributes.get(key).map(convert_attribute).unwrap_or_default();
        let fills = [get_numbers("_FillValue"), get_numbers("missing_value")].concat();
        let scale = get_numbers("scale_factor").first().copied().unwrap_or(1.0);
        let offset = get_numbers("add_offset").first().copied().unwrap_or(0.0);
        for value in &mut values {
            // The array may have a lower precision than its attribute.
            let is_fill = fills.iter().any(|&fill| *value == fill || *value == f64::from(fill as f32));
            *value = if is_fill { f64::NAN } else { *value * scale + offset };
        }
        Ok(values)
    }

    /// An array of text.
    pub fn read_text(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.file.dataset(name)?.read_string()?)
    }

    /// An array of numbers.
    pub fn read_numbers(&self, name: &str) -> Result<Array<f64>> {
        let read = || -> Result<Array<f64>> {
            let dataset = self.file.dataset(name).map_err(explain_error)?;
            let shape = dataset.shape().map_err(explain_error)?.into_iter().map(|size| size as usize).collect();
            Array::try_new(shape, dataset.read_f64().map_err(explain_error)?)
        };
        let array = read().with_context(|| format!("cannot read the array {name}"))?;
        Ok(if self.is_column_major { array.reverse_axes() } else { array })
    }
}

fn convert_attribute(value: &hdf5::AttrValue) -> Vec<f64> {
    let integers = || Some(value.to_i64s()?.into_iter().map(|number| number as f64).collect());
    value.to_f64s().or_else(integers).unwrap_or_default()
}

fn explain_error(error: hdf5::Error) -> anyhow::Error {
    match error.to_string() {
        cause if cause.to_lowercase().contains("layout") => anyhow!(
            "{cause}; HDF5 2 writes a layout that cannot be read here under libver=\"latest\", so save it with the default"
        ),
        cause => anyhow!(cause),
    }
}

/// Writes arrays atomically as one HDF5 file. A name may start with one group, as in `group/name`.
pub fn write_hdf5<T: hdf5::H5Element>(path: &Path, arrays: &[(&str, &Array<T>)]) -> Result<()> {
    let mut writer = Hdf5Writer::default();
    arrays.iter().for_each(|(name, array)| writer.add_array(name, array));
    writer.save(path)
}

/// Collects arrays of any element types for one HDF5 file.
pub struct Hdf5Writer {
    file: hdf5::FileBuilder,
    groups: BTreeMap<String, hdf5::GroupBuilder>,
}

impl Default for Hdf5Writer {
    fn default() -> Self {
        Self { file: hdf5::FileBuilder::new(), groups: BTreeMap::new() }
    }
}

impl Hdf5Writer {
    /// Adds `array`. A `name` of the form `group/name` puts it in that group.
    pub fn add_array<T: hdf5::H5Element>(&mut self, name: &str, array: &Array<T>) {
        let dataset = match name.split_once('/') {
            Some((group, name)) => {
                self.groups.entry(group.into()).or_insert_with(|| self.file.create_group(group)).create_dataset(name)
            }
            None => self.file.create_dataset(name),
        };
        dataset.with_data(&array.values).with_shape(&array.shape.iter().map(|&size| size as u64).collect::<Vec<_>>());
    }

    /// Writes the file atomically.
    pub fn save(mut self, path: &Path) -> Result<()> {
        self.groups.into_values().for_each(|group| self.file.add_group(group.finish()));
        Ok(write_atomic(path, &self.file.finish()?)?)
    }
}
