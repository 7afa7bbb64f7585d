"""From the candidates' predictions to their scores and faults, and to the one that is delivered."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acclimate.config import Task
from acclimate.data.records import Predictions
from acclimate.evaluation.label_free import above, subset
from acclimate.selection.agreement import consensus, retention
from acclimate.selection.records import Basis, Check

# Shares of a class's confidence level. An answer counts from the first. From the second, later models should keep it.
_COUNTED, _TRUSTED = 0.5, {"detection": 0.75, "classification": 0.9}
# One answer of a rare class would weigh as much as all of a common one.
_FEWEST_OF_A_CLASS = 5
_MOST_LOST = {"detection": 0.2, "classification": 0.3}
# With a smaller share of the source-only model's answers, a candidate has not been corrected but has fallen silent.
_FEWEST_IF_OVERRULED = 0.2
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
    With `has_other_labels`, it was taught those to overrule the source-only model, and may lose that model's answers.
    """

    task: Task
    levels: NDArray[np.float64]
    reference: Predictions | None
    source_tolerance: float
    has_other_labels: bool = False

    def checks(self, readings: Sequence[Reading]) -> list[Check]:
        """The first reading is the source-only model's. Only candidates without a fault vote in the consensus."""
        checks = [self.check(reading, readings[0]) for reading in readings]
        sound = [of.target for of, check in zip(readings, checks, strict=True) if of.target and not check.fault]
        if any(check.doubt and not check.fault for check in checks):  # Its vote would undo the overruling.
            del sound[0]
        voters = [self._without_rare(self._counted(found)) for found in sound]
        for reading, check in zip(readings, checks, strict=True):
            check.consensus = consensus(voters, reading.target, self.task) if reading.target else None
        return checks

    def check(self, reading: Reading, start: Reading) -> Check:
        check = Check(step=reading.step, source_val=reading.source_val, target_val=reading.target_val)
        if reading.target:
            check.per_image = self._answers(reading) / len(reading.target)
            check.kept = self._kept(reading)
        if reading.step == 0 or reading.target_val is not None:  # Labels need no circumstantial evidence.
            return check
        at_start = self._kept(start)
        if at_start and (lost := 1 - (check.kept or 0) / at_start) > _MOST_LOST[self.task]:
            what = f"it had lost {lost:.0%} of the source-only model's sure answers on the target"
            if self.has_other_labels and self._answers(reading) >= _FEWEST_IF_OVERRULED * self._answers(start):
                check.doubt = what
            else:
                check.fault = what
        if not check.fault and (loss := start.source_val - reading.source_val) > self.source_tolerance:
            check.fault = f"it had lost {loss:.0f} points on the source"
        return check

    def _counted(self, found: Predictions) -> Predictions:
        return above(found, _COUNTED * self.levels) if self.task == "detection" else found

    def _answers(self, reading: Reading) -> int:
        return len(self._counted(reading.target).classes) if reading.target else 0

    def _kept(self, reading: Reading) -> float | None:
        if not (self.reference and reading.target):
            return None
        trusted = self._without_rare(above(self.reference, _TRUSTED[self.task] * self.levels))
        return retention(trusted, self._counted(reading.target), self.task)

    def _without_rare(self, found: Predictions) -> Predictions:
        is_common = np.bincount(found.classes, minlength=1)[found.classes] >= _FEWEST_OF_A_CLASS
        return subset(found, is_common) if self.task == "detection" else found


def has_collapsed(checks: Sequence[Check]) -> bool:
    return all(check.fault for check in checks[-_FAULTS_TO_STOP:])


def chosen(checks: Sequence[Check], basis: Basis) -> Check:
    """The latest among the best of those without a fault. The source-only model has none."""
    sound = [check for check in checks if not check.fault]
    best = max(_score(check, basis) for check in sound)
    return [check for check in sound if _score(check, basis) >= best - _TIES[basis]][-1]


def _score(check: Check, basis: Basis) -> float:
    return (check.kept or 0) + (check.consensus or 0) if basis == "agreement" else getattr(check, basis) or 0
