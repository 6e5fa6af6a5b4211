//! Max pooling and upsampling over blocks of 2 × 2 pixels, with their gradients. `shape` is that of the larger image.

use pulp::Arch;

use crate::ImageShape;
use crate::backend::cpu::simd::{add_to, vectorized};

/// Where one pixel of the smaller images starts, and the four of the larger ones that belong to it.
struct Block {
    small: usize,
    large: [usize; 4],
}

#[inline(always)]
fn list_blocks(shape: ImageShape, small_count: usize) -> impl Iterator<Item = Block> {
    let channels = shape.channels;
    let row = shape.width * channels;
    (0..small_count).step_by(channels).map(move |small| {
        let first = small / (row / 2) * 2 * row + small % (row / 2) * 2;
        Block { small, large: [first, first + channels, first + row, first + row + channels] }
    })
}

/// The largest of each block. `maxima` gets its index in the block, the first of equal values.
pub(super) fn pool_maxima(arch: Arch, shape: ImageShape, x: &[f32], maxima: &mut Vec<u8>) -> Vec<f32> {
    let mut y = vec![0.0; x.len() / 4];
    maxima.resize(y.len(), 0);
    vectorized(
        arch,
        #[inline(always)]
        || {
            let count = shape.channels;
            for Block { small, large } in list_blocks(shape, y.len()) {
                let [a, b, c, d] = large.map(|start| &x[start..][..count]);
                let values = &mut y[small..][..count];
                let indices = &mut maxima[small..][..count];
                for channel in 0..count {
                    let is_right = [a[channel] < b[channel], c[channel] < d[channel]];
                    let upper = if is_right[0] { b[channel] } else { a[channel] };
                    let lower = if is_right[1] { d[channel] } else { c[channel] };
                    values[channel] = if upper < lower { lower } else { upper };
                    indices[channel] = if upper < lower { 2 + u8::from(is_right[1]) } else { u8::from(is_right[0]) };
                }
            }
        },
    );
    y
}

/// The gradient of [`pool_maxima`].
pub(super) fn route_to_maxima(arch: Arch, shape: ImageShape, maxima: &[u8], dy: &[f32]) -> Vec<f32> {
    let mut dx = vec![0.0; 4 * dy.len()];
    vectorized(
        arch,
        #[inline(always)]
        || {
            for Block { small, large } in list_blocks(shape, dy.len()) {
                for (index, start) in (0..).zip(large) {
                    let sources = dy[small..].iter().zip(&maxima[small..]);
                    for (dx, (&dy, &maximum)) in dx[start..][..shape.channels].iter_mut().zip(sources) {
                        *dx = if maximum == index { dy } else { 0.0 };
                    }
                }
            }
        },
    );
    dx
}

pub(super) fn repeat_pixels(shape: ImageShape, x: &[f32]) -> Vec<f32> {
    let mut y = vec![0.0; 4 * x.len()];
    for Block { small, large } in list_blocks(shape, x.len()) {
        for start in large {
            y[start..][..shape.channels].copy_from_slice(&x[small..][..shape.channels]);
        }
    }
    y
}

/// The gradient of [`repeat_pixels`].
pub(super) fn sum_blocks(arch: Arch, shape: ImageShape, dy: &[f32]) -> Vec<f32> {
    let mut dx = vec![0.0; dy.len() / 4];
    for Block { small, large } in list_blocks(shape, dx.len()) {
        for start in large {
            add_to(arch, &dy[start..][..shape.channels], &mut dx[small..][..shape.channels]);
        }
    }
    dx
}
