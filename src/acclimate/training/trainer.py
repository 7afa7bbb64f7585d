"""One training step: accumulation, precision, gradient synchronisation, the guard, the optimisers and the teacher."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from acclimate.config import Config, StageName
from acclimate.data.batch import Batch, Pairs
from acclimate.data.draws import seeded
from acclimate.errors import AcclimateError
from acclimate.hardware import autocast
from acclimate.objectives.method import Method
from acclimate.training.learner import Learner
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
    """`configs` has one for each of the method's networks. The first is the run's own."""

    def __init__(self, method: Method, configs: Sequence[Config], stage: StageName, world: World) -> None:
        self.method, self.config, self.stage, self.world = method, configs[0], stage, world
        self.learners = [
            Learner(method.networks[place], method.averages[place], method.helpers_of(place), config, stage)
            for place, config in enumerate(configs)
        ]
        self.trained = [parameter for learner in self.learners for parameter in learner.trained]
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=self.config.precision == "fp16")
        self.micro_batch_size = self.config.micro_batch_size
        self.synchroniser = DistributedDataParallel(_Synchroniser(self.trained)) if world.size > 1 else None
        self.steps_done = 0
        self.faults_in_a_row = 0

    def step(self, batches: Sequence[Batch | Pairs]) -> StepResult:
        """Take one step on this process's share of each of the method's streams."""
        moved = {id(batch): batch for batch in batches}  # Objectives of one domain share theirs.
        moved = {key: batch.to(self.world.device) for key, batch in moved.items()}
        batches = [moved[id(batch)] for batch in batches]
        scheduled = self.method.begin_step(self.steps_done)
        rates = [learner.begin_step(scheduled) for learner in self.learners]
        terms = self._accumulate_within_memory(batches)
        norms = self._finish_gradients()
        terms["gradient_norm"] = torch.stack(list(norms.values())).norm() / self.world.size
        values = self._over_processes(terms)

        faults = [name for name, value in values.items() if not math.isfinite(value)]
        skipped = bool(faults)
        if not skipped:
            self.method.before_update()
            for learner, norm in norms.items():
                learner.update(self.steps_done, norm, self._target_among(batches), self.world)
        else:
            self._discard_passes()
            if faults == ["gradient_norm"] and self.scaler.get_scale() > 1:
                faults = []  # Such an overflow is how fp16's loss scale finds its level.
        self.scaler.update()
        self.steps_done += 1
        self.faults_in_a_row = self.faults_in_a_row + 1 if faults else 0
        return StepResult(values | {"learning_rate": rates[0]}, faults, skipped)

    def _finish_gradients(self) -> dict[Learner, Tensor]:
        """Average and unscale them, and give their norms. A network that no loss has reached sits the step out."""
        learning = [learner for learner in self.learners if learner.gradients()]
        if self.synchroniser is not None:
            self.synchroniser().backward()
        for learner in learning:
            self.scaler.unscale_(learner.optimizer)
        return {learner: nn.utils.get_total_norm(learner.gradients(), foreach=True) for learner in learning}

    def _over_processes(self, terms: dict[str, Tensor]) -> dict[str, float]:
        """Their sums, in one exchange. A term with a value for each class gives an entry for each that is not zero."""
        sums = iter(self.world.sum(torch.cat([term.flatten() for term in terms.values()])).tolist())
        values: dict[str, float] = {}
        for name, term in terms.items():
            own = enumerate(islice(sums, term.numel()))
            values |= {f"{name}_{index}" if term.ndim else name: v for index, v in own if v or not term.ndim}
        return values

    def _target_among(self, batches: Sequence[Any]) -> list[Batch]:
        streams = zip(self.method.parts, batches, strict=True)
        return next((self._split(batch) for (objective, _), batch in streams if objective.domain == "target"), [])

    def _split(self, batch: Any) -> list[Any]:
        return [batch[start : start + self.micro_batch_size] for start in range(0, len(batch), self.micro_batch_size)]

    def _discard_passes(self) -> None:
        for learner in self.learners:
            learner.norms.discard_passes()

    def _accumulate_within_memory(self, batches: Sequence[Batch | Pairs]) -> dict[str, Tensor]:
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
            self._discard_passes()
            torch.cuda.empty_cache()

    def _accumulate(self, batches: Sequence[Batch | Pairs]) -> dict[str, Tensor]:
        """Every image has the same weight in the gradient, in whichever stream, process and micro-batch it is."""
        self.method.zero_grad()
        totals: dict[str, Any] = defaultdict(float)
        for (objective, stream_size), batch in zip(self.method.parts, batches, strict=True):
            for some in self._split(batch):
                with autocast(self.world.device, self.config.precision), ExitStack() as passes:
                    for learner in self.learners:
                        passes.enter_context(learner.norms.passes_over(objective.domain))
                    terms = self.method(objective, some)
                loss = torch.stack(list(terms.losses.values())).sum()
                # DDP averages over processes, and the weights are meant to add up.
                images = 2 * len(some) if isinstance(some, Pairs) else len(some)
                self.scaler.scale(loss * (images * self.world.size / self.config.batch_size)).backward()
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
        parts = self.method.stateful() | {"scaler": self.scaler}
        for place, learner in enumerate(self.learners):
            parts |= {state_name(name, place): part for name, part in learner.stateful().items()}
        return parts


def state_name(part: str, place: int) -> str:
    """What a checkpoint calls a part of the learner at that place."""
    return f"pupil{place}.{part}" if place else part
