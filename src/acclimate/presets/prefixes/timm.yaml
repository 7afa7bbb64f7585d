# A classifier on any timm network, whose name needs no prefix. SGD, since KD-UDA's β would not move AdamW.
name_sets: detector.backbone
weights: imagenet
# Each domain is normalised by its own statistics in training, so a blend of the two would suit neither.
norm_statistics: target
detector:
  family: classifier
optimizer:
  name: sgd
  schedule: inverse
  backbone_factor: 0.1
  weight_decay: 0.0005
  clip_norm: 20
augment:
  multi_scale: false
  smallest_area: 0.25
base_rate: {rate: 0.01, batch_size: 32}
