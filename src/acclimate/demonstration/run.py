"""Adapt to the drawn target, then train the fair twin from the same burn-in for as many steps."""

import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.config.flat import to_config
from acclimate.demonstration.scenes import write_set
from acclimate.hardware import choose_device
from acclimate.job.conclusion import write_summary
from acclimate.job.existing import require_start
from acclimate.job.folder import RunFolder
from acclimate.job.launch import launch
from acclimate.job.reporting import restate_report
from acclimate.job.request import make_request
from acclimate.reporting.summary import Summary
from acclimate.terminal import notify

BURN_IN_STEPS, STEPS = 150, 200
TRAINING_IMAGES, TEST_IMAGES = 200, 80


def run_demo(
    out: Path | None, weights: str | Path | None, seed: int, device: str, overwrite: bool, started: float
) -> Summary:
    folder = RunFolder(out or _default_folder(overwrite))
    folder.require_free(overwrite, {}, resumable=False)
    config = to_config({"seed": seed, "device": device, "weights": str(weights or "auto")})
    choose_device(config.device)  # A mistake in any of the three shows before the drawing.
    require_start(config)
    target, labelled_sets = _draw(folder.path / "demo-data", seed)
    shared: dict[str, Any] = {"batch_size": 4, "steps": STEPS, "seed": seed, "device": device, "overwrite": overwrite}
    shared |= labelled_sets

    adaptation = {"model": "rcnn-small", "weights": weights, "target": target, "burn_in_steps": BURN_IN_STEPS}
    summary = launch(make_request(folder.path, shared | adaptation, started))

    notify("For a fair comparison, the source-only model now trains for as many steps as the adapted one did.")
    twin = make_request(folder.path / "twin", shared | {"model": folder.source_only}, started, train_only=True)
    summary.scores["twin"] = launch(replace(twin, illustrated=False)).scores["delivered"]
    summary.seconds = round(time.monotonic() - started, 1)
    plan = folder.read_plan()
    assert plan is not None
    write_summary(summary, folder)
    restate_report(folder, plan.config, summary)
    notify(f"The model and the images are in {folder.path}. Open {folder.report} to see what changed.")
    return summary


def _default_folder(overwrite: bool) -> Path:
    names = (Path("runs", "demo" if number == 1 else f"demo-{number}") for number in count(1))
    return next(name for name in names if overwrite or not name.exists())


def _draw(data: Path, seed: int) -> tuple[Path, dict[str, Path]]:
    """The target's folder, and the label files by the options that take them."""
    notify(f"Drawing a clear lagoon (the source) and a murky harbour (the target) into {data}")
    random = np.random.default_rng(seed)
    source = write_set(data / "source", TRAINING_IMAGES, murky=False, random=random)
    source_val = write_set(data / "source_val", TEST_IMAGES // 2, murky=False, random=random)
    target = write_set(data / "target", TRAINING_IMAGES, murky=True, random=random, labelled=False)
    target_test = write_set(data / "target_test", TEST_IMAGES, murky=True, random=random)
    return target, {"source": source, "source_val": source_val, "target_test": target_test}
