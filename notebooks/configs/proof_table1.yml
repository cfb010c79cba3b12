# Chapter 12: one seed of Table 1's networks, proved and attacked. Run it with --out runs/proof.
# The chapter reads only their sensitivities, since the published counts are from version 0.1's proof.
# Run table1.yml into runs/table1 first. A network whose weights are absent is trained again.
notebook: proof
parameters:
  dataset: cifar10
  training.epochs: 200
  training.lr: 3e-4
  training.select_after: 150
  training.epoch_train_size: 5000
  training.seed: 3
  training_out: runs/table1
grid:
  training.depth: [2, 4]
  training.activation: [relu6, sigmoid, linear]
