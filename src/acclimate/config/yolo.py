"""The shape of a YOLOv5."""

from typing import Literal

from acclimate.config.base import Spec


class YoloSpec(Spec):
    terms = ("objectness", "class", "box")
    soft_terms = ("objectness", "class")

    family: Literal["yolo"] = "yolo"
