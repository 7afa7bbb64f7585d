"""One training step: accumulation, precision, gradient synchronisation, the guard, the optimiser and the teacher."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from acclimate.config import Config, StageName
from acclimate.data.batch import Batch
from acclimate.data.draws import seeded
from acclimate.errors import AcclimateError
from acclimate.hardware import autocast
from acclimate.objectives.method import Method
from acclimate.objectives.norms import Norms
from acclimate.training.optimizer import build_optimizer, set_rate
from acclimate.training.world import World


@dataclass(frozen=True)
class StepResult:
    """`values` are the losses and metrics, each a mean over its stream. `faults` names those that were not finite."""

    values: dict[str, float]
    faults: list[str]
    skipped: bool


class _Synchroniser(nn.Module):
    """A pass that adds zero to every gradient, so that DDP averages what the micro-batches have accumulated.

    The real passes then involve no other process. One may run out of memory and start again, or leave parameters
    unused, and none of the others waits for it in the middle of a reduction.
    """

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)

    def forward(self) -> Tensor:
        return 0 * torch.stack([parameter.sum() for parameter in self.trained]).sum()


class Trainer:
    def __init__(self, method: Method, config: Config, stage: StageName, world: World) -> None:
        self.method, self.config, self.stage, self.world = method, config, stage, world
        self.trained = [parameter for parameter in method.parameters() if parameter.requires_grad]
        self.optimizer = build_optimizer(method.student, config.optimizer, method.helpers)
        self.norms = Norms(method.student, method.teacher.model, config, stage)
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=config.precision == "fp16")
        self.micro_batch_size = config.micro_batch_size
        self.synchroniser = DistributedDataParallel(_Synchroniser(self.trained)) if world.size > 1 else None
        self.steps_done = 0
        self.faults_in_a_row = 0

    def step(self, batches: Sequence[Batch]) -> StepResult:
        """Take one step on this process's share of each of the method's streams."""
        stage = self.config.stage(self.stage)
        rate = set_rate(self.optimizer, self.config.optimizer, stage, self.steps_done)
        batches = [batch.to(self.world.device) for batch in batches]
        self.norms.begin_step()
        terms = self._accumulate_within_memory(batches)
        if self.synchroniser is not None:
            self.synchroniser().backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in self.trained if p.grad is not None], foreach=True)
        terms["gradient_norm"] = norm / self.world.size
        values = dict(zip(terms, self.world.sum(torch.stack(list(terms.values()))).tolist(), strict=True))

        faults = [name for name, value in values.items() if not math.isfinite(value)]
        skipped = bool(faults)
        if not skipped:
            limit = self.config.optimizer.clip_norm
            if limit is not None and values["gradient_norm"] > limit:
                nn.utils.clip_grads_with_norm_(self.trained, limit, norm, foreach=True)
            if (largest := self.config.optimizer.clip_value) is not None:
                nn.utils.clip_grad_value_(self.trained, largest, foreach=True)
            self.optimizer.step()
            self._update_teacher(batches, copy=self.steps_done < stage.ema_start)
        else:
            self.norms.discard_passes()
            if faults == ["gradient_norm"] and self.scaler.get_scale() > 1:
                faults = []  # Such an overflow is how fp16's loss scale finds its level.
        self.scaler.update()
        self.steps_done += 1
        self.faults_in_a_row = self.faults_in_a_row + 1 if faults else 0
        return StepResult(values | {"learning_rate": rate}, faults, skipped)

    def _update_teacher(self, batches: Sequence[Batch], copy: bool) -> None:
        self.method.teacher.update(copy)
        streams = zip(self.method.parts, batches, strict=True)
        target = next((self._split(batch) for (objective, _), batch in streams if objective.domain == "target"), [])
        with autocast(self.world.device, self.config.precision):
            rate = 0 if copy else self.method.teacher.rate
            self.norms.end_step(self.steps_done, target, rate, lambda values: self.world.sum(values) / self.world.size)

    def _split(self, batch: Batch) -> list[Batch]:
        return [batch[start : start + self.micro_batch_size] for start in range(0, len(batch), self.micro_batch_size)]

    def _accumulate_within_memory(self, batches: Sequence[Batch]) -> dict[str, Tensor]:
        while True:
            try:
                with seeded(self.world.device, self.config.seed, self.stage, self.steps_done, self.world.rank):
                    return self._accumulate(batches)
            except torch.OutOfMemoryError as error:
                largest = min(self.micro_batch_size, max(map(len, batches)))
                if largest == 1:
                    raise AcclimateError("One image does not fit in the GPU's memory. Lower --image-size.") from error
                self.micro_batch_size = largest // 2
            self.world.notify(f"Out of GPU memory: going on with {self.micro_batch_size} images at a time.")
            self.norms.discard_passes()
            torch.cuda.empty_cache()

    def _accumulate(self, batches: Sequence[Batch]) -> dict[str, Tensor]:
        """Every image has the same weight in the gradient, in whichever stream, process and micro-batch it is."""
        self.optimizer.zero_grad()
        totals: dict[str, Any] = defaultdict(float)
        for (objective, stream_size), batch in zip(self.method.parts, batches, strict=True):
            for some in self._split(batch):
                with autocast(self.world.device, self.config.precision), self.norms.passes_over(objective.domain):
                    terms = self.method(objective, some)
                loss = torch.stack(list(terms.losses.values())).sum()
                # DDP averages over processes, and the weights are meant to add up.
                self.scaler.scale(loss * (len(some) * self.world.size / self.config.batch_size)).backward()
                for name, value in (terms.losses | terms.metrics).items():
                    totals[name] += value.detach() * (len(some) / stream_size)
        return dict(totals)

    def state_dict(self) -> dict[str, Any]:
        """All the state there is: the schedule, the data position and every random draw follow from `steps_done`."""
        counters = {"steps_done": self.steps_done, "faults_in_a_row": self.faults_in_a_row}
        return counters | {name: part.state_dict() for name, part in self._stateful().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_done, self.faults_in_a_row = state["steps_done"], state["faults_in_a_row"]
        for name, part in self._stateful().items():
            part.load_state_dict(state[name])

    def _stateful(self) -> dict[str, Any]:
        return self.method.stateful() | {"optimizer": self.optimizer, "scaler": self.scaler}
