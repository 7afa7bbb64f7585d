"""Defaults that follow from the hardware and the source labels. No rule sees target labels."""

import math

import numpy as np
import torch

from acclimate.config.base import LARGEST_SIDE
from acclimate.config.presets import BaseRate
from acclimate.data.batch import CANVAS_MULTIPLE
from acclimate.data.records import LabelledSet
from acclimate.hardware import fastest_precision, usable_cores
from acclimate.job.facts import SMALL_BOX_PERCENTILE, BoxFacts
from acclimate.job.families import FAMILIES, classifier
from acclimate.job.limits import LIMITS, micro_batch_pixels
from acclimate.job.settings import Settings
from acclimate.job.start import Start
from acclimate.job.tiles import as_tiles

_USUAL_RATES = {"sgd": BaseRate("sgd", 0.01, 48), "adamw": BaseRate("adamw", 1e-3, 4)}
_IMAGES_FOR_NORMS = 8
# The side that small boxes need, and the one that they are better found at.
_SMALL_BOX_PIXELS, _AMPLE_BOX_PIXELS = 12, 20


def derive_from_hardware(settings: Settings, device: torch.device) -> None:
    limits, kind = LIMITS[device.type], "a CPU" if device.type == "cpu" else "a GPU"
    config = settings.config
    models = LIMITS["cuda"].models if config.has_student or config.recipe else limits.models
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
        if "image_size" in settings.chosen and "scale.zoom" not in settings.given:
            settings.derive("scale.largest_size", config.image_size, "the image size is given")
        else:
            settings.derive("scale.largest_size", LIMITS[device.type].largest_image_size, "what the device affords")
    boxes = BoxFacts.of(source, config.image_size, config.max_side)
    FAMILIES[config.detector.family].derive(settings, boxes, new_detector=start.stored is None)
    _derive_rate(settings, start.base_rate)
    _derive_training(settings, source, boxes, device)


def _derive_image_size(settings: Settings, source: LabelledSet, device: torch.device) -> None:
    limits, sizes = LIMITS[device.type], source.images.sizes
    small_share = np.percentile(BoxFacts.of(source, 1, math.inf).sides, SMALL_BOX_PERCENTILE)
    ample = min(_AMPLE_BOX_PIXELS / small_share, limits.ample_image_size)
    native = min(float(np.median(sizes.min(1))), limits.usual_image_size)
    size = np.clip(max(native, ample, _SMALL_BOX_PIXELS / small_share), 96, limits.largest_image_size)
    reason = (
        f"the images' own, up to {limits.usual_image_size}; up to {limits.largest_image_size} if small boxes need it"
    )
    settings.derive("image_size", CANVAS_MULTIPLE * round(size / CANVAS_MULTIPLE), reason)
    aspect = np.clip(np.median(sizes.max(1) / sizes.min(1)), 2, 4)
    max_side = min(LARGEST_SIDE, round(aspect * settings.config.image_size))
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
    budget = micro_batch_pixels(device)
    reason, fitting = f"about {budget / 1e6:.1f} megapixels at a time", max(1, int(budget / pixels))
    if config.detector.has_training_norms and fitting < _IMAGES_FOR_NORMS:
        reason, fitting = "batch norms need several images at a time", _IMAGES_FOR_NORMS
    if config.task == "classification":
        reason, fitting = "MMD and batch norms need the whole batch at once", config.batch_size
    settings.derive("micro_batch_size", fitting, reason)
