"""Adapt an object detector to a new site, season or sensor from unlabelled images."""

from acclimate.api import adapt, check, demo, evaluate, load, predict, train
from acclimate.errors import AcclimateError, InputError

__all__ = ["AcclimateError", "InputError", "adapt", "check", "demo", "evaluate", "load", "predict", "train"]
