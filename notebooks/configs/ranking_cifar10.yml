# Chapter 20. The plan stands in ranking_mnist.yml.
notebook: measures
parameters:
  dataset: cifar10
  size: 16
  eps: 0.05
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
