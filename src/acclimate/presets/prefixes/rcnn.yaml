# Faster R-CNN on any timm backbone, with the recipe of rcnn-small. On a CPU it also gets that model's narrow heads.
name_sets: detector.backbone
weights: imagenet
detector:
  family: rcnn
optimizer:
  name: adamw
  backbone_factor: 0.1
  weight_decay: 0.05
base_rate: {rate: 0.001, batch_size: 4}
with_weights:
  none:
    detector: {train_norms: true}
