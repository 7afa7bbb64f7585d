# Cityscapes to Foggy Cityscapes, at all fog levels. _shared.yaml has the other settings, and says how to read them.

# For each set, the ways in which it may lie under --data-root. The first whose paths all exist is taken.
data:
  source:
    - [cityscapes/annotations/cityscapes_train_instances.json, cityscapes/leftImg8bit/train]
    - [cityscapes/leftImg8bit/train, cityscapes/gtFine/train]
  source_val:
    - [cityscapes/annotations/cityscapes_val_instances.json, cityscapes/leftImg8bit/val]
    - [cityscapes/leftImg8bit/val, cityscapes/gtFine/val]
  target:
    - [cityscapes/leftImg8bit_foggy/train]
  target_test:
    - [cityscapes/annotations/cityscapes_val_instances_foggyALL.json, cityscapes/leftImg8bit_foggy/val]
    - [cityscapes/leftImg8bit_foggy/val, cityscapes/gtFine/val]
  target_labels:
    - [cityscapes/annotations/cityscapes_train_instances_foggyALL.json, cityscapes/leftImg8bit_foggy/train]
    - [cityscapes/leftImg8bit_foggy/train, cityscapes/gtFine/train]

settings:
  # Source-only, the robust burn-in and the oracle. Nearest, for oracle-pooled and other models' fixed burn-in: these.
  - set: {burn_in_steps: 10000}
  - when: {model: [vitdet-b, vitdet-l]}
    set: {burn_in_steps: 8000, optimizer.schedule: step, burn_in.decay_steps: 6400}

  - when: {model: rcnn-r50, weights: coco, burn_in_kind: fixed}
    set: {burn_in_steps: 2000, optimizer.schedule: step, burn_in.decay_steps: 1600}
  - when: {method: sada}
    set: {steps: 10000}
  - when: {model: rcnn-r50, weights: imagenet, method: [aldi++, at]}
    set: {steps: 50000}
  - when: {method: umt}
    set: {translation.steps: 1785000}  # 200 passes over 8,925 images.
