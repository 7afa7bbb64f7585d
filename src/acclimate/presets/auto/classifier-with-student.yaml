# KD-UDA, after a burn-in that gives a source-only student to fall back on.
burn_in_kind: fixed
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: mmd
kd:
  order: together
selection:
  rule: label-free
