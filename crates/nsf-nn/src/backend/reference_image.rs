//! The layers of an [`ImageNetwork`] as tensor operations, in any precision: the tests' oracle.
//!
//! Pooling, upsampling and normalising are composed of elementary operations, as candle's own lose gradients.

use candle_core::Tensor;

use crate::nn::image::{Convolution, GroupNorm, ImageOp, VARIANCE_OFFSET};
use crate::{ImageNetwork, ImageShape, Parameter, Result};

pub(super) fn apply_layers(network: &ImageNetwork, weights: &Tensor, images: &Tensor) -> Result<Tensor> {
    let ImageShape { height, width, channels } = network.input;
    let mut x = images.reshape(((), height, width, channels))?.permute((0, 3, 1, 2))?.contiguous()?;
    for layer in &network.layers {
        x = match layer.op {
            ImageOp::Convolution(convolution) => convolve(convolution, weights, &x)?,
            ImageOp::GroupNorm(norm) => normalise_groups(norm, weights, &x)?,
            ImageOp::MaxPool => pool_maxima(&x)?,
            ImageOp::Upsample => repeat_pixels(&x)?,
            ImageOp::Silu => x.silu()?,
        };
    }
    Ok(x.permute((0, 2, 3, 1))?.flatten_from(1)?)
}

fn read_parameter(weights: &Tensor, parameter: Parameter) -> Result<Tensor> {
    Ok(parameter.within(&weights.clone().into())?.to_candle()?)
}

fn read_by_channel(weights: &Tensor, vector: Parameter) -> Result<Tensor> {
    Ok(read_parameter(weights, vector)?.reshape(((), 1, 1))?)
}

fn convolve(Convolution { config, kernel, bias }: Convolution, weights: &Tensor, x: &Tensor) -> Result<Tensor> {
    let kernel = read_parameter(weights, kernel)?.reshape((config.channels, (), config.kernel, config.kernel))?;
    // candle's backward pass assumes that a stride leaves the same remainder on both axes, so none is left.
    let prepare_axis = |x: &Tensor, axis: usize| {
        let padded = x.pad_with_zeros(axis, config.padding, config.padding)?;
        let size = padded.dim(axis)?;
        padded.narrow(axis, 0, size - (size - config.kernel) % config.stride)?.contiguous()
    };
    let y = prepare_axis(&prepare_axis(x, 2)?, 3)?.conv2d(&kernel, 0, config.stride, 1, 1)?;
    let Some(bias) = bias else { return Ok(y) };
    Ok(y.broadcast_add(&read_by_channel(weights, bias)?)?)
}

fn normalise_groups(norm: GroupNorm, weights: &Tensor, x: &Tensor) -> Result<Tensor> {
    let groups = x.reshape((x.dim(0)? * norm.group_count, ()))?;
    let centred = groups.broadcast_sub(&groups.mean_keepdim(1)?)?;
    let sd = (centred.sqr()?.mean_keepdim(1)? + VARIANCE_OFFSET)?.sqrt()?;
    let standardised = centred.broadcast_div(&sd)?.reshape(x.shape())?;
    let scaled = standardised.broadcast_mul(&read_by_channel(weights, norm.scale)?)?;
    Ok(scaled.broadcast_add(&read_by_channel(weights, norm.shift)?)?)
}

/// The first of equal values gets the whole gradient.
fn pool_maxima(x: &Tensor) -> Result<Tensor> {
    let (count, channels, height, width) = x.dims4()?;
    let select_larger = |pairs: Tensor| {
        let first = pairs.get_on_dim(1, 0)?;
        let second = pairs.get_on_dim(1, 1)?;
        first.lt(&second)?.where_cond(&second, &first)
    };
    let rows = select_larger(x.reshape(((), 2))?)?;
    Ok(select_larger(rows.reshape(((), 2, width / 2))?)?.reshape((count, channels, height / 2, width / 2))?)
}

fn repeat_pixels(x: &Tensor) -> Result<Tensor> {
    let (count, channels, height, width) = x.dims4()?;
    let copies = x.reshape(((), 1, width, 1))?.broadcast_as((count * channels * height, 2, width, 2))?;
    Ok(copies.reshape((count, channels, 2 * height, 2 * width))?)
}
