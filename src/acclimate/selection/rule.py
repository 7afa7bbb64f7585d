"""From the candidates' predictions to their scores and faults, and to the one that is delivered."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Task
from acclimate.data.records import Predictions
from acclimate.evaluation.label_free import above, agreement, consensus
from acclimate.selection.records import Basis, Check

# Shares of a class's confidence level. An answer counts from the first. From the second, later models should keep it.
_COUNTED, _TRUSTED = 0.5, {"detection": 0.75, "classification": 0.9}
# One answer of a rare class would weigh as much as all of a common one.
_FEWEST_TRUSTED = 5
_LEAST_KEPT = {"detection": 80, "classification": 70}
_FAULTS_TO_STOP = 2
# Smaller differences are noise, and then the later model is the better bet.
_TIES: dict[Basis, float] = {"agreement": 1, "consensus": 1, "source_val": 0.5, "target_val": 0.5}


@dataclass(frozen=True)
class Reading:
    """A candidate's scores on the labelled sets, and its unthresholded predictions on the sample of the `target`."""

    step: int
    source_val: float
    target_val: float | None
    target: Predictions | None


@dataclass(frozen=True)
class Judge:
    """`levels` [classes] are the source-only model's confidence levels, and `reference` its answers on the target.

    Without those, nothing has to be kept. A candidate may lose `source_tolerance` points on source validation.
    """

    task: Task
    levels: NDArray[np.float64]
    reference: Predictions | None
    source_tolerance: float

    def checks(self, readings: Sequence[Reading]) -> list[Check]:
        """The first reading is the source-only model's. Only candidates without a fault vote in the consensus."""
        checks = [self.check(reading, readings[0]) for reading in readings]
        voters = [self._counted(of.target) for of, c in zip(readings, checks, strict=True) if of.target and not c.fault]
        for reading, check in zip(readings, checks, strict=True):
            check.consensus = consensus(voters, reading.target, self.task) if reading.target else None
        return checks

    def check(self, reading: Reading, start: Reading) -> Check:
        check = Check(step=reading.step, source_val=reading.source_val, target_val=reading.target_val)
        if reading.target:
            counted = self._counted(reading.target)
            check.per_image = len(counted.classes) / len(counted)
            check.kept = agreement(self._trusted(self.reference), counted, self.task) if self.reference else None
        if reading.step == 0 or reading.target_val is not None:  # Labels need no circumstantial evidence.
            return check
        if check.kept is not None and check.kept < _LEAST_KEPT[self.task]:
            check.fault = f"it had lost {100 - check.kept:.0f}% of the source-only model's sure answers on the target"
        elif (loss := start.source_val - reading.source_val) > self.source_tolerance:
            check.fault = f"it had lost {loss:.0f} points on source validation"
        return check

    def _counted(self, found: Predictions) -> Predictions:
        return above(found, _COUNTED * self.levels) if self.task == "detection" else found

    def _trusted(self, found: Predictions) -> Predictions:
        thresholds = _TRUSTED[self.task] * self.levels
        if self.task == "detection":
            counts = np.bincount(above(found, thresholds).classes, minlength=len(thresholds))
            thresholds = np.where(counts >= _FEWEST_TRUSTED, thresholds, np.inf)
        return above(found, thresholds)


def has_collapsed(checks: Sequence[Check]) -> bool:
    return all(check.fault for check in checks[-_FAULTS_TO_STOP:])


def chosen(checks: Sequence[Check], basis: Basis) -> Check:
    """The latest among the best of those without a fault. The source-only model has none."""
    sound = [check for check in checks if not check.fault]
    best = max(_score(check, basis) for check in sound)
    return [check for check in sound if _score(check, basis) >= best - _TIES[basis]][-1]


def _score(check: Check, basis: Basis) -> float:
    return (check.kept or 0) + (check.consensus or 0) if basis == "agreement" else getattr(check, basis) or 0
