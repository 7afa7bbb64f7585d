# Pseudo-labels, or the teacher's own outputs.
method: mean-teacher
variants:
  hard: {}
  soft: {distill.hard: [], distill.soft: [objectness, rpn_box, class, roi_box]}
