protocol: { samples: 1000, validation_samples: 200, score_test: true, simulated: false }

# Models see times in which the median time step is 0.1. Each has one configuration for all data sets.
methods:
  recurrent-nsf:
    seeds: 5
    train: { steps: 5000, learning_rate: 0.004, weight_decay: 0.15, average_over: 500 }
    model:
      kind: recurrent-nsf
      width: 64
      code: 8
      head: [48, 48]
      rows: 48
      batch: 24
      lookahead: 8
      log_uniform: true
      time_scale: 0.1
      horizon: 2
      known: { time: true }
      extended_lags: true
      bounds: true
      ensemble: 3
      calendar: { intervals: 4096 } # At most; it ends with the training times.
    tasks: &three-seeds { physionet: { seeds: 3 } }

  # All of USHCN's targets are in the same few days, whose weather the calendar reads from the training stations.
  recurrent-nsf+no-calendar: { like: recurrent-nsf, only: [ushcn], model: { calendar: null } }

  latent-nsf:
    seeds: 5
    train: { steps: 10000, learning_rate: 0.005, weight_decay: 0.05, average_over: 1000 }
    model:
      kind: latent-nsf
      latent: 24
      flow: { network: { trunk: [64], couplings: 0, correlated: false }, time_scale: 0.5, horizon: 0.6, gap_waves: 0, input_bound: 6 }
      encoder: { width: 64 }
      decoder: &decoder { hidden: [96], noise: predicted, sd: 0.5 }
      elbo: { beta: 0.3, skip_weight: 0.1, skip_rows: 4 }
      flow_loss: { uniform_weight: 0 }
      score: { weight: 100, targets: 16, least_context: 8, ramp: 0 }
      windows: { batch: 32, rows: 24 }
    tasks: *three-seeds

  latent-sde:
    seeds: 5
    train: &train { steps: 14000, learning_rate: 0.005, weight_decay: 0.05, average_over: 1000 }
    model:
      kind: latent-sde
      generative:
        latent: 24
        prior: { drift: [64], constant_noise: 0.5, activation: tanh }
        decoder: *decoder
        sampling: { solver: euler, step: 0.5 }
      encoder: { width: 64 }
      context: 32
      posterior: [64]
      training: { solver: euler, step: 100 } # One step from each row to the next.
      windows: { batch: 32, rows: 24 }
    tasks: *three-seeds

  latent-ode:
    seeds: 5
    train: *train
    model:
      kind: latent-ode
      latent: 32
      drift: [64]
      step: 100
      encoder: { width: 64 }
      context: 16
      decoder: *decoder
      beta: 0.3
      growth: { from: 22 }
      windows: { batch: 32, rows: 22 }
    tasks: *three-seeds

  # What `nsf fit` gives with no settings.
  nsf-fit: { nsf_fit: true, ablation: true, seeds: 5, tasks: { physionet: { seeds: 1 } } }

  reference/random-change: { reference: random-change, seeds: 5, tasks: &one-split { physionet: { seeds: 1 } } }
  reference/climatology: { reference: climatology, seeds: 5, tasks: *one-split }
  reference/last-value: { reference: last-value, seeds: 5, tasks: *one-split }
  reference/zero: { reference: zero, seeds: 5, tasks: *one-split }
