//! Moves square images by any fraction of a pixel: the spatial transformer's crop and paste.
//!
//! ```text
//! translate(image, p)[r, c] = Σ image[u, v] · tent(r − u − p_y) · tent(c − v − p_x),      tent(d) = max(0, 1 − |d|)
//! ```
//!
//! Translating by −p is the transpose of translating by p. The functions are inlined into vectorised callers.

use std::ops::Range;

/// An offset in pixels: rows, then columns.
pub type Offset = [f32; 2];

/// One of the four whole offsets around a fractional one.
pub struct Neighbour {
    pub shift: [i32; 2],
    pub weight: f32,
    /// The weight's derivative in the offset.
    pub slope: [f32; 2],
}

#[inline(always)]
pub fn list_neighbours(offset: Offset) -> [Neighbour; 4] {
    [[0, 0], [0, 1], [1, 0], [1, 1]].map(|steps: [i32; 2]| {
        let fractions = offset.map(|offset| offset - offset.floor());
        let [down, across] = [0, 1].map(|axis| if steps[axis] == 1 { fractions[axis] } else { 1.0 - fractions[axis] });
        let signs = steps.map(|step| (2 * step - 1) as f32);
        Neighbour {
            // Any offset past an image's side leaves no overlap, and one that is not a number counts as 0.
            shift: [0, 1].map(|axis| i32::from(offset[axis].floor() as i16) + steps[axis]),
            weight: down * across,
            slope: [signs[0] * across, signs[1] * down],
        }
    })
}

/// A part of one row of a source image, and where it lies in a target image.
pub struct Run {
    pub source: Range<usize>,
    pub target: Range<usize>,
}

/// The runs that overlap when a source of `source_size` pixels has its corner at `shift` in a target.
#[inline(always)]
pub fn list_runs(source_size: usize, target_size: usize, shift: [i32; 2]) -> impl Iterator<Item = Run> {
    let source_side = source_size.isqrt() as i32;
    let target_side = target_size.isqrt() as i32;
    let [rows, columns] = shift.map(|shift| (-shift).max(0)..(target_side - shift).min(source_side));
    let rows = if columns.is_empty() { 0..0 } else { rows };
    let offset_columns = move |start: i32| (start + columns.start) as usize..(start + columns.end) as usize;
    rows.map(move |row| Run {
        source: offset_columns(row * source_side),
        target: offset_columns((row + shift[0]) * target_side + shift[1]),
    })
}

/// target += factor · translate(source, offset)
#[inline(always)]
pub fn add_translated(target: &mut [f32], source: &[f32], offset: Offset, factor: f32) {
    for Neighbour { shift, weight, .. } in list_neighbours(offset) {
        let weight = factor * weight;
        for run in list_runs(source.len(), target.len(), shift) {
            target[run.target].iter_mut().zip(&source[run.source]).for_each(|(sum, value)| *sum += weight * value);
        }
    }
}

/// The means of 2 × 2 pixels, for images of `side` columns that lie end to end.
pub fn halve_image(pixels: &[f32], side: usize) -> Vec<f32> {
    let mut halved = Vec::with_capacity(pixels.len() / 4);
    for rows in pixels.chunks_exact(2 * side) {
        let (upper, lower) = rows.split_at(side);
        let blocks = upper.as_chunks::<2>().0.iter().zip(lower.as_chunks::<2>().0);
        halved.extend(blocks.map(|([a, b], [c, d])| (a + b + c + d) / 4.0));
    }
    halved
}
