"""What the sections of a config have in common."""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

Share = Annotated[float, Field(ge=0, le=1)]
LARGEST_SIDE = 16384
Side = Annotated[int, Field(ge=32, le=LARGEST_SIDE)]
Task = Literal["detection", "classification"]
LossTerm = Literal["objectness", "rpn_box", "class", "roi_box", "box", "giou"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Spec(Section):
    """The shape of a detector, which is stored in the model file. Each family adds a `family` field with its name."""

    task: ClassVar[Task] = "detection"
    terms: ClassVar[tuple[LossTerm, ...]]
    soft_terms: ClassVar[tuple[LossTerm, ...]]
    # Instance discriminators and MIC's quality weight need regions.
    has_regions: ClassVar[bool] = False
    # The other fields decide which weights there are, or what they mean.
    free_of_weights: ClassVar[tuple[str, ...]] = ("max_detections", "min_score")
    # Switches whose weights can be added to a detector that was trained without them.
    addable: ClassVar[tuple[str, ...]] = ()
    # Two networks that agree on these have outputs at the same places, so that one can teach the other by soft losses.
    paired_fields: ClassVar[tuple[str, ...]] = ()

    backbone: str | None = None
    pixel_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    pixel_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (58.395, 57.12, 57.375)
    max_detections: PositiveInt = 100
    min_score: Share = 0.05

    @property
    def has_training_norms(self) -> bool:
        """Whether it has batch norms that normalise by the micro-batch."""
        return False

    def pairs_with(self, other: Spec) -> bool:
        return type(self) is type(other) and all(getattr(self, f) == getattr(other, f) for f in self.paired_fields)
