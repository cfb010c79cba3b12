# Run with --out runs/streamed. One cell of streamed.yml at a small size: about six core-minutes.
notebook: features
parameters:
  arch: resnet18
  dataset: cifar10
  input_size: 128
  train_images: 100
  test_images: 1000
  max_samples: 30000
  n_subsets: 0
  stream_images: 4096
  stream_positions: 1048576
  stream_subsets: 3
  stream_curves: 1
  stream_vines: 1
  vine_samples: 8000
  batch_size: 32
