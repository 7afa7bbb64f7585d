# Alignment alone, on weak views and without an average. The variant with no discriminator is the twin of each.
method: mean-teacher
settings: {distill.hard: [], adapt.ema_rate: 0}
variants:
  SADA: {align.image: sada, align.instance: sada, align.consistency: true}
  image: {align.image: aldi}
  instance: {align.instance: aldi}
  both: {align.image: aldi, align.instance: aldi}
