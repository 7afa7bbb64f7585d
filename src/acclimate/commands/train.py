"""`acclimate train` and `acclimate adapt`."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from acclimate.commands.arguments import checked
from acclimate.options import RunOptions

if TYPE_CHECKING:
    from acclimate.reporting.summary import Summary


@checked
def train(*, out: Path | str, **options: Unpack[RunOptions]) -> Summary:
    """Train a detector or classifier on labelled images alone.

    Parameters
    ----------
    out
        The run folder.
    """
    return _run(out, options, train_only=True)


@checked
def adapt(
    *,
    out: Path | str,
    target: Path | str | None = None,
    method: str | Path | None = None,
    student: str | Path | None = None,
    target_val: Path | str | None = None,
    target_train: Path | str | None = None,
    pseudo_labels: Path | str | None = None,
    **options: Unpack[RunOptions],
) -> Summary:
    """Train a detector or classifier on labelled source images, and adapt it to unlabelled target images.

    Parameters
    ----------
    out
        The run folder.
    target
        The new images: a folder, one image, or a data set, whose labels are then not read.
    method
        auto (the default), source-only, mean-teacher, aldi++, oracle, oracle-pooled, or your own .yaml or .py file.
        For detectors also sada, pt, umt, mic and at. For classifiers also mmd, dann and adabn, and with --student
        kd-uda, uda-then-kd, kd-then-uda and tcp.
    student
        A smaller model, named as for --model. It learns from that one as it adapts, and is delivered in its place.
    target_val
        A few labelled target images, by which the model to deliver is chosen.
    target_train
        A few labelled target images, which join the source's while the model adapts.
    pseudo_labels
        Another model's predictions on the target, as a COCO or CSV file. They are taught beside the teacher's.
    """
    labels = {"target_val": target_val, "target_train": target_train, "pseudo_labels": pseudo_labels}
    return _run(out, {"target": target, "method": method, "student": student, **labels, **options})


def _run(out: Path | str, options: Mapping[str, Any], train_only: bool = False) -> Summary:
    started = time.monotonic()
    from acclimate.job.request import make_request, require_inputs

    request = make_request(out, options, started, train_only)
    require_inputs(request)
    from acclimate.job.launch import launch

    return launch(request)
