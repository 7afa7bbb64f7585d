"""A network in training, with its optimiser, its average and the statistics of its norms."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.amp import GradScaler

from acclimate.config import Config, StageName
from acclimate.data.batch import Batch
from acclimate.hardware import autocast
from acclimate.models.protocol import Detector
from acclimate.objectives.method import EmaTeacher
from acclimate.objectives.norms import Norms
from acclimate.training.optimizer import build_optimizer, set_rate, step_if
from acclimate.training.world import World


class Learner:
    """`helpers` train with the network. `config` is the network's own, so each has its rate and schedule."""

    def __init__(
        self, network: Detector, average: EmaTeacher, helpers: nn.Module, config: Config, stage: StageName
    ) -> None:
        self.network, self.average, self._config, self._stage = network, average, config, config.stage(stage)
        self.trained = [
            parameter for part in (network, helpers) for parameter in part.parameters() if parameter.requires_grad
        ]
        self.optimizer = build_optimizer(network, config.optimizer, helpers)
        self.norms = Norms(network, average.model, config, stage)

    def begin_step(self, step: int) -> float:
        """Returns the step's rate."""
        self.norms.begin_step()
        return set_rate(self.optimizer, self._config.optimizer, self._stage, step)

    def gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self.trained if parameter.grad is not None]

    def unscale_gradients(self, scaler: GradScaler) -> Tensor:
        """Returns their norm."""
        scaler.unscale_(self.optimizer)
        return nn.utils.get_total_norm(self.gradients(), foreach=True)

    def update(self, step: int, norm: Tensor, is_finite: Tensor, target: Sequence[Batch], world: World) -> None:
        """`norm` is that of the gradients, and `target` holds the step's micro-batches of that domain.

        Nothing changes unless `is_finite`, which only the device reads.
        """
        settings, copy = self._config.optimizer, step < self._stage.ema_start
        if settings.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.trained, settings.clip_norm, norm, foreach=True)
        if settings.clip_value is not None:
            nn.utils.clip_grad_value_(self.trained, settings.clip_value, foreach=True)
        step_if(is_finite, self.optimizer)
        share = is_finite * (1.0 if copy else 1.0 - self.average.rate)
        self.average.update(share)
        with autocast(world.device, self._config.precision):
            self.norms.end_step(step, target, share, is_finite, world.mean)

    def stateful(self) -> dict[str, Any]:
        return {"student": self.network, "teacher": self.average.model, "optimizer": self.optimizer}
