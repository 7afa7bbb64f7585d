"""One training step: accumulation, precision, gradient averaging, the optimisers and the teacher."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from acclimate.config import Config, StageName
from acclimate.data.batch import Batch, Pairs
from acclimate.data.draws import seeded
from acclimate.errors import AcclimateError
from acclimate.hardware import autocast, never_waiting
from acclimate.objectives.base import Domain
from acclimate.objectives.method import Method
from acclimate.training.averaging import gradient_averager
from acclimate.training.learner import Learner
from acclimate.training.results import StepResult
from acclimate.training.world import World

Batches = Sequence[Batch | Pairs]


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
        self.steps_done = 0
        self.faults_in_a_row = 0  # Counted by whoever reads the results, and saved with the rest.
        self._average_gradients = gradient_averager(self.trained, world)

    @never_waiting()
    def step(self, batches: Batches) -> StepResult:
        """Take one step on this process's batch for each objective. It changes nothing unless all of it is finite."""
        batches = self._on_device(batches)
        scheduled = self.method.begin_step(self.steps_done)
        rates = [learner.begin_step(scheduled) for learner in self.learners]

        terms = self._within_memory(batches)
        learning = [learner for learner in self.learners if learner.gradients()]  # A network may sit a step out.
        self._average_gradients()
        norms = [learner.unscale_gradients(self.scaler) for learner in learning]
        terms["gradient_norm"] = torch.stack(norms).norm() / self.world.size
        sums = self.world.sum(torch.cat([term.flatten() for term in terms.values()]))
        is_finite = sums.isfinite().all()

        self.method.before_update(is_finite)
        for learner, norm in zip(learning, norms, strict=True):
            learner.update(self.steps_done, norm, is_finite, self._target_among(batches), self.world)
        result = StepResult(terms, sums, self.scaler.scale(sums.new_ones(())), rates[0])
        self.scaler.update()
        self.steps_done += 1
        return result

    def _accumulate_gradients(self, batches: Batches) -> dict[str, Tensor]:
        """Every image has the same weight in the gradient, in whichever stream, process and micro-batch it is."""
        self.method.zero_grad()
        totals: dict[str, Any] = defaultdict(float)
        for (objective, stream_size), batch in zip(self.method.parts, batches, strict=True):
            for some in self._micro_batches(batch):
                with self._passes_over(objective.domain):
                    terms = self.method(objective, some)
                loss = torch.stack(list(terms.losses.values())).sum()
                # DDP averages over processes, and the weights are meant to add up.
                images = 2 * len(some) if isinstance(some, Pairs) else len(some)
                self.scaler.scale(loss * (images * self.world.size / self.config.batch_size)).backward()
                for name, value in (terms.losses | terms.metrics).items():
                    totals[name] += value.detach() * (len(some) / stream_size)
        return dict(totals)

    def _within_memory(self, batches: Batches) -> dict[str, Tensor]:
        """Accumulate the gradients, in smaller micro-batches if need be."""
        while True:
            try:
                with seeded(self.world.device, self.config.seed, self.stage, self.steps_done, self.world.rank):
                    return self._accumulate_gradients(batches)
            except torch.OutOfMemoryError as error:
                largest = min(self.micro_batch_size, max(map(len, batches)))
                if largest == 1:
                    raise AcclimateError("One image does not fit in the GPU's memory. Lower --image-size.") from error
                self.micro_batch_size = largest // 2
            self.world.notify(f"Out of GPU memory: going on with {self.micro_batch_size} images at a time.")
            for learner in self.learners:
                learner.norms.discard_passes()
            torch.cuda.empty_cache()

    @contextmanager
    def _passes_over(self, domain: Domain) -> Iterator[None]:
        with autocast(self.world.device, self.config.precision), ExitStack() as passes:
            for learner in self.learners:
                passes.enter_context(learner.norms.passes_over(domain))
            yield

    def _on_device(self, batches: Batches) -> Batches:
        distinct = {id(batch): batch for batch in batches}  # Objectives of one domain share theirs.
        moved = {key: batch.to(self.world.device) for key, batch in distinct.items()}
        return [moved[id(batch)] for batch in batches]

    def _micro_batches(self, batch: Any) -> list[Any]:
        return [batch[start : start + self.micro_batch_size] for start in range(0, len(batch), self.micro_batch_size)]

    def _target_among(self, batches: Batches) -> list[Batch]:
        streams = zip(self.method.parts, batches, strict=True)
        return next((self._micro_batches(batch) for (of, _), batch in streams if of.domain == "target"), [])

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
