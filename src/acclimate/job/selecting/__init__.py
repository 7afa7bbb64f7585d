"""Trying a run's models on a few images: the survey before adaptation, and the watch over its candidates."""
