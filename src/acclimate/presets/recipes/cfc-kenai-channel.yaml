# Caltech Fish Counting, from Kenai to Channel. _shared.yaml has the other settings, and says how to read them.

# For each set, the ways in which it may lie under --data-root. The first whose paths all exist is taken.
data:
  source:
    - [cfc/coco_labels/cfc_train.json, cfc/images/cfc_train]
    - [cfc_daod/coco_labels/cfc_train.json, cfc_daod/images/cfc_train]
    - [cfc/cfc_train.json, cfc/cfc_train]
  source_val:
    - [cfc/coco_labels/cfc_val.json, cfc/images/cfc_val]
    - [cfc_daod/coco_labels/cfc_val.json, cfc_daod/images/cfc_val]
    - [cfc/cfc_val.json, cfc/cfc_val]
  target:
    - [cfc/images/cfc_channel_train]
    - [cfc_daod/images/cfc_channel_train]
    - [cfc/cfc_channel_train]
  target_test:
    - [cfc/coco_labels/cfc_channel_test.json, cfc/images/cfc_channel_test]
    - [cfc_daod/coco_labels/cfc_channel_test.json, cfc_daod/images/cfc_channel_test]
    - [cfc/cfc_channel_test.json, cfc/cfc_channel_test]
  target_labels:
    - [cfc/coco_labels/cfc_channel_train.json, cfc/images/cfc_channel_train]
    - [cfc_daod/coco_labels/cfc_channel_train.json, cfc_daod/images/cfc_channel_train]
    - [cfc/cfc_channel_train.json, cfc/cfc_channel_train]

settings:
  # Source-only, the robust burn-in and oracle-pooled, which is the paper's oracle here.
  # Nearest, for the oracle and the fixed burn-in from COCO: these. For vitdet-l: vitdet-b.
  - set: {burn_in_steps: 12000}
  - when: {model: rcnn-r50, weights: coco, method: pt}
    set: {burn_in_steps: 2000, optimizer.schedule: step, burn_in.decay_steps: 1600}
  - when: {model: rcnn-r50, weights: imagenet, burn_in_kind: fixed}
    set: {burn_in_steps: 15000}
  - when: {model: rcnn-r50, weights: imagenet, method: pt}
    set: {burn_in_steps: 10000}
  - when: {model: rcnn-r50, weights: imagenet, burn_in_kind: robust, method: [source-only, aldi++]}
    set: {burn_in.ema_rate: 0.9}

  # Nearest, for ALDI++ on a ViTDet: its 15,000 steps on Foggy Cityscapes.
  # Nearest, for UMT from ImageNet, whose released config starts from COCO: its rate on the other benchmarks.
  - when: {method: sada}
    set: {steps: 12000}
  - when: {method: mic}
    set: {steps: 50000}
  - when: {model: rcnn-r50, weights: imagenet, method: mic}
    set: {optimizer.learning_rate: 0.005}
  - when: {model: rcnn-r50, weights: imagenet, method: aldi++}
    set: {steps: 35000}
  - when: {method: umt}
    set: {translation.steps: 1532380}  # 20 passes over 76,619 images.
