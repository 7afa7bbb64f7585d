# `auto` for detectors, without each of its parts in turn.
method: auto
variants:
  whole: {}
  soft targets: {distill: {hard: [], soft: [objectness, rpn_box, class, roi_box]}}
  masks: {distill.target_view: [jitter, blur, mask]}
  threshold 0.8: {distill: {threshold: 0.8, calibrate: false}}
  one threshold: {distill.calibrate: false}
  one scale: {scale.measure: false}
  last model: {selection.rule: last}
