# ViTDet-L as the ALDI authors ran it, without layer decay. Without COCO weights it starts from MAE's.
weights: coco
detector:
  family: rcnn
  backbone: vit_large_patch16_224.mae
  attention_window: 14
  frozen_stages: 0
  drop_path: 0.4
  checkpointing: true
  rpn_convs: 2
  head_convs: 4
  head_norm: true
  head_layers: 1
optimizer:
  name: adamw
  weight_decay: 0.1
base_rate: {rate: 0.0001, batch_size: 48}
