//! Images of digits: MNIST's gzipped IDX files, or drawn stand-ins for tests.
//!
//! An IDX file is two zero bytes, a type (8 for bytes), a number of axes, their big-endian sizes, then the values.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use nalgebra::DMatrix;
use nsf_base::Stream;

use super::clip::{SPRITE, Sprite};
use nsf_data::Array;

/// The side of a stored image.
const SIDE: usize = 28;
/// The most bytes that a file may unpack to.
const LARGEST: u64 = 1 << 30;

/// Images of 28 × 28 bytes, each with its class from 0 to 9.
#[derive(Clone, Debug)]
pub struct Digits {
    pixels: Vec<u8>,
    classes: Vec<u8>,
}

fn unpack(gzipped: &[u8]) -> Result<Array<u8>> {
    let mut bytes = Vec::new();
    let reading = flate2::read::MultiGzDecoder::new(gzipped).take(LARGEST).read_to_end(&mut bytes);
    reading.context("it is no whole gzip file; copy it again, or gzip it if it was unpacked")?;
    ensure!((bytes.len() as u64) < LARGEST, "it unpacks to 1 GiB or more, which is the limit");
    let [0, 0, 8, axes, rest @ ..] = &bytes[..] else { bail!("it is no IDX file of unsigned bytes") };
    let (sizes, values) = rest.split_at_checked(4 * usize::from(*axes)).context("its header is cut short")?;
    let shape: Vec<usize> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    Array::try_new(shape, values.to_vec())
}

impl Digits {
    /// Parses the bytes of a gzipped file of images and of one of labels. The paths are for messages.
    pub fn from_idx(images: (&Path, &[u8]), labels: (&Path, &[u8])) -> Result<Self> {
        let read =
            |(path, bytes): (&Path, _)| unpack(bytes).with_context(|| format!("{} cannot be used", path.display()));
        let (pixels, classes) = (read(images)?, read(labels)?);
        let [count @ (1..), SIDE, SIDE] = pixels.shape[..] else {
            bail!("{} has the shape {:?}, but must hold images of 28 × 28", images.0.display(), pixels.shape)
        };
        ensure!(
            classes.shape == [count] && classes.values.iter().all(|&class| class < 10),
            "{} must hold a class from 0 to 9 for each of the {count} images",
            labels.0.display()
        );
        if let Some(blank) = (0..count).find(|&index| pixels.part(index).iter().all(|&pixel| pixel == 0)) {
            bail!("image {blank} of {} is blank, so it could not be followed; leave it out", images.0.display());
        }
        Ok(Self { pixels: pixels.values, classes: classes.values })
    }

    /// Slanted seven-segment digits, for runs that have no MNIST files.
    pub fn stand_ins(count: usize, rng: &mut Stream) -> Self {
        const LIT: [u8; 10] = [0x3f, 0x06, 0x5b, 0x4f, 0x66, 0x6d, 0x7d, 0x07, 0x7f, 0x6f];
        // Each segment's centre and half-size.
        const SEGMENTS: [[f64; 4]; 7] = [
            [0., -8., 4., 0.],
            [4., -4., 0., 4.],
            [4., 4., 0., 4.],
            [0., 8., 4., 0.],
            [-4., 4., 0., 4.],
            [-4., -4., 0., 4.],
            [0., 0., 4., 0.],
        ];
        let classes: Vec<u8> = (0..count).map(|_| rng.below(10) as u8).collect();
        let pixels = classes.iter().flat_map(|&class| {
            let (slant, thickness) = (rng.uniform(-0.3, 0.3), rng.uniform(1.2, 2.0));
            (0..SIDE * SIDE).map(move |pixel| {
                let y = (pixel / SIDE) as f64 - 14.0;
                let x = (pixel % SIDE) as f64 - 14.0 + slant * y;
                let lit = SEGMENTS.iter().enumerate().filter(|(bit, _)| LIT[usize::from(class)] >> bit & 1 == 1);
                let distances =
                    lit.map(|(_, [u, v, w, h])| ((x - u).abs() - w).max(0.0).hypot(((y - v).abs() - h).max(0.0)));
                (255.0 * (thickness - distances.fold(f64::MAX, f64::min))) as u8
            })
        });
        Self { pixels: pixels.collect(), classes }
    }

    /// One image at random, resized bilinearly to a sprite, and its class.
    pub fn draw(&self, rng: &mut Stream) -> (Sprite, u8) {
        let index = rng.below(self.classes.len());
        let image = &self.pixels[index * SIDE * SIDE..];
        let neighbours: [_; SPRITE] = std::array::from_fn(list_sources);
        let value = |pixel: usize| {
            let line = |row: usize| -> f32 {
                neighbours[pixel % SPRITE]
                    .iter()
                    .map(|(column, share)| share * f32::from(image[row * SIDE + column]))
                    .sum()
            };
            neighbours[pixel / SPRITE].iter().map(|&(row, share)| share * line(row)).sum::<f32>() / 255.0
        };
        (std::array::from_fn(value), self.classes[index])
    }

    /// The corner, within 4 pixels, at which `sprite` has an image that [`Self::draw`] could have given.
    ///
    /// A resized image has only 28 degrees of freedom along each axis, so a shifted one leaves a residual.
    pub fn find_resized_corner(sprite: &Sprite) -> [i32; 2] {
        /// The cost of each pixel of shift, which only breaks ties.
        const SHIFT_COST: f64 = 1e-6;
        static RESIDUAL_PROJECTION: LazyLock<DMatrix<f64>> = LazyLock::new(|| {
            let get_weight = |row, column| {
                list_sources(row)
                    .iter()
                    .filter(|source| source.0 == column)
                    .map(|source| f64::from(source.1))
                    .sum::<f64>()
            };
            let basis = DMatrix::from_fn(SPRITE, SIDE, get_weight).qr().q();
            DMatrix::identity(SPRITE, SPRITE) - &basis * basis.transpose()
        });
        let image = DMatrix::from_row_iterator(SPRITE, SPRITE, sprite.map(f64::from));
        [image.clone(), image.transpose()].map(|image| {
            let compute_cost = |shift: i32| {
                let get_pixel =
                    |row: usize, column: usize| image.get((row.wrapping_add_signed(shift as isize), column)).copied();
                let shifted = DMatrix::from_fn(SPRITE, SPRITE, |row, column| get_pixel(row, column).unwrap_or(0.0));
                (&*RESIDUAL_PROJECTION * shifted).norm_squared() + SHIFT_COST * f64::from(shift.abs())
            };
            let costs = (-4..=4).map(|shift| (shift, compute_cost(shift)));
            costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(shift, _)| shift)
        })
    }
}

/// The two rows of a stored image that a sprite's `row` is interpolated from, with their weights.
fn list_sources(row: usize) -> [(usize, f32); 2] {
    let source = ((row as f32 + 0.5) * SIDE as f32 / SPRITE as f32 - 0.5).clamp(0.0, (SIDE - 1) as f32);
    [(source as usize, 1.0 - source.fract()), (source.ceil() as usize, source.fract())]
}
