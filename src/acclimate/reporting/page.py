"""`report.html`: the summary, the curves and the derived settings on one offline page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from acclimate.reporting.summary import Summary

_POINTS = 100


@dataclass(frozen=True)
class Curve:
    """`points` is an SVG polyline in a 100 by 40 box, whose top is `highest` and whose bottom is zero."""

    title: str
    points: str
    highest: float
    steps: int


def render_page(summary: Summary, log: Sequence[Mapping[str, Any]], derived: Sequence[tuple[str, Any, str]]) -> str:
    series: dict[str, list[float]] = {}
    for entry in log:
        for name, value in entry.items():
            if name.startswith(("loss_", "pseudo_")) and value is not None:
                series.setdefault(f"{entry['stage']}: {name}".replace("_", " "), []).append(value)
    template = Environment(loader=PackageLoader("acclimate.reporting", "."), autoescape=True).get_template("page.html")
    return template.render(summary=summary, derived=derived, curves=[_curve(*item) for item in series.items()])


def _curve(title: str, values: list[float]) -> Curve:
    means = np.array([part.mean() for part in np.array_split(np.array(values), min(_POINTS, len(values)))])
    heights = 40 * (1 - means / max(means.max(), 1e-12))
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(np.linspace(0, 100, len(means)), heights, strict=True))
    return Curve(title, points, float(means.max()), len(values))
