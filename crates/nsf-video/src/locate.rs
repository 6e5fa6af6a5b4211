//! Finds two known sprites in a frame.
//!
//! ```text
//! min over whole pixels p, q of  −2⟨o, A_p⟩ − 2⟨o, B_q⟩ + Σ [2·A_p·B_q − max(0, A_p + B_q − 1)²]
//! ```
//!
//! Up to a constant this bounds ‖o − min(1, A_p + B_q)‖² from above, and equals it where the frame is white
//! wherever the sum is clipped. The last term depends on p − q alone and is never negative, so the search is exact.

use nsf_datasets::clip::{Corners, FRAME, SPRITE, Sprite};

/// Corners may lie this far beyond the walls.
const MARGIN: usize = 2;
const PLACES: usize = FRAME - SPRITE + 1 + 2 * MARGIN;
/// Places along a row, rounded up to whole registers.
const LANES: usize = PLACES.next_multiple_of(4);
const PADDED: usize = LANES + SPRITE;
const SHIFTS: usize = 2 * PLACES - 1;

/// A search for one pair of sprites.
#[derive(Clone, Debug)]
pub struct Locator {
    /// The row, the column and the value of each sprite's pixels that have ink.
    inks: [Vec<(usize, usize, f32)>; 2],
    /// The last term, for each p − q.
    crowding: Vec<f32>,
}

/// A place's own term, its row and its column.
type Candidate = (f32, usize, usize);

impl Locator {
    /// Prepares the search.
    pub fn new(sprites: &[Sprite; 2]) -> Self {
        let inks: [Vec<_>; 2] = sprites.each_ref().map(|sprite| {
            let pixels = sprite.iter().enumerate().map(|(at, &ink)| (at / SPRITE, at % SPRITE, ink));
            pixels.filter(|&(.., ink)| ink > 0.0).collect()
        });
        let mut crowding = vec![0.0; SHIFTS * SHIFTS];
        for &(row, column, a) in &inks[0] {
            for &(other_row, other_column, b) in &inks[1] {
                crowding[shift([other_row, other_column], [row, column])] +=
                    2.0 * a * b - (a + b - 1.0).max(0.0).powi(2);
            }
        }
        Self { inks, crowding }
    }

    /// The corners that fit one frame best.
    pub fn locate(&self, frame: &[f32]) -> Corners {
        let mut padded = [0.0; PADDED * PADDED];
        for (row, pixels) in frame.as_chunks::<FRAME>().0.iter().enumerate() {
            padded[(row + MARGIN) * PADDED + MARGIN..][..FRAME].copy_from_slice(pixels);
        }
        let mut places = self.inks.each_ref().map(|inks| own_terms(inks, &padded));
        let total = |p: Candidate, q: Candidate| (p.0 + q.0 + self.crowding[shift([p.1, p.2], [q.1, q.2])], [p, q]);
        let lowest = places
            .each_ref()
            .map(|all| all.iter().fold(all[0], |best, &place| if place.0 < best.0 { place } else { best }));
        let lower = |best: (f32, _), other: (f32, _)| if other.0 < best.0 { other } else { best };
        let guesses = places[0].iter().zip(&places[1]).flat_map(|(&p, &q)| [total(p, lowest[1]), total(lowest[0], q)]);
        let mut best = guesses.fold(total(lowest[0], lowest[1]), lower);

        for digit in 0..2 {
            places[digit].retain(|place| place.0 + lowest[1 - digit].0 < best.0);
        }
        places[1].sort_by(|a, b| a.0.total_cmp(&b.0));
        for &p in &places[0] {
            let bound = best.0 - p.0;
            best = places[1].iter().take_while(|q| q.0 < bound).map(|&q| total(p, q)).fold(best, lower);
        }
        best.1.map(|(_, row, column)| [row, column].map(|place| place as i32 - MARGIN as i32))
    }
}

fn shift(p: [usize; 2], q: [usize; 2]) -> usize {
    (p[0] + PLACES - 1 - q[0]) * SHIFTS + p[1] + PLACES - 1 - q[1]
}

/// −2⟨o, A_p⟩ at every place.
fn own_terms(inks: &[(usize, usize, f32)], padded: &[f32]) -> Vec<Candidate> {
    let mut terms = Vec::with_capacity(PLACES * PLACES);
    for top in 0..PLACES {
        let mut sums = [0f32; LANES];
        for &(row, column, ink) in inks {
            let pixels = &padded[(top + row) * PADDED + column..][..LANES];
            sums = std::array::from_fn(|left| sums[left] + ink * pixels[left]);
        }
        terms.extend((0..PLACES).map(|left| (-2.0 * sums[left], top, left)));
    }
    terms
}
