# Sim10k to Cityscapes, for cars only. _shared.yaml has the other settings, and says how to read them.

# For each set, the ways in which it may lie under --data-root. The first whose paths all exist is taken.
data:
  source:
    - [sim10k/coco_car_annotations.json, sim10k/images]
    - [sim10k/VOC2012, sim10k/VOC2012/Annotations, sim10k/VOC2012/JPEGImages]
    - [sim10k, sim10k/Annotations, sim10k/JPEGImages]
  target:
    - [cityscapes/leftImg8bit/train]
  target_test:
    - [cityscapes/annotations/cityscapes_val_instances_cars.json, cityscapes/leftImg8bit/val]
    - [cityscapes/leftImg8bit/val, cityscapes/gtFine/val]
  target_labels:
    - [cityscapes/annotations/cityscapes_train_instances_cars.json, cityscapes/leftImg8bit/train]
    - [cityscapes/leftImg8bit/train, cityscapes/gtFine/train]

settings:
  - set:
      class_map: {car: car, "*": null}

  # Source-only and both burn-ins. Nearest, for vitdet-l: vitdet-b. For oracle-pooled: the oracle.
  - set: {burn_in_steps: 3000}
  - when: {method: [oracle, oracle-pooled]}
    set: {burn_in_steps: 12000}
  - when: {model: rcnn-r50, weights: coco, method: pt}
    set: {burn_in_steps: 2000, optimizer.schedule: step, burn_in.decay_steps: 1600}
  - when: {model: rcnn-r50, weights: imagenet, burn_in_kind: fixed}
    set: {burn_in_steps: 10000}

  # Nearest, for ALDI++ on a ViTDet: its 15,000 steps on Foggy Cityscapes.
  - when: {method: sada}
    set: {steps: 3000}
  - when: {method: mic}
    set: {steps: 50000}
  - when: {model: rcnn-r50, weights: imagenet, method: aldi++}
    set: {steps: 50000}
  - when: {model: rcnn-r50, weights: imagenet, method: at}
    set: {steps: 50000, align.image_weight: 0.005}
  - when: {method: umt}
    set: {translation.steps: 2000000}  # 200 passes over 10,000 images.
