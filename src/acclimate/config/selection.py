"""What a run measures of the target before it adapts, and how it chooses the model to deliver."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from acclimate.config.base import Section, Side


class Selection(Section):
    """Unless the rule is `last`, the model is a candidate `every` so many steps, and is tried on that many `images`."""

    rule: Literal["last", "label-free", "target-val"] = "last"
    every: PositiveInt | None = None
    images: PositiveInt | None = None

    @property
    def enabled(self) -> bool:
        return self.rule != "last"


class Scale(Section):
    """Enlarged by `zoom`, the target's objects are as large as the source's. `measure` finds it after the burn-in.

    Adaptation enlarges its images by that much, but not beyond a short side of `largest_size`.
    """

    measure: bool = False
    zoom: Annotated[float, Field(ge=0.25, le=4)] = 1
    largest_size: Side | None = None
