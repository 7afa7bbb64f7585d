"""`acclimate compare`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from acclimate.commands.arguments import checked
from acclimate.options import RunOptions

if TYPE_CHECKING:
    from acclimate.comparison.tables import Comparison


@checked
def compare(
    *,
    out: Path | str,
    target: Path | str | None = None,
    methods: list[str] | None = None,
    student: str | Path | None = None,
    sweep: list[str] | None = None,
    seeds: int | None = None,
    oracle: Literal["target", "pooled"] | None = None,
    evaluations: int | None = None,
    **options: Unpack[RunOptions],
) -> Comparison:
    """Compare methods over seeds, each with its own source-only twin and oracle, trained for as many steps.

    The same command goes on where it stopped, and more methods or seeds reuse the runs that are done.

    Parameters
    ----------
    out
        The folder for the tables, the plot and the runs.
    target
        The new images: a folder, one image, or a data set, whose labels are then not read.
    methods
        Names of methods, as for adapt, or preset files.
    student
        A smaller model, as for adapt. Twins and oracles are of its kind, and mmd, dann and adabn adapt it alone.
    sweep
        key=value,value,... tries each value of a setting on every method. A name runs an ablation of the ALDI paper:
        burn-in, source-views, target-views, target-share, targets, objectives, teacher or discriminators; or auto.
    seeds
        How many seeds, counting up from --seed. Default: 3.
    oracle
        What oracles train on: --target-labels alone (target, the default), or pooled with the source.
    evaluations
        How often a method is scored while it adapts, for its convergence time. Default: 4.
    """
    started = time.monotonic()
    from acclimate.comparison.request import make_request

    choices = {"methods": methods, "sweep": sweep, "seeds": seeds, "oracle": oracle, "evaluations": evaluations}
    request = make_request(out, choices, {"target": target, "student": student, **options}, started)
    from acclimate.comparison.run import run_comparison

    return run_comparison(request)
