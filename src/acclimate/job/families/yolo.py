"""Setting up a YOLOv5."""

import numpy as np

from acclimate.config.yolo import ANCHOR_REACH, YoloSpec
from acclimate.errors import InputError
from acclimate.job.facts import BoxFacts
from acclimate.job.settings import Settings
from acclimate.models.backbones.pretrained import pixel_statistics

_PUBLISHED = YoloSpec()
_PUBLISHED_IMAGE_SIZE = 640
# Less than the assigner's reach, since training shrinks an image by up to a quarter.
_SAFE_REACH = 0.75 * ANCHOR_REACH
# Rarer shapes make do with their closest anchor: one of their own would push the usual ones to a coarser level.
_LEAST_SHARE = 0.02
_MOST_TRIED_SHAPES = 256


def prepare(settings: Settings, device_type: str) -> None:
    spec = settings.config.detector
    assert isinstance(spec, YoloSpec)
    if spec.backbone is not None:
        mean, deviation = pixel_statistics(spec.backbone)
        settings.add_preset({"detector.pixel_mean": mean, "detector.pixel_std": deviation})
    elif spec.frozen_stages or spec.frozen_norms:
        raise InputError(
            "detector.frozen_stages and detector.frozen_norms are for a timm backbone. Leave them out, or name one in "
            "detector.backbone."
        )


def derive(settings: Settings, boxes: BoxFacts, new_detector: bool) -> None:
    config = settings.config
    if new_detector:
        anchors = covering_anchors(boxes.extents).tolist()
        settings.derive("detector.anchors", anchors, "the published ones, but for shapes that 2% of the boxes need")
        gain = _PUBLISHED.objectness_gain * min(1, config.image_size / _PUBLISHED_IMAGE_SIZE) ** 2
        settings.derive("detector.objectness_gain", round(gain, 4), "0.7, and less with the area below 640 px")
    if 2 * boxes.crowd > config.detector.max_detections:
        settings.settle("detector.max_detections", 2 * boxes.crowd, f"an image has up to {boxes.crowd} objects")


def covering_anchors(extents: np.ndarray) -> np.ndarray:
    """Widths and heights [9, 2] for boxes' [N, 2], from the smallest area.

    While that fits enough more boxes, the least needed anchor takes the shape that fits most of those that none fits.
    The others stay as published: they also span sizes that only the target may have.
    """
    extents = extents.clip(min=1)
    anchors = np.array(_PUBLISHED.anchors, dtype=float)
    while not (reached := _reaches(anchors, extents)).any(0).all():
        only_its = (reached & (reached.sum(0) == 1)).sum(1)
        least_needed = np.lexsort([reached.sum(1), only_its])[0]
        missed = extents[~reached.any(0)]
        shapes = missed[:: -(-len(missed) // _MOST_TRIED_SHAPES)].round()
        gains = _reaches(shapes, missed).sum(1)
        if gains.max() - only_its[least_needed] < _LEAST_SHARE * len(extents):
            break
        # Among equals, the most typical.
        distances = np.abs(np.log(shapes / np.median(missed, 0))).sum(1)
        anchors[least_needed] = shapes[np.lexsort([distances, -gains])[0]]
    return anchors[anchors.prod(1).argsort(kind="stable")]


def _reaches(anchors: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """[anchors, boxes]"""
    return (np.abs(np.log(extents) - np.log(anchors)[:, None]) < np.log(_SAFE_REACH)).all(2)
