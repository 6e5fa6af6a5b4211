//! Group normalisation and its gradient.
//!
//! ```text
//! z = (x − mean)/sd        y = scale·z + shift        dx = (scale·dy − mean(scale·dy) − z·mean(scale·dy·z))/sd
//! ```
//!
//! Sums run along the rows of an image first, so that the loops are long however few the channels.

use pulp::Arch;

use crate::ImageShape;
use crate::backend::cpu::simd::{add_to, vectorized};
use crate::nn::image::{GroupNorm, VARIANCE_OFFSET};

pub(super) struct Normaliser {
    arch: Arch,
    layer: GroupNorm,
    shape: ImageShape,
    scale: Vec<f32>,
    shift: Vec<f32>,
}

/// The statistics of each channel's group.
struct Statistics {
    mean: Vec<f32>,
    inverse_sd: Vec<f32>,
}

impl Normaliser {
    pub fn new(arch: Arch, layer: GroupNorm, shape: ImageShape, weights: &[f32]) -> Self {
        let [scale, shift] = [layer.scale, layer.shift].map(|parameter| weights[parameter.get_range()].to_vec());
        Self { arch, layer, shape, scale, shift }
    }

    /// Those of the scale, then those of the shift.
    pub fn count_gradient_entries(&self) -> usize {
        2 * self.shape.channels
    }

    pub fn add_to_flat(&self, gradient: &[f32], flat: &mut [f32]) {
        for (parameter, gradient) in [self.layer.scale, self.layer.shift].iter().zip(gradient.chunks(self.scale.len()))
        {
            add_to(self.arch, gradient, &mut flat[parameter.get_range()]);
        }
    }

    /// A value for each channel, repeated for each pixel of a row.
    fn fill_row(&self, value_of: impl Fn(usize) -> f32) -> Vec<f32> {
        (0..self.shape.channels).map(value_of).collect::<Vec<_>>().repeat(self.shape.width)
    }

    /// For each channel, the sum over one image of `term` of `a` minus that channel's `offsets`, and of `b`.
    #[inline(always)]
    fn sum_by_channel(&self, [a, b]: [&[f32]; 2], offsets: &[f32], term: impl Fn(f32, f32) -> f32) -> Vec<f32> {
        let offsets = self.fill_row(|channel| offsets[channel]);
        let mut row_sums = vec![0.0; offsets.len()];
        for (a, b) in a.chunks_exact(offsets.len()).zip(b.chunks_exact(offsets.len())) {
            for ((sum, offset), (a, b)) in row_sums.iter_mut().zip(&offsets).zip(a.iter().zip(b)) {
                *sum += term(a - offset, *b);
            }
        }
        let mut sums = vec![0.0; self.shape.channels];
        row_sums.chunks_exact(sums.len()).for_each(|pixel| add_to(self.arch, pixel, &mut sums));
        sums
    }

    /// For each channel, the mean for one value of its group, from the channels' sums.
    fn average_groups(&self, sum_of: impl Fn(usize) -> f32) -> Vec<f32> {
        let group_size = self.shape.channels / self.layer.group_count;
        let value_count = (self.shape.count_values() / self.layer.group_count) as f32;
        let average = |first: usize| (first..first + group_size).map(&sum_of).sum::<f32>() / value_count;
        (0..self.shape.channels)
            .step_by(group_size)
            .flat_map(|first| std::iter::repeat_n(average(first), group_size))
            .collect()
    }

    #[inline(always)]
    fn compute_statistics(&self, x: &[f32]) -> Statistics {
        let sums = self.sum_by_channel([x, x], &vec![0.0; self.shape.channels], |x, _| x);
        let mean = self.average_groups(|channel| sums[channel]);
        let squares = self.sum_by_channel([x, x], &mean, |deviation, _| deviation * deviation);
        let variances = self.average_groups(|channel| squares[channel]);
        let inverse_sd = variances.iter().map(|variance| (variance + VARIANCE_OFFSET as f32).sqrt().recip()).collect();
        Statistics { mean, inverse_sd }
    }

    /// Sets y to factor·y + slope·(x − mean) + offset on one image, with those three given for each channel.
    #[inline(always)]
    fn combine(&self, x: &[f32], mean: &[f32], y: &mut [f32], coefficients: impl Fn(usize) -> [f32; 3]) {
        let [factor, slope, offset] = [0, 1, 2].map(|index| self.fill_row(|channel| coefficients(channel)[index]));
        let mean = self.fill_row(|channel| mean[channel]);
        let count = mean.len();
        let [factor, slope, offset] = [&factor[..count], &slope[..count], &offset[..count]];
        for (x, y) in x.chunks_exact(count).zip(y.chunks_exact_mut(count)) {
            for index in 0..count {
                y[index] = factor[index] * y[index] + slope[index] * (x[index] - mean[index]) + offset[index];
            }
        }
    }

    pub fn run_forward(&self, x: &[f32]) -> Vec<f32> {
        let size = self.shape.count_values();
        let mut y = vec![0.0; x.len()];
        vectorized(
            self.arch,
            #[inline(always)]
            || {
                for (x, y) in x.chunks_exact(size).zip(y.chunks_exact_mut(size)) {
                    let Statistics { mean, inverse_sd } = self.compute_statistics(x);
                    self.combine(x, &mean, y, |channel| {
                        [0.0, self.scale[channel] * inverse_sd[channel], self.shift[channel]]
                    });
                }
            },
        );
        y
    }

    /// Turns the outputs' `gradient` into the inputs', and adds that of the weights to `accumulator`.
    pub fn run_backward(&self, x: &[f32], mut gradient: Vec<f32>, accumulator: &mut [f32]) -> Vec<f32> {
        let size = self.shape.count_values();
        let (scale_gradient, shift_gradient) = accumulator.split_at_mut(self.shape.channels);
        vectorized(
            self.arch,
            #[inline(always)]
            || {
                for (x, dy) in x.chunks_exact(size).zip(gradient.chunks_exact_mut(size)) {
                    let Statistics { mean, inverse_sd } = self.compute_statistics(x);
                    let sums = self.sum_by_channel([x, dy], &mean, |_, dy| dy);
                    let mut moments = self.sum_by_channel([x, dy], &mean, |deviation, dy| deviation * dy);
                    moments.iter_mut().zip(&inverse_sd).for_each(|(moment, inverse_sd)| *moment *= inverse_sd);
                    add_to(self.arch, &moments, scale_gradient);
                    add_to(self.arch, &sums, shift_gradient);
                    let mean_gradient = self.average_groups(|channel| self.scale[channel] * sums[channel]);
                    let mean_moment = self.average_groups(|channel| self.scale[channel] * moments[channel]);
                    self.combine(x, &mean, dy, |channel| {
                        let inverse_sd = inverse_sd[channel];
                        [self.scale[channel], -inverse_sd * mean_moment[channel], -mean_gradient[channel]]
                            .map(|term| term * inverse_sd)
                    });
                }
            },
        );
        gradient
    }
}
