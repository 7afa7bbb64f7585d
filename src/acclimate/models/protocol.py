"""What objectives, training and prediction may ask of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Generic, TypeVar

from torch import Tensor, nn

from acclimate.config import Distill, LossTerm
from acclimate.data.batch import Boxes, Images, ScoredBoxes

Features = TypeVar("Features")
Sample = TypeVar("Sample")
Outputs = TypeVar("Outputs")


class Detector(nn.Module, ABC, Generic[Features, Sample, Outputs]):
    """Plain operations whose records only the family itself looks into. Train and eval mode change no return type.

    Every loss is a mean over images of a loss per image, so a batch can be split in any way without changing it.
    """

    backbone: nn.Module
    loss_terms: tuple[LossTerm, ...]
    # The prefixes of the weights that belong to one list of classes.
    class_layers: tuple[str, ...]

    @abstractmethod
    def features(self, images: Images) -> Features: ...

    @abstractmethod
    def sample(self, features: Features, labels: Boxes, seeds: Tensor) -> Sample:
        """Choose where the outputs are scored, and match those places to labels. Teacher and student share it."""

    @abstractmethod
    def outputs(self, features: Features, sample: Sample) -> Outputs:
        """Raw outputs at the sampled places."""

    @abstractmethod
    def losses(self, outputs: Outputs, sample: Sample, terms: Collection[LossTerm]) -> dict[str, Tensor]:
        """The named terms, against the labels that the sample was matched to."""

    @abstractmethod
    def soft_losses(self, outputs: Outputs, teacher: Outputs, sample: Sample, settings: Distill) -> dict[str, Tensor]:
        """The terms in `settings.soft`, against a teacher's outputs on the same sample."""

    @abstractmethod
    def detect(self, features: Features, threshold: float | None = None) -> ScoredBoxes:
        """Boxes that score above `threshold`; by default, all that count towards average precision."""
