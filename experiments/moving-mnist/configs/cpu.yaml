protocol: { stand_ins: false, tracks: 8192, part: test, contexts: 32, samples: 512 }

# A latent model follows one sprite at a time. A pose has walls at ±1.6, and ten frames are one unit of time.
methods:
  latent-nsf:
    seeds: 3
    appearance: { differences: false }
    train: { steps: 3000, learning_rate: 0.004, average_over: 200 }
    model:
      kind: latent-nsf
      latent: 4
      flow:
        network: { trunk: [48, 48], couplings: 0, linear_terms: false, max_scale: 1.5 }
        time_scale: 0.5
        horizon: 2.5
        gap_waves: 0
        input_bound: 6
        periods: [3.2, 3.2]
        linear_drift: true
      encoder: { width: 32, missing: false, innovation_sd: 0.1 }
      decoder: { identity: true, reflect_at: &walls [1.6, 1.6], noise: fixed, sd: 0.029 }
      elbo: { beta: 0, skip_weight: 0, skip_rows: 24 }
      flow_loss: { uniform_weight: 0 }
      score: { weight: 30, targets: 32, least_context: 3, path_rows: 12 }
      windows: &clips { batch: 32, rows: 25 }
    tasks:
      video:
        train: { steps: 40000, average_over: 500 }
        model: { score: { weight: 1000, targets: 16, least_context: 8, path_rows: 25 }, windows: { batch: 48, from_start: 0.5 } }
      end-to-end:
        appearance: { kind: sprites, batch: 8, channels: 16 }

  latent-nsf-paper:
    seeds: 1
    train: { steps: 30000, learning_rate: 0.006, average_over: 200 }
    model:
      kind: latent-nsf
      latent: 4
      flow:
        network: { form: paper, trunk: [64, 64, 64], couplings: 4, coupling: [32, 32] }
        time_scale: 1
        horizon: 2.5
        gap_waves: 0
      encoder: { width: 32, missing: false }
      decoder: { hidden: [], reflect_at: *walls, noise: learned, sd: 0.05 }
      elbo: { beta: 1, skip_weight: 2, skip_rows: 24 }
      flow_loss: { uniform_weight: 0.001, triples: 16 }
      score: { weight: 0 }
      windows: *clips
    tasks:
      end-to-end:
        appearance: { kind: sprites, batch: 8, channels: 16, sprites: { pose_sd: 2, pixel_weight: 0.01 } }
        train: { steps: 3000 }
        model: { decoder: { noise: fixed } }

  latent-sde:
    seeds: 3
    train: { steps: 42000, learning_rate: 0.012, average_over: 200 }
    model:
      kind: latent-sde
      generative:
        latent: 5
        prior: { drift: [64, 64, 64], diffusion: [8], activation: silu }
        decoder: { hidden: [32], reflect_at: *walls, noise: fixed, sd: 0.15 }
        sampling: &thirds { solver: euler, step: 0.0334 }
      encoder: { width: 32 }
      context: 16
      posterior: [48, 48]
      training: *thirds
      windows: *clips
    tasks:
      video: { seeds: 1 }
      end-to-end:
        appearance: { kind: sprites, batch: 8, channels: 16, sprites: { pose_sd: 3, pixel_weight: 0.01 } }
        train: { steps: 3000, learning_rate: 0.01 }
        model: { generative: { latent: 6 } }

  # The paper's networks and loss, with an eighth of the channels.
  latent-nsf-convolutional:
    only: [end-to-end]
    seeds: 1
    appearance:
      kind: convolutional
      batch: 4
      channels: 8
      convolutional: { content: [128, 128], learned_sd: 0.2 }
    train: { steps: 2000, learning_rate: 0.002, average_over: 100 }
    model:
      kind: latent-nsf
      latent: 10
      flow:
        network: { form: paper, trunk: [64, 64], couplings: 4, coupling: [64, 64], learned_scale: true }
        time_scale: 1
        horizon: 2.5
        gap_waves: 0
      encoder: { width: 128, head: [128, 128], missing: false }
      decoder: { identity: true, noise: fixed }
      elbo: { beta: 30, skip_weight: 30, skip_rows: 25, skip_samples: 4, ramp: 1, sum_rows: true }
      flow_loss: { data_weight: 0.05, uniform_weight: 0.05, ramp: 1, bridge_updates: 1, alternating: true }
      score: { weight: 0 }

  reference/floor: { sanity: floor }
  reference/marginals: { sanity: marginals }
  reference/frozen: { sanity: frozen }
  reference/shuffled: { sanity: shuffled, only: [end-to-end] }
  reference/other-digits: { sanity: other-digits, only: [end-to-end] }
  reference/blur1: { sanity: blur1, only: [end-to-end] }
  reference/blur2: { sanity: blur2, only: [end-to-end] }
  reference/noiseless: { sanity: noiseless }
  reference/bayes: { sanity: bayes, only: [video] }
