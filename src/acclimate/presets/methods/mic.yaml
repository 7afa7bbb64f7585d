# Masked Image Consistency (Hoyer et al.): SADA, and a quick teacher whose student sees half of each target image.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0.9
distill:
  target_view: [jitter, blur, mask]
  hard: [objectness, class]
  quality_weight: true
align:
  image: sada
  instance: sada
  consistency: true
