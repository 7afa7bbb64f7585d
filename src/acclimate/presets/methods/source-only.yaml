# The fair twin of ALDI++: the same stages, augmentation and EMA, with source images in the target's place.
distill:
  hard: []
  soft: []
