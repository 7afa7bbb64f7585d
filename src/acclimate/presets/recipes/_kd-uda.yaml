# What the KD-UDA paper's tasks have in common, in the form that _shared.yaml describes.
settings:
  - set:
      batch_size: 64
      image_size: 224
      norm_statistics: mixed
      optimizer: {name: sgd, learning_rate: 0.001, backbone_factor: 1, weight_decay: 0.0005, decay_norms: true, clip_norm: null}
      burn_in: {source_view: [], ema_rate: 0, warmup_steps: 0}
      adapt: {warmup_steps: 0}
      kd: {rate_factor: 1}
      augment: {smallest_area: 0.08}
  - when: {method: tcp}
    set:
      optimizer: {learning_rate: 0.01, backbone_factor: 0.2}
