//! One plot: its marks, and how each is drawn.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::canvas::FONT;
use crate::{Axis, Colour, labels};

/// A line of more points is drawn thin.
const DENSE: usize = 300;
/// The length of an arrow's head in pixels, and its half width over its length.
const HEAD_LENGTH: f64 = 6.0;
const HEAD_SLOPE: f64 = 0.45;

/// Something drawn in a panel.
#[derive(Clone, Debug)]
pub enum Mark {
    /// A line through `(x, y)` points.
    Line(Vec<(f64, f64)>),
    /// A thin, faint line, one of many.
    Thread(Vec<(f64, f64)>),
    /// A shaded band through `(x, low, high)`.
    Band(Vec<(f64, f64, f64)>),
    /// Many small, faint dots.
    Cloud(Vec<(f64, f64)>),
    /// Small, solid dots.
    Points(Vec<(f64, f64)>),
    /// An opaque polygon, with this fraction of the colour and the rest white.
    Area(Vec<(f64, f64)>, f64),
    /// Arrows, each from one point to another.
    Arrows(Vec<[(f64, f64); 2]>),
    /// A few large dots.
    Dots(Vec<(f64, f64)>),
    /// A large dot with its name beside it.
    Named((f64, f64), String),
}

impl Mark {
    /// Its points; for a band, its outline.
    fn points(&self) -> Vec<(f64, f64)> {
        match self {
            Self::Line(points)
            | Self::Thread(points)
            | Self::Cloud(points)
            | Self::Dots(points)
            | Self::Points(points)
            | Self::Area(points, _) => points.clone(),
            Self::Arrows(arrows) => arrows.as_flattened().to_vec(),
            Self::Named(point, _) => vec![*point],
            Self::Band(band) => band
                .iter()
                .map(|&(x, low, _)| (x, low))
                .chain(band.iter().rev().map(|&(x, _, high)| (x, high)))
                .collect(),
        }
    }
}

/// One plot.
#[derive(Clone, Debug)]
pub struct Panel {
    /// Its title.
    pub title: String,
    /// The horizontal and the vertical axis.
    pub axes: [Axis; 2],
    /// What is drawn, from the back to the front.
    pub marks: Vec<(Colour, Mark)>,
}

/// The corners of the head of an arrow from `tail` to `tip`, in pixels from the tip.
fn compute_arrow_head(tail: (i32, i32), tip: (i32, i32)) -> [(i32, i32); 3] {
    let [x, y] = [tail.0 - tip.0, tail.1 - tip.1].map(f64::from);
    let factor = (HEAD_LENGTH / x.hypot(y)).min(0.8);
    let get_corner = |side: f64| ((factor * (x - side * y)).round() as i32, (factor * (y + side * x)).round() as i32);
    [(0, 0), get_corner(HEAD_SLOPE), get_corner(-HEAD_SLOPE)]
}

impl Panel {
    pub(crate) fn iter_texts(&mut self) -> impl Iterator<Item = &mut String> {
        let names = self
            .marks
            .iter_mut()
            .filter_map(|(_, mark)| if let Mark::Named(_, name) = mark { Some(name) } else { None });
        [&mut self.title].into_iter().chain(self.axes.iter_mut().map(|axis| &mut axis.label)).chain(names)
    }

    pub(crate) fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> Result<()> {
        let [x, y] = &self.axes;
        let coordinates: Vec<Vec<(f64, f64)>> = self
            .marks
            .iter()
            .map(|(_, mark)| {
                mark.points().iter().map(|point| (x.to_coordinate(point.0), y.to_coordinate(point.1))).collect()
            })
            .collect();
        let (xs, ys) = (
            x.extent(coordinates.iter().flatten().map(|point| point.0)),
            y.extent(coordinates.iter().flatten().map(|point| point.1)),
        );
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (FONT, 17))
            .margin(8)
            .margin_right(if x.times.is_some() { 44 } else { (5 * x.tick(xs.end, &xs).len() as u32).clamp(24, 44) })
            .x_label_area_size(if x.hidden { 0 } else { 40 })
            .y_label_area_size(if y.hidden { 0 } else { (26 + 9 * y.tick(ys.end, &ys).len() as u32).clamp(62, 160) })
            .build_cartesian_2d(xs.clone(), ys.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.07))
            .label_style((FONT, 14))
            .x_desc(&x.label)
            .y_desc(&y.label)
            .x_labels(x.tick_count(&xs))
            .y_labels(y.tick_count(&ys))
            .x_label_formatter(&|&coordinate| x.tick(coordinate, &xs))
            .y_label_formatter(&|&coordinate| y.tick(coordinate, &ys))
            .draw()?;
        let mut named = Vec::new();
        for ((colour, mark), mut points) in self.marks.iter().zip(coordinates) {
            points.retain(|point| point.0.is_finite() && point.1.is_finite());
            let inside = points.iter().copied().filter(|point| xs.contains(&point.0) && ys.contains(&point.1));
            if let Mark::Named(_, name) = mark {
                named.extend(inside.clone().map(|point| (*colour, chart.backend_coord(&point), name.as_str())));
            }
            match mark {
                // A thick path's mitred corners overshoot, so each segment is drawn apart.
                Mark::Line(_) => {
                    let style = colour.stroke_width(if points.len() > DENSE { 1 } else { 2 });
                    chart.draw_series(points.windows(2).map(|ends| PathElement::new(ends, style)))?
                }
                Mark::Thread(_) => chart.draw_series([PathElement::new(points, colour.mix(0.5))])?,
                Mark::Band(_) => chart.draw_series([Polygon::new(points, colour.mix(0.22))])?,
                Mark::Cloud(_) => {
                    chart.draw_series(inside.map(|point| Circle::new(point, 1, colour.mix(0.35).filled())))?
                }
                Mark::Points(_) => chart.draw_series(inside.map(|point| Circle::new(point, 2, colour.filled())))?,
                Mark::Area(_, strength) => {
                    let tint = |channel: u8| (255.0 - strength * f64::from(255 - channel)) as u8;
                    chart
                        .draw_series([Polygon::new(points, RGBColor(tint(colour.0), tint(colour.1), tint(colour.2)))])?
                }
                Mark::Arrows(_) => {
                    let create_arrow = |ends: &[(f64, f64); 2]| {
                        let [tail, tip] = ends.map(|end| chart.backend_coord(&end));
                        EmptyElement::at(ends[1])
                            + PathElement::new([(tail.0 - tip.0, tail.1 - tip.1), (0, 0)], colour)
                            + Polygon::new(compute_arrow_head(tail, tip), colour)
                    };
                    let arrows: Vec<_> = points.as_chunks().0.iter().map(create_arrow).collect();
                    chart.draw_series(arrows)?
                }
                Mark::Dots(_) | Mark::Named(..) => {
                    chart.draw_series(inside.map(|point| Circle::new(point, 4, colour.filled())))?
                }
            };
        }
        labels::draw(&chart.plotting_area().strip_coord_spec(), &named)
    }
}
