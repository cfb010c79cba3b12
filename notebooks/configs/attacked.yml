# Chapter 22: a certificate under attack, on MNIST. Run it with --out runs/attacked.
notebook: certify
parameters:
  dataset: mnist
  eps: 0.5
  prior_fraction: 0
  prior_scales: [1.2]
  covariances: [full]
  features: cosine
  n_features: 100
  depth: 2
  width: 32
  curvature_rounds: 80
  passes: 8
  # Each run pays for the whole grid of priors in certificates/plan.py. This also pays for the five
  # radii of attacked_radii.yml, and for the draws of every run of the three attacked*.yml files.
  searches: 100
