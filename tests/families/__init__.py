"""Tiny detectors of every family, for the suite in `models/test_detectors.py`. A family's module has `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from acclimate.config import Optimizer


@dataclass(frozen=True)
class Case:
    """`spread(model, generator)` makes an untrained model's outputs differ like a trained one's, so that ranks matter.

    `background_terms` are not zero on images without boxes. `learner` is the spec that learns two images by heart
    with `optimizer`, in the cases that try that. `idle` has patterns of trained weights that no loss reaches.
    """

    spec: object
    spread: Callable
    background_terms: tuple[str, ...]
    learner: object = None
    optimizer: Optimizer = field(default_factory=lambda: Optimizer(name="adamw", learning_rate=3e-3, clip_norm=1))
    idle: tuple[str, ...] = ()
