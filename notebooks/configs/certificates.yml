# Certificates on MNIST, with a prior learnt on half of the training set.
notebook: certify
parameters:
  dataset: mnist
  augment: true
  passes: 20
  tau_fractions: [-0.95, -0.5, 0.0, 0.5, 0.95]
  ranks: [8]
  # Covers 16 runs fixed in advance. It does not cover a trial chosen in the light of earlier ones.
  searches: 16
grid:
  seed: [0, 1, 2]
