# Theorem 5.2 and Lemma 5.3 on the paper's two-layer networks, trained briefly.
notebook: jacobian
grid:
  dataset: [mnist, cifar10]
  training:
    - {activation: linear, seed: 0, epochs: 5, epoch_train_size: 1000, robust_size: 0}
    - {activation: linear, seed: 1, epochs: 5, epoch_train_size: 1000, robust_size: 0}
    - {activation: linear, seed: 2, epochs: 5, epoch_train_size: 1000, robust_size: 0}
    - {activation: relu6, seed: 0, epochs: 5, epoch_train_size: 1000, robust_size: 0}
    - {activation: relu6, seed: 1, epochs: 5, epoch_train_size: 1000, robust_size: 0}
    - {activation: relu6, seed: 2, epochs: 5, epoch_train_size: 1000, robust_size: 0}
