protocol:
  lorenz: { paths: 1024, points: 4096, observation_noise: 0.01, system: { noise: 0.15, multiplicative: false } }
  known: { paths: 4096, transitions: 20000, points: 4096 }

methods:
  # The appendix's architecture, loss and optimiser. `paper.yaml` restores its budget.
  nsf-paper:
    seeds: 3
    only: [lorenz, lorenz-segments, ou, ou32, ou-seasonal, gbm, cir, double-well]
    train: { steps: 4000, learning_rate: 0.001, schedule: constant, warmup: 0, weight_decay: 0.00001 }
    model:
      kind: nsf
      flow:
        network: { form: paper, trunk: [64, 64], couplings: 4, coupling: [64, 64], learned_scale: true }
        time_scale: 1
        gap_waves: 0
      flow_loss: { data_weight: 0.2, uniform_weight: 0.2, triples: 4, shortest: 0.1, ramp: 0, bridge_updates: 5, alternating: true }
      pairs: { batch: 256, all_pairs: true }
    tasks:
      ou-seasonal: { model: { flow: { known: { time: true } } } }
      lorenz: { horizons: [0.5, 0.25], train: { steps: 40000 } }
      lorenz-segments: { train: { steps: 10000 } }

  nsf:
    seeds: 3
    only: [lorenz, lorenz-segments, ou, ou32, ou-seasonal, gbm, cir, double-well, ou-short, double-well-short]
    train: { steps: 6000, average_over: 300 }
    model:
      kind: nsf
      flow_loss: { uniform_weight: 0.01, triples: 16 }
    tasks:
      ou-seasonal: { model: { flow: { known: { time: true } } } }
      gbm: { model: { flow: &spline { network: { couplings: 0, spline_bins: 8 } } } }
      cir: { model: { flow: *spline } }
      double-well: { train: { steps: 16000 }, model: { flow: *spline } }
      ou-short: { model: { pairs: &short { longest_gap: 0.25 }, flow_loss: &strong { uniform_weight: 0.2, triples: 32 } } }
      double-well-short: { model: { flow: *spline, pairs: *short, flow_loss: *strong } }
      lorenz:
        seeds: 5
        horizons: [0.5, 0.25]
        train: { steps: 110000, learning_rate: 0.006, average_over: 1000 }
        model:
          flow: { network: { couplings: 6 }, input_bound: 5, state_bounds: &box { lower: [-2.8, -3, -2], upper: [2.8, 3, 2.4] } }
          pairs: { from_start: 0.25 }
          flow_loss: { uniform_weight: 0.001, triples: 8 }
      lorenz-segments:
        train: { steps: 20000, learning_rate: 0.006, average_over: 1000 }
        model:
          flow: { input_bound: 5, state_bounds: *box }
          pairs: { from_start: 0.25, batch: 128 }
          flow_loss: { uniform_weight: 0.1, triples: 48 }

  reference/floor: { only: [lorenz] }

  latent-sde:
    seeds: 3
    only: [lorenz]
    solvers:
      euler: { solver: euler, step: 0.01 }
      euler-0.003: { solver: euler, step: 0.003 }
      euler-0.03: { solver: euler, step: 0.03 }
      milstein: { solver: milstein, step: 0.01 }
      srk-0.01: { solver: srk, step: 0.01 }
      srk-0.05: { solver: srk, step: 0.05 }
    train: { steps: 4000, learning_rate: 0.01, clip: 100, average_over: 200 }
    model:
      kind: latent-sde
      generative: { sampling: { solver: srk, step: 0.025 } }
      encoder: { width: 32 }
      context: 16
      posterior: [64, 64]
      training: { solver: srk, step: 0.025 }
      windows: { batch: 16, rows: 41 }

  neural-lsde:
    seeds: 3
    only: [lorenz]
    solvers: { srk: { solver: srk, step: 0.01 } }
    train: { steps: 4000, learning_rate: 0.01, clip: 100, average_over: 200 }
    model:
      kind: latent-sde
      generative:
        latent: 64
        prior: { stable: lsde, drift: [64, 64] }
        decoder: { hidden: [], noise: fixed, sd: 0.05, forecast_sd: 0.01 }
        sampling: { solver: euler, step: 0.01 }
      encoder: { width: 32 }
      context: 16
      posterior: [64]
      training: { solver: euler, step: 0.0125 }
      windows: { batch: 16, rows: 41 }
  neural-gsde: { like: neural-lsde, model: { generative: { prior: { stable: gsde } } } }
  neural-lnsde: { like: neural-lsde, model: { generative: { prior: { stable: lnsde } } } }

  sde-matching:
    seeds: 3
    only: [lorenz]
    solvers: { dt=0.01: { solver: euler, step: 0.01 }, dt=0.0001: { solver: euler, step: 0.0001 } }
    train: { steps: 4000, learning_rate: 0.003, clip: 100 }
    model:
      kind: sde-matching
      encoder: { width: 64 }
      reconstruction_weight: 0.025
      windows: { batch: 32, rows: 41 }

  # The flow loss beyond the training horizon.
  nsf-paper+no-flow-loss:
    { like: nsf-paper, only: [lorenz-segments], model: { flow_loss: { data_weight: 0, uniform_weight: 0 } } }
  nsf+forward-only: { like: nsf, only: [ou-short, double-well-short], model: { flow_loss: { direction: forward } } }
  nsf+reverse-only: { like: nsf+forward-only, model: { flow_loss: { direction: reverse } } }
  nsf+no-flow-loss:
    like: nsf
    only: [lorenz, lorenz-segments, ou-short, double-well-short]
    model: { flow_loss: { uniform_weight: 0 } }
    tasks: { lorenz: &short-run { ablation: true, seeds: 2, horizons: [], train: { steps: 10000 } } }

  # The published flow's KL against its training steps.
  nsf-paper+long:
    like: nsf-paper
    ablation: true
    seeds: 1
    only: [lorenz]
    horizons: []
    train: { steps: 1000000 }
    score_at_steps: [10000, 20000, 50000, 100000, 200000, 300000, 500000, 700000, 1000000]

  # The paper's other ablations with missing data.
  nsf-paper+lambda=0.001:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { data_weight: 0.0005, uniform_weight: 0.0005 } } }
  nsf-paper+lambda=0.01:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { data_weight: 0.005, uniform_weight: 0.005 } } }
  nsf-paper+lambda=0.8:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { data_weight: 0.4, uniform_weight: 0.4 } } }
  nsf-paper+simultaneous:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { bridge_updates: 0, alternating: false } } }
  nsf-paper+k=1:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { bridge_updates: 1 } } }
  nsf-paper+k=10:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { bridge_updates: 10 } } }
  nsf-paper+forward-only:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { direction: forward } } }
  nsf-paper+reverse-only:
    { like: nsf-paper, ablation: true, seeds: 2, only: [lorenz-segments], model: { flow_loss: { direction: reverse } } }

  # Each change from the published flow, undone.
  nsf+short: { like: nsf, only: [lorenz], tasks: { lorenz: *short-run } }
  nsf+paper-form:
    like: nsf+short
    model:
      flow: { network: { form: paper, trunk: [64, 64], couplings: 4, coupling: [64, 64], learned_scale: true }, time_scale: 1 }
  nsf+diagonal: { like: nsf+short, model: { flow: { network: { correlated: false } } } }
  nsf+no-linear-terms: { like: nsf+short, model: { flow: { network: { linear_terms: false } } } }
  nsf+no-gap-waves: { like: nsf+short, model: { flow: { gap_waves: 0 } } }
  nsf+no-averaging: { like: nsf+short, train: { average_over: 1 } }
  nsf+paper-lambda: { like: nsf+short, model: { flow_loss: { data_weight: 0.2, uniform_weight: 0.2, ramp: 0 } } }
