# A third of the steps each: the teacher learns the source, it teaches the student there, and the student adapts.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: mmd
kd:
  order: kd-then-uda
