"""A method: a student, a teacher that averages it, and the objectives that train it."""

import copy

import torch
from torch import Tensor, nn

from acclimate.data.batch import Batch
from acclimate.models.protocol import Detector, matches
from acclimate.objectives.base import Objective, Terms
from acclimate.objectives.parts import Parts


class EmaTeacher:
    """An exponential moving average of the student. It stays in eval mode and float32, and gets no gradients."""

    def __init__(self, student: Detector, rate: float) -> None:
        self.model = copy.deepcopy(student).eval().requires_grad_(False)
        self.rate = rate
        # Frozen weights and frozen norms are the same in both, so only what trains is averaged.
        trained = {name: parameter for name, parameter in student.named_parameters() if parameter.requires_grad}
        self._own: list[Tensor] = [self.model.get_parameter(name) for name in trained]
        self._students: list[Tensor] = list(trained.values())
        self._copied = [matches(name, student.copied_layers) for name in trained]

    @torch.no_grad()
    def update(self, copy: bool = False) -> None:
        shares = [1.0 if copy or copied else 1.0 - self.rate for copied in self._copied]
        torch._foreach_lerp_(self._own, self._students, shares)


class Method(nn.Module):
    """`parts` holds each objective with its number of images a step. The teacher is not among the parameters.

    The teacher is what a stage delivers. It also labels the target, unless a `frozen` copy of the start does that.
    """

    def __init__(self, student: Detector, ema_rate: float, parts: Parts, frozen: bool = False) -> None:
        super().__init__()
        self.student, self.teacher, self.parts = student.train(), EmaTeacher(student, ema_rate), parts
        self.frozen = EmaTeacher(student, 1) if frozen else None
        # Objectives with weights of their own, such as discriminators. They train, but are no part of the model.
        self.helpers = nn.ModuleList(objective for objective, _ in parts if isinstance(objective, nn.Module))

    def forward(self, objective: Objective, batch: Batch) -> Terms:
        return objective(batch, self.student, (self.frozen or self.teacher).model)

    def stateful(self) -> dict[str, nn.Module]:
        modules: dict[str, nn.Module] = {"student": self.student, "teacher": self.teacher.model}
        modules |= {"helpers": self.helpers} if self.helpers else {}
        return modules | ({"frozen": self.frozen.model} if self.frozen else {})
