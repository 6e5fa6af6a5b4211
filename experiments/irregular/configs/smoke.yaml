# Every method for a few steps on simulated panels, with no data file. Its figures mean nothing.
protocol: { samples: 16, validation_samples: 8, simulated: true }
all:
  seeds: 1
  train: { steps: 5, warmup: 2 }
