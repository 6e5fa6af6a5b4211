//! Image networks with their inputs, for comparisons between backends.

use nsf_nn::{
    Builder, ConvolutionConfig, DType, Device, ImageNetwork, ImageShape, Result, Stream, Tensor, Weights, gradcheck,
};

/// A network with its weights, some images, and the factors that make a loss of its outputs.
pub struct Case {
    pub network: ImageNetwork,
    pub weights: Weights,
    pub images: Tensor,
    pub factors: Tensor,
}

pub fn sample_matrix(row_count: usize, width: usize, rng: &mut Stream) -> Result<Tensor> {
    Ok(Tensor::from_vec(rng.normals(row_count * width), (row_count, width), &Device::Cpu)?)
}

pub fn read_values(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.to_dtype(DType::F64)?.flatten_all()?.to_vec1()?)
}

impl Case {
    pub fn new(builder: Builder, network: ImageNetwork, input: ImageShape, image_count: usize) -> Result<Self> {
        let rng = &mut Stream::new(1);
        let weights = builder.finish()?;
        gradcheck::perturb_weights(&weights, 0.05, rng)?;
        let images = sample_matrix(image_count, input.count_values(), rng)?;
        let factors = sample_matrix(image_count, network.get_output_shape().count_values(), rng)?;
        Ok(Self { network, weights, images, factors })
    }

    /// One to five layers of any kinds and sizes, and a last convolution.
    pub fn sample(seed: u64) -> Result<Self> {
        let rng = &mut Stream::new(seed);
        let sample_channels = |rng: &mut Stream| [1, 2, 3, 8, 12, 20, 36, 66][rng.below(8)];
        let input = ImageShape { height: 1 + rng.below(8), width: 1 + rng.below(8), channels: sample_channels(rng) };
        let mut builder = Builder::new(seed);
        let mut network = ImageNetwork::new(input);
        for index in (0..2 + rng.below(5)).rev() {
            let name = format!("layer{index}");
            let ImageShape { height, width, channels } = network.get_output_shape();
            network = match if index == 0 { 0 } else { rng.below(5) } {
                1 if height * width > 3 => {
                    network.add_group_norm(&mut builder, &name, if channels % 2 == 0 { 2 } else { 1 })?
                }
                2 if height % 2 == 0 && width % 2 == 0 => network.add_max_pool()?,
                3 if height * width < 50 => network.add_upsample(),
                4 => network.add_silu(),
                _ => {
                    let kernel = 1 + rng.below(5);
                    let keeps_size = rng.chance(0.5) || kernel > height.min(width);
                    let config = ConvolutionConfig {
                        kernel,
                        stride: if keeps_size { 1 } else { 1 + rng.below(3) },
                        padding: if keeps_size { kernel / 2 } else { rng.below(kernel) },
                        bias: rng.chance(0.7),
                        ..ConvolutionConfig::new(sample_channels(rng))
                    };
                    network.add_convolution(&mut builder, &name, config)?
                }
            };
        }
        Self::new(builder, network, input, 1 + rng.below(6))
    }

    /// Every kind of layer, with an upsampling that fuses with a convolution and one that does not.
    pub fn with_every_layer(image_count: usize) -> Result<Self> {
        let input = ImageShape { height: 6, width: 8, channels: 2 };
        let mut builder = Builder::new(0);
        let strided = ConvolutionConfig { kernel: 4, stride: 2, ..ConvolutionConfig::new(3) };
        let network = ImageNetwork::new(input)
            .add_convolution(&mut builder, "first", ConvolutionConfig::new(4))?
            .add_max_pool()?
            .add_group_norm(&mut builder, "first", 2)?
            .add_silu()
            .add_upsample()
            .add_convolution(&mut builder, "second", ConvolutionConfig::new(5))?
            .add_upsample()
            .add_convolution(&mut builder, "third", strided)?;
        Self::new(builder, network, input, image_count)
    }

    pub fn compute_loss(&self, outputs: &Tensor) -> Result<Tensor> {
        Ok((outputs * self.factors.to_dtype(outputs.dtype())?)?.sum_all()?)
    }

    /// The outputs, the weights' gradient and the images'.
    pub fn run(&self, dtype: DType) -> Result<[Vec<f64>; 3]> {
        let weights = self.weights.detached().to_dtype(dtype)?.to_variable()?;
        let images = self.images.to_dtype(dtype)?.to_variable()?;
        let outputs = self.network.apply(&weights, &images)?;
        let gradients = self.compute_loss(&outputs)?.backward()?;
        let [weight_gradient, image_gradient] = [&weights, &images].map(|variable| gradients.get(variable).unwrap());
        Ok([read_values(&outputs)?, read_values(weight_gradient)?, read_values(image_gradient)?])
    }
}
