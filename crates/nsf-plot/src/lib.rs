//! Figures as PNG, SVG and GIF files, with an embedded font.

mod axis;
mod canvas;
mod figure;
mod image;
mod image_grid;
mod labels;
mod panel;
mod text;
mod trace;

pub use axis::Axis;
pub use figure::{Colour, Figure, INK, colour};
pub use image::{Image, ImageFormat};
pub use image_grid::ImageGrid;
pub use panel::{Mark, Panel};
pub use trace::Trace;
