# Chapter 22: a smaller network, trained for each radius. Run it with --out runs/attacked_radii.
notebook: certify
parameters:
  dataset: mnist
  prior_fraction: 0
  prior_scales: [1.2]
  covariances: [full]
  features: cosine
  n_features: 100
  depth: 2
  width: 24
  curvature_rounds: 30
  passes: 4
  searches: 100
grid:
  eps: [0, 0.25, 0.5, 0.75, 1]
