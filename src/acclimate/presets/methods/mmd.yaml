# A classifier learns from source labels and from the multi-kernel MMD between the domains' features.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: mmd
