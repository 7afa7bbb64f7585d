"""What objectives, training and prediction may ask of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from acclimate.config import Distill, LossTerm, Task
from acclimate.data.batch import Boxes, Images, ScoredBoxes


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Instances:
    """Sampled regions as the box head sees them: `vectors` [N, R, D], `valid` [N, R], and the map [N, R] of each.

    `average` takes a map [N, 1, H, W] for each of `Detector.maps`, and gives [N, R]: the mean under each region.
    """

    vectors: Tensor
    valid: Tensor
    levels: Tensor
    average: Callable[[list[Tensor]], Tensor]


class Detector[Features, Sample, Outputs](nn.Module, ABC):
    """Plain operations whose records only the family itself looks into. Train and eval mode change no return type.

    Every loss is a mean over images of a loss per image, so a batch can be split in any way without changing it.
    Only dropout and batch norms that train depend on the split.
    """

    task: Task = "detection"
    class_count: int = 0
    loss_terms: tuple[LossTerm, ...]
    # The widths of `maps` and, in a family with regions, that of `instances` and the number of maps they come from.
    map_channels: tuple[int, ...]
    instance_width: int
    instance_levels: int
    finest_stride: int = 8
    # Patterns for the names of weights: those that belong to one list of classes,
    class_layers: tuple[str, ...]
    # those that train at `optimizer.backbone_factor`,
    slow_layers: tuple[str, ...] = ("backbone.*",)
    # those besides the norms that get no weight decay,
    undecayed_layers: tuple[str, ...] = ()
    # and those that a teacher copies from its student instead of averaging them.
    copied_layers: tuple[str, ...] = ()

    def depth_of(self, name: str) -> int:
        """The power of `optimizer.layer_decay` in a parameter's rate: 0 for the heads, and more towards the input."""
        return int(matches(name, self.slow_layers))

    def stored_weights(self) -> dict[str, Tensor]:
        """What the model file holds."""
        return self.state_dict()

    def load_stored_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(weights)

    def take_weights(self, trained: Self, same_class: Sequence[int | None]) -> None:
        """Start from a detector of the same spec. `same_class` has its index, if any, for each of our classes."""
        own = self.state_dict()
        weights = own | trained.state_dict()  # Layers that it lacks start anew.
        new = {name: tensor for name, tensor in own.items() if matches(name, self.class_layers)}
        same_shapes = all(tensor.shape == weights[name].shape for name, tensor in new.items())
        self.load_state_dict(
            weights if same_shapes and list(same_class) == list(range(len(same_class))) else weights | new
        )

    @abstractmethod
    def features(self, images: Images) -> Features:
        """Every batch norm that trains runs in here."""

    def maps(self, features: Features) -> list[Tensor]:
        """The maps [N, C, H, W] that the heads work on, finest first. Each covers the whole canvas."""
        raise NotImplementedError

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

    @torch.no_grad()
    def region_features(self, features: Features) -> tuple[Tensor, Tensor]:
        """For diagnostics: the mean feature [N, R, C] under each likely object, and which [N, R] are not padding."""
        found, finest = self.detect(features), self.maps(features)[0].float()
        pooled = roi_align(finest, list(found.corners), 7, 1 / self.finest_stride, aligned=True)
        return pooled.mean((2, 3)).view(*found.valid.shape, -1), found.valid

    def with_fixed_anchors(self, sample: Sample) -> Sample:
        """The same sample, whose losses do not move anchors that learn."""
        return sample

    def instances(self, outputs: Outputs, sample: Sample) -> Instances:
        """For families with regions."""
        raise NotImplementedError

    def confident_class_loss(self, outputs: Outputs, sample: Sample) -> Tensor:
        """For families with regions: the class term, with each region weighted by the highest of its probabilities."""
        raise NotImplementedError
