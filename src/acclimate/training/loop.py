"""The loop over one stage's steps: log, checkpoints, signals and the deadline."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from acclimate.data.batch import Batch, Pairs
from acclimate.errors import AcclimateError, Interrupted
from acclimate.terminal import progress
from acclimate.training.trainer import StepResult, Trainer

_MOST_FAULTS_IN_A_ROW = 10


@dataclass(frozen=True)
class Deadline:
    """A stage ends by `at`, on the monotonic clock. If its length `is_estimate`, it also goes on until then.

    `closing` is the seconds that have been kept for scoring its model after it.
    """

    at: float = math.inf
    is_estimate: bool = False
    closing: float = 0

    def closing_slower(self, times: float) -> "Deadline":
        return Deadline(self.at - (times - 1) * self.closing, self.is_estimate, times * self.closing)


def run_stage(
    trainer: Trainer,
    batches: Iterator[Sequence[Batch | Pairs]],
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
    steps, first = config.steps_of(trainer.stage), trainer.steps_done
    began = saved = time.monotonic()
    with progress(title, steps, first, world.leads) as show:
        time_is_up = False
        while not time_is_up and (deadline.is_estimate or trainer.steps_done < steps) and goes_on():
            start = time.monotonic()
            result = trainer.step(next(batches))
            now, step = time.monotonic(), trainer.steps_done
            entry: dict[str, Any] = {"stage": trainer.stage, "step": step, "seconds": round(now - start, 4)}
            entry |= result.values
            if config.evaluate_every and step % config.evaluate_every == 0:
                entry |= score()
                now = time.monotonic()
            log(entry | {"skipped": True} if result.skipped else entry)
            _guard(trainer, result, steps)

            pace = (now - began) / (step - first)
            show(step, step + max(0, int((deadline.at - now) / pace)) if deadline.is_estimate else None)
            # Clocks and signals differ between processes, but all must act on them at the same step.
            time_is_up, save_is_due, stop = world.any(
                now + pace > deadline.at, now - saved >= config.checkpoint_seconds, must_stop()
            )
            if save_is_due or stop:
                save()
                saved = time.monotonic()
            if stop:
                raise Interrupted(f"Stopped and saved at {trainer.stage} step {step}. Go on with --resume.")


def _guard(trainer: Trainer, result: StepResult, steps: int) -> None:
    if not result.faults:
        return
    what = f"{trainer.stage} step {trainer.steps_done}: {result.faults[0]} is not finite"
    if trainer.faults_in_a_row < min(_MOST_FAULTS_IN_A_ROW, max(2, steps // 2), steps):
        trainer.world.notify(f"Skipped {what}.")
        return
    rate = trainer.config.optimizer.learning_rate
    raise AcclimateError(
        f"Stopped at {what}, and {trainer.faults_in_a_row} steps in a row were skipped. Start again with "
        f"--set optimizer.learning_rate={rate / 10:.2g}"
        + ("." if trainer.config.precision == "fp32" else ", or with --precision fp32.")
    )
