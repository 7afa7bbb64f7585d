"""What the training loop asks of an objective."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal, Protocol

from torch import Tensor, nn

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


class JointObjective(nn.Module, ABC):
    """It takes `Pairs` of both domains, trains several networks and follows a schedule. A stage has one at most."""

    domain: Domain = "both"

    @abstractmethod
    def helpers_of(self, place: int) -> nn.Module:
        """Its own weights that train with the network at that place."""

    @abstractmethod
    def begin_step(self, step: int) -> int:
        """Returns the step of the rates' schedule."""

    @abstractmethod
    def before_update(self, is_finite: Tensor) -> None:
        """The gradients are whole, and the same in every process."""

    @abstractmethod
    def finish(self) -> list[Detector]:
        """The networks to save, from the largest to the smallest."""
