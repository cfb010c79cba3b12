# Chapter 12: Table 1's networks that are not linear, trained for 15 epochs, proved and attacked.
# Run it with --out runs/proof_depths. A network whose weights are absent is trained.
notebook: proof
parameters:
  dataset: cifar10
  training.epochs: 15
  training.lr: 1e-3
  training.epoch_train_size: 1000
  training.robust_size: 0
  training.seed: 0
  radii: [0.0625, 0.125, 0.25, 0.5]
  examples: 60
  shuffles: 1
  training_out: runs/proof_networks
grid:
  training.depth: [2, 4, 8]
  training.activation: [relu6, sigmoid]
