"""Defaults that follow from the hardware, the source labels and the length of the run. No rule sees target labels."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from acclimate.config import STAGES, Config, Task
from acclimate.config.flat import as_json
from acclimate.config.presets import BaseRate
from acclimate.data.batch import CANVAS_MULTIPLE
from acclimate.data.records import LabelledSet
from acclimate.hardware import fastest_precision, usable_cores
from acclimate.job.facts import SMALL_BOX_PERCENTILE, BoxFacts
from acclimate.job.families import FAMILIES, classifier
from acclimate.job.settings import Settings
from acclimate.job.start import Start
from acclimate.job.tiles import as_tiles

_PAPER_EMA_RATE = 0.9996
_USUAL_RATES = {"sgd": BaseRate("sgd", 0.01, 48), "adamw": BaseRate("adamw", 1e-3, 4)}
_IMAGES_FOR_NORMS = 8
SCHEDULE_KEYS = ("steps", "selection.every", "adapt.warmup_steps", "adapt.decay_steps", "adapt.ema_rate")
CHECKS, _FEWEST_STEPS_A_CHECK, _TRAINED_IMAGES_A_CHECKED_ONE = 6, 25, 64
_PANEL_SIZES: dict[Task, tuple[int, int]] = {"detection": (12, 64), "classification": (48, 256)}
# The side that small boxes need, and the one that they are better found at.
_SMALL_BOX_PIXELS, _AMPLE_BOX_PIXELS = 12, 20


@dataclass(frozen=True)
class _Limits:
    """What a kind of device can afford."""

    models: dict[Task, str]
    batch_sizes: dict[Task, int]
    usual_image_size: int
    ample_image_size: int
    largest_image_size: int
    micro_batch_pixels: int
    most_steps: int


_LIMITS = {
    "cpu": _Limits(
        {"detection": "rcnn-small", "classification": "timm:resnet18"},
        {"detection": 4, "classification": 32},
        320,
        384,
        640,
        2**19,
        2_000,
    ),
    "cuda": _Limits(
        {"detection": "rcnn-r50", "classification": "timm:resnet50"},
        {"detection": 16, "classification": 64},
        1024,
        1024,
        1024,
        2**22,
        10_000,
    ),
}


def derive_from_hardware(settings: Settings, device: torch.device) -> None:
    limits, kind = _LIMITS[device.type], "a CPU" if device.type == "cpu" else "a GPU"
    config = settings.config
    models = _LIMITS["cuda"].models if config.has_student or config.recipe else limits.models
    reason = "the papers' large one" if config.has_student or config.recipe else f"the default on {kind}"
    settings.derive("model", models[config.task], reason)
    settings.derive("batch_size", limits.batch_sizes[config.task], f"the default on {kind}")
    settings.derive("precision", *fastest_precision(device))
    workers = 1 if device.type == "cpu" else min(8, usable_cores())
    settings.derive("workers", workers, "loader threads: 1 on a CPU, up to 8 for a GPU")


def derive_from_source(settings: Settings, source: LabelledSet, device: torch.device, start: Start) -> None:
    source = as_tiles(source, settings.config.tile)
    if source.task == "classification":
        classifier.derive_image_size(settings, source)
    else:
        _derive_image_size(settings, source, device)
    config = settings.config
    if config.scale.measure or config.scale.zoom > 1:
        if "image_size" in settings.given and "scale.zoom" not in settings.given:
            settings.derive("scale.largest_size", config.image_size, "the image size is given")
        else:
            settings.derive("scale.largest_size", _LIMITS[device.type].largest_image_size, "what the device affords")
    boxes = BoxFacts.of(source, config.image_size, config.max_side)
    FAMILIES[config.detector.family].derive(settings, boxes, new_detector=start.stored is None)
    _derive_rate(settings, start.base_rate)
    _derive_training(settings, source, boxes, device)


def _derive_image_size(settings: Settings, source: LabelledSet, device: torch.device) -> None:
    limits, sizes = _LIMITS[device.type], source.images.sizes
    small_share = np.percentile(BoxFacts.of(source, 1, math.inf).sides, SMALL_BOX_PERCENTILE)
    ample = min(_AMPLE_BOX_PIXELS / small_share, limits.ample_image_size)
    native = min(float(np.median(sizes.min(1))), limits.usual_image_size)
    size = np.clip(max(native, ample, _SMALL_BOX_PIXELS / small_share), 96, limits.largest_image_size)
    reason = (
        f"the images' own, up to {limits.usual_image_size}; up to {limits.largest_image_size} if small boxes need it"
    )
    settings.derive("image_size", CANVAS_MULTIPLE * round(size / CANVAS_MULTIPLE), reason)
    aspect = np.clip(np.median(sizes.max(1) / sizes.min(1)), 2, 4)
    max_side = min(16384, round(aspect * settings.config.image_size))
    settings.derive("max_side", max_side, "twice the short side, or more for panoramas")


def _derive_rate(settings: Settings, base: BaseRate) -> None:
    config = settings.config
    if config.optimizer.name != base.optimizer:
        base = _USUAL_RATES[config.optimizer.name]
    power, how = (1, "times") if base.optimizer == "sgd" else (0.5, "times the root of")
    rate = base.rate * (config.batch_size / base.batch_size) ** power
    settings.derive("optimizer.learning_rate", float(f"{rate:.3g}"), f"{base.rate:g} {how} batch / {base.batch_size}")


def _derive_training(settings: Settings, source: LabelledSet, boxes: BoxFacts, device: torch.device) -> None:
    config = settings.config
    median = float(np.median(boxes.sides))
    block = int(np.clip(round(median / 3), 4, 32))
    settings.derive("augment.mask_block", block, f"a third of the median box side, {median:.0f} px; 4 to 32")

    sizes = source.images.sizes
    pixels = config.image_size * min(config.max_side, config.image_size * np.median(sizes.max(1) / sizes.min(1)))
    budget = _LIMITS[device.type].micro_batch_pixels
    reason, fitting = f"about {budget / 1e6:.1f} megapixels at a time", max(1, int(budget / pixels))
    if config.detector.has_training_norms and fitting < _IMAGES_FOR_NORMS:
        reason, fitting = "batch norms need several images at a time", _IMAGES_FOR_NORMS
    if config.task == "classification":
        reason, fitting = "MMD and batch norms need the whole batch at once", config.batch_size
    settings.derive("micro_batch_size", fitting, reason)


def derive_steps(settings: Settings, source: LabelledSet, device: torch.device) -> None:
    """The lengths of the stages, where no time is given."""
    most = _LIMITS[device.type].most_steps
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
        every = max(_FEWEST_STEPS_A_CHECK, math.ceil(config.steps / CHECKS))
        settings.derive("selection.every", every, f"{CHECKS} checks, at least {_FEWEST_STEPS_A_CHECK} steps apart")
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
