# KD-UDA (Nguyen-Meidine et al.): the teacher adapts while it teaches the student, more and more, on both domains.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: mmd
kd:
  order: together
student:
  optimizer.schedule: constant
  adapt.rate_factor: 3  # At a high temperature, the teacher's labels give far smaller gradients than true ones.
