# For CPUs and short runs, in which AdamW gets much further than SGD.
weights: imagenet
detector:
  family: rcnn
  backbone: resnet18.tv_in1k
  pyramid_channels: 64
  head_width: 256
  sampled_regions: 128
  train_candidates: 600
  test_candidates: 300
  proposals: 300
optimizer:
  name: adamw
  backbone_factor: 0.1
  weight_decay: 0.05
base_rate: {rate: 0.001, batch_size: 4}
