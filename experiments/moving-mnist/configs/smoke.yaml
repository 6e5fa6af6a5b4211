# Every method for a few steps on drawn digits, with no data file. Its figures mean nothing.
protocol: { stand_ins: true, tracks: 8, contexts: 2, samples: 6 }
all:
  seeds: 1
  appearance: { batch: 2 }
  train: { steps: 3, warmup: 2 }
