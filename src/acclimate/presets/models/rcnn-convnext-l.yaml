# ConvNeXt-L as in the ALDI paper, but with ImageNet's pixel statistics, and anchors that follow from the data.
weights: imagenet
detector:
  family: rcnn
  backbone: convnext_large.fb_in1k
  frozen_stages: 0
  drop_path: 0.2
optimizer:
  name: adamw
  weight_decay: 0.1
base_rate: {rate: 0.0001, batch_size: 48}
