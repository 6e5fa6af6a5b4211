//! A figure, rendered in both formats.

use std::path::PathBuf;

use anyhow::Result;
use nsf_forecast::{Figure, ImageFormat};
use pyo3::prelude::*;

use crate::errors::describe_write_failure;

/// The fields of `nsf.Figure`.
#[derive(IntoPyObject)]
pub struct RenderedFigure {
    png: Vec<u8>,
    svg: Vec<u8>,
    font_warning: Option<String>,
}

impl RenderedFigure {
    /// Renders `figure` as PNG and as SVG.
    pub fn new(figure: &Figure) -> Result<Self> {
        let png = figure.render(ImageFormat::Png)?;
        Ok(Self { png: png.bytes, svg: figure.render(ImageFormat::Svg)?.bytes, font_warning: png.warning })
    }
}

/// Replaces the file at `path` with `data`.
#[pyfunction]
pub fn write_atomic(py: Python, path: PathBuf, data: &[u8]) -> PyResult<()> {
    py.detach(|| nsf_base::file::write_atomic(&path, data)).map_err(describe_write_failure)
}
