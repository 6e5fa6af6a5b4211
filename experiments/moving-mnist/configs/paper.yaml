# The networks, losses and budgets of the paper's appendix, in the task end-to-end. An epoch is 60,000 clips.
methods:
  latent-sde:
    tasks:
      end-to-end:
        appearance: { kind: convolutional, batch: 32 }
        train: !replace { steps: 187500, learning_rate: 0.0003, warmup: 0, schedule: constant }
        model: { kind: controlled-sde, decoder: { identity: true, noise: fixed } }
  latent-nsf-paper:
    tasks:
      end-to-end:
        appearance:
          kind: convolutional
          batch: 64
          convolutional: { content: [128, 128], learned_sd: 0.2 }
        train: !replace { steps: 937500, learning_rate: 0.001, warmup: 0, schedule: constant }
        model: !replace
          kind: latent-nsf
          latent: 10
          flow:
            network: { form: paper, trunk: [64, 64], couplings: 4, coupling: [64, 64], learned_scale: true }
            time_scale: 1
            horizon: 2.5
            gap_waves: 0
          encoder: { width: 128, head: [128, 128], missing: false }
          decoder: { identity: true, noise: fixed }
          elbo: { beta: 30, skip_weight: 30, skip_rows: 25, skip_samples: 25, ramp: 0.02, sum_rows: true }
          flow_loss: { data_weight: 0.05, uniform_weight: 0.05, ramp: 0.02, bridge_updates: 3, alternating: true }
          score: { weight: 0 }
