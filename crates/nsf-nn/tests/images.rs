//! The image layers against the reference backend, finite differences and cases worked by hand.

#[path = "common/images.rs"]
mod common;

use common::{Case, read_values, sample_matrix};
use nsf_nn::{
    Builder, ConvolutionConfig, DType, Device, ExecutionConfig, ExecutionContext, ImageNetwork, ImageShape,
    InstructionSet, Result, Stream, Tensor, gradcheck,
};

#[test]
fn random_networks_match_the_reference_backend_on_every_instruction_set() -> Result<()> {
    let contexts = InstructionSet::available()
        .into_iter()
        .map(|set| ExecutionContext::new(ExecutionConfig { instruction_set: Some(set), ..ExecutionConfig::default() }));
    let contexts = contexts.collect::<Result<Vec<_>>>()?;
    for seed in 0..120 {
        let case = Case::sample(seed)?;
        let expected = case.run(DType::F64)?;
        for context in &contexts {
            for (part, actual) in context.install(|| case.run(DType::F32))?.iter().enumerate() {
                // The terms are of size 1, so a result that they cancel to is no more exact than that.
                let scale = expected[part].iter().fold(1.0, |largest, value| value.abs().max(largest));
                let error = actual.iter().zip(&expected[part]).fold(0.0, |largest, (a, b)| (a - b).abs().max(largest));
                assert_eq!(actual.len(), expected[part].len());
                assert!(error < 1e-4 * scale, "part {part} is off by {error} of {scale} in {:#?}", case.network);
            }
        }
    }
    Ok(())
}

#[test]
fn gradients_match_finite_differences() -> Result<()> {
    let case = Case::with_every_layer(3)?;
    gradcheck::check_gradients(&case.weights, |weights| case.compute_loss(&case.network.apply(weights, &case.images)?))
}

#[test]
fn the_thread_count_changes_no_bit() -> Result<()> {
    let case = Case::with_every_layer(150)?;
    let run_on = |thread_count| {
        let config = ExecutionConfig { thread_count: Some(thread_count), ..ExecutionConfig::default() };
        ExecutionContext::new(config)?.install(|| case.run(DType::F32))
    };
    assert_eq!(run_on(1)?, run_on(3)?);
    Ok(())
}

#[test]
fn a_kernel_is_stored_by_output_input_row_and_column() -> Result<()> {
    let mut builder = Builder::new(0);
    let config = ConvolutionConfig { kernel: 2, padding: 0, ..ConvolutionConfig::new(1) };
    let network = ImageNetwork::new(ImageShape::square(2, 2)).add_convolution(&mut builder, "only", config)?;
    let weights = builder.finish()?;
    // It reads channel 1 of the top right pixel, and adds 10.
    weights.set(&[0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 10.0])?;
    let image = Tensor::new(&[[0f32, 1., 2., 3., 4., 5., 6., 7.]], &Device::Cpu)?;
    assert_eq!(read_values(&network.apply(&weights.detached(), &image)?)?, [13.0]);
    Ok(())
}

#[test]
fn pooling_and_upsampling_match_candles_own() -> Result<()> {
    let images = sample_matrix(3, 24, &mut Stream::new(0))?;
    let network = ImageNetwork::new(ImageShape { height: 4, width: 6, channels: 1 }).add_max_pool()?.add_upsample();
    let expected = images.reshape((3, 1, 4, 6))?.to_candle()?.max_pool2d(2)?.upsample_nearest2d(4, 6)?.into();
    assert_eq!(read_values(&network.apply(&images.flatten_all()?, &images)?)?, read_values(&expected)?);
    Ok(())
}

#[test]
fn sizes_that_do_not_fit_are_named() -> Result<()> {
    let mut builder = Builder::new(0);
    let start = || ImageNetwork::new(ImageShape::square(3, 6));
    let wide = ConvolutionConfig { kernel: 6, ..ConvolutionConfig::new(1) };
    let rows = sample_matrix(2, 5, &mut Stream::new(0))?;
    for (error, expected) in [
        (start().add_max_pool().err(), "3 × 3"),
        (start().add_group_norm(&mut builder, "norm", 4).err(), "6 channels"),
        (start().add_convolution(&mut builder, "wide", wide).err(), "kernel of wide is 6"),
        (start().apply(&rows.flatten_all()?, &rows).err(), "[2, 5]"),
    ] {
        let message = error.unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
    Ok(())
}
