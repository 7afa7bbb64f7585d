"""What a model file says of itself: all besides the weights that is needed to use them."""

from typing import Any, Literal

from pydantic import model_validator

from acclimate.config import AnySpec, Precision, Section, Side, StageName, Task
from acclimate.config.base import Share
from acclimate.data.images import DEPTH_RULE
from acclimate.data.records import Category
from acclimate.models.families import build_detector
from acclimate.models.protocol import Detector


class Architecture(Section):
    name: str
    spec: AnySpec

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        """It named the family beside the spec, and not in it."""
        return {key: v for key, v in values.items() if key != "family"} if isinstance(values, dict) else values


class Preprocessing(Section):
    """Upright RGB, resized to a short side of `image_size` and a long one of at most `max_side`.

    With a `crop_share`, the short side goes to `image_size` over that, and the centre square of `image_size` is kept.
    With a `tile`, a larger image is cut into tiles of that side, and all are scaled by `image_size` / it.
    """

    image_size: Side
    max_side: Side
    resize: Literal["pillow-bilinear", "torch-bilinear"] = "pillow-bilinear"
    canvas: Literal["multiple-of-32", "exact", "square"] = "multiple-of-32"
    crop_share: Share | None = None
    tile: Side | None = None
    depth_rule: str = DEPTH_RULE


class Origin(Section):
    method: str
    stage: StageName | Literal["imported"]
    step: int


class ModelInfo(Section):
    """`threshold` is the score with the best F1 on source validation, if the model had such a set.

    `source_side` is the median short side of the source's images, in original pixels. `precision` is that of
    training, which the weights are thus known to bear.
    """

    architecture: Architecture
    classes: tuple[Category, ...]
    preprocessing: Preprocessing
    origin: Origin
    threshold: Share | None = None
    source_side: int | None = None
    precision: Precision = "fp32"

    @property
    def task(self) -> Task:
        return self.architecture.spec.task

    def build(self, seed: int = 0) -> Detector:
        """A detector of this shape, with random weights."""
        return build_detector(self.architecture.spec, len(self.classes), seed)
