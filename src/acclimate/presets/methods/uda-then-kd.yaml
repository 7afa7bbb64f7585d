# The teacher adapts for half of the steps. Then it is frozen, and teaches the student on the target alone.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: mmd
kd:
  order: uda-then-kd
