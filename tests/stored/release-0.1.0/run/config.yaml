# Every setting of an Acclimate run. Pass this file as --config to repeat the run.
source: /original/source.json
source_val: /original/source.json
target: /original/target
target_test: /original/target.json
class_map: {}
method: aldi++
model: rcnn-small
weights: none
seed: 0
minutes: null
burn_in_steps: 150
steps: 12
batch_size: 4
image_size: 96
max_side: 192
precision: fp32
detector:
  backbone: test_resnet
  backbone_stages: 3
  frozen_stages: 4
  stride_in_1x1: false
  bgr: false
  pixel_mean:
  - 123.675
  - 116.28
  - 103.53
  pixel_std:
  - 58.395
  - 57.12
  - 57.375
  pyramid_channels: 8
  head_width: 16
  smallest_anchor: 15.0
  anchor_ratios:
  - 0.5
  - 1.0
  - 2.0
  sampled_anchors: 256
  sampled_regions: 32
  train_candidates: 60
  test_candidates: 40
  proposals: 30
  max_detections: 12
  min_score: 0.05
optimizer:
  name: adamw
  learning_rate: 0.01
  backbone_factor: 1.0
  weight_decay: 0.05
  clip_norm: null
burn_in:
  source_view:
  - jitter
  - blur
  - erase
  ema_rate: 0.94667
  warmup_steps: 10
adapt:
  source_view:
  - jitter
  - blur
  - erase
  ema_rate: 0.33333
  warmup_steps: 0
distill:
  target_view:
  - jitter
  - blur
  - mask
  threshold: 0.3
  hard: []
  soft:
  - objectness
  - rpn_box
  - class
  - roi_box
  objectness_temperature: 1.0
  class_temperature: 1.0
  rpn_box_threshold: 0.8
augment:
  multi_scale: true
  flip: true
  blur_deviation:
  - 0.1
  - 2.0
  mask_block: 6
  mask_share: 0.5
device: cpu
devices: 1
micro_batch_size: 56
workers: 1
cache_gb: 2.0
checkpoint_seconds: 120.0
# The user chose these. An option that changes the run has the others that depend on it derived again.
chosen: [source, source_val, target, target_test, method, model, weights, burn_in_steps,
  steps, batch_size, image_size, precision, detector.backbone, detector.backbone_stages,
  detector.frozen_stages, detector.pyramid_channels, detector.head_width, detector.sampled_regions,
  detector.train_candidates, detector.test_candidates, detector.proposals, detector.max_detections,
  optimizer.learning_rate, distill.threshold, device]
