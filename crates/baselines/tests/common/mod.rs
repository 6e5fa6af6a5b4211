//! A small model of every baseline and variant, and a series for them.

use baselines::*;
use nsf_core::{DecoderConfig, Forecaster, Series, WindowsConfig};
use nsf_sde::Solver;

pub fn build_models() -> Vec<Box<dyn Forecaster>> {
    let generative = |stable| GenerativeConfig {
        latent: 3,
        prior: PriorConfig { stable, drift: vec![6], diffusion: vec![4], ..PriorConfig::default() },
        decoder: DecoderConfig { hidden: vec![], ..DecoderConfig::default() },
        sampling: SolverConfig { solver: Solver::Srk, step: 0.1 },
        interpolate: false,
    };
    let windows = WindowsConfig { batch: 3, ..WindowsConfig::default() };
    let matching = SdeMatchingConfig {
        generative: generative(None),
        encoder: EncoderConfig::gru(5),
        posterior: vec![6],
        draws: 3,
        windows: windows.clone(),
        ..Default::default()
    };
    let mut models: Vec<Box<dyn Forecaster>> = vec![Box::new(SdeMatching::new(2, &matching, 0).unwrap())];
    models.push(Box::new(SdeMatching::new(2, &SdeMatchingConfig { backward: true, ..matching }, 0).unwrap()));
    let mut published = LatentSdeConfig {
        generative: GenerativeConfig { interpolate: true, ..generative(None) },
        encoder: EncoderConfig {
            width: 5,
            differences: None,
            activation: Some(nsf_nn::Activation::Softplus),
            ..EncoderConfig::frames(2)
        },
        context: 2,
        first_from_context: true,
        posterior: vec![6],
        training: SolverConfig { solver: Solver::Euler, step: 0.2 },
        windows: windows.clone(),
        ..Default::default()
    };
    published.generative.prior.time = true;
    models.push(Box::new(LatentSde::new(2, &published, 0).unwrap()));
    let controlled = ControlledSdeConfig {
        latent: 3,
        hidden: vec![6],
        context: 4,
        step: 0.2,
        decoder: generative(None).decoder,
        windows: windows.clone(),
        ..Default::default()
    };
    models.push(Box::new(ControlledSde::new(2, &controlled, 0).unwrap()));
    for stable in [Stable::Lsde, Stable::Lnsde, Stable::Gsde] {
        let config = StableSdeConfig {
            stable,
            latent: 3,
            hidden: vec![6],
            training: published.training,
            windows: windows.clone(),
            ..Default::default()
        };
        models.push(Box::new(StableSde::new(2, &config, 0).unwrap()));
    }
    for stable in [None, Some(Stable::Lsde), Some(Stable::Lnsde), Some(Stable::Gsde)] {
        for solver in [Solver::Euler, Solver::Srk] {
            let (generative, training, windows) =
                (generative(stable), SolverConfig { solver, step: 0.2 }, windows.clone());
            let config = LatentSdeConfig {
                generative,
                encoder: EncoderConfig::gru(5),
                context: 2,
                posterior: vec![6],
                training,
                windows,
                ..Default::default()
            };
            models.push(Box::new(LatentSde::new(2, &config, 0).unwrap()));
        }
    }
    let (decoder, encoder) = (generative(None).decoder, EncoderConfig { width: 5, ..EncoderConfig::frames(2) });
    for reading in [EncoderKind::Rnn, EncoderKind::OdeGru] {
        let config = LatentOdeConfig {
            latent: 3,
            encoder: EncoderConfig { reading, ..encoder.clone() },
            decoder: decoder.clone(),
            windows: windows.clone(),
            ..Default::default()
        };
        models.push(Box::new(LatentOde::new(2, &config, 0).unwrap()));
    }
    for dynamics in [Dynamics::Nonlinear, Dynamics::LocallyLinear] {
        let config = NcdssmConfig {
            latent: 3,
            auxiliary: 2,
            dynamics,
            step: 0.2,
            decoder: decoder.clone(),
            windows: windows.clone(),
            ..Default::default()
        };
        models.push(Box::new(Ncdssm::new(2, &config, 0).unwrap()));
    }
    let ode2vae = Ode2VaeConfig {
        positions: 2,
        encoder: encoder.clone(),
        decoder: decoder.clone(),
        windows: windows.clone(),
        ..Default::default()
    };
    let approx = ApproxSdeConfig {
        decoded: 2,
        hidden: 1,
        encoder: encoder.clone(),
        decoder,
        windows: windows.clone(),
        ..Default::default()
    };
    models.push(Box::new(Ode2Vae::new(2, &ode2vae, 0).unwrap()));
    models.push(Box::new(ApproxSde::new(2, &approx, 0).unwrap()));
    models.extend(build_context_models());
    let mut arcta =
        ArctaConfig { generative: generative(None), encoder, time_scale: 1.0, draws: 3, windows, ..Default::default() };
    arcta.generative.prior.constant_noise = Some(0.5);
    models.push(Box::new(Arcta::new(2, &arcta, 0).unwrap()));
    models
}

/// The models that read a whole context only if their settings ask for it.
pub fn build_context_models() -> [Box<dyn Forecaster>; 2] {
    let windows = WindowsConfig { batch: 3, ..WindowsConfig::default() };
    let decoder = DecoderConfig { hidden: vec![], ..DecoderConfig::default() };
    let encoder = EncoderConfig::gru(5);
    let context = Some(4);
    let ode2vae = Ode2VaeConfig {
        positions: 2,
        context,
        encoder: encoder.clone(),
        decoder: decoder.clone(),
        windows: windows.clone(),
        ..Default::default()
    };
    let approx = ApproxSdeConfig { decoded: 2, hidden: 1, context, encoder, decoder, windows, ..Default::default() };
    [Box::new(Ode2Vae::new(2, &ode2vae, 0).unwrap()), Box::new(ApproxSde::new(2, &approx, 0).unwrap())]
}

pub fn series(rows: usize) -> Series {
    Series::new(vec![0.0, 0.3, 0.4, 0.7], vec![0.1, -0.4, f32::NAN, 0.3, 0.8, 0.2, -0.5, 0.0], 2)
        .unwrap()
        .slice(0..rows)
}
