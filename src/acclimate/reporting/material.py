"""What a report is made from: a run's models, their scores and its data, as far as they are at hand."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from acclimate.config import Config
from acclimate.data.overlap import count_copies
from acclimate.data.probing import ImageFacts
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.reporting.scored import Scored
from acclimate.training.feed import Feed


@dataclass(frozen=True)
class Material:
    """`models` has "delivered" and perhaps "source_only" and "teacher". `sets` has the data by its role.

    At most `sample` images of a set go through a model. `absent` names the models and sets that the run had, but that
    cannot be had now.
    """

    config: Config
    models: Mapping[str, Scored]
    sets: Mapping[str, LabelledSet | ImageSet]
    feed: Feed | None
    sample: int
    absent: frozenset[str] = frozenset()
    image_facts: Mapping[Path, ImageFacts] = field(default_factory=dict)

    def images(self, role: str) -> ImageSet:
        data = self.sets[role]
        return data.images if isinstance(data, LabelledSet) else data

    def shared_images(self, role: str, other: str) -> int:
        """How many images of one set have the bytes of one in the other."""
        return count_copies(self.images(role).paths, self.images(other).paths, self.image_facts)

    def first_of(self, *roles: str) -> str | None:
        return next((role for role in roles if role in self.sets), None)

    def compared(self) -> dict[str, Scored]:
        """The model before, if there is one, and the delivered one."""
        return {name: self.models[name] for name in ("source_only", "delivered") if name in self.models}


def sampled(count: int, most: int) -> list[int]:
    """The same random indices every time. Evenly spaced ones could all fall on one camera or one class."""
    return np.random.default_rng(0).permutation(count)[:most].tolist()
