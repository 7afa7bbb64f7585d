# AdaBN (Li et al.): a classifier that is trained on the source gets the target's batch statistics.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: adabn
