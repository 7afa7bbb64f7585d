"""Plots as SVG paths in a square of 100 that the page stretches. Their labels are HTML, and so keep their size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from acclimate.reporting.evidence import Curves, Point

Tick = tuple[float, str]


@dataclass(frozen=True)
class Chart:
    """`paths` has each series' name and path. A tick is a place in percent, from the left or the bottom, and a text."""

    paths: list[tuple[str, str]]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    filled: bool = False


def over_steps(curves: Curves) -> Chart:
    """The class mix is stacked; the series of other plots are lines."""
    values = np.array([of_series for _, of_series in curves.series], np.float64)
    stacked = curves.kind == "mix" and len(curves.steps) > 1
    values = np.nancumsum(values, 0) if stacked else values
    known = values[np.isfinite(values)]
    y_ticks = _round_numbers(known.min(initial=0), known.max(initial=0))
    low, high, last = y_ticks[0], y_ticks[-1], curves.last_step
    xs, ys = 100 * np.array(curves.steps) / last, 100 * (high - values) / (high - low)
    paths = [_path(zip(xs, row, strict=True)) for row in ys]
    if stacked:
        floors = [np.full(len(xs), 100), *ys[:-1]]
        paths = [
            _path([*zip(xs, y, strict=True), *zip(xs[::-1], f[::-1], strict=True)])
            for y, f in zip(ys, floors, strict=True)
        ]
    return Chart(
        [(name, path) for (name, _), path in zip(curves.series, paths, strict=True)],
        [(100 * step / last, f"{step:,.0f}") for step in _round_numbers(0, last) if step <= last and step % 1 == 0],
        [(100 * (value - low) / (high - low), f"{value:g}") for value in y_ticks],
        stacked,
    )


def over_recall(precision: dict[str, list[float]]) -> Chart:
    ticks = [(0.0, "0"), (50.0, "50"), (100.0, "100%")]
    paths = [
        (model, _path(zip(np.linspace(0, 100, len(values)), 100 - 100 * np.array(values), strict=True)))
        for model, values in precision.items()
    ]
    return Chart(paths, ticks, ticks)


def dots(points: Sequence[Point]) -> str:
    """From -1 to 1 each way. A line of no length with round ends is a dot, whose size does not stretch."""
    return "".join(f"M{50 + 46 * x:.1f} {50 - 46 * y:.1f}h0" for x, y in points)


def _path(points: Iterable[tuple[float, float]]) -> str:
    known = [f"{x:.1f} {y:.1f}" for x, y in points if math.isfinite(y)]
    return "M" + "L".join(known) + "h0" if known else ""


def _round_numbers(low: float, high: float) -> list[float]:
    """Up to six, evenly spaced, that cover the range."""
    high = high if high - low > 1e-9 else low + 1
    power = 10 ** math.floor(math.log10((high - low) / 4))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 4)
    return [round(number * gap, 12) for number in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
