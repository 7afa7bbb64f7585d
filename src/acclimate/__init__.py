"""Adapt an object detector to a new site, season or sensor from unlabelled images."""

from acclimate.api import adapt, check, demo, evaluate, import_, load, predict, train
from acclimate.errors import AcclimateError, InputError

__all__ = ["AcclimateError", "InputError", "adapt", "check", "demo", "evaluate", "import_", "load", "predict", "train"]

# Each command has a function of its name, though this one is a keyword and so needs `getattr`.
globals()["import"] = import_
