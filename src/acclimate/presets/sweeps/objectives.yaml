# Alignment by ALDI's discriminators, distillation, or both. Source-only is the twin of each.
method: mean-teacher
variants:
  alignment: {distill.hard: [], align.image: aldi, align.instance: aldi}
  distillation: {}
  both: {align.image: aldi, align.instance: aldi}
