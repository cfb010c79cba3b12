# Chapter 20: small MLPs and CNNs, all stopped at one training loss. ranking_cifar10.yml has the same
# grid. Run both from the book's own folder, where networks.py can be imported, with --out runs/ranking.
#
# The plan, fixed before any run. Pilots on seeds 100 and 101 read the loss, the time, and both
# outcomes on spare training images, but no measure. Weight decay and the learning rate hardly moved
# the gap there, so they are not varied.
# - The outcomes are the gap and the test risk under attack. Networks that miss the loss are left out.
# - Seed 0 chooses each measure's variant and sign, once for both data sets. The other seeds score it,
#   by the granulated Kendall coefficient over the five settings, within each data set.
# - The grid counts if the gap of the same cell on seed 0 scores at least 0.7, and if a lead of 0.1
#   of the information over Eq. 31 would show.
# - The main results are the scores of Eq. 31 and of the information, and the latter's leads over
#   Eq. 31 and over the curvature. No measure is divided by the training size, so the scores are also
#   given with that size held fixed.
# - Whether either adds anything is its partial correlation with the outcome, over all seeds, given
#   the curvature and the cell. Values are ranked within each data set, and cells are resampled.
# - All else is secondary.
notebook: measures
parameters:
  dataset: mnist
  size: 14
  eps: 0.15
  lr: 6e-3
  batch_size: 100
  stop_loss: 0.1
  epochs: 200
  attack_steps: 10
  robust_size: 1000
grid:
  seed: [0, 1, 2]
  model:
    - notebooks.configs.networks:mlp3
    - notebooks.configs.networks:mlp6
    - notebooks.configs.networks:cnn3
    - notebooks.configs.networks:cnn6
  limit: [250, 500, 1000]
  label_noise: [0.0, 0.1, 0.2]
  augment: [false, flip]
  init_scale: [1.0, 2.0, 4.0]
