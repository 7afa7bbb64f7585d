"""The lengths of the stages, and the defaults that follow from them."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from acclimate.config import STAGES, Config, Task
from acclimate.config.flat import as_json
from acclimate.data.records import LabelledSet
from acclimate.job.limits import LIMITS
from acclimate.job.settings import Settings
from acclimate.job.tiles import as_tiles

# These count steps of adaptation, or follow from their number.
SCHEDULE_KEYS = ("steps", "selection.every", "adapt.warmup_steps", "adapt.decay_steps", "adapt.ema_rate")
_PAPER_EMA_RATE = 0.9996
_CHECKS, _FEWEST_STEPS_A_CHECK, _TRAINED_IMAGES_A_CHECKED_ONE = 6, 25, 64
_PANEL_SIZES: dict[Task, tuple[int, int]] = {"detection": (12, 64), "classification": (48, 256)}


def derive_steps(settings: Settings, source: LabelledSet, device: torch.device) -> None:
    """The lengths of the stages, where no time is given."""
    most = LIMITS[device.type].most_steps
    steps = int(np.clip(20 * len(as_tiles(source, settings.config.tile)) / settings.config.batch_size, 500, most))
    if not settings.is_open("steps") and settings.config.steps:
        settings.derive("burn_in_steps", settings.config.steps, "as many as --steps")
    else:
        settings.derive("burn_in_steps", steps, f"20 passes over the source; 500 to {most:,}")
    settings.derive("steps", settings.config.burn_in_steps or steps, "as many as the burn-in has, or would have")


def for_slower_steps(config: Config, derived: Collection[str], times: float) -> dict[str, Any]:
    """Those of the `derived` settings that must change if fewer steps of adaptation fit into its time."""
    values = as_json(config)
    counts = {key: math.ceil(values[key] / times) for key in SCHEDULE_KEYS if values[key]}
    counts["adapt.ema_rate"] = max(0, round(1 - times * (1 - config.adapt.ema_rate), 5))
    return {key: value for key, value in counts.items() if key in derived}


def panel_size(config: Config, steps: float) -> int:
    return int(np.clip(steps * config.batch_size / _TRAINED_IMAGES_A_CHECKED_ONE, *_PANEL_SIZES[config.task]))


def derive_schedule(settings: Settings) -> None:
    config = settings.config
    if config.uda.enabled and config.steps:
        settings.derive("uda.schedule_steps", config.steps, "the whole stage")
    if config.steps and config.selection.enabled:
        every = max(_FEWEST_STEPS_A_CHECK, math.ceil(config.steps / _CHECKS))
        settings.derive("selection.every", every, f"{_CHECKS} checks, at least {_FEWEST_STEPS_A_CHECK} steps apart")
    if config.steps and (config.selection.enabled or config.surveys):
        settings.derive(
            "selection.images", panel_size(config, config.steps), "so that checks take a tenth of the stage"
        )
    schedules = config.decaying_schedules
    for stage in STAGES:
        if steps := settings.config.steps_of(stage):
            rate = float(np.clip(round(1 - 8 / steps, 5), 0, _PAPER_EMA_RATE))
            settings.derive(f"{stage}.ema_rate", rate, "the teacher remembers an eighth of the stage; at most 0.9996")
            settings.derive(f"{stage}.warmup_steps", min(100, steps // 15), "a fifteenth of the stage; at most 100")
            if schedules:
                share = 0.8 if schedules == {"step"} else 1
                settings.derive(f"{stage}.decay_steps", math.ceil(share * steps), f"{share:.0%} of the stage")
