//! Writes drawings as PNG, SVG and GIF files, atomically, with an embedded font.

use std::io::Write;
use std::path::Path;
use std::sync::Once;

use anyhow::{Context, Result};
use nsf_base::file::write_atomic;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::ImageFormat;

/// plotters keeps fonts in one registry for the process. Under this name the embedded font replaces none of a host
/// program's, and an SVG viewer that lacks it falls back to its own.
pub(crate) const FONT: &str = "DejaVu Sans, sans-serif";

pub(crate) trait Drawing: Sized {
    /// Its width and height in pixels.
    fn size(&self) -> (u32, u32);

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, root: &DrawingArea<B, Shift>) -> Result<()>;

    /// The contents of its file.
    fn encode(&self, format: ImageFormat) -> Result<Vec<u8>> {
        encode(self, format)
    }
}

fn paint(drawing: &impl Drawing, backend: impl DrawingBackend<ErrorType: 'static>) -> Result<()> {
    static FONTS: Once = Once::new();
    FONTS.call_once(|| _ = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular()));
    let root = backend.into_drawing_area();
    root.fill(&WHITE)?;
    drawing.draw(&root)?;
    Ok(root.present()?)
}

/// Red, green and blue for each pixel. plotters' own file writers would not notice a failure in their last bytes.
fn pixels(drawing: &impl Drawing, size @ (width, height): (u32, u32)) -> Result<Vec<u8>> {
    let mut pixels = vec![0; 3 * width as usize * height as usize];
    paint(drawing, BitMapBackend::with_buffer(&mut pixels, size))?;
    Ok(pixels)
}

pub(crate) fn encode(drawing: &impl Drawing, format: ImageFormat) -> Result<Vec<u8>> {
    let size = drawing.size();
    if format == ImageFormat::Svg {
        let mut text = String::new();
        paint(drawing, SVGBackend::with_string(&mut text, size))?;
        return Ok(text.into());
    }
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, size.0, size.1);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Balanced);
    encoder.write_header()?.write_image_data(&pixels(drawing, size)?)?;
    Ok(bytes)
}

pub(crate) fn save(drawing: &impl Drawing, path: &Path) -> Result<()> {
    Ok(write_atomic(path, &drawing.encode(ImageFormat::from_path(path))?)?)
}

pub(crate) fn save_or_keep(drawing: Option<&impl Drawing>, path: &Path, complete: bool) -> Result<()> {
    if path.exists() && (drawing.is_none() || !complete) {
        _ = writeln!(
            std::io::stderr(),
            "note: {} is left as it is, as some of its samples are not here",
            path.display()
        );
        return Ok(());
    }
    drawing.map_or(Ok(()), |drawing| save(drawing, path))
}

pub(crate) fn animate(frames: &[impl Drawing], milliseconds_each: u32, path: &Path) -> Result<()> {
    let size = frames.first().context("an animation needs a frame")?.size();
    let (width, height) = (size.0.try_into()?, size.1.try_into()?);
    let mut encoder = gif::Encoder::new(Vec::new(), width, height, &[])?;
    encoder.set_repeat(gif::Repeat::Infinite)?;
    for drawing in frames {
        let frame = gif::Frame::from_rgb_speed(width, height, &pixels(drawing, size)?, 10);
        encoder.write_frame(&gif::Frame { delay: (milliseconds_each / 10).try_into()?, ..frame })?;
    }
    Ok(write_atomic(path, &encoder.into_inner()?)?)
}
