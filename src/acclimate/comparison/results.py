"""What each row scored with each seed, and the figures that follow from that."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

CONVERGED_SHARE = 0.95
LEAST_GAP = 1.0


@dataclass(frozen=True)
class Convergence:
    """When the score was first seen at 95% of its final value. It got there at most `resolution_seconds` earlier."""

    seconds: float
    step: int
    resolution_seconds: float


@dataclass(frozen=True)
class Result:
    """An entry of `results.json`. Scores are AP50 or top-1 in percent, and `runs` has the folder behind each."""

    method: str
    variant: str | None
    seed: int
    target_test: float | None
    twin: float | None
    oracle: float | None
    source_val: float | None
    after_burn_in: float | None
    burn_in_steps: int
    steps: int
    training_seconds: float | None
    convergence: Convergence | None
    problems: list[str]
    runs: dict[str, str]


@dataclass(frozen=True)
class Spread:
    """`sd` is the sample standard deviation over seeds."""

    mean: float
    sd: float | None
    values: list[float]

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        known = [value for value in values if value is not None]
        if not known:
            return None
        return cls(statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None, known)


@dataclass(frozen=True)
class Line:
    """A row over its seeds. `gain` pairs the runs of each seed, and `gap_closed` is a share, with 1 for all."""

    title: str
    seeds: int
    steps: int
    target_test: Spread | None
    twin: Spread | None
    oracle: Spread | None
    gain: Spread | None
    gap_closed: float | None
    convergence_seconds: Spread | None
    resolution_seconds: float | None
    problems: list[str]


def convergence(log: Sequence[Mapping[str, Any]], ends: Mapping[int, float]) -> Convergence | None:
    """`log` has the steps of all stages, and `ends` the score at each stage's end, by the count of steps so far."""
    points, seconds = [(0.0, 0, -math.inf)], 0.0
    for step, entry in enumerate(log, 1):
        seconds += entry["seconds"]
        if (score := ends.get(step, entry.get("target_test"))) is not None:
            points.append((seconds, step, score))
    final = points[-1][2]
    if final <= 0:
        return None
    before, (seconds, step, _) = next(pair for pair in pairwise(points) if pair[1][2] >= CONVERGED_SHARE * final)
    return Convergence(round(seconds, 2), step, round(seconds - before[0], 2))


def line_of(title: str, results: Sequence[Result]) -> Line:
    converged = [result.convergence for result in results if result.convergence]
    seeds_by_problem: dict[str, list[str]] = {}
    for result in results:
        for problem in result.problems:
            seeds_by_problem.setdefault(problem, []).append(str(result.seed))
    return Line(
        title=title,
        seeds=sum(result.target_test is not None for result in results),
        steps=results[0].burn_in_steps + results[0].steps,
        target_test=Spread.of(result.target_test for result in results),
        twin=Spread.of(result.twin for result in results),
        oracle=Spread.of(result.oracle for result in results),
        gain=Spread.of(_difference(result.target_test, result.twin) for result in results),
        gap_closed=_gap_closed(results),
        convergence_seconds=Spread.of(each.seconds for each in converged),
        resolution_seconds=max((each.resolution_seconds for each in converged), default=None),
        problems=[f"seed {', '.join(seeds)}: {problem}" for problem, seeds in seeds_by_problem.items()],
    )


def _difference(score: float | None, baseline: float | None) -> float | None:
    return None if score is None or baseline is None else score - baseline


def _gap_closed(results: Sequence[Result]) -> float | None:
    """A share of a gap that may be noise could be any number, so the gap must pass two standard errors."""
    whole = [result for result in results if None not in (result.target_test, result.twin, result.oracle)]
    gain = Spread.of(_difference(result.target_test, result.twin) for result in whole)
    gap = Spread.of(_difference(result.oracle, result.twin) for result in whole)
    if gain is None or gap is None or gap.mean < max(LEAST_GAP, 2 * (gap.sd or 0) / math.sqrt(len(whole))):
        return None
    return gain.mean / gap.mean
