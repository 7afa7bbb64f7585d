"""`acclimate demo`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.commands.arguments import checked
from acclimate.errors import Interrupted

if TYPE_CHECKING:
    from acclimate.reporting.summary import Summary


@checked
def demo(
    *,
    out: Path | str | None = None,
    weights: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
) -> Summary:
    """Draw a small data set with a shift, adapt a detector to it, and compare with source-only training.

    Parameters
    ----------
    out
        The run folder. Default: runs/demo, or runs/demo-2 and so on if that exists.
    weights
        A file of ResNet-18's ImageNet weights, for a machine with no network. Default: they are downloaded once.
    seed
        The seed of the images and of the training.
    device
        auto, cpu, cuda or cuda:N.
    overwrite
        Replace the run in --out.
    """
    started = time.monotonic()
    from acclimate.demonstration.run import run_demo

    try:
        return run_demo(None if out is None else Path(out), weights, seed, device, overwrite, started)
    except Interrupted:  # A run's own message advises --resume.
        raise Interrupted("Stopped. The demo does not resume: start it again.") from None
