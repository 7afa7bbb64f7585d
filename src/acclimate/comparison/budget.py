"""Fitting a comparison into `--minutes`: time each kind of step, and give all rows the lengths that fit."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from acclimate.comparison.folder import Lengths
from acclimate.comparison.plan import Plan
from acclimate.comparison.request import Request
from acclimate.comparison.runs import Run
from acclimate.config.flat import as_json
from acclimate.errors import InputError
from acclimate.hardware import choose_device
from acclimate.job import request as job
from acclimate.job.budget import time_run
from acclimate.job.resolve import resolve
from acclimate.job.supply import TRANSLATING_SHARE
from acclimate.terminal import notify
from acclimate.training.world import World

# A run that overruns is never shortened, which would be unfair to it. So the plan leaves room.
_MARGIN = 1.25
_MEASURING_SHARE = 0.003
# Of a run: reading the data again, saving, and starting a process for each device.
_RUN_SECONDS, _IMAGE_SECONDS, _PROCESS_SECONDS = 1, 0.002, 10
_PROBES = (1000, 2000)
_COSTLY = (
    "detector.",
    "distill.",
    "align.",
    "uda.loss",
    "kd.",
    "student.",
    "batch_size",
    "image_size",
    "max_side",
    "tile",
    "precision",
    "target_share",
)


@dataclass(frozen=True)
class _Cost:
    start: float
    step: float
    scoring: float


def fit_lengths(request: Request, usual: Lengths, plan_for: Callable[[Lengths], Plan]) -> Lengths:
    """The stages whose lengths are open get equal ones."""
    assert request.minutes is not None
    budget = 60 * request.minutes
    open_keys = [key for key, steps in usual if steps and key not in request.shared]

    def lengths(steps: int) -> Lengths:
        return usual.model_copy(update=dict.fromkeys(open_keys, steps))

    plans = [plan_for(lengths(steps)) for steps in _PROBES]
    if plans[0].runs().keys() == plans[1].runs().keys():
        return usual
    notify("Timing a few steps, to plan the schedule.")
    costs: dict[str, _Cost] = {}
    short, long = (_MARGIN * _seconds(plan, costs, _MEASURING_SHARE * budget) for plan in plans)
    each = (long - short) / (_PROBES[1] - _PROBES[0])
    translations = {run.translation for run, _ in plans[0].runs().values()} - {None}
    fixed = short - each * _PROBES[0] + time.monotonic() - request.started
    fixed += TRANSLATING_SHARE * budget * bool(translations)
    if (steps := int((budget - fixed) / each)) < 1:
        raise InputError(
            f"--minutes {request.minutes:g} leaves no time to train: the comparison has {len(plans[0].runs())} runs, "
            f"which need {fixed + each:.0f} seconds at the least. Give more minutes, or fewer methods or seeds."
        )
    return lengths(steps)


def _seconds(plan: Plan, costs: dict[str, _Cost], measuring: float) -> float:
    total, intervals = 0.0, plan.intervals()
    for name, (run, _) in plan.runs().items():
        kind = json.dumps({key: value for key, value in run.identity.items() if key.startswith(_COSTLY)})
        if kind not in costs:
            costs[kind] = _measure(run, measuring)
        cost, every = costs[kind], intervals.get(name)
        total += cost.start + cost.step * run.steps + cost.scoring * (1 + (run.steps // every if every else 0))
    return total


def _measure(run: Run, seconds: float) -> _Cost:
    """In this process alone. An image costs as much as its translated copy, which may not be there yet."""
    views = ("burn_in.source_pair", "adapt.source_pair", "distill.teacher_view")
    config, data, began = run.config, run.inputs.data, time.monotonic()
    given = as_json(config) | {"recipe": None}
    given |= {key: "weak" for key in views if given[key] == "translated"}
    world = World(choose_device(config.device))
    resolved = resolve(job.Request(given, Path(), began), world, data)
    start = time.monotonic() - began + _RUN_SECONDS + _IMAGE_SECONDS * len(data.image_facts)
    steps, scoring = time_run(resolved, world, seconds)
    # Processes on a CPU only share its cores.
    speed_up = config.devices if world.device.type == "cuda" else 1
    return _Cost(start + _PROCESS_SECONDS * (config.devices > 1), steps[run.stage] / speed_up, scoring / speed_up)
