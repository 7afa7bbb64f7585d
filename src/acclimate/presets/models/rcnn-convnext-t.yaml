# ConvNeXt-T, with the recipe of rcnn-convnext-l.
weights: imagenet
detector:
  family: rcnn
  backbone: convnext_tiny.fb_in1k
  frozen_stages: 0
  drop_path: 0.2
optimizer:
  name: adamw
  weight_decay: 0.1
base_rate: {rate: 0.0001, batch_size: 48}
