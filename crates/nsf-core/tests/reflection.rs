//! The parts for motion between walls: a decoder that reflects, a flow with periods, and the correcting encoder.

use nsf_core::parts::{Decoder, from_rows, to_vec};
use nsf_core::*;
use nsf_nn::{Builder, Step, fused, gradcheck};

/// The triangle wave that equals `x` between −1 and 1.
fn reflect(x: f64) -> f64 {
    (x * std::f64::consts::FRAC_PI_2).sin().asin() / std::f64::consts::FRAC_PI_2
}

fn create_decoder_config() -> DecoderConfig {
    DecoderConfig { identity: true, reflect_at: vec![1.0], noise: Noise::Fixed, sd: 0.02, ..DecoderConfig::default() }
}

fn create_flow_config() -> FlowConfig {
    let network = NetworkConfig {
        trunk: vec![16],
        couplings: 0,
        linear_terms: false,
        max_scale: Some(1.0),
        ..NetworkConfig::default()
    };
    FlowConfig { network, horizon: 2.0, gap_waves: 0, periods: vec![2.0], linear_drift: true, ..FlowConfig::default() }
}

fn create_latent_config(encoder: EncoderConfig) -> LatentConfig {
    LatentConfig {
        latent: 2,
        flow: create_flow_config(),
        encoder,
        decoder: create_decoder_config(),
        elbo: ElboConfig { beta: 0.0, skip_weight: 0.0, ..ElboConfig::default() },
        flow_loss: FlowLossConfig::off(),
        score: ScoreConfig { least_context: 4, ..ScoreConfig::default() },
        windows: WindowsConfig { rows: 12, ..WindowsConfig::default() },
    }
}

/// A point that bounces between −1 and 1 at a constant speed, at irregular times.
struct Bounce {
    start: f64,
    velocity: f64,
    series: Series,
}

fn sample_bounce(row_count: usize, rng: &mut Stream) -> Bounce {
    let start = rng.uniform(-1.0, 1.0);
    let velocity = rng.uniform(-2.0, 2.0);
    let times: Vec<f64> = (0..row_count).map(|row| 0.1 * (row as f64 + rng.uniform(0.0, 0.5))).collect();
    let values = times.iter().map(|time| (reflect(start + velocity * time) + 0.02 * rng.normal()) as f32).collect();
    Bounce { start, velocity, series: Series::new(times, values, 1).unwrap() }
}

#[test]
fn a_reflected_mean_is_the_triangle_wave_and_never_leaves_its_bounds() -> Result<()> {
    let mut builder = Builder::new(0);
    let config = DecoderConfig { reflect_at: vec![2.0], ..create_decoder_config() };
    let decoder = Decoder::new(&mut builder, 3, 2, &config)?;
    let weights = builder.finish()?.detached();
    let decode = |state: [f32; 3]| {
        to_vec(&fused::map(&weights, [&from_rows(state.into(), 3)?], None, |[x]| decoder.emit(x, false))?)
    };
    for x in (-300..300).map(|index| 0.37 * f64::from(index)) {
        let outputs = decode([x as f32, 7.0, 0.0])?;
        assert!((f64::from(outputs[0]) - 2.0 * reflect(x / 2.0)).abs() < 1e-4, "{outputs:?} at {x}");
        assert_eq!(outputs[1], 7.0);
    }
    for x in [-1e20, 1e4] {
        assert!(decode([x, 0.0, x])?[0].abs() <= 2.0);
    }
    Ok(())
}

#[test]
fn a_shift_by_a_period_shifts_the_distribution_and_its_noise_stays_bounded() -> Result<()> {
    let nsf = Nsf::new(2, &NsfConfig { flow: create_flow_config(), ..NsfConfig::default() }, 0)?;
    gradcheck::perturb_weights(nsf.weights(), 0.5, &mut Stream::new(0))?;
    let time_steps = Tensor::full(1.5f32, 2000, &Device::Cpu)?;
    let [near, far] = [0.3, 6.3].map(|position| {
        to_vec(&nsf.given(&from_rows(vec![position, 0.8], 2)?, &time_steps)?.sample(&mut Stream::new(1))?)
    });
    let near = near?;
    for (near, far) in near.chunks(2).zip(far?.chunks(2)) {
        assert!((far[0] - near[0] - 6.0).abs() < 1e-3 && (far[1] - near[1]).abs() < 1e-3, "{near:?} and {far:?}");
    }
    let first_coordinates = nsf_base::statistics::EmpiricalDistribution::new(near.iter().step_by(2).copied());
    assert!(first_coordinates.variance() < 1.0);
    Ok(())
}

#[test]
fn gradients_through_the_reflection_match_finite_differences() -> Result<()> {
    let rng = &mut Stream::new(0);
    let data = Dataset::new((0..3).map(|_| sample_bounce(6, rng).series).collect())?;
    let mut config = create_latent_config(EncoderConfig { width: 4, ..EncoderConfig::default() });
    config.elbo.beta = 1.0;
    config.windows.batch = 3;
    let model = LatentNsf::new(1, &config, 0)?;
    gradcheck::perturb_weights(model.weights(), 0.3, rng)?;
    gradcheck::check_gradients(model.weights(), |weights| model.loss(weights, &data, Step::LAST, &mut Stream::new(0)))
}

#[test]
fn a_correcting_encoder_forecasts_through_bounces_in_one_step() -> Result<()> {
    let rng = &mut Stream::new(0);
    let data = Dataset::new((0..500).map(|_| sample_bounce(32, rng).series).collect())?;
    let encoder = EncoderConfig { width: 16, innovation_sd: Some(0.1), ..EncoderConfig::default() };
    let model = LatentNsf::new(1, &create_latent_config(encoder), 0)?;
    let train = TrainConfig { steps: 1500, learning_rate: 6e-3, ..TrainConfig::default() };
    fit(&model, &data, Trainer::new(&train, 0), None)?;
    let mut error = 0.0;
    for _ in 0..100 {
        let Bounce { start, velocity, series } = sample_bounce(12, rng);
        let samples = to_vec(&model.forecast(&series, &Query::new(&[3.0], 10), rng)?)?;
        error += samples.iter().map(|&x| (f64::from(x) - reflect(start + 3.0 * velocity)).abs()).sum::<f64>() / 1000.0;
    }
    // A sample that ignores the history is 0.67 from the truth.
    assert!(error < 0.15, "{error}");
    Ok(())
}
