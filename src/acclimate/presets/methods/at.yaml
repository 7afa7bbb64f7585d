# Adaptive Teacher (Li et al.): a mean teacher with weak and strong source views, and an image discriminator.
burn_in_kind: fixed
target_share: 0.3333
adapt:
  source_pair: weak
distill:
  target_view: [jitter, blur, erase]
  hard: [objectness, class]
align:
  image: at
