# Chapter 22: a linear head on an ImageNet network's features of CIFAR-10. First run
#   python scripts/pretrained_features.py runs/cifar10_features.npz
# and then this file, with --out runs/transfer. No other network, size or count was tried.
notebook: certify
parameters:
  dataset: runs/cifar10_features.npz
  prior_fraction: 0
  prior_scales: [3]
  covariances: [full]
  depth: 1
  width: 16  # Unused with no hidden layer, but a part of the run's identity.
  curvature_rounds: 50
  passes: 20
  searches: 100
