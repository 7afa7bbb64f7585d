"""The parts of KD-UDA and of its baselines, for classifiers."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from acclimate.config.base import Section, Share

Weight = Annotated[float, Field(gt=0, lt=1)]
Order = Literal["together", "uda-then-kd", "kd-then-uda", "prune"]


class Uda(Section):
    """How a classifier adapts. Over `schedule_steps` the weights γ and β grow, and the phases follow each other."""

    loss: Literal["none", "mmd", "dann", "adabn"] = "none"
    schedule_steps: PositiveInt | None = None

    @property
    def enabled(self) -> bool:
        return self.loss != "none"


class Kd(Section):
    """How the student learns from that classifier, or with `prune` is cut out of it. `beta` is its first and last.

    An `assistant` is a timm network that learns from the teacher, and teaches the student. While the teacher's
    labels lead its loss, the student has a constant rate, `rate_factor` times its own: their gradients are small.
    """

    loss: Literal["kl", "ce", "mse", "overhaul", "rkd"] = "kl"
    order: Order = "together"
    assistant: str | None = None
    temperature: PositiveFloat = 20
    rate_factor: PositiveFloat = 3
    alpha: Share = 0.8
    beta: tuple[Weight, Weight] = (0.1, 0.9)

    @property
    def phases(self) -> int:
        """The equal parts of the stage in which different networks learn, or one is pruned and recovers."""
        return {"uda-then-kd": 2, "kd-then-uda": 3, "prune": 3}.get(self.order, 1)
