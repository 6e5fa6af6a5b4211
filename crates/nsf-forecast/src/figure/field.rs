//! The drift and the diffusion of two variables as fields over their plane, with the drift's stable points.
//!
//! Positions are in cells of a grid over the training range. A stable point is where following the interpolated drift
//! comes to rest.

use anyhow::Result;
use nalgebra::Vector2;
use nsf_base::Stream;
use nsf_base::statistics::select_quantile;
use nsf_data::rounded;
use nsf_plot::{Axis, Figure, INK, Mark, Panel, colour};

use super::cone::{Ellipse, trace_hull};
use super::transition::ShortTransition;

/// The cells along each side, and the samples at each of their corners.
const CELL_COUNT: usize = 21;
const SAMPLE_COUNT: usize = 4000;
const LONG_RUN_STATES: usize = 3000;
/// The diffusion is drawn at the corners that are this many cells apart.
const ELLIPSE_SPACING: usize = 3;
/// An arrow's length grows with the square root of the drift, up to one cell at this quantile of it.
const FULL_LENGTH_QUANTILE: f64 = 0.9;
const DESCENT_STEPS: usize = 2000;
/// A position is at rest if its drift is below this fraction of that quantile.
const MAX_RESTING_DRIFT: f64 = 1e-4;
/// A stable point needs this fraction of the long-run states within this many cells.
const MIN_NEARBY_FRACTION: f64 = 0.005;
const NEARBY_DISTANCE: f64 = 1.5;
const PANEL_SIZE: [u32; 2] = [580, 540];

type Position = Vector2<f64>;

/// The distribution one step after each corner, row by row.
struct Field(Vec<Ellipse>);

fn get_corner(index: usize) -> Position {
    Position::new((index % (CELL_COUNT + 1)) as f64, (index / (CELL_COUNT + 1)) as f64)
}

impl Field {
    fn get_drift(&self, index: usize) -> Position {
        self.0[index].centre - get_corner(index)
    }

    fn interpolate_drift(&self, position: Position) -> Position {
        let cell = position.map(|x| x.floor().clamp(0.0, CELL_COUNT as f64 - 1.0));
        let first = cell.y as usize * (CELL_COUNT + 1) + cell.x as usize;
        let fraction = position - cell;
        let along_row = |index: usize| self.get_drift(index).lerp(&self.get_drift(index + 1), fraction.x);
        along_row(first).lerp(&along_row(first + CELL_COUNT + 1), fraction.y)
    }

    /// `unit` is a large drift.
    fn find_stable_points(&self, unit: f64) -> Vec<Position> {
        let mut points: Vec<Position> = Vec::new();
        for index in 0..self.0.len() {
            let descend = |position: Position, _| {
                (position + self.interpolate_drift(position) * (0.5 / unit)).map(|x| x.clamp(0.0, CELL_COUNT as f64))
            };
            let end = (0..DESCENT_STEPS).fold(get_corner(index).add_scalar(0.1), descend);
            let is_resting = self.interpolate_drift(end).norm() < MAX_RESTING_DRIFT * unit;
            if is_resting && points.iter().all(|point| point.metric_distance(&end) > 1.0) {
                points.push(end);
            }
        }
        points
    }
}

/// `transition` has two coordinates, which `axes` name.
pub(super) fn draw_fields(transition: &ShortTransition, axes: &[Axis; 2], title: String) -> Result<Figure> {
    let coordinates = &transition.coordinates;
    let to_state = |position: Position| [0, 1].map(|k| coordinates[k].interpolate(position[k] / CELL_COUNT as f64));
    let to_positions = |states: Vec<f64>| -> Vec<Position> {
        let convert = |x: f64, [min, max]: [f64; 2]| CELL_COUNT as f64 * (x - min) / (max - min);
        states.chunks(2).map(|state| Position::from_fn(|k, _| convert(state[k], coordinates[k].range))).collect()
    };
    let to_point =
        |position: Position| -> (f64, f64) { [0, 1].map(|k| coordinates[k].decode(to_state(position)[k])).into() };
    let corners = 0..(CELL_COUNT + 1).pow(2);
    let fit_corner =
        |index: usize| Ok(Ellipse::fit(&to_positions(transition.sample(&to_state(get_corner(index)), SAMPLE_COUNT)?)));
    let field = Field(corners.clone().map(fit_corner).collect::<Result<_>>()?);
    let rng = &mut Stream::new(0);
    let starts =
        (0..LONG_RUN_STATES).flat_map(|_| to_state(Position::from_fn(|_, _| rng.uniform(0.0, CELL_COUNT as f64))));
    let mut long_run = to_positions(transition.sample_long_run(&starts.collect::<Vec<_>>())?);
    long_run.retain(|state| state.iter().all(|x| (0.0..=CELL_COUNT as f64).contains(x)));

    let speeds = corners.clone().map(|index| field.get_drift(index).norm()).collect();
    let unit = select_quantile(speeds, FULL_LENGTH_QUANTILE).max(f64::MIN_POSITIVE);
    let create_arrow = |index: usize| {
        let drift = field.get_drift(index) / unit;
        let half = drift * (0.45 / drift.norm().sqrt().max(drift.norm()).max(f64::MIN_POSITIVE));
        [get_corner(index) - half, get_corner(index) + half].map(to_point)
    };
    let is_visited = |point: &Position| {
        let nearby = long_run.iter().filter(|state| state.metric_distance(point) < NEARBY_DISTANCE);
        nearby.count() as f64 >= MIN_NEARBY_FRACTION * long_run.len() as f64
    };
    let stable_points: Vec<_> = field.find_stable_points(unit).into_iter().filter(is_visited).map(to_point).collect();

    let is_drawn = |&index: &usize| get_corner(index).iter().all(|&x| (x as usize).is_multiple_of(ELLIPSE_SPACING));
    let ellipses =
        corners.clone().filter(is_drawn).map(|index| Ellipse { centre: get_corner(index), ..field.0[index] });
    let max_sd =
        ellipses.clone().map(|ellipse| ellipse.shape.diagonal().max()).fold(f64::MIN_POSITIVE, f64::max).sqrt();
    let sd_count = (0.5 * ELLIPSE_SPACING as f64 / max_sd).log2().floor().exp2();
    let outlines = ellipses.map(|ellipse| {
        let outline = trace_hull(&[Ellipse { shape: ellipse.shape * sd_count.powi(2), ..ellipse }]);
        (INK, Mark::Thread(outline.into_iter().map(|(x, y)| to_point(Position::new(x, y))).collect()))
    });

    let legend =
        [(colour(0), "The model's long-run states", long_run.len()), (colour(1), "Stable point", stable_points.len())];
    let legend =
        legend.into_iter().filter(|(.., count)| *count > 0).map(|(colour, label, _)| (colour, label.into())).collect();
    let cloud = (colour(0), Mark::Cloud(long_run.iter().copied().map(to_point).collect()));
    let arrows = (INK, Mark::Arrows(corners.map(create_arrow).collect()));
    let axes = [0, 1].map(|k| Axis { length: Some(PANEL_SIZE[k]), ..axes[k].clone() });
    let panels = vec![
        Panel {
            title: "drift: a longer arrow is faster".into(),
            axes: axes.clone(),
            marks: vec![cloud.clone(), arrows, (colour(1), Mark::Dots(stable_points))],
        },
        Panel {
            title: format!("diffusion: {} × the standard deviation of one step", rounded(sd_count)),
            axes,
            marks: [cloud].into_iter().chain(outlines).collect(),
        },
    ];
    Ok(Figure { title, columns: 2, panels, legend })
}
