# The same as proof_table1.yml at depth 8, on the next seed. A proof is slower there, so it gets
# fewer images.
notebook: proof
parameters:
  dataset: cifar10
  training.epochs: 200
  training.lr: 3e-4
  training.select_after: 150
  training.epoch_train_size: 5000
  training.seed: 4
  training.depth: 8
  examples: 60
  training_out: runs/table1
grid:
  training.activation: [relu6, sigmoid, linear]
