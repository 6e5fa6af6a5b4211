//! The layers of an [`ImageNetwork`] on a GPU, each a differentiable operation on `[images, values]`.

use std::sync::Arc;

use candle_core::{Layout, Result};

use super::tensor::{CopyOperation, GradientTarget, Strided};
use super::{Binding, Buffer, DeviceArray, Gpu, Shader, Word, to_words};
use crate::nn::image::{Convolution, GroupNorm, ImageLayer, ImageOp, VARIANCE_OFFSET};
use crate::{ConvolutionConfig, ImageNetwork, ImageShape, Parameter, Tensor};

/// The rows and the columns of a tile of `convolution.wgsl`.
const TILE_ROWS: usize = 128;
const TILE_COLUMNS: usize = 64;
/// The fewest pixels that pay for a part of their own in the weights' gradient.
const MIN_SPLIT_PIXELS: usize = 256;

pub(in crate::backend) fn apply_layers(
    gpu: &Arc<Gpu>,
    network: &ImageNetwork,
    weights: &Tensor,
    images: &Tensor,
) -> Result<Tensor> {
    let weights = DeviceArray::from_weights(gpu, weights)?;
    let images = Tensor::from(DeviceArray::from_tensor(gpu, images)?);
    // The images go in chunks whose activations each fit in one buffer.
    let max_image_size = network.layers.iter().map(|layer| layer.output.count_values()).max().unwrap_or(1);
    let chunk_size = (gpu.get_properties().max_buffer_size / max_image_size).max(1);
    let image_count = images.dim(0)?;
    let run_chunk = |start: usize| {
        let chunk = images.narrow(0, start, chunk_size.min(image_count - start))?;
        let apply_layer = |input, &layer| LayerCall { layer, weights: weights.clone(), input }.run();
        network.layers.iter().try_fold(DeviceArray::from_tensor(gpu, &chunk)?, apply_layer).map(Tensor::from)
    };
    Tensor::cat(&(0..image_count).step_by(chunk_size).map(run_chunk).collect::<Result<Vec<_>>>()?, 0)
}

/// One layer with its operands. `input` is contiguous.
struct LayerCall {
    layer: ImageLayer,
    weights: DeviceArray,
    input: DeviceArray,
}

/// Where a dispatch writes.
#[derive(Clone, Copy)]
struct Output<'a> {
    buffer: &'a Buffer,
    offset: usize,
    is_accumulating: bool,
}

impl<'a> Output<'a> {
    fn new(buffer: &'a Buffer) -> Self {
        Self { buffer, offset: 0, is_accumulating: false }
    }
}

/// The three products of a convolution.
#[derive(Clone, Copy, PartialEq)]
enum ConvolutionPass {
    Forward,
    InputGradient,
    WeightGradient { split_count: usize },
}

impl LayerCall {
    fn get_gpu(&self) -> &Arc<Gpu> {
        self.input.get_gpu()
    }

    fn count_images(&self) -> usize {
        self.input.layout.dims()[0]
    }

    fn run(self) -> Result<DeviceArray> {
        let gpu = self.get_gpu().clone();
        let shape = (self.count_images(), self.layer.output.count_values());
        let result = gpu.allocate(shape.0 * shape.1)?;
        let group_count = if let ImageOp::GroupNorm(norm) = self.layer.op { norm.group_count } else { 0 };
        let moments = gpu.allocate(2 * self.count_images() * group_count)?;
        match self.layer.op {
            ImageOp::Convolution(convolution) => {
                let matrix = self.pack_kernel(convolution, ConvolutionPass::Forward)?;
                let operands = [self.input.get_binding(), Binding::Buffer(&matrix)];
                self.convolve(convolution, ConvolutionPass::Forward, operands, Output::new(&result))?;
            }
            ImageOp::GroupNorm(norm) => drop(self.normalise(norm, &moments, None, Output::new(&result))?),
            _ => self.resample(None, Output::new(&result))?,
        }
        let has_weights = matches!(self.layer.op, ImageOp::Convolution(_) | ImageOp::GroupNorm(_));
        let operands: Vec<_> = [&self.input].into_iter().chain(has_weights.then_some(&self.weights)).cloned().collect();
        DeviceArray::new(&gpu, result, shape)
            .with_backward(&operands, move |gradient| self.run_backward(&moments, gradient))
    }

    fn run_backward(&self, moments: &Buffer, gradient: &Buffer) -> Result<()> {
        let target = self.input.get_gradient_target()?;
        let output = target.as_ref().map(|GradientTarget { buffer, is_accumulating }| Output {
            buffer,
            offset: self.input.get_offset(),
            is_accumulating: *is_accumulating,
        });
        match (self.layer.op, output) {
            (ImageOp::Convolution(convolution), output) => {
                if let Some(output) = output {
                    let matrix = self.pack_kernel(convolution, ConvolutionPass::InputGradient)?;
                    let operands = [Binding::Buffer(gradient), Binding::Buffer(&matrix)];
                    self.convolve(convolution, ConvolutionPass::InputGradient, operands, output)?;
                }
                self.add_kernel_gradient(convolution, gradient)
            }
            (ImageOp::GroupNorm(norm), output) => {
                let unused = self.get_gpu().allocate(if output.is_some() { 0 } else { self.input.count_values() })?;
                let sums = self.normalise(norm, moments, Some(gradient), output.unwrap_or(Output::new(&unused)))?;
                let channels = self.layer.input.channels;
                [norm.scale, norm.shift].into_iter().enumerate().try_for_each(|(index, parameter)| {
                    let layout = Layout::new((self.count_images(), channels).into(), vec![2 * channels, 2], index);
                    self.add_parameter_gradient(parameter, &sums, layout)
                })
            }
            (_, output) => output.map_or(Ok(()), |output| self.resample(Some(gradient), output)),
        }
    }

    fn locate_parameter(&self, parameter: Parameter) -> usize {
        self.weights.get_offset() + parameter.offset
    }

    /// Adds the sum over the first axis of `layout` to the gradient of `parameter`.
    fn add_parameter_gradient(&self, parameter: Parameter, terms: &Buffer, layout: Layout) -> Result<()> {
        let view = Layout::contiguous_with_offset(&layout.dims()[1..], self.locate_parameter(parameter));
        let view = self.weights.with_layout(view.broadcast_as(layout.shape())?);
        view.add_gradient(Strided { binding: Binding::Buffer(terms), layout }, 1.0)
    }

    /// The kernel as `[taps, output channels]` with the bias as a last row, or for the input gradient its transpose.
    fn pack_kernel(&self, convolution: Convolution, pass: ConvolutionPass) -> Result<Buffer> {
        let Convolution { config, kernel, bias } = convolution;
        let gpu = self.get_gpu();
        let shape = (config.channels, self.layer.input.channels, config.kernel.pow(2));
        let axes = if pass == ConvolutionPass::Forward { [2, 1, 0] } else { [2, 0, 1] };
        let kernel = Layout::contiguous_with_offset(shape, self.locate_parameter(kernel)).permute(&axes)?;
        let kernel_size = kernel.shape().elem_count();
        let packed = gpu.allocate(kernel_size + config.channels)?;
        let bias = bias.filter(|_| pass == ConvolutionPass::Forward);
        let bias = bias
            .map(|bias| (Layout::contiguous_with_offset(config.channels, self.locate_parameter(bias)), kernel_size));
        for (layout, offset) in [(kernel, 0)].into_iter().chain(bias) {
            let destination = Strided {
                binding: Binding::Buffer(&packed),
                layout: Layout::contiguous_with_offset(layout.shape(), offset),
            };
            CopyOperation::new(Strided { binding: self.weights.get_binding(), layout }, destination).dispatch(gpu)?;
        }
        Ok(packed)
    }

    fn add_kernel_gradient(&self, convolution: Convolution, gradient: &Buffer) -> Result<()> {
        if !self.weights.requires_grad() {
            return Ok(());
        }
        let ImageLayer { input, output, .. } = self.layer;
        let properties = self.get_gpu().get_properties();
        let cell_count = convolution.config.kernel.pow(2);
        let tap_count = cell_count * input.channels;
        let pixel_count = self.count_images() * output.height * output.width;
        let tile_count = (tap_count + 1).div_ceil(TILE_ROWS) * output.channels.div_ceil(TILE_COLUMNS);
        let split_count = (4 * properties.min_workgroup_count / tile_count)
            .clamp(1, pixel_count.div_ceil(MIN_SPLIT_PIXELS))
            .max((2 * pixel_count).div_ceil(properties.max_loop_iterations));
        let split_size = (tap_count + 1) * output.channels;
        let sums = self.get_gpu().allocate(split_count * split_size)?;
        let operands = [self.input.get_binding(), Binding::Buffer(gradient)];
        self.convolve(convolution, ConvolutionPass::WeightGradient { split_count }, operands, Output::new(&sums))?;

        let shape = (split_count, output.channels, input.channels, cell_count);
        let strides = vec![split_size, 1, output.channels, input.channels * output.channels];
        self.add_parameter_gradient(convolution.kernel, &sums, Layout::new(shape.into(), strides, 0))?;
        let layout =
            Layout::new((split_count, output.channels).into(), vec![split_size, 1], tap_count * output.channels);
        convolution.bias.map_or(Ok(()), |bias| self.add_parameter_gradient(bias, &sums, layout))
    }

    /// `operands` are the images that patches are gathered from, and the right factor.
    fn convolve(
        &self,
        convolution: Convolution,
        pass: ConvolutionPass,
        operands: [Binding; 2],
        output: Output,
    ) -> Result<()> {
        let ConvolutionConfig { kernel: side, stride, padding, .. } = convolution.config;
        let is_transposed = pass == ConvolutionPass::InputGradient;
        let ImageLayer { input: layer_input, output: layer_output, .. } = self.layer;
        let [source, result] = if is_transposed { [layer_output, layer_input] } else { [layer_input, layer_output] };
        let pixel_count = self.count_images() * result.height * result.width;
        let tap_count = side * side * source.channels;
        let [row_count, term_count, split_count] = match pass {
            ConvolutionPass::Forward => [pixel_count, tap_count + usize::from(convolution.bias.is_some()), 1],
            ConvolutionPass::InputGradient => [pixel_count, tap_count, 1],
            ConvolutionPass::WeightGradient { split_count } => [tap_count + 1, pixel_count, split_count],
        };
        let terms_per_split = term_count.div_ceil(split_count);
        self.get_gpu().check_loop_iterations(terms_per_split * 5 / 4)?;
        let source_offset = if is_transposed { 0 } else { self.input.get_offset() };
        let mut arguments = Vec::from(to_words![row_count, result.channels, term_count, terms_per_split, split_count]);
        arguments.extend(to_words![pixel_count, result.height, result.width]);
        arguments.extend(to_words![source_offset, source.height, source.width, source.channels, side]);
        arguments.extend(match is_transposed {
            true => to_words![1u32, 1u32.wrapping_neg(), padding, stride],
            false => to_words![stride, 1u32, padding.to_word().wrapping_neg(), 1u32],
        });
        arguments.extend(to_words![output.offset, output.is_accumulating]);
        let shader = Shader::Convolution { is_weight_gradient: matches!(pass, ConvolutionPass::WeightGradient { .. }) };
        let workgroup_count = split_count * row_count.div_ceil(TILE_ROWS) * result.channels.div_ceil(TILE_COLUMNS);
        let bindings = [Binding::Host(&arguments), operands[0], operands[1], Binding::Buffer(output.buffer)];
        self.get_gpu().dispatch(&shader, workgroup_count, &bindings)
    }

    /// With a `gradient` it runs backward, and returns the gradients of the scale and the shift by image and channel.
    fn normalise(
        &self,
        norm: GroupNorm,
        moments: &Buffer,
        gradient: Option<&Buffer>,
        output: Output,
    ) -> Result<Buffer> {
        let gpu = self.get_gpu();
        let ImageShape { height, width, channels } = self.layer.input;
        gpu.check_loop_iterations(8 * Shader::count_workgroups(height * width * channels / norm.group_count))?;
        let channel_sums = gpu.allocate(2 * self.count_images() * channels)?;
        let arguments = to_words![
            gradient.is_some(),
            self.count_images(),
            height * width,
            channels,
            norm.group_count,
            self.input.get_offset(),
            self.locate_parameter(norm.scale),
            self.locate_parameter(norm.shift),
            output.offset,
            output.is_accumulating,
            VARIANCE_OFFSET
        ];
        let bindings = [
            Binding::Host(&arguments),
            self.input.get_binding(),
            self.weights.get_binding(),
            gradient.map_or(self.input.get_binding(), Binding::Buffer),
            Binding::Buffer(output.buffer),
            Binding::Buffer(moments),
            Binding::Buffer(&channel_sums),
        ];
        gpu.dispatch(&Shader::GroupNorm, self.count_images() * norm.group_count, &bindings)?;
        Ok(channel_sums)
    }

    /// Runs a layer with no weights, or with a `gradient` its backward pass.
    fn resample(&self, gradient: Option<&Buffer>, output: Output) -> Result<()> {
        let forward_operation = match self.layer.op {
            ImageOp::MaxPool => 2,
            ImageOp::Upsample => 4,
            _ => 0,
        };
        let shape = if gradient.is_some() { self.layer.input } else { self.layer.output };
        let size = self.count_images() * shape.count_values();
        let arguments = to_words![
            forward_operation + usize::from(gradient.is_some()),
            size,
            shape.width,
            shape.channels,
            self.input.get_offset(),
            output.offset,
            output.is_accumulating
        ];
        let input = self.input.get_binding();
        let bindings =
            [Binding::Host(&arguments), input, gradient.map_or(input, Binding::Buffer), Binding::Buffer(output.buffer)];
        self.get_gpu().dispatch(&Shader::Resample, Shader::count_workgroups(size), &bindings)
    }
}
