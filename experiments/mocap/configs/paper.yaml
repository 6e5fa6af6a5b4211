# The paper's appendix for Latent NSF, Latent SDE and SDE matching; their own authors' sizes for the other baselines.
methods:
  latent-nsf-paper:
    seeds: 10
    train: { steps: 100000 }
    tasks:
      setup1:
        model: { elbo: { skip_rows: 30 }, flow_loss: { triples: 128 }, windows: { batch: 128, rows: 80, stride: 1 } }
      setup2:
        model: { elbo: { skip_rows: 100 }, flow_loss: { triples: 64 }, windows: { batch: 64, rows: 110, stride: 1 } }

  latent-sde:
    raw_units: true
    train: !replace { steps: 5000, learning_rate: 0.01, schedule: exponential, warmup: 0, clip: 0.5 }
    model: !replace
      kind: latent-sde
      generative:
        prior: { drift: [30], diffusion: [30] }
        decoder: { hidden: [30, 30], activation: softplus, noise: predicted, sd: 1 }
      context: 3
      posterior: [30]
      windows: { batch: 16, from_start: 1 }
    tasks:
      setup1:
        train: { final_rate: 0.00672 } # 0.999 a step
        model:
          generative: { latent: 6, prior: { time: true }, sampling: { solver: euler, step: 0.02 } }
          encoder: { reading: frames, differences: null, activation: softplus }
          training: { solver: euler, step: 0.02 }
          ramp: 0.08
          windows: { rows: 300 }
      setup2:
        train: { final_rate: 0.349 } # 0.9 in 500 steps
        model:
          generative: { latent: 10, sampling: { solver: euler, step: 0.05 } }
          encoder: { reading: ode-gru }
          training: { solver: euler, step: 0.05 }
          ramp: 0.1
          windows: { rows: 200 }

  sde-matching:
    raw_units: true
    train: !replace { warmup: 0, weight_decay: 0.00001 }
    model: !replace
      kind: sde-matching
      generative:
        prior: { drift: [30], diffusion: [30] }
        decoder: { hidden: [30, 30], activation: softplus, noise: fixed, sd: 1 }
        sampling: { solver: euler, step: 0.01 }
      backward: true
      windows: { batch: 16, rows: 100 }
    tasks:
      setup1:
        train: { steps: 2000, learning_rate: 0.01, schedule: exponential, final_rate: 0.135 } # 0.999 a step
        model: { generative: { latent: 6 }, encoder: { width: 100 }, windows: { min_rows: 3 } }
      setup2:
        train: { steps: 100000, learning_rate: 0.0001, schedule: constant }
        model: { generative: { latent: 10 }, encoder: { width: 1000 } }

  npode: { model: { windows: &whole { rows: 300, stride: 1, from_start: 1, stretch: 0 }, growth: { from: 300 } } }
  ode2vae-kl:
    train: { steps: 1000, learning_rate: 0.003, schedule: exponential, final_rate: 0.975 }
    model: { step: 0.02, windows: *whole, growth: { from: 60, over: 0.48 } }
    tasks: { setup2: &context { model: { context: 100 } } }
  latent-approx-sde:
    train: { steps: 1000, schedule: constant }
    model: { step: 0.1, windows: *whole, growth: { from: 300 } }
    tasks: { setup2: *context }
  arcta:
    train: { steps: 1600, schedule: exponential, final_rate: 0.845 }
    model:
      generative: { prior: { constant_noise: 0.003 }, decoder: { hidden: [15, 30, 30] } }
      time_scale: 25.55
      draws: 100
      windows: { batch: 1, rows: 300, from_start: 1, stretch: 0 }
  ncdssm:
    train: { steps: 2600, schedule: exponential, final_rate: 0.58, clip: 100 }
    model: { step: 0.05, windows: { rows: 300, stride: 1, from_start: 1 } }
    tasks: { setup2: { model: { windows: { rows: 200, stretch: 0 } } } }
