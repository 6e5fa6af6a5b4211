//! The frame encoder of SRVP (Franceschi et al. 2020), on whose weights the paper's distances are taken.
//!
//! ```text
//! 4 × (conv 4 × 4 with stride 2, batch norm on all but the first, LeakyReLU 0.2);   conv 4 × 4, batch norm, tanh
//! ```

use nsf_datasets::clip::FRAME;
use nsf_nn::{Builder, ConvolutionConfig, ImageNetwork, ImageShape, Parameter, Result, Tensor, fused};

use super::Encoder;

const CHANNELS: [usize; 5] = [64, 128, 256, 512, 128];
const LAST: usize = 4;

struct Layer {
    convolution: ImageNetwork,
    /// The weight, the bias, the mean and the variance.
    batch_norm: Option<[Parameter; 4]>,
}

pub struct SrvpEncoder(Vec<Layer>);

impl SrvpEncoder {
    pub fn new(builder: &mut Builder) -> Result<Self> {
        let mut shape = ImageShape::square(FRAME, 1);
        let build_layer = |(index, channels): (usize, usize)| {
            let name = if index == LAST { "encoder.last_conv".into() } else { format!("encoder.conv.{index}") };
            let padding = usize::from(index < LAST);
            let config = ConvolutionConfig { channels, kernel: 4, stride: 2, padding, bias: false, gain: 0.0 };
            let convolution = ImageNetwork::new(shape).add_convolution(builder, &format!("{name}.0"), config)?;
            shape = convolution.get_output_shape();
            let add_vector = |part| builder.random(&format!("{name}.1.{part}"), &[channels], 0.0);
            let batch_norm = (index > 0).then(|| ["weight", "bias", "running_mean", "running_var"].map(add_vector));
            Ok(Layer { convolution, batch_norm })
        };
        CHANNELS.into_iter().enumerate().map(build_layer).collect::<Result<_>>().map(Self)
    }
}

impl Encoder for SrvpEncoder {
    fn encode(&self, weights: &Tensor, frames: &Tensor) -> Result<Tensor> {
        self.0.iter().enumerate().try_fold(frames.clone(), |images, (index, layer)| {
            let pixels = layer.convolution.apply(weights, &images)?.reshape(((), CHANNELS[index]))?;
            let activations = fused::map(weights, [&pixels], None, |[x]| {
                let x = layer.batch_norm.map_or(x, |parameters| {
                    let [weight, bias, mean, variance] = parameters.map(Parameter::value);
                    (x - mean) * (weight / (variance + 1e-5).sqrt()) + bias
                });
                if index == LAST { x.tanh() } else { x.max(x * 0.2) }
            })?;
            Ok(activations.reshape((frames.dim(0)?, ()))?)
        })
    }
}
