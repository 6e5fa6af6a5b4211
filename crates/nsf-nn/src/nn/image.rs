//! Convolutional networks: a sequence of layers on images, run as one differentiable operation.
//!
//! ```text
//! convolution    y[r, c, o] = b[o] + Σ W[o, i, u, v] · x[stride·r + u − padding, stride·c + v − padding, i]
//! group norm     y = scale · (x − mean) / √(variance + 10⁻⁶) + shift,      over each group of channels of one image
//! max pool       the largest of each 2 × 2 pixels            upsample       each pixel 2 × 2 times
//! ```
//!
//! Images are stored by row, then column, then channel. Kernels are stored as PyTorch stores them.

use crate::backend::apply_image_network;
use crate::{Builder, Parameter, Result, Tensor, require};

/// Added to a group's variance.
pub(crate) const VARIANCE_OFFSET: f64 = 1e-6;

/// The size of one image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageShape {
    /// Rows of pixels.
    pub height: usize,
    /// Columns of pixels.
    pub width: usize,
    /// Numbers in a pixel.
    pub channels: usize,
}

impl ImageShape {
    /// A square image.
    pub fn square(side: usize, channels: usize) -> Self {
        Self { height: side, width: side, channels }
    }

    /// Numbers in an image.
    pub fn count_values(self) -> usize {
        self.height * self.width * self.channels
    }
}

/// The settings of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct ConvolutionConfig {
    /// Channels of the output.
    pub channels: usize,
    /// The side of the kernel.
    pub kernel: usize,
    /// Input pixels between two outputs.
    pub stride: usize,
    /// Zeros around each edge of the input.
    pub padding: usize,
    /// Whether it adds a learned number to each channel.
    pub bias: bool,
    /// The first outputs' standard deviation, over that of the inputs.
    pub gain: f64,
}

impl ConvolutionConfig {
    /// A 3 × 3 convolution with a bias, which keeps the size of the image.
    pub fn new(channels: usize) -> Self {
        Self { channels, kernel: 3, stride: 1, padding: 1, bias: true, gain: 1.0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Convolution {
    pub config: ConvolutionConfig,
    pub kernel: Parameter,
    pub bias: Option<Parameter>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupNorm {
    pub group_count: usize,
    pub scale: Parameter,
    pub shift: Parameter,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ImageOp {
    Convolution(Convolution),
    GroupNorm(GroupNorm),
    MaxPool,
    Upsample,
    Silu,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ImageLayer {
    pub op: ImageOp,
    pub input: ImageShape,
    pub output: ImageShape,
}

/// A sequence of layers on images. It holds offsets into the flat weights, and no numbers.
///
/// ```
/// use nsf_nn::{Builder, ConvolutionConfig, DType, Device, ImageNetwork, ImageShape, Tensor};
///
/// let mut builder = Builder::new(0);
/// let network = ImageNetwork::new(ImageShape::square(8, 1))
///     .add_convolution(&mut builder, "first", ConvolutionConfig::new(16))?
///     .add_max_pool()?
///     .add_group_norm(&mut builder, "first", 4)?
///     .add_silu();
/// let weights = builder.finish()?;
/// let features = network.apply(weights.tracked(), &Tensor::ones((5, 64), DType::F32, &Device::Cpu)?)?;
/// assert_eq!(features.dims(), [5, 4 * 4 * 16]);
/// # Ok::<(), nsf_nn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ImageNetwork {
    pub(crate) input: ImageShape,
    pub(crate) layers: Vec<ImageLayer>,
    min_weight_count: usize,
}

impl ImageNetwork {
    /// A network of no layers, on images of this shape.
    pub fn new(input: ImageShape) -> Self {
        Self { input, layers: Vec::new(), min_weight_count: 0 }
    }

    /// The shape of the last layer's images.
    pub fn get_output_shape(&self) -> ImageShape {
        self.layers.last().map_or(self.input, |layer| layer.output)
    }

    fn add_layer(mut self, op: ImageOp, output: ImageShape) -> Self {
        self.layers.push(ImageLayer { op, input: self.get_output_shape(), output });
        self
    }

    /// Appends a convolution whose weights are `name.weight` and `name.bias`.
    pub fn add_convolution(mut self, builder: &mut Builder, name: &str, config: ConvolutionConfig) -> Result<Self> {
        let ConvolutionConfig { channels, kernel: side, stride, padding, bias, gain } = config;
        let input = self.get_output_shape();
        require!(
            input.count_values() > 0 && channels > 0 && stride > 0 && padding < side,
            "{name} has {config:?} on {input:?}, but sizes must be positive and the padding less than the kernel"
        );
        require!(
            side <= input.height.min(input.width) + 2 * padding,
            "the kernel of {name} is {side}, which exceeds its padded input of {input:?}"
        );
        let sd = gain / ((input.channels * side * side) as f64).sqrt();
        let kernel = builder.random(&format!("{name}.weight"), &[channels, input.channels, side, side], sd);
        let bias = bias.then(|| builder.vector(&format!("{name}.bias"), &vec![0.0; channels]));
        self.min_weight_count = bias.unwrap_or(kernel).get_range().end;
        let [height, width] = [input.height, input.width].map(|size| (size + 2 * padding - side) / stride + 1);
        let op = ImageOp::Convolution(Convolution { config, kernel, bias });
        Ok(self.add_layer(op, ImageShape { height, width, channels }))
    }

    /// Appends a group normalisation whose weights are `name.scale` and `name.shift`.
    pub fn add_group_norm(mut self, builder: &mut Builder, name: &str, group_count: usize) -> Result<Self> {
        let shape = self.get_output_shape();
        require!(
            group_count > 0 && shape.channels.is_multiple_of(group_count),
            "{name} has {} channels, which do not divide into {group_count} groups",
            shape.channels
        );
        let scale = builder.vector(&format!("{name}.scale"), &vec![1.0; shape.channels]);
        let shift = builder.vector(&format!("{name}.shift"), &vec![0.0; shape.channels]);
        self.min_weight_count = shift.get_range().end;
        Ok(self.add_layer(ImageOp::GroupNorm(GroupNorm { group_count, scale, shift }), shape))
    }

    /// Appends a max pooling over 2 × 2 pixels.
    pub fn add_max_pool(self) -> Result<Self> {
        let ImageShape { height, width, channels } = self.get_output_shape();
        require!(height % 2 == 0 && width % 2 == 0, "pooling needs even sides, but the image is {height} × {width}");
        Ok(self.add_layer(ImageOp::MaxPool, ImageShape { height: height / 2, width: width / 2, channels }))
    }

    /// Appends a nearest-neighbour upsampling to twice the height and width.
    pub fn add_upsample(self) -> Self {
        let ImageShape { height, width, channels } = self.get_output_shape();
        self.add_layer(ImageOp::Upsample, ImageShape { height: 2 * height, width: 2 * width, channels })
    }

    /// Appends x · sigmoid(x).
    pub fn add_silu(self) -> Self {
        let shape = self.get_output_shape();
        self.add_layer(ImageOp::Silu, shape)
    }

    /// Operations of the convolutions on one image, as they are defined: 2 for each multiply-add.
    pub fn count_flops(&self) -> usize {
        let count_layer = |layer: &ImageLayer| match layer.op {
            ImageOp::Convolution(Convolution { config, .. }) => {
                2 * layer.output.count_values() * layer.input.channels * config.kernel.pow(2)
            }
            _ => 0,
        };
        self.layers.iter().map(count_layer).sum()
    }

    /// The outputs for `images`, which has one image in each row, as does the result.
    /// As for [`fused`](crate::fused) kernels, any weights but `f32` ones run on the reference backend.
    pub fn apply(&self, weights: &Tensor, images: &Tensor) -> Result<Tensor> {
        require!(
            images.rank() == 2 && images.dim(0)? > 0 && images.dim(1)? == self.input.count_values(),
            "the images have shape {:?}, but must be one or more rows of {:?}",
            images.dims(),
            self.input
        );
        require!(
            weights.rank() == 1 && weights.is_contiguous() && weights.elem_count() >= self.min_weight_count,
            "the weights have shape {:?}, but the network reads a flat vector of {}",
            weights.dims(),
            self.min_weight_count
        );
        apply_image_network(self, weights, &images.to_dtype(weights.dtype())?.contiguous()?)
    }
}
