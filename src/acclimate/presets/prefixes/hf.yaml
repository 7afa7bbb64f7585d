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
# A DETR sees where in the image it is. Without crops it learns the source's layout, and sizes as shares of the image.
augment:
  smallest_window: 0.5
  smallest_scale: 0.6
# At the full rate the boxes jitter, and the teacher passes that on until small objects are lost.
adapt:
  rate_factor: 0.25
base_rate: {rate: 0.002, batch_size: 4}
