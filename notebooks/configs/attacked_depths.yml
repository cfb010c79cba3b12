# Chapter 22: what the blocks between layers are worth under attack.
# Run it with --out runs/attacked_depths.
notebook: certify
parameters:
  dataset: mnist
  eps: 0.5
  prior_fraction: 0
  prior_scales: [1.2]
  covariances: [diagonal, layer, full]
  features: cosine
  n_features: 64
  width: 16
  curvature_rounds: 20
  passes: 3
  searches: 100
grid:
  seed: [0, 1, 2]
  depth: [2, 3]
