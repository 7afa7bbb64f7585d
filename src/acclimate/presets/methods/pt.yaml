# Probabilistic Teacher (Chen et al.): boxes with variances, every detection as a soft label, and learned anchors.
burn_in_kind: fixed
target_share: 0.3333
detector:
  gaussian: true
  learn_anchors: true
optimizer:
  clip_value: 10
adapt:
  source_pair: weak
  rate_factor: 0.1667
distill:
  target_view: [jitter, blur, erase]
  probabilistic: [objectness, rpn_box, class, roi_box]
