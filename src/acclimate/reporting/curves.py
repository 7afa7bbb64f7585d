"""The log, as a few plots with a bounded number of points."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.config import STAGES
from acclimate.reporting.evidence import Curves, printable

_MOST_POINTS, _STEPS_A_POINT = 80, 5
_MIX, _CLASSES_IN_THE_MIX = "pseudo_class_", 7
# Each plot, with the beginnings of its keys. A key goes to the first that takes it.
_PLOTS = {
    "teaching": ("loss_hard_", "loss_soft_", "loss_probabilistic_"),
    "student": ("loss_student_", "loss_assistant_"),
    "losses": ("loss_",),
    "pseudo": ("pseudo_boxes", "pseudo_labels"),
    "weights": ("beta", "gamma"),
    "target_test": ("target_test",),
}
_ORDER = ("losses", "teaching", "student", "pseudo", "mix", "weights", "target_test")

Entry = Mapping[str, Any]


def whole_entries(log: Path) -> list[Entry]:
    """Damaged lines are passed over: a running or killed job may have left half of one."""
    entries: list[Entry] = []
    for line in log.read_bytes().splitlines() if log.exists() else ():
        with suppress(ValueError):
            match json.loads(line):
                case {"stage": str(), "step": int()} as entry:
                    entries.append(entry)
    return entries


def make_curves(log: Sequence[Entry], classes: Sequence[str]) -> list[Curves] | None:
    plots = []
    for stage in STAGES:
        entries = [entry for entry in log if entry["stage"] == stage]
        keys = defaultdict(list)
        for key in dict.fromkeys(key for entry in entries for key in entry):
            keys[next((kind for kind, starts in _PLOTS.items() if key.startswith(starts)), "")].append(key)
        for kind in keys.keys() & _PLOTS.keys():
            logged = [entry for entry in entries if any(key in entry for key in keys[kind])]
            columns = [(key, [entry.get(key) for entry in logged]) for key in keys[kind]]
            plots.append(_averaged(kind, logged, columns))
        if len(classes) != 1 and (logged := [entry for entry in entries if entry.keys() & {*_PLOTS["pseudo"]}]):
            plots += [_averaged("mix", logged, mix)] if (mix := _class_mix(logged, classes)) else []
    return sorted(plots, key=lambda plot: (STAGES.index(plot.stage), _ORDER.index(plot.kind))) or None


def _class_mix(entries: Sequence[Entry], classes: Sequence[str]) -> list[tuple[str, list[float | None]]]:
    """Pseudo-labels an image, of the commonest classes and of all others together."""
    mixes = [{key.removeprefix(_MIX): v or 0 for key, v in entry.items() if key.startswith(_MIX)} for entry in entries]
    totals: dict[str, float] = defaultdict(float)
    for mix in mixes:
        for index, amount in mix.items():
            totals[index] += amount
    named = sorted(sorted(totals, key=totals.__getitem__, reverse=True)[:_CLASSES_IN_THE_MIX], key=int)
    columns = [
        (printable(classes[int(index)]) if classes else f"class {index}", [mix.get(index, 0) for mix in mixes])
        for index in named
    ]
    if others := len(totals) - len(named):
        rest = [sum(amount for index, amount in mix.items() if index not in named) for mix in mixes]
        columns.append((f"{others:,} more", rest))
    return columns


def _averaged(kind: str, entries: Sequence[Entry], columns: Sequence[tuple[str, list[float | None]]]) -> Curves:
    """Single steps are noisy, so a point stands for several, unless they are few or are measured scores."""
    fewest = _MOST_POINTS if kind == "target_test" else max(20, len(entries) // _STEPS_A_POINT)
    parts = min(len(entries), fewest, _MOST_POINTS)

    def means(values: Sequence[float | None]) -> list[float | None]:
        known = (part[np.isfinite(part)] for part in np.array_split(np.array(values, np.float64), parts))
        return [float(f"{part.mean():.4g}") if len(part) else None for part in known]

    steps = [float(part.mean()) for part in np.array_split(np.array([entry["step"] for entry in entries]), parts)]
    series = [(name, means(values)) for name, values in columns]
    return Curves(kind=kind, stage=entries[0]["stage"], last_step=entries[-1]["step"], steps=steps, series=series)
