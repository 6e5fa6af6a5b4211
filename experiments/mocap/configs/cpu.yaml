protocol:
  samples: 100
  # The split of a directory of raw trials. This one is that of the public file.
  trials:
    train: ["35_01", "35_02", "35_03", "35_04", "35_05", "35_06", "35_07", "35_08",
            "35_09", "35_10", "35_11", "35_12", "35_13", "35_14", "35_15", "35_16"]
    validation: ["35_28", "35_29", "35_30"]
    test: ["35_31", "35_32", "35_33", "35_34"]

methods:
  # The appendix's architecture, losses and optimiser. `paper.yaml` restores its budget.
  latent-nsf-paper:
    seeds: 3
    train: { steps: 8000, learning_rate: 0.001, schedule: constant, warmup: 0, weight_decay: 0.00001 }
    model:
      kind: latent-nsf
      latent: 6
      flow: { network: { form: paper, couplings: 4, learned_scale: true }, time_scale: 10, gap_waves: 0 }
      encoder: { missing: false }
      decoder: { hidden: [30, 30], activation: softplus }
      elbo: { skip_samples: 10, sum_rows: true }
      flow_loss: { data_weight: 0.5, uniform_weight: 0.5, triples: 4, bridge_updates: 3, alternating: true }
      score: { weight: 0 }
    tasks:
      setup1:
        model:
          flow: { network: { trunk: [30, 30], coupling: [30, 30] }, horizon: 3 }
          encoder: { frames: 3, head: [30, 30] }
          decoder: { noise: fixed, sd: 1 }
          elbo: { beta: 0.1, skip_weight: 0.1, skip_rows: 3, ramp: 0 }
          flow_loss: { ramp: 0 }
          windows: { batch: 16, rows: 8, stride: 10 }
      setup2:
        train: { steps: 7000 }
        model:
          flow: { network: { trunk: [64, 64], coupling: [64, 64] }, horizon: 20, max_step: 5 }
          encoder: { width: 32, head: [32, 32] }
          # σ stays within a factor of e⁵ of `sd`, so its floor is 0.34.
          decoder: { noise: predicted, sd: 50 }
          elbo: { beta: 0.3, skip_weight: 0.3, skip_rows: 10, ramp: 0.02 }
          flow_loss: { bridge_width: 32, ramp: 0.02 }
          windows: { batch: 5, rows: 11, stride: 10 }

  latent-nsf:
    seeds: 5
    turning_pairs: 1
    train: { steps: 2500, learning_rate: 0.006, weight_decay: 0.1, average_over: 500 }
    model:
      kind: latent-nsf
      latent: 6
      flow:
        network: { trunk: [32, 32], couplings: 0 }
        time_scale: 5
        horizon: 30
        gap_waves: 0
      encoder:
        width: 48
        missing: false
        input_bound: 6
        differences: 5
        jitter: { shift: 0.5, gain: 0.3, outliers: 0.02 }
        difference_noise: 0.1
      decoder: { hidden: [64, 64], noise: fitted-apart, sd: 0.3 }
      elbo: { beta: 1, skip_weight: 1, skip_rows: 100 }
      flow_loss: { uniform_weight: 0.01, triples: 32 }
      score: { weight: 300, targets: 8, least_context: 3, ramp: 0.2 }
      windows: { batch: 128, rows: 3, stretch: 0.06 }
    tasks:
      setup2:
        train: { steps: 5000, average_over: 1000 }
        model:
          flow: { horizon: 20 }
          # Two linear features of a frame can hold its phase, but hardly which walk it is from.
          encoder: { embedding: [2], differences: 0, difference_noise: 0, jitter: { shift: 0.7, gain: 0.4, noise: 0.2 } }
          decoder: { hidden: [48, 48] }
          score: { targets: 24, least_context: 10 }
          windows: { batch: 32, rows: 12, stride: 9, stretch: 0.12 }

  latent-sde:
    seeds: 3
    solvers:
      dt=0.01: { solver: euler, step: 0.01 }
      dt=0.1: { solver: euler, step: 0.1 }
      dt=0.5: { solver: euler, step: 0.5 }
      dt=1: { solver: euler, step: 1 }
    train: { steps: 1500, learning_rate: 0.01, clip: 0.5, weight_decay: 0.01, average_over: 200 }
    model:
      kind: latent-sde
      generative:
        latent: 6
        prior: { drift: [30], diffusion: [30] }
        decoder: &decoder { hidden: [30, 30], noise: fitted-apart, sd: 0.3 }
        sampling: { solver: srk, step: 0.02 }
      encoder: &frames { reading: frames, differences: 5, jitter: { shift: 0.3 } }
      context: 3
      posterior: [30]
      training: { solver: euler, step: 0.05 }
      ramp: 0.1
      windows: { batch: 16, rows: 150, stretch: 0.03 }
    tasks:
      setup2:
        model:
          generative: { latent: 10, sampling: { solver: euler, step: 0.05 } }
          encoder: &recurrent { reading: gru, jitter: { shift: 0.3, gain: 0.2, noise: 0.2 } }
          windows: { rows: 100, stretch: 0.06 }

  sde-matching:
    seeds: 3
    train: { steps: 4000, learning_rate: 0.01, clip: 0.5, weight_decay: 0.01, average_over: 200 }
    model:
      kind: sde-matching
      generative:
        latent: 6
        prior: { drift: [30], diffusion: [30] }
        decoder: &loose { hidden: [30, 30], noise: fitted-apart, sd: 1 }
        sampling: { solver: srk, step: 0.1 }
      encoder: *frames
      global: false
      posterior: [30]
      draws: 48
      windows: { batch: 16, rows: 150, stretch: 0.03 }
    tasks:
      setup2:
        model:
          generative: { latent: 10 }
          encoder: *recurrent
          draws: 32
          windows: { rows: 100, stretch: 0.06 }

  npode:
    seeds: 3
    train: { steps: 500, learning_rate: 0.01 }
    model: { kind: np-ode, windows: { batch: 16, rows: 200, stretch: 0.03 } }

  neural-ode:
    seeds: 3
    train: { steps: 2000, learning_rate: 0.01, clip: 0.5, weight_decay: 0.01, average_over: 200 }
    model:
      kind: latent-ode
      drift: [30, 30]
      encoder: { reading: rnn, jitter: { shift: 0.3 } }
      decoder: *decoder
      windows: { batch: 16, rows: 250, stretch: 0.03 }
    tasks:
      setup2:
        train: { steps: 4000 }
        model:
          activation: softplus
          growth: { from: 8, over: 0.6 }
          step: 0.3
          context: 34
          encoder: { jitter: { gain: 0.2, noise: 0.2 } }
          windows: { rows: 60, stride: 3, stretch: 0.06 }

  latent-ode:
    like: neural-ode
    model: { drift: [30], encoder: { reading: ode-gru } }
    tasks: { setup2: { model: { latent: 10 } } }

  ode2vae-kl:
    seeds: 3
    train: { steps: 1000, learning_rate: 0.005, clip: 0.5, average_over: 100 }
    model:
      kind: ode2-vae
      encoder: *frames
      decoder: *decoder
      windows: { batch: 16, rows: 180, stretch: 0.03 }
    tasks:
      setup2: &full-context
        train: { steps: 2500, average_over: 200 }
        model:
          step: 0.3
          context: 34
          encoder: !replace { reading: gru, jitter: { shift: 0.3, gain: 0.2, noise: 0.2 } }
          growth: { from: 12 }
          windows: { rows: 60, stride: 3, stretch: 0.06 }

  latent-approx-sde:
    seeds: 3
    train: { steps: 1000, learning_rate: 0.01, clip: 0.5, average_over: 100 }
    model:
      kind: approx-sde
      prior: { drift: [30], diffusion: [30], gain: 0.1 }
      encoder: *frames
      decoder: *decoder
      beta: 0.01
      brownian_weight: 0.1
      windows: { batch: 16, rows: 180, stretch: 0.03 }
    tasks: { setup2: *full-context }

  arcta:
    seeds: 3
    train: { steps: 4000, learning_rate: 0.01, clip: 0.5, average_over: 200 }
    model:
      kind: arcta
      generative:
        latent: 6
        prior: { drift: [30], activation: tanh, constant_noise: 0.01 }
        decoder: *loose
        sampling: { solver: sra, step: 0.05 }
      encoder: *frames
      time_scale: 10
      beta: 3
      windows: { batch: 16, rows: 34, stretch: 0.03 }

  ncdssm:
    seeds: 3
    train: { steps: 2000, learning_rate: 0.01, clip: 0.5, average_over: 100 }
    model:
      kind: ncdssm
      step: 0.2
      encoder: { reading: frames, frames: 1, width: 64, jitter: { shift: 0.1 } }
      decoder: { hidden: [30, 30], noise: fitted-apart, sd: 0.6 }
      windows: { batch: 16, rows: 40, stride: 2 }
    tasks:
      setup2:
        model:
          dynamics: locally-linear
          width: 64
          encoder: { jitter: { shift: 0.3 } }
          decoder: { sd: 0.3 }
          windows: { rows: 50, stretch: 0.03 }

  reference/zero: { reference: zero }
  reference/nearest: { reference: nearest }
  reference/template: { reference: template }

  # The paper's ablations of the flow loss.
  latent-nsf-paper+lambda=0.001:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { data_weight: 0.0005, uniform_weight: 0.0005 } } }
  latent-nsf-paper+lambda=0.003:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { data_weight: 0.0015, uniform_weight: 0.0015 } } }
  latent-nsf-paper+lambda=0.01:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { data_weight: 0.005, uniform_weight: 0.005 } } }
  latent-nsf-paper+lambda=0.03:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { data_weight: 0.015, uniform_weight: 0.015 } } }
  latent-nsf-paper+lambda=0.1:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { data_weight: 0.05, uniform_weight: 0.05 } } }
  latent-nsf-paper+lambda=0.3:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { data_weight: 0.15, uniform_weight: 0.15 } } }
  latent-nsf-paper+forward-only:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { direction: forward } } }
  latent-nsf-paper+reverse-only:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { direction: reverse } } }
  latent-nsf-paper+untrained-bridge:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { bridge_updates: 0 } } }
  latent-nsf-paper+simultaneous:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { bridge_updates: 0, alternating: false } } }
  latent-nsf-paper+k=1:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { bridge_updates: 1 } } }
  latent-nsf-paper+k=5:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { bridge_updates: 5 } } }
  latent-nsf-paper+k=10:
    { like: latent-nsf-paper, ablation: true, seeds: 2, only: [setup2], model: { flow_loss: { bridge_updates: 10 } } }
