# MMD brings the domains together, and self-training draws the classes apart.
burn_in_kind: fixed
adapt:
  source_view: []
uda:
  loss: mmd
distill:
  target_view: [jitter, blur, erase]
  hard: [class]
  threshold: 0.7
selection:
  rule: label-free
