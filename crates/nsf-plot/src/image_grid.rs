//! Video frames in a grid, with a label for each row and column.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::canvas::{self, Drawing, FONT};

/// Pixels between two images.
const SPACING: i32 = 4;
const HEADER: i32 = 66;

/// A grid of square frames, whose pixels run from 0 (black) to 1.
#[derive(Clone, Debug)]
pub struct ImageGrid<'a> {
    /// What it shows.
    pub title: String,
    /// Pixels along each side of a frame.
    pub side: usize,
    /// The columns' labels.
    pub columns: Vec<String>,
    /// Each row's label and frames.
    pub rows: Vec<(String, Vec<&'a [f32]>)>,
}

impl ImageGrid<'_> {
    /// Writes a PNG file, unless the grid is empty, or is not `complete` and an earlier one is there.
    pub fn save_or_keep(&self, path: &Path, complete: bool) -> Result<()> {
        canvas::save_or_keep((!self.rows.is_empty()).then_some(self), path, complete)
    }

    /// Writes grids of one layout as the frames of a GIF file.
    pub fn animate(frames: &[Self], milliseconds_each: u32, path: &Path) -> Result<()> {
        canvas::animate(frames, milliseconds_each, path)
    }

    /// From one image's edge to the next one's.
    fn pitch(&self) -> i32 {
        self.side as i32 + SPACING
    }

    fn margin(&self) -> i32 {
        28 + 7 * self.rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0) as i32
    }
}

impl Drawing for ImageGrid<'_> {
    fn size(&self) -> (u32, u32) {
        (
            (self.margin() + self.pitch() * self.columns.len() as i32 + 8) as u32,
            (HEADER + self.pitch() * self.rows.len() as i32 + 8) as u32,
        )
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, root: &DrawingArea<B, Shift>) -> Result<()> {
        root.draw(&Text::new(self.title.as_str(), (16, 10), (FONT, 21)))?;
        let lefts = (self.margin()..).step_by(self.pitch() as usize);
        for (label, left) in self.columns.iter().zip(lefts.clone()) {
            root.draw(&Text::new(label.as_str(), (left, HEADER - 18), (FONT, 14)))?;
        }
        for ((label, frames), top) in self.rows.iter().zip((HEADER..).step_by(self.pitch() as usize)) {
            root.draw(&Text::new(label.as_str(), (16, top + self.pitch() / 2 - 9), (FONT, 15)))?;
            for (frame, left) in frames.iter().zip(lefts.clone()) {
                for (at, pixel) in frame.iter().enumerate() {
                    // Sixteen greys keep an animation small.
                    let grey = (pixel.clamp(0.0, 1.0) * 15.0).round() as u8 * 17;
                    root.draw_pixel(
                        (left + (at % self.side) as i32, top + (at / self.side) as i32),
                        &RGBColor(grey, grey, grey),
                    )?;
                }
            }
        }
        Ok(())
    }
}
