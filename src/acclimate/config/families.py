"""The families of networks, and which of them a spec belongs to."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from acclimate.config.base import Spec
from acclimate.config.classifier import ClassifierSpec
from acclimate.config.detr import DetrSpec
from acclimate.config.rcnn import RcnnSpec
from acclimate.config.yolo import YoloSpec

SPECS: dict[str, type[Spec]] = {"rcnn": RcnnSpec, "yolo": YoloSpec, "detr": DetrSpec, "classifier": ClassifierSpec}


def _family_of(spec: Any) -> Any:
    """Format 1 had R-CNN alone, and so names no family."""
    return spec.get("family", "rcnn") if isinstance(spec, dict) else getattr(spec, "family", None)


AnySpec = Annotated[
    Annotated[RcnnSpec, Tag("rcnn")]
    | Annotated[YoloSpec, Tag("yolo")]
    | Annotated[DetrSpec, Tag("detr")]
    | Annotated[ClassifierSpec, Tag("classifier")],
    Discriminator(_family_of),
]
