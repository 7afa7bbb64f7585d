"""The comparison's plot: a row for each method, and a panel for each figure of the table."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from acclimate.comparison.results import CONVERGED_SHARE, Line, Spread
from acclimate.comparison.tables import Comparison, missing_text, spread_text
from acclimate.files import atomic_write

# Told apart with any colour vision, and by their markers without any.
_METHOD, _TWIN, _ORACLE, _LOSS = "#0072b2", "#7a7a7a", "#e69f00", "#d55e00"
_SERIES = (
    ("twin", "source-only twin", _TWIN, "s", -0.24),
    ("target_test", "method", _METHOD, "o", 0),
    ("oracle", "oracle", _ORACLE, "D", 0.24),
)


def write_plot(comparison: Comparison, path: Path) -> None:
    with rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}), atomic_write(path) as temporary:
        _figure(comparison).savefig(temporary, format="png", dpi=150)


def _figure(comparison: Comparison) -> Figure:
    lines, metric = comparison.lines, comparison.metric
    panels = [(_scores, 2.0), (_gains, 1.3)]
    panels += [(_gaps, 1.0)] if any(line.gap_closed is not None for line in lines) else []
    panels += [(_times, 1.0)] if any(line.convergence_seconds for line in lines) else []
    widths = [width for _, width in panels]
    figure = Figure(figsize=(2 + 1.9 * sum(widths), 1.5 + 0.5 * len(lines)), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, width_ratios=widths)
    for axes, (draw, _) in zip(all_axes, panels, strict=True):
        for row in range(0, len(lines), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        draw(axes, lines)
    all_axes[0].set_xlabel(f"{metric} on the target test set")
    all_axes[1].set_xlabel(f"Gain over the twin, {metric}")
    titles = [textwrap.fill(line.title, 32, max_lines=3, placeholder="...") for line in lines]
    all_axes[0].set_yticks(range(len(lines)), titles)
    all_axes[0].set_ylim(len(lines) - 0.5, -0.5)

    shown = [series for series in _SERIES if any(getattr(line, series[0]) for line in lines)]
    handles = [Line2D([], [], color=colour, marker=marker, label=label) for _, label, colour, marker, _ in shown]
    figure.legend(handles=handles, loc="outside upper center", ncols=3, frameon=False)
    caption = f"Mean ± standard deviation, with a tick for each seed. Selection: {comparison.selection}."
    figure.supxlabel(caption, wrap=True, fontsize=8, color="#555555")
    return figure


def _scores(axes: Axes, lines: Sequence[Line]) -> None:
    for row, line in enumerate(lines):
        for name, _, colour, marker, offset in _SERIES:
            _point(axes, getattr(line, name), row + offset, colour, marker)
        _figure_beside(axes, row, spread_text(line.target_test) if line.seeds else missing_text(line))


def _gains(axes: Axes, lines: Sequence[Line]) -> None:
    axes.axvline(0, color=_TWIN, linewidth=0.8)
    axes.update_datalim([(-1, 0), (1, 0)])  # So that a tiny gain looks tiny.
    for row, line in enumerate(lines):
        _point(axes, line.gain, row, _LOSS if line.gain and line.gain.mean < 0 else _METHOD)
        _figure_beside(axes, row, spread_text(line.gain, "+.1f"))


def _gaps(axes: Axes, lines: Sequence[Line]) -> None:
    axes.set_xlabel("Gap to the oracle closed")
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.axvline(0, color=_TWIN, linewidth=0.8)
    axes.axvline(1, color=_ORACLE, linewidth=0.8)
    for row, line in enumerate(lines):
        if line.gap_closed is not None:
            axes.barh(row, line.gap_closed, 0.4, color=_LOSS if line.gap_closed < 0 else _METHOD)
        _figure_beside(axes, row, "-" if line.gap_closed is None else f"{line.gap_closed:.0%}")


def _times(axes: Axes, lines: Sequence[Line]) -> None:
    axes.set_xlabel(f"Seconds to {CONVERGED_SHARE:.0%} of final")
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    for row, line in enumerate(lines):
        _point(axes, line.convergence_seconds, row, _METHOD)
        _figure_beside(axes, row, spread_text(line.convergence_seconds, ",.0f"))
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])


def _point(axes: Axes, spread: Spread | None, height: float, colour: str, marker: str = "o") -> None:
    if spread is not None:
        axes.plot(spread.values, [height] * len(spread.values), "|", color=colour, alpha=0.6, markersize=7)
        axes.errorbar(spread.mean, height, xerr=spread.sd, color=colour, marker=marker, markersize=5, linewidth=1.4)


def _figure_beside(axes: Axes, row: int, text: str) -> None:
    axes.annotate(
        text, (1, row), (4, 0), xycoords=("axes fraction", "data"), textcoords="offset points", va="center", size=8
    )
