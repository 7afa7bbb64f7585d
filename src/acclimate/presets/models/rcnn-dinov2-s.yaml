# The narrow heads of rcnn-small on a frozen DINOv2-S. Only the pyramid and the heads train.
weights: imagenet
detector:
  family: rcnn
  backbone: vit_small_patch14_dinov2.lvd142m
  frozen_stages: 5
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
