# Fine-tuning a trained transformers detector. The rate is that of the class layers, which must often start anew:
# the transformer gets a tenth of it, and the backbone a quarter of that.
name_sets: detector.repository
weights: repository
detector:
  family: detr
optimizer:
  name: adamw
  layer_decay: 0.1
  backbone_factor: 0.25
  weight_decay: 0.0001
  decay_norms: false
  clip_norm: 0.1
base_rate: {rate: 0.002, batch_size: 4}
