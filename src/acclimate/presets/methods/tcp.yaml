# Transfer Channel Pruning (Yu et al.): the large network adapts, and is pruned to the FLOPs of the student.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: mmd
kd:
  order: prune
optimizer:
  backbone_factor: 0.2
