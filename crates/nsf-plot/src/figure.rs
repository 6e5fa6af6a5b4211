//! Figures as grids of panels with one legend, drawn by plotters with an embedded font.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::canvas::{self, Drawing, FONT};
use crate::text::TextConverter;
use crate::{Axis, Image, ImageFormat, Mark, Panel, Trace};

const PANEL: (u32, u32) = (440, 300);
const TITLE_HEIGHT: u32 = 40;
const LEGEND_LINE: u32 = 24;

/// A colour.
pub type Colour = RGBColor;
/// The colour of the truth.
pub const INK: Colour = RGBColor(30, 30, 30);

/// The colour of the method at `index`. Readers with any common colour blindness can tell the first seven apart.
pub fn colour(index: usize) -> Colour {
    const COLOURS: [u32; 14] = [
        0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x999933, 0x332288, 0x882255, 0x888888, 0x44aa99,
        0x661100, 0xddcc77, 0xaa44ff,
    ];
    let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// A grid of panels.
#[derive(Clone, Debug, Default)]
pub struct Figure {
    /// Its title.
    pub title: String,
    /// Panels in a row.
    pub columns: usize,
    /// The panels, row by row.
    pub panels: Vec<Panel>,
    /// What each colour stands for.
    pub legend: Vec<(Colour, String)>,
}

impl Figure {
    /// One panel, with a colour for each labelled set of marks. A set that is absent keeps its colour free.
    pub fn comparing(
        title: &str,
        axes: [Axis; 2],
        sets: impl IntoIterator<Item = (String, Option<Vec<Mark>>)>,
    ) -> Self {
        let build_trace = |(index, (label, marks)): (usize, (String, Option<Vec<Mark>>))| {
            Some(Trace { colour: colour(index), label, marks: marks? })
        };
        Self::from_traces(title, axes, sets.into_iter().enumerate().filter_map(build_trace))
    }

    /// Saves the figure, unless it is empty, or is not `complete` and an earlier one is there.
    pub fn save_or_keep(&self, path: &Path, complete: bool) -> Result<()> {
        canvas::save_or_keep((!self.panels.is_empty()).then_some(self), path, complete)
    }

    /// Writes an SVG file if the name ends so, and otherwise a PNG file; atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        canvas::save(self, path)
    }

    /// Encodes it in memory.
    pub fn render(&self, format: ImageFormat) -> Result<Image> {
        let mut converter = TextConverter::new(format);
        let mut figure = self.clone();
        let legend = figure.legend.iter_mut().map(|(_, label)| label);
        let panels = figure.panels.iter_mut().flat_map(Panel::iter_texts);
        [&mut figure.title].into_iter().chain(panels).chain(legend).for_each(|text| converter.convert(text));
        Ok(Image { bytes: canvas::encode(&figure, format)?, warning: converter.describe_labels() })
    }

    /// Writes figures of one layout as the frames of a GIF file.
    pub fn animate(frames: &[Self], milliseconds_each: u32, path: &Path) -> Result<()> {
        canvas::animate(frames, milliseconds_each, path)
    }

    /// The whole size, the width of a legend's entry, and the height above the panels.
    fn layout(&self) -> ((u32, u32), u32, u32) {
        let (columns, rows) = (self.columns, self.panels.len().div_ceil(self.columns));
        let panel = if self.panels.len() == 1 { (2 * PANEL.0, 3 * PANEL.1 / 2) } else { PANEL };
        let find_length = |axis: usize| self.panels.iter().filter_map(|panel| panel.axes[axis].length).max();
        let panel = (find_length(0).unwrap_or(panel.0), find_length(1).unwrap_or(panel.1));
        let width = panel.0 * columns as u32;
        let longest = self.legend.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
        let slot = 50 + 8 * longest as u32;
        let per_line = (width / slot).max(1) as usize;
        let header = TITLE_HEIGHT + LEGEND_LINE * self.legend.len().div_ceil(per_line) as u32;

        ((width, header + panel.1 * rows as u32), slot, header)
    }
}

impl Drawing for Figure {
    fn size(&self) -> (u32, u32) {
        self.layout().0
    }

    fn encode(&self, format: ImageFormat) -> Result<Vec<u8>> {
        Ok(self.render(format)?.bytes)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, root: &DrawingArea<B, Shift>) -> Result<()> {
        let (((width, _), slot, header), columns) = (self.layout(), self.columns);
        let (rows, per_line) = (self.panels.len().div_ceil(columns), (width / slot).max(1) as usize);
        root.draw(&Text::new(self.title.as_str(), (16, 10), (FONT, 21)))?;
        for (index, (colour, label)) in self.legend.iter().enumerate() {
            let (x, y) = (
                16 + (slot * (index % per_line) as u32) as i32,
                (TITLE_HEIGHT + LEGEND_LINE * (index / per_line) as u32) as i32,
            );
            root.draw(&Rectangle::new([(x, y + 5), (x + 22, y + 11)], colour.filled()))?;
            root.draw(&Text::new(label.as_str(), (x + 28, y), (FONT, 16)))?;
        }
        for (panel, area) in self.panels.iter().zip(root.split_vertically(header).1.split_evenly((rows, columns))) {
            panel.draw(&area).with_context(|| format!("cannot draw {}", panel.title))?;
        }
        Ok(())
    }
}
