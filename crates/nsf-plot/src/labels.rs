//! Writes each dot's name beside it, where it covers no dot and no other name. All measures are pixels.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::canvas::FONT;

/// The height of a name.
const LINE: i32 = 16;
/// The room that is left around a dot's centre.
const CLEAR: i32 = 7;
/// A name is at most this many lines above or below its dot.
const FURTHEST: i32 = 8;

/// A horizontal and a vertical extent.
type Area = (Range<i32>, Range<i32>);

fn overlap(a: &Area, b: &Area) -> bool {
    let meet = |a: &Range<i32>, b: &Range<i32>| a.start < b.end && b.start < a.end;
    meet(&a.0, &b.0) && meet(&a.1, &b.1)
}

/// For each dot and its name's width, the nearest free area within `bounds`; if there is none, the one to its right.
fn lay_out_labels(dots: &[((i32, i32), i32)], bounds: &Area) -> Vec<Area> {
    let mut taken: Vec<Area> = dots.iter().map(|&((x, y), _)| (x - CLEAR..x + CLEAR, y - CLEAR..y + CLEAR)).collect();
    for &((x, y), width) in dots {
        let beside = |shift: i32| {
            let (gap, top) = (if shift == 0 { CLEAR + 2 } else { 3 * CLEAR }, y - LINE / 2 + shift * LINE / 2);
            [x + gap, x - gap - width].map(|left| (left..left + width, top..top + LINE))
        };
        let is_free = |area: &Area| {
            let within = |part: &Range<i32>, whole: &Range<i32>| whole.start <= part.start && part.end <= whole.end;
            within(&area.0, &bounds.0) && within(&area.1, &bounds.1) && !taken.iter().any(|other| overlap(area, other))
        };
        let free = (0..=2 * FURTHEST).flat_map(|shift| [-shift, shift]).flat_map(beside).find(is_free);
        taken.push(free.unwrap_or_else(|| beside(0)[0].clone()));
    }
    taken.split_off(dots.len())
}

/// Names the dots, whose positions are those on the whole canvas. A name that had to move gets a line to its dot.
pub(crate) fn draw<B: DrawingBackend<ErrorType: 'static>>(
    area: &DrawingArea<B, Shift>,
    named: &[(RGBColor, (i32, i32), &str)],
) -> Result<()> {
    let (style, (left, top), (width, height)) =
        (TextStyle::from((FONT, 14)), area.get_base_pixel(), area.dim_in_pixel());
    let measure = |&(_, (x, y), name): &(_, (i32, i32), &str)| {
        Ok(((x - left, y - top), area.estimate_text_size(name, &style)?.0 as i32))
    };
    let dots = named.iter().map(measure).collect::<Result<Vec<_>>>()?;
    let areas = lay_out_labels(&dots, &(0..width as i32, 0..height as i32));
    for (((colour, _, name), &(dot, _)), (xs, ys)) in named.iter().zip(&dots).zip(areas) {
        let end = (if xs.start > dot.0 { xs.start - 3 } else { xs.end + 3 }, ys.start + LINE / 2);
        if end.1 != dot.1 {
            area.draw(&PathElement::new([dot, end], colour))?;
        }
        area.draw(&Text::new(*name, (xs.start, ys.start + 4), &style))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_crowded_dots_stay_apart_and_inside() {
        let dots = [(200, 100), (200, 100), (203, 101), (196, 108), (260, 100), (395, 10)].map(|dot| (dot, 90));
        let names = lay_out_labels(&dots, &(0..400, 0..200));
        for (index, name) in names.iter().enumerate() {
            assert!(name.0.start >= 0 && name.0.end <= 400 && name.1.start >= 0 && name.1.end <= 200, "{name:?}");
            assert!(dots.iter().all(|((x, y), _)| !(name.0.contains(x) && name.1.contains(y))), "{name:?}");
            let apart = |other: &Area| {
                (name.0.start - other.0.start).abs() >= 90 || (name.1.start - other.1.start).abs() >= LINE
            };
            assert!(names[..index].iter().all(apart), "{names:?}");
        }
    }
}
