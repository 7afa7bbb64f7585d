# The ALDI paper's base: a plain burn-in, weak source views, and hard pseudo-labels for objectness and class.
burn_in_kind: fixed
adapt:
  source_view: []
distill:
  target_view: [jitter, blur, erase]
  hard: [objectness, class]
