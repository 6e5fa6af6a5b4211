# The paper's appendix.
methods:
  nsf-paper:
    seeds: 5
    model: { flow_loss: { triples: 256 } }
    tasks:
      # 1,000 epochs of 1,024 paths, with 820 pairs in a path and 190 in a segment.
      lorenz: { train: { steps: 3280000 } }
      lorenz-segments: { train: { steps: 760000 } }

  latent-sde:
    # The rate falls by 0.997 a step.
    train: !replace { steps: 5000, learning_rate: 0.01, schedule: exponential, final_rate: 0.0000003, warmup: 0, clip: 1.0e+30 }
    model: !replace
      kind: latent-sde
      generative: { sampling: { solver: srk, step: 0.025 } }
      encoder: { width: 128 }
      context: 64
      first_from_context: true
      posterior: [128, 128]
      training: { solver: euler, step: 0.01 }
      ramp: 0.2
      windows: { batch: 1024, rows: 41 }

  # 100 epochs of 64 batches.
  neural-lsde:
    train: !replace { steps: 6400, learning_rate: 0.001, schedule: constant, warmup: 0, clip: 1.0e+30 }
    model: { kind: stable-sde, stable: lsde }
  neural-gsde: { model: !replace { kind: stable-sde, stable: gsde } }
  neural-lnsde: { model: !replace { kind: stable-sde, stable: lnsde } }

  sde-matching:
    train: !replace { steps: 10000, learning_rate: 0.001, schedule: constant, warmup: 0, clip: 1.0e+30 }
    model: { encoder: { width: 128 }, posterior: [128, 128], draws: 1, windows: { batch: 1024 } }
