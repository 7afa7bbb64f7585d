"""The loop over one stage's steps: log, checkpoints, signals and the deadline."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from acclimate.errors import Interrupted
from acclimate.terminal import progress
from acclimate.training.ledger import Ledger
from acclimate.training.trainer import Batches, Trainer


@dataclass(frozen=True)
class Deadline:
    """A stage ends by `at`, on the monotonic clock. If its length `is_estimate`, it also goes on until then.

    `closing` is the seconds that have been kept for scoring its model after it.
    """

    at: float = math.inf
    is_estimate: bool = False
    closing: float = 0

    def closing_slower(self, times: float) -> Deadline:
        return Deadline(self.at - (times - 1) * self.closing, self.is_estimate, times * self.closing)


def run_stage(
    trainer: Trainer,
    batches: Iterator[Batches],
    *,
    title: str,
    deadline: Deadline,
    must_stop: Callable[[], bool],
    log: Callable[[dict[str, Any]], None],
    save: Callable[[], None],
    score: Callable[[], dict[str, float | None]],
    goes_on: Callable[[], bool],
) -> None:
    config, world = trainer.config, trainer.world
    steps, first, ledger = config.steps_of(trainer.stage), trainer.steps_done, Ledger(trainer, log)
    began = saved = time.monotonic()
    with progress(title, steps, first, world.leads) as show:
        time_is_up = False
        while not time_is_up and (deadline.is_estimate or trainer.steps_done < steps) and goes_on():
            start, batch, fed = time.monotonic(), next(batches), time.monotonic()
            result = trainer.step(batch)
            ledger.settle()  # The step before: a GPU has this one to get on with meanwhile.
            now, step = time.monotonic(), trainer.steps_done
            scores = score() if config.evaluate_every and step % config.evaluate_every == 0 else {}
            ledger.enter(result, now - start, fed - start, scores)

            now = time.monotonic()
            pace = (now - began) / (step - first)
            show(step, step + max(0, int((deadline.at - now) / pace)) if deadline.is_estimate else None)
            # Clocks and signals differ between processes, but all must act on them at the same step.
            time_is_up, save_is_due, stop = world.any(
                now + pace > deadline.at, now - saved >= config.checkpoint_seconds, must_stop()
            )
            if save_is_due or stop:
                ledger.settle()
                save()
                saved = time.monotonic()
            if stop:
                raise Interrupted(f"Stopped and saved at {trainer.stage} step {step}. Go on with --resume.")
        ledger.settle()
