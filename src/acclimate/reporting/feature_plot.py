"""`features.png`: two sets' features in the plane of their first two principal components, a panel for each level."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from acclimate.deploy.diagnosis import Diagnosis, Level
from acclimate.reporting.evidence import printable

_COLOURS = ["#0072b2", "#e69f00"]  # Told apart with any colour vision.
_LONGEST_NAME = 48


def save_feature_plot(diagnosis: Diagnosis, path: Path, mark: str) -> None:
    """`mark` goes into the head of the PNG file, by which it is known as ours."""
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    for axes, (name, level) in zip(figure.subplots(1, 2), diagnosis.levels.items(), strict=True):
        _panel(axes, name, level)
    labels = f"source: {_shown(diagnosis.source)}", f"target: {_shown(diagnosis.target)}"
    handles = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in _COLOURS]
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    for text in (*legend.get_texts(), figure.suptitle(f"Features of {_shown(diagnosis.model)}")):
        text.set(parse_math=False, usetex=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, format="png", dpi=130, metadata={"Software": mark})


def _shown(name: str) -> str:
    """The end of a path, which tells it from others."""
    text = printable(name)
    return text if len(text) <= _LONGEST_NAME else "..." + text[3 - _LONGEST_NAME :]


def _panel(axes: Axes, name: str, level: Level) -> None:
    title = f"{name.capitalize()} level"
    if level.note:
        note = textwrap.fill(level.note[0].upper() + level.note[1:], 90)
        axes.annotate(note, (0.5, 0), (0, -38), "axes fraction", "offset points", ha="center", va="top", size=8)
    if level.explained_variance is None:
        axes.set(title=title, xticks=[], yticks=[])
        return
    points, domains = np.concatenate(level.points), np.repeat([0, 1], [len(part) for part in level.points])
    order = np.random.default_rng(0).permutation(len(points))  # So that neither set hides the other.
    size = float(np.clip(12_000 / len(points), 6, 30))
    x, y = points[order].T
    axes.scatter(x, y, s=size, c=to_rgba_array(_COLOURS, 0.6)[domains[order]], linewidths=0)
    chance = "" if level.chance_distance is None else f" ({level.chance_distance:.3g} by chance)"
    drawn = f"{len(points):,} of " * (len(points) < sum(level.vectors)) + f"{sum(level.vectors):,} vectors"
    axes.set_title(f"{title}, {drawn}\nFréchet distance {level.frechet_distance:.4g}{chance}", size=11)
    axes.set_xlabel(f"first component, {level.explained_variance[0]:.0%} of the variance")
    axes.set_ylabel(f"second component, {level.explained_variance[1]:.0%}")
    axes.set_aspect("equal", adjustable="datalim")
    axes.spines[["top", "right"]].set_visible(False)
