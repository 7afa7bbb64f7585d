"""A method: a student, a teacher that averages it, and the objectives that train it."""

import copy

import torch
from torch import nn

from acclimate.config import Config, StageName
from acclimate.data.batch import Batch
from acclimate.models.protocol import Detector, matches
from acclimate.objectives.base import Objective, Terms
from acclimate.objectives.distillation import Distillation
from acclimate.objectives.supervised import Supervised


class EmaTeacher:
    """An exponential moving average of the student. It stays in eval mode and float32, and gets no gradients."""

    def __init__(self, student: Detector, rate: float) -> None:
        self.model = copy.deepcopy(student).eval().requires_grad_(False)
        self.rate = rate
        # Frozen weights and frozen norms are the same in both, so only what trains is averaged.
        trained = {name: parameter for name, parameter in student.named_parameters() if parameter.requires_grad}
        self._own, self._students = [self.model.get_parameter(name) for name in trained], list(trained.values())
        self._copied = [matches(name, student.copied_layers) for name in trained]

    @torch.no_grad()
    def update(self, copy: bool = False) -> None:
        shares = [1.0 if copy or copied else 1.0 - self.rate for copied in self._copied]
        torch._foreach_lerp_(self._own, self._students, shares)


class Method(nn.Module):
    """`parts` holds each objective with its number of images a step. The teacher is not among the parameters."""

    def __init__(self, student: Detector, ema_rate: float, parts: list[tuple[Objective, int]]) -> None:
        super().__init__()
        self.student, self.teacher, self.parts = student.train(), EmaTeacher(student, ema_rate), parts

    def forward(self, objective: Objective, batch: Batch) -> Terms:
        return objective(batch, self.student, self.teacher.model)


def parts_of(config: Config, stage: StageName) -> list[tuple[Objective, int]]:
    """The stage's objectives, each with its share of the batch."""
    supervised = Supervised(config.stage(stage).source_view, config.augment)
    if stage == "burn_in" or not config.distill.enabled:
        return [(supervised, config.batch_size)]
    target_images = config.batch_size // 2
    return [
        (supervised, config.batch_size - target_images),
        (Distillation(config.distill, config.augment), target_images),
    ]
