# What the ALDI paper's three benchmarks have in common.
#
# A recipe is a list of entries: `before` from here, the benchmark's own `settings`, then `after` from here. An entry
# applies if the run matches all of its `when`, and a later entry beats an earlier one. `when` may ask for the `model`,
# the `method`, its `burn_in_kind`, and the `weights`: coco or imagenet.
# "Nearest" marks a run that the authors have not published, and says which one stands in for it.

# A method's own preset beats these, as with MIC's quick teacher.
before:
  - set:
      batch_size: 48
      image_size: 1024
      max_side: 2048
      precision: fp16
      drop_empty_source: true  # As the authors' loader does.
      steps: 15000
      optimizer: {schedule: constant}
      burn_in: {ema_start: 0, warmup_steps: 100, decay_steps: null}
      adapt: {ema_rate: 0.9996, ema_start: 0, warmup_steps: 100, decay_steps: null}
      augment: {mask_block: 32}
  - when: {burn_in_kind: robust}
    set: {burn_in.ema_rate: 0.9996}

  # Nearest, for a method other than ALDI++ on a model other than rcnn-r50: its length on rcnn-r50.
  # Nearest, for mean-teacher: the released mean teacher, which also has strong source views.
  - when: {method: [mean-teacher, umt, mic, at]}
    set: {steps: 60000}
  - when: {method: pt}
    set: {steps: 100000}

  - when: {model: [rcnn-r50, vitdet-b, vitdet-l, rcnn-convnext-l]}
    set:
      detector:
        smallest_anchor: 32
        anchor_ratios: [0.5, 1, 2]
        train_candidates: 2000
        test_candidates: 1000
        proposals: 1000
        max_detections: 100
  - when: {model: rcnn-r50}
    set: {optimizer.learning_rate: 0.06, micro_batch_size: 2}
  - when: {model: rcnn-r50, weights: imagenet}
    set: {optimizer.learning_rate: 0.01}
  - when: {model: [vitdet-b, vitdet-l]}
    set: {optimizer.learning_rate: 0.0001, micro_batch_size: 1}
  - when: {model: vitdet-l}
    set: {burn_in.ema_start: 200, adapt.ema_start: 200}
  - when: {model: rcnn-convnext-l}
    set:
      micro_batch_size: 4
      detector: {smallest_anchor: 64, canonical_size: 224}
      optimizer: {learning_rate: 0.0001}
      burn_in: {ema_start: 250}

  # The paper's YOLOv5m starts from COCO weights, which Acclimate does not have.
  - when: {model: yolov5m}
    set:
      micro_batch_size: 12
      detector:
        anchors: [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
        objectness_gain: 0.7
        nms_overlap: 0.65
        max_detections: 300
      optimizer: {name: sgd, nesterov: true, learning_rate: 0.03, backbone_factor: 1, weight_decay: 0.0001}
      burn_in: {warmup_steps: 2500}
      adapt: {warmup_steps: 2500, rate_factor: 1}
      norm_statistics: mixed

  # The authors' config asks for clipping and a slower backbone, but their optimiser applies neither.
  - when: {model: deformable-detr}
    set:
      image_size: 800
      max_side: 1333
      precision: fp32
      micro_batch_size: 16
      detector: {queries: 300, dropout: 0.1, max_detections: 100}
      optimizer: {learning_rate: 0.0001, backbone_factor: 1, clip_norm: null}
      burn_in: {ema_start: 1500}
      augment: {window_sides: [384, 600], smallest_scale: 0.6}

after:
  # ResNet-50 from ImageNet. Nearest, for mean-teacher: its run from COCO, at the lower rate.
  - when: {model: rcnn-r50, weights: imagenet, burn_in_kind: robust}
    set: {burn_in_steps: 16000}
  - when: {model: rcnn-r50, weights: imagenet, method: [oracle, oracle-pooled]}
    set: {burn_in_steps: 20000}
  # From either start, PT adapts at a rate of 0.01 and AT at 0.06.
  - when: {model: rcnn-r50, weights: coco, method: pt}
    set: {adapt.rate_factor: 0.16666667}
  - when: {model: rcnn-r50, weights: imagenet, method: pt}
    set: {adapt.rate_factor: 1}
  - when: {model: rcnn-r50, weights: imagenet, method: at}
    set: {adapt.rate_factor: 6}

  # These three have configs for Cityscapes only. Nearest, on the other benchmarks: those.
  - when: {model: [rcnn-convnext-l, deformable-detr]}
    set: {burn_in_steps: 10000}
  - when: {model: deformable-detr, method: [oracle, oracle-pooled]}
    set: {burn_in_steps: 20000}
  - when: {model: yolov5m}
    set:
      burn_in_steps: 50000
      steps: 50000
      optimizer: {schedule: cosine}
      burn_in: {decay_steps: 50000}
      adapt: {decay_steps: 50000}

  # Runs of one stage.
  - when: {burn_in_kind: none}
    set: {burn_in_steps: 0}
  - when: {method: [source-only, oracle, oracle-pooled]}
    set: {steps: 0}
