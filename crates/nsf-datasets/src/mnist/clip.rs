//! Stochastic Moving MNIST: two digits that fly straight and bounce off the walls with noise.
//!
//! ```text
//! p ← p + v;      at a wall the heading is mirrored and turned by N(0, 0.1²) radians
//! frame = min(1, Σ digit at ⌊p⌋)
//! ```

use std::f64::consts::TAU;

use nsf_base::Stream;

use crate::Digits;

/// The side of a frame.
pub const FRAME: usize = 64;
/// The pixels of a frame.
pub const PIXELS: usize = FRAME * FRAME;
/// The side of a digit.
pub const SPRITE: usize = 32;
/// The spread of a bounce's turn, in radians.
pub const BOUNCE_NOISE: f64 = 0.1;
/// A corner lies between 0 and this.
const ROOM: f64 = (FRAME - SPRITE) as f64;

/// A digit's image, row by row.
pub type Sprite = [f32; SPRITE * SPRITE];
/// The row and the column of each digit's top left pixel.
pub type Corners = [[i32; 2]; 2];

/// The hidden state of one digit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flight {
    /// The row and the column of its top left corner.
    pub corner: [f64; 2],
    /// Pixels in a frame.
    pub velocity: [f64; 2],
}

impl Flight {
    /// A sample of the state in a clip's first frame.
    pub fn sample(rng: &mut Stream) -> Self {
        let corner = [(); 2].map(|()| rng.below(FRAME - SPRITE) as f64);
        let (speed, heading) = (rng.uniform(1.0, 5.0), rng.uniform(0.0, TAU));
        Self { corner, velocity: [speed * heading.sin(), speed * heading.cos()] }
    }

    fn travel(&mut self, share: f64) {
        self.corner = [0, 1].map(|axis| self.corner[axis] + share * self.velocity[axis]);
    }

    fn point_inwards(&mut self, axis: usize) {
        self.velocity[axis] = self.velocity[axis].copysign(ROOM / 2.0 - self.corner[axis]);
    }

    /// Moves on by one frame, and says whether it bounced with noise.
    pub fn advance(&mut self, noise: f64, rng: &mut Stream) -> bool {
        let to_wall = |axis: usize| {
            (if self.velocity[axis] > 0.0 { ROOM } else { 0.0 } - self.corner[axis]) / self.velocity[axis]
        };
        let walls = [0, 1].map(|axis| (to_wall(axis), axis)).into_iter();
        let first = walls.filter(|(share, _)| (0.0..=1.0).contains(share)).min_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((share, axis)) = first {
            self.travel(share);
            self.point_inwards(axis);
            let ((sin, cos), [v, u]) = ((noise * rng.normal()).sin_cos(), self.velocity);
            self.velocity = [v * cos + u * sin, u * cos - v * sin];
            self.point_inwards(axis);
        }
        self.travel(1.0 - first.map_or(0.0, |(share, _)| share));
        for axis in 0..2 {
            if !(0.0..=ROOM).contains(&self.corner[axis]) {
                self.corner[axis] = self.corner[axis].clamp(0.0, ROOM);
                self.point_inwards(axis);
            }
        }
        first.is_some()
    }
}

/// Two digits and where they are in each frame.
#[derive(Clone, Debug)]
pub struct Clip {
    /// Their images.
    pub sprites: [Sprite; 2],
    /// Their classes.
    pub classes: [u8; 2],
    /// Their hidden states in each frame.
    pub path: Vec<[Flight; 2]>,
}

fn fly(mut now: [Flight; 2], frames: usize, noise: f64, rng: &mut Stream) -> Vec<[Flight; 2]> {
    let mut next = |_| {
        let shown = now;
        now.iter_mut().for_each(|flight| _ = flight.advance(noise, rng));
        shown
    };
    (0..frames).map(&mut next).collect()
}

/// Where digits in these states are drawn.
pub fn corners(flights: &[Flight; 2]) -> Corners {
    flights.map(|flight| flight.corner.map(|place| place as i32))
}

impl Clip {
    /// A clip that follows from `rng` alone. A longer one starts with the same frames.
    pub fn new(digits: &Digits, frames: usize, mut rng: Stream) -> Self {
        let [(first, first_class), (second, second_class)] = [(); 2].map(|()| digits.draw(&mut rng));
        let start = [(); 2].map(|()| Flight::sample(&mut rng));
        Self {
            sprites: [first, second],
            classes: [first_class, second_class],
            path: fly(start, frames, BOUNCE_NOISE, &mut rng),
        }
    }

    /// One way that it could go on: `frames` states, the first being that of frame `from`.
    pub fn continuation(&self, from: usize, frames: usize, noise: f64, rng: &mut Stream) -> Vec<[Flight; 2]> {
        fly(self.path[from], frames, noise, rng)
    }

    /// Its frames, end to end.
    pub fn frames(&self) -> Vec<f32> {
        draw(&self.sprites, self.path.iter().map(corners))
    }
}

/// A frame for each placing of the two sprites, end to end. What falls outside a frame is cut off.
pub fn draw(sprites: &[Sprite; 2], placings: impl ExactSizeIterator<Item = Corners>) -> Vec<f32> {
    let mut frames = vec![0.0; placings.len() * PIXELS];
    for (frame, corners) in frames.as_chunks_mut::<PIXELS>().0.iter_mut().zip(placings) {
        for (sprite, corner) in sprites.iter().zip(corners) {
            for (in_sprite, in_frame) in overlap(corner) {
                frame[in_frame]
                    .iter_mut()
                    .zip(&sprite[in_sprite])
                    .for_each(|(pixel, ink)| *pixel = (*pixel + ink).min(1.0));
            }
        }
    }
    frames
}

/// The stretches of a sprite at `corner` that lie in the frame, each with its place there.
pub fn overlap(corner: [i32; 2]) -> impl Iterator<Item = (std::ops::Range<usize>, std::ops::Range<usize>)> {
    let (side, frame) = (SPRITE as i32, FRAME as i32);
    let [top, left] = corner.map(|place| place.clamp(-side, frame));
    let [rows, columns] = [top, left].map(|place| (-place).max(0)..(frame - place).min(side));
    let stretch = move |start: i32| (start + columns.start) as usize..(start + columns.end) as usize;
    rows.map(move |row| (stretch(row * side), stretch((top + row) * frame + left)))
}
