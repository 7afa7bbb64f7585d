"""Setting up a Faster R-CNN."""

import numpy as np

from acclimate.config import Config, RcnnSpec
from acclimate.config.presets import model_preset
from acclimate.importing.coco import coco_model
from acclimate.job.facts import SMALL_BOX_PERCENTILE, BoxFacts
from acclimate.job.settings import Settings
from acclimate.models.backbones.pretrained import pixel_statistics
from acclimate.models.store import StoredModel

_PAPER = RcnnSpec()
_ROOM_PER_OBJECT = {"max_detections": 2, "proposals": 3, "test_candidates": 3, "train_candidates": 6}


def prepare(settings: Settings, device_type: str) -> None:
    config = settings.config
    assert isinstance(config.detector, RcnnSpec)
    mean, deviation = pixel_statistics(config.detector.backbone)
    settings.add_preset({"detector.pixel_mean": mean, "detector.pixel_std": deviation})
    if config.model.startswith("rcnn:") and device_type == "cpu":
        for key, value in model_preset("rcnn-small").settings.items():
            if key.startswith("detector."):
                settings.derive(key, value, "that of rcnn-small, on a CPU")


def published(config: Config) -> StoredModel:
    return coco_model(config.model)


def derive(settings: Settings, boxes: BoxFacts, new_detector: bool) -> None:
    if new_detector:
        _derive_anchors(settings, boxes)
    spec = settings.config.detector
    for name, per_object in _ROOM_PER_OBJECT.items():
        if per_object * boxes.crowd > getattr(spec, name):
            settings.settle(f"detector.{name}", per_object * boxes.crowd, f"an image has up to {boxes.crowd} objects")


def _derive_anchors(settings: Settings, boxes: BoxFacts) -> None:
    small, large = np.percentile(boxes.sides, [SMALL_BOX_PERCENTILE, 99])
    anchor = round(float(np.clip(max(small, large / 16), 8, _PAPER.smallest_anchor)))
    settings.derive("detector.smallest_anchor", anchor, f"a tenth of the boxes are under {small:.0f} px; 8 to 32")

    flat, tall = np.percentile(boxes.extents[:, 1] / boxes.extents[:, 0], [10, 90])
    ratios = [0.25] * int(flat < 1 / 3) + [0.5, 1, 2] + [4] * int(tall > 3)
    settings.derive("detector.anchor_ratios", ratios, f"most boxes are {flat:.1f} to {tall:.1f} times as high as wide")

    if settings.config.model == "rcnn-small" and "resnet" in str(settings.config.detector.backbone):
        reason = f"3 when boxes stay within 128 px; 99% are under {large:.0f}"
        settings.derive("detector.backbone_stages", 3 if large <= 128 else 4, reason)
