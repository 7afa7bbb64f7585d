# KD-UDA (Nguyen-Meidine et al.): the teacher adapts while it teaches the student, more and more, on both domains.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: mmd
kd:
  order: together
