# YOLOv5n's neck and head on an ImageNet backbone. With --weights none, the whole network as published.
weights: imagenet
detector:
  family: yolo
  backbone: mobilenetv3_large_100.ra_in1k
  depth: 0.33
  width: 0.25
  nms_overlap: 0.5
optimizer:
  name: adamw
  backbone_factor: 0.25
  weight_decay: 0.05
# Adaptation starts from a trained network, which the first losses on masked images would undo at the full rate.
adapt:
  rate_factor: 0.125
base_rate: {rate: 0.004, batch_size: 4}
with_weights:
  none:
    detector: {backbone: null}
