"""Defaults that follow from the hardware, the source labels and the length of the run. No rule sees target labels."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from acclimate.config import STAGES, RcnnSpec
from acclimate.data.batch import CANVAS_MULTIPLE
from acclimate.data.records import LabelledSet
from acclimate.hardware import fastest_precision, usable_cores
from acclimate.job.settings import Settings

_PAPER = RcnnSpec()
_PAPER_EMA_RATE = 0.9996
_SMALL_BOX_PERCENTILE = 10
_SMALL_BOX_PIXELS, _UNUSABLE_BOX_PIXELS = 12, 6


@dataclass(frozen=True)
class _Limits:
    """What a kind of device can afford."""

    model: str
    batch_size: int
    usual_image_size: int
    largest_image_size: int
    micro_batch_pixels: int
    most_steps: int


_LIMITS = {
    "cpu": _Limits("rcnn-small", 4, 320, 640, 2**19, 2_000),
    "cuda": _Limits("rcnn-r50", 16, 1024, 1024, 2**22, 10_000),
}


def derive_from_hardware(settings: Settings, device: torch.device) -> None:
    limits, kind = _LIMITS[device.type], "a CPU" if device.type == "cpu" else "a GPU"
    settings.derive("model", limits.model, f"the default on {kind}")
    settings.derive("batch_size", limits.batch_size, f"the default on {kind}")
    settings.derive("precision", *fastest_precision(device))
    workers = 1 if device.type == "cpu" else min(8, usable_cores())
    settings.derive("workers", workers, "loader threads: 1 on a CPU, up to 8 for a GPU")


def derive_from_source(settings: Settings, source: LabelledSet, device: torch.device, new_detector: bool) -> None:
    _derive_image_size(settings, source, device)
    if new_detector:
        _derive_detector(settings, source)
    _derive_capacity(settings, source)
    _derive_training(settings, source, device)


def _box_extents(source: LabelledSet, short_side: float, max_side: float) -> np.ndarray:
    """Width and height [boxes, 2] of the boxes that are trained on, after resizing."""
    sizes = source.images.sizes
    scales = np.minimum(short_side / sizes.min(1), max_side / sizes.max(1))[source.owners()]
    return ((source.boxes[:, 2:] - source.boxes[:, :2]) * scales[:, None])[~source.ignored]


def _derive_image_size(settings: Settings, source: LabelledSet, device: torch.device) -> None:
    limits, sizes = _LIMITS[device.type], source.images.sizes
    relative_sides = np.sqrt(_box_extents(source, 1, math.inf).prod(1))
    for_small_boxes = _SMALL_BOX_PIXELS / np.percentile(relative_sides, _SMALL_BOX_PERCENTILE)
    native = min(float(np.median(sizes.min(1))), limits.usual_image_size)
    size = np.clip(max(native, for_small_boxes), 96, limits.largest_image_size)
    reason = (
        f"the images' own, up to {limits.usual_image_size}; up to {limits.largest_image_size} if small boxes need it"
    )
    settings.derive("image_size", CANVAS_MULTIPLE * round(size / CANVAS_MULTIPLE), reason)
    aspect = np.clip(np.median(sizes.max(1) / sizes.min(1)), 2, 4)
    max_side = min(16384, round(aspect * settings.config.image_size))
    settings.derive("max_side", max_side, "twice the short side, or more for panoramas")


def _derive_detector(settings: Settings, source: LabelledSet) -> None:
    config = settings.config
    extents = _box_extents(source, config.image_size, config.max_side)
    sides = np.sqrt(extents.prod(1))
    small, large = np.percentile(sides, [_SMALL_BOX_PERCENTILE, 99])
    anchor = round(float(np.clip(max(small, large / 16), 8, _PAPER.smallest_anchor)))
    settings.derive("detector.smallest_anchor", anchor, f"a tenth of the boxes are under {small:.0f} px; 8 to 32")

    flat, tall = np.percentile(extents[:, 1] / extents[:, 0], [10, 90])
    ratios = [0.25] * int(flat < 1 / 3) + [0.5, 1, 2] + [4] * int(tall > 3)
    settings.derive("detector.anchor_ratios", ratios, f"most boxes are {flat:.1f} to {tall:.1f} times as high as wide")

    if config.model == "rcnn-small":
        reason = f"3 when boxes stay within 128 px; 99% are under {large:.0f}"
        settings.derive("detector.backbone_stages", 3 if large <= 128 else 4, reason)


def _derive_capacity(settings: Settings, source: LabelledSet) -> None:
    crowd = int(np.bincount(source.owners()[~source.ignored]).max())
    spec = settings.config.detector
    least = {"max_detections": 2, "proposals": 3, "test_candidates": 3, "train_candidates": 6}
    for name, per_object in least.items():
        if per_object * crowd > getattr(spec, name):
            settings.settle(f"detector.{name}", per_object * crowd, f"an image has up to {crowd} objects")


def _derive_training(settings: Settings, source: LabelledSet, device: torch.device) -> None:
    config = settings.config
    median = float(np.median(np.sqrt(_box_extents(source, config.image_size, config.max_side).prod(1))))
    if median < _UNUSABLE_BOX_PIXELS:
        settings.warnings.append(
            f"at --image-size {config.image_size}, half of the boxes are under {median:.1f} px: too small. "
            "Raise it, or cut the images into tiles."
        )
    block = int(np.clip(round(median / 3), 4, 32))
    settings.derive("augment.mask_block", block, f"a third of the median box side, {median:.0f} px; 4 to 32")

    if config.optimizer.name == "sgd":
        rate, reason = 0.01 * config.batch_size / 48, "the paper's 0.01 from ImageNet, times batch / 48"
    else:
        rate, reason = 1e-3 * math.sqrt(config.batch_size / 4), "0.001 times the root of batch / 4"
    settings.derive("optimizer.learning_rate", float(f"{rate:.3g}"), reason)

    sizes = source.images.sizes
    pixels = config.image_size * min(config.max_side, config.image_size * np.median(sizes.max(1) / sizes.min(1)))
    budget = _LIMITS[device.type].micro_batch_pixels
    settings.derive("micro_batch_size", max(1, int(budget / pixels)), f"about {budget / 1e6:.1f} megapixels at a time")


def derive_steps(settings: Settings, source: LabelledSet, device: torch.device) -> None:
    """The lengths of the stages, where no time is given."""
    most = _LIMITS[device.type].most_steps
    steps = int(np.clip(20 * len(source) / settings.config.batch_size, 500, most))
    if not settings.is_open("steps") and settings.config.steps:
        settings.derive("burn_in_steps", settings.config.steps, "as many as --steps")
    else:
        settings.derive("burn_in_steps", steps, f"20 passes over the source; 500 to {most:,}")
    settings.derive("steps", settings.config.burn_in_steps or steps, "as many as the burn-in has, or would have")


def derive_schedule(settings: Settings) -> None:
    for stage in STAGES:
        if steps := settings.config.steps_of(stage):
            rate = float(np.clip(round(1 - 8 / steps, 5), 0, _PAPER_EMA_RATE))
            settings.derive(f"{stage}.ema_rate", rate, "the teacher remembers an eighth of the stage; at most 0.9996")
            settings.derive(f"{stage}.warmup_steps", min(100, steps // 15), "a fifteenth of the stage; at most 100")
