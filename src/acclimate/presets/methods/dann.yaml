# DANN (Ganin and Lempitsky): a classifier's features learn to fool a domain discriminator.
burn_in_kind: none
adapt:
  source_view: []
  ema_rate: 0
uda:
  loss: dann
