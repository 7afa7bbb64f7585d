# Self-training on the teacher's boxes. ALDI++'s soft targets would pass on the teacher's doubts about the target, and
# its masks hide small objects.
distill:
  target_view: [jitter, blur, erase]
  hard: [objectness, rpn_box, class, roi_box]
  threshold: 0.5
  calibrate: true
  class_thresholds: []
scale:
  measure: true
  zoom: 1
selection:
  rule: label-free
