"""A method: a student, a teacher that averages it, and the objectives that train it."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from acclimate.data.batch import Batch, Pairs
from acclimate.models.protocol import Detector, matches
from acclimate.objectives.base import JointObjective, Terms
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
    def update(self, share: Tensor) -> None:
        """Go this share of the way to the student, and in the layers that are copied all of it, unless it is 0."""
        whole = share.ceil()
        torch._foreach_lerp_(self._own, self._students, [whole if copied else share for copied in self._copied])


class Method(nn.Module):
    """`parts` holds each objective with its number of images a step. The teacher is not among the parameters.

    The teacher is what a stage delivers. It also labels the target, unless a `frozen` copy of the start does that.
    `pupils` are smaller networks that learn from it, each with an average of its own. The last is then delivered.
    """

    def __init__(
        self, student: Detector, ema_rate: float, parts: Parts, frozen: bool = False, pupils: Sequence[Detector] = ()
    ) -> None:
        super().__init__()
        self.student, self.teacher, self.parts = student.train(), EmaTeacher(student, ema_rate), parts
        self.frozen = EmaTeacher(student, 1) if frozen else None
        # Objectives with weights of their own, such as discriminators. They train, but are no part of the model.
        self.helpers = nn.ModuleList(objective for objective, _ in parts if isinstance(objective, nn.Module))
        self.pupils = nn.ModuleList(pupil.train() for pupil in pupils)
        self.networks = [student, *pupils]
        self.averages = [self.teacher, *(EmaTeacher(pupil, ema_rate) for pupil in pupils)]

    @property
    def _joint(self) -> JointObjective | None:
        return next((objective for objective, _ in self.parts if isinstance(objective, JointObjective)), None)

    def helpers_of(self, place: int) -> nn.Module:
        """Those that the optimiser of `networks[place]` trains."""
        own = [helper for helper in self.helpers if helper is not self._joint] if place == 0 else []
        return nn.ModuleList(own if self._joint is None else [*own, self._joint.helpers_of(place)])

    def begin_step(self, step: int) -> int:
        """Returns the step of the rates' schedule."""
        return step if self._joint is None else self._joint.begin_step(step)

    def before_update(self, is_finite: Tensor) -> None:
        if self._joint is not None:
            self._joint.before_update(is_finite)

    def finish(self) -> list[Detector]:
        """Give each network its average's weights, and return them."""
        for network, average in zip(self.networks, self.averages, strict=True):
            network.load_state_dict(average.model.state_dict())
            network.zero_grad()
        return self.networks if self._joint is None else self._joint.finish()

    def forward(self, objective: Callable[..., Terms], batch: Batch | Pairs) -> Terms:
        return objective(batch, self.student, (self.frozen or self.teacher).model)

    def stateful(self) -> dict[str, nn.Module]:
        """Besides the networks and their averages."""
        modules: dict[str, nn.Module] = {"helpers": self.helpers} if self.helpers else {}
        return modules | ({"frozen": self.frozen.model} if self.frozen else {})
