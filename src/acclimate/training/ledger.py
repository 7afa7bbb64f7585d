"""Logging each step's result, and stopping a run whose steps are no longer finite."""

from collections.abc import Callable, Mapping
from typing import Any

from acclimate.errors import AcclimateError
from acclimate.training.results import StepResult
from acclimate.training.trainer import Trainer

_MOST_FAULTS_IN_A_ROW = 10


class Ledger:
    """It holds a result unread until `settle`, since reading waits for the device."""

    def __init__(self, trainer: Trainer, log: Callable[[dict[str, Any]], None]) -> None:
        self._trainer, self._log = trainer, log
        self._unread: list[tuple[dict[str, Any], StepResult, Mapping[str, float | None]]] = []

    def enter(self, result: StepResult, seconds: float, waited: float, scores: Mapping[str, float | None]) -> None:
        """Of the step just taken. It `waited` some of its `seconds` for its batch."""
        place = {"stage": self._trainer.stage, "step": self._trainer.steps_done}
        self._unread.append((place | {"seconds": round(seconds, 4), "waited": round(waited, 4)}, result, scores))

    def settle(self) -> None:
        while self._unread:
            entry, result, scores = self._unread.pop(0)
            self._log({**entry, **result.values, **scores} | ({"skipped": True} if result.skipped else {}))
            self._trainer.faults_in_a_row = self._trainer.faults_in_a_row + 1 if result.faults else 0
            if result.faults:
                self._skip_or_stop(f"{entry['stage']} step {entry['step']}: {result.faults[0]} is not finite")

    def _skip_or_stop(self, fault: str) -> None:
        trainer, config = self._trainer, self._trainer.config
        steps = config.steps_of(trainer.stage)
        if trainer.faults_in_a_row < min(_MOST_FAULTS_IN_A_ROW, max(2, steps // 2), steps):
            trainer.world.notify(f"Skipped {fault}.")
            return
        raise AcclimateError(
            f"Stopped at {fault}, and {trainer.faults_in_a_row} steps in a row were skipped. Start again with "
            f"--set optimizer.learning_rate={config.optimizer.learning_rate / 10:.2g}"
            + ("." if config.precision == "fp32" else ", or with --precision fp32.")
        )
