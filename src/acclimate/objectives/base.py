"""What the training loop asks of an objective."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from torch import Tensor

from acclimate.data.batch import Batch
from acclimate.models.protocol import Detector

Domain = Literal["source", "target", "both"]


@dataclass(frozen=True)
class Terms:
    """Scalars, each a mean over the batch's images. `losses` are summed and minimised; `metrics` are only logged.

    A metric may also have a value for each class.
    """

    losses: dict[str, Tensor]
    metrics: dict[str, Tensor] = field(default_factory=dict)


class Objective(Protocol):
    @property
    def domain(self) -> Domain:
        """Whose images it takes."""

    def __call__(self, batch: Batch, student: Detector, teacher: Detector) -> Terms: ...
