"""The shape of a YOLOv5."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from acclimate.config.base import Share, Spec

STRIDES = (8, 16, 32)
ANCHORS_PER_CELL = 3
# An anchor answers for a box whose width and height are both within this factor of its own.
ANCHOR_REACH = 4

# Widths and heights in pixels, three for each level from the finest.
Anchors = Annotated[tuple[tuple[PositiveFloat, PositiveFloat], ...], Field(min_length=9, max_length=9)]
Multiplier = Annotated[float, Field(gt=0, le=4)]


class YoloSpec(Spec):
    """The defaults are the published YOLOv5m, whose own backbone is used if `backbone` names no timm network.

    `depth` and `width` scale that backbone and the neck. `frozen_stages` and `frozen_norms` are about a timm backbone.
    """

    terms = ("objectness", "class", "box")
    soft_terms = ("objectness", "class")
    paired_fields = ("anchors",)
    free_of_weights = (*Spec.free_of_weights, "frozen_stages", "frozen_norms", "objectness_gain", "nms_overlap")

    family: Literal["yolo"] = "yolo"
    depth: Multiplier = 0.67
    width: Multiplier = 0.75
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 0
    frozen_norms: bool = False
    pixel_mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    pixel_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (255.0, 255.0, 255.0)
    anchors: Anchors = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
    objectness_gain: PositiveFloat = 0.7
    nms_overlap: Share = 0.65
    max_detections: PositiveInt = 300
    min_score: Share = 0.001

    @property
    def has_training_norms(self) -> bool:
        return True
