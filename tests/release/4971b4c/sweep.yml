notebook: train.ipynb
parameters:
  width: 4
  epochs: 1
  lr: 1e-2
  robust_size: 0
grid:
  seed: [0, 1]
