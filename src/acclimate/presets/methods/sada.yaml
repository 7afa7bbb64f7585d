# Scale-Aware Domain Adaptive Faster R-CNN (Chen et al.): discriminators on every level, no teacher, weak views.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
align:
  image: sada
  instance: sada
  consistency: true
