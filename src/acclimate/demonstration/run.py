"""Adapt to the drawn target, then train the fair twin from the same burn-in for as many steps."""

import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.demonstration.scenes import write_set
from acclimate.job.conclusion import write_summary
from acclimate.job.folder import RunFolder
from acclimate.job.launch import launch
from acclimate.job.reporting import restate_report
from acclimate.job.request import make_request
from acclimate.reporting.summary import Summary
from acclimate.terminal import notify

BURN_IN_STEPS, STEPS = 150, 200
TRAINING_IMAGES, TEST_IMAGES = 200, 80


def run_demo(out: Path | None, seed: int, device: str, overwrite: bool, started: float) -> Summary:
    folder = RunFolder(out or _default_folder(overwrite))
    folder.require_free(overwrite, {}, resumable=False)
    data = folder.path / "demo-data"
    options: dict[str, Any] = {"model": "rcnn-small", "batch_size": 4, "seed": seed, "device": device, "steps": STEPS}
    options |= {"source": data / "source.json", "source_val": data / "source_val.json", "overwrite": overwrite}
    options |= {"target_test": data / "target_test.json"}
    adaptation = make_request(
        folder.path, options | {"target": data / "target", "burn_in_steps": BURN_IN_STEPS}, started
    )

    notify(f"Drawing a clear lagoon (the source) and a murky harbour (the target) into {data}")
    random = np.random.default_rng(seed)
    write_set(data / "source", TRAINING_IMAGES, False, random)
    write_set(data / "source_val", TEST_IMAGES // 2, False, random)
    write_set(data / "target", TRAINING_IMAGES, True, random, labelled=False)
    write_set(data / "target_test", TEST_IMAGES, True, random)
    summary = launch(adaptation)

    notify("For a fair comparison, the source-only model now trains for as many steps as the adapted one did.")
    training = make_request(folder.path / "twin", options | {"model": folder.source_only}, started, train_only=True)
    twin = launch(replace(training, illustrated=False))
    summary.scores["twin"] = twin.scores["delivered"]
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
